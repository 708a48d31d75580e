import random
from pathlib import Path

import numpy as np
import pytest
import textmill
from scipy import sparse
from support import CUES, generate_reviews, generate_sentence, parse_csv, read_json, write_csv
from textmill.learners.linear.blending import Blend
from textmill.learners.propagation import run_adsorption
from textmill.training.distant import label_by_cues

ROWS = generate_reviews(240, noise=0)
TEXTS, LABELS = [row["text"] for row in ROWS], [row["label"] for row in ROWS]
NEW_TEXTS = ["love this lamp", "awful parcel", "tuesday schedule"]


def save_and_reload(model):
    model.save("m.textmill")
    reloaded = textmill.load("m.textmill")
    assert (reloaded.predict_proba(NEW_TEXTS) == model.predict_proba(NEW_TEXTS)).all()
    return reloaded


def test_rules_need_no_data(cli, train_csv):
    cli("train", "--recipe", "rules", "--out", "m")
    Path("new.txt").write_text("good\nnot good\na chair\n")
    assert [row["prediction"] for row in parse_csv(cli("predict", "m", "new.txt").out)] == [
        "positive",
        "negative",
        "neutral",
    ]
    cli("evaluate", "m", train_csv, "--out", "scores.json")
    assert read_json("scores.json")["test"]["accuracy"] > 0.85


def predict_by_rules(texts, matches, **learner):
    recipe = {
        "features": {"matches": {"type": "rule_matches", **matches}},
        "learner": {"type": "rules", **learner},
    }
    return textmill.Classifier(recipe).fit([]).predict(texts).tolist()


def test_rules_support_order_weights_merged_lexicons_and_a_ratio():
    rules = [
        {"label": "praise", "words": ["bad ass", "wick*"]},
        {"label": "blame", "words": ["bad"], "pattern": r"\d/10", "weight": 2},
    ]
    assert predict_by_rules(
        ["Bad ass", "wicked", "2/10", "hm"], {"rules": rules}, default="none"
    ) == [
        "blame",
        "praise",
        "blame",
        "none",
    ]
    assert predict_by_rules(["bad ass", "bad"], {"rules": rules, "ordered": True}) == [
        "praise",
        "blame",
    ]
    Path("a.tsv").write_text("up\t1\ndown\t-1\n")
    Path("b.tsv").write_text("up\t1\nhigh\t1\n")
    texts = ["up down", "up high down", "up up up down"]
    assert predict_by_rules(texts, {"lexicons": ["a.tsv", "b.tsv"]}, tie="mixed") == [
        "mixed",
        "positive",
        "positive",
    ]
    assert predict_by_rules(texts, {"lexicons": ["a.tsv", "b.tsv"]}, tie="mixed", ratio=2.5) == [
        "mixed",
        "mixed",
        "positive",
    ]


@pytest.mark.parametrize("recipe", ["cascade", "ensemble"])
def test_composite_models_reload_and_explain(recipe):
    members = {"first": "fast", "second": "naive-bayes"} if recipe == "cascade" else {"svm": "fast"}
    model = save_and_reload(
        textmill.Classifier(recipe, settings={"learner.members": members}).fit(TEXTS, LABELS)
    )
    assert model.predict(NEW_TEXTS).tolist() == ["positive", "negative", "neutral"]
    assert model.explain("the awful box").features[0].feature == "awful"


def test_a_single_member_ensemble_predicts_like_its_member():
    recipe = {
        "learner": {"type": "ensemble", "members": {"only": "naive-bayes"}, "decision": "plain"}
    }
    texts = [row["text"] + " love" for row in generate_reviews(50, seed=5)]
    actual = textmill.Classifier(recipe).fit(TEXTS, LABELS).predict(texts)
    expected = textmill.Classifier("naive-bayes").fit(TEXTS, LABELS).predict(texts)
    assert actual.tolist() == expected.tolist()


def test_coarsen_falls_back_to_the_next_most_probable_label():
    learner = {
        "type": "coarsen",
        "map": {"positive": "up", "negative": "down", "neutral": []},
        "members": {"fine": "fast"},
        "decision": "plain",
    }
    model = save_and_reload(textmill.Classifier({"learner": learner}).fit(TEXTS, LABELS))
    assert model.predict(["aisle metres tuesday love", "aisle metres tuesday hate"]).tolist() == [
        "up",
        "down",
    ]


def test_distant_supervision_labels_texts_and_removes_the_cues(cli):
    texts = ["sun :) :D", "rain:(", "both :) :(", "none"]
    assert label_by_cues(texts, "emoticons") == (
        ["positive", "negative", None, None],
        ["sun", "rain", "both", "none"],
    )
    assert label_by_cues(["so #JOY now"], {"glad": ["#joy"]}) == (["glad"], ["so now"])
    Path("raw.txt").write_text(
        "".join(f"{text} {[':)', ':('][index % 2]}\n" for index, text in enumerate(TEXTS))
    )
    cli("train", "raw.txt", "--recipe", "fast", "-S", "labels.distant=emoticons", "--out", "m")
    # The label depends only on the removed cue.
    assert read_json("m/metrics.json")["cv"]["accuracy"] < 0.65


