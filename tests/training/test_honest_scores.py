"""Reported scores are unbiased estimates of the scores on new rows."""

import random
from collections import Counter

import numpy as np
import pytest
import textmill
from support import generate_reviews, make_run, read_json, write_csv
from textmill.corpus.corpus import Corpus
from textmill.corpus.near_duplicates import NearDuplicates
from textmill.corpus.splits import SplitMetadata, compute_row_keys
from textmill.training.graph import DIVIDE, EVALUATE

WORDS = [f"word{n}" for n in range(3000)]


def generate_random_texts(count, size=20):
    generator = random.Random(0)
    return [" ".join(generator.sample(WORDS, size)) for _ in range(count)]


def compute_cluster_keys(texts):
    corpus = Corpus.from_columns({"text0": texts})
    return NearDuplicates.from_corpus(corpus, compute_row_keys(corpus)).cluster_keys


@pytest.mark.parametrize("copy_format", ["RT @ann: {} https://a.example/1", "{} so true", "Fwd {}"])
@pytest.mark.parametrize("uses_test_file", [False, True])
def test_near_duplicates_with_random_labels_do_not_inflate_scores(cli, copy_format, uses_test_file):
    rows = [
        {"text": text, "label": "ab"[n % 2]} for n, text in enumerate(generate_random_texts(600))
    ]
    copies = [row | {"text": copy_format.format(row["text"])} for row in rows]
    write_csv("a.csv", rows if uses_test_file else rows + copies)
    test = ["--test", write_csv("t.csv", copies[:200])] if uses_test_file else []
    cli("train", "a.csv", *test, "--recipe", "fast", "--out", "m")
    assert all(scores["accuracy"] < 0.62 for scores in read_json("m/metrics.json").values())


def test_short_texts_and_templates_are_not_near_duplicates():
    short_texts = [
        "my card is lost",
        "my card is not lost",
        "great :)",
        "great :(",
        "@ann",
        "@bob",
        "",
    ]
    templated_texts = [f"{generate_random_texts(1, 40)[0]} {word}" for word in WORDS[:100]]
    assert len(set(compute_cluster_keys(short_texts + templated_texts))) == 107


def test_near_duplicate_detection_handles_unspaced_text_and_ignores_row_order():
    unspaced_text = "".join(map(chr, range(0x4E00, 0x4E30)))
    texts = [unspaced_text, *generate_random_texts(50), unspaced_text + "好"]
    cluster_keys = compute_cluster_keys(texts)
    assert cluster_keys[0] == cluster_keys[-1]
    assert len(set(cluster_keys)) == 51
    assert (compute_cluster_keys(texts[::-1])[::-1] == cluster_keys).all()


def test_rows_of_tiny_classes_are_held_out_as_often_as_others():
    strata = np.repeat(np.arange(67), [30] * 7 + [2] * 30 + [1] * 30)
    rows, sizes, held_out_counts = np.arange(len(strata)), np.bincount(strata)[strata], Counter()
    keys = rows.astype(np.uint64)
    for seed in range(20):
        split = SplitMetadata(keys, keys, keys, np.ones(len(rows), bool)).make_holdout(
            rows, strata, 0.2, seed
        )
        held_out_counts.update(sizes[split.held_out].tolist())
    fractions = [held_out_counts[size] / (20 * (sizes == size).sum()) for size in (1, 2, 30)]
    assert fractions == pytest.approx([0.2] * 3, abs=0.02)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_many_small_classes_are_calibrated(is_multilabel):
    cues = [[n % 300, (n * 7 + n // 300) % 300][: 1 + is_multilabel] for n in range(2100)]
    texts = [
        " ".join([*(f"cue{n}x" for n in row_cues), text])
        for row_cues, text in zip(cues, generate_random_texts(2100, 2), strict=True)
    ]
    labels = [
        [f"c{n}" for n in row_cues] if is_multilabel else f"c{row_cues[0]}" for row_cues in cues
    ]
    model = textmill.Classifier("fast").fit(texts, labels)
    assert model.cv_scores_["micro_f1"] > 0.85
    assert model.review(texts[:300])["confidence"].mean() > 0.7


def test_model_scores_rejects_a_model_trained_on_the_same_rows(cli, train_csv, model):
    feature = ["-S", f"features.model_scores.source={model}", "--recipe", "fast", "--out", "m"]
    assert "was trained on" in cli("train", train_csv, *feature, status=2).err
    cli("train", write_csv("other.csv", generate_reviews(90, seed=7)), *feature)


@pytest.mark.parametrize("step", [1, 37])
def test_a_row_number_feature_is_rejected_when_rows_are_sorted_by_label(cli, step):
    def write_numbered_rows(rows):
        return write_csv("a.csv", [row | {"n": step * n} for n, row in enumerate(rows)])

    options = ["--feature", "n", "--recipe", "fast", "--out", "m"]
    sorted_rows = sorted(generate_reviews(90), key=lambda row: row["label"])
    assert (
        "counts the rows" in cli("train", write_numbered_rows(sorted_rows), *options, status=2).err
    )
    cli("train", write_numbered_rows(generate_reviews(90)), *options)


@pytest.mark.parametrize("learner", ["svm", "logistic", "maxent", "naive_bayes", "sklearn"])
@pytest.mark.parametrize("weighted_label", ["a", "b"])
def test_the_label_with_the_larger_sample_weight_is_predicted(learner, weighted_label):
    texts = [f"lamp {word}" for word in WORDS[:40]] * 2
    labels = np.repeat(["a", "b"], 40)
    settings = {"learner.type": learner, "learner.decision": "plain"}
    model = textmill.Classifier("fast", settings=settings)
    model.fit(texts, labels, sample_weight=np.where(labels == weighted_label, 900, 100))
    assert set(model.predict(texts)) == {weighted_label}


def test_a_weight_column_affects_calibration_and_scores(cli):
    rows = generate_reviews(600, noise=1)
    write_csv("a.csv", [row | {"w": 18 if row["label"] == "neutral" else 1} for row in rows])
    run = make_run("", dataset={"train": ["a.csv"], "columns": {"weight": "w"}}, measure="accuracy")
    result = run.get_output(EVALUATE)["test"]
    assert run.get_output(DIVIDE).encoded_labels.weights is not None
    assert result.details["baseline"]["accuracy"] == pytest.approx(0.9, abs=0.02)
    assert result.predictions.probabilities[:, 1].mean() == pytest.approx(0.9, abs=0.05)
    write_csv("b.csv", [row | {"w": "-1"} for row in rows])
    assert "line 2" in cli("train", "b.csv", "--weight", "w", "--out", "m", status=2).err
