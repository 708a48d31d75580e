"""Which label a row has when the file, sheets, the journal and `--fixes` disagree.

The later correction wins. The order is derived from contents, never from modification times:

- A row that repeats the id and text of another is later than it.
- A sheet from `suggest` lists only unlabelled texts, so a cell in the file is later than it.
- A journal event stores the cells that it replaced, so a cell with another value is later than it.
- A fix stores the label that it replaced, and applies only to that label (`compute_fix_keys`).
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress

from textmill.core.arrow import to_arrow, to_numpy
from textmill.core.lazy import np, pa
from textmill.core.notes import Notes
from textmill.core.spool import Spool
from textmill.corpus.corpus import Corpus
from textmill.corpus.journal import LabelEvent
from textmill.corpus.journal_state import JournalState
from textmill.corpus.label_spellings import count_names, find_aliases, replace_aliases
from textmill.corpus.labels import LabelledRows
from textmill.corpus.manual_labels import (
    NO_LABEL,
    compute_display_keys,
    format_display_texts,
    is_held_out_key,
)
from textmill.corpus.renaming import DELETED, apply_renames, rename_row_labels
from textmill.tasks.base import Label, join_labels, make_label_key

FILE, SHEET, JOURNAL, FIXES = "file", "sheet", "journal", "fixes"
# Optional corpus columns.
LABEL_SOURCE = "label_source"  # empty means FILE
SUPERSEDED_LABELS = "superseded_labels"  # empty unless the row has a conflict
FILE_LABEL, SHEET_LABEL = "file_label", "sheet_label"  # the cells, before the journal's renames
LABEL_EVENT = "label_event"  # the id of the journal event that set the label

SourcedLabel = tuple[str, Label | None]


def format_label(label: Label | None) -> str:
    """Return `label` as a sheet's cell."""
    return "" if label is None else join_labels(label) or NO_LABEL


def normalise_label(label: Label | None) -> frozenset[str]:
    """Return a value that is equal for equal labels, in any spelling, order or container."""
    return frozenset(map(make_label_key, re.split("[|;,]", format_label(label))))


