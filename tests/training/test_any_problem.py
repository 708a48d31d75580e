"""Training on other languages, renamed classes, many classes, text pairs and class hierarchies."""

import random

import numpy as np
import pytest
import textmill
from scipy import sparse
from support import generate_reviews, generate_topic_rows, make_run, parse_csv, read_json, write_csv
from textmill.learners.linear import hard_negatives
from textmill.learners.linear.blending import Blend
from textmill.training.graph import EVALUATE, TRAINING

PHRASES = {
    "fi": ["paketti ei koskaan saapunut kotiin", "lasku on aivan liian suuri tässä kuussa"],
    "ko": ["소포가 아직 도착하지 않았습니다", "이번 달 요금이 너무 많이 나왔습니다"],
    "tr": ["kargo hala evime ulaşmadı ve bekliyorum", "bu ayın faturası çok yüksek geldi"],
    "th": ["พัสดุยังไม่มาถึงบ้านเลย", "ค่าบริการเดือนนี้แพงเกินไป"],
    "en": ["the parcel never came to my house", "the bill is far too high this month"],
}


def make_language_rows(*languages):
    return [
        {
            "text": f"{PHRASES[languages[index // 2 % len(languages)]][index % 2]} {index}",
            "label": "ab"[index % 2],
        }
        for index in range(60)
    ]


@pytest.mark.parametrize("languages", [["fi"], ["ko"], ["tr"], ["th"], ["en", "th"]])
def test_the_detected_language_selects_the_blocks(cli, languages):
    stderr = cli("train", write_csv("t.csv", make_language_rows(*languages)), "--out", "m").err
    model = textmill.load("m")
    expected = "mul" if len(languages) > 1 else languages[0]
    assert model.model_.metadata["language"] == expected
    assert "Language: " in stderr
    assert ("unspaced" in model.model_.plan.blocks) == ("th" in languages)
    assert model.predict(PHRASES[languages[-1]]).tolist() == ["a", "b"]


def test_an_explicit_language_or_an_english_only_recipe_overrides_detection():
    write_csv("t.csv", make_language_rows("fi"))
    assert make_run("t.csv", "default", language="ko").config.language == "ko"
    assert make_run("t.csv", "baldridge-2011-words").config.language == "en"
    texts, labels = zip(*(row.values() for row in make_language_rows("fi")), strict=True)
    assert textmill.Classifier("fast").fit(texts, labels).model_.metadata["language"] == "fi"


