"""The fold runner, through which tuning, calibration, ablation, selection and audits all fit.

Each fit is cached under a key that covers all its inputs, so no learner is fitted twice on the
same rows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import msgspec
import xxhash

from textmill.components.fingerprint import compute_digest, get_module_hash, make_store_key
from textmill.components.registry import Step, find_instances
from textmill.core.archive import State
from textmill.core.lazy import Array
from textmill.features.blocks import Block
from textmill.features.sharding import FIT_BYTES_PER_VALUE
from textmill.inference.learner_spec import Learner
from textmill.learners.linear.sharded import can_shard, compute_sharded_scores, fit_sharded
from textmill.learners.methods import build_method
from textmill.learners.protocol import Fold
from textmill.runtime.memory import compute_max_copies
from textmill.runtime.pool import WorkerPool
from textmill.runtime.progress import track_progress
from textmill.scale.scaler import Scaler, check_columns
from textmill.tasks.base import LARGE_CLASS_COUNT
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.folds import build_validation, make_fold
from textmill.training.pseudo_labelling import add_pseudo_labels

_BYTES_PER_WEIGHT = 12
# Costs are feature values * passes. Below these, starting processes takes longer than it saves.
_MIN_COST_TO_SPAWN = 8e7
_MIN_COST_TO_FORK = 4e6
_MEMORY_SAMPLE_SIZE = 1000  # rows from which the memory of a fit is extrapolated
_MAX_SUBJOBS_PER_JOB = 4  # each subjob repeats the scaling of its fold


@dataclass(eq=False)
class Job:
    """Learners to fit on the same rows."""

    learners: list[Learner]
    training_rows: Array
    eval_sets: dict[str, Array] = field(default_factory=dict)  # rows to score, under any name
    return_state: bool = False  # also return each predictor's state
    track_statistics: bool = False  # include the scalers' statistics in that state
    prefitted_scalers: Sequence[Scaler] = ()  # already fitted on `training_rows`
    # The key in `eval_sets` that a learner with the `once` trait may use for early stopping.
    validation_set: str | None = None


@dataclass
class FitResult:
    scores: dict[str, Array]  # with the keys of `Job.eval_sets`
    state: State  # empty unless `Job.return_state`


Subjob = tuple[Job, list[int]]  # a job, and the indices of some of its learners


def run_jobs(
    data: LabelledBlocks, jobs: Sequence[Job], worker_pool: WorkerPool, progress_label: str = ""
) -> list[list[FitResult]]:
    """Return, for each job, the fit of each of its learners. Cached fits are not repeated."""
    learners = [learner for job in jobs for learner in job.learners]
    for learner in learners:
        for child in learner.flatten_learners():
            check_columns(child.inputs, data.blocks)
    store, data = data.resource_loader.store, data.select_for_learners(learners)

    cache_keys = {job: _compute_cache_keys(data, job) for job in jobs}
    fits = {
        job: [FitResult(**state) if state else None for state in map(store.get_state, keys)]
        for job, keys in cache_keys.items()
    }
    pending_chains = {job: _find_pending_chains(job, fits[job]) for job in jobs}
    subjobs = _split_into_subjobs(pending_chains, worker_pool.worker_count)
    results = _run_subjobs(data, subjobs, worker_pool, progress_label)
    for (job, indices), new_fits in zip(subjobs, results, strict=True):
        for index, fit in zip(indices, new_fits, strict=True):
            fits[job][index] = fit
            store.put_state(cache_keys[job][index], {"scores": fit.scores, "state": fit.state})
    return [[fit for fit in fits[job] if fit] for job in jobs]


def _find_warm_start_chains(job: Job) -> list[list[int]]:
    """Return the indices of `job.learners`, grouped into chains that share warm starts and so must
    be fitted together."""
    chains: list[list[int]] = []
    for index, learner in enumerate(job.learners):
        if (
            index
            and learner.traits.shares_fold
            and learner.inputs == job.learners[index - 1].inputs
        ):
            chains[-1].append(index)
        else:
            chains.append([index])
    return chains


def _find_pending_chains(job: Job, cached_fits: Sequence[FitResult | None]) -> list[list[int]]:
    chains = _find_warm_start_chains(job)
    return [chain for chain in chains if not all(cached_fits[index] for index in chain)]


def _compute_cache_keys(data: LabelledBlocks, job: Job) -> list[str | None]:
    """Return each learner's store key, or None if its fit cannot be cached. A key also covers the
    preceding learners of its warm-start chain."""
    if data.resource_loader.store.directory is None:
        return [None] * len(job.learners)
    eval_set_hashes = {
        name: xxhash.xxh3_128_hexdigest(rows.tobytes()) for name, rows in job.eval_sets.items()
    }
    job_key = make_store_key(
        get_module_hash(data.fit_member.__module__),  # it imports this module and the tuner
        data.encoded_labels.cache_key,
        data.sharded_blocks is not None,
        [
            xxhash.xxh3_128_hexdigest(job.training_rows.tobytes()),
            eval_set_hashes,
            job.return_state,
            job.track_statistics,
            job.validation_set,
        ],
    )
    keys = []
    for chain in _find_warm_start_chains(job):
        key = job_key
        for index in chain:
            learner = job.learners[index]
            is_fold_reused = learner.traits.shares_fold and len(job.learners) > 1
            key = make_store_key(key, is_fold_reused, _compute_learner_key(data, learner))
            keys.append(key)
    return keys


def _compute_learner_key(data: LabelledBlocks, learner: Learner) -> str | None:
    """Return a key that covers the learner's settings, its code and the inputs that it reads."""
    dependencies: list[Any] = [msgspec.structs.replace(learner, note={})]
    if learner.members:  # members are tuned on the measure
        dependencies.append(data.measure.step)
    if any(child.traits.texts for child in learner.flatten_learners()):
        dependencies.append(list(map(data.texts.hash_column, data.text_input_columns)))
    code_hashes = map(data.resource_loader.fingerprint, find_instances(dependencies, Step))
    block_keys = (data.block_keys[name] for name in sorted(learner.get_source_blocks()))
    return make_store_key(dependencies, *code_hashes, *block_keys)


