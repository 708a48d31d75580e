"""Calibration, decision thresholds and quantification, fitted on held-out scores."""

from dataclasses import asdict, dataclass, field, replace

from textmill.calibration.quantifiers import Quantifier, build_quantifier_inputs
from textmill.core.archive import State
from textmill.core.arrays import repeat_row_indices
from textmill.core.lazy import Array, np
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.shares import compute_topic_means
from textmill.tasks.base import DecisionObjective, Task


@dataclass
class Predictions:
    """A model's output for some rows. Every array has one entry per row."""

    probabilities: Array
    predicted_labels: Array
    confidence: Array
    posteriors: Array
    unfamiliar: Array | None = None  # None unless novelty detection was requested


@dataclass
class HeldOutScores:
    """The scores and gold labels of rows that the predictor was not fitted on."""

    task: Task
    measure: Measure
    scores: Array
    gold: Array
    topics: Array | None
    skip_tuning: bool
    weights: Array | None = None
    blended: bool = False

    def fit_decision_params(self, rows: Array | slice = slice(None)) -> State:
        """Return the calibration and decision parameters that optimise the measure on `rows`."""
        if self.weights is not None and len(weights := self.weights[rows]):
            rows = np.arange(len(self.gold))[rows][repeat_row_indices(weights / weights.mean())]
        reference = EvalPrediction(self.task, self.gold[rows], self.gold[rows])
        traits = self.measure.traits
        measure = Measure.from_name("accuracy") if traits.topics else self.measure

        def compute_signed_score(predicted_labels: Array) -> float:
            return measure.sign * measure.score(reference.with_decisions(predicted_labels))

        objective = DecisionObjective(
            signed_score=compute_signed_score,
            prior=traits.prior,
            distance=traits.distance,
            skip_tuning=self.skip_tuning,
            is_blended=self.blended,
        )
        # NumPy sums over a few classes many times faster in column-major order.
        scores = np.asarray(self.scores[rows], order="F" if len(self.task.classes) < 32 else "C")
        return self.task.fit_decision_params(scores, self.gold[rows], objective)

    def build_eval_prediction(
        self, predictions: Predictions, method: str
    ) -> tuple[EvalPrediction, Quantifier | None]:
        """Return `predictions` paired with the gold labels, and a quantifier fitted with `method`.

        The quantifier is None unless the classes are mutually exclusive.
        """
        eval_prediction = EvalPrediction(
            self.task, self.gold, predictions.predicted_labels, predictions.confidence, self.topics
        )
        eval_prediction.weights = self.weights
        if not self.task.exclusive:
            return eval_prediction, None
        quantifier = Quantifier.fit(eval_prediction, predictions.posteriors, self.measure, method)
        return add_prevalences(eval_prediction, predictions, quantifier), quantifier

    def predict_cross_fitted(self, fold_indices: Array) -> Predictions:
        """Return each fold's predictions under decision parameters fitted on the other folds.

        This keeps their score unbiased. `fold_indices` holds the fold of each row.
        """
        fold_arrays = []
        for fold_index in np.unique(fold_indices):
            in_fold = fold_indices == fold_index
            decision_params = self.fit_decision_params(~in_fold)
            fold = predict_from_scores(self.task, decision_params, self.scores[in_fold])
            fold_arrays.append(
                (fold.probabilities, fold.predicted_labels, fold.confidence, fold.posteriors)
            )
        original_order = fold_indices.argsort(kind="stable").argsort()
        columns = zip(*fold_arrays, strict=True)
        return Predictions(*(np.concatenate(column)[original_order] for column in columns))


def predict_from_scores(task: Task, decision_params: State, scores: Array) -> Predictions:
    """Return the predictions for a predictor's `scores` under fitted `decision_params`."""
    probabilities = task.compute_probabilities(scores, decision_params)
    predicted_labels = task.predict_labels(probabilities, decision_params)
    confidence = task.compute_confidence(probabilities, predicted_labels)
    posteriors = (
        task.compute_posteriors(scores, decision_params)
        if "resharpen" in decision_params
        else probabilities
    )
    return Predictions(probabilities, predicted_labels, confidence, posteriors)


def add_prevalences(
    eval_prediction: EvalPrediction, predictions: Predictions, quantifier: Quantifier | None
) -> EvalPrediction:
    """Return `eval_prediction` with each topic's estimated class prevalences.

    It is returned unchanged if it has no topics or `quantifier` is None.
    """
    if eval_prediction.topics is None or quantifier is None or not len(eval_prediction.topics):
        return eval_prediction
    means = compute_topic_means(
        build_quantifier_inputs(predictions.predicted_labels, predictions.posteriors),
        eval_prediction.topics,
    )
    return replace(eval_prediction, shares=quantifier.estimate_prevalences(means))


@dataclass
class Postprocessor:
    """The fitted state that converts a predictor's scores to predictions."""

    task: Task
    decision_params: State
    quantifier: Quantifier | None
    precision_bins: Array  # see `compute_precision_bins`
    # By class name: the probability at or above which the class is predicted.
    recall_thresholds: dict[str, float] = field(default_factory=dict)

    def predict_from_scores(self, scores: Array) -> Predictions:
        """Return the predictions for `scores`, with the recall thresholds applied."""
        return self.apply_recall_thresholds(
            predict_from_scores(self.task, self.decision_params, scores)
        )

    def apply_recall_thresholds(self, predictions: Predictions) -> Predictions:
        """Return `predictions` with each class predicted wherever it reaches its recall threshold.

        Among exclusive classes, the largest ratio of probability to threshold wins.
        """
        if not self.recall_thresholds:
            return predictions
        thresholds = np.array(
            [self.recall_thresholds.get(name, np.inf) for name in self.task.classes]
        )
        ratios = predictions.probabilities / thresholds.clip(1e-300)
        if self.task.exclusive:
            predicted_labels = np.where(
                ratios.max(axis=1) >= 1, ratios.argmax(axis=1), predictions.predicted_labels
            )
        else:
            predicted_labels = predictions.predicted_labels | (ratios >= 1)
        confidence = self.task.compute_confidence(predictions.probabilities, predicted_labels)
        return replace(predictions, predicted_labels=predicted_labels, confidence=confidence)

    def state(self) -> State:
        """Return the serialisable state. Its keys are part of the saved model format."""
        return {
            "rule": self.decision_params,
            "claims": self.precision_bins,
            "floors": self.recall_thresholds,
            "quantifier": self.quantifier and asdict(self.quantifier),
        }

    @classmethod
    def load(cls, task: Task, state: State) -> Postprocessor:
        """Return the postprocessor of `task` from the result of `state()`."""
        quantifier = state["quantifier"] and Quantifier(**state["quantifier"])
        return cls(task, state["rule"], quantifier, state["claims"], state["floors"])
