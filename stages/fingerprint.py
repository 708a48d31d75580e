from textmill.core.errors import reported

with reported():
    from textmill.project.fingerprints import fingerprint

    fingerprint()
