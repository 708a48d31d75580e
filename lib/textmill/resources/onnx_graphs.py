"""Running and quantising ONNX graphs. Nothing here needs PyTorch."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textmill.core.errors import make_missing_extra_error
from textmill.core.lazy import Array, np

_MIN_CORRELATION = 0.8
_MAX_PROBE_TOKEN_ID = 2000


@contextmanager
def suppress_warnings() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def open_session(graph: Path | bytes, prevent_saturation: bool = False) -> Any:
    """Return a single-threaded CPU session. Weights that use all 8 bits need
    `prevent_saturation` on x86 without VNNI."""
    try:
        import onnxruntime
    except ImportError:
        raise make_missing_extra_error("An encoder", "encoder") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one thread per text scales better
    if prevent_saturation:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def run_encoder(
    session: Any, input_ids: Array, token_type_ids: Array | None = None, output: str | None = None
) -> Array:
    """Return the named `output`, or else the first, for a batch without padding."""
    attention_mask = np.ones_like(input_ids)
    available = {
        "input_ids": input_ids,
        "attention_mask": attention_mask,
        "token_type_ids": np.zeros_like(input_ids) if token_type_ids is None else token_type_ids,
        "position_ids": attention_mask.cumsum(axis=1) - 1,
    }
    inputs = {entry.name: available[entry.name] for entry in session.get_inputs()}
    return session.run([output] if output else None, inputs)[0]


def quantise_graph(graph: bytes, reduce_range: bool = True) -> bytes:
    """Return `graph` with 8-bit matrix products. `reduce_range` limits the weights to 7 bits, so
    that no processor's accumulator saturates."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as directory, suppress_warnings():
        input_path, output_path = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
        input_path.write_bytes(graph)
        quantize_dynamic(
            input_path,
            output_path,
            ["MatMul"],
            per_channel=True,
            reduce_range=reduce_range,
            weight_type=QuantType.QInt8,
        )
        return output_path.read_bytes()


def quantise_if_accurate(graph: bytes, vocabulary_size: int, reduce_range: bool) -> bytes:
    """Return the quantised encoder if its vectors correlate with those of `graph`, else `graph`."""
    quantised_graph = quantise_graph(graph, reduce_range)
    max_id = min(vocabulary_size, _MAX_PROBE_TOKEN_ID)
    batches = np.random.default_rng(0).integers(max_id // 20, max_id, (16, 1, 20))
    expected, actual = (_compute_centred_vectors(g, batches) for g in (graph, quantised_graph))
    return quantised_graph if np.corrcoef(expected, actual)[0, 1] >= _MIN_CORRELATION else graph


def _compute_centred_vectors(graph: bytes, batches: Array) -> Array:
    session = open_session(graph)
    vectors = np.array([run_encoder(session, input_ids).mean(axis=1) for input_ids in batches])
    return (vectors - vectors.mean(axis=0)).ravel()
