"""The learner `tuned`, over a tiny encoder with random weights."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import generate_sentence, run_program, write_csv
from textmill.core.files import get_cache_directory
from textmill.core.settings import to_yaml
from textmill.inference.predictors import frozen_layers
from textmill.inference.predictors.frozen_layers import FrozenLayers
from tiny_encoders import write_encoder

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """A recipe whose linear model has only unigrams, and so cannot use word order."""
    pytest.importorskip("transformers", reason="needs the extra `tune`")
    directory = tmp_path_factory.mktemp("encoder")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 3}
    write_encoder(directory, vocab_size=2000, initializer_range=0.02, **sizes)
    learner = {"type": "tuned", "encoder": str(directory), "frozen": 1, "depth": 1, "rate": 3e-3}
    return {
        "features": {"word_ngrams": {"n": [1]}},
        "learner": learner | {"piece": 16, "epochs": 4},
        "run": {"workers": 1},
    }


def generate_order_task(count, seed=0):
    """Return texts and labels. Each text has both cue words, and the first is its label."""
    generator = random.Random(seed)
    labels = [generator.choice(["love", "hate"]) for _ in range(count)]
    other = {"love": "hate", "hate": "love"}
    return [f"{label} {generate_sentence(generator, other[label])}" for label in labels], labels


def fit_model(recipe, X, y, **settings):
    return textmill.Classifier(recipe, settings=settings).fit(X, y)


def test_fine_tuning_learns_word_order_and_predicts_without_pytorch(recipe, cli):
    (texts, labels), (new_texts, new_labels) = generate_order_task(700), generate_order_task(100, 1)
    block = {"encoder": {"source": recipe["learner"]["encoder"], "layers": 2}}
    Path("recipe.yaml").write_text(to_yaml(recipe | {"features": recipe["features"] | block}))
    write_csv("t.csv", [{"text": text, "label": y} for text, y in zip(texts, labels, strict=True)])
    output = cli("train", "t.csv", "--recipe", "recipe.yaml", "--out", "m")
    assert output.err.count("will take about") == 1 and "the one that was scored" in output.out
    model = textmill.load("m")
    assert model.score(new_texts, new_labels) > 0.95
    new_texts[1] *= 200
    batch_scores = model.decision_function(new_texts[:5])
    assert batch_scores == pytest.approx(
        [model.decision_function([text])[0] for text in new_texts[:5]], abs=1e-9
    )
    assert model.explain("love the box hate").features[0].feature in ("love", "hate")

    graph_paths = list(get_cache_directory("downloads").glob("encoder-*"))
    assert graph_paths
    for path in graph_paths:
        path.unlink()
    program = "import sys; sys.modules.update(torch=None, transformers=None); import textmill;"
    program += f"print(textmill.load('m').decision_function([{new_texts[0]!r}])[0])"
    assert float(run_program(sys.executable, "-c", program)) == pytest.approx(
        batch_scores[0], abs=1e-9
    )


def test_states_are_cached_and_a_resumed_run_gives_the_same_model(
    recipe, monkeypatch, capsys, tmp_path
):
    from textmill.learners.neural import training

    texts, labels = generate_order_task(600, 2)
    compute_window, run_step = FrozenLayers._compute_window_states, training.Trainer._run_step
    cache_misses = []

    def record_cache_miss(self, window):
        cache_misses.append(window.key not in self._cached_states)
        return compute_window(self, window)

    monkeypatch.setattr(FrozenLayers, "_compute_window_states", record_cache_miss)
    expected = fit_model(recipe, texts, labels).decision_function(texts[:9])
    cache_misses.clear()
    fit_model(recipe, texts, labels, **{"learner.depth": 2, "learner.epochs": 1})
    assert cache_misses and not any(cache_misses)

    def interrupt_step(self, batch, step, total_steps):
        if step == 25:
            raise KeyboardInterrupt
        run_step(self, batch, step, total_steps)

    monkeypatch.setenv("TEXTMILL_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(frozen_layers, "_MAX_STORE_FRACTION", 1e-6)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "_CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(training.Trainer, "_run_step", interrupt_step)
        fit_model(recipe, texts, labels)
    assert (fit_model(recipe, texts, labels).decision_function(texts[:9]) == expected).all()
    assert "Resuming from step 25" in capsys.readouterr().err and sum(cache_misses) > 2 * len(texts)


def test_the_linear_model_is_saved_if_fine_tuning_brings_no_gain(recipe, capsys):
    generator = random.Random(0)
    labels = [generator.choice(["zq", "xv"]) for _ in range(600)]  # out of the encoder's vocabulary
    model = fit_model(
        recipe,
        [generate_sentence(generator, y) for y in labels],
        labels,
        **{"learner.minutes": 1e-4},
    )
    output = capsys.readouterr().err
    assert "Tuning on 32 texts, with epochs=1" in output and "did not beat" in output
    assert model.model_.learner.step.name == "svm" and model.model_.metadata["rows"] == 600
    assert model.predict(["a zq", "xv b"]).tolist() == ["zq", "xv"]


@pytest.mark.parametrize("shape", ["regression", "multilabel", "pairs", "spans"])
def test_fine_tuning_supports_other_task_shapes(recipe, shape):
    texts, labels = generate_order_task(700, 3)
    X, y, roles, measure = {"text": texts}, labels, {}, "accuracy"
    if shape == "regression":
        y, measure = [100.5 if label == "love" else 80.5 for label in labels], "pearson"
    elif shape == "multilabel":
        y = [[label, "any"] for label in labels]
    elif shape == "pairs":
        X, roles = {"a": ["the box"] * 700, "b": texts}, {"text": ["a", "b"]}
    else:
        X |= {"from": [0] * 700, "to": [4] * 700}
        roles = {"text": "text", "columns": {"start": "from", "end": "to"}}
        recipe = recipe | {"features": {"word_ngrams": {"n": [1], "scope": "text"}}}
    settings = {"task": shape} if shape == "regression" else {}
    weights = 1 + np.arange(600) % 2
    model = textmill.Classifier(recipe, settings=settings, **roles)
    model.fit({name: values[:600] for name, values in X.items()}, y[:600], sample_weight=weights)
    assert (
        model.evaluate({name: values[600:] for name, values in X.items()}, y[600:])[measure] > 0.9
    )


def test_ablation_trains_the_network_once(recipe, capsys):
    recipe = recipe | {"features": recipe["features"] | {"surface": True}}
    table = textmill.ablate(*generate_order_task(600, 4), recipe=recipe)
    assert len(table) > 2 and capsys.readouterr().err.count("will take about") == 1
