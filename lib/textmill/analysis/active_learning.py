"""Active learning: selects the texts to label next, and evaluates the labels collected so far."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, Self

from textmill.analysis.context import StudyContext
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import TRAIN
from textmill.corpus.manual_labels import (
    HELD_OUT_MODULUS,
    SHEET_COLUMNS,
    compute_display_keys,
    format_display_texts,
    is_held_out_key,
)
from textmill.learners.semi_supervised.mixture import estimate_class_probabilities
from textmill.learners.semi_supervised.query_strategy import select_queries
from textmill.tasks.base import Label
from textmill.tasks.multilabel import MultiLabel
from textmill.training.pseudo_labelling import build_embedding_space, compute_max_text_count
from textmill.training.splitting import SplitDataset

# A label is an issue if its probability is below this fraction of the top class's.
_LABEL_ISSUE_RATIO = 0.1
_MAX_HELD_OUT_FRACTION = 0.2  # of the sampled texts


@dataclass
class QueryRanking:
    """The active learner's class probabilities, and the texts that it selects for labelling."""

    probabilities: Array  # sampled texts by classes
    query_keys: list[str]  # by descending acquisition score


@dataclass
class LabellingMetrics:
    """Accuracy on the labelled held-out texts, and the training labels that may be wrong."""

    is_correct: Array  # 0 or 1 for each held-out text
    half_data_accuracy: Array  # the same, averaged over two models that each have half the labels
    label_issues: dict[str, str]  # a more probable class by text key, least plausible label first


@dataclass
class TrainingTexts:
    """The training rows that a person can label. Mappings are by text key."""

    rows: Array
    keys: list[str]  # one for each of `rows`
    texts: dict[str, str]
    labels: dict[str, Label]

    @classmethod
    def from_dataset(cls, dataset: SplitDataset) -> Self:
        """Return the labelled and unlabelled texts of `dataset`, without the class names."""
        corpus, encoded_labels = dataset.corpus, dataset.encoded_labels
        if not encoded_labels.is_class_name.any():
            raise TextmillError(
                "Every text has a label, or the labels are amounts: there is no class to suggest."
            )
        training_rows = corpus.find_split_rows(TRAIN)
        can_be_labelled = encoded_labels.is_example | encoded_labels.in_unlabelled_pool
        rows = training_rows[can_be_labelled[training_rows]]
        texts = format_display_texts(corpus.take(rows))
        keys, is_labelled = compute_display_keys(texts), encoded_labels.is_labelled[rows]
        labels = encoded_labels.task.decode_labels(encoded_labels.targets[rows[is_labelled]])
        labels_by_key = dict(zip(compress(keys, is_labelled), labels, strict=True))
        return cls(rows, keys, dict(zip(keys, texts, strict=True)), labels_by_key)


