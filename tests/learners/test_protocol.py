"""The learner protocol: a learner's inputs, and the contract of every built-in learner."""

import numpy as np
import pytest
import textmill
from support import generate_reviews, make_run, write_csv
from textmill.components.registry import load_components
from textmill.corpus.corpus import Corpus
from textmill.inference.predictor import Inputs
from textmill.training.graph import DIVIDE, TRAINING

ROWS = generate_reviews(200)
TEXTS, LABELS = (
    [f"{row['text']} {index}" for index, row in enumerate(ROWS)],
    [row["label"] for row in ROWS],
)
MEMBERS = {
    "cascade": {"first": "fast", "second": "fast"},
    "coarsen": {"fine": "fast"},
    "ensemble": {"a": "fast"},
}


# test_tuned.py checks `tuned`, with an encoder that needs no download.
@pytest.mark.parametrize("name", [name for name in load_components("learner") if name != "tuned"])
def test_every_learner_is_deterministic_reloadable_and_batch_independent(name):
    recipes = {"rules": "rules", "propagation": "propagation", "naive_bayes": "naive-bayes"}
    recipe = recipes.get(name, "fast")
    settings = {"learner": {"type": name, "members": MEMBERS.get(name)}, "run.store": False}
    labels = [[label] for label in LABELS] if name == "powerset" else LABELS
    first, second = (
        textmill.Classifier(recipe, settings=settings).fit(TEXTS, labels) for _ in "12"
    )
    first.save("m.textmill")
    batch = first.predict_proba(TEXTS[:9])
    assert (second.predict_proba(TEXTS[:9]) == batch).all()
    assert (textmill.load("m.textmill").predict_proba(TEXTS[:9]) == batch).all()
    assert first.predict_proba(TEXTS[3:4])[0] == pytest.approx(batch[3], abs=1e-6)
    assert first.score(TEXTS, labels) > 0.75


class WordOverlapPredictor(textmill.Predictor):
    def __init__(self, words):
        self.words = words

    def scores(self, inputs):
        vocabularies = [set(words) for words in self.words]
        return np.array(
            [
                [len(vocabulary & set(text.split())) for vocabulary in vocabularies]
                for text in inputs.texts()
            ],
            float,
        )

    def state(self):
        return {"words": self.words}


def register_text_learner(folds, **traits):
    @textmill.register("learner", "cues", blocks=False, **traits)
    class WordOverlapMethod(textmill.Method):
        def fit(self, fold):
            folds.append(fold)
            words = [set() for _ in fold.task.classes]
            for text, target in fold.progress(
                zip(fold.inputs.texts(), fold.targets, strict=True), "Reading"
            ):
                words[target] |= set(text.split())
            return WordOverlapPredictor([sorted(vocabulary) for vocabulary in words])

        def load(self, state):
            return WordOverlapPredictor(state["words"])


def train_on_texts():
    write_csv(
        "t.csv", [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
    )
    run = make_run("t.csv", {"learner": {"type": "cues"}}, run={"workers": 1})
    return run.get_output(DIVIDE), run.get_output(TRAINING)


def test_training_validation_and_test_rows_of_a_fold_are_disjoint():
    register_text_learner(folds := [], texts=True, validation=True)
    dataset, result = train_on_texts()
    test_texts = {TEXTS[row] for row in dataset.test_sets["test"]}
    final_fold, *scoring_folds = folds
    for fold in scoring_folds:
        training_texts, validation_texts = (
            set(fold.everything.inputs.texts()),
            set(fold.validation.inputs.texts()),
        )
        assert (
            validation_texts
            and not training_texts & validation_texts
            and not (training_texts | validation_texts) & test_texts
        )
        assert len(fold.weights) == len(fold.targets) == len(fold.inputs) == len(training_texts)
    assert len(final_fold.inputs) + len(final_fold.validation.inputs) == len(TEXTS)
    assert result.model.scores(Corpus.from_columns({"text0": [TEXTS[1]]})).argmax() == 0


@pytest.mark.parametrize(
    ("cost", "validation", "fit_count"), [(1, "cv", 7), (400, "cv", 5), (1000, "dev", 2)]
)
def test_learner_cost_determines_the_fold_count(cost, validation, fit_count):
    register_text_learner(folds := [], texts=True, cost=cost)
    assert train_on_texts()[1].validation_name == validation and len(folds) == fit_count


def test_text_access_requires_its_trait_and_unknown_traits_are_rejected():
    register_text_learner([])
    with pytest.raises(textmill.TextmillError, match="texts=True"):
        train_on_texts()
    with pytest.raises(textmill.TextmillError, match="unknown key 'txts'. Did you mean 'texts'"):
        register_text_learner([], txts=True)


def test_inputs_preserve_the_order_of_a_full_length_index():
    blocks = {"b": textmill.Dense(["x"], np.arange(3.0)[:, None])}
    inputs = Inputs(blocks, Corpus.from_columns({"text0": ["a", "b", "c"]}), np.array([2, 0, 0]))
    assert inputs.raw("b").values.ravel().tolist() == [2, 0, 0]
    assert inputs.texts() == ["c", "a", "a"]
