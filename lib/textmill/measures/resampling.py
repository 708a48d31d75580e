"""Confidence intervals by the bootstrap, and paired tests by approximate randomisation."""

from collections.abc import Sequence
from dataclasses import dataclass

from textmill.core.arrays import build_csr, to_dense
from textmill.core.lazy import Array, Matrix, np
from textmill.measures.base import EvalPrediction, Formula, Measure
from textmill.tasks.base import LARGE_CLASS_COUNT

CONFIDENCE_LEVEL = 0.95
_RESAMPLES, _MIN_RESAMPLES = 1000, 200
_MAX_DENSE_TALLIES = 3 * LARGE_CLASS_COUNT  # a wider matrix stays sparse, and is resampled less
_SHUFFLES = 5000
PILOT_SHUFFLES, PILOT_P_VALUE = 100, 0.1  # a pilot p-value above this is precise enough
_MAX_DISTINCT_UNITS = 1000


@dataclass
class Difference:
    """The score of a second set of predictions minus that of a first, with its uncertainty."""

    change: float
    null_distribution: Array  # the sorted absolute changes under random swaps of the predictions
    resolution: float = 0.0  # the change from an error too rare to occur in a sample of this size

    @property
    def p_value(self) -> float:
        """The two-sided p-value of `change`."""
        extreme_count = (self.null_distribution >= abs(self.change) - 1e-12).sum()
        return float((extreme_count + 1) / (len(self.null_distribution) + 1))

    def compute_interval(self, corrected_p: float) -> tuple[float, float]:
        """Return the confidence interval of `change`, by inverting the test.

        It excludes 0 exactly when `corrected_p`, the p-value corrected for multiple comparisons,
        is significant.
        """
        alpha = (1 - CONFIDENCE_LEVEL) * self.p_value / corrected_p
        tail_count = max(int(alpha * (len(self.null_distribution) + 1)), 1)
        margin = float(self.null_distribution[-tail_count])
        if corrected_p > 1 - CONFIDENCE_LEVEL:
            # Swaps give no variance in a small sample on which both predictions agree.
            margin = max(margin, self.resolution) + 1e-12
        return self.change - margin, self.change + margin

    @classmethod
    def from_seeds(cls, runs: Sequence[Difference]) -> Difference:
        """Return the mean of `runs`. Seeds share rows, so it keeps the uncertainty of one run."""
        change = float(np.mean([run.change for run in runs]))
        resolution = float(np.mean([run.resolution for run in runs]))
        return cls(change, np.mean([run.null_distribution for run in runs], axis=0), resolution)


def _deduplicate_units(
    tallies: Sequence[Matrix], rng: np.random.Generator
) -> tuple[Array, list[Array]]:
    """Return the count of each distinct unit, and each matrix of `tallies` for those units.

    If too many units are distinct, the sums of random batches replace them. These sums are
    independent too.
    """
    signatures = sum(matrix @ rng.random(matrix.shape[1]) for matrix in tallies)
    _, first_indices, counts = np.unique(signatures, return_index=True, return_counts=True)
    if len(first_indices) <= _MAX_DISTINCT_UNITS:
        return counts, [_to_dense_if_narrow(matrix[first_indices]) for matrix in tallies]
    unit_count = tallies[0].shape[0]
    batch_indicator = build_csr(
        np.ones(unit_count),
        rng.permutation(unit_count) % _MAX_DISTINCT_UNITS,
        np.arange(unit_count + 1),
        _MAX_DISTINCT_UNITS,
    )
    return np.ones(_MAX_DISTINCT_UNITS, int), [
        _to_dense_if_narrow(batch_indicator.T @ matrix) for matrix in tallies
    ]


def _to_dense_if_narrow(tallies: Matrix) -> Matrix:
    return tallies if tallies.shape[1] > _MAX_DENSE_TALLIES else to_dense(tallies).astype(float)


def _compute_percentile_bounds(samples: Array) -> tuple[float, float]:
    ordered, tail = np.sort(samples), round(len(samples) * (1 - CONFIDENCE_LEVEL) / 2)
    return float(ordered[tail]), float(ordered[-tail - 1])


def _resample_sums(tallies: Matrix, rng: np.random.Generator) -> Array:
    counts, (distinct_tallies,) = _deduplicate_units([tallies], rng)
    resample_count = _RESAMPLES if tallies.shape[1] <= _MAX_DENSE_TALLIES else _MIN_RESAMPLES
    draws = rng.multinomial(counts.sum(), counts / counts.sum(), resample_count).astype(float)
    return np.ascontiguousarray(draws @ distinct_tallies)


def compute_confidence_interval(
    measure: Measure, eval_prediction: EvalPrediction
) -> tuple[float, float]:
    """Return the bootstrap confidence interval of `measure` at CONFIDENCE_LEVEL.

    A plain bootstrap interval has no width for a few rows that are all correct or all incorrect.
    As in the Clopper-Pearson interval, one bound therefore includes an extra incorrect unit, and
    the other an extra correct one.
    """
    formula, task, rng = measure.formula, eval_prediction.task, np.random.default_rng(0)
    sums = _resample_sums(formula.compute_group_tallies(eval_prediction), rng)
    score = measure.score(eval_prediction)
    # Rare classes are absent from many resamples, which biases the resampled scores.
    shift = score - float(np.median(formula.combine(sums, task)))
    extra_weights, bounds = rng.exponential(size=(len(sums), 1)), [score]
    if sums.shape[1] > _MAX_DENSE_TALLIES:
        # An extra unit would add a small count to every class, including the absent ones.
        bounds += _compute_percentile_bounds(formula.combine(sums, task))
    else:
        for predicted_labels in (
            task.make_incorrect_predictions(eval_prediction.gold),
            eval_prediction.gold,
        ):
            tallies = formula.compute_group_tallies(
                eval_prediction.with_decisions(predicted_labels)
            )
            mean_tallies = tallies.T @ np.full(tallies.shape[0], 1 / tallies.shape[0])
            bounds += _compute_percentile_bounds(
                formula.combine(sums + extra_weights * mean_tallies, task)
            )
    perfect_score = measure.score(eval_prediction.with_decisions(eval_prediction.gold))
    low, high = min(bounds) + min(shift, 0), max(bounds) + max(shift, 0)
    if measure.traits.lower:
        return max(low, min(perfect_score, score)), high
    return (low if min(bounds) < 0 else max(low, 0.0)), min(high, max(perfect_score, score, 1.0))


