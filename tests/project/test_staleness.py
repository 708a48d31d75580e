"""Ways in which DVC could keep a stale model, or call a stale tree clean."""

import shutil
import sysconfig
from pathlib import Path

import textmill
from support import (
    STAGES,
    assert_model_matches_cold_run,
    commit_all,
    generate_reviews,
    get_stale_stages,
    parse_executed_stages,
    replace_in_file,
    replace_preserving_stat,
    run_dvc_repro,
    run_program,
    set_param,
    write_csv,
)

PLUGIN_WITH_HELPER = """
import textmill
from helper import SIZE

@textmill.feature
def long_words(doc):
    return {"count": sum(len(token.norm) > SIZE for token in doc.tokens)}
"""
FILE_READING_PLUGIN = """
from pathlib import Path
import pyarrow.csv
import textmill

@textmill.feature
def listed(doc, *, language: str = "en"):
    words = Path(__file__).with_name(f"{language}.txt").read_text().split()
    return {"count": sum(token.norm in words for token in doc.tokens)}

@textmill.columnar(dense=True)
def natively(selection):
    words = pyarrow.csv.read_csv("lexicons/native.csv")["word"].to_pylist()
    is_listed = selection.norm.per_value(lambda word: word in words)
    return textmill.Dense.of({"count": selection.occurrences(selection.norm) @ is_listed})
"""


def test_a_lexicon_word_that_the_corpus_lacks_reaches_the_model(project):
    Path("lexicons/mine.tsv").write_text("love\t2\n")
    set_param("features.lexicon.source", "lexicons/mine.tsv")
    run_dvc_repro()
    Path("lexicons/mine.tsv").write_text("love\t2\nzebra\t-3\n")
    assert get_stale_stages()["extract"] == "file changed: lexicons/mine.tsv"
    assert run_dvc_repro()[0] == STAGES[2:]
    assert len(textmill.load("work").model_.resources["Lexicon:lexicons/mine.tsv"]["keys"]) == 2


def test_a_frozen_stage_corrupts_neither_the_project_nor_the_store(project, cli):
    run_dvc_repro()
    run_program("dvc", "freeze", "preprocess")
    set_param("preprocess.mutations.stem", True)
    assert "frozen" in get_stale_stages()["preprocess"]
    assert "dvc unfreeze preprocess" in run_program("dvc", "repro", status=255)
    run_program("dvc", "unfreeze", "preprocess")
    run_dvc_repro()
    assert_model_matches_cold_run()
    cli(
        "train",
        "data/t.csv",
        "--recipe",
        "fast",
        "-S",
        "preprocess.mutations.stem=true",
        "--out",
        "../m",
    )
    assert Path("../m/model.textmill").read_bytes() == Path("work/model.textmill").read_bytes()


def test_dvcs_own_commands_see_settings_and_data(project):
    run_dvc_repro()
    clean = run_program("dvc", "status")
    assert get_stale_stages() == {}
    set_param("learner.c", 3)
    assert "train" in run_program("dvc", "status") and "train" not in clean
    assert "train" in parse_executed_stages(run_program("dvc", "repro", "--dry"))
    assert run_dvc_repro("--downstream", "train")[0] == ["train", "evaluate"]
    assert get_stale_stages() == {} and run_dvc_repro()[0] == []
    assert_model_matches_cold_run()

    replace_in_file("data/t.csv", ",positive", ",glad")
    assert "ingest" in run_program("dvc", "status") and "ingest" in parse_executed_stages(
        run_program("dvc", "repro", "--dry")
    )
    assert run_dvc_repro("--downstream", "ingest")[0] == STAGES
    assert_model_matches_cold_run()
    assert list(get_stale_stages()) == run_dvc_repro()[0]

    Path("recipes/fast.yaml").write_text("features: {word_ngrams: true}")
    assert "recipes" in run_program("dvc", "status")


def test_a_helpers_old_bytecode_never_runs(project):
    Path("components/mine.py").write_text(PLUGIN_WITH_HELPER)
    Path("helper.py").write_text("SIZE = 4\n")
    set_param("features.long_words", True)
    run_dvc_repro()
    assert list(Path("__pycache__").glob("helper*"))
    replace_preserving_stat("helper.py", "4", "5")
    assert run_dvc_repro() == (STAGES[2:], {"long_words"})
    assert_model_matches_cold_run()


def test_files_that_a_component_opens_by_itself_are_fingerprinted(project):
    Path("components/mine.py").write_text(FILE_READING_PLUGIN)
    Path("components/en.txt").write_text("love")
    Path("lexicons/native.csv").write_text("word\nhate\n")
    set_param("features", {"listed": True, "natively": True})
    run_dvc_repro()
    assert get_stale_stages() == {}
    for name, old in (("components/en.txt", "love"), ("lexicons/native.csv", "hate")):
        replace_preserving_stat(name, old, "lamp")
        assert name in get_stale_stages()["train"]
        assert run_dvc_repro() == (STAGES[2:], {"listed", "natively"})
        assert_model_matches_cold_run()


def test_a_label_key_that_looks_like_a_number_stays_as_written(project):
    write_csv(
        "data/t.csv",
        [
            row | {"label": ["2.10", "2.1", "007"][n % 3]}
            for n, row in enumerate(generate_reviews(90))
        ],
    )
    replace_in_file("params.yaml", "labels: null", "labels: {map: {2.10: ten, 007: agent}}")
    run_dvc_repro()
    assert textmill.load("work").classes_.tolist() == ["2.1", "agent", "ten"]


def test_a_teammate_with_other_file_times_and_extras_pulls_and_runs_nothing(
    project, tmp_path, monkeypatch
):
    set_param("learner", {"type": "sklearn"})
    run_program("dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    run_dvc_repro()
    commit_all()
    run_program("dvc", "push")
    run_program("git", "clone", "-q", ".", tmp_path / "teammate")
    monkeypatch.chdir(tmp_path / "teammate")
    # The teammate's libraries are the same releases, installed later and elsewhere, without Dask.
    site, original_site = tmp_path / "site-packages", Path(sysconfig.get_path("purelib"))
    site.mkdir()
    for name in ("sklearn", "chardet", "pycrfsuite"):
        shutil.copytree(original_site / name, site / name, copy_function=shutil.copy)
    for path in original_site.iterdir():
        if not (site / path.name).exists():
            (site / path.name).symlink_to(path)
    (site / "sitecustomize.py").write_text("import sys; sys.modules['distributed'] = None")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")  # no fork server
    run_program("dvc", "pull")
    assert run_dvc_repro()[0] == []
