"""Detection of the text, label and id columns that the user has not specified.

A column's name is only a hint. A column is selected if its cells fit the role and no other column
is a comparable candidate.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from textmill.core.errors import AmbiguousInputError, TextmillError, format_list
from textmill.corpus.datasets import Columns
from textmill.corpus.nested_columns import expand_column
from textmill.corpus.profiles import FLAGS, ColumnProfile, is_predictable_from
from textmill.io.nested import USER_ROLES
from textmill.io.tables import (
    ID_NAMES,
    LABEL_NAMES,
    LINE_FORMAT_NAME,
    TEXT_NAMES,
    Table,
    normalise_column_name,
)

_TITLE_NAMES = ("title", "subject", "headline", "summary", "question", "abstract")
_STRONG_LABEL_NAMES = (
    "label",
    "labels",
    "class",
    "sentiment",
    "intent",
    "polarity",
    "cats",
    "gold_label",
)
_LIKELY_LABEL_NAMES = (*LABEL_NAMES, "stance", "emotion", "topic", "queue", "rating", "stars")
_ROW_ATTRIBUTE_NAME = re.compile(
    r"(is|has|was)_.*|verified|active|deleted|retweeted|favorited|truncated"
)
_MACHINE_OUTPUT = re.compile(r"(^|\.)(suggestions?|predictions?|predicted)(\.|$)")
_MAX_SOURCE_COLUMNS = 5  # the longest text columns, which are searched for excerpts

_CLASSES_HINT = ". If there are no labels yet, name the classes with --classes"


def find_roles(table: Table, user_columns: Columns, labels: bool | None) -> Columns:
    """Return `user_columns` in the table's spelling, with the unambiguous roles filled in.

    `labels` is True if a label column is required, None if it is optional, and False if it is
    ignored. An ambiguous role raises AmbiguousInputError.
    """
    resolved_columns: dict[str, str | list[str]] = {}
    for role, value in msgspec.structs.asdict(user_columns).items():
        option = "--feature" if role == "features" else f"--{role}"
        if value and (role != "label" or labels is not False):
            names = [
                table.require_column(name, option)
                for name in ([value] if isinstance(value, str) else value)
            ]
            resolved_columns[role] = names[0] if isinstance(value, str) else names
    roles = Columns(**resolved_columns)  # type: ignore[arg-type]

    if not roles.id:
        ids = [name for name in table.columns if normalise_column_name(name) in ID_NAMES]
        ids = [name for name in ids if name not in roles.list_names()]
        roles.id = min(ids, key=lambda name: normalise_column_name(name) != "id", default=None)
    candidates = _Candidates(table)
    if table.metadata.has_token_rows and not roles.list_names():
        roles.text = ["text"]
    if not roles.text:
        roles.text = [_find_text_column(table, candidates.select("text", roles))]
    if len(roles.label) == 1:
        roles.label = [_select_label_field(table, roles.label[0])]
    if not roles.label and labels is not False:
        text = ColumnProfile(table, roles.text[0])
        roles.label = _find_label_columns(
            table, candidates.select("label", roles), text, bool(labels)
        )
    _check_label_is_no_input(table, roles)
    if roles.id and not user_columns.id and not has_usable_ids(table, roles):
        roles.id = None
    return roles


def has_usable_ids(table: Table, roles: Columns) -> bool:
    """Return whether the id column distinguishes the rows, and add a note to `table` if not.

    A spreadsheet can round long ids to a few distinct values.
    """
    if not roles.id or roles.topic or roles.term or roles.start:  # rows share a text and its id
        return True
    ids = table.get_texts(roles.id)
    is_rounded = 2 * sum("E+" in cell.upper() for cell in ids[:200]) > len(ids[:200])
    distinct_count = len(set(ids))
    if distinct_count == len(ids) or (2 * distinct_count >= len(ids) and not is_rounded):
        return True
    note = (
        f"{table.source}: '{roles.id}' does not tell the rows apart, so they are numbered from 1."
    )
    if note not in table.metadata.notes:
        table.metadata.notes.append(note)
    return False


class _Candidates:
    """The cached profiles of a table's columns. A nested column is replaced by its fields."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._profiles: dict[str, list[ColumnProfile]] = {}

    def select(self, role: str, roles: Columns) -> list[ColumnProfile]:
        """Return the columns that may play `role`, given the `roles` that are assigned."""
        table, used_names = self.table, {*roles.list_names(), *self.table.metadata.merged_columns}
        if declared_names := table.metadata.roles.get(role):
            return [ColumnProfile(table, name) for name in declared_names if name not in used_names]
        columns = [
            column
            for name in table.columns
            if name not in used_names
            for column in self._get_profiles(name)
            if column.name not in used_names
        ]
        # A top-level `text` or `label` takes precedence over `author.description` or `meta.label`.
        top_level = [column for column in columns if column.name in table.columns]
        if role == "text":
            has_top_level_match = any(
                column.is_named(TEXT_NAMES) and column.is_prose for column in top_level
            )
        else:
            has_top_level_match = any(
                column.is_named(_STRONG_LABEL_NAMES) and len(column.counts) > 1
                for column in top_level
            )
        return top_level if has_top_level_match else columns

    def _get_profiles(self, name: str) -> list[ColumnProfile]:
        if name not in self._profiles:
            paths = expand_column(self.table, name)
            profiles = [ColumnProfile(self.table, path) for path in paths]
            is_named_text = paths != [name] and normalise_column_name(name) in TEXT_NAMES
            if is_named_text and not any(profile.is_prose for profile in profiles):
                profiles = [ColumnProfile(self.table, name)]  # the texts are JSON, as logs can be
            self._profiles[name] = profiles
        return self._profiles[name]


