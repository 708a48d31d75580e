import numpy as np
import pytest
import textmill
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import chi2
from sklearn.svm import LinearSVC
from support import generate_reviews, make_study_context
from textmill.components.registry import configure_step, load_components
from textmill.core.arrays import build_csr, replace_stored_values, to_dense
from textmill.features.blocks import Dense, Sparse, remap_columns
from textmill.scale.base import ClassMembers
from textmill.scale.fitting import fit_scaler
from textmill.scale.scaler import Scaling
from textmill.training.folds import make_fold

COUNTS = np.array(
    [[2, 1, 0, 0], [1, 0, 0, 1], [0, 3, 1, 1], [0, 0, 2, 1], [0, 0, 0, 0]], np.float32
)
TARGETS = np.array([1, 1, 0, 0, 0])
LABELS = ClassMembers(sparse.csr_matrix(TARGETS[:, None] == [0, 1], dtype=np.float32), ["a", "b"])


def build_block(dense=False):
    if dense:
        return Dense(list("wxyz"), COUNTS.copy())
    return Sparse(np.arange(4, dtype=np.uint64), sparse.csr_matrix(COUNTS))


def scale_counts(*steps, dense=False, **settings):
    scaling = Scaling(
        name="b",
        source="b",
        steps=[configure_step("scaler", step, "") for step in steps],
        **settings,
    )
    return to_dense(fit_scaler(scaling, build_block(dense), LABELS)[1])


def to_approx(values):
    return pytest.approx(np.asarray(values, float), abs=1e-5)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("name", load_components("scaler"))
def test_every_scaler_preserves_its_input_and_transforms_rows_independently(name, dense):
    block = build_block(dense)
    scaler, fitted = fit_scaler(
        Scaling(name="b", source="b", steps=[configure_step("scaler", name, "")]), block, LABELS
    )
    assert (to_dense(block.matrix) == COUNTS).all() and np.isfinite(to_dense(fitted)).all()
    single_rows = [to_dense(scaler.transform(block.take(np.array([row]))))[0] for row in range(5)]
    assert np.array(single_rows) == to_approx(to_dense(fitted))


def test_unsupervised_scalers_match_their_formulas():
    assert scale_counts("log", "tfidf", "unit") == to_approx(
        TfidfTransformer(sublinear_tf=True).fit_transform(COUNTS).toarray()
    )
    assert scale_counts("binary", weight=0.5) == to_approx((COUNTS > 0) / 2)
    assert scale_counts("sigmoid") == to_approx(2 / (1 + np.exp(-COUNTS)) - 1)
    assert scale_counts("signed_log") == to_approx(np.log1p(COUNTS))
    assert scale_counts("standardise", "by_width", dense=True) == to_approx(
        (COUNTS - COUNTS.mean(0)) / COUNTS.std(0) / 2
    )
    assert scale_counts(min_count=3) == to_approx(COUNTS[:, 3:])
    factor = 1 - np.log(np.array([2, 2, 2, 3]) / 5)
    assert scale_counts("bounded_tfidf") == to_approx(COUNTS * factor / factor.max())


def test_supervised_scalers_match_their_formulas():
    inside, outside = np.array([2, 1, 0, 1]), np.array([0, 1, 2, 2])
    ratio = np.log((inside + 1) / (inside + 1).sum()) - np.log((outside + 1) / (outside + 1).sum())
    assert scale_counts("nb_ratio") == to_approx(COUNTS * abs(ratio))
    delta = np.log((3 - outside + 0.5) * (inside + 0.5) / ((2 - inside + 0.5) * (outside + 0.5)))
    damping = 1.2 * (0.05 + 0.95 * COUNTS.sum(1, keepdims=True) / COUNTS.sum(1).mean())
    assert scale_counts("delta_bm25") == to_approx(2.2 * COUNTS / (damping + COUNTS) * abs(delta))
    assert (
        scale_counts({"type": "chi2", "keep": 1}).any(axis=0).argmax()
        == chi2(COUNTS > 0, TARGETS)[0].argmax()
    )
    used = LinearSVC(C=0.3, penalty="l1").fit(COUNTS, TARGETS).coef_[0] != 0
    assert (
        scale_counts({"type": "l1", "c": 0.3}).any(axis=0).tolist() == used.tolist() != [True] * 4
    )