def test_distant_supervision_adapts_to_unlabelled_texts_of_another_domain():
    generator = random.Random(0)
    cued_texts = [f"{generate_sentence(generator, 'news link')} :)" for _ in range(200)]
    cued_texts += [
        f"{generate_sentence(generator, generator.choice(CUES['negative']))} :(" for _ in range(200)
    ]
    labels = ["negative", "positive"] * 100
    news = [
        generate_sentence(generator, "news link", "senate", generator.choice(CUES[y]))
        for y in labels
    ]
    baseline, adapted = (
        textmill.Classifier("fast", settings={"labels.distant": "emoticons"}).fit(texts)
        for texts in (cued_texts, cued_texts + news)
    )
    assert baseline.score(news, labels) < 0.8 and adapted.score(news, labels) > 0.95
    assert len(adapted.model_.training_texts) == len(baseline.model_.training_texts)


def test_adsorption_solves_its_linear_system():
    edges = np.array(
        [[0, 1, 2, 0, 0], [1, 0, 1, 1, 0], [2, 1, 0, 0, 1], [0, 1, 0, 0, 3], [0, 0, 1, 3, 0]], float
    )
    seeds = np.array([[1, 0], [0, 0], [0, 0], [0, 0], [0, 1]], float)
    transitions = edges / edges.sum(axis=1, keepdims=True)
    entropy = -(transitions * np.log(np.where(transitions > 0, transitions, 1))).sum(axis=1)
    c = np.log(2) / np.log(2 + np.exp(entropy))
    d = (1 - c) * np.sqrt(entropy) * seeds.any(axis=1)
    continue_probability, inject_probability = c / np.maximum(c + d, 1), d / np.maximum(c + d, 1)
    coupling = continue_probability[:, None] * edges + (continue_probability[:, None] * edges).T
    system = (
        np.diag(inject_probability)
        + 0.1 * (np.diag(coupling.sum(axis=1)) - coupling)
        + 0.01 * np.eye(5)
    )
    assert run_adsorption(sparse.csr_matrix(edges), seeds, 0.1, 0.01, 500)[0] == pytest.approx(
        np.linalg.solve(system, inject_probability[:, None] * seeds)
    )


def test_propagation_reaches_words_through_texts_authors_followers_and_a_model():
    texts = [f"{pair} {index}" for index in range(5) for pair in ("love zorp", "hate blick")]
    texts += ["zorp wug", "blick fep"] * 3
    model = save_and_reload(textmill.Classifier("propagation").fit(texts))
    assert model.predict(["wug", "fep"]).tolist() == ["positive", "negative"]

    Path("follows.csv").write_text("cy,Ann\ndi,bo\n")
    frame = {
        "text": ["love", "love", "hate", "hate", "x", "x", "y", "y"],
        "author": np.repeat(["ann", "bo", "cy", "di"], 2),
    }
    social = textmill.Classifier(
        "propagation", features=["author"], settings={"learner.followers": "follows.csv"}
    ).fit(frame)
    assert social.predict({"text": ["", ""], "author": ["cy", "di"]}).tolist() == [
        "positive",
        "negative",
    ]

    textmill.Classifier("fast").fit(
        ["zorp a", "zorp b", "blick a", "blick b"], ["in", "in", "out", "out"]
    ).save("seed.textmill")
    settings = {
        "features.matches": False,
        "learner.lexicons": [],
        "features.model_scores.source": "seed.textmill",
    }
    seeded = textmill.Classifier("propagation", settings=settings).fit(texts)
    seeded.save("m.textmill")
    Path("seed.textmill").unlink()
    assert textmill.load("m.textmill").predict(["wug", "fep"]).tolist() == ["in", "out"]


def test_a_few_gold_labels_propagate_to_unlabelled_rows(cli):
    rows = [
        {"text": f"{words} n{index}", "label": label if index == 0 else ""}
        for index in range(6)
        for words, label in (("red apple", "fruit"), ("blue car", "motor"))
    ]
    write_csv(
        "t.csv", rows + [{"text": text, "label": ""} for text in ["apple pie", "car wheel"] * 2]
    )
    cli(
        "train",
        "t.csv",
        "--recipe",
        "propagation",
        "-S",
        "features.matches=false",
        "-S",
        "learner.lexicons=[]",
        "--out",
        "m",
    )
    assert textmill.load("m").predict(["pie", "wheel"]).tolist() == ["fruit", "motor"]


def test_the_intercept_cannot_get_a_large_weight_from_a_few_folds():
    generator = np.random.default_rng(0)
    fold_signs = np.repeat([-1.0, 0.0, 1.0], 400)
    gold = (generator.random(1200) < 0.5 + 0.3 * fold_signs).astype(int)
    block_scores = (gold - 0.5) * 0.4 + generator.normal(0, 0.4, 1200)
    second_class_terms = np.column_stack([0.05 * fold_signs, block_scores])
    terms = np.stack([-second_class_terms, second_class_terms], axis=2).astype(np.float32)
    intercept_weight, block_weight = Blend.fit(terms, gold, 1, None).weights
    assert intercept_weight == pytest.approx(2) and block_weight > 0.3
