"""Feature drift: new texts compared with the statistics that the model's trackers recorded."""

from dataclasses import dataclass

from textmill.core.arrays import to_dense
from textmill.core.lazy import Array, np
from textmill.core.result_table import Row
from textmill.corpus.corpus import Corpus
from textmill.features.shard import Shard
from textmill.inference.drift_checks import DRIFTED, FALSE_ALARM_RATE, STEADY
from textmill.inference.inspection import MAX_NAMED_COLUMNS, get_key_names
from textmill.inference.persistence import Model
from textmill.scale.base import count_nonzero_rows
from textmill.scale.scaler import Scaler

_MIN_Z_SCORE = 4.5
_CHANCE_SHIFT_RATE = 1e-4  # of features beyond that score; skewed counts exceed the normal 7e-6
_MIN_EXPECTED_COUNT = 5


@dataclass
class BlockShift:
    """Means of a dense block's features, or the fractions of rows that have a sparse block's."""

    scaler: Scaler
    training_means: Array
    means: Array
    z_scores: Array  # NaN for a feature that is too rare to test

    @classmethod
    def from_sums(cls, model: Model, scaler: Scaler, sums: Array, row_count: int) -> BlockShift:
        """Return the shift of `row_count` new rows whose features add up to `sums`."""
        statistics = scaler.statistics
        training_count = float(statistics.get("rows") or model.metadata["rows"])
        frequencies = statistics["count"] / training_count
        if scaler.raw_names is None:
            training_means = frequencies
            # The pooled proportion of a two-sample z-test.
            frequencies = (statistics["count"] + sums) / (training_count + row_count)
            deviations = np.sqrt(frequencies * (1 - frequencies))
        else:
            training_means, deviations = statistics["mean"], statistics["deviation"]
        expected_counts = frequencies * min(row_count, training_count)
        is_testable = (expected_counts >= _MIN_EXPECTED_COUNT) & (deviations > 0)
        standard_errors = deviations.clip(1e-12) * (1 / row_count + 1 / training_count) ** 0.5
        means = sums / row_count
        z_scores = np.where(is_testable, (means - training_means) / standard_errors, np.nan)
        return cls(scaler, training_means, means, z_scores)

    @property
    def shifted_columns(self) -> Array:
        """The columns whose absolute z-score exceeds `_MIN_Z_SCORE`, in descending order of it."""
        columns = np.flatnonzero(np.abs(self.z_scores) > _MIN_Z_SCORE)
        return columns[np.argsort(-np.abs(self.z_scores[columns]))]

    @property
    def p_value(self) -> float:
        """Markov's bound on the count of shifted features, which holds for dependent ones too."""
        expected_count = _CHANCE_SHIFT_RATE * np.isfinite(self.z_scores).sum()
        shifted_count = len(self.shifted_columns)
        return min(float(expected_count / shifted_count), 1.0) if shifted_count else 1.0

    def format_block_row(self) -> Row:
        """Return the block's row of the table "Drift by block"."""
        return {
            "block": self.scaler.scaling.name,
            "features tested": int(np.isfinite(self.z_scores).sum()),
            "shifted": len(self.shifted_columns),
            "verdict": DRIFTED if self.p_value < FALSE_ALARM_RATE else STEADY,
        }

    def format_feature_rows(self, model: Model, corpus: Corpus, top: int) -> list[Row]:
        """Return rows for the most shifted features that have a name, or occur in `corpus`."""
        scaler, columns = self.scaler, self.shifted_columns
        if scaler.raw_names is None:
            columns = columns[: 5 * top]
            keys = scaler.columns[columns]
            names_by_key = get_key_names(model.extractor, corpus, scaler.scaling.source, keys)
            names = [names_by_key.get(key) for key in keys.tolist()]
        elif scaler.width <= MAX_NAMED_COLUMNS:
            names = [scaler.raw_names[column] for column in columns]
        else:
            return []
        return [
            {
                "block": scaler.scaling.name,
                "feature": name,
                "in training": float(self.training_means[column]),
                "now": self.means[column],
                "z": self.z_scores[column],
            }
            for column, name in zip(columns, names, strict=True)
            if name
        ]


def is_tracked(scaler: Scaler) -> bool:
    """Return whether `scaler` has the statistics that `BlockShift` needs."""
    required = {"count"} if scaler.raw_names is None else {"count", "mean", "deviation"}
    return required <= set(scaler.statistics)


def compute_column_sums(scaler: Scaler, shard: Shard) -> Array:
    """Return the sums of a dense block's columns, or the row counts of a sparse block's."""
    matrix = scaler.select_columns(shard.get_block(scaler.scaling.source))
    return count_nonzero_rows(matrix) if scaler.raw_names is None else to_dense(matrix).sum(axis=0)