def _select_label_field(table: Table, name: str) -> str:
    """Return the field that holds the label, where the label column `name` holds objects."""
    if (paths := expand_column(table, name)) in ([name], []):
        return name
    fields = [ColumnProfile(table, path) for path in paths]
    plausible = _select_plausible_labels(fields) or [
        field for field in fields if field.is_named(LABEL_NAMES)
    ]
    if len(plausible or fields) > 1:
        raise _make_ambiguity_error(table, "label", plausible or fields)
    return (plausible or fields)[0].name


def _check_label_is_no_input(table: Table, roles: Columns) -> None:
    inputs = [*roles.text, *roles.features]
    for label in roles.label:
        is_path = label not in table.columns
        if label in inputs or (is_path and any(label.startswith(f"{name}.") for name in inputs)):
            raise TextmillError(f"The column '{label}' cannot be both the label and an input.")


def _make_ambiguity_error(
    table: Table, role: str, candidates: Sequence[ColumnProfile], fix: str = ""
) -> TextmillError:
    """Return the error for a `role` with no or several `candidates`. `fix` replaces the hint."""
    if not table.columns or not len(table):
        return TextmillError(f"{table.source} has no rows.")
    if table.metadata.format == LINE_FORMAT_NAME:
        return TextmillError(
            f"{table.source} was read as one text a line, so it has no labels. If each line starts "
            "with its label, add --reader label_first; if a character separates cells, "
            "--delimiter; if the labels are in another file, --labels-from; if there are none yet, "
            "--classes."
        )
    question = f"{table.source}: which column is the {role}?"
    if not candidates:
        candidates = [
            ColumnProfile(table, path)
            for name in table.columns
            for path in expand_column(table, name)
        ]
        question += f" None looks like it, read as {table.metadata.format or 'it came'}."
    option = f"{role}=" if not table.metadata.format else f"--{role}"
    hint_suffix = {"text": "; give several to use them all", "label": _CLASSES_HINT}[role]
    examples = {candidate.name: candidate.format_examples() for candidate in candidates}
    return AmbiguousInputError(
        question, role, examples, fix or f"Name it with {option}{hint_suffix}."
    )


def _find_text_column(table: Table, columns: list[ColumnProfile]) -> str:
    """Return the name of the only plausible text column among `columns`, or raise."""
    columns = [
        column
        for column in columns
        if not column.is_named(LABEL_NAMES) or column.is_prose and column.mean_word_count >= 8
    ] or columns
    if len(columns) == 1 and len(table.columns) == 1:
        return columns[0].name
    prose = [column for column in columns if column.is_prose]
    max_fill = max((column.fill_fraction for column in prose), default=0)
    prose = [column for column in prose if column.fill_fraction >= 0.3 * max_fill]
    named_as_text = [
        column
        for column in columns
        if column.is_named(TEXT_NAMES)
        and column.non_empty_cells
        and column.fill_fraction >= 0.3 * max_fill
    ]
    if prose:  # if there is prose, a `description` of a few repeated words is a category
        named_as_text = [
            column
            for column in named_as_text
            if column.is_prose or not (column.has_classes or len(column.counts) == 1)
        ]
    user_turns = [
        column
        for column in prose
        if column.name not in table.columns and column.is_named(USER_ROLES)
    ]
    if len(user_turns) == 1:  # the other turns are instructions or responses
        return user_turns[0].name
    candidates = list(dict.fromkeys([*named_as_text, *prose]))
    if exact_match := next((column for column in named_as_text if column.is_named(["text"])), None):
        competitors = [
            column
            for column in prose
            if column.is_named((*TEXT_NAMES, *_TITLE_NAMES))
            or column.distinct_letter_count > 2 * exact_match.distinct_letter_count
        ]
        candidates = list(dict.fromkeys([exact_match, *competitors]))
    elif len(candidates) > 1:  # short prose under a generic name is a location or a product
        max_letter_count = max(column.distinct_letter_count for column in candidates)
        candidates = [
            column
            for column in candidates
            if column.is_named((*TEXT_NAMES, *_TITLE_NAMES))
            or column.mean_word_count >= 4
            or 2 * column.distinct_letter_count > max_letter_count
        ]
    if not candidates:
        max_letter_count = max((column.distinct_letter_count for column in columns), default=0)
        candidates = [
            column
            for column in columns
            if 2 * column.distinct_letter_count > max_letter_count
            and (column.mean_word_count > 1 or not column.has_classes)
        ]
    candidates = _remove_excerpts(candidates)
    if len(candidates) != 1:
        raise _make_ambiguity_error(table, "text", candidates)
    return candidates[0].name


