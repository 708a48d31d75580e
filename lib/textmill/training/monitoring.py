"""Fitting the novelty detector and the drift reference of a saved model."""

from collections.abc import Iterable

from textmill.calibration.postprocessing import Predictions
from textmill.core.arrays import factorize_keys
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.corpus.splits import Split
from textmill.inference.drift_reference import (
    CONFIDENCE,
    METADATA_KEY,
    MIN_VALUE_COUNT,
    NEW_VALUES,
    PREDICTIONS,
    UNFAMILIAR,
    UNKNOWN_WORDS,
    VALUES,
    ColumnEncoder,
    DriftReference,
    compute_value_keys,
)
from textmill.inference.novelty import MIN_KNOWN_QUANTILE, TOP_SCORE, NoveltyThreshold
from textmill.inference.persistence import Model
from textmill.measures.two_sample import Proportions
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.novelty import NoveltyFitter
from textmill.training.out_of_scope import find_out_of_scope_rows
from textmill.training.splitting import SplitDataset
from textmill.training.tuning import TuningResult

_MAX_SAMPLE_SIZE = 5000  # enough to estimate a rate of a few percent
_MAX_POOL_SAMPLE_SIZE = 2000  # these rows cost a prediction each
# Top scores rise by about this many standard deviations for each factor of e in training rows.
_TOP_SCORE_GROWTH = 0.5
_BIN_QUANTILES = (0.2, 0.4, 0.6, 0.8)


def fit_monitoring(
    model: Model,
    dataset: SplitDataset,
    data: LabelledBlocks,
    tuning_result: TuningResult,
    splits: list[Split],
    training_rows: Array,
    out_of_scope_scores: Array,
    test_scores: dict[str, Array],
) -> dict[str, Array]:
    """Add the novelty detector and the drift reference to `model`, which was fitted on
    `training_rows`. Return, for each test set, the mask of its unfamiliar rows."""
    fitter = _MonitoringFitter(
        data.select_for_learners([tuning_result.learner]), dataset, tuning_result, training_rows
    )
    fold_rows = splits[0].train if splits else training_rows
    held_out = fitter.sample_indices(tuning_result.held_out_rows, _MAX_SAMPLE_SIZE)
    rows, scores = tuning_result.held_out_rows[held_out], tuning_result.scores[held_out]
    features = fitter.compute_novelty_features(rows, scores, fold_rows)
    out_of_scope_features = fitter.novelty.compute_features(
        fitter.out_of_scope_rows, out_of_scope_scores
    )
    threshold = NoveltyThreshold.fit(features, out_of_scope_features, scores.shape[1])
    model.novelty_detector = fitter.novelty.statistics, threshold

    if len(rows):
        # New texts are expected to be out of scope as often as the training file's rows are.
        sample_size = round(len(out_of_scope_scores) * len(rows) / fitter.example_count)
        sampled = fitter.sample_indices(fitter.out_of_scope_rows, sample_size)
        predictions = model.postprocessor.predict_from_scores(
            np.vstack([scores, out_of_scope_scores[sampled]])
        )
        predictions.unfamiliar = threshold.is_unfamiliar(
            np.vstack([features, out_of_scope_features[sampled]])
        )
        fitter.add_held_out_predictions(
            np.append(rows, fitter.out_of_scope_rows[sampled]), predictions
        )
    fitter.add_pool_predictions(model)
    fitter.add_input_statistics(model.schema.decimal_marks)
    model.metadata[METADATA_KEY] = fitter.reference.get_state()

    return {
        name: threshold.is_unfamiliar(
            fitter.compute_novelty_features(test_rows, test_scores[name], dataset.training_rows)
        )
        for name, test_rows in dataset.test_sets.items()
    }


