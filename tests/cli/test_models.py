"""The commands that train, apply and inspect a model, from input file to output file."""

import json
import random
import shutil
import sys
from datetime import datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import textmill
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from support import (
    generate_reviews,
    generate_sentence,
    parse_csv,
    read_json,
    read_text_columns,
    replace_in_file,
    run_program,
    write_csv,
)
from textmill.inference import batch_prediction
from textmill.runtime.store import Store

PLUGIN = "import textmill\n\n@textmill.feature\ndef size(doc):\n    return {'n': len(doc.text)}\n"


def test_train_scores_held_out_rows_and_reports_the_final_fit(cli, train_csv):
    out, err = cli("train", train_csv, "--out", "model")
    assert "text from 'text'; label from 'label'" in err
    assert "trained on all 300 labelled rows" in out
    scores = read_json("model/metrics.json")
    test_rows = parse_csv(Path("model/predictions/test.csv").read_text())
    assert list(scores) == ["cv", "test"]
    assert len(test_rows) == 60
    expected_accuracy = sum(row["label"] == row["prediction"] for row in test_rows) / 60
    assert scores["test"]["accuracy"] == round(expected_accuracy, 6) > 0.8


def test_test_texts_in_the_training_set_do_not_inflate_the_score(cli):
    rows = [
        row
        | {"label": random.Random(index).choice("ab"), "text": f"{row['text']} w{index} w{index}x"}
        for index, row in enumerate(generate_reviews(400))
    ]
    write_csv("train.csv", rows)
    write_csv("test.csv", rows[:150])
    err = cli(
        "train",
        "train.csv",
        "--test",
        "test.csv",
        "--recipe",
        "fast",
        "-S",
        "learner.c=10",
        "-S",
        "scale.sparse.min_count=1",
        "--out",
        "m",
    ).err
    assert "150 training rows repeat a test text" in err
    assert read_json("m/metrics.json")["test"]["accuracy"] < 0.65
    write_csv(
        "mixed.csv", rows[:10] + [row | {"label": "a"} for row in generate_reviews(5, seed=4)]
    )
    assert "Left out 10 rows whose text was trained on" in cli("evaluate", "m", "mixed.csv").out


def test_predict_writes_one_row_for_each_input_row_across_batches(cli, model, monkeypatch):
    monkeypatch.setattr(batch_prediction, "_BATCH_CHARACTERS", 100)
    Path("new.txt").write_text("I love it\n\n" * 20)
    rows = parse_csv(cli("predict", model, "new.txt").out)
    assert [row["id"] for row in rows] == [str(number) for number in range(1, 41)]
    assert rows[38]["prediction"] == "positive"
    assert list(rows[0]) == [
        "id",
        "prediction",
        "confidence",
        "score_negative",
        "score_neutral",
        "score_positive",
        "needs_review",
        "review_reason",
    ]
    Path("none.csv").write_text("text\n")
    assert cli("predict", model, "none.csv").out.count("\n") == 1


def test_standard_input_and_a_copied_model_need_nothing_else(model, tmp_path):
    shutil.move(model / "model.textmill", "shipped.textmill")
    Path("train.csv").unlink()
    environment = {"TEXTMILL_CACHE": str(tmp_path / "none")}
    out = run_program(
        sys.executable,
        "-m",
        "textmill",
        "predict",
        "shipped.textmill",
        input="awful, I hate it\n",
        env=environment,
    )
    assert parse_csv(out)[0]["prediction"] == "negative"
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "json", "parquet"])
def test_keep_columns_preserves_the_input_and_escapes_formulas(cli, model, suffix):
    write_csv("new.csv", [{"ref": "007", "Text": "=1+1 love", "=mood": "-1", "prediction": "@x"}])
    cli("predict", model, "new.csv", "--keep-columns", "--out", f"out.{suffix}")
    actual = read_text_columns(f"out.{suffix}")
    escape_prefix = "'" if suffix in ("csv", "tsv") else ""
    expected = {
        "id": ["1"],
        "ref": ["007"],
        "Text": [f"{escape_prefix}=1+1 love"],
        f"{escape_prefix}=mood": ["-1"],
        "prediction": [f"{escape_prefix}@x"],
    }
    assert dict(list(actual.items())[:6]) == expected | {"prediction_new": ["positive"]}
    if suffix == "xlsx":
        assert {
            cell.data_type for row in openpyxl.load_workbook("out.xlsx").active for cell in row
        } == {"s", "n", "b"}


