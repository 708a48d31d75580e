"""The trainable layers of an encoder, split from the frozen layers below them."""

from functools import partial
from typing import Any

import torch

from textmill.resources.checkpoint import (
    Checkpoint,
    build_padded_probe,
    build_probe,
    check_close,
    export_graph,
    get_max_tokens,
    get_probe_shapes,
)
from textmill.resources.onnx_graphs import open_session, quantise_graph

_SPLITTING = "split into frozen and trained layers"


class _PassThrough(torch.nn.Module):  # type: ignore[misc]
    """Replaces an embedding module, so that the model's own code runs the trained layers."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return _find_states(*args, *kwargs.values())


def _find_states(*arguments: Any) -> Any:
    """Return the first argument of shape (rows, tokens, dimensions), or None."""
    return next((value for value in arguments if getattr(value, "ndim", 0) == 3), None)


def _find_embedding_modules(model: Any) -> list[str]:
    """Return the names of the modules that turn token ids into the first layer's input.

    Architectures name them differently, so this follows that tensor back through a forward pass."""
    calls: list[tuple[str, Any, Any]] = []

    def record_call(name: str, _: Any, args: Any, kwargs: Any, output: Any) -> None:
        calls.append((name, _find_states(*args, *kwargs.values()), output))

    hooks = [
        module.register_forward_hook(partial(record_call, name), with_kwargs=True)
        for name, module in model.named_modules()
    ]
    states = model(**build_probe(model, 1, 2), output_hidden_states=True).hidden_states[0]
    for hook in hooks:
        hook.remove()
    names = []
    for name, module_input, output in reversed(calls):  # a parent precedes its children
        if output is states and module_input is not states:
            names.append(name)
            states = module_input
            if states is None:
                break
    return names


def _remove_frozen_layers(model: Any, frozen_count: int) -> None:
    for name in _find_embedding_modules(model):
        model.set_submodule(name, _PassThrough())
    model.pooler, config = None, model.config
    # ALBERT has no such list: it applies one layer `num_hidden_layers` times.
    for module in model.modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == config.num_hidden_layers:
            del module[:frozen_count]
            break
    config.num_hidden_layers -= frozen_count
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[frozen_count:]


class Network(torch.nn.Module):  # type: ignore[misc]
    """The trained layers, mean pooling and a linear head. The layers stay in evaluation mode,
    since dropout takes a third of the training time on a CPU."""

    def __init__(
        self, checkpoint: Checkpoint, frozen_count: int, depth: int, output_count: int
    ) -> None:
        super().__init__()
        self.checkpoint, self.frozen_count, self.depth = checkpoint, frozen_count, depth
        self.model = checkpoint.load_model(frozen_count + depth)
        self.max_tokens = get_max_tokens(self.model)
        with checkpoint.report_failure(_SPLITTING):
            _remove_frozen_layers(self.model, frozen_count)
        width = self.model.config.hidden_size
        self.head = torch.nn.Linear(width, output_count)
        torch.nn.init.zeros_(self.head.weight)
        torch.nn.init.zeros_(self.head.bias)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def compute_tokens(self, states: Any, mask: Any = None) -> Any:
        return self.model(inputs_embeds=states, attention_mask=mask).last_hidden_state.float()

    def compute_vectors(self, states: Any, mask: Any = None) -> Any:
        """Return the mean of each row's output tokens, without those that `mask` excludes."""
        tokens = self.compute_tokens(states, mask)
        if mask is None:
            return tokens.mean(dim=1)
        return (tokens * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)

    def compute_scores(self, vectors: Any) -> Any:
        return self.head((vectors - self.mean) / self.std)

    def check_split(self) -> None:
        """Raise TextmillError unless the untrained layers reproduce the unsplit encoder."""
        original = self.checkpoint.load_model(self.frozen_count + self.depth)

        def run_original(inputs: dict[str, Any]) -> tuple[Any, Any]:
            outputs = original(**inputs, output_hidden_states=True)
            return outputs.hidden_states[self.frozen_count], outputs.last_hidden_state

        with self.checkpoint.report_failure(_SPLITTING), torch.no_grad():
            for shape in get_probe_shapes(self.max_tokens):
                states, expected = run_original(build_probe(original, *shape))
                check_close(self.compute_tokens(states), expected, "splitting")
            # Training pads the states with zeros, and prediction does not pad.
            inputs, lengths = build_padded_probe(original)
            rows = [
                run_original({name: ids[[row], :length] for name, ids in inputs.items()})
                for row, length in enumerate(lengths)
            ]
            padded = torch.nn.utils.rnn.pad_sequence([s[0] for s, _ in rows], batch_first=True)
            mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
            expected = torch.cat([tokens.mean(dim=1) for _, tokens in rows])
            check_close(self.compute_vectors(padded, mask), expected, "padding")

    def export_quantised(self) -> bytes:
        """Return the 8-bit ONNX graph from `states` to scores, after checking the float32 one."""
        self.cpu()
        generator = torch.Generator().manual_seed(0)
        probes = [
            torch.randn(*shape, len(self.mean), generator=generator)
            for shape in get_probe_shapes(self.max_tokens)
        ]

        def compute_outputs(states: Any) -> tuple[Any, Any]:
            vectors = self.compute_vectors(states)
            return self.compute_scores(vectors), vectors

        with self.checkpoint.report_failure("converted to ONNX"), torch.no_grad():
            graph = export_graph(self, compute_outputs, {"states": probes[-1]})
            session = open_session(graph)
            for states in probes:
                # A score can be near 0, where its relative error is meaningless.
                _, actual = session.run(None, {"states": states.numpy()})
                check_close(actual, self.compute_vectors(states), "conversion")
        return quantise_graph(graph)
