"""Out-of-core (sharded) fits agree with LIBLINEAR's in-memory fits."""

from pathlib import Path

import numpy as np
import pytest
import textmill
from support import generate_reviews, generate_subject_rows, parse_csv, read_json, write_csv
from textmill.features import sharding
from textmill.runtime.liblinear import Problem
from textmill.scale import merging

ROWS = generate_reviews(900, noise=0.3)
NEW_TEXTS = [row["text"] for row in generate_reviews(400, seed=1)]
TEXTS, LABELS = ([row[name] for row in ROWS] for name in ("text", "label"))
CASES = {
    "three classes": (LABELS, {}),
    "two, logistic": ([label == "neutral" for label in LABELS], {"learner.type": "logistic"}),
    "several labels": (
        [[label, "odd"][: 1 + ("lamp" in text)] for text, label in zip(TEXTS, LABELS, strict=True)],
        {},
    ),
    "regression": (
        [len(label) + len(text) / 30 for text, label in zip(TEXTS, LABELS, strict=True)],
        {"task": "regression"},
    ),
    "a scaler without sums": (LABELS, {"scale.words.steps": ["binary", "chi2", "unit"]}),
}


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_CHARACTERS", 15_000)
    monkeypatch.setattr(merging, "_KEY_BATCH_SIZE", 500)


@pytest.mark.parametrize("case", CASES)
def test_a_fit_that_exceeds_the_memory_limit_is_sharded_and_gives_the_same_model(case, monkeypatch):
    labels, settings = CASES[case]
    settings = settings | {"learner.solver": "primal", "learner.c": 0.1, "learner.folds": 2}
    recipe, weights = "default" if case == "three classes" else "fast", 1 + np.arange(900) % 2
    in_memory = textmill.Classifier(recipe, settings=settings).fit(
        TEXTS, labels, sample_weight=weights
    )
    monkeypatch.delattr(Problem, "fit_weights")
    monkeypatch.delattr(sharding.RawBlocks, "join_shards")
    sharded = textmill.Classifier(recipe, settings=settings | {"run.memory": 1e-4})
    sharded.fit(TEXTS, labels, sample_weight=weights)
    actual, expected = (
        model.model_.scores(model._to_corpus(NEW_TEXTS)) for model in (sharded, in_memory)
    )
    assert actual == pytest.approx(expected, abs=0.05)
    for name, values in in_memory.statistics("words").items():
        assert list(sharded.statistics("words")[name]) == pytest.approx(list(values), abs=1e-5)
    assert sharded.review(["žluťoučký kůň"])["review_reason"][0] == "unfamiliar"


def test_pseudo_labelling_and_naive_bayes_support_sharded_blocks():
    rows, settings = generate_subject_rows(600), {"run.memory": 1e-4}
    texts, labels = ([row[name] for row in rows] for name in ("text", "label"))
    for model, y in (
        (textmill.Classifier(classes=set(labels), settings=settings), None),
        (textmill.Classifier("naive-bayes", settings=settings), labels),
    ):
        assert model.fit(texts, y).score(texts, labels) > 0.9


@pytest.mark.parametrize("source", ["parts", "parts/*.csv"])
def test_a_directory_or_a_glob_is_read_as_one_dataset(cli, source):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for index in range(3):
        write_csv(f"parts/part-{index}.csv", ROWS[index * 100 : (index + 1) * 100])
    cli("train", source, "--recipe", "fast", "--out", "m")
    cli("train", write_csv("t.csv", ROWS[:300]), "--recipe", "fast", "--out", "single_file")
    assert read_json("m/metrics.json") == read_json("single_file/metrics.json")
    assert parse_csv(cli("predict", "m", source).out) == parse_csv(cli("predict", "m", "t.csv").out)
    assert "part-0.csv" in cli("predict", "m", source, "--out", "parts/part-0.csv", status=2).err
