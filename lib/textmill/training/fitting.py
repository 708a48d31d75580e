"""The train stage: tune hyperparameters, fit the final model, and score the test rows."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace

import msgspec

from textmill.calibration.postprocessing import Predictions
from textmill.calibration.quantifiers import Quantifier
from textmill.calibration.thresholds import (
    Precision,
    compute_precision_bins,
    fit_recall_thresholds,
    resolve_class_targets,
)
from textmill.components.registry import Step
from textmill.core.archive import State
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np
from textmill.core.settings import Spec, Tree
from textmill.corpus.corpus import DEV, Corpus
from textmill.corpus.splits import Split
from textmill.features.plan import Plan
from textmill.features.sharding import RawBlocks
from textmill.inference.inspection import compute_block_importances
from textmill.inference.learner_spec import Learner, Search
from textmill.inference.persistence import Model
from textmill.inference.predictors.loading import load_predictor
from textmill.learners.linear.blending import Blend
from textmill.learners.methods import build_method
from textmill.measures.base import Measure, select_reported_measures
from textmill.measures.baselines import compute_baselines
from textmill.runtime.progress import print_progress_message
from textmill.tasks.base import Task
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.leaks import check_source_leaks
from textmill.training.member_fitting import fit_member
from textmill.training.monitoring import fit_monitoring
from textmill.training.out_of_scope import find_out_of_scope_rows
from textmill.training.runner import FitResult, Job, run_jobs
from textmill.training.runtime import Runtime
from textmill.training.scaling import FinalScalers
from textmill.training.splitting import SplitDataset
from textmill.training.tuning import HELD_OUT, Tuner, TuningResult, select_best_trial

# Keys of `Job.eval_sets`.
_OUT_OF_SCOPE = "out of scope"
_REPEATED = "repeated test rows"
_TEST_SET_PREFIX = "test set "

_MAX_CATEGORY_COUNT = 50
_MAX_REPEATED_FRACTION = 0.05  # of a test set, to be scored by a fold's fit
_MAX_COPY_FRACTION = 0.01  # of the training rows; with more, all test rows get a fit without them


class TrainSpec(Spec, frozen=True):
    search: Search
    plan: Plan  # the blocks that the search reads; saved in the model
    measure: Step | None  # None: the task's default
    precision: Precision
    recall: dict[str, float]
    recipe: str
    language: str
    settings: Tree  # the settings that reproduce the model


@dataclass
class TrainingResult:
    model: Model
    validation_name: str  # the name under which the held-out rows are reported, such as "cv"
    held_out_rows: Array
    held_out_predictions: Predictions  # cross-fitted
    test_scores: dict[str, Array]  # each row's come from a fit that excluded its text
    test_unfamiliar: dict[str, Array]
    trials: list[State]
    block_shares: dict[str, float]


@dataclass
class _FitJobs:
    """The jobs that fit the selected learner. One job may fill several of these roles."""

    final: Job  # fits the model that is saved, and scores the out-of-scope rows
    folds: list[Job]  # score the validation splits that tuning did not use
    test: Job  # scores the test sets
    repeated_test: Job  # scores the test rows whose text is also in the training data


def train_model(
    spec: TrainSpec,
    runtime: Runtime,
    dataset: SplitDataset,
    blocks: RawBlocks,
    scalers: FinalScalers,
) -> TrainingResult:
    """Return the trained model, with its held-out predictions and its scores on the test rows."""
    data = build_labelled_blocks(spec, runtime, dataset, blocks)
    splits = dataset.plan_validation_splits(spec.search)

    # 1. Select the learner and its hyperparameters, on as few splits as that requires.
    tuner = Tuner(data, splits, runtime.worker_pool, "Tuning")
    (trials,), pending_splits = tuner.run_trials([spec.search])
    learner = select_best_trial(trials).learner

    # 2. Fit it in one parallel batch: the final model, the remaining splits and the test fit.
    jobs = _plan_fit_jobs(dataset, tuner, learner, pending_splits, scalers)
    fits = _run_fit_jobs(data, jobs, runtime)
    final_fit, final_rows = fits[jobs.final], jobs.final.training_rows

    # 3. Restart with another search if the learner rejects its own fit.
    if fallback := build_method(learner).choose_fallback(final_fit.state):
        print_progress_message(fallback.reason)
        fallback_spec = msgspec.structs.replace(spec, search=fallback.search)
        return train_model(fallback_spec, runtime, dataset, blocks, scalers)

    # 4. Fit the block weights, the calibration and the thresholds on the held-out scores.
    fold_scores = [fits[job].scores[HELD_OUT] for job in jobs.folds]
    tuning_result = tuner.build_result(spec.search, trials, fold_scores)
    if spec.recall:
        tuning_result = _add_recall_thresholds(tuning_result, spec.recall)
    blend = tuning_result.blend

    # 5. Assemble the model, and the scores of the rows that it was not trained on.
    model = _build_model(spec, dataset, data, tuning_result, final_fit, final_rows)
    test_scores = _collect_test_scores(dataset, jobs, fits, blend)
    empty_scores = tuning_result.scores[:0]
    out_of_scope_scores = blend.combine_terms(final_fit.scores.get(_OUT_OF_SCOPE, empty_scores))

    # 6. Add the novelty detector and the drift reference to the model.
    test_unfamiliar = fit_monitoring(
        model, dataset, data, tuning_result, splits, final_rows, out_of_scope_scores, test_scores
    )

    return TrainingResult(
        model=model,
        validation_name=_get_validation_name(dataset, splits),
        held_out_rows=tuning_result.held_out_rows,
        held_out_predictions=tuning_result.predictions,
        test_scores=test_scores,
        test_unfamiliar=test_unfamiliar,
        trials=_summarise_trials(tuning_result, data.measure),
        block_shares=compute_block_importances(model, dataset.corpus, data.blocks),
    )


def build_labelled_blocks(
    spec: TrainSpec,
    runtime: Runtime,
    dataset: SplitDataset,
    blocks: RawBlocks,
    block_names: Collection[str] = (),
) -> LabelledBlocks:
    """Check that `spec` suits the task, then compute the blocks and return them with the labels.

    `block_names` defaults to the blocks that `spec.search` reads. Blocks that do not fit in memory
    remain sharded.
    """
    labels, worker_pool = dataset.encoded_labels, runtime.worker_pool
    measure = Measure(spec.measure) if spec.measure else Measure.from_name(labels.task.measures[0])
    measure.check_task(labels.task, labels.topics is not None)
    _check_spec_supports_task(spec, labels.task)
    check_source_leaks(spec.plan, runtime.resource_loader, dataset.corpus, labels)

    names = sorted(block_names or spec.search.get_source_blocks())
    if blocks.can_fit_in_memory(names, worker_pool):
        sharded_blocks, blocks_by_name = None, blocks.join_shards(names, worker_pool)
    else:
        sharded_blocks = blocks.to_sharded(names, worker_pool)
        blocks_by_name = sharded_blocks.get_blocks(names)
    return LabelledBlocks(
        encoded_labels=labels,
        measure=measure,
        blocks=blocks_by_name,
        block_keys=blocks.keys,
        texts=dataset.corpus,
        resource_loader=runtime.resource_loader,
        fit_member=fit_member,
        worker_count=worker_pool.worker_count,
        sharded_blocks=sharded_blocks,
    )


def _check_spec_supports_task(spec: TrainSpec, task: Task) -> None:
    """Raise if a learner, a target recall or a target precision is invalid for `task`."""
    for learner in spec.search.candidates:
        if learner.traits.shapes and task.shape not in learner.traits.shapes:
            raise TextmillError(
                f"learner.type: '{learner.step.name}' is for {format_list(learner.traits.shapes)} "
                f"tasks, and this one is {task.shape}."
            )
    if spec.recall:
        resolve_class_targets(task, spec.recall, "recall")
    if spec.precision:
        precision_by_class = spec.precision if isinstance(spec.precision, dict) else {}
        resolve_class_targets(task, precision_by_class, "precision")


def _plan_fit_jobs(
    dataset: SplitDataset,
    tuner: Tuner,
    learner: Learner,
    pending_splits: list[Split],
    scalers: FinalScalers,
) -> _FitJobs:
    """Return the jobs that fit `learner`, each with the evaluation sets that it must score."""
    has_single_split = len(tuner.splits) == 1 and not _is_split_by_time(dataset)
    if learner.traits.once and has_single_split and _has_few_repeats(dataset):
        # The learner is too expensive to refit, so the development fit is the final model.
        final_job = replace(tuner.create_job([learner], tuner.splits[0]), return_state=True)
        fold_jobs = [final_job] if pending_splits else []
    else:
        final_job = Job(
            [learner],
            dataset.final_rows,
            return_state=True,
            track_statistics=True,
            prefitted_scalers=scalers.prefitted,
        )
        fold_jobs = [tuner.create_job([learner], split) for split in pending_splits]

    test_job, repeated_test_job = _choose_test_jobs(
        dataset, final_job, fold_jobs, len(tuner.splits)
    )
    for name, rows in dataset.test_sets.items():
        test_job.eval_sets[_TEST_SET_PREFIX + name] = rows
    if repeated_test_job is not test_job:
        repeated_test_job.eval_sets[_REPEATED] = dataset.is_repeated.nonzero()[0]
    if len(out_of_scope_rows := find_out_of_scope_rows(dataset)):
        final_job.eval_sets[_OUT_OF_SCOPE] = out_of_scope_rows
    return _FitJobs(final_job, fold_jobs, test_job, repeated_test_job)


def _choose_test_jobs(
    dataset: SplitDataset, final_job: Job, fold_jobs: list[Job], split_count: int
) -> tuple[Job, Job]:
    """Return the job that scores the test rows, and the one for those that training rows repeat.

    An existing job is reused if it omits too few training rows to change the score.
    """
    if np.isin(final_job.training_rows, dataset.training_rows).all():
        return final_job, final_job
    has_test_files = bool(dataset.corpus.test_names)
    min_row_count = (1 - _MAX_COPY_FRACTION) * len(final_job.training_rows)
    has_few_copies = len(dataset.training_rows) >= min_row_count
    if has_test_files and fold_jobs and has_few_copies and _has_few_repeats(dataset):
        return final_job, fold_jobs[0]
    # In a split by time, the development fit omits the latest training rows, which matter most.
    has_development_fit = split_count == len(fold_jobs) == 1 and not _is_split_by_time(dataset)
    if has_development_fit and (not has_test_files or final_job.learners[0].traits.once):
        return fold_jobs[0], fold_jobs[0]
    test_job = Job(final_job.learners, dataset.training_rows)
    return test_job, test_job


def _is_split_by_time(dataset: SplitDataset) -> bool:
    return dataset.encoded_labels.split_metadata.times is not None


def _has_few_repeats(dataset: SplitDataset) -> bool:
    return all(
        dataset.is_repeated[rows].mean() <= _MAX_REPEATED_FRACTION
        for rows in dataset.test_sets.values()
    )


def _run_fit_jobs(data: LabelledBlocks, jobs: _FitJobs, runtime: Runtime) -> dict[Job, FitResult]:
    """Run each distinct job once, prune the store, and return the fits by job."""
    distinct_jobs = list(dict.fromkeys([jobs.final, *jobs.folds, jobs.test]))
    results = run_jobs(data, distinct_jobs, runtime.worker_pool, "Fitting")
    runtime.resource_loader.store.prune_entries()
    return {job: fit for job, (fit,) in zip(distinct_jobs, results, strict=True)}


def _add_recall_thresholds(result: TuningResult, target_recalls: dict[str, float]) -> TuningResult:
    """Return `result` with thresholds that reach `target_recalls`, and with the predictions,
    precision bins and quantifier recomputed under them."""
    # The thresholds apply to the saved calibration, whose scale differs slightly from the folds'.
    probabilities = result.postprocessor.predict_from_scores(result.scores).probabilities
    thresholds = fit_recall_thresholds(result.eval_prediction, probabilities, target_recalls)
    postprocessor = replace(result.postprocessor, recall_thresholds=thresholds)
    predictions = postprocessor.apply_recall_thresholds(result.predictions)
    eval_prediction = replace(
        result.eval_prediction,
        decisions=predictions.predicted_labels,
        confidence=predictions.confidence,
    )
    postprocessor.precision_bins = compute_precision_bins(
        eval_prediction, predictions.probabilities
    )
    if quantifier := postprocessor.quantifier:  # its error rates depend on the predicted labels
        postprocessor.quantifier = Quantifier.fit(
            eval_prediction,
            predictions.posteriors,
            Measure.from_name("accuracy"),
            quantifier.method,
        )
    return replace(
        result,
        postprocessor=postprocessor,
        predictions=predictions,
        eval_prediction=eval_prediction,
    )


def _build_model(
    spec: TrainSpec,
    dataset: SplitDataset,
    data: LabelledBlocks,
    tuning_result: TuningResult,
    final_fit: FitResult,
    final_rows: Array,
) -> Model:
    """Return the model to save, without its monitoring statistics."""
    learner, labels, corpus = tuning_result.learner, dataset.encoded_labels, dataset.corpus
    plan = spec.plan.select_blocks(learner.get_source_blocks())
    reads_target = any("start" in block.context for block in plan.blocks.values())
    is_labelled_text = (labels.raw_label_indices >= 0) & ~labels.is_class_name
    labelled_rows = final_rows[is_labelled_text[final_rows]]
    # Rows that a lexicon labelled are not attested, and do not count as seen in evaluation.
    seen_rows = labelled_rows
    if "attested" in corpus:
        seen_rows = labelled_rows[corpus["attested"][labelled_rows]]
    cv_scores, cv_baselines, held_out_means = _summarise_held_out_rows(tuning_result, data)
    return Model(
        plan=plan,
        learner=learner,
        predictor=load_predictor(learner, tuning_result.blend.merge_state(final_fit.state)),
        task_step=labels.task_step,
        postprocessor=tuning_result.postprocessor,
        measure=data.measure.step,
        schema=msgspec.structs.replace(dataset.schema, reads_target=reads_target),
        resources=data.resource_loader.collect_embedded_states(plan.list_steps()),
        precision=spec.precision,
        recall=spec.recall,
        training_texts=np.unique(labels.split_metadata.text_keys[seen_rows]),
        near_duplicates=dataset.near_duplicates.build_index(seen_rows),
        metadata={
            "recipe": spec.recipe,
            "language": spec.language,
            "rows": len(labelled_rows),
            "chosen": learner.note,
            "categories": _collect_categories(corpus, labelled_rows),
            "settings": spec.settings,
            "cv_scores": cv_scores,
            "cv_baselines": cv_baselines,
            "credits": data.resource_loader.collect_credits([*plan.list_steps(), learner.step]),
            "held_out_means": held_out_means,
        },
    )


def _summarise_held_out_rows(
    result: TuningResult, data: LabelledBlocks
) -> tuple[dict[str, float], State, list[float] | None]:
    """Return the held-out scores and baselines by measure, and the mean class probabilities."""
    if not len(result.held_out_rows):
        return {}, {}, None
    labels = data.encoded_labels
    measures = select_reported_measures(data.measure, labels.task, labels.topics is not None)
    baselines = compute_baselines(measures, result.eval_prediction)
    return (
        {measure.name: measure.score(result.eval_prediction) for measure in measures},
        {name: asdict(baseline) for name, baseline in baselines.items()},
        result.predictions.probabilities.mean(axis=0).tolist(),
    )


def _collect_categories(corpus: Corpus, rows: Array) -> dict[str, list[str]]:
    """Return the repeated values of each low-cardinality feature column, for the demo form.

    High-cardinality columns are omitted, because their values are likely to be personal names.
    """
    categories = {}
    for name in corpus.column_types:
        if name.startswith("column:"):
            counts = Counter(corpus[name][rows].tolist())
            if len(counts) <= _MAX_CATEGORY_COUNT:
                values = (value for value, count in counts.items() if value and count > 1)
                categories[name.removeprefix("column:")] = sorted(values)
    return categories


def _collect_test_scores(
    dataset: SplitDataset, jobs: _FitJobs, fits: Mapping[Job, FitResult], blend: Blend
) -> dict[str, Array]:
    """Return each test set's blended scores, each row's from a fit that excluded its text."""
    test_scores = {}
    for name, rows in dataset.test_sets.items():
        scores = fits[jobs.test].scores[_TEST_SET_PREFIX + name].copy()
        if jobs.repeated_test is not jobs.test:
            is_repeated = dataset.is_repeated[rows]
            indices = jobs.repeated_test.eval_sets[_REPEATED].searchsorted(rows[is_repeated])
            scores[is_repeated] = fits[jobs.repeated_test].scores[_REPEATED][indices]
        test_scores[name] = blend.combine_terms(scores)
    return test_scores


def _get_validation_name(dataset: SplitDataset, splits: list[Split]) -> str:
    """Return the name for the held-out rows' scores, avoiding a test set that is named "dev"."""
    if len(splits) > 1:
        return "cv"
    return DEV if "dev" in dataset.test_sets else "dev"


def _summarise_trials(result: TuningResult, measure: Measure) -> list[State]:
    """Return each trial's settings and score, or an empty list if there was nothing to compare."""
    if len(result.trials) <= 1:
        return []
    return [
        trial.learner.note | {"score": measure.sign * trial.signed_score} for trial in result.trials
    ]
