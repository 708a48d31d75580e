"""Detection of label leakage: inputs that encode the training labels and do not generalise."""

import shlex

from textmill.core.arrays import factorize_keys, mark_run_starts
from textmill.core.errors import TextmillError
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import DEV, TRAIN, Corpus
from textmill.corpus.splits import hash_normalised_texts
from textmill.features.plan import Plan
from textmill.inference.as_feature import SavedModel
from textmill.inference.persistence import is_in_training_set
from textmill.io.tables import normalise_column_name
from textmill.resources.loader import ResourceLoader
from textmill.training.encoded_labels import EncodedLabels

_MAX_SEEN_FRACTION = 0.02  # this few repeated rows do not change a score
_MAX_FEATURE_SKILL = 0.8  # equal to 95% accuracy on two balanced classes
_MAX_COUNTER_SKILL = 0.5
_MAX_SCALE_POINTS = 5  # a file may be sorted by a rating, which is not a row counter
_MIN_EXPECTED_ERRORS, _MIN_CHANCE_PAIRS = 5, 2000


def check_feature_leaks(corpus: Corpus, labels: EncodedLabels, allowed: list[str]) -> None:
    """Raise if a feature column that is not `allowed` predicts the training labels by itself."""
    names = [name.partition(":")[2] for name in corpus.column_names if name.startswith("number:")]
    allowed_keys = set(map(normalise_column_name, allowed))
    for name in (name for name in names if name not in allowed_keys):
        if cause := _find_leak(corpus, labels, name):
            raise TextmillError(
                f"--feature: '{name}' {cause}, so scores would say nothing about new rows. Leave "
                "it out. If it is known before the label and will predict it on new rows too, add "
                f"--allow-feature {shlex.quote(name)} (the setting split.allow_features)."
            )


def _find_leak(corpus: Corpus, labels: EncodedLabels, name: str) -> str | None:
    """Return how the feature column `name` leaks the label, or None if it does not."""
    rows = corpus.find_split_rows(TRAIN, DEV)
    rows = rows[labels.is_example[rows]]
    if len(rows) <= _MIN_EXPECTED_ERRORS:
        return None
    numbers = corpus[f"number:{name}"][rows]
    is_numeric = not np.isnan(numbers).all()
    values = (
        numbers if is_numeric else hash_normalised_texts(corpus.get_strings(f"column:{name}"))[rows]
    )
    codes = np.unique(values, return_inverse=True)[1]
    # Copies of a row have the same value and label whatever the column, so they count once.
    is_empty = labels.split_metadata.text_keys[rows] == hash_normalised_texts(
        *[[""]] * len(corpus.text_columns)
    )
    row_ids = np.where(
        is_empty, rows.astype(np.uint64), labels.split_metadata.near_duplicate_keys[rows]
    )
    shuffled = factorize_keys(combine_keys(row_ids, codes.astype(np.uint64)))[1]
    order = shuffled[codes[shuffled].argsort(kind="stable")]
    targets, is_continuous = labels.targets[rows[order]], labels.task.continuous

    skill = 0.0
    if is_numeric:
        skill = _compute_neighbour_skill(targets, np.ones(len(order) - 1, bool), is_continuous)
        if skill > _MAX_COUNTER_SKILL and _is_row_counter(numbers):
            return "counts the rows, or rises with them, and they are sorted by label"
    is_shared = np.bincount(codes[order])[codes[order]] > 1
    if 2 * is_shared.sum() > len(order):
        is_same_value = ~mark_run_starts(codes[order][is_shared])[1:]
        skill = max(
            skill, _compute_neighbour_skill(targets[is_shared], is_same_value, is_continuous)
        )
    return "predicts the label by itself" if skill >= _MAX_FEATURE_SKILL else None


def _is_row_counter(numbers: Array) -> bool:
    steps, distinct_count = np.diff(numbers), len(np.unique(numbers))
    if distinct_count > _MAX_SCALE_POINTS and ((steps >= 0).all() or (steps <= 0).all()):
        return True
    is_dense = distinct_count >= 0.95 * len(numbers) and np.ptp(numbers) < 1.5 * len(numbers)
    return bool(is_dense and (numbers % 1 == 0).all())


def _compute_neighbour_skill(targets: Array, is_pair: Array, is_continuous: bool) -> float:
    """Return the fraction of chance's error that predicting each target by the next one removes.

    `is_pair` selects the adjacent pairs that count. With several labels a row, the result is that
    of the label that is predicted best. It is 0 if there are too few pairs to estimate it.
    """
    if is_pair.sum() < _MIN_EXPECTED_ERRORS:
        return 0.0
    targets = targets.reshape(len(targets), -1)

    def compute_errors(sequence: Array) -> Array:
        return np.abs(np.diff(sequence, axis=0)) if is_continuous else sequence[1:] != sequence[:-1]

    # Small samples are shuffled repeatedly, for a stable estimate of chance.
    shuffle_count = _MIN_CHANCE_PAIRS // len(targets) + 1
    generator = np.random.default_rng(0)
    chance_errors = np.vstack(
        [compute_errors(generator.permutation(targets)) for _ in range(shuffle_count)]
    )
    is_testable = (chance_errors > 0).mean(axis=0) * is_pair.sum() >= _MIN_EXPECTED_ERRORS
    errors = compute_errors(targets)[is_pair].mean(axis=0)
    return 1 - (errors[is_testable] / chance_errors.mean(axis=0)[is_testable]).min(initial=1)


def check_source_leaks(
    plan: Plan, resource_loader: ResourceLoader, corpus: Corpus, labels: EncodedLabels
) -> None:
    """Raise if a block reads the scores of a model that was trained on texts that are scored."""
    for block in plan.blocks.values():
        for _, kind, name in block.feature.list_resources():
            if kind is not SavedModel:
                continue
            texts = Corpus.from_columns(
                {"text0": corpus.get_strings(plan.documents[block.documents].text)}
            )
            is_seen = is_in_training_set(texts, [resource_loader.load(SavedModel, name).model])
            for part in (TRAIN, DEV, *corpus.test_names):
                rows = corpus.find_split_rows(part)
                rows = rows[labels.split_metadata.is_evaluable[rows]]
                if (seen_count := is_seen[rows].sum()) > _MAX_SEEN_FRACTION * len(rows):
                    raise TextmillError(
                        f"{block.feature.name}: {name} was trained on {seen_count:,} of the "
                        f"{len(rows):,} texts of '{part}', or on near duplicates, so its scores "
                        "leak their labels. Use a model of other texts, or combine recipes with "
                        "learner.type=ensemble."
                    )
