"""Temporary `.partial-*` files, and the removal of those whose writer was killed.

A writer holds an advisory lock on `.partial-ID.lock` while `.partial-ID.SUFFIX` exists. The kernel
releases the lock when the process ends, so a partial file with a free lock is abandoned. The lock
is a separate file because locks on SMB shares block writes through other descriptors.
"""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PARTIAL_STEM = re.compile(r"\.partial-[0-9a-f]{32}(?=\.|$)")
_MAX_RESCANNED_ENTRIES = 1000
_large_directories: set[Path] = set()  # scanned once per process, as the store writes often


@contextmanager
def create_partial_path(directory: Path, suffix: str) -> Iterator[Path]:
    """Yield an unused path in `directory`, and remove its file afterwards if it still exists."""
    remove_abandoned_files(directory)
    stem = f".partial-{uuid.uuid4().hex}"
    partial_path = directory / f"{stem}.data{suffix}"
    with hold_lock_file(directory / f"{stem}.lock"):
        try:
            yield partial_path
        finally:
            partial_path.unlink(missing_ok=True)


def remove_abandoned_files(directory: Path) -> None:
    """Remove the partial files in `directory` that no running process is writing."""
    if directory.absolute() in _large_directories:
        return
    with suppress(OSError):  # a directory may be writable and not readable
        names = os.listdir(directory)
        if len(names) > _MAX_RESCANNED_ENTRIES:
            _large_directories.add(directory.absolute())
        for match in filter(None, map(_PARTIAL_STEM.match, names)):
            with suppress(OSError), hold_lock_file(directory / f"{match[0]}.lock", blocking=False):
                (directory / match.string).unlink(missing_ok=True)


@contextmanager
def hold_lock_file(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Create and lock `path`, and remove it afterwards.

    Without `blocking`, raise OSError unless the lock was acquired. With it, wait for the lock, and
    proceed unlocked on a file system that has no locks.
    """
    while True:
        with path.open("ab") as stream:
            try:
                _lock_descriptor(stream.fileno(), blocking)
            except OSError:
                if not blocking:
                    raise
            if not os.fstat(stream.fileno()).st_nlink:
                continue  # the previous holder removed the file while this call waited
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
            return


def _lock_descriptor(descriptor: int, blocking: bool) -> None:
    try:
        import fcntl
    except ImportError:  # Windows
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK)) from None
    fcntl.flock(descriptor, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)
