"""The spec of the ingest stage, shared by the modules that implement it."""

from typing import Literal

from textmill.components.registry import Step
from textmill.core.settings import Spec
from textmill.corpus.datasets import DataSet, LabelMap
from textmill.features.plan import Plan


class ExtraDataSet(Spec, frozen=True):
    """An additional training data set, from `labels.also`."""

    name: str
    dataset: DataSet
    parts: list[str]  # the names of the splits to read
    label_map: LabelMap


class IngestSpec(Spec, frozen=True):
    dataset: DataSet
    label_map: LabelMap
    distant_cues: Literal["none", "emoticons"] | dict[str, list[str]]
    sentiment_plan: Plan | None  # counts sentiment words, to label the rows without an emoticon
    extra_datasets: list[ExtraDataSet]
    out_of_scope_label: str | None
    task: Step | None  # None: infer the task from the labels
    time_format: str | None
    needs_labels: bool
    uses_unlabelled_pool: bool  # treat unlabelled rows as a pool, even without --classes
