"""The specification of a learner. Model files store the field names of these structs."""

from typing import Any, Literal

import msgspec

from textmill.components.registry import Step
from textmill.components.traits import LearnerTraits
from textmill.scale.scaler import Scaling


class Learner(msgspec.Struct, frozen=True, kw_only=True):
    """A method or linear engine with its options, its inputs, and a search for each member."""

    step: Step
    inputs: list[Scaling] = []
    members: dict[str, Search] = {}
    classes: list[str] = []  # classes that the features give evidence for without labelled rows
    categories: list[str] = []  # blocks that encode a categorical column
    lexicons: list[str] = []  # blocks that aggregate a lexicon's scores
    blend: bool = False  # whether block weights are learnt on held-out rows
    # Whether it also trains on predicted labels of the unlabelled rows.
    uses_pseudo_labels: bool = msgspec.field(default=False, name="pool")
    note: dict[str, Any] = {}  # the grid settings that produced this candidate

    @property
    def traits(self) -> LearnerTraits:
        return self.step.get_traits(LearnerTraits)

    @property
    def is_method(self) -> bool:
        """Whether the component is a `Method` class, as opposed to a linear engine."""
        return isinstance(self.step.component.target, type)

    def get_source_blocks(self) -> set[str]:
        """Return the names of the raw blocks that this learner and its nested learners read."""
        return {scaling.source for learner in self.flatten_learners() for scaling in learner.inputs}

    def with_c(self, c: float | None) -> Learner:
        """Return a copy with the regularisation parameter `c`, or this learner if `c` is None."""
        if c is None:
            return self
        step = msgspec.structs.replace(self.step, options=self.step.options | {"c": c})
        return msgspec.structs.replace(self, step=step, note=self.note | {"learner.c": c})

    def with_pseudo_labels(self, enabled: bool) -> Learner:
        """Return a copy with `uses_pseudo_labels` set to `enabled`."""
        note = self.note | {"pool": enabled}
        return msgspec.structs.replace(self, uses_pseudo_labels=enabled, note=note)

    def flatten_learners(self) -> list[Learner]:
        """Return this learner and all nested learners, depth first."""
        learners = [self]
        for search in self.members.values():
            for candidate in search.candidates:
                learners += candidate.flatten_learners()
        return learners


class Search(msgspec.Struct, frozen=True, kw_only=True):
    """A hyperparameter search: the candidate learners, and the settings for selecting one."""

    candidates: list[Learner]
    c: list[float] | Literal["auto", "quick"] | None = None
    folds: int | Literal["auto"] = "auto"
    decision: Literal["tuned", "plain"] = "tuned"
    quantifier: str = "auto"
    seed: int = 0

    def get_source_blocks(self) -> list[str]:
        """Return the sorted names of the raw blocks that any candidate reads."""
        return sorted(
            {source for learner in self.candidates for source in learner.get_source_blocks()}
        )
