"""Saves are compare-and-swap, idempotent and durable, across restarts and processes."""

import errno
import os
import random
from pathlib import Path

import pytest
from support import SUBJECTS, ingest_corpus, write_csv, write_unlabelled_pool
from textmill import TextmillError
from textmill.analysis import label_store
from textmill.analysis.label_store import LabelStore
from textmill.config.loading import load_config
from textmill.corpus.journal import (
    AddClassEvent,
    DeleteClassEvent,
    LabelEvent,
    MergeClassEvent,
    RenameClassEvent,
    SkipEvent,
    UndoEvent,
)
from textmill.corpus.manual_labels import compute_display_keys

DATASET = {"train": ["pool.csv"], "classes": "classes.csv"}
JOURNAL = Path("pool.csv.labels.jsonl")


def start_store():
    config = load_config({"dataset": DATASET, "recipe": "fast", "language": "en"})
    return LabelStore(lambda: config, JOURNAL)


def read_training_labels():
    corpus = ingest_corpus(DATASET)
    corpus = corpus.take(~corpus.is_class_name)
    pairs = zip(compute_display_keys(corpus.join_texts()), corpus["label"], strict=True)
    return {key: label for key, label in pairs if label is not None}


@pytest.fixture
def keys():
    return compute_display_keys(list(write_unlabelled_pool(12)))


class SimulatedKill(BaseException):
    pass


class Oracle:
    """A reference model of the store's labels. Labels are indices into `names`."""

    def __init__(self):
        self.names, self.histories = list(SUBJECTS), {}

    def get_labels(self):
        return {
            key: self.names[history[-1][1]] for key, history in self.histories.items() if history
        }

    def apply_event(self, event):
        """Return whether the store must report a conflict."""
        if isinstance(event, RenameClassEvent):
            self.names[self.names.index(event.name)] = event.to
        elif isinstance(event, LabelEvent):
            if self.get_labels().get(event.key) not in (event.expected, event.label):
                return True
            entry = event.id, self.names.index(event.label)
            self.histories.setdefault(event.key, []).append(entry)
        elif isinstance(event, UndoEvent):
            histories = [
                history
                for history in self.histories.values()
                if history and history[-1][0] == event.target
            ]
            if not histories:
                return True
            histories[0].pop()
        return False


@pytest.mark.parametrize("seed", range(2))
def test_random_saves_retries_and_kills_leave_exactly_the_acknowledged_labels(
    keys, seed, monkeypatch
):
    generator, oracle, stores = random.Random(seed), Oracle(), [start_store(), start_store()]
    tab_labels, label_ids, past_requests, outcomes = [{}, {}, {}], [], [], set()
    append_events = label_store.append_events

    def append_and_crash(path, events):
        """Simulate a kill after a random number of bytes, from none to all, is written."""
        start = path.stat().st_size
        append_events(path, events)
        end = path.stat().st_size
        os.truncate(path, generator.choice([start, end - 1, end, generator.randint(start, end)]))
        raise SimulatedKill

    for step in range(100):
        tab, server, draw = generator.randrange(3), generator.randrange(2), generator.random()
        if draw < 0.1:
            events = [RenameClassEvent(generator.choice(oracle.names), f"náme {step}")]
        elif draw < 0.35 and label_ids:
            events = [UndoEvent(generator.choice(label_ids[-4:]))]
        elif draw < 0.4:
            events = [SkipEvent(generator.choice(keys))]
        else:
            events = [
                LabelEvent(key, generator.choice(oracle.names), tab_labels[tab].get(key))
                for key in generator.sample(keys, generator.randint(1, 3))
            ]
        for index, event in enumerate(events):
            event.id = f"{step}.{index}"

        if generator.random() < 0.2:
            with monkeypatch.context() as patch, pytest.raises(SimulatedKill):
                patch.setattr(label_store, "append_events", append_and_crash)
                stores[server].save_events(events)
            stores[server] = start_store()
            server = generator.randrange(2)  # the retry may reach the other server
        conflicts = stores[server].save_events(events)
        saved_events = [event for event in events if not oracle.apply_event(event)]
        assert len(conflicts) == len(events) - len(saved_events)
        outcomes.add((type(events[0]), bool(conflicts)))
        label_ids += [event.id for event in saved_events if isinstance(event, LabelEvent)]
        past_requests.append(saved_events)
        if generator.random() < 0.3:  # a delayed duplicate of any earlier request
            assert stores[server].save_events(generator.choice(past_requests)) == []
        assert stores[server].labels == oracle.get_labels()
        tab_labels[tab] = oracle.get_labels()

    assert {(LabelEvent, True), (UndoEvent, True), (UndoEvent, False)} <= outcomes
    assert read_training_labels() == start_store().labels == oracle.get_labels() != {}
    assert start_store().get_shortcuts() == oracle.names


