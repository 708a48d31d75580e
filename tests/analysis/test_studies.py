"""Ablation, selection, comparison and audit, on data with a known expected result."""

import random
import shlex
import zlib
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import generate_reviews, make_study_context, parse_csv, write_csv
from textmill.analysis.ablation import run_ablation
from textmill.analysis.context import StudyContext
from textmill.features.shard import Shard

FAST = ("--recipe", "fast")


def read_rows(path):
    return parse_csv(Path(path).read_text())


def read_table(path, title_prefix):
    return [row for row in read_rows(path) if row["table"].startswith(title_prefix)]


def build_override_args(*overrides):
    return [argument for override in overrides for argument in ("-S", override)]


@pytest.fixture
def noise_feature():
    @textmill.columnar("noise", dense=True)
    def generate_noise(selection, *, seed: int = 0):
        values = [
            np.random.default_rng([seed, zlib.crc32(text.encode())]).normal(size=3)
            for text in selection.texts
        ]
        return textmill.Dense(["a", "b", "c"], np.array(values))


@pytest.mark.extended
def test_ablation_has_few_false_positives_and_detects_an_informative_block(noise_feature):
    false_positive_count = true_positive_count = 0
    for seed in range(40):
        write_csv("t.csv", generate_reviews(300, seed, noise=0.4))
        context = make_study_context(
            "t.csv",
            features={"characters": False, "noise": True},
            scale={"noise": {"weight": 0.3}},
            split={"test": 0},
        )
        (table,) = run_ablation(context, ["blocks"])
        verdicts = {row["features"]: row.get("verdict") for row in table.rows}
        true_positive_count += verdicts["without words"] == "worse"
        false_positive_count += verdicts["without noise"] != "unclear"
    assert false_positive_count <= 0.05 * 40
    assert true_positive_count >= 38


def test_ablation_extracts_each_block_once_and_writes_every_format(cli, train_csv, monkeypatch):
    extracted_blocks, get_block = [], Shard.get_block

    def record_extraction(shard, name):
        extracted_blocks.append(name)
        return get_block(shard, name)

    monkeypatch.setattr(Shard, "get_block", record_extraction)
    overrides = build_override_args(
        "features.surface=true", "select.groups.a_&b=[words, characters]"
    )
    cli("ablate", train_csv, *FAST, *overrides, "--on", "test", "--out", "out")
    assert sorted(extracted_blocks) == ["characters", "surface", "words"]
    rows = {row["features"]: row for row in read_rows("out/ablation.csv")}
    assert len(rows) == 8
    assert rows["without a_&b"]["verdict"] == "worse"
    assert rows["without a_&b"]["macro_f1"] == rows["only surface"]["macro_f1"]
    assert r"a\_\&b" in Path("out/ablation.tex").read_text()
    assert "a_&amp;b" in Path("out/ablation.svg").read_text()
    assert "f1 positive" in Path("out/ablation.md").read_text()
    assert 'class="plot"' in Path("out/ablation.html").read_text()


@pytest.mark.extended
def test_the_held_out_score_of_a_selection_on_random_labels_is_at_chance(cli, noise_feature):
    modes = ", ".join(f"n{index}: {{seed: {index}}}" for index in range(5))
    overrides = build_override_args(
        f"features.noise.modes={{{modes}}}",
        "measure=accuracy",
        "select.keep=[noise]",
        "split.test=0",
    )
    held_out_scores, best_search_scores = [], []
    for seed in range(8):
        rows = [
            row | {"label": random.Random(f"{seed} {index}").choice("ab")}
            for index, row in enumerate(generate_reviews(150, seed))
        ]
        write_csv("t.csv", rows)
        cli("select", "t.csv", *FAST, *overrides, "--strategy", "exhaustive", "--out", "out")
        selected_row = read_table("out/selection.csv", "The selection")[1]
        best_trial = read_table("out/selection.csv", "What was tried")[0]
        held_out_scores.append(float(selected_row["accuracy"]))
        best_search_scores.append(float(best_trial["accuracy"]))
    assert np.mean(held_out_scores) == pytest.approx(0.5, abs=0.065)
    assert np.mean(best_search_scores) > 0.55


@pytest.mark.parametrize("strategy", ["forward", "backward"])
def test_selection_drops_a_noise_block_and_writes_a_trainable_recipe(
    cli, train_csv, noise_feature, strategy
):
    overrides = build_override_args(
        "features.noise=true", "scale.noise.weight=30", "learner.c=0.01", "learner.blend=false"
    )
    cli("select", train_csv, *FAST, *overrides, "--strategy", strategy, "--out", "out")
    cli("train", train_csv, "--recipe", "out/recipe.yaml", "--out", "m")
    assert "noise" not in textmill.load("m").model_.plan.blocks


def test_selection_resumes_after_its_deadline_and_never_tunes_on_test_rows(
    cli, train_csv, monkeypatch
):
    write_csv("wrong.csv", [row | {"label": "neutral"} for row in generate_reviews(900, seed=7)])
    write_csv("test.csv", generate_reviews(30, seed=8))
    scored_searches, tune_searches = [], StudyContext.tune_searches

    def record_searches(context, searches, progress_label):
        assert set(context.dataset.training_rows).isdisjoint(context.dataset.test_sets["test"])
        if progress_label == "Selecting":
            scored_searches.extend(searches)
        return tune_searches(context, searches, progress_label)

    monkeypatch.setattr(StudyContext, "tune_searches", record_searches)
    options = shlex.split(
        "--test test.csv -S 'labels.also={wrong.csv: true}' -S learner.decision=plain "
        "--over preprocessing,data,weights --only lowercase,wrong.csv,words "
        "--strategy exhaustive --out out"
    )
    command = ["select", train_csv, *FAST, *options]
    assert "time budget ran out" in cli(*command, "--budget", 0).out
    assert len(scored_searches) == 1
    cli(*command)
    assert len(scored_searches) == 12
    assert read_table("out/selection.csv", "What was tried")[0]["wrong.csv"] == "off"


