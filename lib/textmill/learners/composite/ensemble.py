"""The mean of several recipes' probabilities."""

from textmill.components.registry import register
from textmill.core.errors import make_unknown_name_error
from textmill.inference.learner_spec import Learner
from textmill.inference.predictors.composite import EnsemblePredictor
from textmill.inference.predictors.member import Member
from textmill.learners.composite.members import CompositeMethod, fit_member
from textmill.learners.protocol import Fold


@register("learner", "ensemble", members="any", blocks=False)
class Ensemble(CompositeMethod):
    """The weighted mean of the calibrated probabilities of `learner.members`. Each member's weight
    defaults to 1."""

    predictor_type = EnsemblePredictor

    def __init__(self, learner: Learner, *, weights: dict[str, float] | None = None) -> None:
        super().__init__(learner)
        if unknown_names := set(weights or ()) - set(learner.members):
            raise make_unknown_name_error(
                "member", unknown_names.pop(), learner.members, "learner.weights"
            )

    def fit_members(self, fold: Fold) -> list[Member]:
        return [fit_member(search, fold) for search in self.learner.members.values()]
