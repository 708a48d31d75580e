"""`train`, `evaluate`, `compare` and `model_scores` agree on which rows a model has seen."""

import random
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import ROOT, make_run, read_json, write_csv
from textmill.core.archive import read_archive, write_archive
from textmill.corpus.corpus import Corpus
from textmill.corpus.near_duplicates import Signatures
from textmill.inference.persistence import is_in_training_set, load_model
from textmill.training.graph import DIVIDE

WORDS = [f"word{index}" for index in range(3000)]
COPY_FORMATS = ["{}", "RT @ann: {} https://a.example/1", "{} so true", "Fwd {}"]


def make_rows(count, seed=0, word_count=40):
    generator = random.Random(seed)
    return [
        {"text": " ".join(generator.sample(WORDS, word_count)), "label": "ab"[index % 2]}
        for index in range(count)
    ]


def copy_rows(rows):
    return [
        row | {"text": COPY_FORMATS[index % len(COPY_FORMATS)].format(row["text"])}
        for index, row in enumerate(rows)
    ]


def fit_model(rows, **settings):
    texts, labels = ([row[name] for row in rows] for name in ("text", "label"))
    return textmill.Classifier("fast", settings=settings).fit(texts, labels)


def find_seen(model, rows):
    return is_in_training_set(
        Corpus.from_columns({"text0": [row["text"] for row in rows]}), [model]
    ).tolist()


TRAINING_ROWS = make_rows(120)
TEST_ROWS = copy_rows(TRAINING_ROWS[:40]) + make_rows(30, seed=1)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("seen") / "model.textmill"
    fit_model(TRAINING_ROWS).save(path)
    return path


def test_a_saved_model_finds_the_copies_that_train_excludes(model_path):
    assert find_seen(load_model(model_path), TEST_ROWS) == [True] * 40 + [False] * 30
    write_csv("train.csv", TRAINING_ROWS)
    write_csv("test.csv", TEST_ROWS)
    run = make_run("", dataset={"train": ["train.csv"], "tests": {"test": ["test.csv"]}})
    assert run.get_output(DIVIDE).training_rows.tolist() == list(range(40, 120))


def test_a_repost_of_a_short_text_is_seen_and_an_edit_is_not():
    rows = make_rows(20, word_count=4)
    queries = [
        {"text": template.format(rows[0]["text"])}
        for template in ("RT @bo {} http://a.b", "not {}")
    ]
    assert find_seen(fit_model(rows).model_, [*queries, {"text": "@bo"}]) == [True, False, False]


def test_evaluate_and_compare_exclude_near_duplicates(cli, model_path):
    test_file = write_csv("test.csv", TEST_ROWS)
    fit_model(make_rows(20, seed=2)).save("other.textmill")
    for command in (
        ["evaluate", model_path, test_file],
        ["compare", model_path, "other.textmill", "--test", test_file],
    ):
        assert "Left out 40 rows" in "".join(cli(*command))


def test_model_scores_rejects_near_duplicates_in_any_part_or_column(cli, model_path):
    options = ["-S", f"features.model_scores.source={model_path}", "--recipe", "fast", "--out", "m"]
    reposts = [row | {"text": f"RT @ann: {row['text']} http://a.b"} for row in TRAINING_ROWS]
    write_csv("reposts.csv", reposts)
    write_csv("new.csv", make_rows(300, seed=3))
    write_csv("few.csv", reposts[:4])
    write_csv("pairs.csv", [row | {"title": f"title {index}"} for index, row in enumerate(reposts)])
    for arguments, expected in (
        (["reposts.csv"], "120 of the 120 texts of 'train'"),
        (["new.csv", "--test", "few.csv"], "4 of the 4 texts of 'test'"),
        (["pairs.csv", "--text", "title", "--text", "text"], "120 of the 120"),
    ):
        assert expected in cli("train", *arguments, *options, status=2).err


def test_a_model_has_seen_the_texts_of_its_source_model(model_path):
    settings = {"features.model_scores.source": str(model_path)}
    model = fit_model(make_rows(20, seed=2), **settings).model_
    assert find_seen(model, TEST_ROWS) == [True] * 40 + [False] * 30


def test_a_model_of_format_2_finds_exact_copies_and_is_saved_as_format_3(model_path):
    state = read_archive(model_path)
    del state["near_duplicates"]
    write_archive(Path("old.textmill"), state | {"format": 2})
    textmill.load("old.textmill").save("new.textmill")
    assert read_archive(Path("new.textmill"))["format"] == 3
    for name in ("old.textmill", "new.textmill"):
        assert find_seen(load_model(Path(name)), TEST_ROWS[:4]) == [True, False, False, False]
    assert find_seen(load_model(ROOT / "tests/released/format-1.textmill"), TEST_ROWS[:1]) == [
        False
    ]


def test_the_index_takes_40_bytes_a_text(model_path):
    index = load_model(model_path).near_duplicates
    assert index.word_keys.nbytes + index.sketches.nbytes == 40 * len(TRAINING_ROWS)


def test_signatures_keep_the_values_that_saved_models_hold():
    signatures = Signatures.from_rows(
        Corpus.from_columns({"text0": [" ".join(WORDS[:20])]}), np.arange(1)
    )
    assert signatures.word_keys.tolist() == [8293241929014859974]
    assert signatures.sketches[0, :8].tolist() == [190, 70, 115, 48, 11, 193, 104, 30]


def test_large_single_label_clusters_are_treated_as_duplicates(cli):
    rows = [
        row | {"text": f"{row['text']} {WORDS[copy]}"}
        for row in make_rows(16)
        for copy in range(12)
    ]
    rows[0]["label"] = "b"  # one wrong label does not make a template
    cli("train", write_csv("copies.csv", rows), "--recipe", "fast", "--out", "m")
    assert read_json("m/metrics.json")["cv"]["accuracy"] < 0.8
    report = cli("audit", "copies.csv", "--recipe", "fast").out
    assert ["near", "duplicates", "176"] in [line.split() for line in report.splitlines()]


@pytest.mark.parametrize(("text_count", "is_template"), [(3, True), (6, False)])
def test_a_model_of_a_few_large_clusters_learns_them(text_count, is_template):
    rows = [
        {"text": f"{row['text']} {WORDS[copy]}", "label": "abc"[index % 3]}
        for index, row in enumerate(make_rows(text_count))
        for copy in range(30)
    ]
    model = fit_model(rows)
    assert model.predict([row["text"] for row in rows]).tolist() == [row["label"] for row in rows]
    assert (model.cv_scores_["accuracy"] == 1) == is_template  # a class may be one template


def test_new_rows_of_a_template_are_scored(cli):
    template = make_rows(1)[0]["text"]
    rows = [
        {
            "text": f"{template} {['good', 'bad'][index % 2]} {WORDS[index]}",
            "label": "ab"[index % 2],
        }
        for index in range(140)
    ]
    cli("train", write_csv("template.csv", rows[:100]), "--recipe", "fast", "--out", "m")
    assert read_json("m/details.json")["test"]["rows"] == 20
    assert read_json("m/metrics.json")["test"]["accuracy"] == 1
    assert not any(find_seen(load_model(Path("m")), rows[100:]))
