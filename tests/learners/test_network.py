"""Splitting an encoder into frozen and trained layers, checked against transformers."""

import numpy as np
import pytest
import textmill
from textmill.inference.predictors.frozen_layers import FrozenLayers
from textmill.inference.predictors.windows import Window
from textmill.resources import onnx_graphs
from textmill.resources.conversion import load_stripped_graph
from textmill.resources.encoder import Encoder
from textmill.resources.loader import ResourceLoader
from textmill.resources.onnx_graphs import open_session, run_encoder
from textmill.resources.weight_stripping import restore_weights
from tiny_encoders import ARCHITECTURES, WORDS, write_encoder

pytestmark = pytest.mark.extended


@pytest.fixture(autouse=True)
def require_transformers():
    pytest.importorskip("transformers", reason="needs the extra `tune`")


def fit_tuned(**settings):
    learner = {"type": "tuned", "encoder": "encoder", "frozen": 2, "depth": 2, "epochs": 1}
    recipe = {"features": {"word_ngrams": {"n": [1]}}, "learner": learner | settings}
    return textmill.Classifier(recipe, settings={"run.workers": 1}).fit(
        ["love " * 99, "hate " * 99], ["good", "bad"]
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_frozen_and_trained_layers_compose_to_the_original(architecture):
    import torch
    from textmill.learners.neural.network import Network

    model = write_encoder("encoder", architecture)
    checkpoint = ResourceLoader().load(Encoder, "encoder").checkpoint
    stripped_graph = load_stripped_graph(checkpoint, 2, intermediate=True)
    input_ids = np.random.default_rng(0).integers(4, len(WORDS), (1, 200))
    states = run_encoder(open_session(restore_weights(stripped_graph, checkpoint.paths)), input_ids)
    expected = model(torch.tensor(input_ids)).last_hidden_state.detach().numpy()

    network = Network(checkpoint, 2, 2, output_count=32)
    network.check_split()
    actual = network.compute_tokens(torch.tensor(states)).detach().numpy()
    assert actual == pytest.approx(expected, abs=1e-3)

    torch.nn.init.eye_(network.head.weight)
    scores = open_session(network.export_quantised()).run(None, {"states": states})[0]
    assert scores == pytest.approx(expected.mean(axis=1), abs=0.15)


def test_a_split_that_repeats_the_embeddings_is_rejected(monkeypatch):
    from textmill.learners.neural import network

    write_encoder("encoder", initializer_range=0.3)
    monkeypatch.setattr(network, "_find_embedding_modules", lambda model: [])
    with pytest.raises(textmill.TextmillError, match="cannot be split.*splitting changes"):
        fit_tuned()


def test_an_encoder_whose_output_depends_on_padding_is_rejected():
    write_encoder("encoder", "convbert")
    with pytest.raises(textmill.TextmillError, match="cannot be split.*padding changes"):
        fit_tuned()


def test_more_layers_than_the_encoder_has_are_rejected():
    write_encoder("encoder")
    with pytest.raises(textmill.TextmillError, match="has 4 layers.*at least 5"):
        fit_tuned(depth=3)


def test_windows_fit_an_encoder_with_few_positions():
    write_encoder("encoder", "distilbert", max_position_embeddings=40)
    assert fit_tuned().predict(["love " * 99, "hate"]).tolist() == ["good", "bad"]


@pytest.mark.parametrize("is_format_2", [False, True])
def test_inaccurate_quantisation_is_skipped_except_in_a_model_trained_on_it(
    monkeypatch, tmp_path, is_format_2
):
    import torch

    monkeypatch.setenv("TEXTMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(onnx_graphs, "_MIN_CORRELATION", 1.1)
    model, encoder = write_encoder("encoder"), ResourceLoader().load(Encoder, "encoder")
    stripped_graph = load_stripped_graph(encoder.checkpoint, 2, intermediate=True)
    if is_format_2:
        stripped_graph = {key: stripped_graph[key] for key in ("graph", "places")}
    window = Window(np.arange(4, 24), np.zeros(20, np.int64))
    (actual,) = FrozenLayers(encoder, stripped_graph).compute_states([window], workers=1)
    outputs = model(torch.tensor(window.ids[None]), output_hidden_states=True)
    error = abs(actual - outputs.hidden_states[2][0].detach().numpy()).max()
    assert (error > 0.005) == is_format_2  # float16 storage alone stays below it