def compute_percentile_intervals(
    formula: Formula, eval_prediction: EvalPrediction
) -> list[tuple[float, float]]:
    """Return a percentile bootstrap interval for each value of `formula`, such as one per class."""
    sums = _resample_sums(formula.compute_group_tallies(eval_prediction), np.random.default_rng(0))
    return list(map(_compute_percentile_bounds, formula.combine(sums, eval_prediction.task).T))


def _shuffle_predictions(
    formula: Formula, first: EvalPrediction, second: EvalPrediction, shuffle_count: int
) -> tuple[Array, Array]:
    """Return the observed change, and the changes under random swaps of each unit's predictions."""
    rng = np.random.default_rng(0)
    tallies = [formula.compute_group_tallies(first), formula.compute_group_tallies(second)]
    counts, distinct_tallies = _deduplicate_units(tallies, rng)
    first_tallies, second_tallies = map(to_dense, distinct_tallies)

    def compute_change(first_sums: Array, second_sums: Array) -> Array:
        return formula.combine(second_sums, first.task) - formula.combine(first_sums, first.task)

    differs = (first_tallies != second_tallies).any(axis=1)
    swap_counts = rng.binomial(counts[differs], 0.5, (shuffle_count, differs.sum()))
    shifts = swap_counts @ (second_tallies - first_tallies)[differs]
    first_totals, second_totals = counts @ first_tallies, counts @ second_tallies
    observed_change = compute_change(first_totals, second_totals)
    return observed_change, compute_change(first_totals + shifts, second_totals - shifts)


def compute_difference(
    measure: Measure,
    first: EvalPrediction,
    second: EvalPrediction,
    fold_count: int = 1,
    shuffle_count: int = _SHUFFLES,
) -> Difference:
    """Return the change of `measure` from `first` to `second`, with its null distribution.

    Folds share training rows, so their errors are dependent. If `fold_count` is above 1, the null
    distribution is therefore widened by Nadeau and Bengio's factor.
    """
    inflation = (1 + fold_count / (fold_count - 1)) ** 0.5 if fold_count > 1 else 1.0
    change, null_changes = _shuffle_predictions(measure.formula, first, second, shuffle_count)
    resolution = _compute_resolution(measure, first)
    return Difference(float(change), np.sort(inflation * np.abs(null_changes)), resolution)


def _compute_resolution(measure: Measure, eval_prediction: EvalPrediction) -> float:
    """Return the score lost by mispredicting the largest fraction of units that a sample of this
    size can miss entirely (the Clopper-Pearson upper bound for a count of 0)."""
    all_incorrect = eval_prediction.with_decisions(
        eval_prediction.task.make_incorrect_predictions(eval_prediction.gold)
    )
    tallies = measure.formula.compute_group_tallies(all_incorrect)
    fraction = 1 - ((1 - CONFIDENCE_LEVEL) / 2) ** (1 / tallies.shape[0])
    return float(fraction * abs(measure.score(eval_prediction) - measure.score(all_incorrect)))


def compute_loss_p_values(
    formula: Formula, first: EvalPrediction, second: EvalPrediction, shuffle_count: int
) -> tuple[Array, Array]:
    """Return the change of each value of `formula`, and the one-sided p-value of its decrease.

    The p-values are corrected for multiple comparisons by comparing each standardised decrease with
    the largest one of each shuffle (Westfall and Young's max-T method).
    """
    for count in (PILOT_SHUFFLES, shuffle_count):
        changes, null_changes = _shuffle_predictions(formula, first, second, count)
        deviations = np.sqrt(np.square(null_changes).mean(axis=0)).clip(1e-12)
        max_decreases = np.sort((-null_changes / deviations).max(axis=1))
        exceeding_counts = count - max_decreases.searchsorted(-changes / deviations - 1e-9)
        p_values = (exceeding_counts + 1) / (count + 1)
        if p_values.min() > PILOT_P_VALUE:
            break
    return changes, p_values


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` corrected for multiple comparisons by Holm's method."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(
        np.array(p_values)[order] * np.arange(len(order), 0, -1)
    )
    return [float(p) for p in corrected.clip(max=1)]


def compute_wilson_interval(
    successes: Array, trials: Array, z: float = 1.96
) -> tuple[Array, Array]:
    """Return Wilson's bounds on the proportion `successes / trials`, at `z` standard errors."""
    centre = (successes + z * z / 2) / (trials + z * z)
    margin = (
        z
        * np.sqrt(successes * (trials - successes) / np.maximum(trials, 1) + z * z / 4)
        / (trials + z * z)
    )
    return centre - margin, centre + margin


def compute_mean_interval(values: Array) -> tuple[float, float]:
    """Return the 95% confidence interval of the mean of `values`, by the normal approximation."""
    margin = 1.96 * values.std() / len(values) ** 0.5
    return float(values.mean() - margin), float(values.mean() + margin)
