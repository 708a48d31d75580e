"""Multi-label classification: any number of labels per text."""

from collections.abc import Iterable, Sequence

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.lazy import Array, np, special
from textmill.tasks.base import (
    LABEL_SEPARATOR,
    MIN_CALIBRATION_ROWS,
    DecisionObjective,
    Label,
    Task,
    TaskState,
    make_label_key,
)
from textmill.tasks.probability_scaling import fit_logistic

_MAX_STACKED_LABELS = 40
_MIN_POSITIVES_PER_LABEL = 10  # with fewer held-out rows, a label uses the shared calibration
_MAX_SHARED_CALIBRATION_SCORES = 500_000
_CANDIDATE_THRESHOLDS = (0.5, 0.45, 0.4, 0.36, 0.33, 0.3, 0.27, 0.24, 0.2, 0.15, 0.1, 0.6)


class _MultiLabelState(TaskState):
    separator: str | None
    whole: list[str] = []


@register("task", "multilabel")
class MultiLabel(Task):
    """Each text has zero or more labels. `separator` splits a cell into labels, and by default is
    detected from the data. `whole` lists labels that contain a comma and are not split."""

    shape = "multilabel"
    measures = ("jaccard", "micro_f1", "macro_f1", "accuracy")
    state_type = _MultiLabelState

    def __init__(self, *, separator: str | None = None, whole: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.separator, self.whole = separator, list(whole)

    def parse_label(self, raw_label: Label | None) -> tuple[str, ...]:
        """Return the set of labels. A string is split; the elements of a tuple are not."""
        if isinstance(raw_label, str):
            cell = raw_label.replace(self.separator or LABEL_SEPARATOR, LABEL_SEPARATOR)
            for name in self.whole:
                cell = cell.replace(name.replace(",", LABEL_SEPARATOR), name)
            raw_label = tuple(cell.split(LABEL_SEPARATOR))
        return tuple(name.strip() for name in raw_label or () if name.strip())

    def iter_class_names(self, labels: Iterable[Label]) -> Iterable[str]:
        return (name for label in labels for name in self.parse_label(label))

    def encode_labels(self, labels: Sequence[Label | None]) -> Array:
        """Return a boolean matrix of shape (rows, classes). Unknown classes are ignored."""
        row_by_label = {label: row for row, label in enumerate(set(labels))}
        index_by_key = {make_label_key(name): index for index, name in enumerate(self.classes)}
        indicator = np.zeros((len(row_by_label), len(index_by_key)), bool)
        for label, row in row_by_label.items():
            keys = map(make_label_key, self.parse_label(label))
            indicator[row, [index_by_key[key] for key in keys if key in index_by_key]] = True
        return indicator[[row_by_label[label] for label in labels]]

    def decode_labels(self, predicted_labels: Array) -> list[Label]:
        return [
            tuple(self.classes[index] for index in row.nonzero()[0]) for row in predicted_labels
        ]

    def compute_strata(self, targets: Array) -> Array:
        """Return each row's rarest label. Rows without labels form an additional stratum."""
        rarest_labels = (targets / (targets.sum(axis=0) + 1)).argmax(axis=1)
        return np.where(targets.any(axis=1), rarest_labels, len(self.classes))

    def to_indicator(self, targets: Array) -> Array:
        return targets

    def fit_decision_params(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        class_count = len(self.classes)
        params: State = {
            "slopes": np.full(class_count, 2.0),
            "intercepts": np.zeros(class_count),
            "thresholds": np.full(class_count, 0.5),
            "never_empty": False,
        }
        if len(scores) < MIN_CALIBRATION_ROWS:
            return params
        params |= self._fit_calibration(scores, targets, objective)
        if objective.skip_tuning:  # the thresholds correspond to a score of zero
            return params | {"thresholds": special.expit(params["intercepts"])}
        probabilities = self.compute_probabilities(scores, params)
        threshold_sets = [np.full(class_count, threshold) for threshold in _CANDIDATE_THRESHOLDS]
        if objective.prior in ("search", "halve"):
            f1_thresholds = _compute_f1_thresholds(probabilities)
            threshold_sets += [f1_thresholds * factor for factor in (1, 0.8, 1.2)]
        candidates = [
            params | {"thresholds": thresholds, "never_empty": never_empty}
            for never_empty in (False, True)
            for thresholds in threshold_sets
        ]

        def score_candidate(candidate: State) -> float:
            return objective.signed_score(self.predict_labels(probabilities, candidate))

        return max(candidates, key=score_candidate)

    def _fit_calibration(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        """Return the parameters of Platt scaling per label, or of stacking on all the scores."""
        class_count = len(self.classes)
        is_rare = targets.sum(axis=0) < _MIN_POSITIVES_PER_LABEL
        slopes, intercepts = np.zeros((2, class_count))
        if is_rare.any():
            slopes, intercepts = _fit_shared_calibration(scores, targets)
        # Labels are correlated, so stacking adds the other labels' scores, with a higher penalty.
        use_stacking = not objective.skip_tuning and class_count <= _MAX_STACKED_LABELS
        weights = np.diag(slopes) if use_stacking else None
        for label in (~is_rare).nonzero()[0]:
            columns = np.arange(class_count) if use_stacking else np.array([label])
            inputs = scores[:, columns]
            penalty = np.where(columns == label, 0.1, 20.0) * (inputs.var(axis=0) + 1e-6)
            *coefficients, intercepts[label] = fit_logistic(inputs, targets[:, label], penalty)
            if weights is None:
                slopes[label] = coefficients[0]
            else:
                weights[:, label] = coefficients
        if weights is not None:
            return {"weights": np.vstack([weights, intercepts])}
        return {"slopes": slopes.clip(0.1), "intercepts": intercepts}

    def compute_probabilities(self, scores: Array, decision_params: State) -> Array:
        if "weights" in decision_params:
            weights = decision_params["weights"]
            return special.expit(scores @ weights[:-1] + weights[-1])
        return special.expit(scores * decision_params["slopes"] + decision_params["intercepts"])

    def predict_labels(self, probabilities: Array, decision_params: State) -> Array:
        predicted_labels: Array = probabilities > decision_params["thresholds"]
        if decision_params["never_empty"]:
            empty_rows = np.flatnonzero(~predicted_labels.any(axis=1))
            predicted_labels[empty_rows, probabilities[empty_rows].argmax(axis=1)] = True
        return predicted_labels

    def compute_confidence(self, probabilities: Array, predicted_labels: Array) -> Array:
        """Return the probability of each exact label set, assuming independent labels."""
        return np.where(predicted_labels, probabilities, 1 - probabilities).prod(axis=1)

    def to_scores(self, probabilities: Array) -> Array:
        return np.log((probabilities + 1e-9) / (1 - probabilities + 1e-9)) / 2

    def list_constant_predictions(self, targets: Array) -> Array:
        """Return the most frequent label set, and the top k labels for small k and for all."""
        label_sets, counts = np.unique(targets, axis=0, return_counts=True)
        frequency_ranks = np.argsort(-targets.sum(axis=0)).argsort()
        top_k_sets = [frequency_ranks < k for k in (0, 1, 2, 3, 4, 6, len(frequency_ranks))]
        return np.vstack([label_sets[counts.argmax()], *top_k_sets])

    def make_incorrect_predictions(self, targets: Array) -> Array:
        rotated = np.roll(targets, 1, axis=1)
        rotated[:, 0] ^= (rotated == targets).all(axis=1)  # rotation leaves uniform rows unchanged
        return rotated

    def is_correct(self, gold: Array, predicted_labels: Array) -> Array:
        return (gold == predicted_labels).all(axis=1)

    def pad_predictions(self, predicted_labels: Array) -> Array:
        missing_class_count = len(self.classes) - predicted_labels.shape[1]
        return np.pad(predicted_labels, ((0, 0), (0, missing_class_count)))


def _fit_shared_calibration(scores: Array, targets: Array) -> tuple[Array, Array]:
    """Return each label's slope and intercept, from one logistic regression over all labels.

    Its features include the label's frequency and the score standardised by the label's negative
    rows, because a rare label's scores have a low mean and variance.
    """
    negative_counts = np.maximum((~targets).sum(axis=0), 1)
    mean = (scores * ~targets).sum(axis=0) / negative_counts
    std = np.sqrt((np.square(scores - mean) * ~targets).sum(axis=0) / negative_counts)
    std = std.clip(max(std.max() / 100, 1e-9))
    log_frequency = np.log1p(targets.sum(axis=0))
    log_frequency -= log_frequency.mean()

    def build_features(raw_scores: Array) -> Array:
        z_scores = (raw_scores - mean) / std
        columns = (
            raw_scores,
            z_scores,
            raw_scores * log_frequency,
            z_scores * log_frequency,
            log_frequency + 0 * raw_scores,  # broadcast to the shape of the scores
        )
        return np.stack(columns, axis=-1)

    sampled_rows = slice(None, None, scores.size // _MAX_SHARED_CALIBRATION_SCORES + 1)
    features = build_features(scores[sampled_rows]).reshape(-1, 5)
    penalty = 0.1 * features.var(axis=0) + 1e-7
    *weights, bias = fit_logistic(features, targets[sampled_rows].ravel(), penalty)
    # The logit is affine in the score, so its values at 0 and 1 determine both parameters.
    logit_at_zero, logit_at_one = (
        build_features(np.full(len(mean), score)) @ weights + bias for score in (0.0, 1.0)
    )
    return logit_at_one - logit_at_zero, logit_at_zero


def _compute_f1_thresholds(probabilities: Array) -> Array:
    """Return each label's F1-optimal threshold, which is half its best F1 (Lipton et al., 2014).

    This uses the expected F1 under `probabilities`, which has a lower variance than the observed
    F1 of a rare label.
    """
    expected_true_positives = np.sort(probabilities, axis=0)[::-1].cumsum(axis=0)
    predicted_counts = np.arange(1, len(expected_true_positives) + 1)[:, None]
    expected_positives = expected_true_positives[-1]
    return (expected_true_positives / (predicted_counts + expected_positives)).max(axis=0)
