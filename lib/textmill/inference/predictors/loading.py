"""Loading of a predictor from its learner's spec and saved state, without the fitting code."""

import importlib

from textmill.components.registry import COMPONENTS
from textmill.core.archive import State
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Predictor
from textmill.inference.predictors.linear import LinearPredictor

# The module and class of each built-in method's predictor. Any other learner is a linear engine.
_PREDICTORS_BY_LEARNER = {
    "cascade": ("composite", "CascadePredictor"),
    "coarsen": ("composite", "CoarsenPredictor"),
    "ensemble": ("composite", "EnsemblePredictor"),
    "powerset": ("composite", "PowersetPredictor"),
    "propagation": ("propagation", "GraphPredictor"),
    "rules": ("rules", "RulePredictor"),
    "tuned": ("tuned", "TunedPredictor"),
}


def load_predictor(learner: Learner, state: State) -> Predictor:
    """Return the predictor that `learner` fitted. A plugin's learner must be registered."""
    step = learner.step
    if step.name in _PREDICTORS_BY_LEARNER:
        module_name, class_name = _PREDICTORS_BY_LEARNER[step.name]
        module = importlib.import_module(f"{__package__}.{module_name}")
        return getattr(module, class_name).from_state(learner, state)
    if ("learner", step.name) in COMPONENTS and learner.is_method:
        options = step.component.convert_options(step.options)
        return step.component.target(learner, **options).load(state)
    return LinearPredictor.from_state(learner, state)
