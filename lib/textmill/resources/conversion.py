"""Encoders without ONNX weights: converted once with PyTorch, checked, and cached."""

import json
from pathlib import Path
from typing import Any

import xxhash

from textmill.components.fingerprint import compute_digest
from textmill.core.archive import State, read_archive, write_archive
from textmill.core.errors import make_missing_extra_error
from textmill.core.files import get_cache_directory, make_private_directory, write_file
from textmill.resources.checkpoint import (
    Checkpoint,
    build_padded_probe,
    build_probe,
    check_close,
    export_graph,
    get_max_tokens,
    get_probe_shapes,
)
from textmill.resources.encoder_files import CONFIG_FILE
from textmill.resources.onnx_graphs import (
    open_session,
    quantise_graph,
    quantise_if_accurate,
    run_encoder,
)
from textmill.resources.weight_stripping import restore_weights, strip_weights

# Increase it when a cached conversion may be wrong. Version 1 was not checked.
_CONVERSION_VERSION = 2


def load_stripped_graph(
    checkpoint: Checkpoint, layer_count: int | None, intermediate: bool = False
) -> State:
    """Return the graph of the first `layer_count` layers, without its pretrained weights.

    With `intermediate`, its output is the next layer's input, so it omits any final
    normalisation. Only a cache miss needs PyTorch."""
    key = compute_digest(checkpoint.checksum, layer_count, intermediate, _CONVERSION_VERSION)
    path = get_cache_directory("downloads") / f"encoder-{key}.skeleton"
    if not path.is_file():
        try:
            stripped_graph = _convert_encoder(checkpoint, layer_count, intermediate)
        except ImportError:
            raise make_missing_extra_error("An encoder without ONNX weights", "convert") from None
        make_private_directory(path.parent)
        write_archive(path, stripped_graph)
    return read_archive(path)


def _convert_encoder(checkpoint: Checkpoint, layer_count: int | None, intermediate: bool) -> State:
    import torch

    # The export drops the extra layer, since the output does not depend on it.
    model = checkpoint.load_model(layer_count + 1 if layer_count and intermediate else layer_count)

    def compute_states(**inputs: Any) -> Any:
        if intermediate:
            return model(**inputs, output_hidden_states=True).hidden_states[layer_count]
        return model(**inputs).last_hidden_state

    with checkpoint.report_failure("converted to ONNX"), torch.no_grad():
        max_tokens = get_max_tokens(model)
        example = build_probe(model, 1, max_tokens)
        stripped_graph = strip_weights(
            export_graph(model, compute_states, example), checkpoint.paths
        )
        session = open_session(restore_weights(stripped_graph, checkpoint.paths))
        probes = [build_probe(model, *shape) for shape in get_probe_shapes(max_tokens)]
        # The graph takes no mask, but some architectures derive positions from padding tokens.
        for inputs in (*probes, build_padded_probe(model)[0]):
            actual = run_encoder(session, **{name: ids.numpy() for name, ids in inputs.items()})
            check_close(actual, compute_states(**inputs), "conversion")
    return stripped_graph | {"max_tokens": max_tokens, "float_fallback": True}


def compute_graph_key(checkpoint: Checkpoint, stripped_graph: State) -> str:
    """Return a hash of a stripped graph and of the weights that complete it."""
    return compute_digest(checkpoint.checksum, xxhash.xxh3_128_hexdigest(stripped_graph["graph"]))


def build_runnable_graph(
    checkpoint: Checkpoint, stripped_graph: State, float_fallback: bool, reduce_range: bool = True
) -> Path:
    """Return the path of the cached graph with its weights restored and quantised. With
    `float_fallback` they stay in float32 if quantisation is inaccurate."""
    key = compute_digest(
        compute_graph_key(checkpoint, stripped_graph), float_fallback, reduce_range
    )
    path = get_cache_directory("downloads") / f"encoder-{key}.onnx"
    if not path.is_file():
        graph = restore_weights(stripped_graph, checkpoint.paths)
        if float_fallback:
            config = json.loads(checkpoint.paths[0].with_name(CONFIG_FILE).read_bytes())
            graph = quantise_if_accurate(graph, config["vocab_size"], reduce_range)
        else:
            graph = quantise_graph(graph, reduce_range)
        make_private_directory(path.parent)
        write_file(path, graph)
    return path
