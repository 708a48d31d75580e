"""Builds table rows of scores, confidence intervals and paired tests from predictions."""

from collections.abc import Sequence

from textmill.core.result_table import ResultTable, Row
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.classes import compute_class_metrics
from textmill.measures.resampling import (
    CONFIDENCE_LEVEL,
    Difference,
    apply_holm_correction,
    compute_confidence_interval,
    compute_difference,
)

BETTER, WORSE, UNCLEAR = "better", "worse", "unclear"
_MAX_CLASS_COLUMNS = 12


def compute_score_columns(measure: Measure, eval_prediction: EvalPrediction) -> Row:
    """Return the score under the measure's name, and the bounds of its confidence interval."""
    low, high = compute_confidence_interval(measure, eval_prediction)
    return {measure.name: measure.score(eval_prediction), "low": low, "high": high}


def compute_class_columns(eval_prediction: EvalPrediction) -> Row:
    """Return the F1 of each scored class, or no columns if there are too many classes."""
    metrics_by_class = compute_class_metrics(eval_prediction)
    if len(metrics_by_class) > _MAX_CLASS_COLUMNS:
        return {}
    return {
        f"f1 {name}": metrics["f1"]
        for index, (name, metrics) in enumerate(metrics_by_class.items())
        if index not in eval_prediction.task.ignored_classes
    }


def compute_change_columns(
    measure: Measure, differences: Sequence[Difference], family_count: int = 1
) -> list[Row]:
    """Return the change, interval, p-value and verdict of each of `differences`.

    The p-values are corrected for the number of differences, and for `family_count` such lists.
    """
    rows = []
    p_values = apply_holm_correction([entry.p_value * family_count for entry in differences])
    for difference, p_value in zip(differences, p_values, strict=True):
        if p_value > 1 - CONFIDENCE_LEVEL:
            verdict = UNCLEAR
        else:
            verdict = BETTER if difference.change * measure.sign > 0 else WORSE
        low, high = difference.compute_interval(p_value)
        rows.append(
            {
                "change": difference.change,
                "change low": low,
                "change high": high,
                "p": p_value,
                "verdict": verdict,
            }
        )
    return rows


def build_score_row(name_column: Row, score_columns: Row, change_columns: Row) -> Row:
    """Return the merged columns, led by the name, the score, its change and the verdict."""
    measure_name = next(iter(score_columns))
    leading_columns = {measure_name: score_columns[measure_name]}
    leading_columns |= {key: change_columns.get(key) for key in ("change", "verdict")}
    return name_column | leading_columns | score_columns | change_columns


def format_reading_notes(
    measure: Measure, baseline_name: str, baseline: EvalPrediction
) -> list[str]:
    """Return the notes that explain how to interpret a table of changes from `baseline`."""
    direction = "Lower" if measure.sign < 0 else "Higher"
    notes = [
        f"{direction} is better. Each change is from '{baseline_name}'.",
        "'unclear' means that chance could explain the change, not that there is none: the change "
        "interval shows how large it may be.",
    ]
    if baseline.weights is not None:
        notes.append("Weighted: rows count by their weights.")
    return notes


def compare_with_first(
    title: str,
    name_column: str,
    measure: Measure,
    eval_predictions: dict[str, EvalPrediction],
    fold_count: int = 1,
) -> ResultTable:
    """Return a table that tests each of `eval_predictions` against the first.

    `fold_count` is the number of cross-validation folds that the predictions come from.
    """
    baseline, *candidates = eval_predictions.values()
    differences = [
        compute_difference(measure, baseline, candidate, fold_count) for candidate in candidates
    ]
    changes = compute_change_columns(measure, differences)
    return build_score_table(title, name_column, measure, eval_predictions, changes)


def build_score_table(
    title: str,
    name_column: str,
    measure: Measure,
    eval_predictions: dict[str, EvalPrediction],
    changes: Sequence[Row],
) -> ResultTable:
    """Return a table with a row for each of `eval_predictions`, named in `name_column`.

    `changes` has the change columns of every row but the first.
    """
    baseline_name, baseline = next(iter(eval_predictions.items()))
    class_columns = list(map(compute_class_columns, eval_predictions.values()))
    rows = [
        build_score_row({name_column: name}, compute_score_columns(measure, prediction), change)
        | f1_columns
        for (name, prediction), change, f1_columns in zip(
            eval_predictions.items(), [{}, *changes], class_columns, strict=True
        )
    ]
    method_note = (
        f"Every score is of the same {len(baseline.gold):,} texts. A change's interval and p come "
        "from a paired randomisation test, corrected for the number of changes by Holm's method."
    )
    notes = [*format_reading_notes(measure, baseline_name, baseline), method_note]
    plot_columns = ("change", "change low", "change high")
    detail_columns = list(class_columns[0])
    return ResultTable(title, rows, notes, plot_columns, name_column, measure.sign, detail_columns)
