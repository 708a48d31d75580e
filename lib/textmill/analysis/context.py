"""Tunes and evaluates variants of one configuration on the same feature blocks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import msgspec

from textmill.config.run import Run
from textmill.config.specs import resolve_specs
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.corpus.splits import Split
from textmill.inference.learner_spec import Search
from textmill.measures.base import EvalPrediction
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.evaluation import build_eval_prediction
from textmill.training.fitting import build_labelled_blocks
from textmill.training.graph import DIVIDE, EXTRACT
from textmill.training.runner import Job, run_jobs
from textmill.training.splitting import SplitDataset
from textmill.training.tuning import Tuner, TuningResult

_LEARNERS_PER_JOB = 6


@dataclass
class StudyContext:
    """A run computed up to its feature blocks, on which a study tunes and evaluates variants."""

    run: Run
    dataset: SplitDataset
    data: LabelledBlocks

    @classmethod
    def from_run(cls, run: Run) -> StudyContext:
        """Return the context of `run`, executing its stages up to feature extraction."""
        dataset, blocks = run.get_output(DIVIDE), run.get_output(EXTRACT)
        data = build_labelled_blocks(run.specs.train, run.runtime, dataset, blocks, blocks.keys)
        return cls(run, dataset, data)

    @property
    def search(self) -> Search:
        """The hyperparameter search of the unmodified configuration."""
        return self.run.specs.train.search

    def with_rows(self, rows: Array) -> StudyContext:
        """Return a copy whose training rows are `rows`."""
        return replace(self, dataset=replace(self.dataset, training_rows=rows))

    def get_splits(self) -> list[Split]:
        """Return the validation splits, or an empty list if there are too few labelled rows."""
        return self.dataset.plan_validation_splits(self.search)

    def resolve_variant(self, overrides: Mapping[str, Any]) -> Search:
        """Return the hyperparameter search of the configuration with `overrides` applied."""
        return resolve_specs(self.run.config.with_overrides(overrides)).train.search

    def tune_searches(
        self, searches: list[Search], progress_label: str = "", splits: list[Split] | None = None
    ) -> list[TuningResult]:
        """Return the result of each of `searches` on `splits`, by default the validation splits."""
        if not (splits := splits or self.get_splits()):
            raise TextmillError("There are too few labelled rows to hold any out.")
        tuner = Tuner(self.data, splits, self.run.runtime.worker_pool, progress_label)
        results = tuner.tune_searches(searches)
        self.data.resource_loader.store.prune_entries()
        return results

    def evaluate_on_sets(
        self, tuning_results: list[TuningResult], eval_sets: dict[str, Array]
    ) -> dict[str, list[EvalPrediction]]:
        """Refit each tuned learner on all training rows, and return its predictions by set name.

        `eval_sets` maps each name to row indices.
        """
        job_count = math.ceil(len(tuning_results) / _LEARNERS_PER_JOB)
        learners = [result.learner for result in tuning_results]
        jobs = [
            Job([learners[index] for index in indices], self.dataset.training_rows, eval_sets)
            for indices in np.array_split(np.arange(len(learners)), job_count)
        ]
        fits_by_job = run_jobs(self.data, jobs, self.run.runtime.worker_pool, "Testing")
        fits = list(chain.from_iterable(fits_by_job))
        predictions_by_set: dict[str, list[EvalPrediction]] = {name: [] for name in eval_sets}
        for name, rows in eval_sets.items():
            corpus = self.dataset.corpus.take(rows)
            for result, fit in zip(tuning_results, fits, strict=True):
                scores = result.blend.combine_terms(fit.scores[name])
                predictions = result.postprocessor.predict_from_scores(scores)
                predictions_by_set[name].append(
                    build_eval_prediction(result.postprocessor, corpus, predictions)
                )
        return predictions_by_set


def with_tuned_c(search: Search, tuning_result: TuningResult) -> Search:
    """Return `search` with C fixed at its value in `tuning_result`, if that learner has one."""
    c = tuning_result.learner.step.options.get("c")
    return search if c is None else msgspec.structs.replace(search, c=[c])
