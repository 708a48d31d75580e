"""Data set audit: class balance, duplicates, conflicts, train-test overlap and label issues."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from textmill.analysis.context import StudyContext
from textmill.core.arrays import factorize_keys, to_object_array
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable, Row
from textmill.corpus.corpus import DEV, TRAIN
from textmill.corpus.label_corrections import (
    APPLIED_FIX,
    CORRECTION,
    DROP,
    KEY,
    append_label_checksum,
    compute_fix_keys,
    parse_fixes,
    read_fix_sheet,
)
from textmill.corpus.labels import format_label_cells
from textmill.corpus.precedence import LABEL_SOURCE, SUPERSEDED_LABELS, get_optional_strings
from textmill.corpus.splits import is_among
from textmill.scale.base import count_nonzero_rows
from textmill.tasks.base import join_labels, make_label_key
from textmill.training.folds import plan_full_cross_validation

_MAX_CELL_LENGTH = 32_000  # characters; a workbook's limit is 32,767
_COUNTING_NOTE = (
    "Duplicates count the training rows that repeat an earlier one. Conflicts count those that do "
    "so with another label, and those for which the file, journal, sheets or fixes disagree."
)


class AuditResult:
    """The problems found in a data set. Attributes that end in `_rows` are corpus row indices."""

    def __init__(self, context: StudyContext, predictions: dict[str, Array]) -> None:
        """`predictions` are the columns that `_predict_out_of_fold` returns."""
        self._context, self._predictions = context, predictions
        self._corpus, self._encoded_labels = context.dataset.corpus, context.dataset.encoded_labels
        self._texts = to_object_array(self._corpus.join_texts())
        rows = self._corpus.find_split_rows(TRAIN, DEV)
        training_rows = self._training_rows = rows[~self._encoded_labels.is_class_name[rows]]
        self._labelled_rows = training_rows[self._encoded_labels.is_labelled[training_rows]]

        self._first_occurrence = _find_first_occurrences(self._compute_example_keys())
        self._duplicate_rows = training_rows[self._first_occurrence[training_rows] != training_rows]
        self._conflict_rows = self._find_conflicts()

        metadata = self._encoded_labels.split_metadata
        self._first_near_duplicate = _find_first_occurrences(metadata.near_duplicate_keys)
        has_distinct_text = metadata.text_keys[self._first_near_duplicate] != metadata.text_keys
        is_first_occurrence = self._first_occurrence == np.arange(len(self._corpus))
        self._is_near_duplicate = has_distinct_text & is_first_occurrence

        self._superseded_labels = to_object_array(
            get_optional_strings(self._corpus, SUPERSEDED_LABELS)
        )
        self._resolved_conflict_rows = training_rows[self._superseded_labels[training_rows] != ""]
        self._conflict_count = len(np.union1d(self._conflict_rows, self._resolved_conflict_rows))

        error_rows = predictions["is_error"].astype(bool).nonzero()[0]
        plausibility = predictions["plausibility"][error_rows].astype(float)
        self._label_issue_rows = error_rows[plausibility.argsort(kind="stable")]

    def _compute_example_keys(self) -> Array:
        """Return a hash of each row's text and target span: two spans are two examples."""
        keys = self._encoded_labels.split_metadata.text_keys
        for column in ("start", "end"):
            if column in self._corpus:
                keys = combine_keys(keys, self._corpus[column].astype(np.uint64))
        return keys

    def _find_conflicts(self) -> Array:
        """Return the duplicate rows whose label differs from that of their first occurrence."""
        is_labelled, targets = self._encoded_labels.is_labelled, self._encoded_labels.targets
        duplicates, first_occurrence = self._duplicate_rows, self._first_occurrence
        rows = duplicates[is_labelled[duplicates] & is_labelled[first_occurrence[duplicates]]]
        task = self._encoded_labels.task
        return rows[~task.is_correct(targets[rows], targets[first_occurrence[rows]])]

    def _find_near_overlap(self, test_name: str) -> Array:
        """Return the rows of a test set that are near duplicates of a training row."""
        rows = self._corpus.find_split_rows(test_name)
        is_in_training = np.isin(self._first_near_duplicate[rows], self._training_rows)
        return rows[self._is_near_duplicate[rows] & is_in_training]

    def get_tables(self, max_rows: int) -> list[ResultTable]:
        """Return the table of label issues, then the other tables that are not empty.

        A table that lists rows of the data set is truncated to `max_rows`.
        """
        corpus, training_rows = self._corpus, self._training_rows
        detail_columns = ["other id"]
        if "file" not in corpus or len(set(corpus["file"])) == 1:
            detail_columns += ["file", "other file"]

        def list_rows(title: str, rows: Array, describe_row: Callable[[int], Row]) -> ResultTable:
            notes = [f"The first {max_rows} of {len(rows):,} rows."] if len(rows) > max_rows else []
            table_rows = list(map(describe_row, rows[:max_rows]))
            return ResultTable(title, table_rows, notes, details=detail_columns)

        issue_rows = self._label_issue_rows
        predicted_count = sum(label is not None for label in self._predictions["prediction"])
        label_issues = list_rows("Likeliest label errors", issue_rows, self._describe_label_issue)
        label_issues.notes.append(
            f"Judged {predicted_count:,} of {len(self._labelled_rows):,} labelled rows, each by a "
            "model that never saw it. The least plausible label comes first."
        )
        label_issues.summary = _summarise_audit(
            len(issue_rows), predicted_count, self._conflict_count
        )
        describe_duplicate = partial(self._describe_pair, self._first_occurrence)
        describe_near_duplicate = partial(self._describe_pair, self._first_near_duplicate)
        near_duplicate_rows = training_rows[self._is_near_duplicate[training_rows]]
        tables = [
            list_rows("Conflicting labels", self._conflict_rows, describe_duplicate),
            list_rows(
                "Resolved conflicts", self._resolved_conflict_rows, self._describe_resolved_conflict
            ),
            self._build_count_table(),
            self._build_balance_table(),
            list_rows("Exact duplicates", self._duplicate_rows, describe_duplicate),
            list_rows("Near duplicates", near_duplicate_rows, describe_near_duplicate),
        ]
        for name in corpus.test_names:
            overlap_rows = self._find_near_overlap(name)
            tables.append(
                list_rows(f"Nearly in training: {name}", overlap_rows, describe_near_duplicate)
            )
        return [label_issues, *(table for table in tables if table.rows)]

    def _describe_row(self, row: int) -> Row:
        corpus = self._corpus
        location = {name: corpus[name].item(row) for name in ("file", "line") if name in corpus}
        # Next to a line number, a generated id would be a second, different row number.
        if not ("has_generated_id" in corpus and corpus["has_generated_id"][row]):
            location["id"] = corpus["id"][row]
        label = join_labels(corpus["label"][row] or "")
        return location | {"label": label, "text": self._texts[row]}

    def _describe_pair(self, paired_rows: Array, row: int) -> Row:
        paired_columns = self._describe_row(paired_rows[row])
        return self._describe_row(row) | {
            f"other {column}": value for column, value in paired_columns.items()
        }

    def _describe_label_issue(self, row: int) -> Row:
        return self._describe_row(row) | {
            "likelier": self._predictions["prediction"][row],
            "plausibility": self._predictions["plausibility"][row],
        }

    def _describe_resolved_conflict(self, row: int) -> Row:
        return self._describe_row(row) | {
            "source": self._corpus[LABEL_SOURCE][row],
            "replaces": self._superseded_labels[row],
        }

    def _build_count_table(self) -> ResultTable:
        training_rows = self._training_rows
        counts = {
            "training rows": len(training_rows),
            "without a label": len(training_rows) - len(self._labelled_rows),
            "with an empty text": sum(not text.strip() for text in self._texts[training_rows]),
            "exact duplicates": len(self._duplicate_rows),
            "near duplicates": int(self._is_near_duplicate[training_rows].sum()),
            "conflicting labels": self._conflict_count,
            "resolved by a later label": len(self._resolved_conflict_rows),
        }
        text_keys = self._encoded_labels.split_metadata.text_keys
        for name in self._corpus.test_names:
            test_rows = self._corpus.find_split_rows(name)
            is_in_training = is_among(text_keys[test_rows], text_keys[training_rows])
            counts[f"{name}: rows"] = len(test_rows)
            counts[f"{name}: also in training"] = int(is_in_training.sum())
            counts[f"{name}: nearly in training"] = len(self._find_near_overlap(name))
        rows = [{"what": name, "rows": count} for name, count in counts.items()]
        return ResultTable("Rows", rows, [_COUNTING_NOTE, *self._context.dataset.notes])

    def _build_balance_table(self) -> ResultTable:
        task, labelled_count = self._encoded_labels.task, len(self._labelled_rows)
        rows: list[Row] = []
        if labelled_count and not task.continuous:
            targets = self._encoded_labels.targets[self._labelled_rows]
            class_sizes = count_nonzero_rows(task.to_sparse_indicator(targets)).tolist()
            rows = [
                {"class": name, "rows": size, "share": size / labelled_count}
                for name, size in zip(task.classes, class_sizes, strict=False)
            ]
        return ResultTable("Class balance", sorted(rows, key=lambda row: -row["rows"]))

    def build_sheet(self) -> dict[str, Sequence[Any]]:
        """Return the columns of a correction sheet with every training row.

        Label issues come first, then the rows with another problem, then the remaining rows.
        """
        problems = self._describe_problems()
        remaining_rows = np.setdiff1d(self._training_rows, self._label_issue_rows)
        is_clean = problems[remaining_rows] == ""
        order = np.append(self._label_issue_rows, remaining_rows[is_clean.argsort(kind="stable")])
        corpus = self._corpus.take(order)
        columns: dict[str, Sequence[Any]] = {
            name: corpus[name].tolist() for name in ("file", "line", "id") if name in corpus
        }
        columns["text"] = [text[:_MAX_CELL_LENGTH] for text in self._texts[order]]
        columns |= {"label": format_label_cells(corpus), CORRECTION: [""] * len(order)}
        for name in ("prediction", "confidence"):
            columns[name] = self._predictions[name][order].tolist()
        columns["finding"] = problems[order].tolist()
        columns[KEY] = compute_fix_keys(corpus, corpus["label"].tolist())
        dataset = self._context.run.config.dataset
        if dataset.fixes:
            applied_keys = get_optional_strings(corpus, APPLIED_FIX)
            columns = _merge_fixes(columns, applied_keys, dataset.resolve_path(dataset.fixes))
        key_cells = map(append_label_checksum, columns[KEY], columns["label"], strict=True)
        return columns | {KEY: list(key_cells)}

    def _describe_problems(self) -> Array:
        """Return a description of each corpus row's problems, which is empty if it has none."""
        problems = np.full(len(self._corpus), "", object)
        problems[self._is_near_duplicate] = "near duplicate"
        problems[self._duplicate_rows] = "duplicate"
        problems[self._conflict_rows] = "conflicting labels"
        problems[self._first_occurrence[self._conflict_rows]] = "conflicting labels"
        for row in self._resolved_conflict_rows:
            replacement = f"label replaces {self._superseded_labels[row]}"
            problems[row] = "; ".join(filter(None, [problems[row], replacement]))
        for row in self._label_issue_rows:
            problems[row] = "; ".join(filter(None, ["doubtful label", problems[row]]))
        return problems