def test_csa_matches_its_formula_and_topics_separate_documents():
    frequencies = COUNTS / COUNTS.sum(1, keepdims=True).clip(1)
    words = np.log2(1 + frequencies).T @ LABELS.members
    words /= words.sum(0)
    assert scale_counts("csa") == to_approx(frequencies @ (words / words.sum(1, keepdims=True)))
    themes = Dense(
        list("wxyz"),
        np.array([[3, 2, 0, 0], [2, 2, 0, 0], [0, 0, 1, 3], [0, 0, 2, 3], [1, 1, 0, 0]], "f4"),
    )
    topics = Scaling(
        name="t", source="b", steps=[configure_step("scaler", {"type": "topics", "count": 2}, "")]
    )
    actual = fit_scaler(topics, themes, LABELS)[1]
    top_topics = actual[:, 2:].argmax(axis=1)
    assert (top_topics == top_topics[0]).tolist() == [True, True, False, False, True]
    assert actual[:, :2].max(axis=1).min() > 0.95


def test_statistics_can_be_queried_extended_and_disabled():
    @textmill.register("tracker", "grand_total", per="collection")
    def sum_values(matrix):
        return float(matrix.sum())

    rows = generate_reviews(60)
    texts = [row["text"] for row in rows]
    settings = {
        "scale.words.trackers": [
            "count",
            "max",
            "min",
            "mean",
            "deviation",
            "active",
            "grand_total",
        ],
        "scale.sparse.min_count": 1,
    }
    settings |= {
        "scale.characters.trackers": [],
        "scale.themes": {"from": "words", "steps": ["topics", "standardise"]},
    }
    model = textmill.Classifier("fast", settings=settings).fit(
        texts, [row["label"] for row in rows]
    )
    statistics = model.statistics("words", texts)
    counts = np.array([text.split().count("the") for text in texts])
    index = statistics["feature"].index("the")
    actual = [statistics[name][index] for name in ("count", "max", "min", "mean", "deviation")]
    expected = [(counts > 0).sum(), counts.max(), 0, counts.mean(), counts.std()]
    assert actual == pytest.approx(expected)
    assert statistics["grand_total"] == sum(2 * len(text.split()) - 1 for text in texts)
    assert len(statistics["active"]) == 60
    assert list(model.statistics("characters")) == ["feature"]


@pytest.mark.parametrize("step", load_components("scaler"))
def test_a_derived_block_does_not_modify_its_source(train_csv, step):
    def scale_characters(**scale):
        context = make_study_context(train_csv, scale=scale)
        fold = make_fold(context.data, np.arange(300))
        scalings = context.search.candidates[0].inputs
        matrices = {scaling.name: fold.scaled(scaling)[1] for scaling in scalings}
        return matrices["characters"].toarray(), context.data.blocks["characters"].matrix.indices

    expected = scale_characters()
    actual = scale_characters(themes={"from": "characters", "steps": ["log", step]})
    assert all((left == right).all() for left, right in zip(actual, expected, strict=True))


def test_sorting_indices_does_not_corrupt_derived_matrices():
    matrix = build_csr(np.array([1.0, 2.0]), np.array([1, 0]), np.array([0, 2]), 2)
    doubled = replace_stored_values(matrix, matrix.data * 2)
    remapped = remap_columns(matrix, np.array([0, 1]), 2)
    matrix.sort_indices()
    assert doubled.toarray().tolist() == [[4, 2]] and remapped.toarray().tolist() == [[2, 1]]
