"""Creating a DVC project for a user's data, and upgrading an existing project."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import msgspec

from textmill.config.loading import Config, load_config
from textmill.config.run import Run
from textmill.core.errors import TextmillError
from textmill.core.files import write_file
from textmill.core.settings import Tree, read_yaml, to_yaml
from textmill.corpus.corpus import TRAIN
from textmill.corpus.datasets import get_journal_path
from textmill.project.experiments import SOURCE_DIRECTORIES, run_git
from textmill.project.fingerprints import PARAMS, check_project
from textmill.project.outputs import COSTS
from textmill.project.pipeline_file import build_stage_entries, render_pipeline
from textmill.project.reports import DETAILS, DVC_STAGES
from textmill.training.graph import INGEST

_DATASET_NAME = "my-data"
_TEMPLATE_DIRECTORY = Path(__file__).with_name("template")
_STAGE_TEMPLATE = """\
from textmill.core.errors import reported

with reported():
    from textmill.project.{module} import {name}

    {name}()
"""
_DIRECTORY_DESCRIPTIONS = {
    "recipes": "Your recipes, as `NAME.yaml`. One with the name of a built-in recipe replaces it.",
    "components": "Your components. Every `.py` file here is loaded and fingerprinted.",
    "lexicons": "Your lexicons, and a `catalogue.yaml` to name them. Experiments commit them.",
    "data/sets": "Your data sets, as `NAME.yaml`. Their files go in `data/`, which git ignores.",
}
_MODULES_BY_STAGE = {"fingerprint": "fingerprints", "evaluate": "reporting"}
_EXAMPLE_COMPONENT = '''"""Your components. Every file here is loaded and fingerprinted."""

import textmill


@textmill.feature(needs=["negation"])
def negated_shouts(doc: textmill.Document) -> dict[str, float]:
    """Try it with: dvc exp run -S +features.negated_shouts=true"""
    return {"count": sum(token.negated and token.text.isupper() for token in doc.tokens)}
'''


def _run_command(directory: Path, *command: str) -> None:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise TextmillError(
            f"'{' '.join(command)}' failed in {directory}: "
            f"{process.stderr.strip() or process.stdout.strip()}"
        )


def _copy_data(directory: Path, paths: Sequence[Path]) -> list[str]:
    """Copy `paths` into data/, and return the copies' paths relative to the project."""
    data_directory = directory / "data"
    while any((data_directory / path.name).exists() for path in paths):
        data_directory /= "more"
    data_directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        if path.is_dir():
            shutil.copytree(path, data_directory / path.name, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(path, data_directory / path.name)
    return [(data_directory / path.name).relative_to(directory).as_posix() for path in paths]


def create_project(directory: Path, dataset: Tree, recipe: str) -> list[str]:
    """Create a DVC project in `directory`, and return notes for the user.

    `dataset` holds the data set's settings; its files are copied into the project. `recipe` is a
    recipe's name or path.
    """
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise TextmillError(f"{directory} exists already and is not empty. Give a new directory.")
    if shutil.which("git") is None:
        raise TextmillError("A DVC project needs git. Install it first.")
    config = load_config({"dataset": dataset, "recipe": recipe})
    ingest_result = Run(config).get_output(INGEST)

    sources_by_split, data_files = _copy_splits(directory, config)
    label_files: dict[str, str] = {
        key: _copy_data(directory, [Path(dataset[key]).absolute()])[0]
        for key in ("classes", "fixes")
        if key in dataset
    }
    roles = msgspec.to_builtins(ingest_result.schema.roles)
    dataset_settings = {
        "train": sources_by_split["train"],
        "tests": {name: sources_by_split[name] for name in config.dataset.tests},
        "columns": {role: value for role, value in roles.items() if value},
        **label_files,
        "reader": config.dataset.reader,
    }
    for name, content in _render_project_files(config, dataset_settings, recipe).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content, "utf-8")

    _initialise_repository(directory, [*data_files, *label_files.values()])
    try:
        _run_command(directory, "git", "commit", "--quiet", "--message", "Start a textmill project")
    except TextmillError:
        return [
            *ingest_result.notes,
            "git could not commit. Set your name and e-mail, and commit before dvc exp run.",
        ]
    return ingest_result.notes


