"""The statistics of a model's training data that new texts are tested against."""

from dataclasses import dataclass, field

from textmill.calibration.postprocessing import Predictions
from textmill.core.archive import State
from textmill.core.arrays import find_keys
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import Array, np, special
from textmill.corpus.corpus import Corpus
from textmill.inference.novelty import MIN_KNOWN_QUANTILE
from textmill.inference.persistence import Model
from textmill.measures.two_sample import Proportions
from textmill.scale.fitting import get_min_row_count
from textmill.tasks.base import Task

METADATA_KEY = "drift_reference"
# Keys of `DriftReference.proportions`, which model files store.
UNFAMILIAR, UNKNOWN_WORDS, CONFIDENCE = "unfamiliar", "unknown_words", "confidence"
PREDICTIONS = "predictions"
NEW_VALUES, VALUES = "new_values:", "values:"  # prefixes of a column's name
MIN_VALUE_COUNT = 2  # of training rows, for a column's value to be known
_MIN_FREQUENT_COUNT, _MIN_FREQUENT_FRACTION = 20, 0.02


@dataclass
class ColumnEncoder:
    """Assigns the values of a `--feature` column to bins: one for each frequent value, then one
    for each interval between `edges`, which a column of categories does not have."""

    known_keys: Array
    frequent_keys: Array
    edges: Array

    @classmethod
    def from_counts(cls, keys: Array, counts: Array, row_count: int, edges: Array) -> ColumnEncoder:
        """Return the encoder for sorted value `keys` that occur `counts` times."""
        is_frequent = counts >= max(_MIN_FREQUENT_COUNT, _MIN_FREQUENT_FRACTION * row_count)
        return cls(keys[counts >= MIN_VALUE_COUNT], keys[is_frequent], edges)

    @property
    def bin_count(self) -> int:
        return len(self.frequent_keys) + len(self.edges) + 1

    def encode_values(self, corpus: Corpus, column: str) -> Array:
        """Return each row's bin."""
        indices = find_keys(self.frequent_keys, compute_value_keys(corpus, column))
        intervals = self.edges.searchsorted(corpus[f"number:{column}"])
        return np.where(indices >= 0, indices, len(self.frequent_keys) + intervals)


@dataclass
class DriftReference:
    """`proportions` has an entry for each statistic that the model's format can supply."""

    proportions: dict[str, Proportions] = field(default_factory=dict)
    known_fraction_threshold: float = -1.0  # at or below it, a text has unknown words
    prediction_edges: Array = field(default_factory=lambda: np.zeros(0))  # of a regression's bins
    prediction_moments: list[float] = field(default_factory=list)  # its mean, deviation and rows
    prediction_error: float = 1.0  # its root mean squared error
    columns: dict[str, ColumnEncoder] = field(default_factory=dict)
    is_derived: bool = False  # from an earlier format

    def encode_predictions(self, task: Task, predictions: Predictions) -> Array:
        """Return each row's probability of each class, or of each bin of a regression's values.

        Counts of predicted labels are unsuitable: at low confidence, they differ between the fold
        models and the final model by far more than sampling error.
        """
        if not task.continuous:
            return predictions.probabilities
        distances = self.prediction_edges - predictions.predicted_labels[:, None]
        return np.diff(special.ndtr(distances / self.prediction_error), prepend=0, append=1)

    def get_state(self) -> State:
        """Return the reference as JSON and arrays."""
        return {
            "proportions": {
                name: [entry.means, entry.row_count, entry.design_effect]
                for name, entry in self.proportions.items()
            },
            "known_fraction_threshold": self.known_fraction_threshold,
            "prediction_edges": self.prediction_edges,
            "prediction_moments": self.prediction_moments,
            "prediction_error": self.prediction_error,
            "columns": {
                name: [encoder.known_keys, encoder.frequent_keys, encoder.edges]
                for name, encoder in self.columns.items()
            },
        }


def compute_value_keys(corpus: Corpus, column: str) -> Array:
    """Return the key that the feature `category` gives each row's value in `column`."""
    return compute_word_keys(
        [cell.strip().casefold() for cell in corpus.get_strings(f"column:{column}")]
    )


def load_reference(model: Model) -> DriftReference:
    """Return the model's stored reference, or one derived from what formats 1 and 2 hold."""
    if state := model.metadata.get(METADATA_KEY):
        return DriftReference(
            {name: Proportions(*entry) for name, entry in state["proportions"].items()},
            state["known_fraction_threshold"],
            state["prediction_edges"],
            state["prediction_moments"],
            state["prediction_error"],
            {name: ColumnEncoder(*entry) for name, entry in state["columns"].items()},
        )
    reference = DriftReference(is_derived=True)
    if statistics := model.metadata.get("traffic"):
        _add_format_2_statistics(reference, model, statistics)
    elif len(bins := model.postprocessor.precision_bins):
        row_count = round(bins[:, 2].sum())
        confidence = np.average(bins[:, [1]], axis=0, weights=bins[:, 2])
        reference.proportions = {
            CONFIDENCE: Proportions(confidence, row_count),
            PREDICTIONS: Proportions(np.array(model.metadata["held_out_means"]), row_count),
        }
    _add_tracked_columns(reference, model)
    return reference


def _add_format_2_statistics(reference: DriftReference, model: Model, statistics: State) -> None:
    """Format 2 measured its unfamiliar rate on folds, which flag more texts than the model."""
    assert model.novelty_detector is not None
    means = {UNFAMILIAR: [statistics["unfamiliar"]], UNKNOWN_WORDS: [MIN_KNOWN_QUANTILE]}
    _, threshold = model.novelty_detector
    reference.known_fraction_threshold = np.nextafter(threshold.min_known_fraction, -1)
    if model.task.continuous:
        reference.prediction_moments = [statistics[key] for key in ("mean", "deviation", "rows")]
    else:
        means |= {CONFIDENCE: [statistics["mean"]], PREDICTIONS: model.metadata["held_out_means"]}
    for name, values in means.items():
        reference.proportions[name] = Proportions(np.array(values), statistics["rows"])


def _add_tracked_columns(reference: DriftReference, model: Model) -> None:
    """The `count` tracker of a `category` block has the frequency of each value that it kept."""
    for scaler in model.scalers:
        feature = model.plan.blocks[scaler.scaling.source].feature
        if feature.name != "category" or "count" not in scaler.statistics:
            continue
        column, counts = feature.options["column"], scaler.statistics["count"].astype(int)
        row_count = int(scaler.statistics.get("rows") or model.metadata["rows"])
        encoder = ColumnEncoder.from_counts(scaler.columns, counts, row_count, np.zeros(0))
        frequencies = counts[find_keys(scaler.columns, encoder.frequent_keys)] / row_count
        # Left out of training, a row's value is known only if enough other rows have it.
        min_count = max(MIN_VALUE_COUNT, get_min_row_count(scaler.scaling, row_count))
        new_rate = 1 - counts[counts > min_count].sum() / row_count
        reference.columns[column] = encoder
        reference.proportions |= {
            NEW_VALUES + column: Proportions(np.array([new_rate]), row_count),
            VALUES + column: Proportions(np.append(frequencies, 1 - frequencies.sum()), row_count),
        }
