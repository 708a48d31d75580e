"""The corrections in an audit's sheet, applied to the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from textmill.core.hashing import combine_keys, compute_word_key, compute_word_keys
from textmill.core.lazy import np
from textmill.core.notes import Notes
from textmill.corpus.corpus import Corpus
from textmill.corpus.labels import LabelledRows
from textmill.corpus.manual_labels import compute_display_keys
from textmill.corpus.precedence import (
    FILE,
    FIXES,
    LABEL_EVENT,
    LABEL_SOURCE,
    Conflicts,
    get_optional_strings,
    normalise_label,
)
from textmill.corpus.splits import compute_row_keys
from textmill.io.formats import read_tables
from textmill.io.tables import Table
from textmill.tasks.base import LABEL_SEPARATOR, Label, join_labels, make_label_key

KEY, CORRECTION, DROP = "key", "correction", "drop"
APPLIED_FIX = "applied_fix"  # optional corpus column: the key of the fix that set the label
_CHECKSUM_SEPARATOR = "-"
_COMPARED_CHARACTERS = 10_000  # a sheet holds only the start of a long text


def compute_fix_keys(corpus: Corpus, labels: Sequence[Label | None]) -> list[str]:
    """Return a hash of each row's text, its label and the journal event that set the label.

    A fix thus matches its row after the file was sorted or extended, but not after a later
    correction. Sheets store the keys, so the hash must not change. The letter prefix keeps a
    spreadsheet from parsing a key as a number.
    """
    names = [make_label_key(join_labels(label or "")) for label in labels]
    keys = combine_keys(compute_row_keys(corpus), compute_word_keys(names))
    if LABEL_EVENT in corpus:
        event_ids = corpus.get_strings(LABEL_EVENT)
        keys = np.where(
            list(map(bool, event_ids)), combine_keys(keys, compute_word_keys(event_ids)), keys
        )
    return [f"k{key:016x}" for key in keys.tolist()]


def append_label_checksum(key: str, label_cell: str | None) -> str:
    """Return the sheet's cell for `key`, which also shows whether `label_cell` was edited."""
    checksum = compute_word_key(make_label_key((label_cell or "").lstrip("'"))) & 0xFFFF
    return f"{key}{_CHECKSUM_SEPARATOR}{checksum:04x}"


def find_edited_labels(table: Table) -> list[int]:
    """Return the indices of the rows of an audit's sheet whose `label` cell was edited."""
    key_column, label_column = table.find_column(KEY), table.find_column("label")
    if not (key_column and label_column):
        return []
    indices = []
    cells = zip(table.get_texts(key_column), table.get_texts(label_column), strict=True)
    for index, (key_cell, label_cell) in enumerate(cells):
        key, separator, _ = (key_cell := key_cell.strip().lower()).partition(_CHECKSUM_SEPARATOR)
        if separator and append_label_checksum(key, label_cell) != key_cell:
            indices.append(index)
    return indices


@dataclass
class Fix:
    """A sheet's row with a correction. `text` and `label` are empty if their columns are absent."""

    text: str
    label: str
    correction: str


def read_fix_sheet(path: Path) -> Table:
    """Return the audit's sheet at `path`."""
    (table,) = read_tables(path, {}, [KEY, CORRECTION])
    return table


def parse_fixes(table: Table) -> tuple[dict[str, Fix], set[str]]:
    """Return the fixes by key, and the keys of all rows of the sheet."""
    keys, corrections = (
        table.get_texts(table.require_column(name, "--fixes")) for name in (KEY, CORRECTION)
    )
    keys = [key.strip().lower().partition(_CHECKSUM_SEPARATOR)[0] for key in keys]
    texts, labels = (
        table.get_texts(column) if (column := table.find_column(name)) else [""] * len(table)
        for name in ("text", "label")
    )
    fixes: dict[str, Fix] = {}
    for row, (key, correction) in enumerate(zip(keys, map(str.strip, corrections), strict=True)):
        if not correction:
            continue
        if not key:
            raise table.create_row_error(
                row, f"the correction '{correction}' has no key. Restore that cell"
            )
        fix = fixes.setdefault(key, Fix(texts[row], labels[row], correction))
        if make_label_key(fix.correction) != make_label_key(correction):
            raise table.create_row_error(
                row, f"a copy of this row was corrected to '{fix.correction}'"
            )
    return fixes, set(keys)