def audit_dataset(context: StudyContext) -> AuditResult:
    """Return the problems in the data set of `context`. Label issues take a cross-validation."""
    training_rows = context.dataset.corpus.find_split_rows(TRAIN, DEV)
    return AuditResult(context, _predict_out_of_fold(context, training_rows))


def _find_first_occurrences(keys: Array) -> Array:
    """Return, for each of `keys`, the index of the first equal key."""
    codes, first_indices = factorize_keys(keys)
    return first_indices[codes]


def _summarise_audit(issue_count: int, predicted_count: int, conflict_count: int) -> str:
    issues = f"{issue_count:,} of {predicted_count:,} labels are doubtful"
    if not predicted_count:
        issues = "There are too few labels to check any"
    conflicts = f", and {conflict_count:,} rows have conflicting labels" if conflict_count else ""
    return f"{issues}{conflicts}. To correct labels, --rows FILE writes every row to a sheet."


def _merge_fixes(
    columns: dict[str, Sequence[Any]], applied_keys: Sequence[str], fixes_path: Path
) -> dict[str, Sequence[Any]]:
    """Return the sheet `columns` with the applied fixes, so that it can replace `fixes_path`."""
    fixes, _ = parse_fixes(read_fix_sheet(fixes_path))
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    for row, key in zip(rows, applied_keys, strict=True):
        if key:
            row |= {"label": fixes[key].label, CORRECTION: fixes[key].correction, KEY: key}
    for key, fix in fixes.items():
        if make_label_key(fix.correction) == DROP:
            rows.append({"text": fix.text, "label": fix.label, CORRECTION: DROP, KEY: key})
    return {name: [row.get(name) for row in rows] for name in columns}


def _predict_out_of_fold(context: StudyContext, training_rows: Array) -> dict[str, Array]:
    """Return cross-validated predictions as corpus columns, with None for a row that has none."""
    encoded_labels = context.dataset.encoded_labels
    task, names = encoded_labels.task, ("prediction", "confidence", "plausibility", "is_error")
    columns = {name: np.full(len(encoded_labels.targets), None, object) for name in names}
    if splits := plan_full_cross_validation(encoded_labels, training_rows, context.search):
        (result,) = context.tune_searches([context.search], "Auditing", splits)
        predictions, rows = result.predictions, result.held_out_rows
        gold, predicted = result.eval_prediction.gold, predictions.predicted_labels
        labels = list(map(join_labels, task.decode_labels(predicted)))
        columns["prediction"][rows] = to_object_array(labels)
        columns["confidence"][rows] = None if task.continuous else predictions.confidence.round(6)
        columns["plausibility"][rows] = task.compute_plausibility(predictions.posteriors, gold)
        columns["is_error"][rows] = ~task.is_correct(gold, predicted)
    return columns