@dataclass
class Conflicts:
    """For some rows of a batch, by index: the winning source, and the labels that lost to it."""

    by_row: dict[int, tuple[str, list[SourcedLabel]]] = field(default_factory=dict)

    def add_row(self, index: int, winner: SourcedLabel, candidates: Iterable[SourcedLabel]) -> None:
        """Record those of `candidates` that differ from `winner`."""
        superseded: list[SourcedLabel] = [
            (source, label)
            for source, label in candidates
            if label not in (None, winner[1])
            and normalise_label(label) != normalise_label(winner[1])
        ]
        self.by_row[index] = winner[0], superseded

    def annotate_corpus(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with these conflicts added to those that it has."""
        if not self.by_row:
            return corpus
        sources = get_optional_strings(corpus, LABEL_SOURCE)
        descriptions = get_optional_strings(corpus, SUPERSEDED_LABELS)
        for index, (winning_source, superseded) in self.by_row.items():
            labels = [f"{format_label(label)} ({source})" for source, label in superseded]
            sources[index] = winning_source
            descriptions[index] = ", ".join(filter(None, [descriptions[index], *labels]))
        return corpus.with_columns({LABEL_SOURCE: sources, SUPERSEDED_LABELS: descriptions})


def get_optional_strings(corpus: Corpus, column: str) -> list[str]:
    """Return an optional string column, as empty strings if `corpus` lacks it."""
    return corpus.get_strings(column) if column in corpus else [""] * len(corpus)


def count_conflicts(corpus: Corpus) -> Counter[str]:
    """Return the number of rows with a conflict, by winning source."""
    if SUPERSEDED_LABELS not in corpus:
        return Counter()
    return Counter(
        compress(corpus.get_strings(LABEL_SOURCE), corpus.get_strings(SUPERSEDED_LABELS))
    )


def describe_conflicts(counts: Counter[str]) -> list[str]:
    """Return a note on the result of `count_conflicts`, or no note if there is no conflict."""
    if not counts:
        return []
    names = {FILE: "the file", SHEET: "a sheet", JOURNAL: "the journal", FIXES: "--fixes"}
    winners = ", ".join(f"{counts[key]:,} from {names[key]}" for key in names if counts[key])
    return [
        f"{counts.total():,} rows have conflicting labels, and the later one is used: {winners}. "
        "textmill audit lists them."
    ]


def drop_superseded_rows(batches: Iterable[LabelledRows]) -> Iterable[LabelledRows]:
    """Return `batches` without the rows to whose id and text a later row gives another label."""
    from pyarrow import compute

    id_chunks = [chunk for rows in batches for chunk in rows.corpus.table["id"].chunks]
    if not any(map(len, id_chunks)):
        return batches
    id_counts = compute.value_counts(pa.chunked_array(id_chunks))
    is_repeated = to_numpy(id_counts.field("counts")) > 1
    repeated_ids = set(id_counts.field("values").filter(to_arrow(is_repeated)).to_pylist())
    if not (repeated_ids := repeated_ids - {""}):
        return batches

    # By id and text: the batch index, row index, location and label of each labelled row.
    versions: dict[tuple[str, str], list[tuple[int, int, object, Label]]] = {}
    for batch_index, rows in enumerate(batches):
        indices = np.flatnonzero([row_id in repeated_ids for row_id in rows.corpus["id"]])
        corpus = rows.corpus.take(indices)
        identities = zip(
            corpus["id"], compute_display_keys(format_display_texts(corpus)), strict=True
        )
        # `dataset.labels` may repeat one line of a file under several labels.
        locations = (
            zip(corpus["file"], corpus["line"], strict=True) if "line" in corpus else indices
        )
        for index, identity, location in zip(indices.tolist(), identities, locations, strict=True):
            if (label := rows.labels[index]) is not None:
                versions.setdefault(identity, []).append((batch_index, index, location, label))

    dropped_rows: dict[int, list[int]] = {}
    conflicts: dict[int, Conflicts] = {}
    for *earlier_versions, (last_batch, last_index, last_location, last_label) in versions.values():
        superseded = []
        for batch_index, index, location, label in earlier_versions:
            if location != last_location and normalise_label(label) != normalise_label(last_label):
                dropped_rows.setdefault(batch_index, []).append(index)
                superseded.append(("earlier row", label))
        batch_conflicts = conflicts.setdefault(last_batch, Conflicts())
        batch_conflicts.add_row(last_index, (FILE, last_label), superseded)

    def filter_batches() -> Iterator[LabelledRows]:
        for batch_index, rows in enumerate(batches):
            keep_mask = np.ones(len(rows.labels), bool)
            keep_mask[dropped_rows.get(batch_index, [])] = False
            corpus = conflicts.get(batch_index, Conflicts()).annotate_corpus(rows.corpus)
            yield LabelledRows(corpus, rows.labels).filter_rows(keep_mask)

    return Spool(filter_batches()) if dropped_rows else batches


class ManualLabels:
    """The labels that sheets and journals give to a data set's training texts."""

    def __init__(
        self,
        batches: Iterable[LabelledRows],
        journal: JournalState,
        sheet_labels: Mapping[str, Sequence[Label]] | None,
        class_file_renames: Mapping[str, str],
        has_journal: bool,
    ) -> None:
        """`sheet_labels` has each text key's labels, oldest first; None if there is no sheet."""
        self.journal, self._has_journal = journal, has_journal
        self._sheet_labels, self._has_sheets = sheet_labels or {}, sheet_labels is not None
        self._batches, self._class_file_renames = batches, class_file_renames
        self.rename_label = cache(self._rename_label)

    @cached_property
    def _class_names(self) -> list[str]:
        file_labels = {label for rows in self._batches for label in rows.labels}
        return sorted({*self.journal.classes, *count_names((label, 1) for label in file_labels)})

    def _rename_label(self, label: Label | None) -> Label | None:
        """Return a cell's label in the current names and spellings, or None if it was deleted."""
        if not label:
            return label
        if make_label_key(join_labels(label)) in map(make_label_key, self._class_names):
            label = join_labels(label) if len(label) > 1 else label  # a path, not a set
        aliases = find_aliases(count_names([(label, 1)]), self._class_names)
        label = replace_aliases(label, aliases)
        for renames in (self._class_file_renames, self.journal.renames, self._class_file_renames):
            label = label and apply_renames(label, renames)
        return None if label == DELETED else label

    def resolve_labels(self, notes: Notes) -> Iterable[LabelledRows]:
        """Return the batches with each row's winning label, and with the conflicts recorded."""
        batches = self._batches
        if not (self._has_journal or self._has_sheets):
            return batches
        manual_keys = self.journal.entries.keys() | self._sheet_labels.keys()
        unmatched_keys = set(manual_keys)
        are_cells_later = self._are_cells_later_than_legacy_events()
        resolved = Spool(
            self._resolve_batch(rows, are_cells_later, unmatched_keys) for rows in batches
        )
        if matched_keys := manual_keys - unmatched_keys:
            notes.add_messages(
                f"{len(matched_keys):,} texts have a label from the page or a sheet. "
                f"{sum(map(is_held_out_key, matched_keys)):,} of them were drawn at random, "
                "and only those are scored."
            )
        notes.add_count(
            "{:,} labels from the page or a sheet are of texts that are no longer in the file.",
            len(unmatched_keys),
        )
        return resolved

    def _are_cells_later_than_legacy_events(self) -> bool:
        """Legacy events do not store the cells that they replaced. The page offered a held-out text
        only while it was unlabelled, so if one has a cell, the cells were written afterwards."""
        held_out_keys = {
            key
            for key, entry in self.journal.entries.items()
            if entry.file_labels is None and is_held_out_key(key)
        }
        for rows in self._batches if held_out_keys else ():
            labelled = rows.filter_rows(
                np.array([label is not None for label in rows.labels], bool)
            )
            if not held_out_keys.isdisjoint(
                compute_display_keys(format_display_texts(labelled.corpus))
            ):
                return True
        return False

    def _resolve_batch(
        self, rows: LabelledRows, are_cells_later: bool, unmatched_keys: set[str]
    ) -> LabelledRows:
        """Return `rows` with their winning labels, and remove their keys from `unmatched_keys`."""
        keys = compute_display_keys(format_display_texts(rows.corpus))
        unmatched_keys.difference_update(keys)
        labels = list(rename_row_labels(rows, self.journal.renames).labels)
        conflicts = Conflicts()
        event_ids = [""] * len(keys)
        is_evaluable = rows.corpus.is_evaluable.copy()
        for index, key in enumerate(keys):
            entry = self.journal.entries.get(key)
            if entry is None and key not in self._sheet_labels:
                continue
            winner, *candidates = self._order_labels(key, labels[index], entry, are_cells_later)
            conflicts.add_row(index, winner, candidates)
            if labels[index] is None and not is_held_out_key(key):
                is_evaluable[index] = False  # a model chose this text, which would bias the score
            labels[index] = winner[1]
            if entry and winner[0] == JOURNAL:
                event_ids[index] = entry.id
        sheet_cells = (self._sheet_labels.get(key, [None])[-1] for key in keys)
        columns = {"scored": is_evaluable, LABEL_EVENT: event_ids}
        if self._has_journal:
            columns[FILE_LABEL] = list(map(format_label, rows.labels))
        if self._has_journal and self._has_sheets:
            columns[SHEET_LABEL] = list(map(format_label, sheet_cells))
        return LabelledRows(conflicts.annotate_corpus(rows.corpus.with_columns(columns)), labels)

    def _order_labels(
        self, key: str, file_label: Label | None, entry: LabelEvent | None, are_cells_later: bool
    ) -> list[SourcedLabel]:
        """Return the labels of one row, latest first."""
        candidates = [(FILE, file_label)]
        for cell in reversed(self._sheet_labels.get(key, ())):
            candidates.append((SHEET, self.rename_label(cell)))
        candidates = [(source, label) for source, label in candidates if label is not None]
        if entry is None or entry.label is None:
            return candidates or [(FILE, None)]
        replaced_cells = {FILE: entry.file_labels, SHEET: entry.sheet_labels}
        if entry.file_labels is None and are_cells_later:
            replaced_cells[FILE] = []
        later_labels = []
        for source, cells in replaced_cells.items():
            label = next(
                (label for label_source, label in candidates if label_source == source), None
            )
            if label is not None and cells is not None:
                replaced = {normalise_label(self.rename_label(cell)) for cell in cells}
                if normalise_label(label) not in replaced:
                    later_labels.append((source, label))
        journal_label = (JOURNAL, apply_renames(entry.label, self._class_file_renames))
        return list(dict.fromkeys([*later_labels, journal_label, *candidates]))
