"""The labelling session: selects each tab's texts, and refits a model on a background thread."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Literal

from textmill.analysis.active_learning import ActiveLearner, LabellingMetrics
from textmill.analysis.context import StudyContext
from textmill.analysis.label_store import LabelStore, Snapshot, get_class_names
from textmill.core.archive import State
from textmill.core.lazy import np
from textmill.corpus.journal import ClientEvent
from textmill.corpus.manual_labels import is_held_out_key
from textmill.measures.resampling import compute_wilson_interval
from textmill.runtime.process import limit_blas_threads
from textmill.tasks.base import Label, make_label_key

Queue = Literal["unlabelled", "review", "skipped"]
_QUERY_COUNT, _RANKED_CLASS_COUNT = 40, 9
_MIN_ROWS_TO_SCORE, _MIN_ROWS_TO_COMPARE = 10, 40
_MIN_USEFUL_GAIN = 0.03
_MAX_UNSCORED_VERSIONS = 10
_RESERVATION_SECONDS = 150  # a browser lets a background tab poll once a minute


class LabellingSession:
    """The server-side state of `textmill label`. It is thread-safe, for any number of tabs."""

    def __init__(self, store: LabelStore) -> None:
        self._store, self._condition = store, threading.Condition()
        self._reservations: dict[str, tuple[float, Sequence[str]]] = {}  # expiry and keys, by tab
        self._learner = ActiveLearner(
            StudyContext.from_run(store.snapshot.run), store.state.skipped
        )
        self._ranking = self._learner.rank_queries(store.labels, store.state.skipped, _QUERY_COUNT)
        self._metrics: LabellingMetrics | None = None
        self._scored_version, self._model_error, self._is_closed = -1, "", False
        threading.Thread(target=self._run_training_loop, daemon=True).start()

    def save_events(self, events: Sequence[ClientEvent]) -> list[str]:
        """Return the keys of the texts with a conflict, as `LabelStore.save_events` does."""
        with self._condition:
            try:
                return self._store.save_events(events)
            finally:
                self._condition.notify()

    def close(self) -> None:
        """Signal the training thread to stop."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def _run_training_loop(self) -> None:
        store = self._store
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._is_closed or self._scored_version < store.version
                )
                if self._is_closed:
                    return
                version, snapshot = store.version, store.snapshot
                labels, skipped = dict(store.labels), set(store.state.skipped)
            try:
                with limit_blas_threads():
                    self._update_model(version, snapshot, labels, skipped)
            except Exception as error:  # labelling continues with the previous suggestions
                self._model_error = f"The model could not be updated: {error}"
                self._scored_version = version

    def _update_model(
        self, version: int, snapshot: Snapshot, labels: Mapping[str, Label], skipped: set[str]
    ) -> None:
        learner = self._learner
        is_stale = (
            learner.classes != snapshot.classes or learner.texts.keys() != snapshot.texts.keys()
        )
        is_sample = len(learner.keys) + len(skipped) < len(learner.texts)
        is_exhausted = is_sample and len(self._ranking.query_keys) < _QUERY_COUNT
        has_unlabelled = len(labels) + len(skipped) < len(learner.texts) - len(
            learner.held_out_keys
        )
        if is_stale or (is_exhausted and has_unlabelled):
            learner = ActiveLearner(StudyContext.from_run(snapshot.run), skipped, labels)
        ranking = learner.rank_queries(labels, skipped, _QUERY_COUNT)
        with self._condition:
            self._learner, self._ranking, self._model_error = learner, ranking, ""
            is_current = version == self._store.version
        # Suggestions have priority, but the score must not starve during fast labelling.
        if is_current or version - self._scored_version >= _MAX_UNSCORED_VERSIONS:
            self._metrics, self._scored_version = learner.compute_metrics(labels, ranking), version

    def reserve_texts(self, tab: str, keys: Sequence[str]) -> None:
        """Exclude `keys` from other tabs' queues, until the reservation of `tab` expires."""
        with self._condition:
            now = time.monotonic()
            self._reservations = {
                other_tab: reservation
                for other_tab, reservation in self._reservations.items()
                if reservation[0] > now
            } | {tab: (now + _RESERVATION_SECONDS, keys)}

    def select_texts(
        self, tab: str, count: int, queue: Queue, first_keys: Sequence[str] = ()
    ) -> list[State]:
        """Return `count` texts for `tab` to show: those of `first_keys`, then from `queue`."""
        with self._condition:
            self.reserve_texts(tab, [])
            texts = self._store.snapshot.texts
            queued_keys: Collection[str]
            if queue == "unlabelled":
                queued_keys = self._select_unlabelled_keys(count)
            elif queue == "review":
                queued_keys = self._list_review_keys()
            else:
                queued_keys = self._skipped_keys
            candidates = dict.fromkeys([*first_keys, *queued_keys])
            keys = list(islice((key for key in candidates if key in texts), count))
            self.reserve_texts(tab, keys)
            return [self._describe_text(key) for key in keys]

    def _select_unlabelled_keys(self, count: int) -> list[str]:
        learner, store = self._learner, self._store
        excluded = {*store.labels, *store.state.skipped}
        if self._scored_version < store.version:
            excluded |= learner.texts.keys() - store.snapshot.texts.keys()
        reserved = {key for _, keys in self._reservations.values() for key in keys}
        keys = learner.select_next_keys(self._ranking, excluded | reserved, count)
        return keys or learner.select_next_keys(self._ranking, excluded, count)

    @property
    def _skipped_keys(self) -> list[str]:
        return [key for key in self._store.state.skipped if key in self._store.snapshot.texts]

    @property
    def _label_issues(self) -> dict[str, str]:
        return self._metrics.label_issues if self._metrics else {}

    def _list_review_keys(self) -> list[str]:
        labels, state = self._store.labels, self._store.state
        return [
            key
            for key in self._label_issues
            if key in labels and key not in state.reviewed and key not in state.skipped
        ]

    def _describe_text(self, key: str) -> State:
        store = self._store
        label, classes = store.labels.get(key), store.snapshot.classes
        if label is None:
            ranked_classes = self._learner.rank_classes(key, self._ranking, _RANKED_CLASS_COUNT)
        else:  # the model was fitted on this label, so only the held-out prediction is informative
            ranked_classes = [self._label_issues[key]] if key in self._label_issues else []
        names = (
            name if name in classes else store.state.renames.get(make_label_key(name))
            for name in ranked_classes
        )
        return {
            "key": key,
            "text": store.snapshot.texts[key],
            "label": label,
            "is_held_out": is_held_out_key(key),
            "ranked": [name for name in dict.fromkeys(names) if name in classes],
        }

    def get_status(self) -> State:
        """Return the counts, classes and score that the page shows."""
        with self._condition:
            store = self._store
            labels = [label for key, label in store.labels.items() if key in store.snapshot.texts]
            counts = Counter(name for label in labels for name in get_class_names(label))
            return {
                "classes": [(name, counts[name]) for name in store.snapshot.classes],
                "shortcuts": store.get_shortcuts(),
                "is_multilabel": store.snapshot.is_multilabel,
                "labelled_count": len(labels),
                "text_count": len(store.snapshot.texts),
                "review_count": len(self._list_review_keys()),
                "skipped_count": len(self._skipped_keys),
                "is_model_current": self._scored_version == store.version,
                "model_error": self._model_error,
                "score": _describe_score(self._metrics),
            }


