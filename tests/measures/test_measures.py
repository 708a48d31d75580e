"""Measures, confidence intervals and significance tests, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from support import ingest_corpus
from textmill.analysis.scoring import compute_change_columns
from textmill.components.registry import configure_step, find_component
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.classes import compute_class_metrics
from textmill.measures.raters import compare_with_raters
from textmill.measures.resampling import (
    apply_holm_correction,
    compute_confidence_interval,
    compute_difference,
)
from textmill.measures.shares import compute_topic_means

RNG = np.random.default_rng(0)


def build_task(shape, classes):
    task = find_component("task", shape).target()
    task.fit_classes(classes)
    return task


def compute_score(measure, eval_prediction):
    return Measure(configure_step("measure", measure, "")).score(eval_prediction)


POLARITY = build_task("single", ["negative", "neutral", "positive"])


def test_class_measures_agree_with_scikit_learn():
    gold, predicted = RNG.integers(0, 3, 200), RNG.integers(0, 2, 200)
    eval_prediction = EvalPrediction(POLARITY, gold, predicted)
    macro = {"average": "macro", "zero_division": 0}
    expected = {
        "accuracy": metrics.accuracy_score(gold, predicted),
        "macro_f1": metrics.f1_score(gold, predicted, **macro),
        "macro_precision": metrics.precision_score(gold, predicted, **macro),
        "macro_recall": metrics.recall_score(gold, predicted, **macro),
        "micro_f1": metrics.f1_score(gold, predicted, average="micro"),
        "f1_pn": metrics.f1_score(gold, predicted, labels=[0, 2], **macro),
        "credit": np.mean(1 - np.abs(gold - predicted) / 2),
    }
    assert {name: compute_score(name, eval_prediction) for name in expected} == pytest.approx(
        expected
    )
    assert compute_score({"type": "macro_f", "beta": 2}, eval_prediction) == pytest.approx(
        metrics.fbeta_score(gold, predicted, beta=2, **macro)
    )
    assert compute_score(
        {"type": "credit", "matrix": {"positive": {"neutral": 1}}}, eval_prediction
    ) == np.mean((gold == predicted) | (gold - predicted == 1) & (gold == 2))


def test_multilabel_measures_agree_with_scikit_learn():
    gold, predicted = RNG.random((2, 200, 3)) < 0.3
    eval_prediction = EvalPrediction(build_task("multilabel", ["a|b|c"]), gold, predicted)
    assert compute_score("jaccard", eval_prediction) == pytest.approx(
        metrics.jaccard_score(gold, predicted, average="samples", zero_division=1)
    )
    for average in ("micro", "macro"):
        assert compute_score(f"{average}_f1", eval_prediction) == pytest.approx(
            metrics.f1_score(gold, predicted, average=average)
        )


def test_ordinal_and_quantification_measures_agree_with_scipy():
    gold = RNG.integers(0, 5, 300)
    predicted = RNG.integers(1, 4, 300)
    topics = RNG.integers(0, 4, 300)
    eval_prediction = EvalPrediction(
        build_task("ordinal", ["2", "-2", "0", "1", "-1"]), gold, predicted, topics=topics
    )
    assert compute_score("mae", eval_prediction) == pytest.approx(
        metrics.mean_absolute_error(gold, predicted)
    )
    assert compute_score("rmse", eval_prediction) == pytest.approx(
        metrics.root_mean_squared_error(gold, predicted)
    )
    assert compute_score("pearson", eval_prediction) == pytest.approx(
        stats.pearsonr(gold, predicted).statistic
    )
    assert compute_score("macro_mae", eval_prediction) == pytest.approx(
        np.mean([np.abs(predicted[gold == k] - k).mean() for k in range(5)])
    )
    per_topic = []
    for in_topic in (topics == topic for topic in range(4)):
        p, q = (
            np.bincount(labels[in_topic], minlength=5) / in_topic.sum()
            for labels in (gold, predicted)
        )
        smoothed_p, smoothed_q = (
            (labels + 0.5 / in_topic.sum()) / (1 + 2.5 / in_topic.sum()) for labels in (p, q)
        )
        per_topic.append(
            [
                stats.entropy(smoothed_p, smoothed_q),
                np.abs(p - q).mean(),
                (np.abs(smoothed_p - smoothed_q) / smoothed_p).mean(),
                stats.wasserstein_distance(gold[in_topic], predicted[in_topic]),
            ]
        )
    assert [
        compute_score(name, eval_prediction) for name in ("kld", "ae", "rae", "emd")
    ] == pytest.approx(np.mean(per_topic, axis=0))


@pytest.mark.parametrize(
    ("subtask", "directory", "class_names"),
    [("D", "BD", ["positive", "negative"]), ("E", "CE", ["-2", "-1", "0", "1", "2"])],
)
def test_gold_prevalences_agree_with_the_official_files(
    shared_data, subtask, directory, class_names
):
    corpus = ingest_corpus(f"semeval-2017-{subtask.lower()}")
    test_set = corpus.take(corpus.find_split_rows("test"))
    topic_names, topics = np.unique(test_set["topic"], return_inverse=True)
    label_indicator = test_set["label"][:, None] == np.array(class_names, object)
    actual = dict(zip(topic_names, compute_topic_means(label_indicator, topics), strict=True))

    file_name = f"SemEval2017_task4_subtask{subtask}_test_english_gold.txt"
    lines = (
        (shared_data / f"corpora/semeval2017-{directory}-en" / file_name).read_text().splitlines()
    )
    assert len(lines) == len(actual)
    for topic, *cells in (line.split("\t") for line in lines):
        expected = list(map(float, cells[: len(class_names)]))
        assert actual[topic.strip()] == pytest.approx(expected)


def test_precision_and_recall_reproduce_baldridges_example():
    sizes = [2967, 533, 145, 1355]
    eval_prediction = EvalPrediction(
        build_task("single", ["objective", "subjective"]),
        np.repeat([0, 0, 1, 1], sizes),
        np.repeat([0, 1, 0, 1], sizes),
    )
    actual = compute_class_metrics(eval_prediction)["subjective"]
    assert (round(100 * actual["precision"], 2), round(100 * actual["recall"], 2)) == (71.77, 90.33)


def test_per_class_intervals_agree_with_the_class_f_interval():
    gold = RNG.integers(0, 3, 300)
    eval_prediction = EvalPrediction(POLARITY, gold, np.where(RNG.random(300) < 0.6, gold, 1))
    for name, row in compute_class_metrics(eval_prediction, with_intervals=True).items():
        class_f1 = Measure(configure_step("measure", {"type": "class_f", "label": name}, ""))
        assert (row["low"], row["high"]) == pytest.approx(
            compute_confidence_interval(class_f1, eval_prediction), abs=0.015
        )
        assert row["low"] < row["f1"] < row["high"]


def test_intervals_and_p_values_agree_with_the_binomial():
    accuracy, gold = Measure.from_name("accuracy"), np.zeros(400, int)
    first = EvalPrediction(POLARITY, gold, (np.arange(400) < 100) * 1)
    second = EvalPrediction(POLARITY, gold, np.zeros(400, int))
    second.decisions[20:108] = 1  # corrects 20 rows and makes 8 incorrect
    assert compute_confidence_interval(accuracy, first) == pytest.approx(
        stats.binom.interval(0.95, 400, 0.75) / np.array(400), abs=0.006
    )
    actual = compute_difference(accuracy, first, second)
    low, high = actual.compute_interval(actual.p_value)
    assert actual.change == pytest.approx(12 / 400) and 0 < low < actual.change < high
    assert actual.p_value == pytest.approx(stats.binomtest(8, 28).pvalue, abs=0.008)
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_rater_disagreement_is_averaged_over_rows_with_several_votes():
    votes = [["positive", "positive", "negative"], ["neutral", "neutral"], ["neutral"]]
    actual = compare_with_raters(POLARITY, votes, np.array([2, 0, 0]))
    assert (actual["rows"], actual["between_raters"], actual["model_to_raters"]) == pytest.approx(
        (2, 1 / 3, 2 / 3)
    )


def test_a_small_perfect_sample_has_a_wide_interval():
    gold = np.arange(12) % 3
    eval_prediction = EvalPrediction(POLARITY, gold, gold)
    expected_low = stats.binomtest(12, 12).proportion_ci().low
    assert compute_confidence_interval(
        Measure.from_name("accuracy"), eval_prediction
    ) == pytest.approx((expected_low, 1), abs=0.04)
    assert compute_confidence_interval(Measure.from_name("macro_f1"), eval_prediction)[0] < 0.85
    assert all(
        row["low"] < 0.7
        for row in compute_class_metrics(eval_prediction, with_intervals=True).values()
    )


def test_copies_in_a_group_count_once_and_weights_count_as_copies():
    accuracy = Measure.from_name("accuracy")
    gold = np.zeros(60, int)
    predicted = np.arange(60) % 4 // 3
    expected = compute_confidence_interval(accuracy, EvalPrediction(POLARITY, gold, predicted))
    groups = np.arange(60, dtype=np.uint64).repeat(20)
    copied = EvalPrediction(POLARITY, gold.repeat(20), predicted.repeat(20), groups=groups)
    assert compute_confidence_interval(accuracy, copied) == pytest.approx(expected, abs=0.02)
    assert (
        accuracy.score(EvalPrediction(POLARITY, gold, predicted, weights=1.0 + 2 * predicted))
        == 0.5
    )


@pytest.mark.parametrize("seed", range(30))
def test_change_interval_agrees_with_the_verdict_when_a_class_is_absent(seed):
    rng, measure = np.random.default_rng(seed), Measure.from_name("macro_f1")
    gold = rng.integers(0, 2, 80)
    first, *others = (
        EvalPrediction(
            POLARITY, gold, np.where(rng.random(80) < correct_rate, gold, rng.integers(0, 3, 80))
        )
        for correct_rate in (0.75, 0.9, 0.97)
    )
    for row in compute_change_columns(
        measure, [compute_difference(measure, first, other) for other in others]
    ):
        assert (row["change low"] <= 0 <= row["change high"]) == (row["verdict"] == "unclear")
