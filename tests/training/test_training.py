"""Learners against reference implementations, and the invariants of tuning and splitting."""

import sys
from pathlib import Path

import numpy as np
import pytest
import textmill
from msgspec.structs import replace
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.svm import LinearSVC
from support import generate_reviews, make_run, make_study_context, write_csv
from textmill.core.arrays import stack_columns
from textmill.corpus.splits import SplitMetadata, hash_normalised_texts
from textmill.features import sharding
from textmill.learners.methods import build_method
from textmill.runtime import liblinear, memory, pool
from textmill.training import runner, tuning
from textmill.training.folds import make_fold
from textmill.training.graph import TRAINING
from textmill.training.tuning import get_initial_candidates

NEW_TEXTS = [row["text"] for row in generate_reviews(40, seed=9)]


def fit_first_learner(context, is_reused=False):
    fold = make_fold(context.data, context.dataset.training_rows)
    fold.is_reused = is_reused
    learner = replace(get_initial_candidates(context.search, fold.task)[0], blend=False)
    predictor = build_method(learner, fold.resource_loader).fit(fold)
    return (
        predictor.scores(fold.inputs),
        stack_columns([fold.scaled(scaling)[1] for scaling in learner.inputs]),
        fold.targets,
    )


@pytest.mark.parametrize(
    ("learner", "reference", "tolerance"),
    [
        ({"type": "svm"}, LinearSVC(C=0.2), 0.03),
        ({"type": "svm", "solver": "primal"}, LinearSVC(C=0.2), 0.03),
        (
            {"type": "svm", "class_weight": {"neutral": 3}},
            LinearSVC(C=0.2, class_weight={1: 3}),
            0.03,
        ),
        ({"type": "svm", "penalty": "l1"}, LinearSVC(C=0.2, penalty="l1"), 0.15),
        ({"type": "maxent"}, LogisticRegression(C=0.2), 0.02),
        (
            {"type": "sklearn", "estimator": "LinearSVC", "options": {"C": 0.2}},
            LinearSVC(C=0.2),
            0.01,
        ),
    ],
)
def test_engines_agree_with_scikit_learn(train_csv, monkeypatch, learner, reference, tolerance):
    monkeypatch.setattr(liblinear, "_DUAL_TOLERANCE", 0.01)
    scores, matrix, targets = fit_first_learner(make_study_context(train_csv, learner=learner))
    expected = reference.fit(matrix, targets).decision_function(matrix)
    assert scores == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_balanced_binary_logistic_regression_agrees_with_scikit_learn(penalty):
    write_csv(
        "two.csv",
        [row | {"label": str(row["label"] == "positive")} for row in generate_reviews(300)],
    )
    scores, matrix, targets = fit_first_learner(
        make_study_context(
            "two.csv",
            learner={"type": "logistic", "c": 2, "penalty": penalty, "class_weight": "balanced"},
        )
    )
    reference = LogisticRegression(C=2, solver="liblinear", class_weight="balanced")
    # scikit-learn 1.8 renamed this setting.
    penalty_params = (
        {"penalty": penalty} if reference.l1_ratio is None else {"l1_ratio": int(penalty == "l1")}
    )
    reference.set_params(**penalty_params).fit(matrix, targets)
    # An L1 optimum is flat along correlated columns, so single rows may differ more than the mean.
    assert np.abs(special.expit(scores[:, 1]) - reference.predict_proba(matrix)[:, 1]).mean() < 0.01


@pytest.mark.parametrize(
    ("model", "reference"), [("multinomial", MultinomialNB()), ("bernoulli", BernoulliNB())]
)
def test_naive_bayes_agrees_with_scikit_learn(train_csv, model, reference):
    scores, matrix, targets = fit_first_learner(
        make_study_context(train_csv, "naive-bayes", learner={"model": model})
    )
    expected = reference.fit(matrix, targets).predict_proba(matrix)
    assert special.softmax(scores, axis=1) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("prior", "expected"), [("data", 0.985), ({"neg": 0.35, "pos": 0.65}, 0.947)]
)
def test_naive_bayes_reproduces_the_posterior_of_baldridges_example(prior, expected):
    texts = np.repeat(["it hate", "it", "it hate", "it"], [200, 800, 3, 497])
    labels = np.repeat(["neg", "pos"], [1000, 500])
    settings = {"learner": {"model": "bernoulli", "smoothing": 1e-9, "prior": prior}}
    model = textmill.Classifier("naive-bayes", settings=settings).fit(texts, labels)
    ((negative, positive),) = model.model_.scores(model._to_corpus(["it hate"]))
    log_odds = positive - negative
    assert round(1 / (1 + np.exp(log_odds)), 3) == expected


