"""One test of whether new texts have the distribution of a model's training data.

The test is a union of checks. Bonferroni's correction divides `FALSE_ALARM_RATE` equally among
them, and again among the rows of each check, so a row's `p` is already corrected.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from textmill.calibration.postprocessing import Predictions
from textmill.core.hashing import compute_word_key
from textmill.core.lazy import Array, np, special
from textmill.core.result_table import Row
from textmill.corpus.corpus import Corpus
from textmill.inference.drift_reference import (
    CONFIDENCE,
    NEW_VALUES,
    PREDICTIONS,
    UNFAMILIAR,
    UNKNOWN_WORDS,
    VALUES,
    DriftReference,
    compute_value_keys,
)
from textmill.inference.persistence import Model
from textmill.measures.two_sample import (
    Proportions,
    compute_distribution_p_value,
    compute_z_scores,
    estimate_dispersions,
)

FALSE_ALARM_RATE = 0.01
DRIFTED, STEADY = "drifted", "steady"
# Held-out predictions come from fold models, which differ from the saved one by about the sampling
# error of a third of the training rows. A reference that counts as no more rows than that, nor than
# this limit, keeps a large batch from detecting the difference.
MAX_REFERENCE_ROWS, _TRAINING_ROW_FRACTION = 2000, 1 / 3
_MIN_ROW_LIMIT = 200  # a smaller limit would hide even the absence of most classes
_MAX_DISPLAYED_BINS = 3  # for each `--feature` column

type Check = list[Row]


def create_row(name: str, expected: float | None, actual: float | None, p_value: float) -> Row:
    """Return a row of the drift table, without its verdict."""
    return {"what": name, "in training": expected, "now": actual, "p": float(p_value)}


def compute_verdicts(checks: Sequence[Check]) -> list[Row]:
    """Return the rows of all `checks`, with corrected p-values and verdicts."""
    return [
        row | {"verdict": DRIFTED if row["p"] <= FALSE_ALARM_RATE else STEADY}
        for row in _join_checks(checks)
    ]


def _join_checks(checks: Sequence[Check]) -> Check:
    """Return `checks` as one check, with each p-value multiplied by their number."""
    return [row | {"p": min(row["p"] * len(checks), 1.0)} for check in checks for row in check]


def check_predictions(
    model: Model,
    reference: DriftReference,
    predictions: Predictions,
    known_fractions: Array,
    top: int,
) -> Iterator[Check]:
    """Yield the checks of texts and predictions that `reference` has statistics for."""
    has_unknown_words = known_fractions <= reference.known_fraction_threshold
    for key, name, values, sign in (
        (UNFAMILIAR, "share unfamiliar", predictions.unfamiliar, 1),
        (UNKNOWN_WORDS, "share with unknown words", has_unknown_words, 1),
        (CONFIDENCE, "mean confidence", predictions.confidence, -1),
    ):
        if values is not None and (expected := reference.proportions.get(key)):
            yield _check_mean(name, expected, values, sign)
    if reference.prediction_moments:
        yield _check_mean_prediction(model, reference, predictions.predicted_labels)
    if not (expected := reference.proportions.get(PREDICTIONS)):
        return
    task = model.task
    probabilities = reference.encode_predictions(task, predictions)
    actual = Proportions.from_rows(probabilities)
    names = (
        _format_intervals("values", reference.prediction_edges) if task.continuous else task.classes
    )
    max_row_count = _compute_max_reference_rows(model, expected.row_count)
    dispersions = estimate_dispersions(probabilities)
    proportion_rows = _check_proportions(names, expected, actual, top, max_row_count, dispersions)
    if task.exclusive or task.continuous:
        p_value = compute_distribution_p_value(expected, actual, max_row_count, dispersions.mean())
        distribution_row = create_row("distribution of predictions", None, None, p_value)
        yield _join_checks([[distribution_row], proportion_rows])
    else:
        yield proportion_rows


def check_columns(model: Model, reference: DriftReference, corpus: Corpus) -> Iterator[Check]:
    """Yield one check of all `--feature` columns, if the model has any."""
    checks = []
    for column, encoder in reference.columns.items():
        keys = compute_value_keys(corpus, column)
        is_new = ~np.isin(keys, encoder.known_keys)
        new_value_rate = reference.proportions[NEW_VALUES + column]
        checks.append(_check_mean(f"share of new values in {column}", new_value_rate, is_new, 1))

        stored_values = model.metadata.get("categories", {}).get(column, [])
        values = {*stored_values, *corpus.get_strings(f"column:{column}")}
        values_by_key = {
            compute_word_key(value.strip().casefold()): value for value in sorted(values)
        }
        names = [
            f"{column} = {values_by_key[key]!r}" if key in values_by_key else f"a value of {column}"
            for key in encoder.frequent_keys.tolist()
        ]
        names += _format_intervals(f"other {column}" if names else column, encoder.edges)
        counts = np.bincount(encoder.encode_values(corpus, column), minlength=encoder.bin_count)
        actual = Proportions(counts / len(corpus), len(corpus))
        if len(names) > 1:
            expected = reference.proportions[VALUES + column]
            checks.append(_check_proportions(names, expected, actual, _MAX_DISPLAYED_BINS))
    if checks:
        yield _join_checks(checks)


def _compute_max_reference_rows(model: Model, row_count: float) -> float:
    """Return the maximum effective sample size of predictions for `row_count` training rows."""
    # An unlabelled pool may have more rows than the labelled training set.
    training_count: float = max(model.metadata["rows"], row_count)
    return min(max(_TRAINING_ROW_FRACTION * training_count, _MIN_ROW_LIMIT), MAX_REFERENCE_ROWS)


def _check_mean(name: str, expected: Proportions, values: Array, sign: int) -> Check:
    """Return a one-sided check of the mean of `values`: of an increase if `sign` is 1."""
    actual = Proportions.from_rows(values[:, None])
    (z_score,) = compute_z_scores(expected, actual, MAX_REFERENCE_ROWS)
    p_value = special.ndtr(-sign * z_score)
    return [create_row(name, float(expected.means[0]), float(actual.means[0]), p_value)]


def _check_proportions(
    names: list[str],
    expected: Proportions,
    actual: Proportions,
    top: int,
    max_row_count: float = MAX_REFERENCE_ROWS,
    dispersions: Array | float = 1.0,
) -> Check:
    """Return two-sided checks of the `top` proportions with the largest z-scores."""
    z_scores = np.abs(compute_z_scores(expected, actual, max_row_count, dispersions))
    order = np.lexsort((-np.abs(actual.means - expected.means), -z_scores))
    return [
        create_row(
            f"share of {names[index]}",
            float(expected.means[index]),
            float(actual.means[index]),
            2 * special.ndtr(-z_scores[index]) * len(names),
        )
        for index in order[:top]
    ]


def _check_mean_prediction(model: Model, reference: DriftReference, values: Array) -> Check:
    """Return a two-sided check of a regression's mean prediction."""
    mean, deviation, row_count = reference.prediction_moments
    histogram = reference.proportions.get(PREDICTIONS)
    design_effect = max(histogram.design_effect, 1) if histogram else 1.0
    reference_size = min(row_count / design_effect, _compute_max_reference_rows(model, row_count))
    # The larger deviation, so that a few outliers in a small batch are no change of the mean.
    standard_error = max(deviation, values.std(), 1e-12) * np.sqrt(
        design_effect / len(values) + 1 / reference_size
    )
    t_score = abs(values.mean() - mean) / standard_error
    p_value = 2 * special.stdtr(max(reference_size - 1, 1), -t_score)
    return [create_row("mean prediction", mean, float(values.mean()), p_value)]


def _format_intervals(subject: str, edges: Array) -> list[str]:
    """Return a name for each of the intervals that `edges` separate."""
    if not len(edges):
        return [subject]
    bounded = [f"{subject} from {low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
    return [f"{subject} up to {edges[0]:.4g}", *bounded, f"{subject} above {edges[-1]:.4g}"]
