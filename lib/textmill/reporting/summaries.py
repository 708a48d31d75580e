"""A run's results as tables and notes, shared by the terminal output and the report."""

from textmill.core.archive import State
from textmill.core.errors import format_list
from textmill.core.result_table import ResultTable
from textmill.inference.review import describe_thresholds
from textmill.reporting.assessment import (
    NOT_IN_TRAINING,
    describe_class_weighting,
    describe_scores,
    describe_unseen_labels,
)
from textmill.training.evaluation import EvaluationResult
from textmill.training.fitting import TrainingResult
from textmill.training.splitting import SplitDataset

_MIN_RELIABLE_CLASS_SIZE = 10  # rows


def build_measure_table(
    results: dict[str, EvaluationResult], max_measures: int | None = None
) -> ResultTable:
    """Return a table with the score, interval and baseline of each set and measure.

    `max_measures` limits the rows of each set. A hierarchy's per-level measures are always listed.
    """
    rows, notes = [], []
    for set_name, result in results.items():
        details = result.details
        for index, (measure, score) in enumerate(result.scores.items()):
            if max_measures and index >= max_measures and not measure.startswith("level_"):
                continue
            low, high = details["intervals"][measure]
            rows.append(
                {"set": set_name, "rows": details["rows"], "measure": measure, "score": score}
                | {"low": low, "high": high, "baseline": details["baseline"][measure]}
            )
        notes += [f"{set_name}: {note}" for note in [*result.notes, *_format_detail_notes(details)]]
    weighted_sets = [name for name, result in results.items() if result.details["weighted"]]
    if weighted_sets:
        notes.insert(0, f"Weighted: rows count by their weights in {format_list(weighted_sets)}.")
    return ResultTable("Weighted scores" if weighted_sets else "Scores", rows, notes)


def _format_detail_notes(details: State) -> list[str]:
    """Return notes on the target precision, the target recalls and the inter-rater agreement."""
    notes = []
    if abstention := details.get("abstention"):
        notes.append(
            f"for the precision that was asked, {abstention['coverage']:.1%} of the answers are "
            f"accepted, and {abstention['precision']:.1%} of those are right."
        )
    for label, metrics in details.get("recall", {}).items():
        low, high = metrics["interval"]
        notes.append(
            f"'{label}' has a recall of {metrics['recall']:.1%} ({low:.1%} to {high:.1%}) for the "
            f"{metrics['asked']:.0%} asked. Its precision is {metrics['precision']:.1%}, and would "
            f"be {metrics['precision_unasked']:.1%} without."
        )
    if raters := details.get("raters"):
        negation = "" if raters["worse_than_raters"] else "not "
        notes.append(
            f"raters disagree with each other by {raters['between_raters']:.3f}, and with the "
            f"model by {raters['model_to_raters']:.3f}: the model is {negation}measurably further "
            "off."
        )
    return notes


def format_training_notes(dataset: SplitDataset, training_result: TrainingResult) -> list[str]:
    """Return notes on the splits, the tuned settings, the training rows and the thresholds."""
    model, validation_name = training_result.model, training_result.validation_name
    notes = []
    if len(training_result.held_out_rows):
        source = "folds of the training rows" if validation_name == "cv" else "a development split"
        notes.append(f"'{validation_name}' comes from {source}: choose between settings by it.")
    if _has_held_out_test_set(dataset):
        notes.append(
            "'test' is a part of the file that was held out; the model that was scored never saw "
            "it."
        )
    if len(training_result.trials) > 1:
        settings = ", ".join(f"{key}={value}" for key, value in model.metadata["chosen"].items())
        notes.append(f"Chose {settings}.")
    rows_description = _describe_training_rows(dataset, training_result)
    notes.append(f"The saved model was trained on {rows_description}.")
    return notes + describe_thresholds(model)


def _has_held_out_test_set(dataset: SplitDataset) -> bool:
    """Return whether the test set was split from the training file."""
    return bool(dataset.test_sets) and not dataset.corpus.test_names


def _describe_training_rows(dataset: SplitDataset, training_result: TrainingResult) -> str:
    model, encoded_labels = training_result.model, dataset.encoded_labels
    row_count = model.metadata["rows"]
    description = f"{row_count:,} labelled rows"
    if row_count < encoded_labels.is_example[dataset.training_rows].sum():
        description += ": it is the one that was scored"
        if _has_held_out_test_set(dataset):
            description += ". With -S split.test=0, the rows of 'test' are trained on too"
    elif len(dataset.final_rows) > len(dataset.training_rows):
        description = f"all {description}, the held-out ones included"
    if not encoded_labels.is_class_name.any():
        return description
    if any(learner.uses_pseudo_labels for learner in model.learner.flatten_learners()):
        return f"{description}, the classes' names and the pool"
    return f"{description} and the classes' names"


def build_evaluation_tables(results: dict[str, EvaluationResult]) -> list[ResultTable]:
    """Return the tables of `textmill evaluate`. The first one's summary describes each set."""
    score_table = build_measure_table(results)
    sentences = [
        sentence
        for set_name, result in results.items()
        for sentence in describe_scores(result, f"texts ({set_name})")
    ]
    score_table.summary = "\n".join([*sentences, *describe_unseen_labels(results)])
    tables = [score_table]
    if len(results) == 1:
        tables += map(_build_class_table, results.values())
    return tables + build_precision_tables(results)


def _build_class_table(result: EvaluationResult) -> ResultTable:
    unseen_labels, rows = set(result.details.get("unseen", {}).get("labels", ())), []
    for name, metrics in result.details["classes"].items():
        row = {"class": name} | metrics
        if name in unseen_labels:
            row["note"] = NOT_IN_TRAINING
        elif metrics["rows"] < _MIN_RELIABLE_CLASS_SIZE:
            row["note"] = "few rows"
        rows.append(row)
    rows.sort(key=lambda row: (not row["rows"], row["f1"]))
    return ResultTable("Classes", rows, describe_class_weighting(result))


def build_precision_tables(
    results: dict[str, EvaluationResult], limit: int = 15
) -> list[ResultTable]:
    """Return a table of each class's threshold and coverage at its target precision, on the last
    set. It has the `limit` classes with the lowest coverage. Without a target there is no table."""
    if not results:
        return []
    *_, last_result = results.values()
    rows = []
    for name, metrics in last_result.details.get("abstention", {}).get("classes", {}).items():
        threshold = metrics["threshold"]
        row = {
            "class": name,
            "asked": metrics["asked"],
            "from confidence": "none reaches it" if threshold is None else threshold,
            "share accepted": metrics["coverage"],
            "rows": metrics["accepted"],
        }
        if metrics["accepted"]:
            low, high = metrics["interval"]
            row |= {"precision": metrics["precision"], "low": low, "high": high}
        rows.append(row)
    rows.sort(key=lambda row: row["share accepted"])
    notes = ["The other classes are in details.json."] if len(rows) > limit else []
    return [ResultTable("Accepted answers", rows[:limit], notes)] if rows else []
