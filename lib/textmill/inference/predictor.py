"""The predictor protocol, which maps the inputs of some rows to their scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, Matrix
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Block, Dense
from textmill.scale.scaler import Scaler


class Inputs:
    """The blocks and texts of `rows`, or of all rows. Scaled blocks are cached for all readers."""

    def __init__(
        self,
        blocks: Mapping[str, Block],
        texts: Corpus,
        rows: Array | None = None,
        workers: int = 1,
    ):
        self.workers = workers  # the thread count for a multithreaded learner
        self._blocks, self._texts, self._rows = blocks, texts, rows
        self._scaled: dict[Scaler, Matrix] = {}

    def __len__(self) -> int:
        return len(self._texts if self._rows is None else self._rows)

    def raw(self, name: str) -> Block:
        """Return the unscaled block `name`."""
        block = self._blocks[name]
        return block if self._rows is None else block.take(self._rows)

    def is_dense(self, name: str) -> bool:
        block = self._blocks[name]
        return isinstance(block, Dense) or bool(getattr(block, "names", ()))

    def scaled(self, scaler: Scaler) -> Matrix:
        """Return the source block of `scaler`, transformed by it."""
        if scaler not in self._scaled:
            self._scaled[scaler] = scaler.transform(self.raw(scaler.scaling.source))
        return self._scaled[scaler]

    def texts(self, column: int = 0) -> list[str]:
        """Return the texts of the text column with index `column`."""
        if not self._texts.text_columns:
            raise TextmillError("A learner that reads texts must be registered with texts=True.")
        corpus = self._texts if self._rows is None else self._texts.take(self._rows)
        return corpus.get_strings(f"text{column}")

    @property
    def text_count(self) -> int:
        return len(self._texts.text_columns)

    @property
    def has_spans(self) -> bool:
        """Whether every row has a span. A topic's mention does not count: it may be absent."""
        return "start" in self._texts and "topic" not in self._texts

    def spans(self) -> tuple[Array, Array]:
        """Return the start and end offsets of each row's span in its first text."""
        rows = slice(None) if self._rows is None else self._rows
        return self._texts["start"][rows], self._texts["end"][rows]


class Predictor(ABC):
    @abstractmethod
    def scores(self, inputs: Inputs) -> Array:
        """Return an array of rows by classes, in which a higher score is more probable."""

    @abstractmethod
    def state(self) -> State:
        """Return the JSON values and arrays from which the predictor can be loaded."""
