"""The data sets and resources that a configuration requires, and the error if some are missing."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textmill.components.registry import Step, find_instances
from textmill.config.learner_inputs import EmptySelectionError
from textmill.config.loading import Config
from textmill.config.specs import Specs, resolve_specs
from textmill.core.errors import TextmillError
from textmill.corpus.datasets import DataSet
from textmill.resources.catalogue import load_resource_catalogue
from textmill.resources.requirements import (
    FileRequirement,
    describe_missing_requirements,
    fetch_requirements,
)


def find_data_requirements(specs: Specs) -> list[FileRequirement]:
    """Return the catalogue data sets with missing files. A user's file is checked when read."""
    requirements = []
    for dataset in find_instances(specs.ingest, DataSet):
        if not dataset.authors:
            continue
        paths = [path for path in dataset.list_relative_paths() if not Path(path).exists()]
        if any(not dataset.find_local_file(path) for path in paths):
            requirements.append(FileRequirement(dataset.get_name(), dataset, paths))
    return requirements


def find_requirements(specs: Specs) -> list[FileRequirement]:
    """Return the missing data sets, and every catalogue resource that `specs` references."""
    catalogue = load_resource_catalogue()
    names = sorted(_find_resource_names([specs.extract, specs.train]) & catalogue.keys())
    resources = [FileRequirement(name, catalogue[name], catalogue[name].files) for name in names]
    return find_data_requirements(specs) + resources


def ensure_requirements(
    config: Config, specs: Specs, accept_terms: bool = False, local_files: Sequence[Path] = ()
) -> None:
    """Fetch the requirements of `specs`, and raise one error that lists all those still missing.

    `local_files` are copies that the user downloaded manually.
    """
    missing = fetch_requirements(find_requirements(specs), accept_terms, local_files)
    if not missing:
        return
    message = describe_missing_requirements(missing)
    resource_names = {
        entry.requirement.name
        for entry in missing
        if not isinstance(entry.requirement.origin, DataSet)
    }
    if selectors := _find_blocks_to_drop(resource_names, config, specs):
        setting = shlex.quote(f"select.drop=[{', '.join(selectors)}]")
        has_only_resources = len(resource_names) == len(missing)
        subject = "them" if has_only_resources else "the lexicons and other resources"
        message += f"\nOr run without {subject}:\n  -S {setting}"
    raise TextmillError(message)


def _find_resource_names(spec: Any) -> set[str]:
    return {name for step in find_instances(spec, Step) for _, _, name in step.list_resources()}


def _find_blocks_to_drop(resource_names: set[str], config: Config, specs: Specs) -> list[str]:
    """Return a value of `select.drop` that avoids `resource_names`, or [] if there is none."""
    plan = specs.train.plan
    dependent_blocks = {
        scaling.name
        for learner in specs.train.search.candidates
        for scaling in learner.inputs
        if _find_resource_names(plan.select_blocks([scaling.source])) & resource_names
    }
    selectors = [*config.select.drop, *sorted(dependent_blocks)]
    try:
        reduced_spec = resolve_specs(config.with_overrides({"select": {"drop": selectors}})).train
    except EmptySelectionError:
        return []
    if not dependent_blocks or _find_resource_names(reduced_spec) & resource_names:
        return []
    return selectors
