"""Construction of a Method from a Learner specification."""

from textmill.inference.learner_spec import Learner
from textmill.learners.linear.blending import BlendedMethod
from textmill.learners.linear.design import LinearMethod
from textmill.learners.protocol import Method
from textmill.resources.loader import ResourceLoader


def build_method(learner: Learner, resource_loader: ResourceLoader | None = None) -> Method:
    """Return the learner's method. Fitting it requires `resource_loader`."""
    step = learner.step
    if not learner.is_method:
        linear = LinearMethod(learner, resource_loader.bind_step(step) if resource_loader else None)
        return BlendedMethod(linear) if learner.blend else linear
    options = (
        resource_loader.resolve_arguments(step)
        if resource_loader
        else step.component.convert_options(step.options)
    )
    method: Method = step.component.target(learner, **options)
    return method
