"""The specification of a block's scaling, and the fitted scaler that applies it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

import msgspec

from textmill.components.registry import Step
from textmill.core.archive import State
from textmill.core.arrays import get_stored_values, replace_stored_values
from textmill.core.errors import make_unknown_name_error
from textmill.core.lazy import Array, Matrix, np
from textmill.features.blocks import Block, Dense


class Scaling(msgspec.Struct, frozen=True, kw_only=True):
    """The steps that turn a raw block into one input of a learner."""

    name: str
    source: str  # the raw block; it differs from `name` for a derived block
    steps: list[Step] = []
    weight: float = 1.0
    min_count: int | Literal["auto"] = 1
    keep: list[str] = []  # patterns for a dense block's column names; empty keeps all
    drop: list[str] = []
    trackers: list[Step] = []


def matches_column(name: str, patterns: Sequence[str]) -> bool:
    """Return whether `name` matches any glob pattern. `total` also matches `total:negated`."""
    return any(
        name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}:*")
        for pattern in patterns
    )


def check_columns(scalings: Sequence[Scaling], blocks: Mapping[str, Block]) -> None:
    """Raise TextmillError if a column pattern matches nothing in any block that it applies to."""
    candidates: dict[str, list[str]] = {}
    for scaling in scalings:
        for pattern in (*scaling.keep, *scaling.drop):
            candidates.setdefault(pattern, []).extend(getattr(blocks[scaling.source], "names", ()))
    for pattern, names in candidates.items():
        if names and not any(matches_column(name, [pattern]) for name in names):
            raise make_unknown_name_error("column", pattern, dict.fromkeys(names), "select")


@dataclass(eq=False)
class Scaler:
    """A fitted Scaling."""

    scaling: Scaling
    columns: Array  # the selected keys of a sparse block, or column indices of a dense one
    raw_names: list[str] | None  # names of a dense block's selected columns
    states: list[State | None]
    statistics: State = field(default_factory=dict)  # by tracker name; empty unless requested

    @cached_property
    def names(self) -> list[str] | None:
        """Names of the output's columns, or None if they are the keys in `columns`."""
        derived_names = [state["names"] for state in self.states if state and "names" in state]
        return derived_names[-1] if derived_names else self.raw_names

    @property
    def width(self) -> int:
        return len(self.columns if self.names is None else self.names)

    @cached_property
    def _transforms(self) -> list[Callable[[Matrix], Matrix]]:
        return [bind_step(*pair) for pair in zip(self.scaling.steps, self.states, strict=True)]

    def select_columns(self, block: Block) -> Matrix:
        """Return the unscaled matrix of `block`, restricted to `columns`."""
        if not isinstance(block, Dense):
            return block.project(self.columns)
        keeps_all = len(self.columns) == len(block.names)
        return block.values if keeps_all else block.values.take(self.columns, axis=1)

    def transform(self, block: Block) -> Matrix:
        matrix = self.select_columns(block)
        for transform in self._transforms:
            matrix = transform(matrix)
        return apply_block_weight(matrix, self.scaling.weight)

    def __getstate__(self) -> State:
        return {"scaling": self.scaling} | self.state()  # without the cached closures

    def state(self) -> State:
        return {
            name: getattr(self, name) for name in ("columns", "raw_names", "states", "statistics")
        }


def build_instance(step: Step) -> Any:
    """Return an instance of a scaler class, constructed with the step's options."""
    return step.component.target(**step.component.convert_options(step.options))


def bind_options(step: Step) -> Callable[[Matrix], Any]:
    """Return the step's function with its options bound."""
    target, options = step.component.target, step.component.convert_options(step.options)
    return lambda matrix: target(matrix, **options)


def bind_step(step: Step, state: State | None) -> Callable[[Matrix], Matrix]:
    """Return the step's transform. `state` is None for a stateless scaler."""
    if state is None:
        return bind_options(step)
    scaler = build_instance(step)
    return lambda matrix: scaler.transform(matrix, state)


def apply_block_weight(matrix: Matrix, weight: float) -> Matrix:
    if weight == 1:
        return matrix
    return replace_stored_values(matrix, get_stored_values(matrix) * np.float32(weight))
