"""The roles of a user's columns, and conversion of a table's rows to a corpus."""

import re
from typing import Any

import msgspec

from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np
from textmill.core.numbers import detect_decimal_mark, has_leading_zeros
from textmill.corpus import values
from textmill.corpus.corpus import Corpus
from textmill.corpus.datasets import Columns
from textmill.corpus.in_memory import InMemoryCorpus
from textmill.corpus.mail import extract_sender_text, is_mail_column
from textmill.corpus.roles import find_roles, has_usable_ids
from textmill.corpus.split_candidates import CANDIDATE_PREFIX, find_split_candidates
from textmill.corpus.splits import GROUP_PREFIX
from textmill.io.tables import Table, normalise_column_name

_VOTE = re.compile(r"[^\[\],|\s][^\[\],|]*")


class Schema(msgspec.Struct, kw_only=True):
    """The training file's column roles and formats, by which later files are read.

    The field names are part of the saved model format.
    """

    roles: Columns
    headed: bool = True  # whether the training file has a header
    parents: dict[str, str] = {}  # by the key of the child class's name
    reads_target: bool = False  # whether a block needs the topic's mention
    decimal_marks: dict[str, str | None] = {}  # of feature columns; None for categories
    mail: list[int] = []  # indices of the text columns that are reduced to the sender's text
    raw_mail: bool = False  # whether mail is read unprocessed, even from mail files
    decoded_labels: bool = False  # False if the model's classes are the unparsed cells
    split_candidates: list[str] = []  # unused columns that training tests for groups and times
    group_columns: list[str] = []  # the candidates that were detected as groups

    @classmethod
    def from_table(
        cls, table: Table, roles: Columns, features: Table | None = None, raw_mail: bool = False
    ) -> Schema:
        """Return the schema of `table`. If that is a sample, `features` has all feature cells."""
        decimal_marks = {}
        for column in roles.features:
            cells = set((features or table).get_texts(column))
            decimal_marks[normalise_column_name(column)] = (
                None if has_leading_zeros(cells) else detect_decimal_mark(cells)
            )
        can_strip_mail = not (raw_mail or roles.start or roles.term)  # it would shift span offsets
        mail = [
            index
            for index, name in enumerate(roles.text)
            if can_strip_mail and (table.metadata.mail or is_mail_column(table.get_texts(name)))
        ]
        return cls(
            roles=roles,
            headed=table.has_header,
            decimal_marks=decimal_marks,
            mail=mail,
            raw_mail=raw_mail,
            decoded_labels=True,
            split_candidates=find_split_candidates(table, roles),
        )

    def resolve_roles(
        self, table: Table, labels: bool | None, user_columns: Columns | None = None
    ) -> Columns:
        """Return the training roles resolved in `table`, overridden by `user_columns`.

        Columns that only training needs may be absent. `labels` is passed to `find_roles`.
        """
        expected_columns = msgspec.structs.asdict(self.roles)
        optional_roles = [
            "id",
            "group",
            "time",
            "weight",
            *([] if self.reads_target else ["topic"]),
        ]
        for role in optional_roles:
            expected_columns[role] = expected_columns[role] and table.find_column(
                expected_columns[role]
            )
        if labels is False:
            expected_columns["weight"] = None
        expected_columns["raters"] = [
            name for name in expected_columns["raters"] if table.find_column(name)
        ]
        for role in ("text", "label"):
            is_missing = len(expected_columns[role]) == 1 and not table.find_column(
                expected_columns[role][0]
            )
            if is_missing or (
                not self.headed and len(expected_columns[role]) == 1 and labels is False
            ):
                expected_columns[role] = []
        overrides = {
            key: value
            for key, value in msgspec.structs.asdict(user_columns or Columns()).items()
            if value
        }
        roles = find_roles(table, Columns(**expected_columns | overrides), labels)
        if "id" not in overrides and not has_usable_ids(table, roles):
            roles.id = None
        if len(roles.text) != len(self.roles.text):
            raise TextmillError(
                f"--text: give the columns that correspond to {format_list(self.roles.text)}."
            )
        return roles

    def build_unlabelled_corpus(self, table: Table, texts_required: bool = False) -> InMemoryCorpus:
        """Return the corpus of `table` for prediction. `texts_required` rejects a null text."""
        has_only_text = len(table.columns) == len(self.roles.text) == 1
        if has_only_text and not (
            self.roles.features or self.roles.start or self.roles.term or self.roles.topic
        ):
            roles = Columns(text=list(table.columns))  # no role detection is needed
        else:
            roles = self.resolve_roles(table, False)
        for name in roles.text if texts_required else ():
            if None in (cells := list(table.get_cells(name))):
                raise TextmillError(f"Row {cells.index(None) + 1} has no '{name}'.")
        return InMemoryCorpus(_build_columns(table, roles, self))


