"""Per-class probability thresholds that reach a target precision or recall on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from textmill.core.arrays import mark_run_ends
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.lazy import Array, np
from textmill.measures.base import EvalPrediction
from textmill.measures.resampling import compute_wilson_interval
from textmill.tasks.base import Task, make_label_key

ANY_CLASS = "*"  # as a key of the targets: every class that has no target of its own
WHOLE_PREDICTION = -1  # as a bin's class index: the bin counts entirely correct predictions
Precision = float | dict[str, float] | None

_BIN_COUNT = 1000
_ONE_SIDED_Z = 1.645  # standard errors, for 95%
# A class is rare unless it has this many predictions, and its target allows this many errors.
_MIN_PREDICTIONS, _MIN_ALLOWED_ERRORS = 30, 3


def compute_precision_bins(eval_prediction: EvalPrediction, probabilities: Array) -> Array:
    """Return a row for each class and probability bin in which the class was predicted.

    The columns are the class index, the bin's lower bound, the number of predictions and the number
    of correct ones. Row weights are scaled to sum to Kish's effective sample size.
    """
    task = eval_prediction.task
    if task.continuous or not len(eval_prediction.gold):
        return np.zeros((0, 4))
    rows, class_indices = task.to_sparse_indicator(eval_prediction.decisions).nonzero()
    weights = eval_prediction.row_weights()
    weights = (weights * weights.sum() / np.square(weights).sum())[rows]
    levels = (probabilities[rows, class_indices] * _BIN_COUNT).astype(int)
    bin_keys, bin_indices = np.unique(
        class_indices * (_BIN_COUNT + 1) + levels, return_inverse=True
    )
    correct_counts = np.bincount(
        bin_indices,
        weights * task.to_indicator(eval_prediction.gold)[rows, class_indices],
        len(bin_keys),
    )
    bin_classes, bin_levels = np.divmod(bin_keys, _BIN_COUNT + 1)
    return np.column_stack(
        [
            bin_classes,
            bin_levels / _BIN_COUNT,
            np.bincount(bin_indices, weights, len(bin_keys)),
            correct_counts,
        ]
    )


def resolve_class_targets(task: Task, targets: Mapping[str, float], location: str) -> Array:
    """Return the target of each class of `task`, or 0 for a class without one.

    `targets` is keyed by class name or ANY_CLASS. `location` names the option in error messages.
    """
    if task.continuous:
        raise TextmillError(f"{location}: a regression has no classes, so it takes no target.")
    keys = [make_label_key(name) for name in task.classes]
    class_targets = np.full(len(keys), targets.get(ANY_CLASS, 0.0))
    for name, target in targets.items():
        if not 0 < target < 1:
            raise TextmillError(f"{location}: give a fraction, such as 0.95.")
        if make_label_key(name) in keys:
            class_targets[keys.index(make_label_key(name))] = target
        elif name != ANY_CLASS:
            raise make_unknown_name_error("class", name, task.classes, location)
    return class_targets


def _find_min_probability(bins: Array, target_precision: float) -> float:
    """Return the lowest threshold at which precision minus one standard error reaches the target.

    The result is infinite if no threshold does.
    """
    _, probabilities, counts, correct_counts = bins[np.argsort(-bins[:, 1], kind="stable")].T
    lower_bounds, _ = compute_wilson_interval(correct_counts.cumsum(), counts.cumsum(), z=1.0)
    reaches_target = (lower_bounds >= target_precision) & mark_run_ends(probabilities)
    return float(probabilities[reaches_target][-1]) if reaches_target.any() else np.inf


@dataclass
class PrecisionThresholds:
    """Each class's target precision, and the minimum probability at which it is accepted.

    The minimum is infinite if no threshold reaches the target.
    """

    target_precisions: Array
    min_probabilities: Array
    is_per_prediction: bool  # one threshold on the confidence applies to all classes

    @classmethod
    def from_bins(
        cls, task: Task, bins: Array, precision: float | Mapping[str, float]
    ) -> PrecisionThresholds:
        """Return the thresholds that reach `precision`, which is one target or one per class name.

        `bins` is the result of `compute_precision_bins`.
        """
        targets_by_name = precision if isinstance(precision, Mapping) else {ANY_CLASS: precision}
        targets = resolve_class_targets(task, targets_by_name, "precision")
        if not len(bins):
            raise TextmillError("precision: this model has no held-out rows to fit thresholds on.")
        if (bins[:, 0] == WHOLE_PREDICTION).all():
            if set(targets_by_name) != {ANY_CLASS}:
                raise TextmillError("precision: to set a target per class, train this model again.")
            threshold = _find_min_probability(bins, targets_by_name[ANY_CLASS])
            return cls(targets, np.full(len(targets), threshold), True)

        bin_classes, thresholds = bins[:, 0].astype(int), np.zeros(len(targets))
        predicted_counts = np.bincount(bin_classes, bins[:, 2], len(targets))
        for target in set(targets.tolist()) - {0}:
            # Rarely predicted classes share a threshold, which is fitted without the frequent ones.
            is_rare = predicted_counts < max(_MIN_PREDICTIONS, _MIN_ALLOWED_ERRORS / (1 - target))
            shared_threshold = _find_min_probability(bins[is_rare[bin_classes]], target)
            for class_index in (targets == target).nonzero()[0]:
                class_bins = bins[bin_classes == class_index]
                count, correct_count = class_bins[class_bins[:, 1] >= shared_threshold, 2:].sum(
                    axis=0
                )
                _, upper_bound = compute_wilson_interval(correct_count, count, z=1.0)
                if is_rare[class_index] and upper_bound >= target and shared_threshold < np.inf:
                    thresholds[class_index] = shared_threshold
                else:
                    thresholds[class_index] = _find_min_probability(class_bins, target)
        return cls(targets, thresholds, False)

    def flag_low_confidence(
        self, task: Task, predicted_labels: Array, probabilities: Array
    ) -> Array:
        """Return whether each row has a predicted label whose probability is below its
        threshold."""
        if self.is_per_prediction:
            return (
                task.compute_confidence(probabilities, predicted_labels) < self.min_probabilities[0]
            )
        return np.asarray(
            (task.to_indicator(predicted_labels) & (probabilities < self.min_probabilities)).any(
                axis=1
            )
        )


def fit_recall_thresholds(
    eval_prediction: EvalPrediction, probabilities: Array, targets: Mapping[str, float]
) -> dict[str, float]:
    """Return, by class name, the highest threshold that reaches the class's target recall.

    The threshold must reach it at the one-sided 95% bound on the held-out rows. The margin is wide
    because the tail of the final model's probabilities differs from that of the folds.
    """
    task, thresholds = eval_prediction.task, {}
    class_targets = resolve_class_targets(task, targets, "recall")
    weights = eval_prediction.row_weights()
    for class_index in class_targets.nonzero()[0]:
        name = task.classes[class_index]
        class_mask = task.to_indicator(eval_prediction.gold)[:, class_index]
        order = np.argsort(-probabilities[class_mask, class_index], kind="stable")
        effective_weights = weights[class_mask][order]
        effective_weights = (
            effective_weights
            * effective_weights.sum()
            / max(np.square(effective_weights).sum(), 1e-300)
        )
        reaches_target = (
            compute_wilson_interval(
                effective_weights.cumsum(), effective_weights.sum(), z=_ONE_SIDED_Z
            )[0]
            >= class_targets[class_index]
        )
        if not reaches_target.any():
            raise TextmillError(
                f"recall: {class_mask.sum():,} held-out rows of '{name}' are too few to promise "
                f"{class_targets[class_index]:.0%}. Lower the target, or label more rows."
            )
        thresholds[name] = float(
            probabilities[class_mask, class_index][order][reaches_target.argmax()]
        )
    return thresholds
