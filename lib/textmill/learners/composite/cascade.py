"""Two-stage classification, such as subjectivity and then polarity, or relevance and then topic."""

from textmill.components.registry import register
from textmill.core.errors import TextmillError, format_list
from textmill.inference.learner_spec import Learner
from textmill.inference.predictors.composite import PASSED_CLASS, CascadePredictor
from textmill.inference.predictors.member import Member
from textmill.learners.composite.members import CompositeMethod, fit_member
from textmill.learners.protocol import Fold
from textmill.measures.base import EXCLUSIVE_SHAPES
from textmill.tasks.base import Label, join_labels, make_label_key


@register("learner", "cascade", members=("first", "second"), blocks=False, shapes=EXCLUSIVE_SHAPES)
class Cascade(CompositeMethod):
    """The member `first` separates the `stop` classes from the rest, which `second` classifies."""

    predictor_type = CascadePredictor

    def __init__(self, learner: Learner, *, stop: tuple[str | int, ...] = ("neutral",)) -> None:
        super().__init__(learner)
        self.stop = {make_label_key(str(label)) for label in stop}

    def fit_members(self, fold: Fold) -> list[Member]:
        keys = set(map(make_label_key, fold.task.classes))
        if not self.stop <= keys or len(keys - self.stop) < 2:
            raise TextmillError(
                f"learner.stop: name some of {format_list(fold.task.classes)}, and leave at least "
                "two classes for the second stage."
            )
        first_labels: list[Label | None] = []
        second_labels: list[Label | None] = []
        for label in fold.everything.written():
            is_passed = label is not None and make_label_key(join_labels(label)) not in self.stop
            first_labels.append(PASSED_CLASS if is_passed else label)
            second_labels.append(label if is_passed else None)
        members = self.learner.members
        return [
            fit_member(members["first"], fold, first_labels),
            fit_member(members["second"], fold, second_labels),
        ]
