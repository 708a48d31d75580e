"""Conversion to ONNX, checked against transformers on tiny encoders with random weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import textmill
from textmill.core.archive import write_archive
from textmill.core.files import get_cache_directory
from textmill.resources import checkpoint, conversion
from textmill.resources.encoder import Encoder
from textmill.resources.loader import ResourceLoader
from textmill.resources.onnx_graphs import open_session, run_encoder
from textmill.resources.weight_stripping import restore_weights
from tiny_encoders import ARCHITECTURES, WORDS, write_encoder

pytestmark = pytest.mark.extended


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    pytest.importorskip("transformers", reason="needs the extra `convert`")
    monkeypatch.setenv("TEXTMILL_CACHE", str(tmp_path / "cache"))


def load_encoder(name="encoder"):
    return ResourceLoader().load(Encoder, name)


def embed_texts(texts, name="encoder", layers=None):
    return load_encoder(name).encode_texts(texts, layers, 510, 1, None)


def compute_states(model, input_ids):
    import torch

    return model(torch.tensor(input_ids)).last_hidden_state.detach().numpy()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_converted_encoder_matches_pytorch_at_any_length(architecture):
    model, source = write_encoder("encoder", architecture), load_encoder().checkpoint
    stripped_graph = conversion.load_stripped_graph(source, None)
    session = open_session(restore_weights(stripped_graph, source.paths))
    for shape in [(2, 5), (2, 66), (1, 300)]:
        input_ids = np.random.default_rng(0).integers(4, len(WORDS), shape)
        expected = compute_states(model, input_ids)
        assert run_encoder(session, input_ids) == pytest.approx(expected, abs=1e-3)


def test_graph_that_differs_on_long_input_is_rejected_and_not_cached(monkeypatch):
    def export_short_trace(model, forward, example):
        short_example = {name: ids[:, :8] for name, ids in example.items()}
        return checkpoint.export_graph(model, forward, short_example)

    write_encoder("encoder", "modernbert")
    monkeypatch.setattr(conversion, "export_graph", export_short_trace)
    with pytest.raises(textmill.TextmillError, match=r"cannot be converted.*\(1, 129, 32\)"):
        embed_texts(["love"])
    assert not list(get_cache_directory("downloads").glob("encoder-*"))


def test_missing_weights_are_rejected_except_the_pooler():
    from safetensors.numpy import load_file, save_file

    def remove_weights(prefix):
        weights = load_file("encoder/model.safetensors")
        remaining = {key: value for key, value in weights.items() if not key.startswith(prefix)}
        assert len(remaining) < len(weights)
        save_file(remaining, "encoder/model.safetensors")

    write_encoder("encoder")
    expected = embed_texts(["love"])
    remove_weights("pooler.")
    assert (embed_texts(["love"]) == expected).all()
    remove_weights("encoder.layer.1.output.dense.weight")
    with pytest.raises(textmill.TextmillError, match="lacks 1 .*layer.1.output.dense.weight"):
        embed_texts(["love"])


@pytest.mark.parametrize(
    ("settings", "layers", "message"),
    [
        ({"model_type": "unheard-of"}, None, "cannot be loaded.*unheard-of"),
        ({"intermediate_size": 64}, None, "cannot be loaded"),
        ({}, 5, "has 4 layers.*at least 5"),
    ],
)
def test_incompatible_config_is_rejected(settings, layers, message):
    write_encoder("encoder")
    path = Path("encoder/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    with pytest.raises(textmill.TextmillError, match=message):
        embed_texts(["love"], layers=layers)


def test_layers_that_change_when_truncated_are_rejected():
    write_encoder("encoder", "albert", num_hidden_layers=6, num_hidden_groups=2)
    with pytest.raises(textmill.TextmillError, match="truncating its layers changes its output"):
        embed_texts(["love"], layers=4)


def test_conversion_uses_the_selected_weights_file():
    write_encoder("encoder")
    write_encoder("other", initializer_range=0.1)
    shutil.copyfile("other/model.safetensors", "encoder/other.safetensors")
    actual = embed_texts(["love"], "encoder:other.safetensors")
    expected = embed_texts(["love"], "other")
    assert (actual == expected).all()


def test_unchecked_conversions_in_the_cache_are_ignored():
    model = write_encoder("encoder")
    stem = get_cache_directory("downloads") / f"encoder-{load_encoder().state['checksum']}-all"
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_archive(Path(f"{stem}.skeleton"), {"graph": np.zeros(8, np.uint8), "places": {}})
    Path(f"{stem}-7.onnx").write_bytes(b"unchecked")
    expected = compute_states(model, [[2, WORDS.index("love"), 3]]).mean(axis=1)
    assert embed_texts(["love"]) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("architecture", "position_count", "word_count"),
    [("bert", 512, 508), ("roberta", 514, 508), ("roberta", 66, 60)],
)
def test_window_and_prefix_fit_the_position_count(architecture, position_count, word_count):
    write_encoder("encoder", architecture, max_position_embeddings=position_count)
    actual = load_encoder().encode_texts(["love " * 600], None, 510, 1, None, prefix="the box")
    assert (actual == embed_texts(["the box " + "love " * word_count])).all()


def test_published_encoder_converts_to_7_bit_weights_and_matches_its_onnx_release():
    import onnx

    texts = ["my card is lost", "what lovely weather"]
    names = ["sentence-transformers/all-MiniLM-L6-v2:model.safetensors", "Xenova/all-MiniLM-L6-v2"]
    try:
        for name in names:
            Encoder.fetch_files(name)
    except textmill.TextmillError as error:
        pytest.skip(str(error))
    actual, expected = (embed_texts(texts, name) for name in names)
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.95

    (path,) = get_cache_directory("downloads").glob("encoder-*.onnx")
    weights = [
        onnx.numpy_helper.to_array(tensor).astype(int)
        for tensor in onnx.load(path).graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8
    ]
    assert weights and max(abs(values).max() for values in weights) <= 64
