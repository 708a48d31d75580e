"""Selects the classes that a comparison scores when its entries' classes differ."""

import copy
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from textmill.core.errors import format_list
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.inference.persistence import Model
from textmill.tasks.base import Label, Task, make_label_key

# A model with the test rows as its schema reads them, or a predicted label for each row.
type Entry = tuple[Model, Corpus] | Array

_MAX_LISTED_CLASSES = 10


def rename_classes(task: Task, renames: Mapping[str, str]) -> Task:
    """Return a copy of `task` with its classes' new names. Merged classes occur once."""
    renamed_task = copy.copy(task)
    renamed_task.rename_classes([renames.get(make_label_key(name), name) for name in task.classes])
    renamed_task.classes = list(dict.fromkeys(renamed_task.classes))
    return renamed_task


@dataclass
class ClassChanges:
    """The class changes that the user declares, by class key.

    `declared` are the classes in a classes file. If they include all of the last entry's classes,
    every other class is retired.
    """

    renames: Mapping[str, str] = field(default_factory=dict)
    retired: Set[str] = frozenset()
    declared: Set[str] = frozenset()


@dataclass
class ComparedClasses:
    """The classes of a comparison, as sets of keys. `names` maps each key to its class name."""

    names: dict[str, str]
    renames: Mapping[str, str]
    scored: set[str]
    retired: set[str]
    added_by_entry: dict[str, set[str]]  # classes that the first entry lacks
    lost_by_entry: dict[str, set[str]]  # scored classes that a model lacks

    @classmethod
    def from_entries(
        cls, entries: Mapping[str, Entry], gold_labels: Array, task: Task, changes: ClassChanges
    ) -> ComparedClasses:
        """Return the classes to score: the first entry's, without the retired ones."""
        names: dict[str, str] = {}

        def get_keys(class_names: Iterable[str]) -> set[str]:
            new_names = [changes.renames.get(make_label_key(name), name) for name in class_names]
            names.update(zip(map(make_label_key, new_names), new_names, strict=True))
            return set(map(make_label_key, new_names))

        gold_keys = get_keys(task.iter_class_names(set(gold_labels)))
        keys_by_entry = {
            name: get_keys(
                entry[0].task.classes
                if isinstance(entry, tuple)
                else task.iter_class_names(set(entry))
            )
            for name, entry in entries.items()
        }
        model_names = [name for name, entry in entries.items() if isinstance(entry, tuple)]
        first_name, *_, last_name = entries
        first_keys = keys_by_entry[first_name]
        if first_name not in model_names:
            # A file does not show the classes that its model has but never predicted.
            first_keys = first_keys.union(*(keys_by_entry[name] for name in model_names))
            if not model_names:
                first_keys |= gold_keys
        retired = first_keys & changes.retired
        if changes.declared and changes.declared >= keys_by_entry[last_name]:
            retired |= first_keys - changes.declared
        scored = first_keys - retired
        return cls(
            names,
            changes.renames,
            scored,
            retired,
            {name: keys_by_entry[name] - first_keys for name in model_names},
            {
                name: scored - keys_by_entry[name] if name in model_names else set()
                for name in entries
            },
        )

    def format_notes(self) -> list[str]:
        """Return sentences that name the added, lost and retired classes."""
        notes = [
            f"{name} has classes that the first entry lacks: {self._format_names(keys)}. They are "
            "not scored."
            for name, keys in self.added_by_entry.items()
            if keys
        ]
        notes += [
            f"{name} lacks classes of the first entry: {self._format_names(keys)}. Their rows "
            "count as its errors. If a class was renamed or retired, say so with --classes."
            for name, keys in self.lost_by_entry.items()
            if keys
        ]
        if self.retired:
            notes.append(f"Retired classes are not scored: {self._format_names(self.retired)}.")
        return notes

    def select_rows(
        self, labels: Array, is_candidate: Array, task: Task
    ) -> tuple[Array, list[str]]:
        """Return the mask `is_candidate` without the rows whose labels are all unscored, and notes
        that count the excluded rows."""
        keys_by_label = {
            label: set(map(make_label_key, task.iter_class_names([label])))
            for label in set(labels[is_candidate])
        }
        unscored = {label: keys for label, keys in keys_by_label.items() if not keys & self.scored}
        added = set[str]().union(*self.added_by_entry.values())
        unknown = set[str]().union(*unscored.values()) - self.retired - added
        is_selected, notes = is_candidate.copy(), []
        for class_keys, description in (
            (added, "new classes"),
            (self.retired, "retired classes"),
            (unknown, f"classes that no model has: {self._format_names(unknown)}"),
        ):
            excluded = {label for label, keys in unscored.items() if keys & class_keys}
            is_excluded = is_selected & np.array([label in excluded for label in labels])
            if is_excluded.any():
                notes.append(f"Left out {is_excluded.sum():,} rows of {description}.")
                is_selected &= ~is_excluded
        return is_selected, notes

    def build_task(self, task: Task, labels: Iterable[Label]) -> Task:
        """Return a copy of `task` under the new names that can encode `labels`, and whose measures
        ignore the classes that are not scored."""
        task = rename_classes(task, self.renames).with_unseen_classes(labels)
        task.ignored_classes = tuple(
            index
            for index, name in enumerate(task.classes)
            if make_label_key(name) not in self.scored
        )
        return task

    def _format_names(self, keys: Iterable[str]) -> str:
        return format_list([repr(self.names[key]) for key in sorted(keys)], _MAX_LISTED_CLASSES)
