from textmill.core.errors import reported
from textmill.project.stages import extract

with reported():
    extract()