def _compute_text_keys(texts: Sequence[str]) -> list[str]:
    return compute_display_keys([text.lstrip("'")[:_COMPARED_CHARACTERS] for text in texts])


class FixSheet:
    """Applies the fixes at `path`. `rename_label` gives a label under the current class names."""

    def __init__(self, path: Path, rename_label: Callable[[Label | None], Label | None]) -> None:
        self._path, self._rename_label = path, rename_label
        table = read_fix_sheet(path)
        self._fixes, self._audited_keys = parse_fixes(table)
        corrections = table.get_texts(table.require_column(CORRECTION, "--fixes"))
        self._edited_lines = [
            table.lines[index]
            for index in find_edited_labels(table)
            if not corrections[index].strip()
        ]
        self._unmatched_keys = set(self._fixes)
        self._keys_by_text: dict[str, list[str]] = {}
        text_keys = _compute_text_keys([fix.text for fix in self._fixes.values()])
        for text_key, key in zip(text_keys, self._fixes, strict=True):
            self._keys_by_text.setdefault(text_key, []).append(key)

    def apply_fixes(self, rows: LabelledRows, notes: Notes) -> LabelledRows:
        """Return `rows` corrected, without those to drop, and with the conflicts recorded."""
        if not self._fixes:
            return rows
        corpus, labels, conflicts = rows.corpus, list(rows.labels), Conflicts()
        keys, text_keys = compute_fix_keys(corpus, labels), _compute_text_keys(corpus.join_texts())
        sources = get_optional_strings(corpus, LABEL_SOURCE)
        applied_keys, keep_mask = [""] * len(labels), np.ones(len(labels), bool)
        for index, (key, label) in enumerate(zip(keys, rows.labels, strict=True)):
            # The fixes for this text, if its label has changed since the audit.
            stale_keys = self._keys_by_text.get(text_keys[index], [])
            stale_keys = [] if key in self._audited_keys else stale_keys
            if stale_keys:
                key = self._find_key_before_rename(corpus, index, label, stale_keys) or key
            if key not in self._fixes and not stale_keys:
                continue
            source = sources[index] or FILE
            self._unmatched_keys.difference_update([key, *stale_keys])
            if key not in self._fixes:
                superseded = [
                    (FIXES, self._get_correction(stale_key, label)) for stale_key in stale_keys
                ]
                conflicts.add_row(index, (source, label), superseded)
            elif make_label_key(self._fixes[key].correction) == DROP:
                keep_mask[index] = False
            else:
                labels[index], applied_keys[index] = self._get_correction(key, label), key
                # Replacing a cell of the file is a fix's purpose, and no conflict.
                superseded = [] if source == FILE else [(source, label)]
                conflicts.add_row(index, (FIXES, labels[index]), superseded)
        notes.add_count("Corrected {:,} labels.", sum(map(bool, applied_keys)))
        notes.add_count("Left out {:,} rows that the corrections drop.", int((~keep_mask).sum()))
        corpus = conflicts.annotate_corpus(corpus).with_columns({APPLIED_FIX: applied_keys})
        return LabelledRows(corpus, labels).filter_rows(keep_mask)

    def _find_key_before_rename(
        self, corpus: Corpus, index: int, label: Label | None, keys: list[str]
    ) -> str | None:
        """Return the one of `keys` that matches the row under its class's name at the audit."""
        for key in keys:
            audited_label = self._fixes[key].label
            if normalise_label(self._rename_label(audited_label or None)) == normalise_label(label):
                row = corpus.take(slice(index, index + 1))
                if compute_fix_keys(row, [audited_label]) == [key]:
                    return key
        return None

    def _get_correction(self, key: str, label: Label | None) -> Label | None:
        correction = self._fixes[key].correction
        is_set = isinstance(label, tuple)
        return self._rename_label(
            tuple(correction.split(LABEL_SEPARATOR)) if is_set else correction
        )

    def describe_unapplied(self) -> list[str]:
        """Return notes on the sheet's edits that `apply_fixes` has not applied so far."""
        notes = []
        if self._unmatched_keys:
            notes.append(
                f"{len(self._unmatched_keys):,} corrections in {self._path} match no row, and are "
                "not applied: their text or key has changed."
            )
        if self._edited_lines:
            notes.append(
                f"{len(self._edited_lines):,} cells of the column 'label' in {self._path} were "
                f"edited, first on line {self._edited_lines[0]}, and are not applied. Put new "
                f"labels in the column '{CORRECTION}'."
            )
        return notes
