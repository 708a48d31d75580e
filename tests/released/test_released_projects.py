"""DVC projects that a release created still run. create_archive.py wrote the archives."""

import shutil
from pathlib import Path

import pytest
from support import (
    ROOT,
    STAGES,
    assert_model_matches_cold_run,
    commit_all,
    get_stale_stages,
    read_json,
    run_dvc_repro,
    run_program,
    set_param,
)

pytestmark = pytest.mark.usefixtures("fork_server")


def reproduce_released_project(release, monkeypatch):
    """Unpack a project and run it unchanged: every stage runs once, and the scores match."""
    shutil.unpack_archive(ROOT / f"tests/released/{release}.zip")
    monkeypatch.chdir("project")
    run_program("git", "init", "-q")
    commit_all()
    expected = read_json("metrics/metrics.json")
    assert list(get_stale_stages()) == run_dvc_repro()[0] == STAGES
    actual = read_json("metrics/metrics.json")
    for name, scores in expected.items():  # approximately: 0.1.0 used different folds
        assert actual[name] == pytest.approx(scores, abs=0.05)


def test_a_project_of_format_2_works_unchanged(monkeypatch):
    reproduce_released_project("format-2", monkeypatch)
    assert get_stale_stages() == {}


@pytest.mark.extended
def test_a_project_of_the_first_release_works_unchanged_and_after_its_upgrade(monkeypatch):
    reproduce_released_project("0.1.0", monkeypatch)
    run_program("dvc", "exp", "run", "-S", "+features.negated_shouts=true")
    assert_model_matches_cold_run()
    commit_all()

    Path("dvc.yaml").write_text(Path("dvc.yaml").read_text() + "  custom: {cmd: echo custom}\n")
    run_program("textmill", "upgrade")
    assert "custom" in run_dvc_repro()[0]
    commit_all()
    assert "costs" not in run_program("git", "ls-files") and get_stale_stages() == {}
    set_param("learner.c", 3)
    assert run_dvc_repro("--downstream", "train")[0] == ["train", "evaluate"]
    assert_model_matches_cold_run()
