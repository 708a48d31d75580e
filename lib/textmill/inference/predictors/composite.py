"""Predictors that combine their members' probabilities."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.member import Member
from textmill.tasks.base import Label, build_class_mapping, join_labels, make_label_key

PASSED_CLASS = "(passed on)"  # a cascade's first member predicts it to defer to the second


@dataclass
class CompositePredictor(Predictor):
    learner: Learner
    members: list[Member]
    classes: list[str]

    @classmethod
    def from_state(cls, learner: Learner, state: State) -> Self:
        return cls(learner, list(map(Member.load, state["members"])), state["classes"])

    @abstractmethod
    def combine(self, probabilities: list[Array]) -> Array:
        """Return the scores, given each member's probabilities."""

    def scores(self, inputs: Inputs) -> Array:
        return self.combine([member.predict_proba(inputs) for member in self.members])

    def state(self) -> State:
        return {"members": [member.state() for member in self.members], "classes": self.classes}


class CascadePredictor(CompositePredictor):
    def combine(self, probabilities: list[Array]) -> Array:
        first, second = self.members
        deferred = probabilities[0] @ build_class_mapping(first.classes, [PASSED_CLASS])
        mixture = probabilities[0] @ build_class_mapping(first.classes, self.classes)
        mixture += deferred * (probabilities[1] @ build_class_mapping(second.classes, self.classes))
        return first.postprocessor.task.to_scores(mixture)


class EnsemblePredictor(CompositePredictor):
    def combine(self, probabilities: list[Array]) -> Array:
        weights_by_name = self.learner.step.options.get("weights") or {}
        weights = [weights_by_name.get(name, 1.0) for name in self.learner.members]
        mean = np.average(probabilities, axis=0, weights=weights)
        return self.members[0].postprocessor.task.to_scores(mean)


def coarsen_label(label: Label, label_map: Mapping[str, Any] | None) -> str | None:
    """Return the label under the option `map` of `coarsen`, or None if it is mapped to []."""
    targets_by_key = {make_label_key(name): target for name, target in (label_map or {}).items()}
    target = targets_by_key.get(make_label_key(join_labels(label)), join_labels(label))
    return None if target in ((), []) else str(target)


class CoarsenPredictor(CompositePredictor):
    def combine(self, probabilities: list[Array]) -> Array:
        (fine,) = self.members
        label_map = self.learner.step.options.get("map")
        coarse_labels = [coarsen_label(name, label_map) or "" for name in fine.classes]
        indicator = build_class_mapping(coarse_labels, self.classes)
        coarse_probabilities = (probabilities[0][:, :, None] * indicator).max(axis=1)
        return fine.postprocessor.task.to_scores(coarse_probabilities)


class PowersetPredictor(CompositePredictor):
    def combine(self, probabilities: list[Array]) -> Array:
        set_names = self.members[0].classes
        label_indicator = np.array([[flag == "1" for flag in name] for name in set_names])
        # The most probable label set fixes the signs; the magnitudes follow the marginals.
        offsets = np.where(label_indicator[probabilities[0].argmax(axis=1)], 0.01, -1.01)
        return probabilities[0] @ label_indicator + offsets
