"""Sample weights reach vocabularies, scalers and the naive Bayes terms."""

import numpy as np
import pytest
import textmill
from scipy import sparse
from support import generate_topic_rows
from textmill.components.registry import configure_step
from textmill.features.blocks import Dense, Sparse
from textmill.scale.base import ClassMembers
from textmill.scale.fitting import fit_scaler
from textmill.scale.scaler import Scaling
from textmill.scale.weights import normalise_weights

GENERATOR = np.random.default_rng(0)
COUNTS = GENERATOR.poisson(0.4, (60, 12)).astype(np.float32)
TARGETS = GENERATOR.integers(0, 3, 60)
SCALERS = ["tfidf", "bounded_tfidf", "nb_ratio", "delta_bm25", "chi2", "standardise", "csa"]


def fit_and_transform(name, is_dense, rows, weights=None):
    def build_block(values):
        if is_dense:
            return Dense([f"column{index}" for index in range(12)], values)
        return Sparse(np.arange(12, dtype=np.uint64), sparse.csr_matrix(values))

    indicator = sparse.csr_matrix(np.eye(3, dtype=np.float32)[TARGETS[rows]])
    scaling = Scaling(name="block", source="block", steps=[configure_step("scaler", name, "scale")])
    labels = ClassMembers(indicator, list("abc"), weights)
    scaler, _ = fit_scaler(scaling, build_block(COUNTS[rows]), labels)
    return sparse.csr_matrix(scaler.transform(build_block(COUNTS))).toarray()


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("name", [*SCALERS, "by_maximum"])
def test_a_sample_weight_is_equivalent_to_repeating_the_row(name, is_dense):
    copies = np.arange(60) % 3
    actual = fit_and_transform(name, is_dense, np.arange(60), copies + 1e-9)
    expected = fit_and_transform(name, is_dense, np.arange(60).repeat(copies))
    assert actual == pytest.approx(expected, abs=1e-4)


def test_negligible_rows_do_not_change_the_other_rows_normalised_weights():
    weights = np.array([20.0, 40.0, 60.0])
    assert normalise_weights(weights) == pytest.approx([0.5, 1, 1.5])
    padded = normalise_weights(np.append(weights, [1e-6] * 5))
    assert padded == pytest.approx([0.5, 1, 1.5, 0, 0, 0, 0, 0], abs=1e-5)


@pytest.mark.parametrize("settings", [{}, {"run.memory": 1e-6}], ids=["in memory", "sharded"])
def test_mislabelled_rows_of_negligible_weight_change_no_model(settings):
    rows = generate_topic_rows(4, 12)
    new_texts = [row["text"] for row in generate_topic_rows(4, 50, seed=2)]
    mislabelled = [
        {"text": f"{row['text']} spam", "label": "c0"} for row in generate_topic_rows(4, 12, seed=1)
    ]
    texts, labels = ([row[key] for row in rows + mislabelled] for key in ("text", "label"))
    # The blend and the calibration are fitted on folds, which differ with the number of rows.
    settings = settings | {"learner": {"blend": False, "decision": "plain", "solver": "primal"}}

    def fit_model(weight):
        weights = [1] * len(rows) + [weight] * len(mislabelled)
        return textmill.Classifier("fast", settings=settings).fit(texts, labels, None, weights)

    expected, actual = fit_model(0), fit_model(1e-6)
    for left, right in zip(actual.model_.scalers, expected.model_.scalers, strict=True):
        assert left.columns.tolist() == right.columns.tolist()
    scores = [model.model_.scores(model._to_corpus(new_texts)) for model in (actual, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)
