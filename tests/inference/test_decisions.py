"""Precision and recall targets, novelty flags, the retraining and drift gates, and corrections."""

import csv
import random
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import generate_reviews, generate_sentence, parse_csv, read_json, write_csv

FAST_OPTIONS = ("--recipe", "fast", "-S", "learner.folds=5")
FOREIGN_TEXT = "لماذا السماء زرقاء"


def generate_reviews_with_rare_class(count, seed):
    """Return reviews plus rows with the cue of class `rare`, half of which have another label."""
    generator = random.Random(seed)
    ambiguous_rows = [
        {"id": f"o{index}", "text": generate_sentence(generator, "refund"), "label": label}
        for index, label in enumerate(["rare", "rare", "neutral", "positive"] * (count // 80))
    ]
    return generate_reviews(count, seed, noise=0.02) + ambiguous_rows


def get_review_flags(predictions, label):
    return {row["needs_review"] for row in predictions if row["prediction"] == label}


def test_a_class_that_cannot_reach_the_target_precision_is_reported_and_flagged(cli):
    write_csv("a.csv", generate_reviews_with_rare_class(1600, 0))
    test_rows = generate_reviews_with_rare_class(1600, 1)
    output = cli("train", "a.csv", *FAST_OPTIONS, "--precision", 0.9, "--out", "m").out
    assert "No confidence reaches it for 'rare'" in output and "2.000" not in output

    predictions = parse_csv(cli("predict", "m", write_csv("new.csv", test_rows)).out)
    assert get_review_flags(predictions, "rare") == {"true"}
    is_correct = [
        actual["prediction"] == expected["label"]
        for actual, expected in zip(predictions, test_rows, strict=True)
        if not actual["review_reason"]
    ]
    assert np.mean(is_correct) > 0.9 and len(is_correct) > 1400

    lenient_predictions = parse_csv(cli("predict", "m", "new.csv", "--precision", "rare=0.3").out)
    assert "false" in get_review_flags(lenient_predictions, "rare")
    assert "unknown class" in cli("predict", "m", "new.csv", "--precision", "x=0.3", status=2).err


def test_the_target_recall_is_reached_on_unseen_rows():
    def measure_recall(seed):
        training_rows = generate_reviews(1500, seed, noise=0.5)
        test_rows = generate_reviews(3000, seed + 100, noise=0.5)
        model = textmill.Classifier("fast", settings={"learner.recall": {"negative": 0.9}})
        model.fit([row["text"] for row in training_rows], [row["label"] for row in training_rows])
        negative_texts = [row["text"] for row in test_rows if row["label"] == "negative"]
        return np.mean(model.predict(negative_texts) == "negative")

    assert 0.9 < np.mean(list(map(measure_recall, range(8)))) < 0.95


def test_a_target_recall_reports_its_precision_loss_and_is_rejected_with_too_few_rows(cli):
    write_csv("a.csv", generate_reviews(1500, noise=0.5))
    write_csv("t.csv", generate_reviews(1500, seed=1, noise=0.5))
    command = ["train", "a.csv", *FAST_OPTIONS, "--test", "t.csv", "--out", "m"]
    assert "would be" in cli(*command, "--recall", "negative=0.9").out
    scores = read_json("m/details.json")["test"]["recall"]["negative"]
    assert scores["precision"] < scores["precision_unasked"] - 0.1
    assert "too few to promise" in cli(*command, "--recall", "negative=0.9999", status=2).err


@pytest.mark.parametrize("task", ["single", "multilabel", "regression"])
def test_foreign_and_empty_texts_are_flagged_and_in_distribution_texts_rarely(task):
    rows = generate_reviews(900)
    labels = [index % 3 if task == "regression" else row["label"] for index, row in enumerate(rows)]
    classifier = textmill.Classifier("fast", settings={"task": task})
    classifier.fit([row["text"] for row in rows], labels).save("m.textmill")
    loaded = textmill.load("m.textmill")
    reasons = loaded.review([FOREIGN_TEXT, "why do stars twinkle", " "])["review_reason"]
    assert reasons.to_list() == ["unfamiliar", "unfamiliar", "empty"]
    in_distribution_texts = [row["text"] for row in generate_reviews(900, seed=1)]
    assert loaded.review(in_distribution_texts)["needs_review"].mean() < 0.08
    assert b"kettle" not in Path("m.textmill").read_bytes()


def test_out_of_scope_examples_train_the_novelty_detector_and_form_no_class(cli):
    generator = random.Random(0)
    out_of_scope_texts = [generate_sentence(generator, "great", "vacancy") for _ in range(160)]
    examples = [
        {"id": f"o{index}", "text": text, "label": "other"}
        for index, text in enumerate(out_of_scope_texts[:60])
    ]
    Path("new.txt").write_text("\n".join(out_of_scope_texts[60:]))

    def measure_flagged_fraction(rows, *options):
        cli("train", write_csv("a.csv", rows), *FAST_OPTIONS, *options, "--out", "m")
        predictions = parse_csv(cli("predict", "m", "new.txt").out)
        assert "score_other" not in predictions[0]
        return np.mean([row["needs_review"] == "true" for row in predictions])

    rows = [
        row | {"text": f"{row['text']} order{index}"}
        for index, row in enumerate(generate_reviews(900))
    ]
    assert measure_flagged_fraction(rows) < 0.5
    assert measure_flagged_fraction(rows + examples, "--out-of-scope", "other") > 0.9


def test_the_retraining_gate_compares_shared_classes_and_fails_if_one_regresses(cli):
    def update_classes(rows):
        """Return `rows` with `neutral` renamed to `plain`, plus rows of the new class `spam`."""
        generator = random.Random(len(rows))
        renamed = [row | {"label": row["label"].replace("neutral", "plain")} for row in rows]
        added = [
            {"id": f"n{index}", "text": generate_sentence(generator, "spam"), "label": "spam"}
            for index in range(len(rows))
        ]
        return renamed + added

    Path("classes.csv").write_text("name,was\nplain,neutral\nspam,\n")
    original = generate_reviews(600, noise=0)
    corrupted = [row | {"label": "positive"} if "awful" in row["text"] else row for row in original]
    write_csv("t.csv", update_classes(generate_reviews(900, seed=1, noise=0)))
    datasets = {"old": original, "good": update_classes(original), "bad": update_classes(corrupted)}
    for name, rows in datasets.items():
        cli("train", write_csv(f"{name}.csv", rows), *FAST_OPTIONS, "--out", name)
    gate_options = ["--test", "t.csv", "--gate", "--tolerance", 0.08]
    class_options = ["--classes", "classes.csv"]
    assert "say so with --classes" in cli("compare", "old", "good", *gate_options).out
    passed_output = cli("compare", "old", "good", *gate_options, *class_options).out
    assert "lacks: 'spam'" in passed_output and "  better  " not in passed_output
    failed_output = cli("compare", "old", "bad", *gate_options, *class_options, status=1).out
    assert "negative" in failed_output.partition("got worse")[2]

    assert "score_plain" in cli("predict", "old", "t.csv", *class_options).out
    cli("train", "old.csv", "good.csv", *FAST_OPTIONS, *class_options, "--out", "both")
    assert textmill.load("both").classes_.tolist() == ["negative", "plain", "positive", "spam"]


def test_ten_percent_of_foreign_texts_fail_the_drift_gate(cli):
    cli("train", write_csv("a.csv", generate_reviews(900)), *FAST_OPTIONS, "--out", "m")
    rows = generate_reviews(1000, seed=1)
    cli("audit", write_csv("in_distribution.csv", rows), "--model", "m", "--gate")
    write_csv("mixed.csv", rows[100:] + [row | {"text": FOREIGN_TEXT} for row in rows[:100]])
    cli("audit", "mixed.csv", "--model", "m", "--gate", "--out", "d.json", status=1)
    unfamiliar = read_json("d.json")["Answers"]["rows"][0]
    assert unfamiliar["now"] - unfamiliar["in training"] == pytest.approx(0.1, abs=0.03)


def test_the_audit_scores_every_row_and_training_applies_the_corrections_in_its_sheet(cli):
    rows = generate_reviews(2400, noise=0)
    mislabelled_indices = range(0, 2400, 120)
    for index in mislabelled_indices:
        rows[index]["label"] = "negative"
    output = cli("audit", write_csv("a.csv", rows), "--recipe", "fast", "--rows", "rows.csv").out
    assert "Judged 2,400 of 2,400" in output
    with open("rows.csv", encoding="utf-8-sig") as stream:
        sheet = list(csv.DictReader(stream))
    assert len(sheet) == 2400 and all(row["prediction"] and row["text"] for row in sheet)
    actual = {(row["file"], int(row["line"]) - 2) for row in sheet[:20]}
    expected = {("a.csv", index) for index in mislabelled_indices}
    assert actual == expected

    for row in sheet[:20]:
        row["correction"] = row["prediction"]
    sheet[-1]["correction"] = "drop"
    write_csv("a.csv", rows[::-1])
    write_csv("rows.csv", sheet)
    stderr = cli("train", "a.csv", *FAST_OPTIONS, "--fixes", "rows.csv", "--out", "m").err
    assert "Corrected 20 labels" in stderr and "Left out 1 rows" in stderr
    assert read_json("m/metrics.json")["cv"]["accuracy"] == 1


def test_a_row_without_a_label_is_not_exported_as_a_class(cli):
    rows = generate_reviews(60)
    write_csv("a.csv", [rows[0] | {"label": ""}, *rows[1:]])
    cli("export", "a.csv", "--recipe", "fast", "--out", "m.libsvm")
    labels = [line.split()[0] for line in Path("m.libsvm").read_text().splitlines()]
    assert set(labels) == set("012")
    assert len(labels) == len(read_json("m.libsvm.json")["rows"]["id"]) == 59
