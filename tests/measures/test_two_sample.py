"""Two-sample tests of proportions, against SciPy's."""

import numpy as np
import pytest
from scipy import stats
from textmill.measures.two_sample import (
    Proportions,
    compute_distribution_p_value,
    compute_z_scores,
)


def create_proportions(counts):
    return Proportions(np.array(counts) / sum(counts), sum(counts))


@pytest.mark.parametrize("counts", [(3, 17), (5, 15), (60, 940), (85, 915)])
def test_z_scores_follow_fishers_exact_test(counts):
    reference = (80, 1920)
    expected = stats.fisher_exact([counts, reference], alternative="greater").pvalue
    z_scores = compute_z_scores(create_proportions(reference), create_proportions(counts), np.inf)
    assert z_scores[0] == pytest.approx(stats.norm.isf(expected), abs=0.15)


def test_the_distribution_test_agrees_with_the_g_test_on_large_counts():
    table = [(500, 300, 200), (270, 125, 105)]
    expected = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    actual = compute_distribution_p_value(*map(create_proportions, table), np.inf)
    assert actual == pytest.approx(expected, abs=0.04)


def test_copies_within_a_group_count_once():
    values, groups = np.arange(100)[:, None] % 4 == 0, np.arange(100, dtype=np.uint64)
    proportions = Proportions.from_rows(values.repeat(10, axis=0), groups.repeat(10))
    assert proportions.compute_effective_size(np.inf) == pytest.approx(100, abs=1.01)