def test_a_second_server_leaves_the_first_able_to_save_and_no_empty_journal(keys):
    first_store = start_store()
    start_store()
    assert not JOURNAL.exists()
    assert first_store.save_events([LabelEvent(keys[0], "food", id="a")]) == []
    assert read_training_labels() == {keys[0]: "food"}


def test_a_cell_edited_while_the_server_runs_causes_a_conflict():
    texts = list(write_unlabelled_pool(12))
    (key,), store = compute_display_keys(texts[:1]), start_store()
    write_csv(
        "pool.csv", [{"body": text, "label": "food" if text == texts[0] else ""} for text in texts]
    )
    assert store.save_events([LabelEvent(key, "weather", id="a")]) == [key]
    assert store.save_events([LabelEvent(key, "weather", "food", id="b")]) == []
    assert read_training_labels() == {key: "weather"}

    store.save_events([RenameClassEvent("food", "meals", id="c")])
    with pytest.raises(TextmillError, match="'food' stands for the class 'meals'"):
        store.save_events([AddClassEvent("food", id="d")])


def test_a_failed_write_saves_nothing_and_can_be_retried(keys, monkeypatch):
    store = start_store()
    store.save_events([LabelEvent(keys[0], "food", id="a")])
    expected, events = JOURNAL.read_bytes(), [LabelEvent(keys[1], "food", id="b")]

    def fail_fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="labels.jsonl"):
        patch.setattr(os, "fsync", fail_fsync)
        store.save_events(events)
    assert JOURNAL.read_bytes() == expected
    store.save_events(events)
    assert read_training_labels() == {keys[0]: "food", keys[1]: "food"}


def test_shortcuts_persist_across_class_changes_and_restarts(keys):
    store = start_store()
    for event, expected in [
        (AddClassEvent("aaa", id="1"), ["animals", "food", "weather", "aaa"]),
        (RenameClassEvent("animals", "zoo", id="2"), ["zoo", "food", "weather", "aaa"]),
        (DeleteClassEvent("food", id="3"), ["zoo", "", "weather", "aaa"]),
        (UndoEvent("3", id="4"), ["zoo", "food", "weather", "aaa"]),
        (MergeClassEvent("zoo", "aaa", id="5"), ["", "food", "weather", "aaa"]),
        (AddClassEvent("sport", id="6"), ["sport", "food", "weather", "aaa"]),
    ]:
        store.save_events([event])
        assert store.get_shortcuts() == start_store().get_shortcuts() == expected


def test_deletions_and_merges_reach_training_and_can_be_undone(keys):
    store = start_store()
    original = {keys[0]: "animals", keys[1]: "food"}
    store.save_events([LabelEvent(key, label, id=key) for key, label in original.items()])
    store.save_events([MergeClassEvent("animals", "food", id="merge")])
    assert read_training_labels() == {keys[0]: "food", keys[1]: "food"}
    with pytest.raises(TextmillError, match="two classes"):
        store.save_events([DeleteClassEvent("food", id="last")])
    store.save_events([UndoEvent("merge", id="undo merge")])
    store.save_events([DeleteClassEvent("food", id="delete")])
    assert read_training_labels() == {keys[0]: "animals"}
    assert set(ingest_corpus(DATASET)["label"]) == {"animals", "weather", None}
    store.save_events([UndoEvent("delete", id="undo delete")])
    assert read_training_labels() == store.labels == original


def test_an_added_class_is_undone_only_while_it_has_no_label(keys):
    store = start_store()
    store.save_events([AddClassEvent("fod", id="add")])
    store.save_events([LabelEvent(keys[0], "fod", id="label")])
    with pytest.raises(TextmillError, match="Delete or merge"):
        store.save_events([UndoEvent("add", id="a")])
    store.save_events([UndoEvent("label", id="b")])
    store.save_events([UndoEvent("add", id="c")])
    assert start_store().snapshot.classes == list(SUBJECTS)


def test_an_event_after_which_the_input_is_unreadable_is_not_saved(keys):
    store = start_store()
    store.save_events([RenameClassEvent("animals", "1", id="a")])
    with pytest.raises(TextmillError, match="says nothing"):
        store.save_events([RenameClassEvent("food", "2", id="b")])
    store.save_events([LabelEvent(keys[0], "food", id="c")])
    assert read_training_labels() == {keys[0]: "food"}
