"""Running one DVC stage: verify and load its inputs, compute it, and save its output."""

import sys
from functools import partial
from typing import Any

from textmill.components.file_dependencies import (
    FileDependencies,
    add_file_dependencies,
    are_files_unchanged,
    get_file_dependencies,
)
from textmill.components.fingerprint import find_modified_modules
from textmill.config.run import Run
from textmill.core.errors import TextmillError
from textmill.core.settings import write_json
from textmill.project.fingerprints import (
    compute_expected_fingerprint,
    describe_dependencies,
    find_upstream_dvc_stages,
    get_fingerprint_path,
    get_key_path,
    load_run,
    prepare_run,
    read_saved_fingerprint,
)
from textmill.project.outputs import COSTS, DvcStage
from textmill.project.reports import DVC_STAGES
from textmill.runtime.costs import get_provenance, measure_costs
from textmill.runtime.process import take_process_ownership
from textmill.training.graph import DIVIDE, PREPROCESS


def run_stage(name: str) -> None:
    """Run the DVC stage `name`, and write its output, fingerprint and costs."""
    take_process_ownership()
    stage, costs = DVC_STAGES[name], dict[str, Any]()
    with measure_costs(costs, name):
        run = prepare_run()
        initial_fingerprint = describe_dependencies(run, stage, {})
        for upstream in find_upstream_dvc_stages(stage.stage):
            run.outputs[upstream.stage] = _load_output(run, upstream, name)
        if stage.stage is PREPROCESS:  # split now, so that invalid labels fail early
            print(*run.get_output(DIVIDE).notes, sep="\n", file=sys.stderr)
        stage.directory.mkdir(parents=True, exist_ok=True)
        stage.save(run, run.get_output(stage.stage), stage.directory)
        fingerprint = describe_dependencies(run, stage, get_file_dependencies())
        hashes_match = initial_fingerprint == describe_dependencies(load_run(), stage, {})
        check_dependencies_unchanged(name, hashes_match, fingerprint["opened"])
    write_json(get_key_path(stage), fingerprint)
    # DVC hashes this file afterwards, so dvc.lock is right even if `fingerprint` was skipped.
    write_json(get_fingerprint_path(stage), fingerprint)
    write_json(COSTS / f"{name}.json", costs[name] | {"versions": get_provenance()})


def check_dependencies_unchanged(
    stage_name: str, hashes_match: bool, file_dependencies: FileDependencies
) -> None:
    """Raise if a dependency changed during the stage, so that DVC records no stale output."""
    if not hashes_match or find_modified_modules() or not are_files_unchanged(file_dependencies):
        raise TextmillError(
            f"Code, data or settings changed while '{stage_name}' ran. Run it again."
        )


def _load_output(run: Run, stage: DvcStage[Any], consumer_name: str) -> Any:
    """Return the saved output of `stage`, or raise if it is stale."""
    saved_fingerprint = read_saved_fingerprint(stage)
    if saved_fingerprint != compute_expected_fingerprint(run, stage):
        raise TextmillError(
            f"'{consumer_name}' stopped, because {stage.directory} was not made from the current "
            "code, data and settings. Run dvc repro; if that stage is frozen, first: "
            f"dvc unfreeze {stage.name}"
        )
    add_file_dependencies(saved_fingerprint["opened"])
    assert stage.load is not None
    return stage.load(run, stage.directory)


# The entry points that a project's stages/*.py import.
ingest, preprocess, extract, scale, train = (
    partial(run_stage, name) for name in ("ingest", "preprocess", "extract", "scale", "train")
)
