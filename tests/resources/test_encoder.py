"""The frozen encoder: windows, pooling, caching, and the pinning of its files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import generate_reviews
from textmill.components.fingerprint import compute_digest
from textmill.core.files import hash_path_content
from textmill.inference.migrations import migrate_state
from textmill.resources.encoder import Encoder
from textmill.resources.loader import ResourceLoader
from textmill.resources.vectors import load_subword_tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
NAME = f"{REPOSITORY}:onnx/model_quantized.onnx"


@pytest.fixture(scope="module", autouse=True)
def encoder_paths():
    try:
        return Encoder.fetch_files(NAME)
    except textmill.TextmillError as error:
        pytest.skip(str(error))


def embed_texts(texts, max_windows=4, name=NAME):
    return ResourceLoader().load(Encoder, name).encode_texts(texts, None, 16, max_windows, None)


def save_local_encoder_model():
    recipe = {"features": {"encoder": {"source": "local"}}}
    textmill.Classifier(recipe).fit(["good", "bad"], [1, 0]).save("m.textmill")


def write_lookup_encoder(tokenizer_path, config_by_file=None):
    """Write an embedding lookup with external weights to `local`, and return its table.

    The graph's first output is the negation of `last_hidden_state`.
    """
    onnx = pytest.importorskip("onnx", reason="the convert extra is not installed")
    from onnx import TensorProto, helper

    table = np.random.default_rng(0).normal(size=(31000, 4)).astype(np.float32)
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["b", "t", 4])
        for name in ("other", "last_hidden_state")
    ]
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"]),
        helper.make_node("Neg", ["last_hidden_state"], ["other"]),
    ]
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["b", "t"])]
    initializers = [onnx.numpy_helper.from_array(table, "table")]
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    Path("local/1_Pooling").mkdir(parents=True)
    onnx.save(model, "local/model.onnx", save_as_external_data=True, location="table.data")
    shutil.copyfile(tokenizer_path, "local/tokenizer.json")
    for file, config in (config_by_file or {}).items():
        Path("local", file).write_text(json.dumps(config))
    return table


def test_vectors_are_batch_independent_and_reflect_semantic_similarity():
    texts = ["my card is lost", "I cannot find my card", "what lovely weather!!!"]
    texts += ["", "word " * 300]
    vectors = embed_texts(texts)
    assert (np.vstack([embed_texts([text]) for text in texts]) == vectors).all()
    similarity = np.corrcoef(vectors)
    assert similarity[0, 1] > 0.6 > similarity[0, 2]


def test_vector_of_a_long_text_is_the_mean_of_its_windows():
    first_window, last_window = "cat " * 16, "bank " * 16
    actual = embed_texts([first_window + "tree " * 40 + last_window], max_windows=2)[0]
    expected = embed_texts([first_window, last_window]).mean(axis=0)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_only_new_rows_are_encoded_and_the_model_pins_the_revision(monkeypatch):
    encoded_texts, original_encode_texts = [], Encoder.encode_texts

    def record_texts(encoder, texts, *arguments):
        encoded_texts.extend(texts)
        return original_encode_texts(encoder, texts, *arguments)

    def fit_model(rows, **settings):
        texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
        return textmill.Classifier("best", settings=settings).fit(texts, labels)

    monkeypatch.setattr(Encoder, "encode_texts", record_texts)
    old_rows, new_rows = generate_reviews(60, seed=31), generate_reviews(6, seed=32)
    fit_model(old_rows)
    encoded_texts.clear()
    model = fit_model(new_rows + old_rows)
    assert sorted(encoded_texts) == sorted(row["text"] for row in new_rows)
    pinned_name = model.model_.resources[f"Encoder:{NAME}"]["name"]
    assert re.fullmatch(f"{REPOSITORY}@[0-9a-f]{{40}}", pinned_name)
    model.save("m.textmill")
    actual = textmill.load("m.textmill").predict_proba(["fine"])
    expected = fit_model(new_rows + old_rows, **{"run.store": False}).predict_proba(["fine"])
    assert (actual == expected).all()


def test_local_encoder_loads_until_its_files_change(encoder_paths):
    weights_path, tokenizer_path, *_ = encoder_paths
    Path("local").mkdir()
    shutil.copyfile(weights_path, "local/model.onnx")
    shutil.copyfile(tokenizer_path, "local/tokenizer.json")
    save_local_encoder_model()
    assert textmill.load("m.textmill").predict(["great"]).tolist() == [1]
    Path("local/tokenizer.json").write_bytes(tokenizer_path.read_bytes() + b" ")
    with pytest.raises(textmill.TextmillError, match="has changed"):
        textmill.load("m.textmill").predict(["great"])


def test_prefix_reduces_the_maximum_window_size():
    encoder = ResourceLoader().load(Encoder, NAME)
    actual = encoder.encode_texts(["word " * 600], None, 510, 1, None, prefix="query :")
    expected = encoder.encode_texts(["query : " + "word " * 508], None, 510, 1, None)
    assert (actual == expected).all()
    with pytest.raises(textmill.TextmillError, match="prefix has 510 tokens"):
        encoder.encode_texts(["word"], None, 510, 1, None, prefix="word " * 510)


@pytest.mark.parametrize("mode", ["cls_token", "mean_tokens", "max_tokens", "lasttoken"])
def test_pooling_prefix_and_output_follow_the_encoder_files(encoder_paths, mode):
    config_by_file = {
        "1_Pooling/config.json": {f"pooling_mode_{mode}": True},
        "config_sentence_transformers.json": {"prompts": {"query": "ask ", "document": "tell "}},
    }
    table = write_lookup_encoder(encoder_paths[1], config_by_file)
    tokenizer = load_subword_tokenizer(encoder_paths[1].read_text())
    states = table[tokenizer.encode("ask lost card").ids[:5]]  # two special tokens, no padding
    expected = {
        "cls_token": states[0],
        "mean_tokens": states.mean(axis=0),
        "max_tokens": states.max(axis=0),
        "lasttoken": states[-1],
    }[mode]
    assert embed_texts(["lost card"], name="local")[0] == pytest.approx(expected, abs=1e-6)


def test_format_1_model_uses_the_first_graph_output(encoder_paths):
    write_lookup_encoder(encoder_paths[1])
    hashes = [hash_path_content(Path("local", name)) for name in ("model.onnx", "tokenizer.json")]
    old_state = {"name": "local", "weights": "model.onnx", "checksum": compute_digest(hashes)}
    migrated = migrate_state({"format": 1, "resources": {"Encoder:local": old_state}})
    encoder = Encoder(migrated["resources"]["Encoder:local"])
    actual = encoder.encode_texts(["lost card"], None, 16, 4, None)
    assert actual == pytest.approx(-embed_texts(["lost card"], name="local"))


def test_external_weights_are_checksummed(encoder_paths):
    write_lookup_encoder(encoder_paths[1])
    save_local_encoder_model()
    Path("local/table.data").write_bytes(Path("local/table.data").read_bytes()[::-1])
    with pytest.raises(textmill.TextmillError, match="has changed"):
        textmill.load("m.textmill").predict(["great"])


def test_hub_error_does_not_fall_back_to_other_weights(monkeypatch):
    import huggingface_hub

    assert Encoder.fetch_files(REPOSITORY)[0].name == "model_quantized.onnx"
    original_download = huggingface_hub.hf_hub_download

    def fail_on_quantised_weights(repository, file, **options):
        if "quantized" in file:
            raise OSError("503")
        return original_download(repository, file, **options)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_on_quantised_weights)
    with pytest.raises(textmill.TextmillError, match="503"):
        Encoder.fetch_files(REPOSITORY)
