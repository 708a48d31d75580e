"""The HTML report of a run: scores, error analysis, feature importance and provenance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from textmill.core.archive import State
from textmill.core.arrays import mark_run_ends
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable
from textmill.core.truncation import truncate_names
from textmill.corpus.corpus import Corpus
from textmill.inference.inspection import get_top_words
from textmill.inference.persistence import Model
from textmill.reporting.assessment import (
    build_class_rows,
    describe_class_weighting,
    describe_scores,
    describe_unseen_labels,
    suggest_next_steps,
)
from textmill.reporting.error_analysis import MAX_ERRORS, MAX_TEXT_LENGTH, collect_examples
from textmill.reporting.glossary import describe_blocks, describe_measure
from textmill.reporting.pages import EXAMPLE_QUERY_KEY, render_template
from textmill.reporting.summaries import (
    build_measure_table,
    build_precision_tables,
    format_training_notes,
)
from textmill.scale.base import count_nonzero_rows
from textmill.training.evaluation import EvaluationResult
from textmill.training.fitting import TrainingResult
from textmill.training.splitting import SplitDataset

_MAX_CLASS_ROWS, _MAX_CONFUSED_PAIRS = 2000, 100
_MAX_MATRIX_CLASSES, _MAX_TOP_WORD_CLASSES = 12, 200
_TABLE_COVERAGES = (1.0, 0.9, 0.75, 0.5, 0.25)
_CURVE_POINT_COUNT = 50


@dataclass
class Report:
    """A model with its evaluation results, which are keyed by set name."""

    model: Model
    results: dict[str, EvaluationResult]
    examples: Corpus  # the labelled rows in which each class's top words are searched for
    validation: str = ""  # the name of the set of held-out training rows
    block_importances: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    appendix_tables: list[ResultTable] = field(default_factory=list)

    @classmethod
    def from_training(
        cls,
        dataset: SplitDataset,
        training_result: TrainingResult,
        results: dict[str, EvaluationResult],
    ) -> Report:
        """Return the report of a training run on `dataset`."""
        example_rows = dataset.final_rows[dataset.encoded_labels.is_example[dataset.final_rows]]
        return cls(
            training_result.model,
            results,
            dataset.corpus.take(example_rows),
            training_result.validation_name,
            training_result.block_shares,
            [*dataset.notes, *format_training_notes(dataset, training_result)],
            [ResultTable("Settings tried", training_result.trials)],
        )

    @property
    def main_set_name(self) -> str:
        """The first set that was not used for tuning, or else the validation set."""
        return next((name for name in self.results if name != self.validation), self.validation)

    @cached_property
    def _targets(self) -> Array:
        return self.model.task.encode_labels(self.examples["label"].tolist())

    def _count_class_examples(self) -> Array:
        return count_nonzero_rows(self.model.task.to_sparse_indicator(self._targets))

    def summarise_scores(self) -> list[str]:
        """Return sentences about the scores on the main set, or about why there are none."""
        if self.results:
            return [*self._describe_main_scores(), *describe_unseen_labels(self.results)]
        if self.model.metadata["rows"]:
            cause = "There are too few random labels to hold any out"
        else:
            cause = "No text has a label"
        required_count = max(100, 3 * len(self.model.task.classes))
        margin_points = 98 / required_count**0.5  # half of the 95% interval at an accuracy of 50%
        return [
            f"{cause}, so there is no score, and confidences are not calibrated. "
            f"Labels for {required_count:,} random texts would give one, to within about "
            f"{margin_points:.0f} points."
        ]

    def _describe_main_scores(self) -> list[str]:
        set_name = self.main_set_name
        return describe_scores(self.results[set_name], self._describe_set(set_name))

    def list_recommendations(self) -> list[str]:
        """Return the steps that would improve the model most.

        They derive from the validation set if there is one, so that the test set stays unbiased.
        """
        if not self.results:
            return ["Label some texts with textmill label or textmill suggest, and train again."]
        set_name = self.validation if self.validation in self.results else self.main_set_name
        sizes = self._count_class_examples().tolist()
        class_sizes = dict(zip(self.model.task.classes, sizes, strict=True))
        description = "held-out training texts" if set_name == self.validation else "these texts"
        return suggest_next_steps(
            self.model,
            self.results[set_name],
            f"{description} ({set_name})",
            class_sizes if self.validation else {},
        )

    def _describe_set(self, set_name: str) -> str:
        if set_name != self.validation:
            return f"texts that it never saw ({set_name})"
        return f"training texts, each answered by a model that had not seen it ({set_name})"

    def render_page(self) -> str:
        """Return the report as a self-contained HTML page."""
        set_names = sorted(self.results, key=lambda name: name != self.main_set_name)
        results = {name: self.results[name] for name in set_names}
        credit_rows = [
            {"resource": name} | credit for name, credit in self.model.metadata["credits"].items()
        ]
        descriptions = describe_blocks(self.model.plan, self.model.learner)
        importances = sorted(self.block_importances.items(), key=lambda item: -item[1])
        return render_template(
            "report.html",
            scripts=["tables.js", "report.js"],
            title="How good is this model?",
            summary=self._describe_main_scores() if results else self.summarise_scores(),
            warnings=describe_unseen_labels(self.results),
            measure=self.model.measure.name,
            measure_description=describe_measure(self.model.measure.name),
            recommendations=self.list_recommendations(),
            score_table=build_measure_table(results),
            sets=[self._build_section(name, result) for name, result in results.items()],
            examples_by_set=[collect_examples(self.model, result) for result in results.values()],
            max_errors=MAX_ERRORS,
            max_text_length=MAX_TEXT_LENGTH,
            top_word_table=self._build_top_word_table(),
            blocks=[(name, descriptions[name], importance) for name, importance in importances],
            notes=self.notes,
            appendix_tables=[*self.appendix_tables, ResultTable("Resources to cite", credit_rows)],
        )

    def _build_top_word_table(self) -> ResultTable:
        task, notes = self.model.task, []
        size_order = np.argsort(-self._count_class_examples(), kind="stable")
        class_indices = np.sort(size_order[:_MAX_TOP_WORD_CLASSES]).tolist()
        if len(task.classes) > _MAX_TOP_WORD_CLASSES:
            notes.append(
                f"These are the {_MAX_TOP_WORD_CLASSES} largest of {len(task.classes):,} classes."
            )
        words_by_class = get_top_words(self.model, self.examples, self._targets, class_indices)
        rows = [
            {"class": "higher values" if task.continuous else name, "words": words}
            for name, words in words_by_class.items()
            if words
        ]
        return ResultTable("The words that speak most for each class", rows, notes)

    def _build_section(self, set_name: str, result: EvaluationResult) -> State:
        """Return the data of one set's section in report.html."""
        eval_prediction, task = result.eval_prediction, result.eval_prediction.task
        is_error = ~task.is_correct(eval_prediction.gold, eval_prediction.decisions)
        return {
            "name": set_name,
            "description": f"{result.details['rows']:,} {self._describe_set(set_name)}",
            "error_count": int(is_error.sum()),
            "class_table": _build_class_table(result),
            "pair_table": _build_confused_pair_table(result),
            "matrix": _build_confusion_matrix(result),
            "coverage": None if task.continuous else _build_coverage_data(result),
            "precision_tables": build_precision_tables({set_name: result}, _MAX_CLASS_ROWS),
        }


