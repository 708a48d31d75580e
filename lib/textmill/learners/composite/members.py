"""Members of a composite learner. Each is tuned and calibrated on its parent's training rows."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from textmill.core.archive import State
from textmill.inference.learner_spec import Search
from textmill.inference.predictors.composite import CompositePredictor
from textmill.inference.predictors.loading import load_predictor
from textmill.inference.predictors.member import Member
from textmill.learners.protocol import Fold, Method
from textmill.tasks.base import Label


def fit_member(search: Search, fold: Fold, labels: Sequence[Label | None] | None = None) -> Member:
    """Return a member fitted for the fold's task, or for `labels`: one class or None per row."""
    learner, state, postprocessor = fold.fit_member(search, labels)
    return Member(learner, load_predictor(learner, state), postprocessor)


class CompositeMethod(Method):
    """A method that fits members and combines them in a `predictor_type`."""

    predictor_type: ClassVar[type[CompositePredictor]]

    @abstractmethod
    def fit_members(self, fold: Fold) -> list[Member]: ...

    def fit(self, fold: Fold) -> CompositePredictor:
        return self.predictor_type(self.learner, self.fit_members(fold), fold.task.classes)

    def load(self, state: State) -> CompositePredictor:
        return self.predictor_type.from_state(self.learner, state)
