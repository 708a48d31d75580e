"""The estimator contract that scikit-learn's meta-estimators and metrics rely on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import textmill
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_validate
from support import generate_reviews

ROWS = generate_reviews(150, noise=0.4)
TEXTS, LABELS = [row["text"] for row in ROWS], [row["label"] for row in ROWS]
NEW_TEXTS = [row["text"] for row in generate_reviews(200, seed=1)]
WORDS = {"features": {"word_ngrams": {"n": [1]}}}


@pytest.mark.parametrize("settings", [{}, {"learner.recall": {"True": 0.9}}])
def test_the_sign_of_a_binary_decision_function_is_the_prediction(settings):
    is_positive = [label == "positive" for label in LABELS]
    model = textmill.Classifier(WORDS, settings=settings).fit(TEXTS, is_positive)
    scores, probabilities = model.decision_function(NEW_TEXTS), model.predict_proba(NEW_TEXTS)
    assert ((scores > 0) == model.predict(NEW_TEXTS)).all()
    assert (np.diff(scores[probabilities[:, 1].argsort()]) >= 0).all()


def test_the_decision_function_gives_the_prediction_for_more_classes_and_for_flags():
    settings = {"learner.recall": {"neutral": 0.9}}
    model = textmill.Classifier(WORDS, settings=settings).fit(TEXTS, LABELS)
    actual = model.classes_[model.decision_function(NEW_TEXTS).argmax(axis=1)]
    assert (actual == model.predict(NEW_TEXTS)).all()

    flags = np.array([[label == "positive", False, label != "neutral"] for label in LABELS])
    model = textmill.Classifier(WORDS).fit(TEXTS, flags)
    assert ((model.decision_function(NEW_TEXTS) > 0) == model.predict(NEW_TEXTS)).all()


def test_a_regressor_scores_r2():
    values, weights = np.arange(150) % 3 + np.arange(150) / 500, np.arange(150) % 4
    model = textmill.Classifier(WORDS, settings={"task": "regression"}).fit(TEXTS, values)
    predicted = model.predict(TEXTS)
    for gold, sample_weight in ((values, None), (values + 5, weights), (np.ones(150), None)):
        expected = r2_score(gold, predicted, sample_weight=sample_weight)
        assert model.score(TEXTS, gold, sample_weight) == pytest.approx(expected)


def test_groups_and_weights_are_routed_to_fit_and_score():
    received = []

    class Recorder(textmill.Classifier):
        def fit(self, X, y, groups=None, sample_weight=None):
            received.append((groups is not None, sample_weight is not None))
            return super().fit(X, y, groups, sample_weight)

    weights, groups = 1 + np.arange(150) % 4, np.arange(150) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"sample_weight": weights, "groups": groups}
        options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
        result = cross_validate(Recorder(WORDS), TEXTS, LABELS, params=params, **options)
        without_groups = clone(Recorder(WORDS).set_fit_request(groups=False))
        cross_validate(without_groups, TEXTS, LABELS, params=params, cv=GroupKFold(2))
    assert received == [(True, True)] * 2 + [(False, True)] * 2
    rows = result["indices"]["test"][0]
    is_correct = result["estimator"][0].predict(np.array(TEXTS)[rows]) == np.array(LABELS)[rows]
    assert result["test_score"][0] == pytest.approx(np.average(is_correct, weights=weights[rows]))
    with pytest.raises(TypeError, match="accepts only"):
        textmill.Classifier().set_score_request(groups=True)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_feature_names_are_those_of_the_last_frame_fitted(frame_type):
    model = textmill.Classifier(WORDS, text="body")
    model.fit(frame_type({"body": TEXTS, "shop": ["a"] * 150}), LABELS)
    assert model.feature_names_in_.tolist() == ["body", "shop"]
    assert model.n_features_in_ == 2
    assert not hasattr(model.set_params(text=None).fit(TEXTS, LABELS), "feature_names_in_")
