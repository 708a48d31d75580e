"""Semi-supervised learning: train on the most confident predicted labels of unlabelled texts."""

from textmill.core.arrays import expand_counts, factorize_keys
from textmill.core.lazy import Array, np
from textmill.inference.learner_spec import Learner
from textmill.learners.protocol import Fold
from textmill.learners.semi_supervised.embedding_space import EmbeddingSpace, NoEmbeddingError
from textmill.learners.semi_supervised.mixture import compute_margins, estimate_class_probabilities
from textmill.tasks.base import MAX_SCORES_IN_MEMORY, Task
from textmill.training.encoded_labels import EncodedLabels, LabelledBlocks

_MAX_TEXT_COUNT = 15_000  # the nearest-neighbour search is quadratic
_SELECTED_FRACTION = 0.8  # of each predicted class
_PSEUDO_LABEL_WEIGHT = 0.25


def compute_max_text_count(task: Task) -> int:
    """Return the maximum number of texts in an embedding space for `task`."""
    return min(_MAX_TEXT_COUNT, MAX_SCORES_IN_MEMORY // 8 // len(task.classes))


def sample_distinct_texts(encoded_labels: EncodedLabels, rows: Array, limit: int) -> Array:
    """Return up to `limit` of `rows` with distinct texts, by hash, so file order has no effect."""
    first_indices = factorize_keys(encoded_labels.split_metadata.text_keys[rows])[1]
    return rows[first_indices[:limit]]


def build_embedding_space(
    data: LabelledBlocks, learner: Learner, rows: Array
) -> tuple[EmbeddingSpace, Array]:
    """Return the embedding space of `rows` and the class names, and the names' label indicator."""
    labels = data.encoded_labels
    name_rows = labels.is_class_name.nonzero()[0]
    space = EmbeddingSpace.from_inputs(learner, data.get_inputs(rows), data.get_inputs(name_rows))
    return space, labels.task.to_indicator(labels.targets[name_rows])


def add_pseudo_labels(data: LabelledBlocks, learner: Learner, fold: Fold, rows: Array) -> Fold:
    """Return `fold` extended by a pseudo-labelled sample of the unlabelled pool in `rows`.

    `fold` is returned unchanged if the pool is too small or `learner` provides no embedding.
    """
    labels, task = data.encoded_labels, fold.task
    max_count = compute_max_text_count(task)
    example_rows = fold.rows[~labels.is_class_name[fold.rows]]
    labelled_sample = sample_distinct_texts(labels, example_rows, max_count // 3)
    labelled_count = len(labelled_sample)
    pool_rows = rows[labels.in_unlabelled_pool[rows]]
    pool_sample = sample_distinct_texts(labels, pool_rows, max_count - labelled_count)
    if len(pool_sample) < len(task.classes):
        return fold
    try:
        space, name_indicator = build_embedding_space(
            data, learner, np.append(labelled_sample, pool_sample)
        )
    except NoEmbeddingError:
        return fold

    label_indicator = task.to_indicator(labels.targets[labelled_sample])
    probabilities = estimate_class_probabilities(
        space, name_indicator, np.arange(labelled_count), label_indicator
    )
    selected_indices, class_indices = _select_confident_rows(probabilities[labelled_count:])
    pseudo_labelled_rows = pool_sample[selected_indices]
    pseudo_targets = task.encode_labels([task.classes[index] for index in class_indices])
    pool_weights = labels.get_normalised_weights(pseudo_labelled_rows)
    training_rows = np.append(fold.rows, pseudo_labelled_rows)
    return Fold(
        task=task,
        rows=training_rows,
        inputs=data.get_inputs(training_rows),
        targets=np.concatenate([fold.targets, pseudo_targets]),
        weights=np.append(fold.weights, _PSEUDO_LABEL_WEIGHT * pool_weights),
        scaler_weights=np.append(fold.weights, pool_weights),
        everything=fold.everything,
        fit_member=fold.fit_member,
        resource_loader=fold.resource_loader,
        validation=fold.validation,
        track_statistics=fold.track_statistics,
        is_reused=fold.is_reused,
    )


def _select_confident_rows(probabilities: Array) -> tuple[Array, Array]:
    """Return the indices of the rows with the largest margins, and their predicted classes.

    Rows are ranked within each class, so that a low-confidence class is still represented.
    """
    predicted = probabilities.argmax(axis=1)
    class_sizes = np.bincount(predicted)
    sorted_classes, ranks = expand_counts(class_sizes)
    order = np.lexsort((-compute_margins(probabilities), predicted))
    selected_indices = order[ranks < _SELECTED_FRACTION * class_sizes[sorted_classes]]
    return selected_indices, predicted[selected_indices]
