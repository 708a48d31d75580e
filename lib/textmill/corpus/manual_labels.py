"""Text keys, sheets from `suggest`, and the classes of a data set with a journal."""

import re
from collections.abc import Iterable, Mapping, Sequence

from textmill.core.lazy import np
from textmill.corpus.corpus import TRAIN, Corpus
from textmill.corpus.datasets import DataSet
from textmill.corpus.journal import read_events
from textmill.corpus.journal_state import JournalState
from textmill.corpus.labels import LabelledRows
from textmill.corpus.renaming import read_class_descriptions
from textmill.corpus.splits import hash_normalised_texts
from textmill.io.tables import Table
from textmill.tasks.base import LABEL_SEPARATOR, Label, make_label_key

SHEET_COLUMNS = ("id", "text", "suggestion", "label")
NO_LABEL = "-"  # in a sheet: none of the labels applies
HELD_OUT_MODULUS = 5
_MAX_DISPLAY_CHARACTERS = 30_000  # a workbook's cell holds 32,767


def format_display_texts(corpus: Corpus) -> list[str]:
    """Return each row's text as displayed for labelling, with its span or topic marked."""
    if "start" in corpus:
        spans = zip(corpus.get_strings("text0"), corpus["start"], corpus["end"], strict=True)
        marked = [
            f"{text[:start]}[[{text[start:end]}]]{text[end:]}" if start >= 0 else text
            for text, start, end in spans
        ]
        corpus = corpus.with_columns({"text0": marked})
    texts = corpus.join_texts()
    if "topic" in corpus:
        texts = list(map("{}: {}".format, corpus.get_strings("topic"), texts, strict=True))
    return [text[:_MAX_DISPLAY_CHARACTERS] for text in texts]


def compute_display_keys(display_texts: Sequence[str]) -> list[str]:
    """Return a hexadecimal key for each of `display_texts`.

    A leading apostrophe, which stops a spreadsheet from evaluating a text as a formula, is ignored.
    """
    texts = [text.lstrip("' \t\r\n") for text in display_texts]
    return [f"{key:016x}" for key in hash_normalised_texts(texts).tolist()]


def is_held_out_key(key: str) -> bool:
    """Return whether the text with `key` is reserved for evaluation.

    Active learning never selects such a text. The result depends only on the text, so it is stable
    as the data set changes.
    """
    return int(key, 16) % HELD_OUT_MODULUS == 0


def is_sheet(table: Table) -> bool:
    """Return whether `table` is a sheet from `suggest`.

    Other data may have the same columns, but only in a sheet is the suggestion empty for exactly
    the held-out texts.
    """
    text, suggestion, label = map(table.find_column, SHEET_COLUMNS[1:])
    if not (text and suggestion and label and len(table)):
        return False
    pairs = zip(
        compute_display_keys(table.get_texts(text)), table.get_texts(suggestion), strict=True
    )
    return bool(np.mean([is_held_out_key(key) == (not cell.strip()) for key, cell in pairs]) >= 0.9)


def collect_sheet_labels(
    tables: Iterable[Table], batches: Iterable[LabelledRows]
) -> dict[str, list[Label]]:
    """Return the labels in the sheets' `tables`, in the order of sheets and rows, by the key of
    their text in `batches`."""
    texts, cells = [], []
    for table in tables:
        columns = (
            table.get_texts(table.require_column(name, "a sheet")) for name in ("text", "label")
        )
        for text, cell in zip(*columns, strict=True):
            if cell.strip():
                texts.append(text)
                cells.append(cell.strip())
    labels: dict[str, list[Label]] = {}
    for key, cell in zip(_match_texts(texts, batches), cells, strict=True):
        labels.setdefault(key, []).append(_parse_sheet_cell(cell))
    return labels


def _match_texts(texts: Sequence[str], batches: Iterable[LabelledRows]) -> list[str]:
    """Return the key of each of `texts`. Saving a sheet can change quotes, accents' encoding and
    symbols, so a text that is not in `batches` takes the key of the only one with its letters."""
    keys = compute_display_keys(texts)
    unmatched_keys = set(keys)
    for rows in batches:
        unmatched_keys.difference_update(compute_display_keys(format_display_texts(rows.corpus)))
    letters_by_key = {
        key: _extract_letters(text)
        for key, text in zip(keys, texts, strict=True)
        if key in unmatched_keys
    }
    candidates = {letters: set[str]() for letters in letters_by_key.values() if letters}
    for rows in batches if candidates else ():
        for text in format_display_texts(rows.corpus):
            if (letters := _extract_letters(text)) in candidates:
                candidates[letters].update(compute_display_keys([text]))
    matches = (candidates.get(letters_by_key.get(key, ""), ()) for key in keys)
    return [
        min(match) if len(match) == 1 else key for key, match in zip(keys, matches, strict=True)
    ]


def _extract_letters(text: str) -> str:
    return re.sub(r"\W+", "", make_label_key(text))


def _parse_sheet_cell(cell: str) -> Label:
    if cell == NO_LABEL:
        return ()
    return tuple(cell.split(LABEL_SEPARATOR)) if LABEL_SEPARATOR in cell else cell


def load_journal_state(dataset: DataSet) -> JournalState:
    """Return the data set's classes and labels after the events of all its journals."""
    return JournalState.from_events(
        read_events(dataset.find_journals()), load_class_descriptions(dataset)
    )


def load_class_descriptions(dataset: DataSet) -> dict[str, str]:
    """Return the descriptions by class name, from the class file or the `classes` setting."""
    if file := dataset.get_classes_path():
        return read_class_descriptions(file)
    return dict(dataset.classes) if isinstance(dataset.classes, dict) else {}


def build_class_name_rows(classes: Mapping[str, str], text_columns: Iterable[str]) -> LabelledRows:
    """Return a training row for each class's description, and one for its name split into words.

    A name that is only a code is omitted if the class has a description.
    """
    labels: list[Label | None] = []
    texts = []
    for name, description in classes.items():
        class_texts = [description] if description else []
        if is_descriptive_name(name) or not description:
            class_texts.append(re.sub(r"[_./\\]+|(?<=[a-z])(?=[A-Z])", " ", name))
        labels += [name] * len(class_texts)
        texts += class_texts
    flag_columns = dict.fromkeys(("scored", "attested", "is_text"), np.zeros(len(texts), bool))
    columns = dict.fromkeys(text_columns, texts) | {"id": labels, "part": [TRAIN] * len(texts)}
    return LabelledRows(Corpus.from_columns(columns | flag_columns), labels)


def is_descriptive_name(name: str) -> bool:
    """Return whether `name` contains a word, unlike a code such as 3 or B."""
    return bool(re.search(r"[A-Za-z]{2}|[^\x00-\x7f]", name))
