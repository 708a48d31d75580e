"""Available memory, the memory check before training, and allocator tuning for workers."""

import ctypes
import sys
from collections.abc import Mapping
from pathlib import Path

from textmill.core.errors import TextmillError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # `mallopt` parameters, from glibc's malloc.h


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate, within any cgroup limit."""
    import psutil

    available_bytes = int(psutil.virtual_memory().available)
    limit_path = Path("/sys/fs/cgroup/memory.max")
    if limit_path.is_file() and (limit := limit_path.read_text().strip()).isdigit():
        available_bytes = min(available_bytes, int(limit) - psutil.Process().memory_info().rss)
    return available_bytes


def compute_max_copies(bytes_by_block: Mapping[str, int]) -> int:
    """Return how many copies of the blocks fit in half of the available memory, at least 1.

    Raise TextmillError if one copy exceeds all of the available memory.
    """
    required_bytes, available_bytes = sum(bytes_by_block.values()), get_available_memory()
    if required_bytes > available_bytes:
        largest_block = max(bytes_by_block, key=bytes_by_block.__getitem__)
        raise TextmillError(
            f"Training needs about {required_bytes / 1e9:.1f} GB, and "
            f"{available_bytes / 1e9:.1f} GB are free. Leave out the largest block "
            f"(-S 'select.drop=[{largest_block}]'), or train on fewer rows."
        )
    return max(1, available_bytes // 2 // max(required_bytes, 1))


def configure_allocator() -> None:
    """Make glibc retain freed memory. Call it only in a process that textmill owns.

    By default glibc returns freed arrays to the kernel, and the resulting page faults cost about
    5% of extraction time.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)
