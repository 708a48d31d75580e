"""Which stages `dvc repro` would run, and why."""

import hashlib
import logging
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from textmill.components.plugins import find_project_plugins, load_plugins
from textmill.core.errors import TextmillError, format_list, reported
from textmill.core.settings import Tree, read_yaml, to_json_bytes
from textmill.project.fingerprints import (
    compute_expected_fingerprint,
    find_upstream_dvc_stages,
    get_fingerprint_path,
    load_run,
    read_saved_fingerprint,
)
from textmill.project.outputs import DvcStage
from textmill.project.reports import DVC_STAGES

_KINDS_BY_SECTION = {"code": "code", "files": "file", "opened": "file", "inputs": "stage"}


def print_status() -> None:
    """Print each stale stage with its reasons, and exit with 1 if there is any."""
    with reported():
        stale_stages = find_stale_stages()
    lines = [f"{stage}: {'; '.join(reasons)}" for stage, reasons in stale_stages.items()]
    print("\n".join(lines) or "Every stage is up to date.")
    sys.exit(1 if stale_stages else 0)


def find_stale_stages() -> dict[str, list[str]]:
    """Return the reasons why each stage would run, as DVC will find after `fingerprint`.

    No stage is run, and no output is restored.
    """
    load_plugins(find_project_plugins())
    run, lock_path = load_run(), Path("dvc.lock")
    locked_stages = read_yaml(lock_path).get("stages", {}) if lock_path.is_file() else {}
    declared_stages, changes = read_yaml(Path("dvc.yaml"))["stages"], _get_dvc_status()
    stale_stages: dict[str, list[str]] = {}
    for name, stage in DVC_STAGES.items():
        expected = compute_expected_fingerprint(run, stage)
        if declared_stages[name].get("frozen"):
            if expected != read_saved_fingerprint(stage):
                stale_stages[name] = [
                    "it is frozen and out of date, so the stages that read it will stop"
                ]
        elif name not in locked_stages:
            stale_stages[name] = ["it has never run"]
        else:
            reasons = []
            if not _is_locked(stage, expected, locked_stages[name]):
                reasons += _describe_fingerprint_changes(stage, expected)
            reasons += _describe_dvc_changes(stage, declared_stages[name], changes, stale_stages)
            if reasons:
                stale_stages[name] = list(dict.fromkeys(reasons))
    return stale_stages


def _get_dvc_status() -> dict[str, list[Any]]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)  # its warnings duplicate our reasons
    try:
        with Repo() as repo:
            return repo.status()
    except DvcException as error:
        raise TextmillError(f"dvc status failed: {error}") from None


def _is_locked(stage: DvcStage[Any], expected: Tree, entry: Tree) -> bool:
    """Return whether the dvc.lock `entry` has the hash of the `expected` fingerprint."""
    hashes = {dependency["path"]: dependency.get("md5") for dependency in entry.get("deps", ())}
    expected_hash = hashlib.md5(to_json_bytes(expected), usedforsecurity=False).hexdigest()
    return hashes.get(get_fingerprint_path(stage).as_posix()) == expected_hash


def _describe_fingerprint_changes(stage: DvcStage[Any], expected: Tree) -> list[str]:
    """Return the differences between the saved fingerprint of `stage` and `expected`."""
    reasons = []
    if saved := read_saved_fingerprint(stage):
        if saved["settings"] != expected["settings"]:
            reasons.append("its settings changed")
        for section, kind in _KINDS_BY_SECTION.items():
            changed_names = [
                name
                for name, value in expected[section].items()
                if saved[section].get(name, value) != value
            ]
            if changed_names:
                reasons.append(f"{kind} changed: {format_list(changed_names, 5)}")
    return reasons or ["it was last run with other code, data or settings"]


def _describe_dvc_changes(
    stage: DvcStage[Any], entry: Tree, changes: dict[str, list[Any]], stale_stages: Collection[str]
) -> list[str]:
    """Return the reasons to run `stage` that are in `changes`, the result of `dvc status`."""
    # An input that is recomputed with the same key has the same bytes, so it is ignored.
    ignored_paths = [get_fingerprint_path(stage)]
    for upstream in find_upstream_dvc_stages(stage.stage):
        if upstream.name in stale_stages:
            ignored_paths += [upstream.directory, *upstream.outs]
    reasons = []
    for change in changes.get(stage.name, ()):
        if isinstance(change, str):
            reasons.append(change)
            continue
        for path, change_status in (item for paths in change.values() for item in paths.items()):
            if isinstance(change_status, dict):
                reasons.append(f"{path} changed: {format_list(change_status)}")
            elif Path(path) not in ignored_paths:
                reasons.append(f"{path} is {change_status}")
    # `dvc repro` first records changed data in its .dvc file, which is in the same directory.
    directories = [Path(path) for path in entry.get("deps", ())]
    for name in changes:
        if name.endswith(".dvc") and any(map(Path(name).is_relative_to, directories)):
            reasons.append(f"file changed: {name.removesuffix('.dvc')}")
    return reasons
