"""Backward compatibility with the files of earlier releases, written by create_archive.py."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import textmill
from support import ROOT, ingest_corpus, read_json
from textmill.components.registry import MODULES_BY_KIND, Step, find_instances, load_components
from textmill.corpus.corpus import TRAIN

ARCHIVES = {name: ROOT / f"tests/released/{name}.zip" for name in ("0.1.0", "format-2")}
EXPECTED = {
    name: json.loads(zipfile.Path(path, "expected.json").read_text())
    for name, path in ARCHIVES.items()
}
MODELS = [(release, name) for release in EXPECTED for name in EXPECTED[release]["models"]]
# 8-bit matrix products round differently from one processor to the next.
QUANTISED_MODELS = {"converted_encoder", "hub_encoder", "tuned", "tuned_pairs", "tuned_spans"}
# Their models embed a third party's spaCy pipeline of 12 MB.
SPACY_COMPONENTS = {"dependency", "dependencies"}


def assert_same_predictions(model, release, name):
    probes, expected = EXPECTED[release]["probes"], EXPECTED[release]["models"][name]
    tolerance = 0.02 if name in QUANTISED_MODELS else 1e-5
    actual = model.predict_proba(probes)
    assert actual == pytest.approx(np.array(expected["probabilities"]), abs=tolerance)
    if name == "regression":
        assert model.predict(probes) == pytest.approx(expected["answers"], abs=1e-4)
    else:
        assert model.predict(probes).tolist() == expected["answers"]
    if "review_reasons" in expected and name not in QUANTISED_MODELS:
        assert model.review(probes)["review_reason"].to_list() == expected["review_reasons"]


@pytest.mark.parametrize(("release", "name"), MODELS)
def test_a_released_model_reproduces_its_predictions(release, name):
    if name in QUANTISED_MODELS:
        pytest.importorskip("onnxruntime", reason="needs the extra `encoder`")
    shutil.unpack_archive(ARCHIVES[release])
    assert_same_predictions(textmill.load(f"{name}.textmill", ["plugin.py"]), release, name)


@pytest.mark.parametrize("name", ["logistic", "multilabel", "regression"])
def test_a_pickled_classifier_reproduces_its_predictions(name):
    shutil.unpack_archive(ARCHIVES["format-2"])
    assert_same_predictions(pickle.loads(Path(f"{name}.pickle").read_bytes()), "format-2", name)
    assert_same_predictions(joblib.load(f"{name}.joblib"), "format-2", name)


def test_a_classifier_that_was_pickled_unfitted_can_be_fitted():
    shutil.unpack_archive(ARCHIVES["format-2"])
    model = pickle.loads(Path("unfitted.pickle").read_bytes())
    model.fit({"text": ["love it", "so good", "awful", "hate it"]}, [1, 1, 0, 0])
    assert model.recipe == "fast"
    assert model.predict({"text": ["love, good"]}).tolist() == [1]


def test_the_archives_cover_every_component_that_a_model_can_hold():
    shutil.unpack_archive(ARCHIVES["format-2"])
    used = set()
    for name in EXPECTED["format-2"]["models"]:
        model = textmill.load(f"{name}.textmill", ["plugin.py"]).model_
        steps = find_instances([model.plan, model.learner, model.task_step], Step)
        used |= {(step.kind, step.name) for step in steps}
    kinds = set(MODULES_BY_KIND) - {"reader", "measure", "strategy"}
    missing = {name for kind in kinds for name in load_components(kind) if (kind, name) not in used}
    assert missing == SPACY_COMPONENTS


@pytest.mark.parametrize(
    ("source", "dataset"),
    [
        ("journal", {"train": ["pool.csv"], "classes": "classes.csv"}),
        ("sheet", {"train": ["pool.csv", "sheet.csv"], "classes": "classes.csv"}),
        ("fixes", {"train": ["labelled.csv"], "fixes": "fixes.csv"}),
    ],
)
def test_stored_labels_are_read_in_full(source, dataset):
    shutil.unpack_archive(ARCHIVES["format-2"])
    corpus = ingest_corpus(dataset)
    rows = corpus.find_split_rows(TRAIN)
    training_corpus = corpus.take(rows[~corpus.is_class_name[rows]])
    pairs = zip(training_corpus.join_texts(), training_corpus["label"], strict=True)
    actual = {text: label for text, label in pairs if label is not None}
    assert actual == EXPECTED["format-2"]["labels"][source]


def test_a_selected_recipe_and_an_induced_lexicon_still_train(cli):
    shutil.unpack_archive(ARCHIVES["format-2"])
    lexicon_options = ["-S", "features.lexicon.source=induced.tsv"]
    cli("train", "tickets.csv", "--recipe", "selected.yaml", *lexicon_options, "--out", "model")
    assert textmill.load("model").predict(["the lamp is wonderful"]).tolist() == ["positive"]
    lexicon = textmill.load_lexicon("induced.tsv")
    (document,) = textmill.documents_of(["wonderful"])
    assert document.score(lexicon) > 0


def test_the_default_model_of_format_1_reproduces_its_predictions():
    expected = read_json(ROOT / "tests/released/format-1.json")
    actual = textmill.load(ROOT / "tests/released/format-1.textmill").predict_proba(list(expected))
    assert actual.tolist() == [pytest.approx(row, abs=1e-5) for row in expected.values()]


def test_a_model_of_format_1_keeps_its_thresholds_and_has_no_novelty_flags():
    model = textmill.load(ROOT / "tests/released/format-1.textmill")
    assert "needs_review" not in model.review(["", "ça va"]).columns
    model.model_.precision = 0.8
    assert model.model_.get_thresholds().min_probabilities == pytest.approx(0.3900511)
