from textmill.core.errors import reported

with reported():
    from textmill.project.ablations import run

    run()