@pytest.mark.parametrize("class_count", [2, 4, 30])
def test_scores_are_invariant_to_class_names(class_count):
    generator, rows = random.Random(1), generate_topic_rows(class_count, 400 // class_count)
    rows = [
        row | {"label": generator.choice(rows[:3])["label"]} if index % 4 == 0 else row
        for index, row in enumerate(rows)
    ]
    reversed_names = {f"c{index}": f"c{99 - index}" for index in range(class_count)}
    results = [
        make_run(write_csv("t.csv", variant), "default").get_output(EVALUATE)
        for variant in (rows, [row | {"label": reversed_names[row["label"]]} for row in rows])
    ]
    for name in ("cv", "test"):
        expected, actual = (result[name] for result in results)
        assert actual.corpus.join_texts() == expected.corpus.join_texts()
        assert actual.scores == pytest.approx(expected.scores)
        assert actual.predictions.confidence == pytest.approx(
            expected.predictions.confidence, abs=0.01
        )


def test_a_noise_block_gets_a_near_zero_blend_weight():
    generator = np.random.default_rng(0)
    gold = generator.integers(3, size=2000)
    terms = generator.normal(size=(2000, 3, 3)).astype(np.float32)
    terms[np.arange(2000), 1, gold] += 1
    _, signal_weight, noise_weight = Blend.fit(terms, gold, 2, None).weights
    assert signal_weight == pytest.approx(0.5, abs=0.06)
    assert noise_weight < 0.03


def test_blend_weights_do_not_bias_the_cross_validation_score():
    def score_random_labels(seed):
        labels = random.Random(-seed - 1).sample("ab" * 50, 100)
        rows = [
            row | {"label": label}
            for row, label in zip(generate_topic_rows(50, 2, seed), labels, strict=True)
        ]
        run = make_run(write_csv("t.csv", rows), "default", split={"test": 0})
        return run.get_output(TRAINING).model.metadata["cv_scores"]["accuracy"]

    assert np.mean(list(map(score_random_labels, range(12)))) < 0.535


def test_the_saved_model_reproduces_the_blended_test_scores():
    run = make_run(
        "",
        "default",
        dataset={
            "train": [str(write_csv("a.csv", generate_reviews(300)))],
            "tests": {"test": [str(write_csv("b.csv", generate_topic_rows(3, 5)))]},
        },
    )
    training_result = run.get_output(TRAINING)
    scores = training_result.model.scores(run.get_output(EVALUATE)["test"].corpus)
    assert scores == pytest.approx(training_result.test_scores["test"], abs=1e-4)


def test_hard_negative_sampling_agrees_with_training_on_all_rows(monkeypatch):
    texts, labels = zip(*(row.values() for row in generate_topic_rows(60, 20)), strict=True)
    new_texts, settings = (
        [row["text"] for row in generate_topic_rows(60, 5, seed=1)],
        {"run.store": False},
    )
    actual = textmill.Classifier("fast", settings=settings).fit(texts, labels).predict(new_texts)
    monkeypatch.setattr(hard_negatives, "_MIN_CLASS_COUNT", 1000)
    expected = textmill.Classifier("fast", settings=settings).fit(texts, labels).predict(new_texts)
    assert (actual == expected).mean() > 0.95


@pytest.mark.parametrize("recipe", ["fast", "default"])
def test_weights_and_confusions_are_sparse_with_many_classes(cli, recipe):
    cli("train", write_csv("t.csv", generate_topic_rows(400, 8)), "--recipe", recipe, "--out", "m")
    words = textmill.load("m").model_.predictor.weights[-1]
    assert sparse.issparse(words)
    assert words.nnz < 400 * 200
    details = read_json("m/details.json")["test"]
    assert "confusion" not in details
    assert sum(index for *_, index in details["confusions"]) == details["rows"]
    new_file = write_csv("new.csv", generate_topic_rows(400, 1, seed=1))
    rows = parse_csv(cli("predict", "m", new_file, "--keep-columns").out)
    assert np.mean([row["label"] == row["prediction"] == row["class_1"] for row in rows]) > 0.7
    assert np.mean([float(row["confidence"]) for row in rows]) > 0.6
    assert "score of c0" in cli("explain", "m", rows[0]["text"], "--label", "c0").out
    assert "c399" in cli("quantify", "m", new_file).out


@pytest.mark.parametrize("class_count", [120, 600])
def test_confidence_is_calibrated_with_many_noisy_classes(class_count):
    generator, rows = random.Random(0), generate_topic_rows(class_count, 6000 // class_count)
    rows = [
        row | {"label": generator.choice(rows)["label"]} if generator.random() < 0.5 else row
        for row in rows
    ]
    result = make_run(write_csv("t.csv", rows)).get_output(EVALUATE)["test"]
    assert result.scores["accuracy"] > 0.2
    assert result.predictions.confidence.mean() == pytest.approx(result.scores["accuracy"], abs=0.1)


def test_multilabel_training_scales_to_many_classes(cli):
    rows = generate_topic_rows(300, 10)
    row_pairs = zip(rows, random.Random(0).sample(rows, len(rows)), strict=True)
    rows = [
        {"text": f"{a['text']} {b['text']}", "label": f"{a['label']}|{b['label']}"}
        for a, b in row_pairs
    ]
    cli("train", write_csv("t.csv", rows), "--recipe", "fast", "--out", "m")
    assert read_json("m/metrics.json")["test"]["jaccard"] > 0.6


def make_pair_rows(count, seed):
    """Return rows whose label depends on the word overlap of two texts, and on neither expected."""
    generator, rows = random.Random(seed), generate_topic_rows(500, 1, seed)
    pair_rows = []
    for index, row in enumerate(rows[:count]):
        words = row["text"].split()
        second = [generator.sample(words, 6), rows[-index - 1]["text"].split()[:6]][index % 2]
        pair_rows.append(
            {"first": row["text"], "second": " ".join(second), "label": "ab"[index % 2]}
        )
    return pair_rows


def test_pair_features_use_both_text_columns(cli):
    cli(
        "train",
        write_csv("t.csv", make_pair_rows(200, 0)),
        "--text",
        "first",
        "--text",
        "second",
        "--out",
        "m",
    )
    assert read_json("m/metrics.json")["test"]["accuracy"] > 0.95
    model, rows = textmill.load("m"), [*make_pair_rows(6, 1), {"first": "", "second": "not this"}]
    expected = np.vstack([model.predict_proba([row]) for row in rows])
    assert model.predict_proba(rows) == pytest.approx(expected, abs=1e-6)
    assert any("shared" in contribution.feature for contribution in model.explain(rows[0]).features)


def test_a_parent_class_is_scored_and_predicted_when_its_children_have_low_confidence(cli):
    generator = random.Random(0)
    rows = [
        row | {"label": f"{row['label']} {generator.choice('xyz')}"}
        if row["label"] == "positive"
        else row
        for row in generate_reviews(600, noise=0)
    ]
    children = [{"name": f"positive {letter}", "parent": "Glad"} for letter in "xyz"]
    write_csv(
        "classes.csv",
        [*children, {"name": "negative", "parent": "other"}, {"name": "neutral", "parent": ""}],
    )
    cli("train", write_csv("t.csv", rows), "--classes", "classes.csv", "--out", "m")
    scores = read_json("m/metrics.json")["test"]
    assert scores["accuracy"] < 0.9
    assert scores["level_1_accuracy"] == 1
    predictions = parse_csv(
        cli("predict", "m", write_csv("new.csv", generate_reviews(90, 1, 0))).out
    )
    parent_rows = [row for row in predictions[::3] if row["answer"] == "Glad"]
    assert len(parent_rows) > 20
    assert {row["answer"] for row in predictions[1::3]} == {"negative"}
    assert all(
        float(row["answer_confidence"]) > 0.8 > float(row["confidence"]) for row in parent_rows
    )
    write_csv("classes.csv", [{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}])
    assert (
        "below itself"
        in cli("train", "t.csv", "--classes", "classes.csv", "--out", "m", status=2).err
    )
