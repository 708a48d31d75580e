"""The `Task` interface, which encapsulates all differences between label shapes."""

import copy
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec

from textmill.components.registry import Step
from textmill.components.traits import Prior
from textmill.core.archive import State
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.core.numbers import detect_decimal_mark, parse_number

Label = str | tuple[str, ...]  # a tuple is a set of labels
LABEL_SEPARATOR = "|"  # joins a set of labels in one cell
MAX_CLASSES = 20_000
_MAX_SINGLETON_CLASSES = 2000
# Above this count, no cost may be proportional to classes squared or to classes times features.
LARGE_CLASS_COUNT = 256
MAX_SCORES_IN_MEMORY = 1 << 26  # rows times classes
MIN_CALIBRATION_ROWS = 50  # with fewer held-out rows, fitted parameters would be mostly noise


@dataclass
class DecisionObjective:
    """The objective for which calibration and decision thresholds are tuned."""

    signed_score: Callable[[Array], float]  # of predicted labels of held-out rows; higher is better
    prior: Prior = "keep"  # how the measure weights rare classes
    distance: bool = False  # the cost of an error is its distance on the ordinal scale
    skip_tuning: bool = False  # preserve the learner's predicted labels
    is_blended: bool = False  # the scores already include a fitted bias for each class


class TaskState(msgspec.Struct, kw_only=True):
    """The schema of a saved task. Each field is a task attribute and a key in model files."""

    classes: list[str]


def join_labels(label: Label) -> str:
    """Return `label` as one string, joining a set of labels with `LABEL_SEPARATOR`."""
    return label if isinstance(label, str) else LABEL_SEPARATOR.join(label)