def _describe_score(metrics: LabellingMetrics | None) -> str:
    """Return sentences on the held-out accuracy, and on whether more labels would improve it."""
    if metrics is None:
        return "The score is being computed."
    row_count = len(metrics.is_correct)
    if row_count < _MIN_ROWS_TO_SCORE:
        return (
            f"No score yet: it takes {_MIN_ROWS_TO_SCORE} of the texts that are set aside, and "
            f"{row_count} have a label."
        )
    low, high = compute_wilson_interval(metrics.is_correct.sum(), np.array(row_count))
    score = (
        f"The first suggestion is right {metrics.is_correct.mean():.0%} of the time ({low:.0%} to "
        f"{high:.0%}), on {row_count:,} random texts."
    )
    gains = metrics.is_correct - metrics.half_data_accuracy
    gain, standard_error = gains.mean(), max(gains.std() / row_count**0.5, 1 / row_count)
    if row_count >= _MIN_ROWS_TO_COMPARE and gain > standard_error:
        return (
            f"{score} More labels still help: with half as many, it is {100 * gain:.0f} "
            "points worse."
        )
    if row_count >= _MIN_ROWS_TO_COMPARE and gain + 2 * standard_error < _MIN_USEFUL_GAIN:
        return f"{score} More labels now add little: half as many do as well."
    return f"{score} It is too early to tell whether more labels help."
