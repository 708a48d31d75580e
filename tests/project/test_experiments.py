"""`dvc exp run`: every source file is there, and no text reaches git."""

import subprocess
from pathlib import Path

import pytest
from support import generate_reviews, replace_in_file, run_program, set_param, write_csv
from textmill.core.archive import read_archive

RECIPE = "features: {word_ngrams: {n: [1]}, size: true}\n"
PLUGIN = "import textmill\n\n@textmill.feature\ndef size(doc):\n    return {'n': len(doc.text)}\n"


def list_committed_paths():
    objects = run_program("git", "rev-list", "--all", "--objects").splitlines()
    return {line.partition(" ")[2] for line in objects}


@pytest.mark.parametrize("mode_options", [[], ["--temp"], ["--queue"]])
def test_untracked_recipes_and_components_are_used_and_committed(project, mode_options):
    Path("recipes/fast.yaml").write_text(RECIPE)
    Path("components/mine.py").write_text(PLUGIN)
    write_csv("data/more.csv", generate_reviews(9))
    Path("data/deep/er").mkdir(parents=True)
    write_csv("data/deep/er/more.csv", generate_reviews(9))
    write_csv("data/sets/misplaced.csv", generate_reviews(9))
    run_program("dvc", "exp", "run", "--name", "untracked", *mode_options)
    if mode_options == ["--queue"]:
        run_program("dvc", "exp", "run", "--run-all")
    assert {"recipes/fast.yaml", "components/mine.py"} <= list_committed_paths()
    assert not [name for name in list_committed_paths() if name.endswith(".csv")]
    run_program("dvc", "exp", "apply", "untracked")
    assert sorted(read_archive(Path("work/model.textmill"))["plan"]["blocks"]) == [
        "size",
        "word_ngrams",
    ]


@pytest.mark.extended
def test_a_recipe_edited_after_queueing_is_not_taken_for_the_queued_one(project):
    Path("recipes/fast.yaml").write_text("features: {word_ngrams: true}\n")
    run_program("dvc", "exp", "run", "--queue", "--name", "late")
    Path("recipes/fast.yaml").write_text("features: {char_ngrams: true}\n")
    completed = subprocess.run(["dvc", "exp", "run", "--run-all"], capture_output=True, text=True)
    assert "git add --force recipes/fast.yaml" in completed.stdout + completed.stderr


@pytest.mark.parametrize("path", ["lexicons/t.csv", "data/other.csv"])
def test_an_experiment_that_would_commit_texts_is_refused(project, path):
    write_csv(path, generate_reviews(90))
    replace_in_file(".gitignore", "/data/**\n", "")
    set_param("dataset", path)
    assert f"dvc add {path}" in run_program("dvc", "exp", "run", status=255)
    assert path not in list_committed_paths() and path not in run_program("git", "ls-files")
