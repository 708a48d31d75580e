"""The rule-based predictor, which selects the class with the most rule matches."""

from dataclasses import dataclass
from typing import Self

from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.features.blocks import Dense
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.tasks.base import build_class_mapping


def compute_label_evidence(learner: Learner, inputs: Inputs, classes: list[str]) -> Array:
    """Return, for each row and class, the weighted sum of the dense columns with its name."""
    total = np.zeros((len(inputs), len(classes)))
    for scaling in learner.inputs:
        if isinstance(block := inputs.raw(scaling.source), Dense):
            class_mapping = build_class_mapping(block.names, classes)
            total += scaling.weight * block.values.clip(0) @ class_mapping
    return total


def get_fallback_classes(learner: Learner) -> list[str]:
    """Return the classes that `rules` predicts for a text without a match, and for a tie."""
    default, tie = learner.step.options["default"], learner.step.options["tie"]
    return [str(default), str(default if tie is None else tie)]


@dataclass
class RulePredictor(Predictor):
    learner: Learner
    classes: list[str]

    @classmethod
    def from_state(cls, learner: Learner, state: State) -> Self:
        return cls(learner, state["classes"])

    def scores(self, inputs: Inputs) -> Array:
        evidence = compute_label_evidence(self.learner, inputs, self.classes)
        fallback_mapping = build_class_mapping(get_fallback_classes(self.learner), self.classes)
        default_class, tie_class = fallback_mapping.argmax(axis=1)
        second, best = np.sort(evidence, axis=1)[:, -2:].T
        has_margin = (best > second) & (best >= self.learner.step.options["ratio"] * second)
        fallback = np.where(best > 0, tie_class, default_class)
        predicted = np.where(has_margin, evidence.argmax(axis=1), fallback)
        evidence[np.arange(len(predicted)), predicted] = best + 1  # makes it the argmax
        return np.log1p(evidence)

    def state(self) -> State:
        return {"classes": self.classes}