def _copy_splits(directory: Path, config: Config) -> tuple[Tree, list[str]]:
    """Copy the data set's files and label journals into the project.

    Returns the settings of each split's sources, and the paths of all copies.
    """
    sources_by_split: Tree = {}
    data_files: list[str] = []
    copy_once = cache(partial(_copy_data, directory))  # one directory may hold several splits
    for split_name, sources in config.dataset.list_files_by_split().items():
        copies = [
            copy_once(tuple(map(Path.absolute, config.dataset.resolve_source_paths(source))))
            for source in sources
        ]
        sources_by_split[split_name] = [
            {"file": file, "beside": sidecars[0]} if sidecars else file
            for file, *sidecars in copies
        ]
        data_files += [path for paths in copies for path in paths]
        if split_name == TRAIN and (journals := config.dataset.find_journals()):
            journal_path = get_journal_path(Path(copies[0][0]))
            write_file(directory / journal_path, b"\n".join(map(Path.read_bytes, journals)))
            data_files.append(journal_path.as_posix())
    return sources_by_split, data_files


def _render_project_files(config: Config, dataset_settings: Tree, recipe: str) -> dict[str, str]:
    """Return the content of each text file of a new project, by relative path."""
    contents = {}
    recipe_name = recipe
    if Path(recipe).is_file():
        recipe_name = "mine"
        contents[f"recipes/{recipe_name}.yaml"] = to_yaml(config.to_recipe_tree())
    params = _read_template("params.yaml")
    for key, value in (("dataset", _DATASET_NAME), ("recipe", recipe_name)):
        params = re.sub(rf"(?m)^{key}: \S+", f"{key}: {value}", params)
    contents |= {
        "params.yaml": params,
        f"data/sets/{_DATASET_NAME}.yaml": to_yaml(dataset_settings),
        "components/example.py": _EXAMPLE_COMPONENT,
        ".gitignore": _read_template("gitignore"),
        ".dvcignore": "__pycache__\n",
        "dvc.yaml": render_pipeline({}),
        "stages/__init__.py": '"""One module for each DVC stage."""\n',
    }
    for name in build_stage_entries():
        module = _MODULES_BY_STAGE.get(name, "stages")
        contents[f"stages/{name}.py"] = _STAGE_TEMPLATE.format(module=module, name=name)
    for name in SOURCE_DIRECTORIES:
        contents[f"{name}/README.md"] = _DIRECTORY_DESCRIPTIONS[name] + "\n"
    return contents


def _initialise_repository(directory: Path, data_files: list[str]) -> None:
    """Initialise git and DVC, add `data_files` to DVC, and stage all other files in git."""
    dvc_command = (sys.executable, "-m", "dvc")
    _run_command(directory, "git", "init", "--quiet")
    _run_command(directory, *dvc_command, "init", "--quiet")
    write_file(directory / ".dvc" / "config", _read_template("config"))
    _run_command(directory, *dvc_command, "add", "--quiet", *dict.fromkeys(data_files))
    _run_command(directory, "git", "add", "--all")


def _read_template(name: str) -> str:
    return (_TEMPLATE_DIRECTORY / name).read_text("utf-8")


def upgrade_project() -> None:
    """Update dvc.yaml in the current directory, and add the settings and files it requires."""
    check_project()
    pipeline_path = Path("dvc.yaml")
    params = read_yaml(PARAMS)
    _append_lines(
        PARAMS,
        [section for section in _list_params_sections() if section.partition(":")[0] not in params],
    )
    gitignore_path = Path(".gitignore")
    lines = gitignore_path.read_text("utf-8").splitlines() if gitignore_path.is_file() else []
    _append_lines(
        gitignore_path,
        [line for line in _read_template("gitignore").splitlines() if line not in lines],
    )
    # DVC refuses to cache a file that git tracks.
    run_git("rm", "-r", "--quiet", "--force", "--cached", "--ignore-unmatch", COSTS, DETAILS)
    for name in SOURCE_DIRECTORIES:
        if not Path(name, "README.md").exists():
            write_file(Path(name, "README.md"), _DIRECTORY_DESCRIPTIONS[name] + "\n")
    write_file(pipeline_path, render_pipeline(read_yaml(pipeline_path)))


def _list_params_sections() -> list[str]:
    """Return a `KEY: null` line for each top-level key that DVC requires in params.yaml."""
    keys = (key for stage in DVC_STAGES.values() for key in stage.params)
    return [f"{key}: null" for key in dict.fromkeys(keys)]


def _append_lines(path: Path, lines: list[str]) -> None:
    if lines:
        previous_text = path.read_text("utf-8").rstrip("\n") + "\n" if path.is_file() else ""
        write_file(path, previous_text + "\n".join(lines) + "\n")
