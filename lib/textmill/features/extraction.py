"""The decorators that declare features, and the conversion of their output to blocks."""

import math
from collections.abc import Callable
from typing import Any

from textmill.components.plugins import describe_failure
from textmill.components.registry import Component, Needs, register
from textmill.components.traits import FeatureTraits
from textmill.core.errors import TextmillError
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import Array, np
from textmill.features.blocks import Block, Dense, Sparse, count_cells, count_keys
from textmill.features.selection import Hits, Selection
from textmill.preprocess.documents.views import iter_documents

SPARSE_SCALING = ("log", "tfidf", "unit")
DENSE_SCALING = ("signed_log", "standardise", "by_width")


def columnar[Target: Callable[..., Any]](
    name: str | None = None, *, needs: Needs = (), dense: bool = False, **traits: Any
) -> Callable[[Target], Target]:
    """Return a decorator that registers a feature over a Selection.

    The feature returns Hits, a list of Hits or, if `dense` is set, a Dense. `needs` names the
    annotations that it reads, and `traits` are the fields of `FeatureTraits`.
    """
    traits.setdefault("scaling", DENSE_SCALING if dense else SPARSE_SCALING)
    return register("feature", name, needs=needs, dense=dense, **traits)


def feature(
    function: Callable[..., Any] | None = None, *, name: str | None = None, needs: Needs = ()
) -> Any:
    """Register a feature that maps one Document to a mapping of names to numbers. `needs` names the
    annotations and tokenizers that it reads."""
    decorator = columnar(name, needs=needs, per_document=True, scaling=("signed_log", "by_maximum"))
    return decorator(function) if function else decorator


def run_feature(
    component: Component, function: Callable[..., Any], selection: Selection
) -> Dense | list[Hits]:
    """Return the validated output of `function`, the feature with its options bound. An exception
    in a user's feature is re-raised as a TextmillError that names the feature."""
    try:
        if component.get_traits(FeatureTraits).per_document:
            result = _run_per_document(function, selection)
        else:
            result = function(selection)
    except TextmillError, MemoryError:
        raise
    except Exception as error:
        if component.is_built_in:
            raise
        message = f"The feature '{component.name}' failed: {describe_failure(error)}"
        raise TextmillError(message) from error
    if isinstance(result, Dense) != component.get_traits(FeatureTraits).dense:
        raise TextmillError(
            f"Feature '{component.name}' must set dense=True if, and only if, it returns Dense."
        )
    if isinstance(result, Dense) and not np.isfinite(result.values).all():
        raise TextmillError(f"The feature '{component.name}' returned NaN or infinity.")
    return [result] if isinstance(result, Hits) else result


def _run_per_document(function: Callable[..., Any], selection: Selection) -> Hits:
    token_indices = np.arange(len(selection.documents.tokens.row))[selection.index]
    rows, names, values = [], [], []
    for row, document in enumerate(iter_documents(selection.documents, token_indices)):
        for name, value in function(document).items():
            if not math.isfinite(value):
                raise ValueError(f"'{name}' is {value}, and must be a finite number")
            rows.append(row)
            names.append(str(name))
            values.append(value)
    return build_named_hits(np.array(rows, np.int32), names, np.array(values, np.float32))


def build_named_hits(row: Array, names: list[str], value: Array | None = None) -> Hits:
    """Return per-row hits whose keys are the hashes of `names`."""
    return Hits(
        row,
        compute_word_keys(names),
        lambda indices: [names[index] for index in indices],
        value,
        per="row",
    )


def to_block(features: Dense | list[Hits], selection: Selection) -> Block:
    """Return a feature's output as a block. Hits are summed by row and key."""
    if isinstance(features, Dense):
        return Dense(features.names, np.ascontiguousarray(features.values, np.float32))
    key = np.concatenate([hits.key for hits in features])
    values = [compute_hit_values(hits, selection) for hits in features]
    value = None
    if any(hit_values is not None for hit_values in values):
        value = np.concatenate(
            [
                np.ones(len(hits.key)) if hit_values is None else hit_values
                for hits, hit_values in zip(features, values, strict=True)
            ]
        )
    position = np.concatenate([hits.position for hits in features])
    if features[0].per != "word":
        row = position if features[0].per == "row" else selection.row.take(position)
        return count_keys(row, key, value, selection.rows)
    words = selection.norm
    per_word = count_keys(position, key, value, len(words.values))
    shape = (selection.rows, len(words.values))
    counts = count_cells(selection.row, words.codes, selection.weight, shape)
    return Sparse(per_word.keys, counts, per_word.counts)


def compute_hit_values(hits: Hits, selection: Selection) -> Array | None:
    """Return each hit's value times the mean weight of its tokens, or None if all are 1."""
    if selection.weight is None or hits.per != "token":
        return hits.value
    token_weights = [
        selection.weight.take(hits.position + offset, mode="clip") for offset in range(hits.length)
    ]
    return np.mean(token_weights, axis=0) * (1 if hits.value is None else hits.value)
