"""Removing pretrained weights from an ONNX graph, and restoring them without PyTorch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import xxhash

from textmill.core.archive import State
from textmill.core.errors import make_missing_extra_error
from textmill.core.lazy import Array, np

_MIN_STRIPPED_BYTES = 10_000


def _iter_tensors(paths: Sequence[Path]) -> Iterator[tuple[str, Array]]:
    """Yield the name and float32 value of each F16 or F32 tensor in the safetensors files."""
    from safetensors import safe_open

    for path in paths:
        if path.suffix != ".safetensors":
            continue
        with safe_open(path, "numpy") as file:
            for name in file.keys():  # noqa: SIM118
                if file.get_slice(name).get_dtype() in ("F16", "F32"):
                    yield name, file.get_tensor(name).astype(np.float32, copy=False)


def strip_weights(graph: bytes, weight_paths: Sequence[Path]) -> State:
    """Return `graph` without the large tensors that are in `weight_paths`.

    Tensors are matched by value, because the export renames and may transpose them. The "places"
    entry maps each tensor's name to its [initializer name, is transposed] pairs.
    """
    import onnx

    model = onnx.load_from_string(graph)
    initializers_by_hash = {
        xxhash.xxh3_128_digest(initializer.raw_data): initializer
        for initializer in model.graph.initializer
        if len(initializer.raw_data) >= _MIN_STRIPPED_BYTES
    }
    targets_by_tensor: dict[str, Any] = {}
    for name, tensor in _iter_tensors(weight_paths):
        for is_transposed, values in ((False, tensor), (True, tensor.T)):
            value_hash = xxhash.xxh3_128_digest(values.tobytes())
            if initializer := initializers_by_hash.pop(value_hash, None):
                initializer.ClearField("raw_data")
                targets_by_tensor.setdefault(name, []).append([initializer.name, is_transposed])
    graph_bytes = np.frombuffer(model.SerializeToString(), np.uint8)
    return {"graph": graph_bytes, "places": targets_by_tensor}


def restore_weights(stripped_graph: State, weight_paths: Sequence[Path]) -> bytes:
    """Return the complete ONNX graph for a result of `strip_weights`."""
    try:
        import onnx
    except ImportError:
        raise make_missing_extra_error("This model", "encoder") from None
    model = onnx.load_from_string(stripped_graph["graph"].tobytes())
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    for name, tensor in _iter_tensors(weight_paths):
        for initializer_name, is_transposed in stripped_graph["places"].get(name, ()):
            values = tensor.T if is_transposed else tensor
            initializers[initializer_name].raw_data = values.tobytes()
    return bytes(model.SerializeToString())
