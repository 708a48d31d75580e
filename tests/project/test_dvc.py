"""The real dvc, on a copy of this repository."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support import (
    ROOT,
    STAGES,
    commit_all,
    generate_reviews,
    parse_executed_stages,
    read_json,
    replace_in_file,
    run_dvc_repro,
    run_program,
    set_param,
    write_csv,
)
from textmill.project.pipeline_file import render_pipeline

DATA_EDITING_PLUGIN = """
import textmill

@textmill.register("mutation")
def append_row(words):
    with open("data/t.csv", "a") as data:
        data.write("late,a late row,neutral\\n")
    return words
"""
BLOCKS = {"characters", "lexicons:mine", "lexicons:vader", "negated", "surface", "vectors", "words"}


def test_the_default_pipeline_scores_vader_tweets(clone_without_lib):
    assert run_dvc_repro()[0] == STAGES
    assert read_json("metrics/metrics.json")["test"]["accuracy"] > 0.75
    assert {"wall_seconds", "cpu_seconds", "peak_megabytes"} < set(
        costs := read_json("metrics/costs/train.json")
    )
    assert {"git", "numpy"} < set(costs["versions"])
    tokens = pl.read_parquet("work/documents/text0-tweet/*.parquet")
    texts = pl.read_parquet("work/corpus/rows.parquet")["text0"]
    assert {"paragraph", "sentence", "negation"} < set(tokens.columns)
    assert all(
        texts[t["row"]][t["start"] : t["end"]] == t["text"]
        for t in tokens.tail(500).iter_rows(named=True)
    )
    assert "classes.json" in run_program("dvc", "plots", "show", "--json")
    commit_all()
    run_program("dvc", "exp", "run", "-S", "learner.c=3", "-S", "+features.words.n=[1]")
    lines = run_program("dvc", "metrics", "diff").strip().splitlines()
    assert len(lines) <= 15 and all(re.search(r" (cv|test)\.", line) for line in lines[1:])
    columns = run_program("dvc", "exp", "show", "--csv").partition("\n")[0].split(",")
    assert columns[5] == "cv.macro_f1" and columns[17] == "dataset"


def test_each_edit_reruns_only_what_it_reaches(clone):
    write_csv("../outside.csv", generate_reviews(150))
    Path("lexicons/mine.tsv").write_text("love\t2\n")
    replace_in_file(
        "params.yaml", "dataset: vader-tweets", f"dataset: {Path('../outside.csv').resolve()}"
    )
    replace_in_file(
        "params.yaml",
        "features: null",
        "features: {lexicons: {modes: {mine: {source: lexicons/mine.tsv}}}}",
    )
    stages, all_computed = run_dvc_repro()
    assert stages == STAGES and all_computed > BLOCKS
    first = Path("metrics/metrics.json").read_bytes()
    assert run_dvc_repro() == ([], set())
    replace_in_file(
        "lib/textmill/features/ngrams.py",
        "    words = selection.norm.values\n",
        "    # a comment\n    words = selection.norm.values\n",
    )
    replace_in_file("lib/textmill/features/ngrams.py", "within each word", "in each word")
    assert run_dvc_repro() == ([], set())

    replace_in_file("params.yaml", "c: null", "c: 0.7")
    assert run_dvc_repro() == (["train", "evaluate"], set())
    replace_in_file("params.yaml", "drop: null", "drop: [words]")
    assert run_dvc_repro() == (["scale", "train", "evaluate"], set())
    replace_in_file("params.yaml", "c: 0.7", "c: null")
    replace_in_file("params.yaml", "drop: [words]", "drop: null")
    assert "Running stage 'train'" not in run_program("dvc", "repro")
    assert Path("metrics/metrics.json").read_bytes() == first

    with open("lib/textmill/learners/linear/liblinear.py", "a") as learner_source:
        learner_source.write("EDITED = True\n")
    assert run_dvc_repro() == (["scale", "train", "evaluate"], set())
    replace_in_file(
        "lib/textmill/features/surface.py", "np.maximum(word_counts, 1)", "(word_counts + 1)"
    )
    assert run_dvc_repro() == (STAGES[2:], {"surface"})
    replace_in_file("lib/textmill/features/matching.py", "DISTANCE = 25", "DISTANCE = 24")
    assert run_dvc_repro()[1] == {"lexicons:mine", "lexicons:vader", "vectors"}
    Path("lexicons/mine.tsv").write_text("love\t3\nhate\t-1\n")
    assert run_dvc_repro() == (STAGES[2:], {"lexicons:mine"})
    replace_in_file(
        "lib/textmill/preprocess/mutations.py", "map(str.lower, words)", "map(str.upper, words)"
    )
    assert run_dvc_repro() == (STAGES[1:], all_computed)
    replace_in_file("../outside.csv", ",positive", ",glad")
    assert run_dvc_repro() == (STAGES, set())


def test_a_stage_refuses_stale_inputs_and_edits_made_while_it_runs(project):
    Path("components/slow.py").write_text(DATA_EDITING_PLUGIN)
    set_param("preprocess.mutations.append_row", True)
    assert "changed while 'preprocess' ran" in run_program("dvc", "repro", status=255)
    assert "work/corpus was not made from" in run_program(
        "dvc", "repro", "-s", "preprocess", status=255
    )
    set_param("learner.see", 1)
    assert "unknown key 'see'" in (
        out := run_program("dvc", "repro", status=255)
    ) and not parse_executed_stages(out)


@pytest.mark.extended
def test_a_queued_sweep_runs_the_code_as_queued_and_commits_no_data(clone):
    write_csv("data/private.csv", generate_reviews(150))
    run_program("dvc", "add", "data/private.csv")
    replace_in_file("params.yaml", "dataset: vader-tweets", "dataset: data/private.csv")
    replace_in_file("params.yaml", "recipe: default", "recipe: fast")
    run_dvc_repro()
    commit_all()
    run_program(
        "dvc",
        "exp",
        "run",
        "--queue",
        "--name",
        "c",
        "-S",
        "learner.c=0.01,0.1,1",
        "-S",
        "+learner.blend=false",
    )
    replace_in_file(
        "lib/textmill/learners/linear/liblinear.py",
        "    solvers = ",
        "    raise RuntimeError('edited later')\n    solvers = ",
    )
    run_program("dvc", "exp", "run", "--run-all")
    run_program("git", "checkout", "lib")

    experiments = json.loads(run_program("dvc", "exp", "show", "--json"))[1]["experiments"]
    scores = {
        experiment["name"]: experiment["revs"][0]["data"]["metrics"]["metrics/metrics.json"][
            "data"
        ]["cv"]["accuracy"]
        for experiment in experiments
    }
    assert sorted(scores) == ["c-1", "c-2", "c-3"] and len(set(scores.values())) > 1
    assert "cv.accuracy" in run_program("dvc", "metrics", "diff", "c-1", "c-3")
    assert not re.search(
        r"private\.csv$", run_program("git", "rev-list", "--all", "--objects"), re.MULTILINE
    )
    write_csv("../new.csv", generate_reviews(60, seed=1))
    assert "exp:c-3" in run_program(
        "textmill", "compare", "exp:c-1", "exp:c-3", "--test", "../new.csv"
    )


def test_semeval_2013_through_an_experiment(clone_without_lib, shared_data):
    run_program("dvc", "exp", "run", "-S", "dataset=semeval-2013")
    assert read_json("metrics/metrics.json")["twitter2013"]["f1_pn"] >= 0.69


def test_the_ablation_pipeline_runs_on_request(clone_without_lib):
    write_csv("data/mine.csv", generate_reviews(90))
    Path("ablation/params.yaml").write_text(
        "tables: {mine: {settings: {dataset: data/mine.csv, recipe: fast}, kinds: [blocks]}}"
    )
    run_program("dvc", "repro", "ablation/dvc.yaml")
    assert "without words" in Path("ablation/mine.md").read_text() and not Path("work").exists()
    assert "table@mine' didn't change" in run_program("dvc", "repro", "ablation/dvc.yaml")


def test_this_repositorys_pipeline_is_the_one_that_the_graph_gives():
    assert (ROOT / "dvc.yaml").read_text() == render_pipeline({})
