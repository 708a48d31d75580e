"""The paired test of a candidate against a baseline, shared by the verdict and the gate."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from textmill.analysis.scoring import BETTER, UNCLEAR, WORSE, compute_change_columns
from textmill.core.errors import format_list
from textmill.core.lazy import np
from textmill.core.result_table import ResultTable, Row
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.classes import PER_CLASS_F1
from textmill.measures.resampling import Difference, compute_difference, compute_loss_p_values
from textmill.scale.base import count_nonzero_rows
from textmill.tasks.base import make_label_key

WORSE_CLASSES = "worse classes"
# The false positive rate for any class being worse. That of the overall score is at most 2.5%.
_CLASS_SIGNIFICANCE = 0.01
# Retraining alone moves the overall score, and a class's F1, by up to about this much, which a
# large test set would detect. For an error measure, the margin is a fraction of the baseline's.
_SCORE_MARGIN, _CLASS_MARGIN = 0.01, 0.03
_SHUFFLES_PER_TEST, _MAX_SHUFFLES = 2000, 20_000  # corrected p-values need a finer resolution
_MAX_LISTED_CLASSES = 5


@dataclass
class OutcomePair:
    """Two predictions of the same rows. `lost_classes` are the keys of the baseline's classes that
    the candidate cannot predict."""

    baseline: EvalPrediction
    candidate: EvalPrediction
    lost_classes: Set[str] = frozenset()


@dataclass
class PairedTestResult:
    """The result of testing one `OutcomePair`."""

    columns: Row  # the change of the overall score with its interval and p, and the verdict
    class_rows: list[Row]  # the classes whose F1 fell significantly, the largest loss last


def compare_outcomes(
    measure: Measure, pairs: Sequence[OutcomePair], family_count: int = 1
) -> list[PairedTestResult]:
    """Return a result for each of `pairs`, which may be several candidates, or several slices of
    the rows. The p-values are corrected for their number, and for `family_count` such lists.

    The verdict is "worse" if the overall score or any class's F1 fell significantly.
    """
    test_count = len(pairs) * family_count
    shuffle_count = min(_SHUFFLES_PER_TEST * test_count, _MAX_SHUFFLES)
    differences = [_compute_difference(measure, pair, shuffle_count) for pair in pairs]
    all_columns, results = compute_change_columns(measure, differences, family_count), []
    for pair, columns in zip(pairs, all_columns, strict=True):
        if class_rows := _find_worse_classes(pair, test_count, shuffle_count):
            names = [row["class"] for row in class_rows]
            columns |= {"verdict": WORSE, WORSE_CLASSES: names}
        results.append(PairedTestResult(columns, class_rows))
    return results


def _compute_difference(measure: Measure, pair: OutcomePair, shuffle_count: int) -> Difference:
    """Return the change of the overall score. A loss within the margin is not significant."""
    result = compute_difference(measure, pair.baseline, pair.candidate, shuffle_count=shuffle_count)
    scale = abs(measure.score(pair.baseline)) if measure.traits.lower else 1.0
    if 0 < -measure.sign * result.change < (margin := _SCORE_MARGIN * scale):
        result.null_distribution = result.null_distribution.clip(margin)
    return result


def _find_worse_classes(pair: OutcomePair, test_count: int, shuffle_count: int) -> list[Row]:
    task = pair.baseline.task
    if task.continuous:
        return []
    f1_before = PER_CLASS_F1.score(pair.baseline)
    changes, p_values = compute_loss_p_values(
        PER_CLASS_F1, pair.baseline, pair.candidate, shuffle_count
    )
    is_lost = np.array([make_label_key(name) in pair.lost_classes for name in task.classes])
    is_lost &= count_nonzero_rows(task.to_sparse_indicator(pair.baseline.gold)) > 0
    p_values = np.where(is_lost, 0, p_values * test_count)
    is_worse = (p_values <= _CLASS_SIGNIFICANCE) & (changes <= -_CLASS_MARGIN)
    worse_indices = np.flatnonzero(is_worse | is_lost)
    return [
        {
            "class": task.classes[index],
            "f1 before": f1_before[index],
            "f1 now": f1_before[index] + changes[index],
            "change": changes[index],
            "p": p_values[index],
        }
        for index in sorted(worse_indices, key=lambda index: -changes[index])
    ]


def format_summary(
    table: ResultTable, measure: Measure, baseline: EvalPrediction, test_name: str
) -> str:
    """Return the sentences that say whether the last row of `table` is better than the first."""
    first_row, *_, last_row = table.rows
    baseline_name, candidate_name = first_row[table.label], last_row[table.label]
    weighting = "" if baseline.weights is None else "weighted "
    scores = (
        f"{weighting}{measure.name} went from {first_row[measure.name]:.3f} to "
        f"{last_row[measure.name]:.3f} on {len(baseline.gold):,} rows ({test_name})"
    )
    if worse_classes := last_row.get(WORSE_CLASSES):
        names = format_list(map(repr, reversed(worse_classes)), _MAX_LISTED_CLASSES)
        noun = "class" if len(worse_classes) == 1 else "classes"
        return (
            f"{candidate_name} is worse than {baseline_name} in the {noun} {names}; overall, "
            f"{scores}."
        )
    if last_row["verdict"] in (BETTER, WORSE):
        return f"{candidate_name} is {last_row['verdict']} than {baseline_name}: {scores}."
    assert last_row["verdict"] == UNCLEAR
    max_loss = -last_row["change low"] if measure.sign > 0 else last_row["change high"]
    summary = f"{candidate_name} is not clearly better or worse than {baseline_name}: {scores}."
    if round(max_loss, 3) > 0:
        summary += f"\nWith this many rows, a loss of up to {max_loss:.3f} could have gone unseen."
    return summary


def evaluate_gate(tables: Sequence[ResultTable], tolerance: float | None) -> tuple[bool, str]:
    """Return whether the last entry passes on every test set, and a sentence that says why.

    Without a `tolerance`, it fails if its verdict is "worse". With one, it fails if its overall
    score fell by more than that, or the F1 of one of its worse classes did.
    """
    name_column, (first_row, *_, last_row) = tables[0].label, tables[0].rows
    baseline_name, candidate_name = first_row[name_column], last_row[name_column]
    if tolerance is None:
        if any(table.rows[-1].get("verdict") == WORSE for table in tables):
            return False, f"The gate fails: {candidate_name} is worse than {baseline_name}."
        return True, f"The gate passes: {candidate_name} is not clearly worse than {baseline_name}."
    worst_table = min(tables, key=lambda table: table.sign * table.rows[-1]["change"])
    worst_row = worst_table.rows[-1]
    loss = -worst_table.sign * worst_row["change"]
    if loss <= tolerance + 1e-12:
        return (
            True,
            f"The gate passes: {candidate_name} lost no more than --tolerance {tolerance:g}.",
        )
    location = f" in the class {worst_row['class']!r}" if "class" in worst_row else ""
    return False, (
        f"The gate fails: {candidate_name} scores {loss:.3g} worse than {baseline_name}{location}, "
        f"which is more than --tolerance {tolerance:g}."
    )
