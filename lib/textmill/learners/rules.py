"""A rule-based classifier, which needs no training data."""

from typing import Annotated

from msgspec import Meta

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Predictor
from textmill.inference.predictors.rules import RulePredictor, get_fallback_classes
from textmill.learners.protocol import Fold, Method
from textmill.measures.base import EXCLUSIVE_SHAPES


@register("learner", "rules", shapes=EXCLUSIVE_SHAPES)
class Rules(Method):
    """Predicts the label with the highest count in a rule_matches block. It needs `ratio` times the
    count of the runner-up, or else `tie` is predicted; a text with no match gets `default`."""

    calibrated = False
    needs_labels = False

    def __init__(
        self,
        learner: Learner,
        *,
        default: str | int = "neutral",
        tie: str | int | None = None,
        ratio: Annotated[float, Meta(ge=1)] = 1.0,
    ) -> None:
        super().__init__(learner)
        if not learner.classes:
            raise TextmillError(
                "learner.type: 'rules' needs a rule_matches feature. Try --recipe rules."
            )

    def classes(self) -> list[str]:
        return [*self.learner.classes, *get_fallback_classes(self.learner)]

    def fit(self, fold: Fold) -> Predictor:
        return RulePredictor(self.learner, fold.task.classes)

    def load(self, state: State) -> Predictor:
        return RulePredictor.from_state(self.learner, state)
