"""A disk-backed buffer that makes a stream re-iterable."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import IO

_MAX_ITEMS_IN_MEMORY = 8


class Spool[T]:
    """Holds the first few items in memory, and pickles the rest to an anonymous temporary file."""

    def __init__(self, items: Iterable[T]) -> None:
        iterator = iter(items)
        self._in_memory_items = list(islice(iterator, _MAX_ITEMS_IN_MEMORY))
        self._offsets: list[int] = []
        for item in iterator:
            self._offsets.append(self._file.tell())
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __len__(self) -> int:
        return len(self._in_memory_items) + len(self._offsets)

    def __iter__(self) -> Iterator[T]:
        yield from self._in_memory_items
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
