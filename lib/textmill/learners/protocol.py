"""The learner protocol: `Method.fit(fold)` returns a Predictor with a state of JSON and arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from textmill.calibration.postprocessing import Postprocessor
from textmill.components.fingerprint import compute_digest
from textmill.core.archive import State
from textmill.core.lazy import Array, Matrix
from textmill.inference.learner_spec import Learner, Search
from textmill.inference.predictor import Inputs, Predictor
from textmill.resources.loader import ResourceLoader
from textmill.runtime.progress import track_progress
from textmill.scale.base import ClassMembers
from textmill.scale.fitting import fit_scaler
from textmill.scale.scaler import Scaler, Scaling
from textmill.tasks.base import Label, Task

LINEAR = "linear"  # the name of the member that the trait `with_linear` adds


@dataclass
class Validation:
    """Training rows that are held out for early stopping."""

    inputs: Inputs
    targets: Array
    weights: Array


@dataclass
class AllRows:
    """A fold's labelled and unlabelled rows. `labelled` is a boolean mask."""

    inputs: Inputs
    targets: Array
    labelled: Array
    written: Callable[[], list[Label | None]]  # the raw labels, which may be finer than the task's


# Tunes, calibrates and fits another recipe on all of a fold's rows: for the fold's task, or for the
# given class of each row, where None excludes the row.
FitMember = Callable[[Search, Sequence[Label | None] | None], tuple[Learner, State, Postprocessor]]


@dataclass
class Fold:
    """A learner's input: the training rows, and a cache of what has been fitted on them."""

    task: Task
    rows: Array  # indices of the labelled rows; `inputs`, `targets` and `weights` align with them
    inputs: Inputs
    targets: Array
    weights: Array
    everything: AllRows
    fit_member: FitMember
    resource_loader: ResourceLoader
    validation: Validation | None = None  # set if the learner requests it and rows suffice
    track_statistics: bool = False  # whether scalers keep their statistics
    is_reused: bool = False  # whether several learners will be fitted here
    fitted_scalers: Sequence[Scaler] = ()  # already fitted on these rows
    scaler_weights: Array | None = None  # replaces `weights`, which discount pseudo-labels
    _cache: dict[Any, Any] = field(default_factory=dict)

    def progress(self, steps: Iterable[Any], label: str, total: int | None = None) -> Iterable[Any]:
        """Return an iterable over `steps` that displays its progress under `label`."""
        return track_progress(steps, label, total)

    def get_or_compute(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Return `compute()`, cached under `key` for the lifetime of the fold."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @cached_property
    def labels(self) -> ClassMembers:
        weights = self.weights if self.scaler_weights is None else self.scaler_weights
        return ClassMembers(self.task.to_sparse_indicator(self.targets), self.task.classes, weights)

    def scaled(self, scaling: Scaling) -> tuple[Scaler, Matrix]:
        """Return the cached scaler for `scaling`, and the scaled training matrix."""

        def fit_and_transform() -> tuple[Scaler, Matrix]:
            for scaler in self.fitted_scalers:
                if scaler.scaling == scaling:
                    return scaler, self.inputs.scaled(scaler)
            return fit_scaler(
                scaling, self.inputs.raw(scaling.source), self.labels, self.track_statistics
            )

        result: tuple[Scaler, Matrix] = self.get_or_compute(
            compute_digest(scaling), fit_and_transform
        )
        return result


class Fallback(NamedTuple):
    """The learners to train instead of one whose fit brought no improvement."""

    search: Search
    reason: str  # for the user


class Method(ABC):
    """A learner other than a linear engine. Its options are its constructor's keywords."""

    calibrated: ClassVar[bool] = True  # False disables calibration and threshold tuning
    needs_labels: ClassVar[bool] = True

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def classes(self) -> list[str]:
        """Return the classes that the method can predict even if no training row has them."""
        return []

    def task_label(self, label: Label) -> Label | None:
        """Return the task's label for a training label, or None if it has none."""
        return label

    def choose_fallback(self, state: State) -> Fallback | None:
        """Return what to train instead of the final fit with this `state`, or None to keep it."""
        return None

    @abstractmethod
    def fit(self, fold: Fold) -> Predictor: ...

    @abstractmethod
    def load(self, state: State) -> Predictor: ...
