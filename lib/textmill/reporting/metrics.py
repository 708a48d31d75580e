"""Writes scores to metrics.json and details.json."""

from pathlib import Path

from textmill.core.settings import write_json
from textmill.training.evaluation import EvaluationResult

_DECIMALS = 6


def _round_floats(tree: object) -> object:
    if isinstance(tree, dict):
        return {key: _round_floats(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return list(map(_round_floats, tree))
    return round(float(tree), _DECIMALS) if isinstance(tree, float) else tree


def collect_metrics(results: dict[str, EvaluationResult]) -> dict[str, dict[str, float]]:
    """Return the rounded scores, by set name and then by measure name."""
    return {
        set_name: {name: round(score, _DECIMALS) for name, score in result.scores.items()}
        for set_name, result in results.items()
    }


def write_scores(directory: Path, results: dict[str, EvaluationResult]) -> None:
    """Write metrics.json and details.json in `directory`. `results` are by set name."""
    write_json(directory / "metrics.json", collect_metrics(results))
    details = {set_name: result.details for set_name, result in results.items()}
    write_json(directory / "details.json", _round_floats(details))
