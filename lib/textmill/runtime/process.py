"""Process-wide state: ownership of the process, signal handlers, fork safety and BLAS threads."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

from textmill.components.registry import COMPONENTS

_process_ownership = threading.Event()


def take_process_ownership() -> None:
    """Apply process-wide settings and permit forking. Only the CLI and DVC stages call this."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads would busy-wait
    gc.set_threshold(200_000)  # imports and rows create many objects and few reference cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    _process_ownership.set()


@contextmanager
def block_interrupts() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends, so that related files stay consistent.

    It has no effect unless textmill owns the process.
    """
    received_signals: list[int] = []

    def record_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)

    signal_numbers = (signal.SIGINT, signal.SIGTERM) if _process_ownership.is_set() else ()
    previous_handlers = {number: signal.signal(number, record_signal) for number in signal_numbers}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received_signals:
        raise KeyboardInterrupt


def can_fork() -> bool:
    """Return whether forking is safe.

    A fork copies locks in their current state. No library thread is known to hold one only if
    textmill owns the process and no user code is loaded.
    """
    return (
        sys.platform == "linux"
        and _process_ownership.is_set()
        and threading.active_count() == 1
        and multiprocessing.parent_process() is None
        and all(component.is_built_in for component in COMPONENTS.values())
    )


@lru_cache(maxsize=1)
def _get_blas_controller(module_count: int) -> Any:
    """The library scan takes milliseconds, so it is repeated only if `module_count` changes."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Return a context with one BLAS thread, so that workers do not oversubscribe the cores."""
    return _get_blas_controller(len(sys.modules)).limit(limits=1)