@pytest.mark.parametrize(("task", "equivalent"), [("single", "balanced"), ("multilabel", "none")])
def test_auto_class_weights_balance_single_label_tasks_only(task, equivalent):
    write_csv(
        "skewed.csv",
        [row for index, row in enumerate(generate_reviews(300)) if index % 3 or index < 60],
    )
    auto, balanced, none = (
        fit_first_learner(
            make_study_context("skewed.csv", task=task, learner={"class_weight": setting})
        )[0]
        for setting in ("auto", "balanced", "none")
    )
    assert (auto == {"balanced": balanced, "none": none}[equivalent]).all()
    assert (balanced != none).any()


def test_the_perceptron_fits_linearly_separable_data():
    write_csv("clean.csv", generate_reviews(200, noise=0))
    scores, _, targets = fit_first_learner(
        make_study_context("clean.csv", learner={"type": "perceptron", "epochs": 40})
    )
    assert (scores.argmax(axis=1) == targets).all()


def test_merging_singleton_columns_preserves_the_scores(train_csv):
    overrides = {
        "features": {"words": {"n": [1, 2, 3, 4]}},
        "scale": {"sparse": {"min_count": 1}},
        "learner": {"solver": "primal"},
    }
    context = make_study_context(train_csv, **overrides)
    actual, expected = fit_first_learner(context, is_reused=True)[0], fit_first_learner(context)[0]
    assert actual == pytest.approx(expected, abs=0.01)


def fit_and_predict_proba(recipe="default", **settings):
    rows = generate_reviews(240)
    model = textmill.Classifier(recipe, settings=settings).fit(
        [row["text"] for row in rows], [row["label"] for row in rows]
    )
    return model.predict_proba(NEW_TEXTS)


@pytest.mark.parametrize("can_fork", [sys.platform == "linux", False])
def test_predictions_are_invariant_to_store_workers_and_shards(monkeypatch, can_fork):
    expected = fit_and_predict_proba(**{"run.store": False, "run.workers": 1})
    assert (fit_and_predict_proba() == expected).all()
    assert (fit_and_predict_proba(**{"run.workers": 2}) == expected).all()
    monkeypatch.setattr(sharding, "SHARD_CHARACTERS", 2000)
    monkeypatch.setattr(sharding, "_MIN_PROCESS_CHARACTERS", 0)
    monkeypatch.setattr(runner, "_MIN_COST_TO_SPAWN", 0)
    monkeypatch.setattr(runner, "_MIN_COST_TO_FORK", 0)
    monkeypatch.setattr(pool, "can_fork", lambda: can_fork)
    assert (fit_and_predict_proba(**{"run.workers": 2, "run.store": False}) == expected).all()


def test_c_is_chosen_on_the_first_folds_and_scored_on_all(train_csv, monkeypatch):
    monkeypatch.setattr(tuning, "_MIN_EVIDENCE_TO_CHOOSE_C", 10)
    context = make_study_context(train_csv, learner={"c": "auto", "folds": 5})
    (tuning_result,) = context.tune_searches([context.search])
    training_result = context.run.get_output(TRAINING)
    expected_row_count = sum(len(split.held_out) for split in context.get_splits()[:2])
    assert {len(trial.scores) for trial in tuning_result.trials} == {expected_row_count}

    expected = make_run(
        train_csv, learner={"c": tuning_result.learner.note["learner.c"], "folds": 5}
    ).get_output(TRAINING)
    for actual in (tuning_result.predictions, training_result.held_out_predictions):
        assert actual.probabilities == pytest.approx(
            expected.held_out_predictions.probabilities, abs=1e-4
        )


def test_scores_are_invariant_to_splitting_jobs_among_workers(train_csv):
    def compute_trial_scores(workers):
        learner = {"c": [0.1, 1], "folds": 3, "solver": "primal"}
        context = make_study_context(
            train_csv, learner=learner, run={"workers": workers, "store": False}
        )
        drops = ([], ["words"], ["characters"])
        searches = [context.resolve_variant({"select": {"drop": drop}}) for drop in drops]
        return np.concatenate(
            [
                trial.scores.ravel()
                for tuning_result in context.tune_searches(searches)
                for trial in tuning_result.trials
            ]
        )

    assert (compute_trial_scores(1) == compute_trial_scores(2)).all()


def test_predictions_are_invariant_to_component_order():
    mutations = {"lowercase": True, "stem": True, "elongation": True}
    features = {"word_ngrams": True, "surface": True, "char_ngrams": True}

    def predict_in_order(step):
        return fit_and_predict_proba(
            {
                "preprocess": {"mutations": dict(list(mutations.items())[::step])},
                "features": dict(list(features.items())[::step]),
            }
        )

    assert (predict_in_order(1) == predict_in_order(-1)).all()


