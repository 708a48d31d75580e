"""A baseline is the better of constant and random guessing, checked against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics
from textmill.components.registry import configure_step, find_component
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.baselines import RANDOM_GUESSING, compute_baselines


def build_task(shape, classes):
    task = find_component("task", shape).target()
    task.fit_classes(classes)
    return task


def build_eval_prediction(shape, classes, class_sizes, **fields):
    gold = np.repeat(np.arange(len(classes)), class_sizes)
    return EvalPrediction(build_task(shape, classes), gold, gold, **fields)


def compute_baseline(setting, eval_prediction):
    measure = Measure(configure_step("measure", setting, ""))
    return compute_baselines([measure], eval_prediction)[measure.name]


@pytest.mark.parametrize("class_sizes", [[50, 50], [99, 1], [60, 30, 7, 3]])
def test_macro_f1_baseline_is_the_expected_score_of_random_guessing(class_sizes):
    eval_prediction = build_eval_prediction("single", list("abcd")[: len(class_sizes)], class_sizes)
    gold, generator = np.tile(eval_prediction.gold, 500), np.random.default_rng(0)
    stratified, uniform = (
        metrics.f1_score(gold, predicted, average="macro")
        for predicted in (
            generator.permutation(gold),
            generator.choice(len(class_sizes), len(gold)),
        )
    )
    actual = compute_baseline("macro_f1", eval_prediction)
    assert actual.strategy == RANDOM_GUESSING
    assert actual.score == pytest.approx(1 / len(class_sizes))
    assert actual.score == pytest.approx(max(stratified, uniform), abs=0.006)


def test_accuracy_baseline_is_the_majority_class():
    actual = compute_baseline("accuracy", build_eval_prediction("single", ["bad", "ok"], [1, 99]))
    assert (actual.score, actual.strategy) == (pytest.approx(0.99), "always answering 'ok'")


def test_ordinal_baseline_is_the_best_constant_under_each_measure():
    eval_prediction = build_eval_prediction("ordinal", list("12345"), [1, 1, 1, 1, 6])
    actual = [
        compute_baseline(name, eval_prediction).score for name in ("macro_mae", "mae", "accuracy")
    ]
    assert actual == pytest.approx([1.2, 1.0, 0.6])


def test_the_baseline_of_a_class_specific_measure_predicts_only_its_classes():
    eval_prediction = build_eval_prediction("single", list("abcdefg"), [16] * 6 + [4])
    actual = compute_baseline({"type": "class_f", "label": "g"}, eval_prediction)
    assert (actual.score, actual.strategy) == (pytest.approx(8 / 104), "always answering 'g'")
    eval_prediction = build_eval_prediction(
        "single", ["negative", "neutral", "positive"], [20, 60, 20]
    )
    actual = compute_baseline("f1_pn", eval_prediction)
    assert actual.score == pytest.approx(2 * 0.2 * 0.5 / (0.2 + 0.5))


def test_weights_choose_the_constant_for_every_task_shape():
    weights = np.append(np.ones(60), 240)
    eval_prediction = build_eval_prediction(
        "single", list("abcdefg"), [10] * 6 + [1], weights=weights
    )
    assert compute_baseline("accuracy", eval_prediction).score == pytest.approx(0.8)
    assert compute_baseline("macro_f1", eval_prediction).score == pytest.approx(1 / 7)

    values = np.append(np.zeros(60), 10)
    eval_prediction = EvalPrediction(
        build_task("regression", ["0"]), values, values, weights=weights
    )
    actual = [compute_baseline(name, eval_prediction).score for name in ("mae", "rmse", "pearson")]
    assert actual == pytest.approx([2, 4, 0])

    label_sets = np.array([[1, 0, 0]] * 30 + [[1, 1, 0]] * 30 + [[0, 0, 1]], bool)
    eval_prediction = EvalPrediction(
        build_task("multilabel", list("abc")), label_sets, label_sets, weights=weights
    )
    actual = compute_baseline("jaccard", eval_prediction)
    assert (actual.score, actual.strategy) == (pytest.approx(0.8), "always answering 'c'")


@pytest.mark.parametrize("name", ["jaccard", "micro_f1", "macro_f1", "accuracy"])
def test_random_label_sets_do_not_beat_the_multilabel_baseline(name):
    generator, prevalences = np.random.default_rng(0), [0.6, 0.3, 0.1, 0.05]
    gold, predicted = generator.random((2, 3000, 4)) < prevalences
    eval_prediction = EvalPrediction(build_task("multilabel", list("abcd")), gold, predicted)
    assert compute_baseline(name, eval_prediction).score > Measure.from_name(name).score(
        eval_prediction
    )


def test_prevalence_baseline_gives_each_topic_the_overall_prevalences():
    topics = np.repeat([0, 1, 0, 1], [30, 20, 20, 30])
    actual = compute_baseline(
        "ae", build_eval_prediction("single", ["a", "b"], [50, 50], topics=topics)
    )
    assert (actual.score, actual.strategy) == (pytest.approx(0.1), RANDOM_GUESSING)
