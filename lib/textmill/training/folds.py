"""Planning validation splits, and building the `Fold` that holds a learner's training rows."""

from dataclasses import replace
from functools import partial

import msgspec

from textmill.core.lazy import Array, np
from textmill.corpus.splits import Split
from textmill.inference.learner_spec import Search
from textmill.learners.protocol import AllRows, Fold, Validation
from textmill.tasks.base import LARGE_CLASS_COUNT, MAX_SCORES_IN_MEMORY
from textmill.training.encoded_labels import EncodedLabels, LabelledBlocks

MIN_FOLD_COUNT = 3
_DEFAULT_FOLD_COUNT = 5
_MAX_ROW_COST_FOR_FOLDS = 150_000  # learner cost * rows; above it, use a single split
_MAX_COST_FOR_DEFAULT_FOLDS = 90_000  # learner cost * rows * (classes - 1)
_MIN_ROWS_FOR_SINGLE_SPLIT = 2000
_DEVELOPMENT_FRACTION = 0.1
_MIN_HELD_OUT_ROWS_PER_CLASS = 5  # to calibrate on a single split
_MAX_HELD_OUT_ROWS = 100_000
_MIN_LATEST_ROWS, _LATEST_FRACTION_RANGE = 100, (0.2, 0.4)  # to calibrate on, in a split by time
_MIN_ROWS_TO_FIT_ONCE, _VALIDATION_SIZE_RANGE = 500, (100, 3000)


def plan_splits(encoded_labels: EncodedLabels, rows: Array, search: Search) -> list[Split]:
    """Return cross-validation folds of `rows`, or a single development split if fits are
    expensive or the rows have times. Splits without usable rows on either side are dropped."""
    metadata, strata = encoded_labels.split_metadata, encoded_labels.strata
    evaluable_count = metadata.is_evaluable[rows].sum()
    class_count = len(encoded_labels.task.classes)
    cost = max(
        child.traits.cost for learner in search.candidates for child in learner.flatten_learners()
    )

    def make_holdout(fraction: float) -> Split:
        return metadata.make_holdout(rows, strata, fraction, search.seed + 1)

    if search.folds != "auto":
        fold_count = search.folds
    elif metadata.times is not None or not any(
        learner.traits.once for learner in search.candidates
    ):
        fold_count = _choose_fold_count(encoded_labels, rows, search, cost)
    elif evaluable_count < _MIN_ROWS_TO_FIT_ONCE:
        fold_count = MIN_FOLD_COUNT
    else:
        validation_size = np.clip(_DEVELOPMENT_FRACTION * evaluable_count, *_VALIDATION_SIZE_RANGE)
        holdout = make_holdout(validation_size / evaluable_count)
        return [holdout] if len(holdout.held_out) else []

    if metadata.times is not None:
        fraction = np.clip(_MIN_LATEST_ROWS / max(evaluable_count, 1), *_LATEST_FRACTION_RANGE)
        splits = [make_holdout(fraction)]
    elif fold_count > 1:
        splits = metadata.make_folds(rows, strata, fold_count, search.seed)
    elif cost * evaluable_count < _MIN_ROWS_FOR_SINGLE_SPLIT:
        splits = metadata.make_folds(rows, strata, _DEFAULT_FOLD_COUNT, search.seed)
    else:
        fraction = min(
            _DEVELOPMENT_FRACTION,
            MAX_SCORES_IN_MEMORY / 2 / class_count / evaluable_count,
            _MAX_HELD_OUT_ROWS / evaluable_count,
        )
        is_too_small = fraction * evaluable_count < _MIN_HELD_OUT_ROWS_PER_CLASS * class_count
        # Above LARGE_CLASS_COUNT the classes share one calibration, so none needs its own rows.
        if is_too_small and class_count <= LARGE_CLASS_COUNT:
            splits = metadata.make_folds(rows, strata, MIN_FOLD_COUNT, search.seed)
        else:
            splits = [make_holdout(fraction)]
    return [split for split in splits if _is_usable(split, encoded_labels)]


def _choose_fold_count(
    encoded_labels: EncodedLabels, rows: Array, search: Search, cost: float
) -> int:
    """Return the fold count for `learner.folds=auto`, where 1 means a single split."""
    task = encoded_labels.task
    if cost * len(rows) > _MAX_ROW_COST_FOR_FOLDS or len(task.classes) > LARGE_CLASS_COUNT:
        return 1
    is_expensive = cost * len(rows) * max(len(task.classes) - 1, 1) > _MAX_COST_FOR_DEFAULT_FOLDS
    is_quick_search = (
        search.c == "quick"
        and task.shape == "single"
        and len(np.unique(encoded_labels.split_metadata.groups[rows])) >= _MIN_ROWS_FOR_SINGLE_SPLIT
    )
    if is_expensive or is_quick_search or encoded_labels.in_unlabelled_pool.any():
        return MIN_FOLD_COUNT
    return _DEFAULT_FOLD_COUNT


def _is_usable(split: Split, encoded_labels: EncodedLabels) -> bool:
    return bool(len(split.held_out) and encoded_labels.is_labelled[split.train].any())


def plan_full_cross_validation(
    encoded_labels: EncodedLabels, rows: Array, search: Search
) -> list[Split]:
    """Return folds that hold out each of `rows` once, regardless of fit cost and row times."""
    metadata = replace(encoded_labels.split_metadata, times=None)
    labels_without_times = replace(encoded_labels, split_metadata=metadata)
    splits = plan_splits(labels_without_times, rows, search)
    if len(splits) != 1:
        return splits
    search_with_folds = msgspec.structs.replace(search, folds=MIN_FOLD_COUNT)
    return plan_splits(labels_without_times, rows, search_with_folds)


def build_validation(data: LabelledBlocks, rows: Array) -> Validation:
    """Return the inputs, targets and weights of `rows` as a validation set."""
    labels = data.encoded_labels
    return Validation(
        data.get_inputs(rows), labels.targets[rows], labels.get_normalised_weights(rows)
    )


def make_fold(data: LabelledBlocks, rows: Array, needs_validation: bool = False) -> Fold:
    """Return the fold that trains on `rows`. With `needs_validation`, a fraction of them is held
    out as its validation set, if there are enough."""
    labels, validation = data.encoded_labels, None
    if needs_validation:
        split = labels.split_metadata.make_holdout(
            rows, labels.strata, _DEVELOPMENT_FRACTION, seed=0
        )
        if _is_usable(split, labels):
            rows = split.train
            validation = build_validation(data, split.held_out)
    is_labelled = labels.is_labelled[rows]
    labelled_rows = rows[is_labelled]
    all_rows = AllRows(
        data.get_inputs(rows),
        labels.targets[rows],
        is_labelled,
        partial(labels.get_raw_labels, rows),
    )
    return Fold(
        task=labels.task,
        rows=labelled_rows,
        inputs=data.get_inputs(labelled_rows),
        targets=all_rows.targets[is_labelled],
        weights=labels.get_normalised_weights(labelled_rows),
        everything=all_rows,
        fit_member=partial(data.fit_member, data, rows),
        resource_loader=data.resource_loader,
        validation=validation,
    )
