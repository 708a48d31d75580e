"""Hyperparameter search: select a learner and its C by held-out scores, then calibrate it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from textmill.calibration.postprocessing import (
    HeldOutScores,
    Postprocessor,
    Predictions,
    predict_from_scores,
)
from textmill.calibration.thresholds import compute_precision_bins
from textmill.core.lazy import Array, np
from textmill.corpus.splits import Split
from textmill.inference.learner_spec import Learner, Search
from textmill.learners.linear.blending import Blend, can_blend
from textmill.learners.methods import build_method
from textmill.measures.base import EvalPrediction
from textmill.runtime.pool import WorkerPool
from textmill.tasks.base import LARGE_CLASS_COUNT, MIN_CALIBRATION_ROWS, Task
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.runner import Job, run_jobs

HELD_OUT = "held"  # the key of a split's held-out rows in `Job.eval_sets`
_C_RANGE = (0.001, 100.0)
_MIN_HELD_OUT_TEXTS = 25
_PSEUDO_LABEL_BONUS = 0.3  # divided by the square root of the held-out row count
_MIN_EVIDENCE_TO_CHOOSE_C = 60_000  # held-out rows * (classes - 1)
_MIN_GAIN = 0.001  # in the measure; a smaller gain does not extend the search


@dataclass
class Trial:
    learner: Learner
    scores: Array  # of the held-out rows, in split order
    signed_score: float = math.nan  # the measure, signed so that higher is better


@dataclass
class TuningResult:
    """The selected learner, with the postprocessing that was fitted on its held-out scores."""

    learner: Learner
    postprocessor: Postprocessor
    held_out_rows: Array
    predictions: Predictions  # cross-fitted
    eval_prediction: EvalPrediction
    scores: Array  # of `held_out_rows`, blended
    blend: Blend  # must be applied to the scores and state of any fit of `learner`
    trials: list[Trial] = field(default_factory=list)


def get_initial_candidates(search: Search, task: Task) -> list[Learner]:
    """Return the first round of `search`: each candidate with each of its initial values of C."""
    return [
        learner.with_c(c)
        for learner in search.candidates
        for c in _get_initial_c_values(learner, search, task)
    ]


def _get_initial_c_values(learner: Learner, search: Search, task: Task) -> Sequence[float | None]:
    if "c" not in learner.step.component.parameters or search.c is None:
        return [None]
    if isinstance(search.c, list):
        return search.c
    start = learner.traits.c_start
    if _should_search_c(search, task):
        return [_get_adjacent_c(start, -1), start, _get_adjacent_c(start, 1)]
    # With more classes each has a smaller fraction of the rows, and needs less regularisation.
    clipped_class_count = min(max(len(task.classes), 4), 100)
    return [float(f"{start * clipped_class_count**0.5 / 2:.2g}")]


def _get_adjacent_c(c: float, direction: int) -> float:
    """Return the value after (`direction` 1) or before (-1) `c` in 0.01, 0.03, 0.1, 0.3, 1, ..."""
    return float(f"{10 ** ((round(2 * math.log10(c)) + direction) / 2):.0e}")


def _should_search_c(search: Search, task: Task) -> bool:
    # In a single-label task, blending compensates for a slightly suboptimal C.
    is_fixed_c_enough = task.shape == "single" and (
        len(task.classes) > LARGE_CLASS_COUNT or search.candidates[0].blend
    )
    return search.c == "auto" or (search.c == "quick" and not is_fixed_c_enough)


def _get_next_candidates(search: Search, trials: list[Trial], task: Task) -> list[Learner]:
    """Return the best learner with the next C, if its C is at an end of the tried range and the
    score is still improving. An empty list ends the search."""
    best = select_best_trial(trials)
    c = best.learner.step.options.get("c")
    if not _should_search_c(search, task) or c is None:
        return []
    trials_by_c = {
        trial.learner.step.options["c"]: trial
        for trial in trials
        if trial.learner.with_c(c) == best.learner
    }
    for direction in (-1, 1):
        next_c = _get_adjacent_c(c, direction)
        previous = trials_by_c.get(_get_adjacent_c(c, -direction))
        is_improving = previous and best.signed_score - previous.signed_score > _MIN_GAIN
        if next_c not in trials_by_c and is_improving and _C_RANGE[0] <= next_c <= _C_RANGE[1]:
            return [best.learner.with_c(next_c)]
    return []


def select_best_trial(trials: list[Trial]) -> Trial:
    """Return the trial with the best score.

    Ties are common with few rows. They go to the second trial, which has the middle value of C.
    """

    def compute_adjusted_score(trial: Trial) -> float:
        if not trial.learner.uses_pseudo_labels:
            return trial.signed_score
        # Pseudo-labels usually help, so omitting them must win by more than the sampling noise.
        return trial.signed_score + _PSEUDO_LABEL_BONUS / max(len(trial.scores), 1) ** 0.5

    default_trial = trials[min(1, len(trials) - 1)]
    return max([default_trial, *trials], key=compute_adjusted_score)


class Tuner:
    """Tunes any number of searches on the same splits, so that they share each fold's scaling."""

    def __init__(
        self,
        data: LabelledBlocks,
        splits: list[Split],
        worker_pool: WorkerPool,
        progress_label: str = "",
    ) -> None:
        self.data, self.splits = data, splits
        self.worker_pool, self.progress_label = worker_pool, progress_label
        self.encoded_labels = data.encoded_labels
        rows = np.concatenate([np.zeros(0, int), *(split.held_out for split in splits)])
        self.held_out_rows = rows
        # Many copies of a few texts are too little evidence to fit block weights or thresholds.
        text_count = len(np.unique(self.encoded_labels.split_metadata.near_duplicate_keys[rows]))
        self.has_few_texts = text_count < _MIN_HELD_OUT_TEXTS and len(rows) >= MIN_CALIBRATION_ROWS

    def tune_searches(self, searches: list[Search]) -> list[TuningResult]:
        """Return each search's best learner, calibrated on the held-out rows of all splits."""
        trials_by_search, pending_splits = self.run_trials(searches)
        best_learners = [select_best_trial(trials).learner for trials in trials_by_search]
        pending_scores = self._compute_held_out_scores(best_learners, pending_splits)
        arguments = zip(searches, trials_by_search, pending_scores, strict=True)
        return self.worker_pool.map_locally(lambda args: self.build_result(*args), arguments)

    def run_trials(self, searches: list[Search]) -> tuple[list[list[Trial]], list[Split]]:
        """Return each search's trials, and the splits on which they have not been fitted.

        If every search has a single candidate, nothing is fitted.
        """
        task = self.encoded_labels.task
        candidates_by_search = [
            self._add_pseudo_label_variants(get_initial_candidates(search, task))
            for search in searches
        ]
        if all(len(candidates) == 1 for candidates in candidates_by_search):
            empty_scores = self._concatenate_scores([])
            trials = [[Trial(learner, empty_scores)] for (learner,) in candidates_by_search]
            return trials, self.splits

        tuning_splits = self._select_tuning_splits(searches)
        trials_by_search: list[list[Trial]] = [[] for _ in searches]
        while any(candidates_by_search):
            self._run_round(searches, candidates_by_search, tuning_splits, trials_by_search)
            candidates_by_search = [
                _get_next_candidates(search, trials, task)
                for search, trials in zip(searches, trials_by_search, strict=True)
            ]
        return trials_by_search, self.splits[len(tuning_splits) :]

    def _run_round(
        self,
        searches: list[Search],
        candidates_by_search: list[list[Learner]],
        splits: list[Split],
        trials_by_search: list[list[Trial]],
    ) -> None:
        """Fit and score the candidates on `splits`, and append them to `trials_by_search`."""
        learners = [learner for candidates in candidates_by_search for learner in candidates]
        scores = map(self._concatenate_scores, self._compute_held_out_scores(learners, splits))
        pending: list[tuple[Search, Trial]] = []
        for search, candidates, trials in zip(
            searches, candidates_by_search, trials_by_search, strict=True
        ):
            new_trials = [Trial(learner, next(scores)) for learner in candidates]
            trials.extend(new_trials)
            if len(trials) > 1:  # a single trial is compared with nothing
                pending += [(search, trial) for trial in new_trials]
        signed_scores = self.worker_pool.map_locally(lambda pair: self._score_trial(*pair), pending)
        for (_, trial), signed_score in zip(pending, signed_scores, strict=True):
            trial.signed_score = signed_score

    def create_job(self, learners: list[Learner], split: Split) -> Job:
        """Return the job that fits `learners` on `split`, and scores its held-out rows."""
        validation_set = HELD_OUT if len(self.splits) == 1 else None
        return Job(learners, split.train, {HELD_OUT: split.held_out}, validation_set=validation_set)

    def build_result(
        self, search: Search, trials: list[Trial], pending_scores: list[Array]
    ) -> TuningResult:
        """Return the best of `trials`, with block weights and postprocessing fitted on its scores.

        `pending_scores` holds its scores on each of the splits that `run_trials` returned.
        """
        best = select_best_trial(trials)
        terms = self._concatenate_scores([best.scores, *pending_scores])
        groups = self.encoded_labels.split_metadata.groups[self.held_out_rows]
        if len(self.splits) == 1:
            fold_indices = (groups >> 20) % 2  # two halves by group hash, for cross-fitting
        else:
            fold_sizes = [len(split.held_out) for split in self.splits]
            fold_indices = np.repeat(np.arange(len(self.splits)), fold_sizes)

        blend = self._fit_blend(best.learner, terms)
        scores = self._blend_cross_fitted(best.learner, terms, fold_indices)
        held_out = self._build_held_out_scores(search, best.learner, scores)
        decision_params = held_out.fit_decision_params()
        if len(self.held_out_rows):
            predictions = held_out.predict_cross_fitted(fold_indices)
        else:
            predictions = predict_from_scores(held_out.task, decision_params, held_out.scores)
        eval_prediction, quantifier = held_out.build_eval_prediction(predictions, search.quantifier)
        eval_prediction.groups = groups
        precision_bins = compute_precision_bins(eval_prediction, predictions.probabilities)
        return TuningResult(
            learner=best.learner,
            postprocessor=Postprocessor(held_out.task, decision_params, quantifier, precision_bins),
            held_out_rows=self.held_out_rows,
            predictions=predictions,
            eval_prediction=eval_prediction,
            scores=scores,
            blend=blend,
            trials=trials,
        )

    def _add_pseudo_label_variants(self, learners: list[Learner]) -> list[Learner]:
        """Return `learners` with pseudo-labels enabled for the linear ones, if there is a pool.
        With enough held-out rows to compare them, the variants without are included too."""
        if not self.encoded_labels.in_unlabelled_pool.any():
            return learners
        options = (False, True) if len(self.held_out_rows) >= MIN_CALIBRATION_ROWS else (True,)
        variants: list[Learner] = []
        for learner in learners:
            variants += [learner] if learner.is_method else map(learner.with_pseudo_labels, options)
        return variants

    def _select_tuning_splits(self, searches: list[Search]) -> list[Split]:
        """Return all splits or, if only C is searched, the first ones that have enough rows."""
        searches_only_c = all(
            search.c in ("auto", "quick") and len(search.candidates) == 1 for search in searches
        )
        if not searches_only_c or self.data.measure.traits.topics:
            return self.splits
        cumulative_sizes = np.cumsum([len(split.held_out) for split in self.splits])
        evidence = cumulative_sizes * max(len(self.encoded_labels.task.classes) - 1, 1)
        return self.splits[: max(2, int(evidence.searchsorted(_MIN_EVIDENCE_TO_CHOOSE_C)) + 1)]

    def _compute_held_out_scores(
        self, learners: list[Learner], splits: list[Split]
    ) -> list[list[Array]]:
        """Return, for each learner, its scores on each split's held-out rows."""
        jobs = [self.create_job(learners, split) for split in splits]
        fits_by_split = run_jobs(self.data, jobs, self.worker_pool, self.progress_label)
        return [
            [fits[index].scores[HELD_OUT] for fits in fits_by_split]
            for index in range(len(learners))
        ]

    def _concatenate_scores(self, scores_by_split: list[Array]) -> Array:
        if non_empty := [scores for scores in scores_by_split if len(scores)]:
            return np.concatenate(non_empty)
        return np.zeros((0, len(self.encoded_labels.task.classes)))

    def _fit_blend(
        self, learner: Learner, terms: Array, mask: Array | slice = slice(None)
    ) -> Blend:
        """Return block weights fitted on `terms[mask]`, the held-out rows' per-block scores."""
        labels, rows = self.encoded_labels, self.held_out_rows[: len(terms)][mask]
        if not (learner.blend and can_blend(labels.task)):
            return Blend()
        if self.has_few_texts:
            return Blend(len(learner.inputs))
        weights = None if labels.weights is None else labels.weights[rows]
        return Blend.fit(terms[mask], labels.targets[rows], len(learner.inputs), weights)

    def _blend_cross_fitted(self, learner: Learner, terms: Array, fold_indices: Array) -> Array:
        """Return the scores of each fold under block weights fitted on the other folds, which
        avoids an optimistic bias. Two-dimensional `terms` are already scores."""
        if terms.ndim == 2:
            return terms
        row_count, _, class_count = terms.shape
        scores = np.empty((row_count, class_count))
        for fold_index in np.unique(fold_indices):
            in_fold = fold_indices == fold_index
            blend = self._fit_blend(learner, terms, ~in_fold)
            scores[in_fold] = blend.combine_terms(terms[in_fold])
        return scores

    def _build_held_out_scores(
        self, search: Search, learner: Learner, scores: Array
    ) -> HeldOutScores:
        """Return `scores`, which are those of the first held-out rows, with their gold labels."""
        labels, rows = self.encoded_labels, self.held_out_rows[: len(scores)]
        topic_indices = None
        if labels.topics is not None:
            topic_indices = np.unique(labels.topics[rows], return_inverse=True)[1]
        skip_tuning = (
            search.decision == "plain" or not build_method(learner).calibrated or self.has_few_texts
        )
        weights = None if labels.weights is None else labels.weights[rows]
        is_blended = learner.blend and can_blend(labels.task)
        return HeldOutScores(
            labels.task,
            self.data.measure,
            scores,
            labels.targets[rows],
            topic_indices,
            skip_tuning,
            weights,
            is_blended,
        )

    def _score_trial(self, search: Search, trial: Trial) -> float:
        """Return the trial's value of the measure, signed so that higher is better."""
        if not len(self.held_out_rows):
            return 0.0
        measure = self.data.measure
        scores = self._fit_blend(trial.learner, trial.scores).combine_terms(trial.scores)
        held_out = self._build_held_out_scores(search, trial.learner, scores)
        decision_params = held_out.fit_decision_params()
        predictions = predict_from_scores(held_out.task, decision_params, held_out.scores)
        if measure.traits.topics:
            eval_prediction = held_out.build_eval_prediction(predictions, search.quantifier)[0]
        else:
            eval_prediction = EvalPrediction(
                held_out.task, held_out.gold, predictions.predicted_labels, weights=held_out.weights
            )
        return measure.sign * measure.score(eval_prediction)
