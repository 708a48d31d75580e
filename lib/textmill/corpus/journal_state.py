"""The labels and classes that result from replaying a journal's events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from msgspec.structs import replace

from textmill.corpus.journal import (
    AddClassEvent,
    DeleteClassEvent,
    Event,
    LabelEvent,
    MergeClassEvent,
    RenameClassEvent,
    ShortcutsEvent,
    SkipEvent,
    UndoEvent,
)
from textmill.corpus.renaming import DELETED, apply_renames
from textmill.tasks.base import Label, make_label_key


@dataclass
class JournalState:
    classes: dict[str, str] = field(default_factory=dict)  # descriptions by class name
    entries: dict[str, LabelEvent] = field(default_factory=dict)  # each text's last label event
    renames: dict[str, str] = field(default_factory=dict)  # by `label_key` of the previous name
    merged: set[str] = field(default_factory=set)  # the keys of `renames` that were merged
    skipped: dict[str, None] = field(default_factory=dict)  # text keys, oldest first
    reviewed: set[str] = field(default_factory=set)  # text keys whose label was kept or replaced
    shortcuts: list[str] = field(default_factory=list)

    @classmethod
    def from_events(cls, events: Sequence[Event], classes: Mapping[str, str] = {}) -> Self:
        """Return the state after `events`, without those that were undone."""
        state = cls(dict(classes))
        undone_ids = {event.target for event in events if isinstance(event, UndoEvent)}
        for event in events:
            if event.id not in undone_ids:
                state.apply_event(event)
        return state

    @property
    def labels(self) -> dict[str, Label]:
        """The journal's label for each text key."""
        return {key: entry.label for key, entry in self.entries.items() if entry.label is not None}

    def apply_event(self, event: Event) -> None:
        """An UndoEvent has no effect here: it needs a replay with `from_events`."""
        match event:
            case LabelEvent():
                self._set_label(event)
            case SkipEvent():
                self.skipped.pop(event.key, None)
                self.skipped[event.key] = None
            case ShortcutsEvent():
                self.shortcuts = event.names
            case AddClassEvent():
                self.classes.setdefault(event.name, event.description)
                self._release_name(event, event.name)
            case RenameClassEvent():
                self._replace_class(event.name, event.to, is_removed=False)
                if make_label_key(event.name) != make_label_key(event.to):
                    self._release_name(event, event.to)
            case MergeClassEvent():
                self._replace_class(event.name, event.to, is_removed=True)
                self.classes.setdefault(event.to, "")
            case DeleteClassEvent():
                self._replace_class(event.name, DELETED, is_removed=True)

    def _set_label(self, event: LabelEvent) -> None:
        self.skipped.pop(event.key, None)
        self.reviewed.discard(event.key)
        previous = self.entries.pop(event.key, None)
        if event.label is not None:
            self.entries[event.key] = event
            if event.expected is not None or (previous and not event.id):
                self.reviewed.add(event.key)

    def _release_name(self, event: Event, name: str) -> None:
        """Make `name` denote the new class. The server has checked that no cell uses it for
        another; it had not for events without an id."""
        key = make_label_key(name)
        if event.id and self.renames.get(key) != name:
            self.renames.pop(key, None)
        self.merged.discard(key)

    def _replace_class(self, name: str, new_class: str, is_removed: bool) -> None:
        key = make_label_key(name)
        replacements = {key: new_class}
        for text_key, label in self.labels.items():
            if (new_label := apply_renames(label, replacements)) == DELETED:
                del self.entries[text_key]
                self.reviewed.discard(text_key)
            elif new_label != label:
                self.entries[text_key] = replace(self.entries[text_key], label=new_label)
        previous_keys = {key} | {
            old for old, new in self.renames.items() if make_label_key(new) == key
        }
        self.renames |= {
            old: new_class
            for old in previous_keys
            if old not in self.renames or make_label_key(self.renames[old]) == key
        }
        if is_removed:
            self.merged |= previous_keys
            replacements = {key: DELETED}
        self.shortcuts = [
            replacements.get(make_label_key(class_name), class_name)
            for class_name in self.shortcuts
        ]
        self.classes = {
            replacements.get(make_label_key(class_name), class_name): description
            for class_name, description in self.classes.items()
        }
        self.classes.pop(DELETED, None)

    def rename_parents(self, parents: Mapping[str, str]) -> dict[str, str]:
        """Return `parents`, by `label_key` of the child, under the classes' current names. A
        merged class takes the parent of the class that it was merged into."""
        renamed_parents = {
            make_label_key(self.renames.get(child, child)): self.renames.get(
                make_label_key(parent), parent
            )
            for child, parent in parents.items()
            if child not in self.merged
        }
        return {
            child: parent
            for child, parent in renamed_parents.items()
            if parent != DELETED and make_label_key(parent) != child
        }