def test_a_sheets_numbers_and_dates_keep_their_types(cli, model):
    workbook = openpyxl.Workbook()
    for row in (["text", "amount", "when"], ["love it", 25, datetime(2024, 3, 1, 9, 30)]):
        workbook.active.append(row)
    workbook.save("new.xlsx")
    cli("predict", model, "new.xlsx", "--keep-columns", "--out", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][1:5] == (
        "love it",
        25,
        datetime(2024, 3, 1, 9, 30),
        "positive",
    )
    assert ",love it,25," in cli("predict", model, "new.xlsx", "--keep-columns").out


def test_many_codes_with_decimal_points_stay_classes(cli):
    write_csv(
        "t.csv",
        [
            {"text": f"kind{index % 40} row{index}", "label": f"2.{index % 40}"}
            for index in range(400)
        ],
    )
    cli("train", "t.csv", "--recipe", "fast", "--out", "m")
    assert {"2.1", "2.10"} < set(textmill.load("m").classes_)


def test_label_variants_missing_labels_and_unseen_labels_are_reported(cli):
    rows = generate_reviews(90) + [
        {"id": "x", "text": "lonely", "label": "rare one"},
        {"id": "y", "text": "unlabelled", "label": ""},
    ]
    rows[0]["label"], rows[3]["text"] = " POSITIVE", ""
    write_csv("t.csv", rows)
    write_csv(
        "test.csv",
        [{"text": "love this", "label": "Positive"}, {"text": "hm", "label": "novel"}],
    )
    out, err = cli("train", "t.csv", "--test", "test.csv", "--out", "m")
    assert "as the one label 'positive'" in err
    assert "1 rows have no label" in err
    assert "never saw the label 'novel'" in out
    assert read_json("m/metrics.json")["test"]["accuracy"] == 0.5


@pytest.mark.parametrize("count", [2, 4, 9])
@pytest.mark.parametrize("recipe", ["fast", "default"])
def test_model_trained_on_few_rows_predicts_their_labels(cli, count, recipe):
    rows = generate_reviews(count, noise=0)
    cli("train", write_csv("t.csv", rows), "--recipe", recipe, "--out", "m")
    actual = [row["prediction"] for row in parse_csv(cli("predict", "m", "t.csv").out)]
    expected = [row["label"] for row in rows]
    assert actual == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("a", "only one class"),
        ([f"c{index}" for index in range(2001)], "occur only once"),
        ([f"c{index}" for index in range(20_001)], "the limit is 20,000"),
    ],
)
def test_too_few_or_too_many_classes_are_rejected(cli, labels, message):
    write_csv(
        "t.csv",
        [
            {"text": f"text {index}", "label": labels[index % len(labels)]}
            for index in range(max(len(labels), 9))
        ],
    )
    assert message in cli("train", "t.csv", "--out", "m", status=2).err
    assert not Path("m").exists()


def test_several_texts_categories_and_numbers_each_carry_signal(cli):
    generator, rows = random.Random(0), []
    for index in range(400):
        class_index = index % 4  # each class is indicated by a different column
        subject_words = ["urgent"] if class_index == 0 else []
        body_words = ["urgent"] if class_index == 1 else []
        base_amount = 900 if class_index == 3 else 0
        rows.append(
            {
                "subject": generate_sentence(generator, *subject_words),
                "body": generate_sentence(generator, *body_words),
                "plan": "Gold" if class_index == 2 else "free",
                "amount": f"{generator.uniform(1, 9) + base_amount:.2f}".replace(".", ","),
                "queue": f"q{class_index}",
            }
        )
    columns = [
        "--text",
        "subject",
        "--text",
        "body",
        "--feature",
        "plan",
        "--feature",
        "amount",
        "--label",
        "queue",
    ]
    cli("train", write_csv("t.csv", rows), *columns, "--recipe", "fast", "--out", "m")
    assert read_json("m/metrics.json")["test"]["accuracy"] > 0.95
    write_csv("new.csv", [{"subject": "a", "body": "b"}])
    assert "has no column 'plan'" in cli("predict", "m", "new.csv", status=2).err