def _split_into_subjobs(
    chains_by_job: Mapping[Job, list[list[int]]], worker_count: int
) -> list[Subjob]:
    """Return one subjob per job, except that the jobs of a last, incomplete round are split, so
    that no worker is idle."""
    pending = [(job, chains) for job, chains in chains_by_job.items() if chains]
    unsplit_count = len(pending) - len(pending) % worker_count
    subjobs = []
    for job_index, (job, chains) in enumerate(pending):
        if job_index < unsplit_count:
            chunk_size = len(chains)
        else:
            chunk_size = math.ceil(len(chains) / _MAX_SUBJOBS_PER_JOB)
        for start in range(0, len(chains), chunk_size):
            chunk = chains[start : start + chunk_size]
            subjobs.append((job, [index for chain in chunk for index in chain]))
    return subjobs


def _run_subjobs(
    data: LabelledBlocks, subjobs: list[Subjob], worker_pool: WorkerPool, progress_label: str
) -> Iterator[list[FitResult]]:
    """Return each subjob's fits. Processes are used only if the estimated cost justifies them."""
    if not subjobs:
        return iter(())
    if data.sharded_blocks:  # each fit already uses all workers
        tracked_subjobs = track_progress(subjobs, progress_label, len(subjobs))
        return (_run_subjob(data, subjob) for subjob in tracked_subjobs)
    learners = [
        child
        for job, indices in subjobs
        for index in indices
        for child in job.learners[index].flatten_learners()
    ]
    if not worker_pool.scheduler and any(learner.traits.threads for learner in learners):
        return worker_pool.map_jobs(_run_subjob, data, subjobs, progress_label, max_workers=1)

    class_count = len(data.encoded_labels.task.classes)
    bytes_by_block = {
        name: _estimate_fit_bytes(block, class_count) for name, block in data.blocks.items()
    }
    value_count = sum(block.size for block in data.blocks.values())
    if data.texts.text_columns:
        value_count += int(data.texts.count_characters().sum())
    cost = value_count * max(class_count - 1, 1) * sum(learner.traits.cost for learner in learners)
    return worker_pool.map_jobs(
        _run_subjob,
        data,
        subjobs,
        progress_label,
        use_processes=cost > _MIN_COST_TO_SPAWN,
        forkable=cost > _MIN_COST_TO_FORK,
        max_workers=None if worker_pool.scheduler else compute_max_copies(bytes_by_block),
    )


def _run_subjob(data: LabelledBlocks, subjob: Subjob) -> list[FitResult]:
    """Fit the subjob's learners in order on a shared fold, and score the evaluation sets."""
    job, indices = subjob
    eval_inputs = {name: data.get_inputs(rows) for name, rows in job.eval_sets.items()}

    @cache
    def get_fold(needs_validation: bool) -> Fold:
        fold = make_fold(data, job.training_rows, needs_validation)
        fold.is_reused, fold.track_statistics = len(job.learners) > 1, job.track_statistics
        fold.fitted_scalers = () if fold.validation else job.prefitted_scalers
        return fold

    fits = []
    for index in indices:
        learner = job.learners[index]
        fold = get_fold(learner.traits.validation)
        if learner.traits.once and job.validation_set:
            validation = build_validation(data, job.eval_sets[job.validation_set])
            fold = replace(fold, validation=validation)
        if learner.uses_pseudo_labels:
            extend_fold = partial(add_pseudo_labels, data, learner, fold, job.training_rows)
            fold = fold.get_or_compute(("pool", compute_digest(learner.inputs)), extend_fold)
        if data.sharded_blocks and can_shard(learner, fold.task):
            predictor = fit_sharded(learner, fold, data.sharded_blocks, data.blocks)
            scores = {
                name: compute_sharded_scores(predictor, data.sharded_blocks, rows)
                for name, rows in job.eval_sets.items()
            }
        else:
            _check_memory(data, learner, fold)
            predictor = build_method(learner, data.resource_loader).fit(fold)
            scores = {name: predictor.scores(inputs) for name, inputs in eval_inputs.items()}
        fits.append(FitResult(scores, predictor.state() if job.return_state else {}))
    return fits


def _check_memory(data: LabelledBlocks, learner: Learner, fold: Fold) -> None:
    """Raise if the blocks are sharded and `learner`, which must load all rows of `fold` at once,
    would exceed the available memory."""
    if not data.sharded_blocks or learner.members:
        return
    sample = data.get_inputs(fold.rows[:: len(fold.rows) // _MEMORY_SAMPLE_SIZE + 1])
    bytes_per_sampled_value = FIT_BYTES_PER_VALUE * len(fold.rows) // max(len(sample), 1)
    bytes_by_block = {
        name: bytes_per_sampled_value * sample.raw(name).size
        for name in learner.get_source_blocks()
    }
    compute_max_copies(bytes_by_block)


def _estimate_fit_bytes(block: Block, class_count: int) -> int:
    weight_count = block.matrix.shape[1] * min(class_count, LARGE_CLASS_COUNT)
    return int(block.size * FIT_BYTES_PER_VALUE + weight_count * _BYTES_PER_WEIGHT)
