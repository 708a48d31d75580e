"""Task shapes: label encoding, stratification, calibration and decision thresholds."""

# The task depends on the data, so the fingerprint of code that uses one must include all four.
from textmill.tasks import multilabel, ordinal, regression, single

__all__ = ["multilabel", "ordinal", "regression", "single"]
