"""Unnamed group and time columns are detected, and the reported scores hold for new rows."""

import random
from datetime import date, timedelta

import numpy as np
import pytest
import textmill
from support import (
    generate_reviews,
    generate_sentence,
    get_stale_stages,
    make_run,
    read_json,
    run_program,
    set_param,
    write_csv,
)
from textmill.api.inputs import build_labelled_corpus
from textmill.corpus.datasets import load_dataset
from textmill.corpus.reading import read_test_sets
from textmill.corpus.splits import SplitMetadata, compute_group_keys
from textmill.training.evaluation import evaluate_model
from textmill.training.graph import DIVIDE, EVALUATE, TRAINING


def make_customer_rows(column="customer_id", seed=0, customer_count=60):
    """Return ten rows per customer. Only the customer's signature word predicts the label."""
    generator, rows = random.Random(seed), []
    for customer in range(customer_count):
        signature = "".join(generator.choices("bcdfghklmnprst", k=8))
        label = generator.choice("ab")
        rows += [
            {
                "text": generate_sentence(generator, signature),
                "label": label,
                column: f"{seed}-{customer}",
            }
            for _ in range(10)
        ]
    generator.shuffle(rows)
    return rows


def make_drifting_rows(format_time=date.isoformat, column="created_at", day_count=600):
    """Return one row per day, with cue words that change every 60 days. Half of the rows also
    have a constant cue."""
    generator, rows = random.Random(0), []
    for day in range(day_count):
        label = generator.choice("ab")
        cues = ["".join(random.Random(f"{label}{day // 60}").choices("bcdfghklmnprst", k=8))]
        if generator.random() < 0.5:
            cues.append({"a": "superb", "b": "awful"}[label])
        time = format_time(date(2024, 1, 1) + timedelta(day))
        rows.append({"text": generate_sentence(generator, *cues), "label": label, column: time})
    generator.shuffle(rows)
    return rows


def split_rows(rows, columns=None, **settings):
    write_csv("rows.csv", rows)
    dataset = {"train": ["rows.csv"], "columns": {"text": ["text"], "label": ["label"]}}
    dataset["columns"] |= columns or {}
    return make_run("", dataset=dataset, language="en", **settings).get_output(DIVIDE)


def get_held_out_rows(dataset):
    return dataset.test_sets["test"].tolist()


