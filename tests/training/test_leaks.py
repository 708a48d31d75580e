"""A feature column that predicts the label by itself is rejected."""

import random

import pytest
import textmill
from support import generate_reviews, generate_topic_rows, make_run, read_json, write_csv
from textmill.training.graph import DIVIDE

ROWS = generate_reviews(150)
CODES = {"positive": 3, "negative": 1, "neutral": 2}


def check_feature(rows, values):
    write_csv("rows.csv", [row | {"x": value} for row, value in zip(rows, values, strict=True)])
    columns = {"text": ["text"], "label": ["label"], "features": ["x"]}
    make_run("", dataset={"train": ["rows.csv"], "columns": columns}, language="en").get_output(
        DIVIDE
    )


@pytest.mark.parametrize(
    "make_value",
    [
        lambda index, label: f"team {CODES[label]}",
        lambda index, label: CODES[label],
        lambda index, label: CODES[label] + random.Random(index).random(),
        lambda index, label: f"team {CODES[label] if index % 50 else 1}",
    ],
    ids=["renamed", "numbered", "with jitter", "with a few errors"],
)
def test_a_copy_of_the_label_is_rejected(make_value):
    with pytest.raises(textmill.TextmillError, match="'x' predicts the label by itself"):
        check_feature(ROWS, [make_value(index, row["label"]) for index, row in enumerate(ROWS)])


@pytest.mark.parametrize(
    "labels",
    [
        [row["label"] for row in generate_topic_rows(50, 3)],
        ["rare" if index % 30 == 0 else "common" for index in range(150)],
        [str(random.Random(index).random()) for index in range(150)],
        [["a|b", "a", "b", "c", "b|c"][index % 5] for index in range(150)],
    ],
    ids=["many classes", "uneven classes", "regression", "several labels"],
)
def test_a_copy_of_the_label_is_rejected_for_any_task(labels):
    with pytest.raises(textmill.TextmillError, match="predicts the label"):
        check_feature(
            [row | {"label": label} for row, label in zip(ROWS, labels, strict=True)], labels
        )


@pytest.mark.parametrize("format_time", ["{}".format, "{}.5".format, "2024-01-01 {}".format])
def test_tied_timestamps_on_rows_sorted_by_label_are_rejected(format_time):
    times = [format_time(1_700_000_000 + 60 * (index // 7)) for index in range(len(ROWS))]
    with pytest.raises(textmill.TextmillError, match="--allow-feature x"):
        check_feature(sorted(ROWS, key=lambda row: row["label"]), times)
    check_feature(ROWS, times)


def test_an_informative_feature_and_one_shared_by_duplicate_rows_are_accepted():
    generator = random.Random(0)
    check_feature(
        ROWS,
        [CODES[row["label"]] if generator.random() < 0.8 else 0 for row in ROWS[:100]] + [0] * 50,
    )
    check_feature(ROWS * 10, [generator.random() for _ in ROWS] * 10)


def test_allow_feature_disables_the_leakage_check(cli):
    write_csv("rows.csv", [row | {"Team Name": CODES[row["label"]]} for row in ROWS])
    options = ["rows.csv", "--feature", "Team Name", "--recipe", "fast", "--out", "m"]
    assert "--allow-feature team_name" in cli("train", *options, status=2).err
    cli("train", *options, "--allow-feature", "Team Name")
    assert read_json("m/metrics.json")["test"]["accuracy"] > 0.95


def test_the_label_itself_is_rejected_in_python():
    frame = {name: [row[name] for row in ROWS] for name in ("text", "label")}
    model = textmill.Classifier("fast", text="text", features=["label"])
    with pytest.raises(textmill.TextmillError, match="split.allow_features"):
        model.fit(frame, frame["label"])
    model.set_params(split__allow_features=["label"]).fit(frame, frame["label"])
    assert model.cv_scores_["accuracy"] > 0.95
