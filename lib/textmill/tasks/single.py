"""Single-label classification: exactly one class per text."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.arrays import build_csr, compute_offsets
from textmill.core.lazy import Array, Matrix, np, special
from textmill.tasks.base import (
    LARGE_CLASS_COUNT,
    MIN_CALIBRATION_ROWS,
    DecisionObjective,
    Label,
    Task,
    join_labels,
    make_label_key,
)
from textmill.tasks.probability_scaling import fit_softmax

_MAX_CLASSES_FOR_COORDINATE_SEARCH = 5
_MAX_CONSTANT_PREDICTIONS = 5
_SMALL_ROW_COUNT = 1000
_DEFAULT_INVERSE_TEMPERATURE = 2.0


@register("task", "single")
class SingleLabel(Task):
    """Each text has exactly one class."""

    shape = "single"
    measures: ClassVar[tuple[str, ...]] = (
        "macro_f1",
        "accuracy",
        "macro_precision",
        "macro_recall",
        "micro_f1",
    )
    exclusive = True

    def encode_labels(self, labels: Sequence[Label | None]) -> Array:
        """Return each label's class index, or -1 if it is None or unknown."""
        index_by_key = {make_label_key(name): index for index, name in enumerate(self.classes)}
        index_by_label = {
            label: -1 if label is None else index_by_key.get(make_label_key(join_labels(label)), -1)
            for label in set(labels)
        }
        return np.fromiter(map(index_by_label.__getitem__, labels), np.int64, len(labels))

    def decode_labels(self, predicted_labels: Array) -> list[Label]:
        return [self.classes[class_index] for class_index in predicted_labels.tolist()]

    def compute_strata(self, targets: Array) -> Array:
        return targets

    def to_indicator(self, targets: Array) -> Array:
        return targets[:, None] == np.arange(len(self.classes))

    def to_sparse_indicator(self, targets: Array) -> Matrix:
        is_labelled = targets >= 0
        ones = np.ones(is_labelled.sum(), np.float32)
        indptr = compute_offsets(is_labelled.astype(int))
        return build_csr(ones, targets[is_labelled], indptr, len(self.classes))

    def fit_decision_params(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        # "sharpness" and "resharpen" are inverse temperatures; "offsets" shift log probabilities.
        zeros = np.zeros(len(self.classes))
        params: State = {"sharpness": _DEFAULT_INVERSE_TEMPERATURE, "bias": zeros, "offsets": zeros}
        if len(scores) < MIN_CALIBRATION_ROWS:
            return params
        params |= self._fit_calibration(scores, targets, objective)
        has_many_classes = len(self.classes) > LARGE_CLASS_COUNT
        if objective.skip_tuning or objective.prior == "keep" or has_many_classes:
            return params
        posteriors = self.compute_posteriors(scores, params)
        log_posteriors = np.log(posteriors + 1e-12)
        negative_log_prior = -np.log(posteriors.mean(axis=0) + 1e-12)
        negative_log_prior -= negative_log_prior.min()

        def score_offsets(offsets: Array) -> float:
            adjusted = log_posteriors + offsets
            if objective.distance:  # a median requires probabilities, but an argmax does not
                adjusted = special.softmax(adjusted, axis=1)
            return objective.signed_score(self.predict_labels(adjusted, params))

        if objective.prior == "flatten":
            params["offsets"] = negative_log_prior
        else:
            initial_factor = 0.5 if objective.prior == "halve" else 0.0
            params["offsets"] = _search_offsets(
                score_offsets, negative_log_prior, initial_factor, len(scores)
            )
        if params["offsets"].any() and not objective.distance:
            # The offsets also apply to the probabilities, so that the predicted class is always
            # the most probable one. A second temperature recalibrates its confidence.
            logits = log_posteriors + params["offsets"]
            params["resharpen"] = fit_softmax(logits, targets, with_bias=False)[0]
        return params

    def _fit_calibration(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        has_many_classes = len(self.classes) > LARGE_CLASS_COUNT
        with_bias = not (objective.skip_tuning or objective.is_blended or has_many_classes)
        inverse_temperature, bias = fit_softmax(scores, targets, with_bias)
        return {"sharpness": inverse_temperature, "bias": bias}

    def compute_posteriors(self, scores: Array, decision_params: State) -> Array:
        # An in-place softmax, since the matrix may be large.
        logits = scores * decision_params["sharpness"]
        logits += decision_params["bias"]
        logits -= logits.max(axis=1, keepdims=True)
        np.exp(logits, out=logits)
        logits /= logits.sum(axis=1, keepdims=True)
        return logits

    def compute_probabilities(self, scores: Array, decision_params: State) -> Array:
        posteriors = self.compute_posteriors(scores, decision_params)
        if "resharpen" not in decision_params:
            return posteriors
        logits = np.log(posteriors + 1e-12) + decision_params["offsets"]
        return special.softmax(logits * decision_params["resharpen"], axis=1)

    def predict_labels(self, probabilities: Array, decision_params: State) -> Array:
        return probabilities.argmax(axis=1)

    def compute_confidence(self, probabilities: Array, predicted_labels: Array) -> Array:
        return probabilities[np.arange(len(predicted_labels)), predicted_labels]

    def to_scores(self, probabilities: Array) -> Array:
        return np.log(probabilities + 1e-9) / _DEFAULT_INVERSE_TEMPERATURE

    def list_constant_predictions(self, targets: Array) -> Array:
        """Return the most frequent classes."""
        return np.argsort(-np.bincount(targets), kind="stable")[:_MAX_CONSTANT_PREDICTIONS]

    def make_incorrect_predictions(self, targets: Array) -> Array:
        return (targets + max(len(self.classes) // 2, 1)) % len(self.classes)

    def compute_class_tallies(self, gold: Array, predicted_labels: Array) -> Matrix:
        class_count, row_count = len(self.classes), len(gold)
        columns = np.column_stack([gold, predicted_labels + class_count, gold + 2 * class_count])
        values = np.ones((row_count, 3))
        values[:, 0] = gold == predicted_labels
        indptr = np.arange(0, 3 * row_count + 1, 3)
        return build_csr(values.ravel(), columns.ravel(), indptr, 3 * class_count)


def _search_offsets(
    score_offsets: Callable[[Array], float],
    negative_log_prior: Array,
    initial_factor: float,
    row_count: int,
) -> Array:
    """Return offsets for the log probabilities that maximise `score_offsets`.

    Starting from `initial_factor * negative_log_prior`, this runs a line search along the negative
    log prior, then one per class if there are few classes. Each step's score is smoothed with its
    neighbours', and the gain must exceed the noise: about one standard error on a small set.
    """
    min_gain = (0.15 + 0.35 * min(_SMALL_ROW_COUNT / row_count, 1)) / row_count**0.5

    def run_line_search(origin: Array, direction: Array, steps: Array) -> Array:
        step_scores = np.array([score_offsets(origin + step * direction) for step in steps])
        smoothed_scores = np.convolve(step_scores, [0.25, 0.5, 0.25], "valid")
        gain = smoothed_scores.max() - step_scores[np.abs(steps).argmin()]
        best_step = steps[1 + smoothed_scores.argmax()]
        return origin + best_step * direction if gain > min_gain else origin

    prior_steps = (np.arange(-1, 7) - round(5 * initial_factor)) * 0.2
    offsets = run_line_search(initial_factor * negative_log_prior, negative_log_prior, prior_steps)
    class_count = len(negative_log_prior)
    if 2 < class_count <= _MAX_CLASSES_FOR_COORDINATE_SEARCH:
        # Order the classes by frequency, so that the result does not depend on their names.
        for direction in np.eye(class_count)[negative_log_prior.argsort()]:
            offsets = run_line_search(offsets, direction, np.arange(-4, 5) * 0.2)
    return offsets
