"""Progress reporting. Bars are displayed only if an interface installs a display."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

ProgressDisplay = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_displays: list[ProgressDisplay] = []


def set_progress_display(display: ProgressDisplay) -> None:
    """Install `display`, which is called with the arguments of `track_progress`."""
    _displays[:] = [display]


def track_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Return `items`, wrapped in a progress bar if a display is installed and `label` is set."""
    return _displays[0](items, label, total) if _displays and label else items


def print_progress_message(message: str) -> None:
    """Print `message` to stderr, even in library use. It is for operations that take minutes."""
    print(message, file=sys.stderr, flush=True)