def make_label_key(label: str) -> str:
    """Return a comparison key that ignores case, extra whitespace and Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def group_label_variants(labels: Iterable[str]) -> dict[str, list[str]]:
    """Return the spellings of each label, keyed and sorted by its most frequent spelling."""
    variants_by_key: dict[str, list[str]] = {}
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        variants_by_key.setdefault(make_label_key(label), []).append(label)
    groups = variants_by_key.values()
    return dict(sorted((" ".join(variants[0].split()), variants) for variants in groups))


def parse_numeric_labels(
    labels: Iterable[str], decimal_mark: str | None = None, fix: str = ""
) -> dict[str, float]:
    """Return the numeric value of each distinct label.

    `decimal_mark` is detected from `labels` by default. `fix` is appended to the error message for
    a label that is not a number.
    """
    distinct_labels = dict.fromkeys(labels)
    mark = decimal_mark or detect_decimal_mark(distinct_labels) or "."
    values = {}
    for label in distinct_labels:
        if (value := parse_number(label, mark)) is None:
            cause = f"The label '{label}' is not a number with '{mark}' as its decimal mark"
            raise TextmillError(f"{cause}, and this task needs numbers. {fix}".strip())
        values[label] = value
    return values


def detect_label_decimal_mark(labels: Iterable[Label]) -> str | None:
    """Return the decimal mark, or None if no label contains one or a thousands separator."""
    texts = map(join_labels, labels)
    return detect_decimal_mark({text for text in texts if "." in text or "," in text})


class Task(ABC):
    """Encodes labels, and converts a learner's scores to probabilities and predicted labels.

    `targets`, `gold` and `predicted_labels` all use the encoding of `encode_labels`.
    `decision_params` are the calibration parameters and thresholds from `fit_decision_params`.
    """

    shape: ClassVar[str]
    measures: ClassVar[tuple[str, ...]]  # the reported measures; the first is the default
    continuous: ClassVar[bool] = False
    exclusive: ClassVar[bool] = False  # each row has exactly one class
    state_type: ClassVar[type[TaskState]] = TaskState

    classes: list[str]
    # Indices of the classes that measures omit. Predicting one still counts as an error.
    ignored_classes: tuple[int, ...] = ()

    def __init__(self) -> None:
        self.classes = []

    def parse_label(self, raw_label: Label | None) -> Label | None:
        """Return a file's cell or list as a label of this task, or None if it is unlabelled."""
        return join_labels(raw_label) if raw_label else None

    def fit_classes(self, labels: Sequence[Label]) -> list[str]:
        """Set `classes` from the training labels, and return notes on merged spellings."""
        variants_by_class = group_label_variants(self.iter_class_names(labels))
        class_count = len(variants_by_class)
        if class_count > MAX_CLASSES:
            raise TextmillError(
                f"The labels have {class_count:,} classes, and the limit is {MAX_CLASSES:,}. "
                "Is the label column the right one?"
            )
        if class_count > _MAX_SINGLETON_CLASSES:
            occurrence_count = sum(1 for _ in self.iter_class_names(labels))
            if 1.5 * class_count > occurrence_count:
                raise TextmillError(
                    f"Most of the {class_count:,} labels occur only once. "
                    "Is the label column the right one?"
                )
        self.classes = list(variants_by_class)
        return [
            f"Read {format_list(map(repr, variants))} as the one label '{name}'."
            for name, variants in variants_by_class.items()
            if len(variants) > 1
        ]

    def iter_class_names(self, labels: Iterable[Label]) -> Iterable[str]:
        """Return every occurrence of a class name in `labels`."""
        return map(join_labels, labels)

    def with_unseen_classes(self, labels: Iterable[Label]) -> Self:
        """Return a copy that appends the classes in `labels` that were not seen in training."""
        class_keys = set(map(make_label_key, self.classes))
        names = group_label_variants(set(self.iter_class_names(labels)))
        unseen_classes = [name for name in names if make_label_key(name) not in class_keys]
        task = copy.copy(self)
        task.classes = self.classes + unseen_classes
        return task

    def state(self) -> State:
        """Return the attributes that `state_type` lists, by name."""
        return {name: getattr(self, name) for name in self.state_type.__struct_fields__}

    def load(self, state: State) -> Self:
        """Restore the attributes from the result of `state`, and return this task."""
        for name, value in msgspec.structs.asdict(msgspec.convert(state, self.state_type)).items():
            setattr(self, name, value)
        return self

    @abstractmethod
    def encode_labels(self, labels: Sequence[Label | None]) -> Array:
        """Return `labels` as an array of targets."""

    @abstractmethod
    def decode_labels(self, predicted_labels: Array) -> list[Label]:
        """Return encoded labels as strings, or as tuples of strings."""

    @abstractmethod
    def compute_strata(self, targets: Array) -> Array:
        """Return each row's integer stratum, for stratified splits."""

    @abstractmethod
    def to_indicator(self, targets: Array) -> Array:
        """Return the boolean label indicator matrix, of shape (rows, classes)."""

    def to_sparse_indicator(self, targets: Array) -> Matrix:
        """Return `to_indicator(targets)` as a float32 CSR matrix."""
        return sparse.csr_matrix(self.to_indicator(targets), dtype=np.float32)

    def to_target_matrix(self, targets: Array) -> Array:
        """Return the matrix that a learner fits, with one column per score."""
        return self.to_indicator(targets)

    @abstractmethod
    def fit_decision_params(
        self, scores: Array, targets: Array, objective: DecisionObjective
    ) -> State:
        """Return calibration and threshold parameters for held-out `scores`, which may be empty."""

    @abstractmethod
    def compute_probabilities(self, scores: Array, decision_params: State) -> Array:
        """Return calibrated probabilities of shape (rows, classes), or values in regression."""

    @abstractmethod
    def predict_labels(self, probabilities: Array, decision_params: State) -> Array:
        """Return the encoded predicted label of each row."""

    @abstractmethod
    def compute_confidence(self, probabilities: Array, predicted_labels: Array) -> Array:
        """Return the probability that each predicted label is correct, or NaN if undefined."""

    @abstractmethod
    def list_constant_predictions(self, targets: Array) -> Array:
        """Return encoded labels that include the best constant baseline for `targets`."""

    @abstractmethod
    def make_incorrect_predictions(self, targets: Array) -> Array:
        """Return an incorrect encoded label for each row."""

    def rename_classes(self, names: list[str]) -> None:
        """Replace the class names with `names`, which are in the same order."""
        self.classes = names

    def is_correct(self, gold: Array, predicted_labels: Array) -> Array:
        """Return a mask of the rows whose prediction equals the gold label."""
        return gold == predicted_labels

    def compute_class_tallies(self, gold: Array, predicted_labels: Array) -> Matrix:
        """Return true positive, predicted and gold indicators, of shape (rows, 3 * classes)."""
        is_gold, is_predicted = self.to_indicator(gold), self.to_indicator(predicted_labels)
        return np.hstack([is_gold & is_predicted, is_predicted, is_gold], dtype=np.float32)

    def to_scale_values(self, targets: Array) -> Array:
        """Return `targets` as values on the task's numeric scale, if it has one."""
        return targets

    def compute_posteriors(self, scores: Array, decision_params: State) -> Array:
        """Return probabilities under the training class prior, not adjusted for the measure."""
        return self.compute_probabilities(scores, decision_params)

    def to_scores(self, probabilities: Array) -> Array:
        """Return `probabilities` on the scale of scores, for learners that combine both."""
        return probabilities

    def compute_plausibility(self, probabilities: Array, gold: Array) -> Array:
        """Return a score for each gold label. A low score indicates a probable label error."""
        return self.compute_confidence(probabilities, gold)

    def pad_predictions(self, predicted_labels: Array) -> Array:
        """Return labels that were encoded before `with_unseen_classes` in this task's encoding."""
        return predicted_labels


def create_task(step: Step) -> Task:
    """Return a new, unfitted task for `step`."""
    task: Task = step.component.target(**step.options)
    return task


def build_class_mapping(source_classes: list[str], target_classes: list[str]) -> Array:
    """Return the 0/1 matrix that maps columns of `source_classes` to those of `target_classes`."""
    source_keys = [make_label_key(name) for name in source_classes]
    target_keys = [make_label_key(name) for name in target_classes]
    return np.array([[source == target for target in target_keys] for source in source_keys], float)
