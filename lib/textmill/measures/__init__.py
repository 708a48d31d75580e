"""Evaluation measures, confidence intervals and significance tests."""

# The task selects among these modules, so the fingerprint of any user of a measure includes all.
from textmill.measures import classes, errors, shares

__all__ = ["classes", "errors", "shares"]
