"""Results go to standard output; notes and progress go to standard error."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textmill.core.errors import AmbiguousInputError

if TYPE_CHECKING:
    from textmill.core.result_table import ResultTable


def print_notes(*notes: str) -> None:
    """Print `notes` to standard error, with control characters replaced."""
    from textmill.reporting.tables import replace_control_characters

    for note in notes:
        print(replace_control_characters(note), file=sys.stderr)


def track_with_progress_bar(items: Iterable[Any], label: str, total: int | None) -> Iterable[Any]:
    """Return an iterable over `items` that draws a progress bar on standard error."""
    from rich.console import Console
    from rich.progress import track

    return track(
        items, label, total, console=Console(stderr=True), transient=True, auto_refresh=False
    )


def print_tables(tables: Sequence[ResultTable], name: str = "", out: Path | None = None) -> None:
    """Print `tables` and their summaries. With `out`, also write them there under `name`."""
    from textmill.reporting.directories import write_result_tables
    from textmill.reporting.tables import replace_control_characters, to_terminal

    summaries = [
        replace_control_characters(line) for table in tables for line in table.summary.splitlines()
    ]
    print(*(to_terminal(table) for table in tables if table.rows), *summaries, sep="\n")
    if out:
        print_notes(f"Wrote {', '.join(map(str, write_result_tables(out, name, tables)))}")


def can_prompt() -> bool:
    """Return whether standard input and standard error are both terminals."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def prompt_for_option(error: AmbiguousInputError) -> str | list[str]:
    """Ask the user to choose among `error.candidates`, and return the value for `error.option`.

    An empty response raises `error`.
    """
    allows_multiple = error.option in ("text", "label")
    names_by_number = {str(number): name for number, name in enumerate(error.candidates, 1)}
    menu = (
        f"  {number}. {name}: {error.candidates[name]}" for number, name in names_by_number.items()
    )
    print_notes(error.question, *menu)
    prompt = "Its number, or several: " if allows_multiple else "Its number: "
    while True:
        print(prompt, end="", file=sys.stderr, flush=True)
        if not (response := sys.stdin.readline()).strip():
            raise error
        numbers = response.replace(",", " ").split()
        if set(numbers) <= set(names_by_number) and (allows_multiple or len(numbers) == 1):
            names = [names_by_number[number] for number in numbers]
            arguments = (argument for name in names for argument in (f"--{error.option}", name))
            print_notes(f"Next time: {shlex.join(arguments)}")
            return names if allows_multiple else names[0]
