"""Fitting one block's vocabulary and scalers on training rows, in memory or on shards."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from textmill.components.registry import Step
from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, Matrix, np
from textmill.features.blocks import Block, Dense, remap_columns
from textmill.scale.base import ClassMembers, SumBasedScaler, count_nonzero_rows
from textmill.scale.scaler import (
    Scaler,
    Scaling,
    apply_block_weight,
    bind_options,
    bind_step,
    build_instance,
    matches_column,
)

# With fewer rows, features that occur once carry much of the signal.
_MIN_ROWS_TO_PRUNE = 3000
_ROWS_PER_REQUIRED_OCCURRENCE = 1_000_000


def select_dense_columns(scaling: Scaling, names: Sequence[str]) -> Array:
    """Return the indices of the `names` that match `scaling.keep` and not `scaling.drop`."""
    keep, drop = scaling.keep or ["*"], scaling.drop
    return np.flatnonzero(
        [matches_column(name, keep) and not matches_column(name, drop) for name in names]
    )


def get_min_row_count(scaling: Scaling, row_count: int) -> int:
    """Return the minimum document frequency of a sparse feature, given `row_count` rows."""
    if scaling.min_count != "auto":
        return scaling.min_count
    lower_bound = 2 if row_count >= _MIN_ROWS_TO_PRUNE else 1
    return max(lower_bound, row_count // _ROWS_PER_REQUIRED_OCCURRENCE)


class TrainingShards(ABC):
    """A block's training rows in one or more shards, transformed by the steps fitted so far."""

    names: Sequence[str] | None  # of a dense block's columns

    @abstractmethod
    def count_vocabulary(self, scaling: Scaling) -> Array:
        """Return the keys of a sparse block that occur in enough rows."""

    @abstractmethod
    def apply_scaler(self, scaler: Scaler) -> None:
        """Transform the rows by `scaler`, which has no steps or one more than in the last call."""

    @abstractmethod
    def compute_statistics(self, trackers: list[Step]) -> State: ...

    @abstractmethod
    def compute_sums(self, step: Step) -> Iterable[State]:
        """Return each shard's result of `SumBasedScaler.compute_sums`."""

    @abstractmethod
    def get_sample(self) -> tuple[Matrix, ClassMembers]:
        """Return a sample that fits in memory, for a scaler that is not a SumBasedScaler."""


def fit_on_shards(scaling: Scaling, shards: TrainingShards, track: bool) -> Scaler:
    """Return the fitted scaler, with its trackers' statistics if `track` is set."""
    names = None
    if shards.names is not None:
        columns = select_dense_columns(scaling, shards.names)
        names = [shards.names[index] for index in columns]
    elif scaling.keep or scaling.drop:
        raise TextmillError(f"select: '{scaling.name}' is sparse, so it has no named columns.")
    else:
        columns = shards.count_vocabulary(scaling)
    states: list[State | None] = []

    def apply_fitted_steps() -> None:
        fitted = msgspec.structs.replace(scaling, steps=scaling.steps[: len(states)], weight=1)
        shards.apply_scaler(Scaler(fitted, columns, names, list(states)))

    apply_fitted_steps()
    statistics = shards.compute_statistics(scaling.trackers) if track and scaling.trackers else {}
    for step in scaling.steps:
        if not isinstance(step.component.target, type):
            states.append(None)
        elif isinstance(instance := build_instance(step), SumBasedScaler):
            states.append(instance.fit_from_sums(add_sums(shards.compute_sums(step))))
        else:
            states.append(instance.fit(*shards.get_sample()))
        apply_fitted_steps()
    return Scaler(scaling, columns, names, states, statistics)


def add_sums(shard_sums: Iterable[State]) -> State:
    """Return the total of the shards' sums. The keys `min` and `max` are reduced to extremes."""
    total: State = {}
    for sums in shard_sums:
        for name, value in sums.items():
            merge = {"min": np.minimum, "max": np.maximum}.get(name, operator.add)
            total[name] = merge(total[name], value) if name in total else value
    return total


class _InMemoryShard(TrainingShards):
    """All rows as one shard. It keeps its matrix, so that each step is applied only once."""

    def __init__(self, block: Block, labels: ClassMembers) -> None:
        self.names = block.names if isinstance(block, Dense) else None
        self.matrix, self._block, self._labels = block.matrix, block, labels

    def count_vocabulary(self, scaling: Scaling) -> Array:
        assert not isinstance(self._block, Dense)
        counts = count_nonzero_rows(self.matrix, self._labels.presence)
        keep_mask = counts.round() >= get_min_row_count(scaling, self._labels.present_count)
        if not keep_mask.all():
            new_indices = np.where(keep_mask, keep_mask.cumsum(dtype=np.int32) - 1, -1)
            self.matrix = remap_columns(self.matrix, new_indices, int(keep_mask.sum()))
        return self._block.keys[keep_mask]

    def apply_scaler(self, scaler: Scaler) -> None:
        if scaler.states:
            self.matrix = bind_step(scaler.scaling.steps[-1], scaler.states[-1])(self.matrix)
        elif self.names is not None:
            self.matrix = self.matrix.take(scaler.columns, axis=1)

    def compute_statistics(self, trackers: list[Step]) -> State:
        statistics = {
            step.name: to_single_precision(bind_options(step)(self.matrix)) for step in trackers
        }
        return statistics | {"rows": self._block.rows}  # pseudo-labelled rows included

    def compute_sums(self, step: Step) -> Iterable[State]:
        return [build_instance(step).compute_sums(self.matrix, self._labels)]

    def get_sample(self) -> tuple[Matrix, ClassMembers]:
        return self.matrix, self._labels


def fit_scaler(
    scaling: Scaling, block: Block, labels: ClassMembers, track: bool = False
) -> tuple[Scaler, Matrix]:
    """Return a scaler fitted on `block`, which holds only training rows, and the scaled matrix."""
    shard = _InMemoryShard(block, labels)
    scaler = fit_on_shards(scaling, shard, track)
    return scaler, apply_block_weight(shard.matrix, scaling.weight)


def to_single_precision(value: Any) -> Any:
    is_float64 = isinstance(value, np.ndarray) and value.dtype == np.float64
    return value.astype(np.float32) if is_float64 else value