def _build_class_table(result: EvaluationResult) -> ResultTable:
    rows = build_class_rows(result)
    index_by_class = {name: index for index, name in enumerate(result.eval_prediction.task.classes)}
    for row in rows:
        row[EXAMPLE_QUERY_KEY] = {"class_index": index_by_class[str(row["class"])]}
    notes = describe_class_weighting(result)
    if len(rows) > _MAX_CLASS_ROWS:
        notes.insert(0, f"These are the weakest {_MAX_CLASS_ROWS:,} of {len(rows):,}.")
    return ResultTable("Which classes are weakest?", rows[:_MAX_CLASS_ROWS], notes)


def _list_confusions(result: EvaluationResult) -> list[Sequence[int]]:
    """Return the off-diagonal cells as (gold, predicted, count), by descending count."""
    cells = (cell for cell in result.details.get("confusions", ()) if cell[0] != cell[1])
    return sorted(cells, key=lambda cell: -cell[2])


def _build_confused_pair_table(result: EvaluationResult) -> ResultTable:
    """Return the most frequent confusions. With up to four classes, the table has no rows."""
    classes, confusions = result.eval_prediction.task.classes, _list_confusions(result)
    rows = [
        {
            "label": classes[gold],
            "answer": classes[predicted],
            "texts": count,
            EXAMPLE_QUERY_KEY: {"gold": gold, "predicted": predicted},
        }
        for gold, predicted, count in confusions[:_MAX_CONFUSED_PAIRS]
    ]
    notes = []
    if len(confusions) > _MAX_CONFUSED_PAIRS:
        notes.append(f"These are the commonest {_MAX_CONFUSED_PAIRS} of {len(confusions):,} pairs.")
    return ResultTable("What is mixed up with what?", rows if len(classes) > 4 else [], notes)


