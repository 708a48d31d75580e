"""Projects for the real dvc."""

import compileall
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from support import ROOT, commit_all, generate_reviews, run_in_process, run_program, write_csv


@pytest.fixture(autouse=True)
def project_environment(fork_server, empty_store):
    pass


@pytest.fixture(scope="session")
def repository_template(environment, tmp_path_factory):
    """This repository's files without results, in a new git repository and with bytecode."""
    directory = tmp_path_factory.mktemp("repository")
    names = run_program("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.splitlines():
        is_excluded = name.startswith(("tests", "docs", "benchmarks", "metrics", "dvc.lock"))
        if (ROOT / name).is_file() and not is_excluded:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    with chdir(directory):
        run_program("git", "init", "-q")
        commit_all()
    compileall.compile_dir(directory / "lib", quiet=1)
    return directory


@pytest.fixture
def clone(repository_template, tmp_path, monkeypatch):
    """A copy of this repository, whose stages run its own lib/."""
    monkeypatch.chdir(shutil.copytree(repository_template, tmp_path / "clone"))
    for bytecode in Path("lib").rglob("*.pyc"):
        bytecode.touch()  # bytecode older than its source's copy would be verified on every run


@pytest.fixture
def clone_without_lib(clone):
    """A copy of this repository whose stages run the installed textmill, which starts faster."""
    shutil.rmtree("lib")
    commit_all()


@pytest.fixture(scope="session")
def project_template(environment, tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with chdir(directory):
        write_csv("t.csv", generate_reviews(90))
        assert run_in_process("init", "project", "--data", "t.csv", "--recipe", "fast") == 0
    return directory / "project"


@pytest.fixture
def project(project_template, monkeypatch):
    """A copy of what `textmill init` writes, before its first run."""
    monkeypatch.chdir(shutil.copytree(project_template, Path("project").absolute()))
