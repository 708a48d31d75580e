"""Regression: one real number per text."""

from collections.abc import Iterable, Sequence

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.core.numbers import is_missing
from textmill.tasks.base import (
    MIN_CALIBRATION_ROWS,
    DecisionObjective,
    Label,
    Task,
    TaskState,
    detect_label_decimal_mark,
    join_labels,
    parse_numeric_labels,
)


class _RegressionState(TaskState):
    decimal_mark: str | None = None


@register("task", "regression")
class Regression(Task):
    """Each text has a real value."""

    shape = "regression"
    measures = ("mae", "rmse", "pearson")
    continuous = True
    state_type = _RegressionState
    decimal_mark: str | None = None

    def parse_label(self, raw_label: Label | None) -> Label | None:
        return None if is_missing(join_labels(raw_label or "")) else super().parse_label(raw_label)

    def fit_classes(self, labels: Sequence[Label]) -> list[str]:
        self.classes, self.decimal_mark = ["value"], detect_label_decimal_mark(set(labels))
        return []

    def iter_class_names(self, labels: Iterable[Label]) -> Iterable[str]:
        return ()

    def encode_labels(self, labels: Sequence[Label | None]) -> Array:
        """Return each label's value, or NaN for an unlabelled row."""
        texts = (join_labels(label) for label in labels if label)
        value_by_text = parse_numeric_labels(texts, self.decimal_mark)
        values = [value_by_text[join_labels(label)] if label else np.nan for label in labels]
        return np.array(values, float)

    def decode_labels(self, predicted_labels: Array) -> list[Label]:
        return [f"{value:.8g}" for value in predicted_labels.tolist()]

    def compute_strata(self, targets: Array) -> Array:
        """Return each row's quartile."""
        return np.nanquantile(targets, [0.25, 0.5, 0.75]).searchsorted(targets)

    def to_indicator(self, targets: Array) -> Array:
        """Return one column that indicates the targets above the median."""
        return (targets > np.median(targets))[:, None]

    def to_target_matrix(self, targets: Array) -> Array:
        return targets[:, None]

    def fit_decision_params(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        """Return the least-squares line from scores to targets, with a slope of at least 0.1."""
        if objective.skip_tuning or len(scores) < MIN_CALIBRATION_ROWS or scores.std() < 1e-12:
            return {"slope": 1.0, "intercept": 0.0}
        slope = max(np.cov(scores[:, 0], targets, ddof=0)[0, 1] / scores.var(), 0.1)
        return {"slope": slope, "intercept": targets.mean() - slope * scores.mean()}

    def compute_probabilities(self, scores: Array, decision_params: State) -> Array:
        return scores * decision_params["slope"] + decision_params["intercept"]

    def predict_labels(self, probabilities: Array, decision_params: State) -> Array:
        return probabilities[:, 0]

    def compute_confidence(self, probabilities: Array, predicted_labels: Array) -> Array:
        return np.full(len(predicted_labels), np.nan)

    def compute_plausibility(self, probabilities: Array, gold: Array) -> Array:
        return -np.abs(probabilities[:, 0] - gold)

    def list_constant_predictions(self, targets: Array) -> Array:
        return np.array([np.median(targets), targets.mean()])

    def make_incorrect_predictions(self, targets: Array) -> Array:
        return np.roll(targets, len(targets) // 2)
