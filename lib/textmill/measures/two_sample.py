"""Tests of whether a sample has the proportions of a reference sample, at any sample size."""

from dataclasses import dataclass

from textmill.core.arrays import build_csr, factorize_keys
from textmill.core.lazy import Array, np, special
from textmill.measures.resampling import PILOT_P_VALUE, PILOT_SHUFFLES

_PERMUTATION_COUNT = 4000
_MAX_BIN_COUNT = 256
_PRIOR_COUNT = 20


@dataclass
class Proportions:
    """The means of some variables in [0, 1], over `row_count` rows. `design_effect` is the variance
    of such a mean over that of independent Bernoulli variables: dependent rows raise it, and values
    between 0 and 1 lower it."""

    means: Array
    row_count: float
    design_effect: float = 1.0

    @classmethod
    def from_rows(cls, values: Array, groups: Array | None = None) -> Proportions:
        """Return the column means of `values`. Rows with equal keys in `groups` are dependent."""
        row_count, means = len(values), values.mean(axis=0, dtype=float)
        if groups is None:
            return cls(means, row_count)
        # The cluster-robust variance, over the variance of independent Bernoulli variables.
        group_indices, _ = factorize_keys(groups)
        sizes = np.bincount(group_indices)
        group_indicator = build_csr(
            np.ones(row_count), group_indices, np.arange(row_count + 1), len(sizes)
        )
        squared_error = np.square(group_indicator.T @ values - np.outer(sizes, means)).sum()
        variance = squared_error * len(sizes) / max(len(sizes) - 1, 1)
        bernoulli_variance = row_count * means @ (1 - means)
        return cls(means, row_count, float(variance / max(bernoulli_variance, 1e-9)))

    def compute_effective_size(self, max_row_count: float) -> float:
        """Return the number of independent rows that these count as."""
        return min(self.row_count / max(self.design_effect, 1), max_row_count)


def estimate_dispersions(probabilities: Array) -> Array:
    """Return each column's variance over that of a Bernoulli variable with its mean, shrunk
    towards 1 where rows are too few to show it."""
    means, row_count = probabilities.mean(axis=0), len(probabilities)
    ratios = probabilities.var(axis=0) / (means * (1 - means)).clip(1e-12)
    expected_counts = row_count * np.minimum(means, 1 - means)
    return (expected_counts * ratios + _PRIOR_COUNT) / (expected_counts + _PRIOR_COUNT)


def compute_z_scores(
    reference: Proportions,
    sample: Proportions,
    max_row_count: float,
    dispersions: Array | float = 1.0,
) -> Array:
    """Return a standard normal score of each mean's change, positive for an increase. The
    reference counts as at most `max_row_count` rows. The sample's design effect is the reference's,
    or `dispersions` where that is larger.

    It is the signed root of the likelihood ratio statistic with a continuity correction, whose
    tails follow those of Fisher's exact test for small counts too.
    """
    reference_size = reference.compute_effective_size(max_row_count)
    sample_size = sample.row_count / np.maximum(reference.design_effect, dispersions)
    counts, total_size = sample.means * sample_size, reference_size + sample_size
    totals = counts + reference.means * reference_size
    excess = counts - totals * sample_size / total_size
    corrected = counts - np.clip(excess, -0.5, 0.5)
    statistic = _compute_g_statistic(
        np.stack([corrected, sample_size - corrected], axis=-1),
        np.stack([totals, total_size - totals], axis=-1),
    )
    return np.sign(excess) * np.sqrt(statistic.clip(0))


def compute_distribution_p_value(
    reference: Proportions, sample: Proportions, max_row_count: float, dispersion: float = 1.0
) -> float:
    """Return the p-value of a permutation G-test that two histograms have one distribution. The
    statistic is divided by the variance inflation from `design_effect`, `max_row_count` and
    `dispersion`, as in `compute_z_scores` (Rao and Scott's correction)."""
    bins = np.arange(len(sample.means)) % _MAX_BIN_COUNT
    counts = np.bincount(bins, sample.means * sample.row_count)
    totals = counts + np.bincount(bins, reference.means * reference.row_count)
    reference_size = reference.compute_effective_size(max_row_count)
    inflation = (
        max(reference.design_effect, dispersion) / sample.row_count + 1 / reference_size
    ) / (1 / sample.row_count + 1 / reference.row_count)
    observed = _compute_g_statistic(counts, totals) / inflation
    integer_totals = np.diff(totals.cumsum().round(), prepend=0).astype(np.int64)
    for count in (PILOT_SHUFFLES, _PERMUTATION_COUNT):
        permuted_counts = np.random.default_rng(0).multivariate_hypergeometric(
            integer_totals, int(sample.row_count), count
        )
        permuted = _compute_g_statistic(permuted_counts, integer_totals)
        p_value = ((permuted >= observed - 1e-6).sum() + 1) / (count + 1)
        if p_value > PILOT_P_VALUE:
            break
    return float(p_value)


def _compute_g_statistic(counts: Array, totals: Array) -> Array:
    """Return G for the two-row tables with first row `counts` and column sums `totals`."""
    fraction = counts.sum(axis=-1, keepdims=True) / totals.sum(axis=-1, keepdims=True)
    totals = totals.clip(1e-12)
    terms = special.rel_entr(counts.clip(0), totals * fraction)
    terms += special.rel_entr((totals - counts).clip(0), totals * (1 - fraction))
    return 2 * terms.sum(axis=-1)