def test_held_out_texts_do_not_affect_the_saved_model(cli, train_csv):
    for name, word in (("a", ""), ("b", " zebra love love")):
        write_csv(
            "test.csv",
            [row | {"text": f"{row['text']} x{word}"} for row in generate_reviews(60, seed=1)],
        )
        cli("train", train_csv, "--test", "test.csv", "--out", name)
    assert Path("a/model.textmill").read_bytes() == Path("b/model.textmill").read_bytes()


def test_scalers_are_never_fitted_on_evaluation_rows():
    fitted_row_numbers = []

    @textmill.feature(name="row_number")
    def extract_row_number(doc):
        return {"number": int(doc.tokens[-1].text)}

    @textmill.register("scaler", "spy")
    class Spy:
        def fit(self, matrix, labels):
            fitted_row_numbers.append(set(matrix.data.tolist()))
            return {}

        def transform(self, matrix, state):
            return matrix

    write_csv(
        "t.csv",
        [
            row | {"text": f"{row['text']} {index + 1}"}
            for index, row in enumerate(generate_reviews(100))
        ],
    )
    context = make_study_context(
        "t.csv",
        features={"row_number": True},
        scale={"row_number": {"steps": ["spy"]}},
        run={"workers": 1},
    )
    context.run.get_output(TRAINING)
    folds = [set(split.train + 1) for split in context.get_splits()]
    assert sorted(map(sorted, fitted_row_numbers)) == sorted(
        map(sorted, [*folds, context.dataset.training_rows + 1, range(1, 101)])
    )
    assert all(
        not set(split.train) & {*split.held_out, *context.dataset.test_sets["test"]}
        for split in context.get_splits()
    )


def test_splits_are_stratified_and_respect_duplicates_groups_and_time():
    texts = hash_normalised_texts(
        [f"Text {index % 400}" if index < 400 else f" text  {index % 400}" for index in range(600)]
    )
    rows, strata = np.arange(600), (np.arange(600) % 400 < 40) * 1
    metadata = SplitMetadata(texts, texts, texts, np.ones(600, bool))
    folds = metadata.make_folds(rows, strata, 5, 0)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == rows.tolist()
    assert all(
        strata[fold.held_out].sum() == 16 and not set(texts[fold.held_out]) & set(texts[fold.train])
        for fold in folds
    )
    assert set(metadata.make_holdout(rows, strata, 0.2, 0).held_out) != set(
        metadata.make_holdout(rows, strata, 0.2, 1).held_out
    )
    groups = (rows // 30).astype(np.uint64)
    for fold in SplitMetadata(texts, texts, groups, metadata.is_evaluable).make_folds(
        rows, strata, 5, 0
    ):
        assert not set(groups[fold.held_out]) & set(groups[fold.train])
        assert not set(texts[fold.held_out]) & set(texts[fold.train])
    latest = SplitMetadata(texts, texts, texts, metadata.is_evaluable, times=-rows).make_holdout(
        rows, strata, 0.2, 0
    )
    assert latest.held_out.tolist() == list(range(120))
    assert not set(texts[latest.held_out]) & set(texts[latest.train])


def test_grid_search_selects_the_best_candidate_on_the_development_set(train_csv):
    write_csv("dev.csv", generate_reviews(90, seed=3))
    learner = {
        "c": {"low": 0.1, "high": 1, "steps": 2},
        "grid": {"select.keep": [["surface"], ["words"]]},
    }
    dataset = {"train": ["train.csv"], "dev": ["dev.csv"]}
    training_result = make_run(train_csv, "default", dataset=dataset, learner=learner).get_output(
        TRAINING
    )
    assert (
        len(training_result.trials),
        training_result.validation_name,
        len(training_result.held_out_rows),
    ) == (4, "dev", 90)
    assert training_result.model.metadata["chosen"]["select.keep"] == ["words"]


def test_probabilities_are_calibrated_and_reach_the_target_precision():
    rows, new_rows = generate_reviews(3000, noise=0.3), generate_reviews(3000, seed=1, noise=0.3)
    model = textmill.Classifier("fast", settings={"learner.folds": 5}).fit(
        [row["text"] for row in rows], [row["label"] for row in rows]
    )
    texts, gold = [row["text"] for row in new_rows], np.array([row["label"] for row in new_rows])
    confidence, is_correct = model.predict_proba(texts).max(axis=1), model.predict(texts) == gold
    assert confidence.mean() == pytest.approx(is_correct.mean(), abs=0.03)
    assert model.review(texts, precision=0.999)["needs_review"].all()
    is_accepted = ~model.review(texts, precision=0.7)["needs_review"].to_numpy()
    assert is_correct[is_accepted].mean() >= 0.7
    assert is_accepted.mean() > 0.85


def test_insufficient_memory_is_reported_before_fitting(cli, train_csv, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 1000)
    assert (
        "select.drop=[characters]"
        in cli("train", train_csv, "--recipe", "fast", "--out", "m", status=2).err
    )
