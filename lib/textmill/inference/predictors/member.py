"""A composite learner's member."""

from dataclasses import dataclass

import msgspec

from textmill.calibration.postprocessing import Postprocessor
from textmill.components.registry import find_component
from textmill.core.archive import State
from textmill.core.lazy import Array
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.loading import load_predictor


@dataclass
class Member:
    """A calibrated predictor that is nested in another predictor."""

    learner: Learner
    predictor: Predictor
    postprocessor: Postprocessor

    @property
    def classes(self) -> list[str]:
        return self.postprocessor.task.classes

    def predict_proba(self, inputs: Inputs) -> Array:
        """Return the calibrated probabilities, rows by classes."""
        task, scores = self.postprocessor.task, self.predictor.scores(inputs)
        return task.compute_posteriors(scores, self.postprocessor.decision_params)

    def state(self) -> State:
        return {
            "learner": msgspec.to_builtins(self.learner),
            "task": [self.postprocessor.task.shape, self.postprocessor.task.state()],
            "predictor": self.predictor.state(),
            "decider": self.postprocessor.state(),
        }

    @classmethod
    def load(cls, state: State) -> Member:
        learner = msgspec.convert(state["learner"], Learner)
        shape, task_state = state["task"]
        task = find_component("task", shape).target().load(task_state)
        return cls(
            learner,
            load_predictor(learner, state["predictor"]),
            Postprocessor.load(task, state["decider"]),
        )
