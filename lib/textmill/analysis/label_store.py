"""The current label of each text, and compare-and-swap writes to the journal.

Every write holds the journal's lock and first reads what other processes and the user's editor
have changed. An event whose id is in the journal is not written again, so a retry is safe.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from textmill.analysis.active_learning import TrainingTexts
from textmill.config.loading import Config
from textmill.config.run import Run
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.corpus.datasets import DataSet
from textmill.corpus.journal import (
    AddClassEvent,
    ClassEvent,
    ClientEvent,
    DeleteClassEvent,
    Event,
    LabelEvent,
    MergeClassEvent,
    RenameClassEvent,
    ShortcutsEvent,
    SkipEvent,
    TextEvent,
    UndoEvent,
    append_events,
    lock_journal,
    read_events,
)
from textmill.corpus.journal_state import JournalState
from textmill.corpus.manual_labels import load_class_descriptions
from textmill.corpus.precedence import (
    FILE_LABEL,
    SHEET_LABEL,
    get_optional_strings,
    normalise_label,
)
from textmill.corpus.renaming import DELETED
from textmill.tasks.base import LABEL_SEPARATOR, Label, make_label_key
from textmill.training.graph import DIVIDE

_SHORTCUT_COUNT = 9
_MIN_CLASS_COUNT = 2
_FileSignature = tuple[Path, int, int, int, int]


def get_class_names(label: Label) -> tuple[str, ...]:
    """Return the classes in `label`."""
    return (label,) if isinstance(label, str) else label


@dataclass
class Snapshot:
    """The input as `train` reads it. Mappings are by text key."""

    run: Run
    texts: dict[str, str]
    labels: dict[str, Label]
    classes: list[str]
    parents: list[str]
    is_multilabel: bool
    file_cells: dict[str, list[str]]
    sheet_cells: dict[str, list[str]] | None  # None if there is no sheet

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Return the snapshot of `run`, whose input is read now."""
        dataset = run.get_output(DIVIDE)
        texts, task = TrainingTexts.from_dataset(dataset), dataset.encoded_labels.task
        corpus = dataset.corpus.take(texts.rows)

        def collect_cells(column: str) -> dict[str, list[str]]:
            cells: dict[str, list[str]] = {}
            pairs = dict.fromkeys(
                zip(texts.keys, get_optional_strings(corpus, column), strict=True)
            )
            for key, cell in pairs:
                if cell:
                    cells.setdefault(key, []).append(cell)
            return cells

        return cls(
            run,
            texts.texts,
            texts.labels,
            list(task.classes),
            list(dataset.schema.parents.values()),
            not task.exclusive,
            collect_cells(FILE_LABEL),
            collect_cells(SHEET_LABEL) if SHEET_LABEL in corpus else None,
        )


def _compute_signatures(paths: Iterable[Path]) -> list[_FileSignature]:
    """Return a value that changes when a file does. It only triggers a reload."""
    signatures = []
    for path in paths:
        class_directories = filter(Path.is_dir, path.iterdir()) if path.is_dir() else ()
        for child in (path, *class_directories):
            status = child.stat()
            if status.st_size or child.is_dir():
                times = status.st_mtime_ns, status.st_ctime_ns
                signatures.append((child, status.st_ino, status.st_size, *times))
    return signatures


def _list_inputs(dataset: DataSet) -> list[Path]:
    files = chain.from_iterable(
        map(
            dataset.resolve_source_paths,
            chain.from_iterable(dataset.list_files_by_split().values()),
        )
    )
    journals = dataset.find_journals()
    return [*files, *(path for path in dataset.list_label_files() if path not in journals)]