def test_selection_runs_a_user_defined_strategy(cli, train_csv):
    @textmill.register("strategy")
    def evaluate_last(sizes, start, evaluate):
        evaluate([tuple(size - 1 for size in sizes)])

    options = ["--vary", "features.words.n=[[1], [2], [3]]", "--strategy", "evaluate_last"]
    cli("select", train_csv, *FAST, *options, "--out", "out")
    trials = read_table("out/selection.csv", "What was tried")
    actual = sorted(row["features.words.n"] for row in trials)
    assert actual == ["[1]", "[3]"]


def test_the_gate_fails_a_worse_model_and_excludes_training_rows(cli, model):
    write_csv("bad.csv", generate_reviews(60, seed=1, noise=0.9))
    cli("train", "bad.csv", *FAST, "--out", "bad")
    training_rows = generate_reviews(10) + generate_reviews(5, seed=1, noise=0.9)
    write_csv("test.csv", generate_reviews(200, seed=2) + training_rows)
    stdout = cli("compare", model, "bad", "--test", "test.csv", "--gate", status=1).out
    assert "Left out 15 rows" in stdout and "worse" in stdout
    assert "better" in cli("compare", "bad", model, "--test", "test.csv", "--gate").out
    stderr = cli("compare", model, "bad", "--test", "bad.csv", "--gate", status=2).err
    assert "trained on every one" in stderr


def test_a_prediction_file_is_matched_by_id(cli, model):
    rows = generate_reviews(90, seed=2, noise=0.5)
    write_csv("test.csv", rows)
    write_csv("oracle.csv", [{"id": row["id"], "prediction": row["label"]} for row in rows[::-1]])
    write_csv("constant.csv", [{"prediction": "neutral"}] * 90)
    for baseline in (model, "constant.csv"):
        cli("compare", baseline, "oracle.csv", "--test", "test.csv", "--out", "c.csv")
        actual = read_rows("c.csv")[1]
        assert (actual["macro_f1"], actual["verdict"]) == ("1.0", "better")


def test_recipes_are_compared_over_seeds(cli, train_csv):
    Path("surface.yaml").write_text("features: {surface: true}")
    cli("compare", "fast", "surface.yaml", "--train", train_csv, "--seeds", 3, "--out", "s.csv")
    fast_row, surface_row = read_rows("s.csv")
    assert surface_row["verdict"] == "worse"
    assert float(fast_row["seed deviation"]) > 0


def test_the_learning_curve_rises_up_to_all_training_rows(cli, train_csv):
    cli("compare", "fast", "--train", train_csv, "--curve", "--out", "c.csv")
    first_row, *_, last_row = read_rows("c.csv")
    assert last_row["rows"] == "240"
    assert float(first_row["high"]) < float(last_row["macro_f1"])


def test_cross_domain_scores_are_high_only_within_a_domain(cli, train_csv):
    permutation = {"positive": "negative", "negative": "neutral", "neutral": "positive"}
    rows = [row | {"label": permutation[row["label"]]} for row in generate_reviews(300, seed=1)]
    write_csv("other.csv", rows)
    cli("compare", "fast", "--matrix", "train.csv,other.csv", "--out", "m.csv")
    actual = [float(row["macro_f1"]) > 0.5 for row in read_rows("m.csv")]
    assert actual == [True, False, False, True]


def test_the_audit_finds_flipped_labels_and_duplicates(cli):
    rows = generate_reviews(600, noise=0)
    for row in rows[::20]:
        row |= {
            "label": "neutral" if row["label"] != "neutral" else "negative",
            "id": f"flipped-{row['id']}",
        }
    text = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen love"
    rows += [
        {"id": "a", "text": text, "label": "positive"},
        {"id": "b", "text": text.upper(), "label": "negative"},
        {"id": "c", "text": f"{text} !", "label": "positive"},
    ]
    write_csv("t.csv", rows)
    write_csv("test.csv", rows[1:3] + generate_reviews(5, seed=3))
    cli("audit", "t.csv", "--test", "test.csv", *FAST, "--top", 25, "--out", "a.csv")

    def read_id_pairs(title_prefix):
        return [(row["id"], row["other id"]) for row in read_table("a.csv", title_prefix)]

    assert sum(row["id"].startswith("flipped") for row in read_table("a.csv", "Likeliest")) >= 23
    assert read_id_pairs("Conflicting") == [("b", "a")]
    assert ("c", "a") in read_id_pairs("Near")
    counts = {row["what"]: row["rows"] for row in read_table("a.csv", "Rows")}
    assert counts["test: also in training"] == "2"


def test_drift_is_reported_only_for_a_shifted_distribution(cli, train_csv):
    cli("train", train_csv, "--out", "m")
    rows = generate_reviews(300, seed=1)
    assert "drifted" not in cli("audit", write_csv("same.csv", rows), "--model", "m").out
    write_csv("new.csv", [{"text": row["text"] + " broken"} for row in rows])
    stdout = cli("audit", "new.csv", "--model", "m", "--top", 60).out
    assert "drifted" in stdout and "broken" in stdout