def _compute_spans(table: Table, roles: Columns, texts: list[str]) -> Array | None:
    """Return each row's span from its offsets, term or topic; None if there are no such columns."""
    if bool(roles.start) != bool(roles.end):
        raise TextmillError("A span by offsets needs both --start and --end.")
    if roles.start and roles.end:
        return values.parse_span_offsets(table, roles.start, roles.end, texts)
    if not (column := roles.term or roles.topic):
        return None
    terms = table.get_texts(column)
    spans = np.array(list(map(values.find_mention, texts, terms, strict=True)), np.int64).reshape(
        -1, 2
    )
    if roles.term and (spans < 0).any():
        row = int(spans[:, 0].argmin())
        raise table.create_row_error(row, f"the term '{terms[row]}' is not in the text")
    return spans


def build_corpus_from_table(
    table: Table, roles: Columns, schema: Schema, first_row: int = 0
) -> Corpus:
    """Return the corpus of `table`, without its labels and times.

    Generated ids start at `first_row + 1`.
    """
    columns = _build_columns(table, roles, schema, first_row)
    for prefix, names in (
        (CANDIDATE_PREFIX, schema.split_candidates),
        (GROUP_PREFIX, schema.group_columns),
    ):
        columns |= {
            prefix + name: table.get_texts(column)
            for name in names
            if (column := table.find_column(name))
        }
    return Corpus.from_columns(columns)


def _build_columns(
    table: Table, roles: Columns, schema: Schema, first_row: int = 0
) -> dict[str, Any]:
    texts = [table.get_texts(name) for name in roles.text]
    for text_index in [0] if table.metadata.mail and not schema.raw_mail else schema.mail:
        texts[text_index] = list(map(extract_sender_text, texts[text_index]))
    columns: dict[str, Any] = {f"text{index}": cells for index, cells in enumerate(texts)}
    row_numbers = range(first_row + 1, first_row + len(table) + 1)
    columns["id"] = table.get_texts(roles.id) if roles.id else list(map(str, row_numbers))
    for role, name in (("group", roles.group), ("topic", roles.topic)):
        if name:
            columns[role] = [cell.strip() for cell in table.get_texts(name)]
    if roles.weight:
        columns["weight"] = values.parse_weight_column(table, roles.weight)
    if roles.raters:
        cells = zip(*(table.get_texts(name) for name in roles.raters), strict=True)
        columns["votes"] = [tuple(_VOTE.findall(",".join(row))) for row in cells]
    if (spans := _compute_spans(table, roles, texts[0])) is not None:
        columns["start"], columns["end"] = spans.T
    for name, (key, mark) in zip(roles.features, schema.decimal_marks.items(), strict=True):
        feature_values = (
            values.parse_number_column(table, name, mark) if mark else np.full(len(table), np.nan)
        )
        columns[f"number:{key}"] = feature_values
        columns[f"column:{key}"] = (
            [f"{value:g}" for value in feature_values] if mark else table.get_texts(name)
        )
    return columns