class ActiveLearner:
    """Embeds a sample of the training texts once, so that refitting on new labels is fast."""

    def __init__(
        self,
        context: StudyContext,
        skipped: Collection[str] = (),
        labels: Mapping[str, Label] | None = None,
    ) -> None:
        """`skipped` are text keys not to sample. `labels`, by key, replace those of `context`."""
        training_texts = TrainingTexts.from_dataset(context.dataset)
        rows, keys, self.texts = training_texts.rows, training_texts.keys, training_texts.texts
        self.labels = training_texts.labels if labels is None else labels
        self.task = context.dataset.encoded_labels.task
        self.classes = self.task.classes
        self.ids = dict(zip(keys, context.dataset.corpus["id"][rows], strict=True))
        # Keys are hashes, so sorting them gives a random order that is stable under file edits.
        sorted_keys = sorted(self.texts)
        self.held_out_keys = list(filter(is_held_out_key, sorted_keys))
        self.keys = self._sample_keys([key for key in sorted_keys if key not in skipped])
        self.index_by_key = {key: index for index, key in enumerate(self.keys)}
        row_by_key = dict(zip(keys, rows.tolist(), strict=True))
        learners = chain.from_iterable(
            candidate.flatten_learners() for candidate in context.search.candidates
        )
        widest_learner = max(learners, key=lambda learner: len(learner.inputs))
        self.space, self.class_name_vectors = build_embedding_space(
            context.data, widest_learner, np.array([row_by_key[key] for key in self.keys])
        )

    def _sample_keys(self, sorted_keys: list[str]) -> list[str]:
        """Return a non-empty sample of held-out, labelled and unlabelled keys, in that order."""
        capacity = compute_max_text_count(self.task)
        held_out_keys = list(filter(is_held_out_key, sorted_keys))
        pool_keys = [key for key in sorted_keys if not is_held_out_key(key)]
        labelled_keys = [key for key in pool_keys if key in self.labels]
        sample = [
            *held_out_keys[: int(_MAX_HELD_OUT_FRACTION * capacity)],
            *labelled_keys[: capacity // 3],
            *(key for key in pool_keys if key not in self.labels),
        ]
        return sample[:capacity] or list(self.texts)[:1]

    def _encode_labels(self, labels: Mapping[str, Label], held_out: bool) -> tuple[Array, Array]:
        """Return the sample indices and the label indicator matrix of the labelled texts that are
        held out, or of those that are not."""
        keys = [
            key for key in labels if key in self.index_by_key and is_held_out_key(key) == held_out
        ]
        encoder = MultiLabel()
        encoder.classes = self.classes
        label_sets = [
            label if isinstance(label := labels[key], tuple) else (label,) for key in keys
        ]
        indices = np.array([self.index_by_key[key] for key in keys], int)
        return indices, encoder.encode_labels(label_sets)

    def _estimate_probabilities(self, rows: Array, label_indicator: Array) -> Array:
        return estimate_class_probabilities(
            self.space, self.class_name_vectors, rows, label_indicator
        )

    def rank_queries(
        self, labels: Mapping[str, Label], skipped: Collection[str], count: int
    ) -> QueryRanking:
        """Fit on `labels`, without the held-out texts, and return the next `count` queries."""
        rows, label_indicator = self._encode_labels(labels, held_out=False)
        probabilities = self._estimate_probabilities(rows, label_indicator)
        candidates = [
            index
            for key, index in self.index_by_key.items()
            if not (key in labels or key in skipped or is_held_out_key(key))
        ]
        is_unseen_class = label_indicator.sum(axis=0) == 0
        unseen_class_vectors = self.class_name_vectors.T[is_unseen_class] @ self.space.name_vectors
        shuffled_vectors = np.random.default_rng(len(rows)).permutation(unseen_class_vectors)
        query_indices = select_queries(
            self.space, probabilities, rows, shuffled_vectors, np.array(candidates, int), count
        )
        return QueryRanking(probabilities, [self.keys[index] for index in query_indices])

    def compute_metrics(
        self, labels: Mapping[str, Label], ranking: QueryRanking
    ) -> LabellingMetrics:
        """Return the held-out accuracy of `ranking`, and the label issues that two-fold
        cross-validation on the other `labels` finds."""
        rows, label_indicator = self._encode_labels(labels, held_out=False)
        held_out_rows, gold = self._encode_labels(labels, held_out=True)

        def score_top_class(probabilities: Array) -> Array:
            is_correct = gold[np.arange(len(gold)), probabilities[held_out_rows].argmax(axis=1)]
            return is_correct[gold.any(axis=1)].astype(float)

        fold_scores = []
        plausibility, predicted = np.ones(len(rows)), np.zeros(len(rows), int)
        for fold_index in range(2):
            in_fold = np.arange(len(rows)) % 2 == fold_index
            probabilities = self._estimate_probabilities(rows[in_fold], label_indicator[in_fold])
            fold_scores.append(score_top_class(probabilities))
            out_of_fold = probabilities[rows[~in_fold]]
            predicted[~in_fold] = out_of_fold.argmax(axis=1)
            label_probabilities = (out_of_fold * label_indicator[~in_fold]).max(axis=1)
            plausibility[~in_fold] = label_probabilities / out_of_fold.max(axis=1)
        label_issues = {
            self.keys[rows[index]]: self.classes[predicted[index]]
            for index in plausibility.argsort(kind="stable")
            if plausibility[index] < _LABEL_ISSUE_RATIO and label_indicator[index].any()
        }
        return LabellingMetrics(
            score_top_class(ranking.probabilities), np.mean(fold_scores, axis=0), label_issues
        )

    def rank_classes(self, key: str, ranking: QueryRanking, count: int) -> list[str]:
        """Return the `count` most probable classes of the text `key`.

        A held-out text gets none, so that the model does not bias its label.
        """
        if is_held_out_key(key) or key not in self.index_by_key:
            return []
        probabilities = ranking.probabilities[self.index_by_key[key]]
        return [self.classes[index] for index in np.argsort(-probabilities, kind="stable")[:count]]

    def select_next_keys(
        self, ranking: QueryRanking, excluded_keys: Collection[str], count: int
    ) -> list[str]:
        """Return up to `count` keys to label: the queries of `ranking`, interleaved with held-out
        texts until one in `HELD_OUT_MODULUS` of the excluded and selected keys is held out."""
        held_out_queue = (key for key in self.held_out_keys if key not in excluded_keys)
        ranked_keys = set(ranking.query_keys)
        unranked_keys = (key for key in self.texts if key not in ranked_keys)
        query_queue = (
            key
            for key in chain(ranking.query_keys, unranked_keys)
            if key not in excluded_keys and not is_held_out_key(key)
        )
        held_out_count, keys = sum(map(is_held_out_key, excluded_keys)), list[str]()
        while len(keys) < count:
            held_out_quota = (len(excluded_keys) + len(keys) + 1) // HELD_OUT_MODULUS
            follows_held_out = bool(keys) and is_held_out_key(keys[-1])
            if held_out_count < held_out_quota and not follows_held_out:
                key = next(chain(held_out_queue, query_queue), None)
            else:
                key = next(chain(query_queue, held_out_queue), None)
            if key is None:
                break
            keys.append(key)
            held_out_count += is_held_out_key(key)
        return keys


def build_suggestion_sheet(
    context: StudyContext, count: int, skipped: Collection[str] = ()
) -> dict[str, Sequence[Any]]:
    """Return the columns of a sheet of `count` texts to label, each with a suggested class."""
    learner = ActiveLearner(context, skipped)
    ranking = learner.rank_queries(learner.labels, skipped, count)
    keys = learner.select_next_keys(ranking, {*learner.labels, *skipped}, count)
    suggestions = ["".join(learner.rank_classes(key, ranking, 1)) for key in keys]
    columns = (
        [learner.ids[key] for key in keys],
        [learner.texts[key] for key in keys],
        suggestions,
        [""] * len(keys),
    )
    return dict(zip(SHEET_COLUMNS, columns, strict=True))
