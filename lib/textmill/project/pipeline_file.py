"""dvc.yaml, derived from the stage graph."""

from pathlib import Path

from textmill.core.settings import Tree, to_yaml
from textmill.project.experiments import SOURCE_DIRECTORIES
from textmill.project.fingerprints import (
    FINGERPRINTS,
    PARAMS,
    find_upstream_dvc_stages,
    get_fingerprint_path,
)
from textmill.project.outputs import COSTS
from textmill.project.reports import CLASS_PLOT, DVC_STAGES, REPORTING, SCORES, TUNING_PLOT

HEADER = """\
# Written by `textmill upgrade`. Stages list what DVC can see; `fingerprint` hashes all the rest
# into one small file for each of them. `textmill status` tells exactly what is out of date.
"""
_UNCACHED = {"cache": False}


def build_stage_entries() -> dict[str, Tree]:
    """Return the `stages` section of dvc.yaml."""
    entries: dict[str, Tree] = {
        "fingerprint": {
            "cmd": "python -m stages.fingerprint",
            "always_changed": True,
            "params": [{PARAMS.name: None}],
            "deps": list(SOURCE_DIRECTORIES),
            "outs": [FINGERPRINTS.as_posix()],
        }
    }
    for name, stage in DVC_STAGES.items():
        inputs = [
            path
            for upstream in find_upstream_dvc_stages(stage.stage)
            for path in (upstream.directory, *upstream.outs)
        ]
        entry = {
            "cmd": f"python -m stages.{name}",
            "params": list(stage.params),
            "deps": _format_paths(get_fingerprint_path(stage), *map(Path, stage.deps), *inputs),
            "outs": _format_paths(stage.directory, *stage.outs, COSTS / f"{name}.json"),
        }
        entries[name] = {key: value for key, value in entry.items() if value}
    bar_plot = {"template": "bar_horizontal", "x": "f1", "y": "class"}
    scatter_plot = {"template": "scatter", "x": "c", "y": "score"}
    entries[REPORTING.name] |= {
        # Details are not listed as metrics, so that `dvc metrics diff` fits on one screen.
        "metrics": [{SCORES.as_posix(): _UNCACHED}],
        "plots": [
            {CLASS_PLOT.as_posix(): _UNCACHED | bar_plot},
            {TUNING_PLOT.as_posix(): _UNCACHED | scatter_plot},
        ],
    }
    return entries


def _format_paths(*paths: Path) -> list[str]:
    return [path.as_posix() for path in paths]


def render_pipeline(previous: Tree) -> str:
    """Return the text of dvc.yaml: `previous` with textmill's stages updated.

    Other stages and sections are preserved, as are each stage's `frozen`, `desc` and `meta`.
    """
    stages = dict(previous.get("stages", {}))
    for name, entry in build_stage_entries().items():
        user_fields = {
            key: value
            for key, value in stages.get(name, {}).items()
            if key in ("frozen", "desc", "meta")
        }
        stages[name] = entry | user_fields
    return HEADER + to_yaml(previous | {"stages": stages})