class LabelStore:
    """The labels of a data set, synchronised with its journal. It is not thread-safe.

    `version` increases with every change of labels, classes or texts.
    """

    def __init__(self, load_config: Callable[[], Config], journal_path: Path) -> None:
        self._load_config, self._journal_path = load_config, journal_path
        self._dataset = load_config().dataset
        self._input_signatures: list[_FileSignature] | None = None  # None forces a reload
        self._journal_signatures: list[_FileSignature] = []
        self.version = 0
        self.save_events([])

    def save_events(self, events: Sequence[ClientEvent]) -> list[str]:
        """Write `events` durably, and return the keys of the texts whose event was not written
        because their label is not the expected one. Raises, without writing, if one is invalid."""
        with lock_journal(self._journal_path):
            self._read_changes()
            new_events = [event for event in events if event.id not in self._events_by_id]
            self._check_batch(new_events)
            accepted_events: list[Event] = []
            conflicting_keys = []
            for event in new_events:
                if key := self._find_conflict(event):
                    conflicting_keys.append(key)
                else:
                    accepted_events.append(self._prepare_event(event))
            if accepted_events and (shortcuts := self.get_shortcuts()) != self.state.shortcuts:
                accepted_events.insert(0, ShortcutsEvent(shortcuts))
            if events:  # also for a retry, whose first attempt may have crashed before fsync
                self._append_events(accepted_events)
        return conflicting_keys

    def get_shortcuts(self) -> list[str]:
        """Return the class of each number key, or none if there are more classes than keys. The
        journal stores the list, so that a class keeps its key."""
        classes = self.snapshot.classes
        if len(classes) > _SHORTCUT_COUNT:
            return []
        names_by_key = {make_label_key(name): name for name in classes}
        shortcuts = [names_by_key.pop(make_label_key(name), "") for name in self.state.shortcuts]
        unassigned = iter(names_by_key.values())
        return [*(name or next(unassigned, "") for name in shortcuts), *unassigned]

    def _read_changes(self) -> None:
        input_signatures = _compute_signatures(_list_inputs(self._dataset))
        journals = self._dataset.find_journals()
        journal_signatures = _compute_signatures(journals)
        if input_signatures != self._input_signatures:
            self._reload_snapshot()
        elif journal_signatures != self._journal_signatures:
            events, known_count = read_events(journals), len(self._events)
            if events[:known_count] == self._events:
                self._apply_events(events[known_count:])
            else:
                self._reload_snapshot()
        self._journal_signatures = journal_signatures

    def _reload_snapshot(self) -> None:
        """Read the input and journals as `train` does, so that the two cannot disagree."""
        self._input_signatures = None  # until this succeeds
        input_signatures = _compute_signatures(_list_inputs(self._dataset))
        self.snapshot = Snapshot.from_run(Run(self._load_config()))
        self._events = read_events(self._dataset.find_journals())
        self._events_by_id = {event.id: event for event in self._events if event.id}
        self._replay_events()
        # A single-label task reads the empty set as unlabelled.
        empty_sets = {key: label for key, label in self.state.labels.items() if label == ()}
        self.labels = empty_sets | self.snapshot.labels
        self._replaced_labels: dict[str, Label | None] = {}  # by event id, since the snapshot
        self._input_signatures = input_signatures
        self.version += 1

    def _replay_events(self) -> None:
        self.state = JournalState.from_events(self._events, load_class_descriptions(self._dataset))

    def _append_events(self, events: Sequence[Event]) -> None:
        last_sequence = self._events[-1].sequence if self._events else 0
        events = [
            replace(event, sequence=sequence)
            for sequence, event in enumerate(events, last_sequence + 1)
        ]
        original_size = self._journal_path.stat().st_size
        append_events(self._journal_path, events)
        try:
            self._apply_events(events)
        except TextmillError:  # with these events, neither the page nor `train` can read the input
            os.truncate(self._journal_path, original_size)
            raise
        self._journal_signatures = _compute_signatures(self._dataset.find_journals())

    def _apply_events(self, events: Sequence[Event]) -> None:
        """Update the labels in memory where that is exact, and otherwise reload them."""
        for event in events:
            target = self._events_by_id.get(event.target) if isinstance(event, UndoEvent) else None
            if isinstance(event, LabelEvent) and event.id and event.label is not None:
                self._replaced_labels[event.id] = self.labels.get(event.key)
                self.labels[event.key] = event.label
            elif isinstance(target, LabelEvent) and target.id in self._replaced_labels:
                self.labels.pop(target.key)
                if (previous_label := self._replaced_labels.pop(target.id)) is not None:
                    self.labels[target.key] = previous_label
            elif not isinstance(target or event, SkipEvent | ShortcutsEvent):
                self._reload_snapshot()
                return
            self._events.append(event)
            if event.id:
                self._events_by_id[event.id] = event
            self.state.apply_event(event)
            self.version += 1
        if any(isinstance(event, UndoEvent) for event in events):
            self._replay_events()

    def _get_target(self, event: ClientEvent) -> Event:
        """Return the event that `event` undoes, or `event` itself."""
        if not isinstance(event, UndoEvent):
            return event
        if event.target not in self._events_by_id:
            raise TextmillError("This step cannot be undone: it is not in the journal.")
        return self._events_by_id[event.target]

    def _check_batch(self, events: Sequence[ClientEvent]) -> None:
        """Events are checked against the state before the batch, so they must be independent."""
        event_ids = {event.id for event in events}
        if "" in event_ids:
            raise TextmillError("An event has no id. Reload the page.")
        targets = list(map(self._get_target, events))
        keys = {target.key for target in targets if isinstance(target, TextEvent)}
        if len(events) > 1 and not len(events) == len(keys) == len(event_ids):
            raise TextmillError("A request holds one class event, or events of distinct texts.")

    def _find_conflict(self, event: ClientEvent) -> str | None:
        """Return the text's key if `event` would replace a label that its client has not seen."""
        target = self._get_target(event)
        if not isinstance(target, LabelEvent):
            return None
        if isinstance(event, UndoEvent):
            entry = self.state.entries.get(target.key)
            return None if entry and entry.id == target.id else target.key
        current_label = normalise_label(self.labels.get(target.key))
        is_safe = current_label in map(normalise_label, (target.expected, target.label))
        return None if is_safe else target.key

    def _prepare_event(self, event: ClientEvent) -> Event:
        """Check `event`, and return the event to write for it."""
        if isinstance(event, UndoEvent):
            return self._prepare_undo(event)
        if isinstance(event, ClassEvent):
            self._check_class_event(event)
        elif event.key not in self.snapshot.texts:
            raise TextmillError("This text is no longer in the file.")
        if not isinstance(event, LabelEvent):
            return event
        if event.label is None:
            raise TextmillError("A label event needs a label. Reload the page.")
        self._check_classes_exist(get_class_names(event.label))
        sheet_cells = self.snapshot.sheet_cells
        return replace(
            event,
            file_labels=self.snapshot.file_cells.get(event.key, []),
            sheet_labels=None if sheet_cells is None else sheet_cells.get(event.key, []),
        )

    def _prepare_undo(self, event: UndoEvent) -> Event:
        """Other tabs may have used an added or renamed class since, so those events are undone by
        their inverse, and not by exclusion from replay."""
        match target := self._get_target(event):
            case AddClassEvent():
                if any(target.name in get_class_names(label) for label in self.labels.values()):
                    raise TextmillError(
                        f"Texts are labelled '{target.name}' by now. Delete or merge it in Classes."
                    )
                return self._prepare_event(DeleteClassEvent(target.name, id=event.id))
            case RenameClassEvent():
                return self._prepare_event(RenameClassEvent(target.to, target.name, id=event.id))
            case MergeClassEvent() | DeleteClassEvent():
                later_names = [
                    later_event.name if isinstance(later_event, AddClassEvent) else later_event.to
                    for later_event in self._events[self._events.index(target) + 1 :]
                    if isinstance(later_event, AddClassEvent | RenameClassEvent)
                ]
                if make_label_key(target.name) in map(make_label_key, later_names):
                    raise TextmillError(
                        f"This cannot be undone: the name '{target.name}' has been used again."
                    )
            case UndoEvent():
                raise TextmillError("An undo cannot be undone.")
        return event

    def _check_classes_exist(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.snapshot.classes:
                if current_name := self.state.renames.get(make_label_key(name)):
                    raise TextmillError(f"The class '{name}' has become '{current_name}'.")
                raise make_unknown_name_error("class", name, self.snapshot.classes)

    def _check_class_event(self, event: ClassEvent) -> None:
        if isinstance(event, AddClassEvent):
            self._check_new_name(event.name, DELETED)
        elif isinstance(event, RenameClassEvent):
            self._check_classes_exist([event.name])
            self._check_new_name(event.to, event.name)
        elif isinstance(event, MergeClassEvent) and event.to == event.name:
            raise TextmillError(f"'{event.name}' cannot be merged into itself.")
        elif len(self.snapshot.classes) <= _MIN_CLASS_COUNT:
            raise TextmillError("A classifier needs two classes. Add another one first.")
        elif isinstance(event, MergeClassEvent):
            self._check_classes_exist([event.name, event.to])
        else:
            self._check_classes_exist([event.name])

    def _check_new_name(self, name: str, current_name: str) -> None:
        """`current_name` is that of the class to rename, or DELETED for a class to add."""
        key, snapshot = make_label_key(name), self.snapshot
        has_paths = any(LABEL_SEPARATOR in other_name for other_name in snapshot.classes)
        if (
            not name
            or name != " ".join(name.split())
            or (LABEL_SEPARATOR in name and not has_paths)
        ):
            raise TextmillError(
                f"A class needs a name, without '{LABEL_SEPARATOR}' or repeated spaces."
            )
        for other_name in (*snapshot.classes, *snapshot.parents):
            if make_label_key(other_name) == key and other_name != current_name:
                raise TextmillError(f"There is a class '{other_name}' already.")
        if (renamed_to := self.state.renames.get(key, current_name)) != current_name:
            cell_lists = chain(snapshot.file_cells.values(), (snapshot.sheet_cells or {}).values())
            if any(key in normalise_label(cell) for cell in set(chain.from_iterable(cell_lists))):
                status = f"the class '{renamed_to}'" if renamed_to else "a deleted class"
                raise TextmillError(
                    f"In your files, the label '{name}' stands for {status}. Choose another name."
                )
