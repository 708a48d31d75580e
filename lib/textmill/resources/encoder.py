"""A frozen transformer encoder, run by ONNX Runtime. Models pin it by revision and checksum."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from textmill.components.fingerprint import compute_digest
from textmill.components.registry import Resource
from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.core.files import hash_path_content
from textmill.core.lazy import Array, np
from textmill.core.settings import Tree
from textmill.resources.checkpoint import MAX_TOKENS, Checkpoint
from textmill.resources.conversion import build_runnable_graph, load_stripped_graph
from textmill.resources.encoder_files import Repository, find_encoder_files, read_embedding_settings
from textmill.resources.onnx_graphs import open_session, run_encoder
from textmill.resources.vectors import load_subword_tokenizer
from textmill.runtime.threads import map_on_threads

_PREFERRED_OUTPUTS = ["sentence_embedding", "last_hidden_state", "token_embeddings"]
_BATCH_TOKENS = 512
_MAX_EMBEDDED_GRAPH_BYTES = 20_000_000  # bfloat16 weights are not stripped, and may exceed this
_SESSION_LOCK = threading.Lock()
Window = tuple[int, list[int]]  # a row index, and the token IDs of one window of its text


def _compute_checksum(paths: Sequence[Path]) -> str:
    return compute_digest([hash_path_content(path) for path in paths])


@dataclass
class _EncoderSession:
    session: Any
    output_name: str
    pooling: str
    tokenizer: Any
    supports_batching: bool
    max_tokens: int

    def get_special_tokens(self) -> tuple[list[int], list[int]]:
        """Return the IDs of the special tokens that precede and follow a text."""
        all_ids = self.tokenizer.encode("a", add_special_tokens=True).ids
        text_ids = self.tokenizer.encode("a", add_special_tokens=False).ids
        start = next(i for i in range(len(all_ids)) if all_ids[i : i + len(text_ids)] == text_ids)
        return all_ids[:start], all_ids[start + len(text_ids) :]

    def split_into_batches(self, windows: list[Window]) -> list[list[Window]]:
        """Return batches of windows of equal length, which need no padding."""
        windows_by_length: dict[int, list[Window]] = {}
        for row, token_ids in windows:
            windows_by_length.setdefault(len(token_ids), []).append((row, token_ids))
        batches = []
        for length, group in sorted(windows_by_length.items()):
            size = max(_BATCH_TOKENS // length, 1) if self.supports_batching else 1
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        return batches

    def encode_batch(self, batch: list[Window]) -> Array:
        """Return one pooled vector per window."""
        input_ids = np.array([token_ids for _, token_ids in batch], np.int64)
        states = run_encoder(self.session, input_ids, output=self.output_name)
        if states.ndim == 2:  # the graph includes the pooling
            return states
        if self.pooling in ("cls", "last"):
            return states[:, 0 if self.pooling == "cls" else -1]
        return states.max(axis=1) if self.pooling == "max" else states.mean(axis=1)


class Encoder(Resource):
    """An encoder, named by a directory or a Hugging Face ID.

    The name may end in `@revision`, `:weights-file` or both.
    """

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._sessions_by_layer_count: dict[int | None, _EncoderSession] = {}

    @classmethod
    def fetch_files(cls, name: str) -> list[Path]:
        repository, files = find_encoder_files(name)
        return list(map(repository.fetch_file, files))

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        """Return the encoder pinned to `paths`. The loader passes its name as `file_format`."""
        repository, files = find_encoder_files(str(file_format))
        identity = {"name": repository.name, "files": files, "checksum": _compute_checksum(paths)}
        graph_settings = {"outputs": _PREFERRED_OUTPUTS, "portable": True}
        embedding_settings = read_embedding_settings(dict(zip(files, paths, strict=True)))
        return cls(identity | graph_settings | embedding_settings)

    @cached_property
    def paths(self) -> list[Path]:
        """The weights, the tokenizer and the other files, verified against the pinned checksum."""
        paths = list(map(Repository(self.state["name"]).fetch_file, self.state["files"]))
        if _compute_checksum(paths) != self.state["checksum"]:
            raise TextmillError(
                f"The encoder {self.state['name']} has changed since this model was trained."
            )
        return paths

    @cached_property
    def tokenizer(self) -> Any:
        definition = json.loads(self.paths[1].read_bytes()) | {"truncation": None, "padding": None}
        return load_subword_tokenizer(json.dumps(definition))

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.state["name"], self.paths, self.state["checksum"])

    def _load_stripped_graph(self, layer_count: int | None) -> State:
        embedded_graph = self.state.get(f"skeleton {layer_count}")
        return embedded_graph or load_stripped_graph(self.checkpoint, layer_count)

    def get_embedded_state(self, options: Tree) -> State:
        """Return the state with the stripped graph, so that a saved model needs no PyTorch."""
        if "layers" not in options or self.state["files"][0].endswith(".onnx"):
            return self.state
        layer_count = options["layers"]
        stripped_graph = self._load_stripped_graph(layer_count)
        if stripped_graph["graph"].size > _MAX_EMBEDDED_GRAPH_BYTES:
            return self.state
        return self.state | {f"skeleton {layer_count}": stripped_graph}

    def _get_session(self, layer_count: int | None) -> _EncoderSession:
        with _SESSION_LOCK:
            if layer_count not in self._sessions_by_layer_count:
                self._sessions_by_layer_count[layer_count] = self._open_session(layer_count)
        return self._sessions_by_layer_count[layer_count]

    def _open_session(self, layer_count: int | None) -> _EncoderSession:
        state, graph_path, max_tokens = self.state, self.paths[0], MAX_TOKENS
        if graph_path.suffix != ".onnx":
            stripped_graph = self._load_stripped_graph(layer_count)
            max_tokens = stripped_graph.get("max_tokens", MAX_TOKENS)  # absent in format 2
            graph_path = build_runnable_graph(
                self.checkpoint, stripped_graph, float_fallback=True, reduce_range=state["portable"]
            )
        elif layer_count is not None:
            raise TextmillError(
                f"layers: {state['name']} is an ONNX graph, whose layers cannot be truncated. "
                "Remove `layers`, or use safetensors weights."
            )
        session = open_session(graph_path, prevent_saturation=state["portable"])
        ranks = {output.name: len(output.shape) for output in session.get_outputs()}
        fallback_names = sorted(ranks, key=lambda name: ranks[name] != 3)  # token states first
        output_name = next(name for name in (*state["outputs"], *fallback_names) if name in ranks)
        # Dynamic quantisation computes its scale from the whole batch, so a vector would depend on
        # the other windows in it.
        supports_batching = b"DynamicQuantize" not in graph_path.read_bytes()
        return _EncoderSession(
            session, output_name, state["pooling"], self.tokenizer, supports_batching, max_tokens
        )

    def _split_into_windows(
        self,
        session: _EncoderSession,
        texts: Sequence[str],
        window_size: int,
        max_windows: int,
        skip_over: int | None,
        prefix: str,
    ) -> list[Window]:
        """Return the windows of all texts, each with the special tokens and `prefix`."""
        inputs = [prefix.strip(), *texts]
        if self.state["lowercase"]:
            inputs = [text.lower() for text in inputs]
        prompt, *encodings = session.tokenizer.encode_batch(inputs, add_special_tokens=False)
        leading_ids, trailing_ids = session.get_special_tokens()
        leading_ids += prompt.ids
        window_size = min(window_size, session.max_tokens - len(leading_ids) - len(trailing_ids))
        if window_size < 1:
            raise TextmillError(
                f"prefix has {len(prompt.ids)} tokens, which leaves none for the text: the encoder "
                f"'{self.state['name']}' takes {session.max_tokens} in all. Use a shorter prefix."
            )
        windows = []
        for row, encoding in enumerate(encodings):
            token_ids = encoding.ids
            is_too_long = skip_over is not None and len(token_ids) > skip_over
            if is_too_long or not (token_ids or leading_ids or trailing_ids):
                continue
            window_count = min(max(-(-len(token_ids) // window_size), 1), max_windows)
            last_start = max(len(token_ids) - window_size, 0)
            for start in np.linspace(0, last_start, window_count).astype(int):
                window_ids = token_ids[start : start + window_size]
                windows.append((row, [*leading_ids, *window_ids, *trailing_ids]))
        return windows

    def encode_texts(
        self,
        texts: Sequence[str],
        layer_count: int | None,
        window_size: int,
        max_windows: int,
        skip_over: int | None,
        worker_count: int = 1,
        prefix: str | None = None,
    ) -> Array:
        """Return one vector per text: the mean over at most `max_windows` evenly spaced windows.

        `layer_count` truncates the encoder. `window_size` is in tokens. A text with more than
        `skip_over` tokens gets a zero vector. `prefix` overrides the encoder's own prompt.
        """
        session = self._get_session(layer_count)
        if prefix is None:
            prefix = self.state["prefix"]
        windows = self._split_into_windows(
            session, texts, window_size, max_windows, skip_over, prefix
        )
        # A dummy row determines the vector size even if every text is skipped.
        batches = [[(len(texts), [0])], *session.split_into_batches(windows)]
        batch_vectors = map_on_threads(_EncoderSession.encode_batch, session, batches, worker_count)
        vectors = np.concatenate(list(batch_vectors))
        rows = np.array([row for batch in batches for row, _ in batch])
        sums = np.zeros((len(texts) + 1, vectors.shape[1]), np.float32)
        np.add.at(sums, rows, vectors)
        return (sums / np.bincount(rows).clip(1)[:, None])[:-1]