class _MonitoringFitter:
    """Fits `novelty`, and adds statistics to `reference`, for a model of `training_rows`."""

    def __init__(
        self,
        data: LabelledBlocks,
        dataset: SplitDataset,
        tuning_result: TuningResult,
        training_rows: Array,
    ) -> None:
        self._data, self._corpus, self._training_rows = data, dataset.corpus, training_rows
        self._labels, self._metadata = data.encoded_labels, data.encoded_labels.split_metadata
        self._eval_prediction = tuning_result.eval_prediction
        self.out_of_scope_rows = find_out_of_scope_rows(dataset)
        self.example_count = int(self._labels.is_example[training_rows].sum())
        # A model is never trained on the period that it predicts, so the latest rows are left
        # out together, and only they represent new texts.
        self._is_recent = np.ones(len(self._corpus), bool)
        self._left_out_groups = self._metadata.groups
        if (times := self._metadata.times) is not None and len(tuning_result.held_out_rows):
            self._is_recent = times >= times[tuning_result.held_out_rows].min()
            self._left_out_groups = np.where(self._is_recent, 0, self._metadata.groups)
        self.novelty = NoveltyFitter(
            data, training_rows, self.out_of_scope_rows, self._left_out_groups
        )
        self.reference = DriftReference()

    def sample_indices(self, rows: Array, size: int) -> Array:
        """Return up to `size` indices into `rows`, by hash, so that file order has no effect."""
        return combine_keys(self._metadata.text_keys[rows], 0).argsort(kind="stable")[:size]

    def compute_novelty_features(self, rows: Array, scores: Array, fitted_rows: Array) -> Array:
        """Return the features that the saved model would give texts like `rows`, whose `scores`
        come from a fit on `fitted_rows`."""
        features = self.novelty.compute_features(rows, scores)
        if len(rows):
            size_ratio = self.example_count / max(self._labels.is_example[fitted_rows].sum(), 1)
            growth = _TOP_SCORE_GROWTH * np.log(max(size_ratio, 1))
            features[:, TOP_SCORE] += growth * features[:, TOP_SCORE].std()
        return features

    def add_held_out_predictions(self, rows: Array, predictions: Predictions) -> None:
        assert predictions.unfamiliar is not None
        self._add_proportions(UNFAMILIAR, rows, predictions.unfamiliar)
        if self._labels.task.continuous:
            errors = self._eval_prediction.decisions - self._eval_prediction.gold
            self.reference.prediction_error = max(float(np.sqrt(np.mean(errors**2))), 1e-12)
        else:
            self._add_proportions(CONFIDENCE, rows, predictions.confidence)
        self._add_predictions(rows, predictions)

    def add_pool_predictions(self, model: Model) -> None:
        """Take the predictions from the unlabelled pool where it is most of the data: a few
        labelled rows, chosen by class or by uncertainty, do not represent it."""
        pool_rows = self._training_rows[self._labels.in_unlabelled_pool[self._training_rows]]
        if len(pool_rows) > self.example_count:
            rows = pool_rows[self.sample_indices(pool_rows, _MAX_POOL_SAMPLE_SIZE)]
            scores = model.predictor.scores(self._data.get_inputs(rows))
            self._add_predictions(rows, model.postprocessor.predict_from_scores(scores))

    def add_input_statistics(self, columns: Iterable[str]) -> None:
        """Add the statistics that need no prediction, which any training row can supply."""
        is_eligible = self._labels.is_example & self._metadata.is_evaluable
        is_eligible |= self._labels.in_unlabelled_pool
        is_eligible[self.out_of_scope_rows] = True
        rows = np.union1d(self._training_rows, self.out_of_scope_rows)
        rows = rows[(is_eligible & self._is_recent)[rows]]
        if not len(rows := rows[self.sample_indices(rows, _MAX_SAMPLE_SIZE)]):
            return
        if self.novelty.statistics.sparse:
            known_fractions = self.novelty.compute_word_features(rows)[:, 0]
            # Just below the quantile, so that rows tied at it count only if it is 0.
            threshold = float(np.quantile(known_fractions, MIN_KNOWN_QUANTILE)) * (1 - 1e-6)
            self.reference.known_fraction_threshold = threshold
            self._add_proportions(UNKNOWN_WORDS, rows, known_fractions <= threshold)
        for column in columns:
            self._add_column(column, rows)

    def _add_proportions(self, key: str, rows: Array, values: Array) -> None:
        self.reference.proportions[key] = Proportions.from_rows(
            values.reshape(len(rows), -1), self._metadata.groups[rows]
        )

    def _add_predictions(self, rows: Array, predictions: Predictions) -> None:
        task, reference = self._labels.task, self.reference
        if task.continuous:
            values = predictions.predicted_labels
            reference.prediction_edges = _compute_bin_edges(values)
            reference.prediction_moments = [float(values.mean()), float(values.std()), len(rows)]
        self._add_proportions(PREDICTIONS, rows, reference.encode_predictions(task, predictions))

    def _add_column(self, column: str, rows: Array) -> None:
        """Add the distribution of a `--feature` column, and the rate of its new values."""
        corpus = self._corpus.select([f"column:{column}", f"number:{column}"])
        keys, sample = compute_value_keys(corpus, column), corpus.take(rows)
        encoder = self.reference.columns[column] = ColumnEncoder.from_counts(
            *np.unique(keys[self._training_rows], return_counts=True),
            len(self._training_rows),
            _compute_bin_edges(sample[f"number:{column}"]),
        )
        counts = self._count_training_rows(keys)[rows]
        counts -= self._count_training_rows(combine_keys(keys, self._left_out_groups))[rows]
        self._add_proportions(NEW_VALUES + column, rows, counts < MIN_VALUE_COUNT)
        bins = encoder.encode_values(sample, column)
        self._add_proportions(VALUES + column, rows, bins[:, None] == np.arange(encoder.bin_count))

    def _count_training_rows(self, keys: Array) -> Array:
        """Return, for each row of the corpus, the number of training rows with its key."""
        codes, first_rows = factorize_keys(keys)
        return np.bincount(codes[self._training_rows], minlength=len(first_rows))[codes]


def _compute_bin_edges(values: Array) -> Array:
    """Return the distinct quintiles of the finite `values`; none if there are no such values."""
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return np.zeros(0)
    return np.unique(np.quantile(finite_values, _BIN_QUANTILES))
