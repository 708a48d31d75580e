"""Ordinal classification: one class per text, on an ordered scale."""

from collections.abc import Sequence

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.errors import make_unknown_name_error
from textmill.core.lazy import Array, np, special
from textmill.tasks.base import (
    DecisionObjective,
    Label,
    TaskState,
    make_label_key,
    parse_numeric_labels,
)
from textmill.tasks.probability_scaling import fit_logistic
from textmill.tasks.single import SingleLabel


class _OrdinalState(TaskState):
    order: list[str]


@register("task", "ordinal")
class Ordinal(SingleLabel):
    """Each text has one class on a scale: numbers, or the words in `order`, lowest first."""

    shape = "ordinal"
    state_type = _OrdinalState
    measures = ("macro_mae", "mae", "accuracy", "macro_f1", "macro_recall")

    def __init__(self, *, order: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.order = [make_label_key(name) for name in order]

    def fit_classes(self, labels: Sequence[Label]) -> list[str]:
        notes = super().fit_classes(labels)
        self.classes.sort(key=self._get_class_values().__getitem__)
        return notes

    def _get_class_values(self) -> dict[str, float]:
        """Return each class's index in `order`, or its numeric value if there is no `order`."""
        if not self.order:
            fix = "Or give the scale: -S 'task={type: ordinal, order: [low, high]}'"
            return parse_numeric_labels(self.classes, fix=fix)
        for name in self.classes:
            if make_label_key(name) not in self.order:
                raise make_unknown_name_error("label", name, self.order, "task.order")
        return {name: self.order.index(make_label_key(name)) for name in self.classes}

    @property
    def values(self) -> Array:
        """The value of each class on the scale."""
        return np.array(list(self._get_class_values().values()), float)

    def _fit_calibration(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        if objective.skip_tuning:
            return super()._fit_calibration(scores, targets, objective)
        # Model P(class > k) for each k from all the scores, as adjacent classes are informative.
        class_count = len(self.classes)
        penalty = 0.5 * scores.var(axis=0).mean() * np.ones(class_count) + 1e-6
        weights = [fit_logistic(scores, targets > k, penalty) for k in range(class_count - 1)]
        return {"above": np.array(weights).T, "median": objective.distance}

    def compute_posteriors(self, scores: Array, decision_params: State) -> Array:
        if "above" not in decision_params:
            return super().compute_posteriors(scores, decision_params)
        weights = decision_params["above"]
        # The running minimum makes P(class > k) non-increasing in k.
        survival = np.minimum.accumulate(special.expit(scores @ weights[:-1] + weights[-1]), 1)
        return -np.diff(survival, axis=1, prepend=1, append=0)

    def predict_labels(self, probabilities: Array, decision_params: State) -> Array:
        if not decision_params.get("median"):
            return super().predict_labels(probabilities, decision_params)
        # The median minimises the expected distance. Offsets weight classes as the measure does.
        cumulative = (probabilities * np.exp(decision_params["offsets"])).cumsum(axis=1)
        return (cumulative < cumulative[:, -1:] / 2).sum(axis=1)

    def list_constant_predictions(self, targets: Array) -> Array:
        return np.arange(len(self.classes))

    def rename_classes(self, names: list[str]) -> None:
        old_keys, new_keys = map(make_label_key, self.classes), map(make_label_key, names)
        renamed_keys = dict(zip(old_keys, new_keys, strict=True))
        self.classes, self.order = names, [renamed_keys.get(key, key) for key in self.order]

    def to_scale_values(self, targets: Array) -> Array:
        return self.values[targets]
