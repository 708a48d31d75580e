"""The content-addressed store. It is only a cache: losing an entry changes no result."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from textmill.components.file_dependencies import (
    add_file_dependencies,
    are_files_unchanged,
    get_file_dependencies,
)
from textmill.components.fingerprint import is_user_code_key
from textmill.core.archive import CorruptArchiveError, State, read_archive, write_archive
from textmill.core.errors import TextmillError
from textmill.core.files import get_cache_directory, make_private_directory, replace_atomically
from textmill.core.lazy import Array, np

DEFAULT_SIZE_LIMIT_GB = 10.0


@dataclass(frozen=True)
class Store:
    """A disk cache with one file per key. Nothing is stored if the key or `directory` is None."""

    directory: Path | None = None

    @classmethod
    def open_default(cls) -> Store:
        """Return the store in the user's cache directory, which all projects share."""
        return cls(get_cache_directory("store").absolute())

    def get_state(self, key: str | None) -> State | None:
        """Return the entry, or None if it is absent or corrupt, or a file dependency changed."""
        if self.directory is None or key is None:
            return None
        try:
            state = read_archive(self.directory / key)
        except OSError, CorruptArchiveError:
            return None
        if is_user_code_key(key):
            if not are_files_unchanged(state["opened"]):
                return None
            add_file_dependencies(state["opened"])
            state = state["entry"]
        with suppress(OSError):
            os.utime(self.directory / key)  # pruning evicts the least recently used entries
        return state

    def put_state(self, key: str | None, state: State) -> None:
        """Store `state`, with the current file dependencies if `key` depends on user code."""
        if self.directory is None or key is None:
            return
        if is_user_code_key(key):
            state = {"opened": get_file_dependencies(), "entry": state}
        # A full disk, concurrent pruning or a plugin's unserialisable state must not fail the run.
        with suppress(OSError, TypeError):
            make_private_directory(self.directory)
            write_archive(self.directory / key, state)

    def put_array(self, key: str, array: Array) -> None:
        """Store `array` as an `.npy` file, for `map_array`."""
        if self.directory is None:
            return
        with suppress(OSError):
            make_private_directory(self.directory)
            path = self.directory / key
            with replace_atomically(path) as temp_path, temp_path.open("wb") as stream:
                np.save(stream, array, allow_pickle=False)

    def map_array(self, key: str) -> Array | None:
        """Return a read-only memory map of an array, or None. It remains valid after pruning."""
        if self.directory is not None:
            with suppress(OSError, ValueError, EOFError):
                os.utime(self.directory / key)
                return np.asarray(np.load(self.directory / key, mmap_mode="r"))
        return None

    def delete_entry(self, key: str | None) -> None:
        if self.directory is not None and key is not None:
            (self.directory / key).unlink(missing_ok=True)

    def get_or_compute(self, key: str | None, compute: Callable[[], State]) -> State:
        """Return the entry for `key`. On a cache miss, store and return `compute()`."""
        state = self.get_state(key)
        if state is None:
            state = compute()
            self.put_state(key, state)
        return state

    def list_keys(self, prefix: str) -> list[str]:
        """Return the sorted keys that start with `prefix`."""
        if self.directory is None:
            return []
        return sorted(path.name for path in self.directory.glob(f"{prefix}*"))

    def list_entries(self) -> list[tuple[float, int, Path]]:
        """Return each entry's time of last use, size in bytes and path, most recent first."""
        if self.directory is None:
            return []
        entries = []
        for path in self.directory.glob("*"):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        return sorted(entries, reverse=True)

    def prune_entries(self, gigabytes: float | None = None) -> int:
        """Evict the least recently used entries beyond `gigabytes`, and return the bytes freed.

        The default limit is `get_size_limit()`.
        """
        remaining_bytes = (get_size_limit() if gigabytes is None else gigabytes) * 1e9
        freed_bytes = 0
        for _, size, path in self.list_entries():
            remaining_bytes -= size
            if remaining_bytes < 0:
                with suppress(OSError):
                    path.unlink()
                    freed_bytes += size
        return freed_bytes


def get_size_limit() -> float:
    """Return the store's size limit in gigabytes: `$TEXTMILL_CACHE_GB`, or the default."""
    try:
        return float(os.environ.get("TEXTMILL_CACHE_GB") or DEFAULT_SIZE_LIMIT_GB)
    except ValueError:
        raise TextmillError(
            "TEXTMILL_CACHE_GB must be a number of gigabytes, such as 10."
        ) from None
