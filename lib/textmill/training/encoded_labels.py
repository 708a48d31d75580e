"""The encoded labels and feature blocks of a whole corpus, from which folds are built."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import xxhash

from textmill.calibration.postprocessing import Postprocessor
from textmill.components.fingerprint import make_store_key
from textmill.components.registry import Step, configure_step
from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.corpus.splits import SplitMetadata
from textmill.features.blocks import Block
from textmill.features.sharded_blocks import ShardedBlocks
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs
from textmill.measures.base import Measure
from textmill.resources.loader import ResourceLoader
from textmill.scale.weights import normalise_weights
from textmill.tasks.base import Label, Task, create_task


@dataclass
class EncodedLabels:
    """The targets, masks, weights and split metadata of a corpus. Arrays have one entry per row."""

    task_step: Step
    task: Task
    targets: Array
    is_labelled: Array  # whether `targets` holds a label for the row
    raw_labels: list[Label]  # the distinct input labels, which may be finer than the task's classes
    raw_label_indices: Array  # index into `raw_labels`, or -1
    split_metadata: SplitMetadata
    is_class_name: Array  # whether the row is a class's name or description, not a text
    in_unlabelled_pool: Array  # whether the row may receive a pseudo-label
    topics: Array | None = None
    weights: Array | None = None

    @cached_property
    def is_example(self) -> Array:
        """Whether each row is a labelled text."""
        return self.is_labelled & ~self.is_class_name

    @cached_property
    def strata(self) -> Array:
        """Each row's stratum for stratified splitting."""
        if not self.is_labelled.any():
            return self.raw_label_indices
        return self.task.compute_strata(self.targets)

    @cached_property
    def cache_key(self) -> str | None:
        """A store key that covers the task and every array, or None if the task has no hash."""
        arrays = (
            self.targets,
            self.is_labelled,
            self.raw_label_indices,
            self.topics,
            self.weights,
            self.is_class_name,
            self.in_unlabelled_pool,
            self.split_metadata.near_duplicate_keys,
            self.split_metadata.groups,
            self.split_metadata.is_evaluable,
            self.split_metadata.times,
        )
        hashes = [
            array is not None and xxhash.xxh3_128_hexdigest(array.tobytes()) for array in arrays
        ]
        code_hash = self.task_step.component.fingerprint
        return make_store_key(code_hash, self.task_step, self.task.state(), self.raw_labels, hashes)

    def get_normalised_weights(self, rows: Array) -> Array:
        """Return the normalised weights of `rows`, so that C does not depend on their unit."""
        if self.weights is None or not len(rows):
            return np.ones(len(rows))
        return normalise_weights(self.weights[rows])

    def get_raw_labels(self, rows: Array) -> list[Label | None]:
        """Return the input label of each of `rows`, or None for an unlabelled row."""
        labels = [*self.raw_labels, None]
        return [labels[index] for index in self.raw_label_indices[rows].tolist()]

    def with_labels(self, rows: Array, labels: Sequence[Label | None]) -> EncodedLabels:
        """Return a single-label encoding in which `rows` have `labels`.

        All other rows, and those whose label is None, are unlabelled.
        """
        task_step = configure_step("task", "single", "task")
        task = create_task(task_step)
        task.fit_classes([label for label in labels if label is not None])
        targets = np.full(len(self.raw_label_indices), -1)
        targets[rows] = task.encode_labels(labels)
        is_labelled, empty_mask = targets >= 0, np.zeros(len(targets), bool)
        return EncodedLabels(
            task_step=task_step,
            task=task,
            targets=targets,
            is_labelled=is_labelled,
            raw_labels=list[Label](task.classes),
            raw_label_indices=targets,
            split_metadata=replace(self.split_metadata, is_evaluable=is_labelled),
            is_class_name=empty_mask,
            in_unlabelled_pool=empty_mask,
            topics=self.topics,
            weights=self.weights,
        )


@dataclass
class LabelledBlocks:
    """The input of the fold runner. Learners access it only through a `Fold`."""

    encoded_labels: EncodedLabels
    measure: Measure
    blocks: Mapping[str, Block]
    block_keys: Mapping[str, str | None]
    texts: Corpus
    resource_loader: ResourceLoader
    # Injected to avoid an import cycle: it calls the fold runner that fits the member's parent.
    fit_member: Callable[..., tuple[Learner, State, Postprocessor]]
    worker_count: int = 1
    # Set if the blocks are too large to join in memory. `blocks` then holds proxies.
    sharded_blocks: ShardedBlocks | None = None

    def get_inputs(self, rows: Array) -> Inputs:
        return Inputs(self.blocks, self.texts, rows, self.worker_count)

    @property
    def text_input_columns(self) -> list[str]:
        """The corpus columns that a learner with the `texts` trait reads."""
        context_columns = [name for name in ("start", "end", "topic") if name in self.texts]
        return [*self.texts.text_columns, *context_columns]

    def select_for_learners(self, learners: Sequence[Learner]) -> LabelledBlocks:
        """Return a copy with only the blocks and columns that `learners` read, so that less data
        is sent to the workers."""
        block_names = {name for learner in learners for name in learner.get_source_blocks()}
        reads_texts = any(
            child.traits.texts for learner in learners for child in learner.flatten_learners()
        )
        return replace(
            self,
            blocks={name: self.blocks[name] for name in sorted(block_names)},
            texts=self.texts.select(self.text_input_columns if reads_texts else ()),
        )
