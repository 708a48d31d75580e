"""The journal of the labelling page: an append-only file of events next to the input file."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from textmill.core.errors import TextmillError
from textmill.core.files import add_filename_to_errors
from textmill.tasks.base import Label


class BaseEvent(msgspec.Struct, tag_field="event", kw_only=True, omit_defaults=True):
    """Tags and field names are stored in users' files. Legacy events have neither field below."""

    id: str = ""  # idempotency key, chosen by the client
    sequence: int = 0  # logical clock, which orders the events of several journals


class LabelEvent(BaseEvent, tag="label"):
    """`file_labels` and `sheet_labels` are the text's cells when the event was saved, or None if
    they are unknown. A cell with any other value was edited later."""

    key: str
    label: Label | None  # None removes the journal's label
    expected: Label | None = None  # the label that the client displayed
    file_labels: list[str] | None = None
    sheet_labels: list[str] | None = None


class SkipEvent(BaseEvent, tag="skip"):
    key: str


class AddClassEvent(BaseEvent, tag="add"):
    name: str
    description: str = ""


class RenameClassEvent(BaseEvent, tag="rename"):
    name: str
    to: str


class MergeClassEvent(BaseEvent, tag="merge"):
    name: str
    to: str


class DeleteClassEvent(BaseEvent, tag="delete"):
    name: str


class UndoEvent(BaseEvent, tag="undo"):
    target: str  # the id of the event to exclude from replay


class ShortcutsEvent(BaseEvent, tag="shortcuts"):
    names: list[str]  # the class of each number key, or "" for a free key


TextEvent = LabelEvent | SkipEvent
ClassEvent = AddClassEvent | RenameClassEvent | MergeClassEvent | DeleteClassEvent
ClientEvent = TextEvent | ClassEvent | UndoEvent
Event = ClientEvent | ShortcutsEvent


def read_events(paths: Iterable[Path]) -> list[Event]:
    """Return the events of the journals at `paths`, in the order in which they were saved."""
    events: list[Event] = []
    for path in paths:
        sequence = 0
        for event in _parse_journal(path):
            sequence = event.sequence = event.sequence or sequence
            events.append(event)
    return sorted(events, key=lambda event: event.sequence)


def _parse_journal(path: Path) -> Iterator[Event]:
    decoder = msgspec.json.Decoder(Event)
    for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            yield decoder.decode(line.removeprefix(BOM_UTF8).strip())
        except (msgspec.DecodeError, UnicodeError) as error:
            # An incomplete line is in progress or was interrupted. It was never acknowledged.
            if "truncated" not in str(error):
                raise TextmillError(
                    f"{path}, line {line_number}: {error}. Correct or remove the line."
                ) from None


def append_events(path: Path, events: Sequence[Event]) -> None:
    """Append `events` durably, or raise and leave the journal unchanged. Hold `lock_journal` if
    another process may write."""
    with add_filename_to_errors(path), path.open("a+b", buffering=0) as stream:
        original_size = stream.tell()
        stream.seek(max(original_size - 1, 0))
        separator = b"" if stream.read(1) in (b"", b"\n") else b"\n"
        pending = separator + msgspec.json.Encoder().encode_lines(events)
        try:
            while pending:
                pending = pending[stream.write(pending) :]
            os.fsync(stream.fileno())
        except OSError:
            stream.truncate(original_size)
            raise


@contextmanager
def lock_journal(path: Path) -> Iterator[None]:
    """Hold an exclusive lock across processes. The journal exists while it is locked, and is
    removed on release if it is empty, because its presence changes how `train` reads the input."""
    import fcntl

    while True:
        with path.open("ab") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            if os.fstat(stream.fileno()).st_nlink == 0:
                continue  # the previous holder removed this file
            try:
                yield
            finally:
                if path.exists() and not path.stat().st_size:
                    path.unlink()
            return
