"""Support for `dvc exp run`: copy untracked source files in, and keep texts out of commits."""

import os
import subprocess
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from textmill.components.registry import find_instances
from textmill.core.errors import TextmillError
from textmill.core.files import PACKAGE_DATA_DIRECTORY, get_change_time, write_file
from textmill.core.settings import read_yaml
from textmill.corpus.corpus import TRAIN
from textmill.corpus.datasets import DataSet, get_journal_path
from textmill.training.ingest_spec import IngestSpec

SOURCE_DIRECTORIES = ("recipes", "components", "lexicons", "data/sets")
_NON_DATA_PATTERNS = ("*.dvc", "*/.gitignore", "data/sets/*.yaml", "data/sets/README.md")


def run_git(*arguments: str | Path, directory: Path = Path()) -> str:
    """Run git in `directory` and return its standard output."""
    process = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, check=False)
    if process.returncode:
        raise TextmillError(
            f"git {arguments[0]} failed in {directory}: {os.fsdecode(process.stderr).strip()}"
        )
    return os.fsdecode(process.stdout).strip()


def _list_git_files(*arguments: str, directory: Path = Path()) -> list[str]:
    output = run_git("ls-files", "-z", *arguments, directory=directory)
    return list(filter(None, output.split("\0")))


def copy_untracked_sources() -> None:
    """Copy untracked source files from the workspace into a queued or --temp experiment.

    Such an experiment starts with only the files that git tracks, so a built-in recipe would
    otherwise silently replace the user's recipe of the same name.
    """
    workspace = Path(os.environ.get("DVC_ROOT", "."))
    if "DVC_EXP_NAME" not in os.environ or workspace.samefile("."):
        return
    queue_time = _get_queue_time(workspace)
    ignored_files = _list_git_files(
        "--others", "--ignored", "--exclude-standard", *SOURCE_DIRECTORIES, directory=workspace
    )
    for name in _list_git_files("--cached", "--others", *SOURCE_DIRECTORIES, directory=workspace):
        source = workspace / name
        if Path(name).exists() or not source.is_file():
            continue
        if name not in ignored_files and get_change_time(source) <= queue_time:
            write_file(Path(name), source.read_bytes())
        elif (PACKAGE_DATA_DIRECTORY / name).exists():
            # A missing file without a built-in fallback raises its own error when it is used.
            raise TextmillError(
                f"This experiment lacks {name}: git did not track it when the experiment was "
                f"queued, and it is ignored or has changed since. Run 'git add --force {name}', "
                "and queue it again."
            )


def check_journals_present(spec: IngestSpec) -> None:
    """Raise if an experiment has no copy of a label journal, and would train on fewer labels."""
    if "DVC_EXP_NAME" not in os.environ:
        return
    workspace = Path(os.environ.get("DVC_ROOT", "."))
    for source in spec.dataset.list_sources_by_split()[TRAIN]:
        journal = get_journal_path(Path(source.file))
        if (workspace / journal).exists() and not journal.exists():
            raise TextmillError(
                f"This experiment lacks the labels in {journal}. Run: dvc add {journal}"
            )


def _get_queue_time(workspace: Path) -> float:
    """Return the time at which DVC stashed the experiment.

    A commit's timestamp has a resolution of one second, so the modification time of its loose
    object is used if there is one.
    """
    commit, seconds = run_git("log", "-1", "--format=%H %ct", "refs/exps/exec/EXEC_MERGE").split()
    object_path = run_git(
        "rev-parse", "--git-path", f"objects/{commit[:2]}/{commit[2:]}", directory=workspace
    )
    with suppress(OSError):
        return min((workspace / object_path).stat().st_mtime, int(seconds) + 1)
    return int(seconds) + 1


def check_data_ignored(spec: IngestSpec) -> None:
    """Raise if an experiment would commit a data file to git.

    An experiment commits each untracked file below a directory that dvc.yaml lists.
    """
    if "DVC_EXP_NAME" not in os.environ:
        return
    stages = read_yaml(Path("dvc.yaml"))["stages"].values()
    dependencies = {path for stage in stages for path in stage.get("deps", ())}
    directories = dependencies & {"data", *SOURCE_DIRECTORIES}
    data_paths = [
        path.resolve()
        for dataset in find_instances(spec, DataSet)
        for files in dataset.list_files_by_split().values()
        for file in files
        for path in (*dataset.resolve_source_paths(file), *dataset.list_label_files())
    ]
    if not directories:
        return
    for name in _list_git_files("--others", "--exclude-standard", *directories):
        is_non_data = any(fnmatch(name, pattern) for pattern in _NON_DATA_PATTERNS)
        may_contain_texts = name.startswith("data/") and not is_non_data
        if may_contain_texts or any(map(Path(name).resolve().is_relative_to, data_paths)):
            raise TextmillError(
                f"The experiment would commit {name} to git. Keep it out with: dvc add {name}"
            )
