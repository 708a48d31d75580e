from textmill.core.errors import reported
from textmill.project.stages import train

with reported():
    train()
