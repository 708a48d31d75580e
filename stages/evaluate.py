from textmill.core.errors import reported

with reported():
    from textmill.project.reporting import evaluate

    evaluate()
