"""Methods that train on transformed labels: a finer scale, or label sets."""

import msgspec

from textmill.components.registry import configure_step, register
from textmill.core.lazy import np
from textmill.inference.learner_spec import Learner, Search
from textmill.inference.predictors.composite import (
    CoarsenPredictor,
    PowersetPredictor,
    coarsen_label,
)
from textmill.inference.predictors.member import Member
from textmill.learners.composite.members import CompositeMethod, fit_member
from textmill.learners.protocol import Fold
from textmill.measures.base import EXCLUSIVE_SHAPES
from textmill.runtime.liblinear import C
from textmill.tasks.base import Label


@register("learner", "coarsen", members=("fine",), blocks=False, shapes=EXCLUSIVE_SHAPES)
class Coarsen(CompositeMethod):
    """The member `fine` learns the training labels, and `map` converts them to the task's. If the
    most probable label maps to [], the next most probable one is used."""

    predictor_type = CoarsenPredictor

    def __init__(
        self, learner: Learner, *, map: dict[str, str | int | tuple[()]] | None = None
    ) -> None:
        super().__init__(learner)
        self.map = map

    def task_label(self, label: Label) -> str | None:
        return coarsen_label(label, self.map)

    def fit_members(self, fold: Fold) -> list[Member]:
        return [fit_member(self.learner.members["fine"], fold, fold.everything.written())]


@register("learner", "powerset", shapes=("multilabel",))
class Powerset(CompositeMethod):
    """Label powerset: an SVM whose classes are the label sets with at least `min_count` rows."""

    predictor_type = PowersetPredictor
    calibrated = False

    def __init__(self, learner: Learner, *, c: C = 0.1, min_count: int = 3) -> None:
        super().__init__(learner)
        self.c, self.min_count = c, min_count

    def fit_members(self, fold: Fold) -> list[Member]:
        label_sets, set_indices, counts = np.unique(
            fold.targets, axis=0, return_inverse=True, return_counts=True
        )
        names = ["".join(map(str, flags.astype(int))) for flags in label_sets]
        is_frequent = counts >= min(self.min_count, int(counts.max()))
        labels = [names[index] if is_frequent[index] else None for index in set_indices.ravel()]
        svm_learner = msgspec.structs.replace(
            self.learner, step=configure_step("learner", {"type": "svm", "c": self.c}, "learner")
        )
        search = Search(candidates=[svm_learner], decision="plain", folds=1)
        return [fit_member(search, fold, labels)]
