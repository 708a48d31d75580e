"""`compare --gate`: which rows count, how prediction files are read, and when the gate fails."""

import random
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import generate_reviews, parse_csv, read_json, write_csv
from textmill.analysis.verdicts import OutcomePair, compare_outcomes
from textmill.measures.base import EvalPrediction, Measure
from textmill.tasks.single import SingleLabel

TRAINING_ROWS, TEST_ROWS = generate_reviews(150, noise=0), generate_reviews(120, seed=1, noise=0.1)
TEXTS, LABELS = ([row[column] for row in TEST_ROWS] for column in ("text", "label"))
SCALE = {"type": "ordinal", "order": ["negative", "neutral", "positive"]}
GATE = ("--test", "test.csv", "--gate", "--out", "result.json")


def fit_classifier(rows, task="single"):
    classifier = textmill.Classifier("fast", settings={"task": task, "language": "en"})
    return classifier.fit([row["text"] for row in rows], [row["label"] for row in rows])


@pytest.fixture(scope="module")
def model_paths(tmp_path_factory):
    """A model of all three classes, and one that lacks 'neutral'."""
    directory = tmp_path_factory.mktemp("models")
    fit_classifier(TRAINING_ROWS).save(directory / "old")
    fit_classifier([row for row in TRAINING_ROWS if row["label"] != "neutral"]).save(
        directory / "new"
    )
    return directory / "old", directory / "new"


@pytest.fixture(autouse=True)
def test_file():
    write_csv("test.csv", TEST_ROWS)


def read_result():
    return next(iter(read_json("result.json").values()))


def write_predictions(path, wrong_rows=()):
    wrong_labels = {"positive": "negative", "negative": "neutral", "neutral": "positive"}
    rows = [
        {
            "id": row["id"],
            "prediction": wrong_labels[row["label"]] if index in wrong_rows else row["label"],
        }
        for index, row in enumerate(TEST_ROWS)
    ]
    return write_csv(path, rows)


def test_rows_of_a_lost_class_are_errors(cli, model_paths):
    output = cli("compare", *model_paths, *GATE, status=1)
    old_row, new_row = read_result()["rows"]
    assert old_row["macro_f1"] > 0.9 and new_row["macro_f1"] < 2 / 3
    assert (new_row["verdict"], new_row["worse classes"][-1]) == ("worse", "neutral")
    assert "120 rows" in read_result()["summary"] and "The gate fails" in output.err


def test_one_row_of_a_lost_class_fails_the_gate(cli, model_paths):
    write_csv("test.csv", generate_reviews(3, seed=2, noise=0))
    cli("compare", *model_paths, *GATE, status=1)
    assert read_result()["rows"][1]["p"] > 0.05


def test_a_class_is_retired_only_by_a_file_of_all_current_classes(cli, model_paths):
    Path("renames.csv").write_text("name,was\npositive,good\n")
    cli("compare", *model_paths, *GATE, "--classes", "renames.csv", status=1)
    Path("current.csv").write_text("name\npositive\nnegative\n")
    output = cli("compare", *model_paths, *GATE, "--classes", "current.csv").out
    assert "Left out 40 rows of retired classes" in output


@pytest.mark.parametrize("task", ["single", "multilabel", SCALE])
def test_the_api_counts_a_lost_class_unless_it_is_retired_or_renamed(task):
    old = fit_classifier(TRAINING_ROWS, task)
    new = fit_classifier([row for row in TRAINING_ROWS if row["label"] != "neutral"], task)

    def get_last_row(**options):
        return textmill.compare({"old": old, "new": new}, TEXTS, LABELS, **options).row(
            -1, named=True
        )

    assert get_last_row()["verdict"] == "worse" and "neutral" in get_last_row()["worse classes"]
    assert get_last_row(retired=["neutral"])["verdict"] != "worse"
    assert "neutral" not in get_last_row(renamed={"neutral": "negative"})["worse classes"]


def test_rows_of_classes_that_no_model_has_are_excluded(cli, model_paths):
    old_path, _ = model_paths
    cli("compare", old_path, old_path, *GATE)
    expected = read_result()["rows"]
    unknown_rows = [row | {"label": "spam"} for row in generate_reviews(30, seed=2)]
    write_csv("test.csv", TEST_ROWS + unknown_rows)
    output = cli("compare", old_path, old_path, *GATE).out
    assert read_result()["rows"] == expected
    assert "Left out 30 rows of classes that no model has: 'spam'" in output


@pytest.mark.parametrize("column", ["predicted", "y_pred", "Predicted label"])
def test_a_file_with_gold_labels_is_scored_by_its_predictions(cli, model_paths, column):
    rows = [{"text": row["text"], "label": row["label"], column: "neutral"} for row in TEST_ROWS]
    cli("compare", model_paths[0], write_csv("p.csv", rows[::-1]), *GATE, status=1)
    assert read_result()["rows"][1]["macro_f1"] == pytest.approx(1 / 6)