def test_group_and_time_columns_decide_the_split(cli):
    rows = [
        row | {"who": f"u{index // 10}", "when": f"2024-01-{index // 10 + 1:02}"}
        for index, row in enumerate(generate_reviews(300))
    ]
    write_csv("t.csv", rows)
    for option, column in (("--group", "who"), ("--time", "when")):
        cli("train", "t.csv", option, column, "--recipe", "fast", "--out", "m")
        test_indices = {
            int(row["id"].split("-")[1])
            for row in parse_csv(Path("m/predictions/test.csv").read_text())
        }
        assert len(test_indices) == 10 * len({index // 10 for index in test_indices}) == 60
    assert test_indices == set(range(240, 300))


def test_dropping_an_unknown_feature_is_rejected(cli, train_csv):
    err = cli("train", train_csv, "-S", "select.drop=[surface/capitls]", "--out", "m", status=2).err
    assert "Did you mean 'capitals'" in err


def test_out_never_overwrites_what_is_not_a_model(cli, train_csv, model):
    Path("work").mkdir()
    Path("work/thesis.txt").write_text("mine")
    assert "holds other files" in cli("train", train_csv, "--out", "work", status=2).err
    assert "is an input" in cli("predict", model, train_csv, "--out", train_csv, status=2).err
    assert [path.name for path in Path("work").iterdir()] == ["thesis.txt"]


def test_a_users_component_is_checked_by_name(train_csv, fork_server):
    Path("mine.py").write_text(PLUGIN)
    run_program(
        "textmill",
        "train",
        train_csv,
        "--recipe",
        "fast",
        "--plugin",
        "mine.py",
        "-S",
        "features.size=true",
        "--out",
        "m",
    )
    assert "feature 'size', which is not loaded" in run_program(
        "textmill", "predict", "m", train_csv, status=2
    )
    replace_in_file("mine.py", "    return", "    # a comment\n    return")
    run_program("textmill", "predict", "m", train_csv, "--plugin", "mine.py")
    replace_in_file("mine.py", "len(doc.text)", "len(doc.tokens)")
    assert "feature 'size' has changed" in run_program(
        "textmill", "predict", "m", train_csv, "--plugin", "mine.py", status=2
    )


def test_exports_hold_the_same_named_matrix(cli, train_csv):
    for suffix in ("npz", "libsvm", "parquet"):
        cli("export", train_csv, "--recipe", "fast", "--raw", "--out", f"x.{suffix}")
    matrix, metadata = sparse.load_npz("x.npz"), read_json("x.npz.json")
    assert (load_svmlight_file("x.libsvm")[0] != matrix).nnz == 0
    assert metadata["rows"]["part"].count("test") == 60
    expected_counts = [row["text"].split().count("the") for row in generate_reviews(300)]
    assert (
        matrix[:, metadata["features"].index("words/the")].toarray().ravel().tolist()
        == expected_counts
    )
    assert pl.read_parquet("x.parquet").filter(feature="words/the")["value"].sum() == sum(
        expected_counts
    )


def test_explanation_contributions_sum_to_the_score_and_map_to_words(cli, train_csv):
    cli("train", train_csv, "--out", "m")
    text = "<script>alert(1)</script> the lamp is awful"
    (explanation,) = json.loads(cli("explain", "m", text, "--json").out)
    predictor = textmill.load("m").model_.predictor
    assert explanation["bias"] == pytest.approx(predictor.bias[0], abs=1e-5)
    assert explanation["label"] == "negative"
    assert explanation["bias"] + sum(
        feature["contribution"] for feature in explanation["features"]
    ) == pytest.approx(explanation["score"], abs=1e-12)
    token_contribution = sum(
        feature["contribution"]
        for feature in explanation["features"]
        if feature["block"] in ("words", "characters", "negated", "ratios", "vectors")
    )
    assert sum(word["contribution"] for word in explanation["words"]) == pytest.approx(
        token_contribution
    )
    strongest = max(explanation["words"], key=lambda word: word["contribution"])
    assert text[strongest["start"] : strongest["end"]] == "awful"
    assert "Words: awful +" in cli("explain", "m", text).out
    cli("explain", "m", text, "--out", "why.html")
    assert Path("why.html").read_text().count("<script>") == 1
    assert ">awful</mark>" in Path("why.html").read_text()


def test_components_lists_features_and_recipes(cli):
    listing = cli("components").out
    assert "word_ngrams" in listing
    assert "needs: negation" in listing
    assert "nrc-2013" in listing


def test_config_prints_overridden_settings(cli):
    assert "c: 0.5" in cli("config", "--recipe", "fast", "-S", "learner.c=0.5").out


def test_data_lists_data_sets_and_reports_a_failed_download(cli, monkeypatch):
    assert "banking77" in cli("data", "list").out
    assert "CC BY 4.0" in cli("data", "terms", "banking77").out
    monkeypatch.setenv("TEXTMILL_DATA", "nowhere")
    stderr = cli("data", "get", "banking77", status=2).err
    assert "banking_data/train.csv returned HTTP status 404" in stderr


def test_cache_is_private_can_be_pruned_and_respects_its_size_limit(
    cli, train_csv, empty_store, monkeypatch
):
    cli("train", train_csv, "--recipe", "fast", "--out", "model")
    store = Store.open_default()
    assert store.list_entries()
    assert store.directory.stat().st_mode & 0o077 == 0
    cli("cache", "prune")
    assert "0 entries" in cli("cache", "size").out
    monkeypatch.setenv("TEXTMILL_CACHE_GB", "0.00005")
    cli("train", "train.csv", "--out", "model")
    assert sum(size for _, size, _ in store.list_entries()) <= 50_000
