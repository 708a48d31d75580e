"""Conversion between the Python API's arguments and results, and textmill's internal types."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import msgspec

from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np, pl
from textmill.core.result_table import ResultTable
from textmill.corpus.corpus import Corpus
from textmill.corpus.frames import convert_labels, to_table
from textmill.corpus.labels import LabelledRows
from textmill.corpus.renaming import rename_row_labels
from textmill.inference.persistence import Model


def build_labelled_corpus(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    renames: Mapping[str, str] | None = None,
) -> Corpus:
    """Return `X` and `y` as a corpus in the schema and task of `model`.

    `renames` maps label keys to new class names.
    """
    corpus, labels = model.schema.build_unlabelled_corpus(to_table(X)), convert_labels(y)[0]
    if len(labels) != len(corpus):
        raise TextmillError(f"There are {len(corpus):,} texts and {len(labels):,} labels.")
    rows = LabelledRows(corpus.with_columns(build_weight_column(corpus, sample_weight)), labels)
    return rename_row_labels(rows, renames or {}).to_corpus(model.task)


def build_weight_column(rows: Sized, sample_weight: Any) -> dict[str, Array]:
    """Return the validated `sample_weight` as the corpus column "weight", or {} if it is None."""
    if sample_weight is None:
        return {}
    try:
        weights = np.array(sample_weight, float)
    except TypeError, ValueError:
        weights = np.full(1, np.nan)
    if weights.shape != (len(rows),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise TextmillError(f"sample_weight: give {len(rows):,} numbers, each 0 or more.")
    return {"weight": weights}


def parse_aligned_column(rows: Sized, values: Any, name: str) -> list[str]:
    """Return `values`, the argument `name`, as one string for each of `rows`."""
    cells = to_table({name: values}).get_texts(name)
    if len(cells) != len(rows):
        raise TextmillError(
            f"There are {len(rows):,} texts, and `{name}` has {len(cells):,} items."
        )
    return cells


def to_builtins(settings: Any) -> Any:
    """Return `settings` with NumPy values and paths, common in parameter grids, as built-ins."""

    def encode_value(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return msgspec.to_builtins(settings, str_keys=True, enc_hook=encode_value)


def to_frames(tables: Iterable[ResultTable]) -> dict[str, pl.DataFrame]:
    """Return each of `tables` as a data frame, by title."""
    return {table.title: pl.DataFrame(table.rows, infer_schema_length=None) for table in tables}
