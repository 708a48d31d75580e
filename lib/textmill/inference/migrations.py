"""Migration of a saved model's state from earlier formats to the current one."""

from typing import Any

from textmill.calibration.thresholds import WHOLE_PREDICTION
from textmill.core.archive import State
from textmill.core.lazy import np
from textmill.corpus.near_duplicates import NearDuplicateIndex

FORMAT = 3


def migrate_state(state: State) -> State:
    """Return `state` in the format `FORMAT`."""
    if state["format"] == 1:
        state = _migrate_curves(state) | {"format": 2, "recall": {}, "familiarity": None}
        state["resources"] = {
            key: _migrate_encoder(resource) if key.startswith("Encoder:") else resource
            for key, resource in state["resources"].items()
        }
    if state["format"] == 2:  # it has exact hashes of its training texts, and no signatures
        state = state | {"format": 3, "near_duplicates": vars(NearDuplicateIndex.create_empty())}
    return state


def _migrate_encoder(encoder: State) -> State:
    """Format 1 mean-pooled a graph's first output, and quantised weights to the full 8 bits."""
    files = [encoder["weights"], "tokenizer.json"]
    if not encoder["weights"].endswith(".onnx"):
        files.append("config.json")
    options = {
        "outputs": [],
        "pooling": "mean",
        "prefix": "",
        "lowercase": False,
        "portable": False,
    }
    return {"name": encoder["name"], "files": files, "checksum": encoder["checksum"]} | options


def _migrate_curves(tree: Any) -> Any:
    """Return `tree` with the precision curve of each postprocessor converted to precision bins.

    Format 1 stored one cumulative curve for all classes, in the model and in each member.
    """
    if isinstance(tree, list):
        return [_migrate_curves(item) if isinstance(item, dict) else item for item in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.keys() != {"rule", "quantifier", "curve"}:
        return {
            key: child if key == "resources" else _migrate_curves(child)
            for key, child in tree.items()
        }
    curve = tree["curve"]
    counts = np.diff(curve[:, 1:], axis=0, prepend=0) if len(curve) else curve[:, 1:]
    bins = np.column_stack([np.full(len(curve), WHOLE_PREDICTION), curve[:, 0], counts])
    return {"rule": tree["rule"], "quantifier": tree["quantifier"], "claims": bins, "floors": {}}
