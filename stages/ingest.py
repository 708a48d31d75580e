from textmill.core.errors import reported

with reported():
    from textmill.project.stages import ingest

    ingest()
