"""`audit --model --gate` and `Classifier.monitor`: false alarms, and the drift that they detect."""

import random
import zipfile

import numpy as np
import pytest
import textmill
from support import (
    ROOT,
    generate_reviews,
    generate_subject_rows,
    generate_topic_rows,
    make_study_context,
    read_json,
    write_csv,
)
from textmill.training.novelty import NoveltyFitter

FOREIGN_TEXT = "почему небо голубое"
CLASS_COUNT = 77
NEW_ROWS = generate_topic_rows(CLASS_COUNT, 26, seed=1)


def get_column(rows, name):
    return [row[name] for row in rows]


def fit_classifier(inputs, labels, settings=None, **params):
    settings = {"language": "en"} | (settings or {})
    return textmill.Classifier("fast", settings=settings, **params).fit(inputs, labels)


def find_drifted(classifier, inputs):
    table = classifier.monitor(inputs)["Answers"]
    return table.filter(verdict="drifted")["what"].to_list()


@pytest.fixture(scope="module")
def classifier():
    rows = generate_topic_rows(CLASS_COUNT, 12)
    return fit_classifier(get_column(rows, "text"), get_column(rows, "label"))


@pytest.mark.parametrize("size", [1, 20, 50, 500])
def test_batches_without_drift_pass_at_any_size(classifier, size):
    generator, texts = random.Random(size), get_column(NEW_ROWS, "text")
    batches = [generator.sample(texts, size) for _ in range(20 if size < 100 else 3)]
    assert not any(find_drifted(classifier, batch) for batch in batches)


def test_absent_classes_fail_the_gate(cli, classifier):
    classifier.save("model.textmill")
    rows = [row for row in NEW_ROWS if int(row["label"][1:]) % 3][:1000]
    arguments = ["--model", "model.textmill", "--gate", "--out", "drift.json"]
    cli("audit", write_csv("new.csv", rows), *arguments, status=1)
    assert "distribution of predictions" in read_json("drift.json")["Answers"]["summary"]


def test_five_percent_of_foreign_texts_are_drift(classifier):
    texts = get_column(NEW_ROWS[:950], "text") + [FOREIGN_TEXT] * 50
    assert "share with unknown words" in find_drifted(classifier, texts)


def test_the_expected_unfamiliar_rate_is_that_of_the_final_model():
    # Word frequencies follow Zipf's law, so a fold has a much smaller vocabulary than the model.
    word_indices = np.random.default_rng(0).zipf(1.3, (5000, 30))
    texts = [" ".join(f"w{index}" for index in row) for row in word_indices]
    classifier = fit_classifier(texts[:2000], [0, 1] * 1000, {"learner.folds": 2})
    row = classifier.monitor(texts[2000:])["Answers"].row(0, named=True)
    assert row["what"] == "share unfamiliar"
    assert row["now"] == pytest.approx(row["in training"], abs=0.012)


def test_leaving_a_group_out_by_subtraction_equals_refitting_without_it():
    dataset = make_study_context(write_csv("a.csv", generate_subject_rows(90)), "default").data
    rows, groups = np.arange(90), np.arange(90, dtype=np.uint64) // 2
    scores = np.eye(3)[dataset.encoded_labels.targets[:2]]
    actual = NoveltyFitter(dataset, rows[:80], rows[80:], groups).compute_features(rows[:2], scores)
    refitted = NoveltyFitter(dataset, rows[2:80], rows[80:], groups).statistics
    expected = refitted.compute_features(dataset.get_inputs(rows[:2]), scores)
    assert actual == pytest.approx(expected, abs=0.03)


def create_table(seed, channels=("web", "mail", "phone"), price=10):
    generator, rows = random.Random(seed), generate_reviews(300, seed)
    return {
        "text": get_column(rows, "text"),
        "channel": generator.choices(channels, k=len(rows)),
        "price": [generator.gauss(price, 2) for _ in rows],
        "customer": [f"c{generator.randrange(1000)}" for _ in rows],
    }


def test_new_and_shifted_values_of_feature_columns_are_drift():
    labels, features = get_column(generate_reviews(300), "label"), ["channel", "price", "customer"]
    fit_classifier(create_table(0), labels, text="text", features=features).save("model.textmill")
    classifier = textmill.load("model.textmill")
    assert find_drifted(classifier, create_table(1)) == []  # although most customers are new
    new_channels = create_table(1, channels=("chat", "app"))
    assert "share of new values in channel" in find_drifted(classifier, new_channels)
    assert "share of channel = 'web'" in find_drifted(classifier, create_table(1, ["web"]))
    assert "share of price above" in find_drifted(classifier, create_table(1, price=13))[0]


@pytest.mark.parametrize("task", ["multilabel", "ordinal", "regression"])
def test_absent_values_are_drift_for_every_task_shape(task):
    values = {"negative": 1, "neutral": 2, "positive": 3}
    rows, new_rows = generate_reviews(300, noise=0), generate_reviews(300, seed=1, noise=0)
    labels = [values[row["label"]] for row in rows]
    classifier = fit_classifier(get_column(rows, "text"), labels, {"task": task})
    assert find_drifted(classifier, get_column(new_rows, "text")) == []
    # The mean stays the same.
    assert find_drifted(classifier, [row["text"] for row in new_rows if row["label"] != "neutral"])


def test_out_of_scope_texts_are_expected_at_their_training_rate():
    def create_rows(seed):
        out_of_scope_rows = [row | {"label": "other"} for row in generate_topic_rows(10, 6, seed)]
        return generate_reviews(300, seed) + out_of_scope_rows

    rows, settings = create_rows(0), {"labels.out_of_scope": "other"}
    classifier = fit_classifier(get_column(rows, "text"), get_column(rows, "label"), settings)
    assert find_drifted(classifier, get_column(create_rows(1), "text")) == []


def test_the_reference_is_the_unlabelled_pool_and_not_the_labelled_rows():
    def create_rows(seed):
        rows = generate_reviews(600, seed, noise=0)
        return [row for index, row in enumerate(rows) if row["label"] == "neutral" or index < 150]

    rows, names = create_rows(0), ["positive", "negative", "neutral"]
    labels = get_column(rows[:60], "label") + [None] * (len(rows) - 60)
    classifier = fit_classifier(get_column(rows, "text"), labels, classes=names)
    assert find_drifted(classifier, get_column(create_rows(1), "text")) == []
    assert find_drifted(classifier, get_column(generate_reviews(600, seed=1, noise=0), "text"))


@pytest.mark.parametrize("name", ["format-1", "logistic", "multilabel", "regression"])
def test_models_of_earlier_formats_are_monitored(name):
    path = ROOT / "tests/released/format-1.textmill"
    if name != "format-1":
        path = zipfile.ZipFile(ROOT / "tests/released/format-2.zip").extract(f"{name}.textmill")
    classifier, rows = textmill.load(path), generate_reviews(900, seed=1)
    assert find_drifted(classifier, get_column(rows[:20], "text")) == []
    assert find_drifted(classifier, get_column(rows, "text")) == []
    assert find_drifted(classifier, [FOREIGN_TEXT] * 100)
    assert find_drifted(classifier, [row["text"] for row in rows if row["label"] == "positive"])
