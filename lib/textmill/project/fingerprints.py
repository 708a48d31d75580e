"""The fingerprint stage: one small file for each later stage, with hashes of its dependencies.

A stage copies that file into its output, and downstream stages verify it before loading.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from textmill.components.file_dependencies import FileDependencies, hash_dependency_files
from textmill.components.fingerprint import (
    compute_digest,
    compute_module_fingerprint,
    is_user_code_key,
)
from textmill.components.plugins import find_project_plugins, load_plugins
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.errors import TextmillError
from textmill.core.files import hash_path_content
from textmill.core.settings import Tree, merge_settings, read_yaml, write_json
from textmill.project.experiments import (
    SOURCE_DIRECTORIES,
    check_data_ignored,
    check_journals_present,
    copy_untracked_sources,
)
from textmill.project.outputs import WORK, DvcStage
from textmill.project.reports import DVC_STAGES
from textmill.training.graph import Stage

FINGERPRINTS = WORK / "fingerprints"
PARAMS = Path("params.yaml")


def check_project() -> None:
    """Raise unless the current directory is a textmill project."""
    if not all(Path(name).exists() for name in ("dvc.yaml", PARAMS, "stages")):
        raise TextmillError("There is no textmill project here. Make one: textmill init")


def prepare_run(params: Tree | None = None) -> Run:
    """Return the project's run, after loading plugins and running the experiment checks."""
    for directory in SOURCE_DIRECTORIES:  # DVC requires every dependency in dvc.yaml to exist
        Path(directory).mkdir(parents=True, exist_ok=True)
    copy_untracked_sources()
    load_plugins(find_project_plugins())
    run = load_run(params)
    check_data_ignored(run.specs.ingest)
    check_journals_present(run.specs.ingest)
    return run


def load_run(params: Tree | None = None) -> Run:
    """Return a run with the settings `params`, or else those in params.yaml."""
    # Stored documents always include paragraphs and sentences, for users who inspect them.
    base_settings = {"preprocess": {"annotators": {"sentence": True}}}
    return Run(
        load_config(merge_settings(base_settings, read_yaml(PARAMS) if params is None else params)),
        "all",
        cache_language=True,
    )


def get_fingerprint_path(stage: DvcStage[Any]) -> Path:
    """Return the path of the fingerprint that DVC tracks as a dependency of `stage`."""
    return FINGERPRINTS / f"{stage.name}.json"


def get_key_path(stage: DvcStage[Any]) -> Path:
    """Return the path of the copy of the fingerprint in the output of `stage`."""
    return stage.directory / "key.json"


def find_upstream_dvc_stages(stage: Stage[Any]) -> list[DvcStage[Any]]:
    """Return the DVC stages that `stage` depends on, recursing through non-DVC stages.

    Non-DVC stages are cheap, and are recomputed wherever they are needed.
    """
    dvc_stages = []
    for upstream in stage.inputs:
        if upstream.name in DVC_STAGES:
            dvc_stages.append(DVC_STAGES[upstream.name])
        else:
            dvc_stages += find_upstream_dvc_stages(upstream)
    return list(dict.fromkeys(dvc_stages))


def describe_dependencies(
    run: Run, stage: DvcStage[Any], file_dependencies: FileDependencies
) -> Tree:
    """Return the fingerprint of `stage`: its dependencies and a hash of the code that saves it.

    `file_dependencies` are the files that plugins opened. They are included only if the stage
    depends on user code.
    """
    dependencies = run.get_dependencies(stage.stage)
    saver_hashes = [compute_module_fingerprint(stage.save.__module__).full_hash]
    if stage.templates:
        saver_hashes.append(hash_path_content(stage.templates))
    return dependencies | {
        "code": dependencies["code"] | {"saving": compute_digest(saver_hashes)},
        "opened": file_dependencies if is_user_code_key(run.get_cache_key(stage.stage)) else {},
    }


def read_saved_fingerprint(stage: DvcStage[Any]) -> Tree:
    """Return the fingerprint saved with the stage's output in work/, or {} if there is none."""
    with suppress(OSError, ValueError):
        return json.loads(get_key_path(stage).read_bytes())
    return {}


def compute_expected_fingerprint(run: Run, stage: DvcStage[Any]) -> Tree:
    """Return the fingerprint of `stage` for the current code, data and settings.

    The paths of the files that plugins open are taken from the stage's last run.
    """
    opened_paths = read_saved_fingerprint(stage).get("opened", ())
    return describe_dependencies(run, stage, hash_dependency_files(opened_paths))


def fingerprint() -> None:
    """Write the current fingerprint of every DVC stage."""
    run = prepare_run()
    for stage in DVC_STAGES.values():
        write_json(get_fingerprint_path(stage), compute_expected_fingerprint(run, stage))
