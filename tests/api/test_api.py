"""The Python API: `Classifier` and the analysis functions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import textmill
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from support import generate_reviews

ROWS = generate_reviews(150)
TEXTS, LABELS = [row["text"] for row in ROWS], [row["label"] for row in ROWS]


def test_scikit_learn_can_clone_cross_validate_and_search():
    model = textmill.Classifier("fast", settings={"learner.c": 0.5})
    assert clone(model).get_params() == model.get_params()
    assert cross_val_score(model, TEXTS, LABELS, cv=2, scoring="f1_macro").min() > 0.7
    assert cross_val_predict(model, TEXTS, LABELS, cv=2, method="predict_proba").shape == (150, 3)
    grid = {
        "select__keep": [["surface"], ["words"]],
        "learner__c": np.array([1.0]),
        "recipe": ["default"],
    }
    assert GridSearchCV(model, grid, cv=2).fit(TEXTS, LABELS).best_params_["select__keep"] == [
        "words"
    ]


@pytest.mark.parametrize(
    "make_column",
    [
        np.array,
        pd.Series,
        pl.Series,
        lambda values: pd.DataFrame({"x": values}),
        lambda values: pl.DataFrame({"x": values}),
        iter,
    ],
)
def test_every_column_type_gives_the_same_model(make_column):
    expected = textmill.Classifier("fast").fit(TEXTS, LABELS).predict_proba(TEXTS)
    assert (
        textmill.Classifier("fast")
        .fit(make_column(TEXTS), make_column(LABELS))
        .predict_proba(make_column(TEXTS))
        == expected
    ).all()


def test_single_text_batch_and_reloaded_predictions_agree():
    model = textmill.Classifier().fit(TEXTS, LABELS)
    model.save("m.textmill")
    texts = [*TEXTS[:20], "", None, "Never seen 😀 \ud83d"]
    batch = model.predict_proba(texts)
    assert np.vstack([model.predict_proba([text]) for text in texts]) == pytest.approx(
        batch, abs=1e-12
    )
    for reloaded in (textmill.load("m.textmill"), pickle.loads(pickle.dumps(model))):
        assert (reloaded.predict_proba(texts) == batch).all()
    assert (model.classes_[batch.argmax(axis=1)] == model.predict(texts)).all()
    assert len(model.predict([])) == 0


def test_predictions_keep_the_type_and_sort_order_of_the_labels():
    numbers = [{"negative": 2, "neutral": 10, "positive": -1}[label] for label in LABELS]
    textmill.Classifier("fast").fit(TEXTS, numbers).save("m.textmill")
    model = textmill.load("m.textmill")
    assert model.classes_.tolist() == [-1, 2, 10]
    assert model.predict(["love"]).tolist() == [-1]
    assert model.predict_proba(["catalogue"]).argmax() == 2


def test_multilabel_targets_are_lists_or_an_indicator_frame():
    flags = pd.DataFrame(
        {
            "good": [label == "positive" for label in LABELS],
            "never": False,
            "felt": [label != "neutral" for label in LABELS],
        }
    )
    lists = [[name for name in flags if row[name]] for _, row in flags.iterrows()]
    assert textmill.Classifier("fast").fit(TEXTS, lists).predict(
        ["love great", "aisle metres"]
    ).tolist() == [["felt", "good"], []]
    assert textmill.Classifier("fast").fit(TEXTS, flags).predict(["hate awful"]).tolist() == [
        [0, 0, 1]
    ]


def test_a_frame_supplies_text_and_feature_columns():
    frame = pd.DataFrame(
        {"note": "same words", "shelf": LABELS, "other": TEXTS}, index=range(500, 650)
    )
    model = textmill.Classifier("fast", text="note", features=["shelf"]).fit(frame, LABELS)
    assert model.score(pl.from_dict(frame.to_dict("list")), LABELS) == 1


def test_invalid_calls_raise_descriptive_errors():
    with pytest.raises(textmill.TextmillError, match="not fitted"):
        textmill.Classifier().predict(["a"])
    with pytest.raises(textmill.TextmillError, match="150 texts and 2 labels"):
        textmill.Classifier().fit(TEXTS, ["a", "b"])
    with pytest.raises(textmill.TextmillError, match="not one string"):
        textmill.Classifier("fast").fit(TEXTS, LABELS).predict("love")


def test_explain_on_a_column_explains_each_row():
    model = textmill.Classifier("fast").fit(TEXTS, LABELS)
    for make_column in (list, pd.Series, pl.Series, lambda texts: {"text": texts}):
        assert [
            explanation.texts for explanation in model.explain(make_column(["love", "hate"]))
        ] == [["love"], ["hate"]]
    assert model.explain({"text": "love"}).label == model.explain("love").label == "positive"


def test_scikit_learns_conventions_hold_for_a_loaded_model():
    from sklearn.base import clone, is_regressor
    from sklearn.exceptions import NotFittedError

    with pytest.raises(NotFittedError):
        textmill.Classifier().predict(["a"])
    texts, values = (
        [row["text"] for row in generate_reviews(90)],
        np.arange(90) % 3 + np.arange(90) / 500,
    )
    fitted = textmill.Classifier("fast", settings={"learner.c": 3}).fit(texts, values)
    fitted.save("m.textmill")
    loaded = textmill.load("m.textmill")
    assert loaded.cv_scores_ == fitted.cv_scores_ != {}
    assert is_regressor(fitted)
    assert is_regressor(clone(loaded))
    assert clone(loaded).fit(texts, values).predict(texts) == pytest.approx(fitted.predict(texts))


def test_audit_compare_and_monitor_detect_label_errors_regressions_and_drift():
    def split_columns(rows):
        return [row["text"] for row in rows], [row["label"] for row in rows]

    (texts, labels), new_data = (
        split_columns(generate_reviews(300, noise=0)),
        split_columns(generate_reviews(300, seed=1, noise=0)),
    )
    first_issue = textmill.audit(texts, ["negative", *labels[1:]], recipe="fast").row(0, named=True)
    assert (first_issue["id"], first_issue["prediction"]) == ("1", labels[0])
    good = textmill.Classifier("fast").fit(texts, labels)
    bad = textmill.Classifier("fast").fit(texts[:9], labels[:9])
    last = textmill.compare({"good": good, "bad": bad}, *new_data).row(-1, named=True)
    assert last["verdict"] == "worse"
    assert last["worse classes"]
    assert good.monitor(["ça va"] * 50)["Answers"]["verdict"][0] == "drifted"
