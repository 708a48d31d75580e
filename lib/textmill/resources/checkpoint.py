"""A pretrained transformer in PyTorch: loading it, exporting it, and checking the result."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np
from textmill.resources.onnx_graphs import suppress_warnings

MAX_TOKENS = 512
_MAX_RELATIVE_ERROR = 1e-3


class MismatchError(Exception):
    """A converted or split encoder's output differs from the original's."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    paths: list[Path]  # the weights file is first
    checksum: str

    @contextmanager
    def report_failure(self, operation: str) -> Iterator[None]:
        """Raise TextmillError for any failure: each architecture has its own exception types."""
        try:
            with suppress_warnings():
                yield
        except TextmillError, ImportError, MemoryError:
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:300].rstrip(".") or repr(error)
            raise TextmillError(
                f"The encoder '{self.name}' cannot be {operation}: {cause}. Use an encoder of a "
                "supported architecture, such as BERT, RoBERTa, DistilBERT or XLM-R."
            ) from error

    def load_model(self, layer_count: int | None) -> Any:
        """Return the float32 model in evaluation mode, with its first `layer_count` layers."""
        with self.report_failure("loaded"):
            model, missing_weights = self._read_model(layer_count)
            # The pooler is never used, and masked language models are published without one.
            if required := sorted(key for key in missing_weights if not key.startswith("pooler.")):
                raise TextmillError(
                    f"The encoder '{self.name}' lacks {len(required)} of the weights that its "
                    f"config.json requires: {format_list(required, 3)}. Use a complete checkpoint."
                )
            if layer_count:
                _check_truncation(model, self._read_model(None)[0])
        return model

    def _read_model(self, layer_count: int | None) -> tuple[Any, set[str]]:
        import transformers

        transformers.logging.disable_progress_bar()
        directory = self.paths[0].parent
        config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
        config.transformers_weights = self.paths[0].name
        if layer_count:
            if layer_count > config.num_hidden_layers:
                raise TextmillError(
                    f"The encoder '{self.name}' has {config.num_hidden_layers} layers, but the "
                    f"settings need at least {layer_count}. Reduce the block's `layers`, or "
                    "learner.frozen plus learner.depth."
                )
            config.num_hidden_layers = layer_count
        model, loading_info = transformers.AutoModel.from_pretrained(
            directory,
            config=config,
            attn_implementation="eager",
            output_loading_info=True,
            trust_remote_code=False,
        )
        return model.float(), loading_info["missing_keys"]


def _check_truncation(model: Any, full_model: Any) -> None:
    """An architecture may derive a layer's behaviour from the number of layers."""
    import torch

    inputs = build_probe(model, 2, 9)
    with torch.no_grad():
        actual, expected = (
            compared(**inputs, output_hidden_states=True).hidden_states
            for compared in (model, full_model)
        )
    # The last state has passed through the final normalisation, if the architecture has one.
    for actual_states, expected_states in zip(actual[:-1], expected, strict=False):
        check_close(actual_states, expected_states, "truncating its layers")


def get_max_tokens(model: Any) -> int:
    """Return the length of the longest input that `model` is given, special tokens included."""
    position_count = getattr(model.config, "max_position_embeddings", MAX_TOKENS)
    for name, module in model.named_modules():
        # The RoBERTa family numbers its positions from the padding index plus one.
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None):
            position_count -= module.padding_idx + 1
    return min(position_count, MAX_TOKENS)


def build_probe(model: Any, row_count: int, token_count: int) -> dict[str, Any]:
    """Return reproducible random inputs for `model`, as tensors by parameter name."""
    import torch

    generator, shape = np.random.default_rng(token_count), (row_count, token_count)
    inputs = {"input_ids": generator.integers(model.config.vocab_size, size=shape)}
    if getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = generator.integers(2, size=shape)
    return {name: torch.from_numpy(values) for name, values in inputs.items()}


def build_padded_probe(model: Any) -> tuple[dict[str, Any], list[int]]:
    """Return a right-padded batch for `model`, and the unpadded length of each row."""
    lengths = [11, 6, 2]
    inputs = build_probe(model, len(lengths), max(lengths))
    for row, length in enumerate(lengths):
        inputs["input_ids"][row, length:] = getattr(model.config, "pad_token_id", None) or 0
    return inputs, lengths


def get_probe_shapes(max_tokens: int) -> list[tuple[int, int]]:
    """Return the row and token counts of the short, medium and long inputs to check."""
    return [(1, 2), (3, 9), (1, max_tokens // 4 + 1), (1, max_tokens)]


def check_close(actual: Any, expected: Any, operation: str) -> None:
    """Raise MismatchError unless each vector along the last axis equals its expected vector."""
    actual_vectors: Array = np.asarray(actual)
    expected_vectors: Array = np.asarray(expected)
    if actual_vectors.shape != expected_vectors.shape:
        raise MismatchError(
            f"{operation} changes its output's shape from {expected_vectors.shape} to "
            f"{actual_vectors.shape}"
        )
    distances = np.linalg.norm(actual_vectors - expected_vectors, axis=-1)
    error = (distances / (np.linalg.norm(expected_vectors, axis=-1) + 1e-9)).max()
    if not error <= _MAX_RELATIVE_ERROR:  # also true of NaN
        raise MismatchError(
            f"{operation} changes its output of shape {expected_vectors.shape} by a relative "
            f"error of {error:.2g}, and the limit is {_MAX_RELATIVE_ERROR}"
        )


def export_graph(module: Any, forward: Callable[..., Any], example: dict[str, Any]) -> bytes:
    """Return the ONNX graph of `forward`, a function of `module`, for any row and token count.

    Tracing records only the branches that `example` takes. Pass the longest input, since a short
    one skips the mask of sliding-window attention."""
    import torch

    def call_forward(self: Any, *inputs: Any) -> Any:
        return forward(**dict(zip(example, inputs, strict=True)))

    wrapper, graph = type("Traced", (torch.nn.Module,), {"forward": call_forward})(), io.BytesIO()
    wrapper.model = module
    axes = {name: {0: "batch", 1: "token"} for name in example}
    with torch.no_grad():
        torch.onnx.export(
            wrapper.eval(),
            tuple(example.values()),
            graph,
            input_names=list(axes),
            dynamic_axes=axes,
            dynamo=False,
        )
    return graph.getvalue()
