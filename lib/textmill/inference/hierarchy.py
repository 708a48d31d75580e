"""Class hierarchies: probabilities at each level, and the most specific confident label."""

from collections.abc import Mapping
from dataclasses import dataclass

from textmill.core.arrays import build_csr, to_object_array
from textmill.core.lazy import Array, np
from textmill.tasks.base import make_label_key

_DEFAULT_MIN_CONFIDENCE = 0.7  # used without a target precision


@dataclass
class Level:
    """The ancestors of the classes at one depth of the hierarchy."""

    names: list[str]
    index_by_class: Array  # for each class, the index of its ancestor in `names`

    def aggregate_probabilities(self, class_probabilities: Array) -> Array:
        """Return, for each row and ancestor, the sum of its descendants' probabilities."""
        class_count = class_probabilities.shape[1]
        ancestor_indicator = build_csr(
            np.ones(class_count),
            self.index_by_class[:class_count],
            np.arange(class_count + 1),
            len(self.names),
        )
        return class_probabilities @ ancestor_indicator


def build_levels(classes: list[str], parents: Mapping[str, str]) -> list[Level]:
    """Return the levels above the deepest classes, starting at the root.

    `parents` maps a label's key to its parent. A class represents itself in levels below its depth.
    """
    paths = []
    for name in classes:
        path = [name]
        while parent := parents.get(make_label_key(path[0])):
            path.insert(0, parent)
        paths.append(path)
    levels = []
    for depth in range(max(map(len, paths)) - 1):
        ancestors = [path[min(depth, len(path) - 1)] for path in paths]
        names, index_by_class = np.unique(ancestors, return_inverse=True)
        levels.append(Level(names.tolist(), index_by_class))
    return levels


def select_confident_labels(
    classes: list[str],
    levels: list[Level],
    predicted_labels: Array,
    probabilities: Array,
    is_low_confidence: Array | None,
    target_precision: float | None,
) -> tuple[Array, Array]:
    """Return each row's most specific confident label, and its confidence.

    That is the predicted class, or else the most probable label of the lowest level at which its
    probability reaches `target_precision`, or else that of the top level. `is_low_confidence`, if
    given, replaces this threshold for the predicted classes.
    """
    min_confidence = target_precision or _DEFAULT_MIN_CONFIDENCE
    labels = to_object_array(classes)[predicted_labels]
    confidence = probabilities[np.arange(len(predicted_labels)), predicted_labels]
    if is_low_confidence is None:
        is_pending = confidence < min_confidence
    else:
        is_pending = is_low_confidence.copy()
    for level in reversed(levels):
        level_probabilities = level.aggregate_probabilities(probabilities[is_pending])
        labels[is_pending] = to_object_array(level.names)[level_probabilities.argmax(axis=1)]
        confidence[is_pending] = level_probabilities.max(axis=1)
        is_pending &= confidence < min_confidence
    return labels, confidence
