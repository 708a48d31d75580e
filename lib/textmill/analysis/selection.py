"""Automatic selection of blocks, weights, preprocessing steps and training sets."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

from textmill.analysis.context import StudyContext, with_tuned_c
from textmill.analysis.scoring import compare_with_first
from textmill.analysis.strategies import SearchState
from textmill.components.fingerprint import compute_digest, derive_key
from textmill.components.registry import Step
from textmill.config.learner_inputs import EmptySelectionError
from textmill.config.loading import Config
from textmill.config.run import IngestFunction, Run
from textmill.config.specs import resolve_specs
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.lazy import Array
from textmill.core.result_table import ResultTable, Row
from textmill.core.settings import Tree, merge_settings
from textmill.measures.base import Measure
from textmill.runtime.store import Store
from textmill.training.graph import TRAINING
from textmill.training.ingestion import ingest_dataset
from textmill.training.tuning import TuningResult

AXES = ("blocks", "weights", "preprocessing", "data")
_SWITCH_PATHS_BY_AXIS = {"preprocessing": ("preprocess", "mutations"), "data": ("labels", "also")}
_WEIGHT_FACTORS = (0.5, 1, 2)
_HOLDOUT_FRACTION = 0.2
_BATCH_SIZE = 8


@dataclass
class Choice:
    """One dimension of the search space."""

    name: str
    values: list[Any]
    start: int  # the index of the recipe's value in `values`
    path: tuple[str, ...] = ()  # the keys of the setting; empty if a block is switched on or off

    @property
    def column_name(self) -> str:
        is_block_weight = self.path[-1:] == ("weight",) and self.name == self.path[1]
        return f"{self.name} weight" if is_block_weight else self.name


def list_choices(
    config: Config, over: Sequence[str], only: Sequence[str], vary: Tree
) -> list[Choice]:
    """Return the choices along the axes `over`, restricted to the names in `only` if it has any.

    `vary` adds a choice for each dotted settings key, with the values to try.
    """
    if unknown_axes := set(over) - set(AXES):
        raise make_unknown_name_error("axis", unknown_axes.pop(), AXES, "--over")
    scalings, settings = resolve_specs(config).scale.inputs, config.to_tree()
    choices = []
    if "blocks" in over:
        choices += [Choice(scaling.name, [False, True], 1) for scaling in scalings]
    if "weights" in over:
        for scaling in scalings:
            weights = [scaling.weight * factor for factor in _WEIGHT_FACTORS]
            choices.append(Choice(scaling.name, weights, 1, ("scale", scaling.name, "weight")))
    for axis, (section, key) in _SWITCH_PATHS_BY_AXIS.items():
        if axis in over:
            choices += [
                Choice(name, [False, value or True], int(value is not False), (section, key, name))
                for name, value in settings[section][key].items()
            ]
    names = [choice.name for choice in choices]
    if unknown_names := set(only) - set(names):
        raise make_unknown_name_error("choice", unknown_names.pop(), names, "--only")
    choices = [choice for choice in choices if not only or choice.name in only]
    choices += [Choice(key, list(values), 0, tuple(key.split("."))) for key, values in vary.items()]
    if not choices:
        raise TextmillError("There is nothing to choose among. Try another --over, or --vary.")
    return choices


class _DeadlineExceededError(Exception):
    pass


@dataclass
class RecipeSearch:
    """Scores search states by cross-validation.

    The best of many scores is biased upwards, so a fifth of the training rows is held out to
    evaluate the selected state. Test sets are never used.
    """

    config: Config
    choices: list[Choice]
    score_cache: Store  # keyed by each variant's dependencies, so that a second run resumes
    deadline: float = math.inf  # on the clock of `time.monotonic`
    ingest_function: IngestFunction = ingest_dataset
    scores: dict[SearchState, float] = field(default_factory=dict)
    # The most recent result of `_get_context`, by its extraction key.
    _context_cache: dict[str, tuple[StudyContext, Array]] = field(default_factory=dict)

    @property
    def _start_state(self) -> SearchState:
        return tuple(choice.start for choice in self.choices)

    def build_config(self, state: SearchState) -> Config:
        """Return the configuration with the values that `state` selects."""
        overrides: Tree = {"select": {"drop": list(self.config.select.drop)}}
        for choice, index in zip(self.choices, state, strict=True):
            value = choice.values[index]
            if choice.path:
                for key in reversed(choice.path):
                    value = {key: value}
                overrides = merge_settings(overrides, value)
            elif not value:
                overrides["select"]["drop"].append(choice.name)
        return self.config.with_overrides(overrides)

    def run_strategy(self, strategy: Step) -> tuple[Config, list[ResultTable]]:
        """Return the best configuration, with a table of its held-out score and one of all trials.

        The search stops early at the deadline.
        """
        context, _ = self._get_context([self._create_run(self.config)])
        (baseline,) = context.tune_searches([context.search], "Tuning")

        def evaluate_states(states: Sequence[SearchState]) -> list[float]:
            new_states = [state for state in dict.fromkeys(states) if state not in self.scores]
            self._score_states(new_states, baseline)
            return [self.scores[state] for state in states]

        notes, sizes = [], [len(choice.values) for choice in self.choices]
        try:
            evaluate_states([self._start_state])
            strategy.component.target(sizes, self._start_state, evaluate_states, **strategy.options)
        except _DeadlineExceededError:
            notes.append("The time budget ran out. Run the same command again to go on.")
        best_state = max(self.scores, key=self.scores.__getitem__)
        return self.build_config(best_state), [
            self._evaluate_selection(best_state),
            self._build_trial_table(context.data.measure, notes),
        ]

    def _create_run(self, config: Config) -> Run:
        return Run(config, ingest_function=self.ingest_function)

    def _get_context(self, variants: Sequence[Run]) -> tuple[StudyContext, Array]:
        """Return a context of the search rows with the blocks of `variants`, and the held-out rows.

        All `variants` must have the same extraction key.
        """
        config = variants[0].config
        key = _compute_extraction_key(config)
        required_blocks = {name for variant in variants for name in variant.specs.extract.blocks}
        cache = self._context_cache
        if key not in cache or not required_blocks <= set(cache[key][0].data.blocks):
            cache.clear()
            run = Run(config, extra_blocks=required_blocks, ingest_function=self.ingest_function)
            context = StudyContext.from_run(run)
            encoded_labels, seed = context.dataset.encoded_labels, config.split.seed + 2
            split = encoded_labels.split_metadata.make_holdout(
                context.dataset.training_rows, encoded_labels.strata, _HOLDOUT_FRACTION, seed
            )
            if not len(split.held_out):
                raise TextmillError("There are too few labelled rows to select on.")
            cache[key] = context.with_rows(split.train), split.held_out
        return cache[key]

    def _score_states(self, states: list[SearchState], baseline: TuningResult) -> None:
        """Add each of `states` to `scores`, from the cache or else by cross-validation."""
        pending_by_extraction: dict[str, list[tuple[SearchState, str, Run]]] = {}
        for state in states:
            try:
                variant = self._create_run(self.build_config(state))
            except EmptySelectionError:
                self.scores[state] = -math.inf
                continue
            cache_key = derive_key(variant.get_cache_key(TRAINING), baseline.learner.step)
            if cached := self.score_cache.get_state(cache_key):
                self.scores[state] = cached["score"]
            else:
                extraction_key = _compute_extraction_key(variant.config)
                pending = pending_by_extraction.setdefault(extraction_key, [])
                pending.append((state, cache_key, variant))
        for pending in pending_by_extraction.values():
            for batch in batched(pending, _BATCH_SIZE, strict=False):
                if self.scores and time.monotonic() > self.deadline:
                    raise _DeadlineExceededError
                scores = self._score_variants([variant for _, _, variant in batch], baseline)
                for (state, cache_key, _), score in zip(batch, scores, strict=True):
                    self.scores[state] = score
                    self.score_cache.put_state(cache_key, {"score": score})

    def _score_variants(self, variants: Sequence[Run], baseline: TuningResult) -> list[float]:
        """Return each variant's cross-validated score, signed so that higher is better.

        A variant with unchanged learner settings reuses the C of `baseline`.
        """
        context, _ = self._get_context(variants)
        searches = []
        for variant in variants:
            search = variant.specs.train.search
            has_same_learner = variant.config.learner == self.config.learner
            searches.append(with_tuned_c(search, baseline) if has_same_learner else search)
        measure = context.data.measure
        results = context.tune_searches(searches, "Selecting")
        return [measure.sign * measure.score(result.eval_prediction) for result in results]

    def _evaluate_selection(self, best_state: SearchState) -> ResultTable:
        """Return a table that compares `best_state` with the recipe on the held-out rows."""
        configs = {"as given": self.config, "selected": self.build_config(best_state)}
        eval_predictions = {}
        for name, config in configs.items():
            run = self._create_run(config)
            context, held_out_rows = self._get_context([run])
            tuning_results = context.tune_searches([run.specs.train.search], "Checking")
            predictions_by_set = context.evaluate_on_sets(tuning_results, {name: held_out_rows})
            (eval_predictions[name],) = predictions_by_set[name]
        measure = context.data.measure
        title = "The selection, on training rows that the search never saw"
        table = compare_with_first(title, "recipe", measure, eval_predictions)
        original_row, selected_row = table.rows
        original_score, selected_score = original_row[measure.name], selected_row[measure.name]
        if best_state == self._start_state:
            table.summary = (
                f"The search found nothing better than the recipe as given, whose {measure.name} "
                f"on rows that the search never saw is {original_score:.3f}."
            )
        else:
            verdict = selected_row["verdict"].replace("unclear", "not clearly better")
            table.summary = (
                f"The selected recipe is {verdict} than the one given: {measure.name} "
                f"{selected_score:.3f} against {original_score:.3f}, on rows that the search never "
                "saw."
            )
        return table

    def _build_trial_table(self, measure: Measure, notes: list[str]) -> ResultTable:
        rows = []
        for state, score in sorted(self.scores.items(), key=lambda item: -item[1]):
            if math.isfinite(score):
                row: Row = {
                    choice.column_name: _format_choice_value(choice.values[index])
                    for choice, index in zip(self.choices, state, strict=True)
                }
                rows.append(row | {measure.name: measure.sign * score})
        bias_note = "These scores chose the winner, so the best is too high."
        return ResultTable("What was tried", rows, [*notes, bias_note])


def _compute_extraction_key(config: Config) -> str:
    """Return a hash that is equal for configurations which can share one feature extraction."""
    return compute_digest(config.preprocess, config.features, config.labels, config.language)


def _format_choice_value(value: Any) -> Any:
    if value is False:
        return "off"
    return "on" if value is True or isinstance(value, dict) else value