def to_frame(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_the_score_holds_for_new_customers_unless_detection_is_off(cli):
    options = [write_csv("rows.csv", make_customer_rows()), "--recipe", "fast", "--out", "m"]
    assert "group column 'customer_id' (60 groups)" in cli("train", *options).err
    assert read_json("m/metrics.json")["cv"]["accuracy"] < 0.7
    model = textmill.load("m").model_
    write_csv("new.csv", make_customer_rows(seed=1))
    tests = read_test_sets(load_dataset({"tests": {"new": ["new.csv"]}}), model.schema, model.task)
    assert len(set(compute_group_keys(tests["new"][0]))) == 60  # so `evaluate` resamples customers

    assert "group column" not in cli("train", *options, "--random-split").err
    assert read_json("m/metrics.json")["cv"]["accuracy"] > 0.95


def test_a_precision_holds_for_new_customers_in_python():
    frame, new_frame = (to_frame(make_customer_rows(seed=seed)) for seed in (0, 1))
    model = textmill.Classifier("fast", text="text").fit(frame, frame.pop("label"))
    assert any("group column 'customer_id'" in note for note in model.notes_)
    assert model.review(new_frame, precision=0.95)["needs_review"].mean() > 0.95


@pytest.mark.parametrize("column", ["customer_id", "src", "客户"])
def test_a_detected_group_splits_as_a_named_one(column):
    rows = make_customer_rows(column)
    assert get_held_out_rows(split_rows(rows)) == get_held_out_rows(
        split_rows(rows, {"group": column})
    )


def test_a_nested_json_field_is_detected_as_a_group_and_placeholders_are_ignored():
    rows = make_customer_rows("id") + [row | {"id": "guest"} for row in generate_reviews(400)]
    frame = {"text": [row["text"] for row in rows], "user": [{"id": row["id"]} for row in rows]}
    model = textmill.Classifier("fast", text="text").fit(frame, [row["label"] for row in rows])
    assert any("'user.id' (60 groups)" in note for note in model.notes_)


@pytest.mark.parametrize(
    ("column", "class_count", "make_value"),
    [
        (
            "product",
            2,
            lambda index, label: f"p{label * 3 + index % 3 if index % 5 else index % 4}",
        ),
        ("shop", 2, lambda index, label: f"s{random.Random(index).randrange(40)}"),
        ("length", 2, lambda index, label: 30 * label + random.Random(index).randrange(50)),
        ("code", 30, lambda index, label: f"c{label}"),
        ("problem", 6, lambda index, label: f"c{label}-{index // 6 % 4}"),
        ("country", 2, lambda index, label: f"c{label}-{index // 2 % 40}"),
        (
            "handling_time",
            2,
            lambda index, label: 200 * label + random.Random(index).randrange(500),
        ),
        ("created_at", 2, lambda index, label: date(2024, 1, 1) + timedelta(label * 600 + index)),
        ("created_at", 2, lambda index, label: date(2024, 1, 1) + timedelta(index)),
    ],
)
def test_other_columns_do_not_change_the_split(column, class_count, make_value):
    generator = random.Random(0)
    rows = [
        {"text": generate_sentence(generator), "label": f"k{index % class_count}"}
        for index in range(600)
    ]
    with_column = [
        row | {column: make_value(index, index % class_count)} for index, row in enumerate(rows)
    ]
    assert get_held_out_rows(split_rows(with_column)) == get_held_out_rows(split_rows(rows))


def test_the_coarser_nested_group_and_the_stronger_crossed_group_are_selected():
    generator = random.Random(1)
    rows = [
        row
        | {"thread_id": f"{row['customer_id']}-{generator.randrange(2)}"}
        | {"agent_id": generator.randrange(20) + 8 * (row["label"] == "a")}
        for row in make_customer_rows()
    ]
    dataset = split_rows(rows)
    assert get_held_out_rows(dataset) == get_held_out_rows(split_rows(make_customer_rows()))
    assert any("--group agent_id" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("column", "format_time"),
    [
        ("created_at", date.isoformat),
        ("when", "{:%m/%d/%Y 10:30}".format),
        ("when", "{:%d/%m/%Y}".format),
        ("when", "{:%a %b %d 10:30:00 +0000 %Y}".format),
        ("review_time", lambda day: (day - date(1970, 1, 1)).days * 86_400),
    ],
)
def test_a_detected_time_splits_as_a_named_one(column, format_time):
    rows = make_drifting_rows(format_time, column)
    dataset = split_rows(rows)
    assert get_held_out_rows(dataset) == get_held_out_rows(split_rows(rows, {"time": column}))
    assert any(f"time column '{column}'" in note for note in dataset.notes)


def test_rows_without_a_date_are_trained_on_and_detection_can_be_off():
    rows = make_drifting_rows()
    rows[:20] = [row | {"created_at": ""} for row in rows[:20]]
    dataset = split_rows(rows)
    assert dataset.encoded_labels.split_metadata.times is not None
    assert set(range(20)) <= set(dataset.training_rows)
    without_detection = split_rows(rows, split={"detect_time": False})
    assert without_detection.encoded_labels.split_metadata.times is None


def test_the_score_and_a_precision_hold_for_later_dates(cli):
    rows = sorted(make_drifting_rows(day_count=1500), key=lambda row: row["created_at"])
    write_csv("rows.csv", rows[:1200])
    cli("train", "rows.csv", "--precision", "0.95", "--recipe", "fast", "--out", "m")
    later_frame = to_frame(rows[1200:])
    model = textmill.load("m").model_
    result = evaluate_model(
        model, build_labelled_corpus(model, later_frame["text"], later_frame["label"])
    )
    low, high = read_json("m/details.json")["test"]["intervals"]["accuracy"]
    assert low <= result.scores["accuracy"] <= high < 0.9
    abstention = result.details["abstention"]
    assert abstention["interval"][1] >= 0.95
    assert abstention["coverage"] > 0.2


def test_an_entity_column_is_grouped_without_a_test_unless_the_split_is_by_time():
    rows = [row | {"user": index % 150} for index, row in enumerate(make_drifting_rows())]
    assert split_rows(rows).schema.group_columns == []
    assert split_rows(rows, split={"detect_time": False}).schema.group_columns == ["user"]


def test_groups_that_span_all_dates_leave_rows_to_train_on():
    rows = np.arange(2000)
    groups = np.random.default_rng(0).integers(200, size=2000).astype(np.uint64)
    keys = rows.astype(np.uint64)
    split = SplitMetadata(keys, keys, groups, rows >= 0, rows).make_holdout(rows, rows % 2, 0.2, 0)
    assert len(split.train) >= 1600 * 2 / 3
    assert len(split.held_out) >= 200
    assert split.train.max() < split.held_out.min()
    assert not set(groups[split.train]) & set(groups[split.held_out])


def test_a_split_by_time_scores_as_a_test_file_of_the_same_rows():
    generator = random.Random(0)
    rows = [row | {"day": day} for day, row in enumerate(generate_reviews(600))]
    for row in rows[420::4]:
        row |= {"text": generate_sentence(generator, "recall"), "label": "recent"}
    write_csv("all.csv", rows)
    write_csv("earlier.csv", rows[:480])
    write_csv("latest.csv", rows[480:])
    columns = {"time": "day"}
    actual, expected = (
        make_run("", dataset=files | {"columns": columns}).get_output(EVALUATE)["test"]
        for files in (
            {"train": ["all.csv"]},
            {"train": ["earlier.csv"], "tests": {"test": ["latest.csv"]}},
        )
    )
    assert actual.scores == pytest.approx(expected.scores)
    assert actual.details["classes"]["recent"]["f1"] > 0.9


@pytest.mark.parametrize("other_test_count", [0, 100])
def test_the_saved_model_learns_rows_that_repeat_a_test_text(other_test_count):
    examples = [{"id": "x", "text": "zyxwv quorble flimflam", "label": "negative"}]
    write_csv("train.csv", generate_reviews(300) + examples)
    write_csv("test.csv", examples + generate_reviews(other_test_count, seed=1))
    training_run = make_run("", dataset={"train": ["train.csv"], "tests": {"test": ["test.csv"]}})
    training_result, corpus = (
        training_run.get_output(TRAINING),
        training_run.get_output(EVALUATE)["test"].corpus,
    )
    assert training_result.model.metadata["rows"] == 301
    saved_scores, test_scores = (
        training_result.model.scores(corpus),
        training_result.test_scores["test"],
    )
    class_index = training_result.model.task.classes.index("negative")
    assert saved_scores[0].argmax() == class_index
    assert test_scores[0, class_index] < saved_scores[0, class_index] - 0.3  # scored as unseen
    assert test_scores[1:] == pytest.approx(saved_scores[1:], abs=1e-3)


@pytest.mark.parametrize(
    ("dataset", "expected_row_counts"),
    [
        ({}, [460]),
        ({"columns": {"time": "day"}}, [700, 448, 560]),
        ({"tests": {"test": ["examples.csv"]}}, [700, 590]),
    ],
    ids=["neither", "by time", "repeated test rows"],
)
def test_a_fit_once_learner_is_refitted_for_time_splits_and_repeated_test_rows(
    dataset, expected_row_counts
):
    row_counts = []

    class Uniform(textmill.Predictor):
        def scores(self, inputs):
            return np.zeros((len(inputs), 3))

        def state(self):
            return {}

    @textmill.register("learner", "once", blocks=False, once=True)
    class FittedOnce(textmill.Method):
        def fit(self, fold):
            row_counts.append(len(fold.rows))
            return Uniform()

        def load(self, state):
            return Uniform()

    rows = [
        row | {"text": f"{row['text']} {index}", "day": index}
        for index, row in enumerate(generate_reviews(700))
    ]
    write_csv("train.csv", rows)
    write_csv("examples.csv", rows[:10])
    settings = {"learner": {"type": "once", "folds": "auto"}, "run": {"workers": 1, "store": False}}
    make_run("", dataset={"train": ["train.csv"]} | dataset, **settings).get_output(TRAINING)
    assert row_counts == pytest.approx(expected_row_counts, abs=2)


def test_dvc_detects_groups_and_is_stale_once_detection_is_off(cli, monkeypatch, fork_server):
    cli("init", "project", "--data", write_csv("t.csv", make_customer_rows()), "--recipe", "fast")
    monkeypatch.chdir("project")
    assert "group column 'customer_id'" in run_program("dvc", "repro")
    assert read_json("metrics/metrics.json")["cv"]["accuracy"] < 0.7
    set_param("split.detect_groups", False)
    assert "train" in get_stale_stages()