def _remove_excerpts(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return `columns` without those that copy a longer or earlier one, or a phrase from it."""
    by_size = sorted(columns, key=lambda column: -column.distinct_letter_count)
    excerpts = {
        column
        for rank, column in enumerate(by_size)
        if not column.is_named(["text"])
        and any(_is_part_of(column, whole) for whole in by_size[: min(rank, _MAX_SOURCE_COLUMNS)])
    }
    return [column for column in columns if column not in excerpts]


def _is_part_of(excerpt: ColumnProfile, source: ColumnProfile) -> bool:
    """Return whether at least 90% of the cells of `excerpt` occur in those of `source`."""
    pairs = [
        (substring, text)
        for substring, text in zip(excerpt.cells, source.cells, strict=True)
        if substring
    ]
    match_count = sum(substring.casefold() in text.casefold() for substring, text in pairs)
    return match_count >= 0.9 * len(pairs)


def _find_label_columns(
    table: Table, columns: list[ColumnProfile], text: ColumnProfile, required: bool
) -> list[str]:
    """Return the label column among `columns`, or the indicator columns of a multilabel task.

    The result may be empty unless `required` is set. Several candidates raise an error.
    """
    if len(table.metadata.roles.get("label", ())) == 1:
        return [column.name for column in columns if required or column.non_empty_cells]
    if not required:
        columns = [
            column for column in columns if column.is_named(LABEL_NAMES) or column.is_label_field
        ]
        columns = [column for column in columns if not _MACHINE_OUTPUT.search(column.key)]
    candidates = _select_plausible_labels([column for column in columns if column.is_label_field])
    if not candidates or any(
        column.is_named(LABEL_NAMES) and not column.is_label_field for column in columns
    ):
        candidates = _select_plausible_labels(columns)
    if not candidates:  # one class or none: a later check reports that more clearly
        candidates = [column for column in columns if column.is_named(LABEL_NAMES)]
    if not candidates and len(columns) == 1:
        candidates = columns
    if len(candidates) > 1 and all(column.is_flag for column in candidates):
        flags = [
            column for column in columns if column.is_flag and not column.is_metadata
        ] or candidates
        if _are_one_task(candidates, text):
            return [column.name for column in flags]
        fix = "Name one with --label, or repeat --label for each that belongs to the same task."
        raise _make_ambiguity_error(table, "label", candidates, fix)
    if len(candidates) > 1 or (required and not candidates):
        raise _make_ambiguity_error(table, "label", candidates)
    if candidates and (siblings := _find_numbered_siblings(candidates[0], columns)):
        fix = "Name one with --label, or repeat --label for each if a text has several labels."
        raise _make_ambiguity_error(table, "label", [*candidates, *siblings], fix)
    if candidates and candidates[0].has_metadata_values and not candidates[0].is_named(LABEL_NAMES):
        fix = f"'{candidates[0].name}' looks like metadata. Name the label with --label"
        non_empty_columns = [column for column in columns if column.non_empty_cells]
        raise _make_ambiguity_error(table, "label", non_empty_columns, f"{fix}{_CLASSES_HINT}.")
    return [column.name for column in candidates]


def _find_numbered_siblings(
    label: ColumnProfile, columns: list[ColumnProfile]
) -> list[ColumnProfile]:
    """Return the columns such as `tag2` that hold further values of a `label` such as `tag1`."""
    stem = label.key.rstrip("0123456789_")
    return [
        column
        for column in columns
        if column is not label
        and column.key.rstrip("0123456789_") == stem
        and not (column.is_numeric or column.counts.keys().isdisjoint(label.counts))
    ]


def _select_plausible_labels(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return the `columns` that could be the label, without those that a better one excludes."""

    def is_plausible(column: ColumnProfile) -> bool:
        if column.is_named(LABEL_NAMES):
            return len(column.counts) > 1
        has_repeats = column.has_classes and (len(column.counts) > 1 or column.is_flag)
        return (has_repeats or column.is_measurement) and not column.is_metadata

    candidates = [column for column in columns if is_plausible(column)]
    manual_columns = [column for column in candidates if not _MACHINE_OUTPUT.search(column.key)]
    if any(column.is_named(LABEL_NAMES) or column.is_label_field for column in manual_columns):
        candidates = manual_columns
    if any(column.has_classes and not column.is_numeric for column in candidates):
        candidates = [
            column
            for column in candidates
            if not column.is_key or column.is_named(_LIKELY_LABEL_NAMES)
        ]
    max_fill = max((column.fill_fraction for column in candidates), default=0)
    dense_columns = [
        column for column in candidates if column.fill_fraction >= 0.5 * max_fill or column.is_flag
    ]
    # A column's name counts only if it has at least half as many values as the fullest one.
    if exact_matches := [column for column in dense_columns if column.is_named(["label"])]:
        candidates = exact_matches
    elif any(column.is_named(_STRONG_LABEL_NAMES) for column in dense_columns):
        candidates = [
            column
            for column in dense_columns
            if column.is_named(_STRONG_LABEL_NAMES)
            or column.is_named(["stance", "emotion", "target"])
        ]
    else:
        dense_set = set(dense_columns)
        candidates = [
            column
            for column in candidates
            if column in dense_set or column.is_named(_LIKELY_LABEL_NAMES)
        ]
        if any(column.is_named(LABEL_NAMES) for column in dense_columns):
            candidates = [
                column
                for column in candidates
                if column.has_classes or column.is_named(_LIKELY_LABEL_NAMES)
            ]
    candidates.sort(key=lambda column: (not column.is_named(LABEL_NAMES), column.is_numeric))
    return _drop_duplicate_columns(candidates)


def _drop_duplicate_columns(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return `columns` without those that partition the rows like an earlier one.

    A class's number and its name, for example, are the same label.
    """
    distinct_columns, partitions = [], set[tuple[int, ...]]()
    for column in columns:
        codes: dict[str, int] = {}
        partition = tuple([codes.setdefault(cell, len(codes)) for cell in column.cells])
        if partition not in partitions or not column.has_classes or column.is_flag:
            distinct_columns.append(column)
        partitions.add(partition)
    return distinct_columns


def _are_one_task(flags: list[ColumnProfile], text: ColumnProfile) -> bool:
    """Return whether the boolean columns `flags` are the classes of one task.

    Labels are predictable from `text`, whereas row attributes such as `verified` are not.
    """
    indicators = [[FLAGS[cell.casefold()] for cell in flag.cells] for flag in flags]
    if all(sum(row) == 1 for row in zip(*indicators, strict=True)):
        return True
    if len({bool(_ROW_ATTRIBUTE_NAME.fullmatch(flag.key)) for flag in flags}) > 1:
        return False
    results = (is_predictable_from(flag, text) for flag in flags)
    is_predictable = [result for result in results if result is not None]
    return sum(is_predictable) >= 0.6 * len(is_predictable)


def find_unused_columns(table: Table, roles: Columns) -> list[str]:
    """Return the non-empty columns of `table` that have no role."""
    used = {name if name in table.columns else table.find_root(name) for name in roles.list_names()}
    used |= table.metadata.merged_columns
    if table.metadata.has_token_rows and roles.text == ["text"]:
        return []
    unused = (name for name in table.columns if name not in used)
    return [name for name in unused if any(map(_has_content, table.columns[name]))]


def _has_content(cell: Any) -> bool:
    return bool(cell) if isinstance(cell, str | list | dict) else cell is not None


def describe_roles(table: Table, roles: Columns, row_count: int) -> str:
    """Return the note that reports the file's format, its size and the roles of its columns."""
    clauses = [
        f"{role} from {format_list(map(repr, [names] if isinstance(names, str) else names), 12)}"
        for role, names in msgspec.structs.asdict(roles).items()
        if names
    ]
    if unused := find_unused_columns(table, roles):
        clauses.append(f"left out {format_list(map(repr, unused), 12)}")
    encoding = table.metadata.encoding.replace("utf", "UTF")
    file_details = filter(
        None,
        [
            table.metadata.format,
            encoding,
            f"{row_count:,} rows",
            "" if table.has_header else "no header",
        ],
    )
    return f"{table.source}: {', '.join(file_details)}; {'; '.join(clauses)}."
