"""The wheel, outside the checkout."""

import site
import sys
import zipfile
from pathlib import Path

import pytest
from support import commit_all, generate_reviews, replace_in_file, run_program, set_param, write_csv


@pytest.mark.extended
def test_the_wheel_holds_no_users_file_and_makes_a_project(clone, tmp_path, monkeypatch):
    for name in ("recipes/private.yaml", "lexicons/private.tsv", "data/sets/private.yaml"):
        Path(name).write_text("private: true")
    replace_in_file("params.yaml", "vader-tweets", "private")
    commit_all()
    run_program(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ".", "-w", "../dist")
    tracked = {name.removeprefix("lib/") for name in run_program("git", "ls-files", "lib").split()}
    monkeypatch.chdir(tmp_path)
    (wheel,) = Path("dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if "dist-info" not in name} == tracked
        assert b"private" not in archive.read("textmill/project/template/params.yaml")
    run_program(sys.executable, "-m", "venv", "--without-pip", "env")
    run_program(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env/bin/python",
        "install",
        "-q",
        "--no-deps",
        wheel,
    )
    # Reuse the installed libraries. A path in a .pth file does not add the editable checkout.
    (next(Path("env").glob("lib/*/site-packages")) / "libraries.pth").write_text(
        site.getsitepackages()[0]
    )
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"), prepend=":")
    assert str(tmp_path) in run_program("python", "-c", "import textmill; print(textmill.__file__)")

    write_csv("tickets.csv", generate_reviews(150))
    run_program("textmill", "train", "tickets.csv", "--out", "model")
    assert run_program("textmill", "predict", "model", "tickets.csv").count("\n") == 151
    run_program("textmill", "init", "project", "--data", "tickets.csv")
    monkeypatch.chdir("project")
    assert "data/tickets.csv\n" not in run_program("git", "ls-files")
    assert "analytics = false" in Path(".dvc/config").read_text()
    run_program("dvc", "repro")
    assert Path("work/model.textmill").read_bytes() == Path("../model/model.textmill").read_bytes()
    set_param("features.negated_shouts", True)
    run_program("dvc", "repro", "extract")
    replace_in_file("components/example.py", "isupper", "islower")
    assert "Computed: negated_shouts\n" in run_program("dvc", "repro", "extract")
