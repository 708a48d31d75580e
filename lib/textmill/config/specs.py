"""Validation of a configuration, and its translation into one frozen spec for each stage.

A stage reads its spec and its upstream stages' outputs, and no other setting.
"""

from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Literal

from textmill.components.registry import Step, configure_step, find_instances
from textmill.config.loading import Config, ExtraDataSettings, load_config
from textmill.config.planner import Planner
from textmill.config.searches import plan_search, split_learner_settings
from textmill.core.errors import TextmillError
from textmill.core.settings import Spec, Tree
from textmill.corpus.datasets import DataSet, load_dataset
from textmill.features.plan import Plan
from textmill.learners.methods import build_method
from textmill.resources.loader import is_resource_available
from textmill.training.extraction import PreprocessSpec
from textmill.training.fitting import TrainSpec
from textmill.training.ingest_spec import ExtraDataSet, IngestSpec
from textmill.training.scaling import ScaleSpec
from textmill.training.splitting import DivideSpec


class Specs(Spec, frozen=True):
    """The spec of each stage. `Run.get_spec` looks the fields up by `Stage.name`."""

    ingest: IngestSpec
    divide: DivideSpec
    preprocess: PreprocessSpec
    extract: Plan
    scale: ScaleSpec
    train: TrainSpec
    evaluate: None = None


def resolve_specs(config: Config, extra_blocks: Literal["all"] | Collection[str] = ()) -> Specs:
    """Return the stages' specs for `config`, or raise if a setting is invalid.

    `extra_blocks` are extracted although `select` excludes them, so that other runs can reuse
    them. "all" means every block whose resources are available: an excluded one requires none.
    """
    full_plan = Plan()
    search = plan_search(config, full_plan)
    first_learner = search.candidates[0]
    training_plan = full_plan.select_blocks(search.get_source_blocks())
    extraction_plan = _build_extraction_plan(full_plan, training_plan, extra_blocks)
    learner_settings = split_learner_settings(config.learner)[0]
    ingest_spec = IngestSpec(
        dataset=config.dataset,
        label_map=config.labels.map,
        distant_cues=config.labels.distant,
        sentiment_plan=_build_sentiment_plan(config),
        extra_datasets=_load_extra_datasets(config),
        out_of_scope_label=config.labels.out_of_scope,
        task=configure_step("task", config.task, "task") if config.task else None,
        time_format=config.split.time_format,
        needs_labels=build_method(first_learner).needs_labels,
        uses_unlabelled_pool=first_learner.traits.pool and bool(first_learner.members),
    )
    divide_spec = DivideSpec(
        test_fraction=config.split.test,
        seed=config.split.seed,
        is_published=bool(config.dataset.authors),
        labeller=first_learner if first_learner.is_method else None,
        detect_groups=config.split.detect_groups,
        detect_time=config.split.detect_time,
        time_format=config.split.time_format,
        allow_features=config.split.allow_features,
    )
    train_spec = TrainSpec(
        search=search,
        plan=training_plan,
        measure=configure_step("measure", config.measure, "measure") if config.measure else None,
        precision=learner_settings.precision,
        recall=learner_settings.recall,
        recipe=Path(config.recipe).name,
        language=config.language,
        settings=_get_model_settings(config),
    )
    return Specs(
        ingest=ingest_spec,
        divide=divide_spec,
        preprocess=PreprocessSpec(documents=extraction_plan.documents),
        extract=extraction_plan,
        scale=ScaleSpec(inputs=first_learner.inputs),
        train=train_spec,
    )


def _build_extraction_plan(
    full_plan: Plan, training_plan: Plan, extra_blocks: Literal["all"] | Collection[str]
) -> Plan:
    if extra_blocks != "all":
        return full_plan.select_blocks([*training_plan.blocks, *extra_blocks])
    unused_blocks = [name for name in full_plan.blocks if name not in training_plan.blocks]
    available_blocks = [
        name for name in unused_blocks if _are_resources_available(full_plan.select_blocks([name]))
    ]
    if available_blocks == unused_blocks:
        return full_plan
    return full_plan.select_blocks([*training_plan.blocks, *available_blocks])


def _are_resources_available(plan: Plan) -> bool:
    return all(
        is_resource_available(resource_type, name)
        for step in plan.list_steps()
        for _, resource_type, name in step.list_resources()
    )


def _get_model_settings(config: Config) -> Tree:
    """Return the settings that are saved with a model, and reproduce it."""
    tree = config.to_recipe_tree()
    annotators = tree["preprocess"]["annotators"]
    # DVC projects always enable this annotator, and the planner adds it wherever it is needed.
    if annotators.get("sentence") is True:
        del annotators["sentence"]
    if config.task:
        tree["task"] = config.task
    if config.measure:
        tree["measure"] = config.measure
    return tree


def _build_sentiment_plan(config: Config) -> Plan | None:
    """Return the plan that counts sentiment words, if English rows are labelled by emoticons."""
    if config.labels.distant != "emoticons" or config.language != "en":
        return None
    rules_config, plan = load_config({"recipe": "rules"}), Plan()
    rules_config.dataset.columns.text = config.dataset.columns.text
    Planner(rules_config, plan).add_blocks()
    return plan


def _load_extra_datasets(config: Config) -> list[ExtraDataSet]:
    extra_datasets = []
    for name, value in sorted(config.labels.also.items()):
        if value is False:
            continue
        settings = value if isinstance(value, ExtraDataSettings) else ExtraDataSettings()
        extra_datasets.append(
            ExtraDataSet(
                name=name, dataset=load_dataset(name), parts=settings.parts, label_map=settings.map
            )
        )
    return extra_datasets


def list_input_paths(config: Config) -> list[str]:
    """Return the paths and resource names in `config` that a run may read as files."""
    specs, paths = resolve_specs(config), list[str]()
    for dataset in find_instances(specs.ingest, DataSet):
        # Errors are suppressed because the run itself reports missing files.
        with suppress(TextmillError):
            paths += map(str, dataset.list_label_files())
        for data_file in chain.from_iterable(dataset.list_files_by_split().values()):
            with suppress(TextmillError):
                paths += map(str, dataset.resolve_source_paths(data_file))
    for step in find_instances(specs, Step):
        for _, _, name in step.list_resources():
            paths += [name, name.partition(":")[2]]  # a name may be `format:path`
    return paths
