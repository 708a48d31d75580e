"""User-facing exceptions, helpers that build their messages, and the top-level handler."""

import difflib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_MAX_LISTED_CANDIDATES = 20


class TextmillError(ValueError):
    """An error that the user can correct. The message gives the location, the cause and the fix."""


class AmbiguousInputError(TextmillError):
    """A file has several interpretations. Setting `option` to some of `candidates` selects one.

    `candidates` maps each value of the option to its description.
    """

    def __init__(self, question: str, option: str, candidates: Mapping[str, str], fix: str = ""):
        self.question, self.option, self.candidates = question, option, dict(candidates)
        lines = [f"  {name}: {description}" for name, description in self.candidates.items()]
        if len(lines) > _MAX_LISTED_CANDIDATES:
            remaining_names = list(candidates)[_MAX_LISTED_CANDIDATES:]
            lines[_MAX_LISTED_CANDIDATES:] = [f"  and {format_list(remaining_names)}"]
        super().__init__("\n".join([question, *lines, fix or f"Name it with --{option}."]))

    def __reduce__(self) -> tuple[Any, ...]:
        return TextmillError, self.args


def format_list(items: Iterable[object], limit: int = 60) -> str:
    """Return at most `limit` truncated items joined by commas, or "none" if there are none."""
    names = [str(item)[:60] for item in items]
    overflow = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(names[:limit]) or "none") + overflow


def make_unknown_name_error(
    kind: str, name: object, choices: Iterable[str], location: str = ""
) -> TextmillError:
    """Return the error for a `name` that is not in `choices`, suggesting the closest match.

    `kind` describes the name, such as "learner". `location` is its settings key or file.
    """
    valid_names = list(choices)
    matches = difflib.get_close_matches(str(name), valid_names, n=1)
    prefix = f"{location}: " if location else ""
    hint = f" Did you mean '{matches[0]}'?" if matches else ""
    return TextmillError(
        f"{prefix}unknown {kind} '{name}'.{hint} Choices: {format_list(valid_names)}."
    )


def make_missing_extra_error(purpose: str, extra: str) -> TextmillError:
    """Return the error for an optional dependency group that `purpose` requires."""
    return TextmillError(
        f"{purpose} needs the '{extra}' extra. In textmill's source directory, run: "
        f"pip install '.[{extra}]'"
    )


@contextmanager
def reported() -> Iterator[None]:
    """Run a command or stage, exiting with a message and status 2 on a user-facing error.

    Generated projects import this function, so its name must not change.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # regardless of the locale
    try:
        yield
    except BrokenPipeError:  # the consumer, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept.", file=sys.stderr)
        sys.exit(130)
    except (TextmillError, OSError, MemoryError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else str(error)
        if isinstance(error, OSError) and error.filename and error.strerror:
            cause = f"{error.filename}: {error.strerror}."
        print("Error:", re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", cause), file=sys.stderr)
        sys.exit(2)
