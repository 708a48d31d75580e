"""Hidden states of an encoder's frozen layers, cached in half precision and memory-mapped."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from textmill.components.fingerprint import compute_digest, get_module_hash
from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.inference.predictors.windows import Window
from textmill.resources.conversion import build_runnable_graph, compute_graph_key
from textmill.resources.encoder import Encoder
from textmill.resources.onnx_graphs import open_session, run_encoder
from textmill.runtime.store import Store, get_size_limit
from textmill.runtime.threads import map_on_threads

_TOKENS_PER_ENTRY = 32_000
_MAX_STORE_FRACTION = 0.8  # of the store's size limit


class FrozenLayers:
    """Runs the frozen layers. Without a `store`, as in a loaded model, nothing is cached."""

    def __init__(self, encoder: Encoder, stripped_graph: State, store: Store | None = None) -> None:
        self.encoder, self.stripped_graph, self._store = encoder, stripped_graph, store or Store()
        self.key = ""
        if store:
            graph_key = compute_graph_key(encoder.checkpoint, stripped_graph)
            self.key = compute_digest(graph_key, get_module_hash(__name__))
        self._cached_states: dict[int, Array] = {}  # by window key
        self._cached_bytes = 0
        if store and not store.directory:
            # The store is disabled. A temporary one avoids running the layers in every epoch.
            self._temp_directory = tempfile.TemporaryDirectory()
            self._store = Store(Path(self._temp_directory.name))

    @cached_property
    def _session(self) -> Any:
        # Models of format 2 were trained on quantised layers, however inaccurate those were.
        float_fallback = self.stripped_graph.get("float_fallback", False)
        return open_session(
            build_runnable_graph(self.encoder.checkpoint, self.stripped_graph, float_fallback)
        )

    def compute_states(self, windows: Sequence[Window], workers: int) -> Iterator[Array]:
        """Return an iterator over each window's hidden states, tokens by dimensions."""
        if all(window.key in self._cached_states for window in windows):
            return map(self._compute_window_states, windows)
        self._session  # noqa: B018  # open the session once, before the threads start
        return map_on_threads(FrozenLayers._compute_window_states, self, windows, workers)

    def _compute_window_states(self, window: Window) -> Array:
        if (cached := self._cached_states.get(window.key)) is not None:
            return cached
        # The batch size is 1, because dynamic 8-bit quantisation takes its scale from the batch.
        states = run_encoder(self._session, window.ids[None], window.types[None])[0]
        return states.astype(np.float16)

    def find_missing_windows(self, windows: Sequence[Window]) -> list[Window]:
        """Return the distinct `windows` that are not in the store, and memory-map the others."""
        unmapped = {
            window.key: window for window in windows if window.key not in self._cached_states
        }
        for index_key in self._store.list_keys(f"{self.key}-windows-"):
            index = self._store.get_state(index_key)
            if index and not unmapped.keys().isdisjoint(index["keys"].tolist()):
                self._map_entry(index_key, index)
        return [window for key, window in unmapped.items() if key not in self._cached_states]

    def _map_entry(self, index_key: str, index: State) -> None:
        if (states := self._store.map_array(_get_states_key(index_key))) is not None:
            window_states = np.split(states, index["ends"][:-1])
            self._cached_states |= zip(index["keys"].tolist(), window_states, strict=True)
            self._cached_bytes += states.nbytes

    def store_states(self, windows: Sequence[Window], workers: int) -> Iterator[int]:
        """Compute and store missing states up to the size limit. Yield each batch's token count."""
        missing = self.find_missing_windows(windows) if self._store.directory else []
        batch_ids = np.cumsum([len(window.ids) for window in missing]) // _TOKENS_PER_ENTRY
        for _, pairs in groupby(zip(batch_ids, missing, strict=True), lambda pair: pair[0]):
            if self._cached_bytes >= _MAX_STORE_FRACTION * get_size_limit() * 1e9:
                return
            batch = [window for _, window in pairs]
            states = list(self.compute_states(batch, workers))
            index = {
                "keys": np.array([window.key for window in batch], np.uint64),
                "ends": np.cumsum(list(map(len, states))),
            }
            index_key = f"{self.key}-windows-{compute_digest(index['keys'].tolist())}"
            self._store.put_array(_get_states_key(index_key), np.concatenate(states))
            self._store.put_state(index_key, index)
            self._map_entry(index_key, index)
            yield int(index["ends"][-1])


def _get_states_key(index_key: str) -> str:
    """Return the store key of the array that the index at `index_key` describes."""
    return index_key.replace("-windows-", "-states-")
