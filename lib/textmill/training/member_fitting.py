"""Fitting a composite learner's member inside its parent's fold."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from textmill.calibration.postprocessing import Postprocessor
from textmill.core.archive import State
from textmill.core.lazy import Array
from textmill.inference.learner_spec import Learner, Search
from textmill.measures.base import Measure
from textmill.runtime.pool import WorkerPool
from textmill.tasks.base import Label
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.folds import (
    MIN_FOLD_COUNT,
    plan_splits,
)
from textmill.training.runner import Job, run_jobs
from textmill.training.tuning import Tuner


def fit_member(
    data: LabelledBlocks, rows: Array, search: Search, labels: Sequence[Label | None] | None
) -> tuple[Learner, State, Postprocessor]:
    """Tune, calibrate and fit `search` on `rows`. Return its learner, state and postprocessor.

    `labels`, unless None, replaces the labels of `rows` with those of a single-label task.
    """
    if labels is not None:
        encoded_labels = data.encoded_labels.with_labels(rows, labels)
        data = replace(data, encoded_labels=encoded_labels, measure=Measure.from_name("accuracy"))
    if search.folds == "auto":
        search = msgspec.structs.replace(search, folds=MIN_FOLD_COUNT)
    serial_pool = WorkerPool(workers=1)
    splits = plan_splits(data.encoded_labels, rows, search)
    (result,) = Tuner(data, splits, serial_pool).tune_searches([search])
    ((fit,),) = run_jobs(data, [Job([result.learner], rows, return_state=True)], serial_pool)
    return result.learner, result.blend.merge_state(fit.state), result.postprocessor
