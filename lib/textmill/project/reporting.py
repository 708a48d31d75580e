"""The entry point that a project's stages/evaluate.py imports."""

from functools import partial

from textmill.project.stages import run_stage

evaluate = partial(run_stage, "evaluate")
