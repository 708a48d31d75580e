"""Batched reading of a data set's files into corpus rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from textmill.core.arrays import to_object_array
from textmill.core.errors import AmbiguousInputError, TextmillError
from textmill.core.lazy import Array, np
from textmill.core.notes import Notes
from textmill.core.settings import Tree
from textmill.core.spool import Spool
from textmill.corpus import plausibility, values
from textmill.corpus.corpus import DEV, TRAIN, Corpus
from textmill.corpus.datasets import Columns, DataFile, DataSet
from textmill.corpus.journal_state import JournalState
from textmill.corpus.labels import LabelledRows, map_labels, read_labels
from textmill.corpus.locations import build_location_columns
from textmill.corpus.mail import find_threads
from textmill.corpus.manual_labels import is_sheet, load_journal_state
from textmill.corpus.renaming import read_class_renames, rename_row_labels
from textmill.corpus.roles import describe_roles, find_roles
from textmill.corpus.schema import Schema, build_corpus_from_table
from textmill.io.formats import read_tables
from textmill.io.partitions import find_split_files
from textmill.io.tables import UNANNOTATED, Table
from textmill.tasks.base import Task, join_labels, make_label_key

BATCH_CHARACTERS = 4_000_000
_SAMPLE_ROWS = 2000
_UNANNOTATED_NOTE = "Left out {:,} rows that were rejected, skipped or never annotated."
MAIL_NOTE = (
    "The texts are mail: only subjects and the senders' own words are read, and a thread stays on "
    "one side of each split. To read them whole: --raw-mail"
)


class _SpooledFile:
    """A file's tables, parsed once and spooled, because role detection samples the whole file."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self.row_count = 0
        self._column_names: dict[str, None] = {}
        self._tables = Spool(self._record_tables(tables))

    def _record_tables(self, tables: Iterable[Table]) -> Iterator[Table]:
        for table in tables:
            self.row_count += len(table)
            self._column_names |= dict.fromkeys(table.columns)
            yield table

    def __iter__(self) -> Iterator[Table]:
        for table in self._tables:
            missing_cells = [None] * len(table)  # a JSON key may first appear late in the file
            yield replace(
                table,
                columns={
                    name: table.columns.get(name, missing_cells) for name in self._column_names
                },
            )

    def sample_rows(self) -> Table:
        """Return rows sampled evenly from the file, or all rows if it has one batch."""
        if len(self._tables) == 1:
            return next(iter(self))
        return Table.from_batches(
            table.take_every(self.row_count // _SAMPLE_ROWS + 1) for table in self
        )

    def select_columns(self, names: list[str]) -> Table:
        """Return all rows of the columns `names`."""
        return Table.from_batches(table.select_columns(names) for table in self)


def _read_source_tables(
    dataset: DataSet, file: DataFile, split_name: str, batch_characters: int
) -> Iterator[Table]:
    """Yield the tables of `file`, with the columns of its sidecar file and its constant label."""
    main_path, *sidecar_paths = dataset.resolve_source_paths(file)
    settings, row_count = dataset.reader | file.reader, 0
    inner_split = {TRAIN: "train", DEV: "validation"}.get(split_name, "test")
    if inner_split in find_split_files(main_path, settings):
        settings["inside"] = inner_split
    sidecars = [
        _read_sidecar(path, is_tab_separated=bool(settings.get("columns")))
        for path in sidecar_paths
    ]
    for table in read_tables(main_path, settings, dataset.columns.list_names(), batch_characters):
        for sidecar in sidecars:
            table.columns |= {
                name: cells[row_count : row_count + len(table)]
                for name, cells in sidecar.columns.items()
            }
        if file.label is not None:
            table.columns["label"] = [file.label] * len(table)
        row_count += len(table)
        yield table
    for sidecar in sidecars:
        if len(sidecar) != row_count:
            raise TextmillError(
                f"{main_path} has {row_count:,} rows and {sidecar.source} has "
                f"{len(sidecar):,}. They must line up."
            )


def _read_sidecar(path: Path, is_tab_separated: bool) -> Table:
    """Return a sidecar file's table: one label per line, or tab-separated columns."""
    settings: Tree = {"type": "csv", "delimiter": "\t", "header": False}
    (table,) = read_tables(path, settings if is_tab_separated else {"type": "lines"})
    return (
        table
        if is_tab_separated
        else replace(table, columns={"label": table.columns.get("text", ())})
    )


@dataclass
class DataSetReader:
    """Reads a data set's splits. Unless `schema` is set, the first file determines it.

    `labels` is passed to `find_roles` for the training files. All other files must have labels.
    """

    dataset: DataSet
    notes: Notes = field(default_factory=Notes)
    schema: Schema | None = None
    labels: bool | None = True
    time_format: str | None = None
    batch_characters: int = BATCH_CHARACTERS
    applies_journal_renames: bool = True  # False if the caller needs the labels before them
    sheet_tables: list[Table] = field(default_factory=list)  # found in the training split

    def read_split(self, split_name: str) -> Iterator[LabelledRows]:
        """Yield the batches of the split `split_name`, with label maps and renames applied."""
        dataset, first_row = self.dataset, 0
        classes_path = dataset.get_classes_path()
        renames = read_class_renames(classes_path) if classes_path else {}
        labels_required = self.labels if split_name == TRAIN else True
        for source, file in self._iter_files(split_name):
            schema, roles = self._resolve_schema(
                file, labels_required, dataset.reader | source.reader
            )
            file_columns = (
                self._compute_file_columns(file, schema, roles)
                if split_name in (TRAIN, DEV)
                else {}
            )
            for table in file:
                extra_columns: dict[str, Any] = {
                    name: column[: len(table)] for name, column in file_columns.items()
                }
                file_columns = {name: column[len(table) :] for name, column in file_columns.items()}
                extra_columns["part"] = [split_name] * len(table)
                extra_columns |= build_location_columns(
                    table, source.file, has_generated_id=not roles.id
                )
                corpus = build_corpus_from_table(table, roles, schema, first_row)
                labels = read_labels(table, roles.label, schema.decoded_labels)
                if not (dataset.authors or dataset.reader.get("raw_labels")):
                    plausibility.check_no_header_rows(table, roles, labels)
                rows = LabelledRows(corpus.with_columns(extra_columns), labels)
                if table.metadata.derived:
                    rows = self._drop_unannotated(rows)
                yield self._map_classes(rows, renames)
                first_row += len(table)

    def _drop_unannotated(self, rows: LabelledRows) -> LabelledRows:
        is_annotated = np.array([label != UNANNOTATED for label in rows.labels], bool)
        self.notes.add_count(_UNANNOTATED_NOTE, int((~is_annotated).sum()))
        return rows.filter_rows(is_annotated)

    def _map_classes(self, rows: LabelledRows, class_file_renames: dict[str, str]) -> LabelledRows:
        """Return `rows` after the label map, the class file's renames and the journal's renames."""
        rows = map_labels(rows, self.dataset.labels, self.notes, self.dataset.cuts)
        rows = rename_row_labels(rows, class_file_renames)
        if self.applies_journal_renames:
            return rename_row_labels(rows, self.journal_state.renames)
        return rows

    @cached_property
    def journal_state(self) -> JournalState:
        return load_journal_state(self.dataset)

    def _iter_files(self, split_name: str) -> Iterator[tuple[DataFile, _SpooledFile]]:
        """Yield the split's data files, and collect the sheets from `suggest` in `sheet_tables`.

        A sheet only labels the rows of other files. It supplies texts if there are no other files.
        """
        sources, sheets = self.dataset.list_files_by_split().get(split_name, []), []
        for source in sources:
            file = _SpooledFile(
                _read_source_tables(self.dataset, source, split_name, self.batch_characters)
            )
            if split_name == TRAIN and is_sheet(next(iter(file))):
                sheets.append((source, file))
                self.sheet_tables += file
            else:
                yield source, file
        if len(sheets) == len(sources):
            for source, file in sheets:
                text_tables = (
                    table.select_columns([table.require_column("text", "a sheet")])
                    for table in file
                )
                yield source, _SpooledFile(text_tables)

    def _compute_file_columns(
        self, file: _SpooledFile, schema: Schema, roles: Columns
    ) -> dict[str, Array]:
        """Return the `time` and `thread` columns, whose values depend on all rows of `file`."""
        columns = {}
        if roles.time:
            columns["time"] = values.parse_time_column(
                file.select_columns([roles.time]), roles.time, self.time_format
            )
        if schema.mail:
            column = roles.text[schema.mail[0]]
            columns["thread"] = to_object_array(
                find_threads(mail for table in file for mail in table.get_texts(column))
            )
        return columns

    def _resolve_schema(
        self, file: _SpooledFile, labels: bool | None, settings: Tree
    ) -> tuple[Schema, Columns]:
        """Return the schema and the column roles of `file`, inferring the schema if it is unset."""
        sample, user_columns = file.sample_rows(), self.dataset.columns
        if self.schema is None:
            if not (user_columns.text or settings.get("inside")):
                plausibility.check_row_count(sample, file.row_count)
            roles = self._find_roles(sample, labels)
            if not user_columns.text:
                plausibility.check_texts_are_examples(sample, roles)
            if not user_columns.label:
                plausibility.check_classes_are_not_splits(sample, roles)
            if not sample.has_header and settings.get("header") is None and len(roles.label) == 1:
                plausibility.check_first_row(file.select_columns(roles.label), roles.label[0])
            if labels is None and not roles.label:
                roles.label = self._find_class_column(sample, roles)
            features = file.select_columns(roles.features) if roles.features else None
            self.schema = Schema.from_table(
                sample, roles, features, bool(self.dataset.reader.get("raw_mail"))
            )
        roles = self.schema.resolve_roles(sample, labels, user_columns)
        if not self.dataset.authors:
            self.notes.add_messages(
                describe_roles(sample, roles, file.row_count), *sample.metadata.notes
            )
        if self.schema.mail:
            self.notes.add_messages(MAIL_NOTE)
        return self.schema, roles

    def _find_roles(self, sample: Table, labels: bool | None) -> Columns:
        try:
            return find_roles(sample, self.dataset.columns, labels)
        except AmbiguousInputError as error:
            source = Path(sample.source)
            directories = (Path(file.file) for file in self.dataset.list_sources_by_split()[TRAIN])
            if error.option == "label" and source.parent in directories:
                hint = f"If each file's name is its class: --inside '*{source.suffix}'"
                error.args = (f"{error}\n{hint}",)
            raise

    def _find_class_column(self, sample: Table, roles: Columns) -> list[str]:
        """Return the first unused column that mostly holds known classes, regardless of its
        name."""
        journal, file = self.journal_state, self.dataset.get_classes_path()
        names = [*journal.classes, *journal.renames, *(read_class_renames(file) if file else ())]
        class_keys = set(
            map(make_label_key, [*names, *map(join_labels, set(journal.labels.values()))])
        )
        used_names = set(roles.list_names())
        for name in sample.columns if class_keys else ():
            cells = [re.split("[|;,]", cell)[0] for cell in sample.get_texts(name) if cell.strip()]
            if (
                name not in used_names
                and sum(make_label_key(cell) in class_keys for cell in cells) > len(cells) / 2
            ):
                return [name]
        return []


def read_test_sets(
    dataset: DataSet, schema: Schema | None, task: Task
) -> dict[str, tuple[Corpus, list[str]]]:
    """Return each test set's corpus and the notes on how it was read, by name."""
    if not dataset.tests:
        raise TextmillError("There is no test set to score on. Give a labelled file.")
    tests = {}
    for name in dataset.tests:
        reader = DataSetReader(dataset, schema=schema)
        corpus = Corpus.from_batches([rows.to_corpus(task) for rows in reader.read_split(name)])
        tests[name] = corpus, reader.notes.format_messages()
    return tests
