"""The saved model: one self-contained file of versioned JSON and arrays."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from textmill.calibration.postprocessing import Postprocessor, Predictions
from textmill.calibration.thresholds import Precision, PrecisionThresholds
from textmill.components.registry import Step, find_component
from textmill.components.traits import Traits
from textmill.core.archive import CorruptArchiveError, State, read_archive, write_archive
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.corpus.near_duplicates import NearDuplicateIndex, Signatures
from textmill.corpus.schema import Schema
from textmill.corpus.splits import compute_row_keys, is_among
from textmill.features.plan import Plan
from textmill.features.shard import Extractor, Shard
from textmill.features.sharding import compute_shard_bounds
from textmill.inference.hierarchy import Level, build_levels
from textmill.inference.learner_spec import Learner
from textmill.inference.migrations import FORMAT, migrate_state
from textmill.inference.novelty import NoveltyStatistics, NoveltyThreshold
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.linear import LinearPredictor
from textmill.inference.predictors.loading import load_predictor
from textmill.resources.loader import ResourceLoader
from textmill.runtime.pool import WorkerPool
from textmill.runtime.process import limit_blas_threads
from textmill.scale.scaler import Scaler
from textmill.tasks.base import Task, create_task, make_label_key

MODEL_FILE = "model.textmill"
# These fields of `Model` are stored under their Python names, so they must not be renamed.
_STRUCT_FIELDS = {
    "plan": Plan,
    "learner": Learner,
    "task_step": Step,
    "measure": Step,
    "schema": Schema,
}
_VERBATIM_FIELDS = ("resources", "precision", "recall", "training_texts")


@dataclass
class Model:
    """A trained pipeline, from raw texts to predicted labels."""

    plan: Plan
    learner: Learner
    predictor: Predictor
    task_step: Step
    postprocessor: Postprocessor
    measure: Step
    schema: Schema
    resources: dict[str, State]
    precision: Precision
    recall: dict[str, float]
    training_texts: Array  # 64-bit hashes, to detect texts that were trained on
    near_duplicates: NearDuplicateIndex  # of the same texts
    metadata: State
    novelty_detector: tuple[NoveltyStatistics, NoveltyThreshold] | None = None
    worker_pool: WorkerPool = field(default_factory=WorkerPool)  # for prediction; not saved
    _thresholds: tuple[Precision, PrecisionThresholds] | None = None

    @property
    def task(self) -> Task:
        return self.postprocessor.task

    @property
    def scalers(self) -> list[Scaler]:
        """The scalers of a linear model; empty for any other predictor."""
        return self.predictor.scalers if isinstance(self.predictor, LinearPredictor) else []

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.plan, ResourceLoader(embedded_states=self.resources))

    @cached_property
    def levels(self) -> list[Level]:
        return build_levels(self.task.classes, self.schema.parents) if self.schema.parents else []

    def scores(self, corpus: Corpus) -> Array:
        """Return the uncalibrated scores, rows by classes."""
        return self._score_corpus(corpus, flag_unfamiliar=False)[0]

    def _score_corpus(self, corpus: Corpus, flag_unfamiliar: bool) -> tuple[Array, Array]:
        """Return the scores and a mask of the unfamiliar rows, computed shard by shard."""
        if len(corpus) == 0:
            return np.zeros((0, len(self.task.classes))), np.zeros(0, bool)
        if len(corpus) == 1:
            return self._score_shard((corpus, flag_unfamiliar))
        pool = self.worker_pool
        shard_bounds = compute_shard_bounds(corpus, pool.worker_count)
        jobs = [(corpus.take(rows), flag_unfamiliar) for rows in shard_bounds]
        if pool.scheduler:
            results = list(pool.map_jobs(Model._score_shard, self, jobs))
        elif len(jobs) == 1 or self._has_threaded_steps():
            with limit_blas_threads():
                results = [self._score_shard(job, pool.worker_count) for job in jobs]
        else:
            # Score one row before forking, so that all workers inherit the loaded resources.
            self._score_shard((corpus.take(slice(1)), False))
            results = list(pool.map_jobs(Model._score_shard, self, jobs, forkable=True))
        scores, is_unfamiliar = map(np.concatenate, zip(*results, strict=True))
        return scores, is_unfamiliar

    def _has_threaded_steps(self) -> bool:
        learner_steps = [learner.step for learner in self.learner.flatten_learners()]
        steps = [*self.plan.list_steps(), *learner_steps]
        return any(step.get_traits(Traits).threads for step in steps)

    def _score_shard(self, job: tuple[Corpus, bool], workers: int = 1) -> tuple[Array, Array]:
        corpus, flag_unfamiliar = job
        shard = Shard(self.extractor, corpus, workers=workers)
        blocks = {name: shard.get_block(name) for name in self.plan.blocks}
        inputs = Inputs(blocks, corpus, None, workers)
        scores = self.predictor.scores(inputs)
        if not (flag_unfamiliar and self.novelty_detector):
            return scores, np.zeros(len(corpus), bool)
        statistics, threshold = self.novelty_detector
        return scores, threshold.is_unfamiliar(statistics.compute_features(inputs, scores))

    def predict(self, corpus: Corpus, flag_unfamiliar: bool = False) -> Predictions:
        """Return the predictions. `flag_unfamiliar` also runs the novelty detector, if any."""
        return self.predict_with_scores(corpus, flag_unfamiliar)[1]

    def predict_with_scores(
        self, corpus: Corpus, flag_unfamiliar: bool
    ) -> tuple[Array, Predictions]:
        """Return the uncalibrated scores, and the predictions derived from them."""
        scores, is_unfamiliar = self._score_corpus(corpus, flag_unfamiliar)
        predictions = self.postprocessor.predict_from_scores(scores)
        has_flags = flag_unfamiliar and self.novelty_detector
        predictions.unfamiliar = is_unfamiliar if has_flags else None
        return scores, predictions

    def get_thresholds(self) -> PrecisionThresholds | None:
        """Return the confidence thresholds that reach `precision`, or None if it is not set."""
        if not self.precision:
            return None
        if self._thresholds is None or self._thresholds[0] != self.precision:
            bins = self.postprocessor.precision_bins
            thresholds = PrecisionThresholds.from_bins(self.task, bins, self.precision)
            self._thresholds = self.precision, thresholds
        return self._thresholds[1]

    def rename_classes(self, renames: Mapping[str, str]) -> None:
        """Rename classes in place. `renames` maps the label key of an old name to the new name."""

        def get_new_name(name: str) -> str:
            return renames.get(make_label_key(name), name)

        def rename_keys(values: Mapping[str, float]) -> dict[str, float]:
            return {get_new_name(name): value for name, value in values.items()}

        names = list(map(get_new_name, self.task.classes))
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise TextmillError(
                f"--classes: several of this model's classes are now '{duplicates[0]}'. Train it "
                "again; textmill compare can still score this one."
            )
        self.task.rename_classes(names)
        vars(self).pop("levels", None)  # invalidates the cached property
        parents = {
            make_label_key(get_new_name(child)): get_new_name(parent)
            for child, parent in self.schema.parents.items()
        }
        self.schema = msgspec.structs.replace(self.schema, parents=parents)
        self.postprocessor.recall_thresholds = rename_keys(self.postprocessor.recall_thresholds)
        self.recall = rename_keys(self.recall)
        if isinstance(self.precision, dict):
            self.precision = rename_keys(self.precision)

    def state(self) -> State:
        """Return the model as JSON values and arrays. The keys are part of the file format."""
        steps = [*self.plan.list_steps(), self.task_step]
        for learner in self.learner.flatten_learners():
            steps += [learner.step, *(step for scaling in learner.inputs for step in scaling.steps)]
        identities = sorted({(step.kind, step.name, step.component.identity) for step in steps})
        novelty_states = None
        if self.novelty_detector:
            statistics, threshold = self.novelty_detector
            novelty_states = [statistics.state(), threshold.state()]
        return {
            "format": FORMAT,
            "components": identities,
            **{name: msgspec.to_builtins(getattr(self, name)) for name in _STRUCT_FIELDS},
            **{name: getattr(self, name) for name in _VERBATIM_FIELDS},
            "about": self.metadata,
            "near_duplicates": vars(self.near_duplicates),
            "task": self.task.state(),
            "predictor": self.predictor.state(),
            "decider": self.postprocessor.state(),
            "familiarity": novelty_states,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_state, (self.state(),)

    def save(self, path: Path) -> None:
        write_archive(path, self.state())

    @classmethod
    def from_state(cls, state: State) -> Model:
        """Return the model that `state` describes, in the current format or an earlier one."""
        state = migrate_state(state)
        for kind, name, identity in state["components"]:
            _check_component(kind, name, identity)
        structs = {
            name: msgspec.convert(state[name], struct_type)
            for name, struct_type in _STRUCT_FIELDS.items()
        }
        task = create_task(structs["task_step"]).load(state["task"])
        novelty_detector = None
        if novelty_states := state["familiarity"]:
            statistics = NoveltyStatistics.load(novelty_states[0])
            novelty_detector = statistics, NoveltyThreshold.load(novelty_states[1])
        return cls(
            **structs,
            **{name: state[name] for name in _VERBATIM_FIELDS},
            predictor=load_predictor(structs["learner"], state["predictor"]),
            postprocessor=Postprocessor.load(task, state["decider"]),
            near_duplicates=NearDuplicateIndex(**state["near_duplicates"]),
            metadata=state["about"],
            novelty_detector=novelty_detector,
        )


def find_model_file(path: Path) -> Path:
    """Return the model file at `path`, which is that file or its directory."""
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise TextmillError(
            f"There is no model at {path}. Make one: textmill train FILE --out {path}"
        )
    return file


def load_model(path: Path) -> Model:
    """Return the model that is saved at `path`, a file or a directory."""
    file = find_model_file(path)
    try:
        state = read_archive(file)
        if state["format"] > FORMAT:
            raise TextmillError(
                f"{file} is in format {state['format']}, and this textmill reads up to {FORMAT}. "
                "Upgrade textmill."
            )
        return Model.from_state(state)
    except (CorruptArchiveError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise TextmillError(
            f"{file} is damaged, or is not a textmill model ({error}). Copy it again."
        ) from None


def _check_component(kind: str, name: str, identity: str) -> None:
    """Raise unless the component is registered and unchanged since the model was trained."""
    if (kind, identity) == ("learner", "version 1"):
        return  # a built-in learner: its predictor loads without importing it
    try:
        component = find_component(kind, name)
    except TextmillError:
        raise TextmillError(
            f"This model uses the {kind} '{name}', which is not loaded. Give its file with "
            "--plugin, or import it first."
        ) from None
    if not component.has_identity(identity):
        fix = "Use the code that it was trained with"
        if component.is_built_in:
            fix = "Upgrade textmill"
        raise TextmillError(
            f"The {kind} '{name}' has changed since this model was trained. {fix}, or train again."
        )


def is_in_training_set(corpus: Corpus, models: Iterable[Model]) -> Array:
    """Return whether one of `models` was trained on each row's text, or on a near duplicate."""
    is_seen = np.zeros(len(corpus), bool)
    if all_models := list(_flatten_models(models)):
        text_keys = compute_row_keys(corpus)
        signatures = Signatures.from_rows(corpus, np.arange(len(corpus)))
        for model in all_models:
            is_seen |= is_among(text_keys, model.training_texts)
            is_seen |= model.near_duplicates.find_matches(signatures)
    return is_seen


def _flatten_models(models: Iterable[Model]) -> Iterator[Model]:
    """Yield each model, and those that it embeds for `model_scores`."""
    for model in models:
        yield model
        yield from _flatten_models(
            Model.from_state(state)
            for name, state in model.resources.items()
            if name.startswith("SavedModel:")
        )
