"""The linear predictor: a weighted sum of scaled blocks."""

from dataclasses import dataclass
from typing import Self

from textmill.core.archive import State
from textmill.core.arrays import to_dense
from textmill.core.lazy import Array, Matrix, np
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.scale.scaler import Scaler


@dataclass
class LinearPredictor(Predictor):
    scalers: list[Scaler]
    weights: list[Matrix]  # for each scaler: columns by classes; sparse with many classes
    bias: Array

    @classmethod
    def from_state(cls, learner: Learner, state: State) -> Self:
        pairs = zip(learner.inputs, state["scalers"], strict=True)
        scalers = [Scaler(scaling, **scaler_state) for scaling, scaler_state in pairs]
        return cls(scalers, state["weights"], state["bias"])

    def scores(self, inputs: Inputs) -> Array:
        total = np.zeros((len(inputs), len(self.bias))) + self.bias
        for scaler, weights in zip(self.scalers, self.weights, strict=True):
            matrix = inputs.scaled(scaler)
            if isinstance(matrix, np.ndarray):
                # BLAS rounding depends on the batch size; in float64 the difference is negligible.
                matrix = matrix.astype(float)
            total += to_dense(matrix @ weights)
        return total

    def state(self) -> State:
        scalers = [scaler.state() for scaler in self.scalers]
        return {"scalers": scalers, "weights": self.weights, "bias": self.bias}
