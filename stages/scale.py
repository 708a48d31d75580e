from textmill.core.errors import reported
from textmill.project.stages import scale

with reported():
    scale()
