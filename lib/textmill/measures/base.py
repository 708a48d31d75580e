"""Evaluation measures, expressed as functions of sufficient statistics.

A measure computes a few statistics (tallies) for each unit, which is a row or a topic, and combines
their sums into a score. A resample only reweights the tallies, so confidence intervals and
significance tests are cheap.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from textmill.components.registry import Step, configure_step, load_components
from textmill.components.traits import MeasureTraits
from textmill.core.arrays import build_csr, factorize_keys
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, Matrix, np
from textmill.tasks.base import Task, make_label_key

EXCLUSIVE_SHAPES = ("single", "ordinal")
CLASSIFICATION_SHAPES = (*EXCLUSIVE_SHAPES, "multilabel")


@dataclass
class EvalPrediction:
    """Encoded gold labels and predicted labels (`decisions`): the input of a measure."""

    task: Task
    gold: Array
    decisions: Array
    confidence: Array | None = None
    topics: Array | None = None  # numbered from 0 without gaps
    shares: Array | None = None  # each topic's estimated prevalences; None counts `decisions`
    groups: Array | None = None  # keys; rows of one group are resampled together
    weights: Array | None = None

    def row_weights(self) -> Array:
        """Return `weights`, or ones if the rows are unweighted."""
        return np.ones(len(self.gold)) if self.weights is None else self.weights

    def with_decisions(self, decisions: Array) -> EvalPrediction:
        """Return a copy with other predicted labels, and without confidence or prevalences."""
        return replace(self, decisions=decisions, confidence=None, shares=None)


@dataclass
class Formula:
    """The two functions that define a measure."""

    tally: Callable[[EvalPrediction], Matrix]  # returns a matrix of shape (units, tallies)
    combine: Callable[[Array, Task], Array]  # maps sums, with any leading axes, to scores

    def score(self, eval_prediction: EvalPrediction) -> Array:
        """Return the combination of the weighted sums of the tallies."""
        tallies = self.tally(eval_prediction)
        return self.combine(
            tallies.T @ _compute_unit_weights(tallies, eval_prediction), eval_prediction.task
        )

    def compute_group_tallies(self, eval_prediction: EvalPrediction) -> Matrix:
        """Return the weighted tallies summed within each group of rows, one group per row."""
        tallies = self.tally(eval_prediction)
        if (unit_count := tallies.shape[0]) != len(eval_prediction.gold):  # the units are topics
            return tallies
        groups = (
            np.arange(unit_count)
            if eval_prediction.groups is None
            else factorize_keys(eval_prediction.groups)[0]
        )
        weights = _compute_unit_weights(tallies, eval_prediction)
        return (
            build_csr(weights, groups, np.arange(unit_count + 1), int(groups.max()) + 1).T @ tallies
        )


def _compute_unit_weights(tallies: Matrix, eval_prediction: EvalPrediction) -> Array:
    """Return the row weights scaled to a mean of 1; ones if there are none or units are topics."""
    if eval_prediction.weights is None or tallies.shape[0] != len(eval_prediction.weights):
        return np.ones(tallies.shape[0])
    return eval_prediction.weights / eval_prediction.weights.mean()


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Return `numerator / denominator`, with 1 in place of a zero denominator, so 0 / 0 is 0."""
    return numerator / np.where(denominator == 0, 1, denominator)


def build_mean_formula(score_units: Callable[[EvalPrediction], Array]) -> Formula:
    """Return the formula for the weighted mean of the values that `score_units` returns."""

    def tally(eval_prediction: EvalPrediction) -> Array:
        values = score_units(eval_prediction)
        return np.column_stack([values, np.ones(len(values))])

    return Formula(tally, lambda sums, _: divide_or_zero(sums[..., 0], sums[..., 1]))


@dataclass(frozen=True)
class Measure:
    """A registered measure with its options."""

    step: Step

    @classmethod
    def from_name(cls, name: str) -> Measure:
        """Return the measure registered as `name`, with its default options."""
        return cls(configure_step("measure", name, "measure"))

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def traits(self) -> MeasureTraits:
        return self.step.get_traits(MeasureTraits)

    @property
    def sign(self) -> int:
        """1 if higher scores are better, and -1 if lower ones are."""
        return -1 if self.traits.lower else 1

    @property
    def formula(self) -> Formula:
        formula: Formula = self.step.component.target(**self.step.options)
        return formula

    def score(self, eval_prediction: EvalPrediction) -> float:
        """Return the value of this measure for `eval_prediction`."""
        return float(self.formula.score(eval_prediction))

    def find_incompatibility(self, task: Task, has_topics: bool) -> str | None:
        """Return the reason why this measure cannot score `task`, or None if it can."""
        if self.traits.shapes and task.shape not in self.traits.shapes:
            return f"it does not score {task.shape} tasks"
        if self.traits.topics and not has_topics:
            return "it needs a topic or group column"
        required_classes = [self.step.options[option] for option in self.traits.classes]
        if not set(map(make_label_key, required_classes)) <= set(map(make_label_key, task.classes)):
            return f"it needs the classes {format_list(required_classes)}"
        return None

    def check_task(self, task: Task, has_topics: bool) -> None:
        """Raise TextmillError, listing the supported measures, if this one cannot score `task`."""
        if reason := self.find_incompatibility(task, has_topics):
            supported_names = [
                name
                for name in load_components("measure")
                if Measure.from_name(name).supports_task(task, has_topics)
            ]
            raise TextmillError(
                f"measure: '{self.name}' cannot be used: {reason}. "
                f"Choices: {format_list(supported_names)}."
            )

    def supports_task(self, task: Task, has_topics: bool) -> bool:
        """Return whether this measure can score `task`."""
        return self.find_incompatibility(task, has_topics) is None


def select_reported_measures(main_measure: Measure, task: Task, has_topics: bool) -> list[Measure]:
    """Return those that support `task` of: `main_measure`, the task's defaults, `f1_pn` and the
    quantification measures."""
    names = [*task.measures, "f1_pn", "kld", "ae", "rae", "emd"]
    other_measures = [Measure.from_name(name) for name in names if name != main_measure.name]
    return [
        measure
        for measure in (main_measure, *other_measures)
        if measure.supports_task(task, has_topics)
    ]
