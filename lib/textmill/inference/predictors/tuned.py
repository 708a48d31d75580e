"""A fine-tuned encoder's scores, added to a linear model's."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from textmill.core.archive import State
from textmill.core.arrays import compute_offsets
from textmill.core.lazy import Array, np
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.frozen_layers import FrozenLayers
from textmill.inference.predictors.member import Member
from textmill.inference.predictors.windows import Window, build_row_windows
from textmill.resources.encoder import Encoder
from textmill.resources.onnx_graphs import open_session
from textmill.runtime.threads import map_on_threads

_BATCH_SIZE = 1000  # rows


def combine_scores(factors: Iterable[float], member_scores: list[Array]) -> Array:
    """Return the sum of `member_scores`, weighted by `factors`."""
    pairs = zip(factors, member_scores, strict=True)
    return np.sum([factor * scores for factor, scores in pairs], axis=0)


@dataclass
class WindowConfig:
    """How texts are split into windows. Model files store the field names."""

    spans: bool  # whether each row marks a span in its text
    piece: int  # maximum subwords per window
    pieces: int  # maximum windows per text

    def build_windows(self, tokenizer: Any, inputs: Inputs) -> list[list[Window]]:
        return build_row_windows(tokenizer, inputs, self.spans, self.piece, self.pieces)


@dataclass
class TunedPredictor(Predictor):
    linear: Member
    frozen: FrozenLayers
    window_config: WindowConfig
    graph: Array  # the trained layers, as ONNX
    factors: list[float]  # of the linear model's scores, and of the network's
    adds_nothing: bool = False  # whether the network failed to improve on the linear model

    @classmethod
    def from_state(cls, learner: Learner, state: State) -> Self:
        frozen = FrozenLayers(Encoder(state["encoder"]), state["frozen"])
        linear, window_config = Member.load(state["linear"]), WindowConfig(**state["reading"])
        return cls(linear, frozen, window_config, state["graph"], state["factors"])

    @cached_property
    def _session(self) -> Any:
        return open_session(self.graph.tobytes())

    def compute_member_scores(self, inputs: Inputs) -> list[Array]:
        """Return the linear model's scores, and the network's mean over each row's windows."""
        linear_scores = self.linear.postprocessor.task.to_scores(self.linear.predict_proba(inputs))
        row_windows = self.window_config.build_windows(self.frozen.encoder.tokenizer, inputs)
        network_scores = np.zeros(linear_scores.shape)
        for start in range(0, len(row_windows), _BATCH_SIZE):
            batch = row_windows[start : start + _BATCH_SIZE]
            network_scores[start : start + len(batch)] = self._score_batch(batch, inputs.workers)
        return [linear_scores, network_scores]

    def _score_batch(self, row_windows: list[list[Window]], workers: int) -> Array:
        windows = [window for row in row_windows for window in row]
        list(self.frozen.store_states(windows, workers))  # a generator: iterating fills the cache
        states = list(self.frozen.compute_states(windows, workers))
        scores = np.array(list(map_on_threads(_score_window, self._session, states, workers)))
        window_counts = np.array(list(map(len, row_windows)))
        row_sums = np.add.reduceat(scores, compute_offsets(window_counts)[:-1])
        return row_sums / window_counts[:, None]

    def scores(self, inputs: Inputs) -> Array:
        return combine_scores(self.factors, self.compute_member_scores(inputs))

    def state(self) -> State:
        return {
            "encoder": self.frozen.encoder.state,
            "frozen": self.frozen.stripped_graph,
            "graph": self.graph,
            "factors": self.factors,
            "linear": self.linear.state(),
            "reading": vars(self.window_config),
            "adds_nothing": self.adds_nothing,
        }


def _score_window(session: Any, states: Array) -> Array:
    return session.run(None, {"states": states[None].astype(np.float32)})[0][0].astype(float)
