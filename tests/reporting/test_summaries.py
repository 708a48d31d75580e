"""Summary sentences: baselines, weights, unseen labels and the results of studies."""

import random
from pathlib import Path

import pytest
import textmill
from support import ROOT, generate_reviews, parse_csv, read_json, write_csv
from textmill.analysis.ablation import summarise_ablation
from textmill.measures.base import Measure

FAST = ["--recipe", "fast"]


def test_random_labels_do_not_clearly_beat_random_guessing(cli):
    generator = random.Random(0)
    rows = [row | {"label": generator.choice("ab")} for row in generate_reviews(200)]
    stdout = cli("train", write_csv("t.csv", rows), *FAST, "--out", "m").out
    assert read_json("m/details.json")["test"]["baseline"]["macro_f1"] == 0.5
    for output in (stdout, Path("m/report.html").read_text()):
        assert "the 0.500 of random guessing" in output and ", against" not in output


def test_accuracy_below_the_majority_baseline_is_reported(cli, model):
    rows = [row for row in generate_reviews(297, seed=5, noise=0) if row["label"] == "positive"]
    rows[0]["text"] = "awful terrible broken"
    rows.append({"id": "x", "text": "great superb wonderful", "label": "negative"})
    stdout = cli("evaluate", model, write_csv("t.csv", rows), "--out", "e.html").out
    expected = "right 98% of the time, which does not beat the 99% of always answering"
    assert expected in stdout and expected in Path("e.html").read_text()


def test_python_notes_a_model_that_does_not_beat_its_baseline():
    texts = [f"the same words {index % 2}" for index in range(120)]
    labels = ["rare" if index % 20 < 2 else "common" for index in range(120)]
    texts = [f"{text} n{index}" for index, text in enumerate(texts)]
    classifier = textmill.Classifier("fast").fit(texts, labels)
    assert classifier.cv_baselines_["accuracy"] == pytest.approx(0.9)
    expected = "does not beat the 0.900 of always answering 'common'"
    assert any(expected in note for note in classifier.notes_)
    assert "does not beat the 90" in repr(classifier.report())


@pytest.mark.parametrize(
    ("labels", "task", "expected"),
    [
        (["1.5", "3.0", "9.0"], "regression", "against 2.5 for always answering 3."),
        (["1", "2", "3"], "ordinal", "against 0.667 for always answering '2'."),
        (["a|b", "a|b", "c"], "multilabel", "against 67% for always answering 'a', 'b'."),
    ],
)
def test_each_task_shape_gives_its_baseline_in_the_headlines_unit(labels, task, expected):
    texts = [row["text"] for row in generate_reviews(120, noise=0)]
    classifier = textmill.Classifier("fast", settings={"task": task}).fit(texts, labels * 40)
    assert expected in repr(classifier.report())


def test_weighted_scores_are_marked_and_have_a_weighted_baseline(cli, model):
    rows = [
        row | {"w": 8 if row["label"] == "neutral" else 1}
        for row in generate_reviews(150, noise=0.3)
    ]
    stdout = cli("train", write_csv("t.csv", rows), *FAST, "--weight", "w", "--out", "m").out
    for output in (stdout, Path("m/report.html").read_text()):
        assert "counted by their weights" in output and "use the row weights" in output
        assert "80% for always answering" in output or "the 80% of always answering" in output
    assert stdout.startswith("Weighted scores")
    assert "counted by their weights" not in (model / "report.html").read_text()


def test_an_unseen_test_label_causes_a_warning(cli, train_csv):
    rows = generate_reviews(30, seed=3)
    rows[0]["label"] = rows[1]["label"] = "spam"
    stdout = cli("train", train_csv, *FAST, "--test", write_csv("t.csv", rows), "--out", "m").out
    expected = "so 2 of the 30 rows of test cannot be answered correctly"
    assert expected in stdout and expected in cli("evaluate", "m", "t.csv").out
    introduction = Path("m/report.html").read_text().partition("What would help most")[0]
    assert expected in introduction.partition('class="card warning"')[2]


def test_a_score_on_training_texts_starts_with_a_warning(cli, model, train_csv):
    cli("evaluate", model, train_csv, "--out", "e.html")
    assert '"lead">Every one of these texts was trained on' in Path("e.html").read_text()


def test_select_and_quantify_have_summaries(cli, model, train_csv):
    cli("select", train_csv, *FAST, "--only", "characters", "--out", "chosen")
    lead = Path("chosen/selection.html").read_text().partition('"lead">')[2].partition("</p>")[0]
    assert "recipe" in lead and "rows that the search never saw" in lead
    Path("new.txt").write_text("awful lamp\nterrible box\nI hate it\ngreat kettle\n")
    stdout = cli("quantify", model, "new.txt").out
    assert "Over all 4 texts, the largest class is 'negative'" in stdout


def test_an_empty_text_is_explained_without_a_class(cli, model):
    assert cli("explain", model, " ").out == "The text is empty: nothing to explain.\n"
    cli("explain", model, " ", "--out", "why.html")
    page = Path("why.html").read_text()
    assert "<h2>No text to classify</h2>" in page and "Prediction" not in page


@pytest.mark.parametrize(("name", "sign"), [("macro_f1", 1), ("mae", -1)])
def test_an_ablation_summary_lists_the_largest_change_first(name, sign):
    variants = [
        ("without words", -0.1, "worse"),
        ("without vectors", -0.2, "worse"),
        ("without surface", 0.05, "better"),
        ("without lexicon", -0.01, "unclear"),
        ("only vectors", -0.1, "worse"),
        ("only words", -0.3, "worse"),
    ]
    rows = [{"features": "all", name: 0.5}] + [
        {"features": variant, name: 0.5 + sign * gain, "change": sign * gain, "verdict": verdict}
        for variant, gain, verdict in variants
    ]
    assert summarise_ablation(rows, Measure.from_name(name), "dev") == (
        f"With all features, {name} on dev is 0.500. It is clearly worse without vectors "
        f"({-0.2 * sign:+.3f}), words ({-0.1 * sign:+.3f}). It is clearly better without surface "
        f"({0.05 * sign:+.3f}).\nThe best block by itself is vectors, at {0.5 - 0.1 * sign:.3f}."
    )


def test_the_readmes_example_gets_its_class_and_no_flag(cli):
    cli("train", ROOT / "examples/tickets.csv", "--out", "m")
    Path("new.txt").write_text("The parcel never came\n")
    (row,) = parse_csv(cli("predict", "m", "new.txt").out)
    assert (row["prediction"], row["review_reason"]) == ("delivery", "")