def test_a_file_with_an_ambiguous_prediction_column_is_rejected(cli, model_paths):
    write_csv("two.csv", [row | {"output": "neutral"} for row in TEST_ROWS])
    assert "'label', 'output'" in cli("compare", model_paths[0], "two.csv", *GATE, status=2).err
    write_csv("gold.csv", TEST_ROWS)
    assert "in every row" in cli("compare", model_paths[0], "gold.csv", *GATE, status=2).err


def test_row_numbers_are_not_matched_against_a_sorted_test_file(cli, model_paths):
    old_path, _ = model_paths
    rows = [{"text": row["text"], "label": row["label"]} for row in TEST_ROWS]
    write_csv("test.csv", rows)
    cli("predict", old_path, "test.csv", "--out", "numbered.csv")
    cli("predict", old_path, "test.csv", "--keep-columns", "--out", "with_texts.csv")

    def get_change(path):
        cli("compare", old_path, path, *GATE)
        return read_result()["rows"][1]["change"]

    assert get_change("numbered.csv") == 0
    write_csv("reversed.csv", parse_csv(Path("numbered.csv").read_text("utf-8-sig"))[::-1])
    assert get_change("reversed.csv") == 0
    ids = random.Random(0).sample(range(1, len(rows) + 1), len(rows))
    write_csv("test.csv", [{"id": row_id} | row for row_id, row in zip(ids, rows, strict=True)])
    assert get_change("numbered.csv") == 0  # by order: these ids are not the row numbers

    write_csv("test.csv", sorted(rows, key=lambda row: row["text"]))
    assert "--keep-columns" in cli("compare", old_path, "numbered.csv", *GATE, status=2).err
    assert get_change("with_texts.csv") == 0


def test_noise_passes_the_gate_unless_a_tolerance_is_given(cli):
    paths = write_predictions("a.csv", range(10)), write_predictions("b.csv", range(5, 16))
    output = cli("compare", *paths, *GATE)
    last_row = read_result()["rows"][1]
    assert last_row["verdict"] == "unclear" and -0.01 < last_row["change"] < 0
    assert f"a loss of up to {-last_row['change low']:.3f} could have gone unseen" in output.out
    assert "--tolerance 0." in cli("compare", *paths, *GATE, "--tolerance", 0, status=1).err
    cli("compare", *paths, *GATE, "--tolerance", 0.01)


def test_a_significant_loss_within_the_tolerance_passes(cli):
    paths = write_predictions("a.csv"), write_predictions("b.csv", range(12))
    cli("compare", *paths, *GATE, status=1)
    cli("compare", *paths, *GATE, "--tolerance", 0.11)


def test_equal_predictions_on_few_rows_have_a_wide_change_interval(cli):
    write_csv("test.csv", TEST_ROWS[:20])
    cli("compare", write_predictions("a.csv"), "a.csv", *GATE, "-S", "measure=accuracy")
    assert read_result()["rows"][1]["change low"] == pytest.approx(-0.168, abs=0.001)


def test_a_regression_is_gated_by_its_error(cli):
    values = np.random.default_rng(0).normal(size=(3, len(TEST_ROWS)))
    write_csv(
        "test.csv",
        [{"text": text, "label": value} for text, value in zip(TEXTS, values[0], strict=True)],
    )
    for path, noise in (("a.csv", 0.3 * values[1]), ("b.csv", values[2])):
        write_csv(path, [{"prediction": value} for value in values[0] + noise])
    cli("compare", "a.csv", "b.csv", *GATE, "-S", "task=regression", status=1)
    assert "is better" in cli("compare", "b.csv", "a.csv", *GATE, "-S", "task=regression").out


def create_pair(generator, row_count, baseline_error, candidate_error):
    task, gold = SingleLabel(), generator.integers(4, size=row_count)
    task.classes = list("abcd")
    return OutcomePair(
        *(
            EvalPrediction(
                task, gold, np.where(generator.random(row_count) < error, (gold + 1) % 4, gold)
            )
            for error in (baseline_error, candidate_error)
        )
    )


def get_verdicts(pairs):
    results = compare_outcomes(Measure.from_name("macro_f1"), pairs)
    return [result.columns["verdict"] for result in results]


def test_the_false_positive_rate_for_equal_models_is_at_most_five_percent():
    generator = np.random.default_rng(0)
    pairs = [create_pair(generator, count, 0.1, 0.1) for count in (20, 200, 2000) * 50]
    assert sum(get_verdicts([pair]) == ["worse"] for pair in pairs) <= 0.05 * len(pairs)


@pytest.mark.parametrize(("error", "expected"), [(0.005, "unclear"), (0.02, "worse")])
def test_a_loss_within_the_retraining_margin_passes_on_a_large_test_set(error, expected):
    assert get_verdicts([create_pair(np.random.default_rng(0), 20_000, 0, error)]) == [expected]


def test_p_values_are_corrected_for_the_number_of_slices():
    generator = np.random.default_rng(0)
    clear, marginal, equal = (create_pair(generator, 200, 0, error) for error in (0.2, 0, 0))
    marginal.candidate.decisions[:7] = (marginal.baseline.gold[:7] + 1) % 4  # p is 1 in 64
    assert get_verdicts([marginal]) == ["worse"]
    assert get_verdicts([clear, marginal, *[equal] * 6]) == ["worse", *["unclear"] * 7]
