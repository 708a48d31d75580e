from textmill.core.errors import reported
from textmill.project.stages import preprocess

with reported():
    preprocess()