def _build_confusion_matrix(result: EvaluationResult) -> State | None:
    """Return the confusion matrix of all classes, or of the most confused if there are many.

    A cell holds its count, and that count as a fraction of the gold class's rows.
    """
    classes = result.eval_prediction.task.classes
    class_indices = list(range(len(classes)))
    if len(classes) > _MAX_MATRIX_CLASSES:
        confused_indices = (index for cell in _list_confusions(result) for index in cell[:2])
        class_indices = list(dict.fromkeys(confused_indices))[:_MAX_MATRIX_CLASSES]
    if "confusions" not in result.details or not class_indices:
        return None
    counts = {(gold, predicted): count for gold, predicted, count in result.details["confusions"]}
    class_sizes = [metrics["rows"] for metrics in result.details["classes"].values()]
    names = [classes[index] for index in class_indices]

    def get_cell(gold: int, predicted: int) -> tuple[int, float]:
        count = counts.get((gold, predicted), 0)
        return count, count / max(class_sizes[gold], 1)

    return {
        "classes": list(zip(class_indices, names, truncate_names(names, 24), strict=True)),
        "class_count": len(classes),
        "cells": {
            gold: {predicted: get_cell(gold, predicted) for predicted in class_indices}
            for gold in class_indices
        },
    }


def _build_coverage_data(result: EvaluationResult) -> State:
    """Return the precision-coverage curve and its table, and the reliability diagram's data.

    Predictions are accepted in order of descending confidence.
    """
    eval_prediction = result.eval_prediction
    is_correct = eval_prediction.task.is_correct(eval_prediction.gold, eval_prediction.decisions)
    order = np.argsort(-result.predictions.confidence, kind="stable")
    confidence, weights = result.predictions.confidence[order], eval_prediction.row_weights()[order]
    accepted_weight = weights.cumsum()
    precisions = (weights * is_correct[order]).cumsum() / accepted_weight.clip(1e-300)
    tie_ends = mark_run_ends(confidence).nonzero()[0]  # tied predictions are accepted together

    def find_points(coverages: Array) -> list[tuple[float, float, float]]:
        """Return the distinct (coverage, precision, threshold) points that reach `coverages`."""
        total_weight = accepted_weight[-1]
        indices = tie_ends[accepted_weight[tie_ends].searchsorted(coverages * total_weight - 1e-9)]
        return [
            (accepted_weight[index] / total_weight, precisions[index], confidence[index])
            for index in dict.fromkeys(indices.tolist())
        ]

    curve = find_points(np.linspace(0.04, 1, _CURVE_POINT_COUNT))
    rows = [
        {
            "accept": f"{coverage:.0%}",
            "right": f"{precision:.1%}",
            "from confidence": float(threshold),
        }
        for coverage, precision, threshold in find_points(np.array(_TABLE_COVERAGES))
    ]
    y_min = min(np.floor(10 * min(precision for _, precision, _ in curve)) / 10, 0.9)
    return {
        "table": ResultTable("", rows),
        "y_min": y_min,
        "curve": [
            (coverage, (precision - y_min) / (1 - y_min)) for coverage, precision, _ in curve
        ],
        "calibration_error": result.details["calibration_error"],
        "reliability": result.details["reliability"],
    }
