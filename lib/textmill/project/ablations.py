"""The stages of the ablation pipeline: one table for each entry of ablation/params.yaml."""

import sys
import time
from pathlib import Path

from textmill.analysis.ablation import run_ablation
from textmill.analysis.context import StudyContext
from textmill.components.file_dependencies import get_file_dependencies
from textmill.components.fingerprint import (
    compute_module_fingerprint,
    derive_key,
    is_user_code_key,
)
from textmill.components.plugins import find_project_plugins, load_plugins
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.files import write_file
from textmill.core.settings import Settings, Tree, convert_settings, read_yaml, write_json
from textmill.project.fingerprints import load_run
from textmill.project.stages import check_dependencies_unchanged
from textmill.reporting.tables import to_csv, to_markdown
from textmill.runtime.process import take_process_ownership
from textmill.training.graph import TRAINING

_ABLATION_DIRECTORY = Path("ablation")


class _TableSettings(Settings, kw_only=True):
    settings: Tree
    kinds: list[str]
    on: list[str] = []


def _read_table_settings() -> dict[str, _TableSettings]:
    return convert_settings(
        read_yaml(_ABLATION_DIRECTORY / "params.yaml").get("tables"),
        dict[str, _TableSettings],
        "tables",
    )


def _compute_table_key(table: _TableSettings) -> str:
    """Return a hash of all the settings, data and code that `table` depends on."""
    run = load_run(table.settings)
    return derive_key(
        table,
        run.get_cache_key(TRAINING),
        run.config.select,
        compute_module_fingerprint(__name__).full_hash,
    )


def run() -> None:
    """Fingerprint every table, or compute the table that the command line names."""
    take_process_ownership()
    load_plugins(find_project_plugins())
    for name, table in _read_table_settings().items():
        if sys.argv[1:] not in ([], [name]):
            continue
        cache_key = _compute_table_key(table)
        if sys.argv[1:]:
            context = StudyContext.from_run(Run(load_config(table.settings)))
            result_tables = run_ablation(context, table.kinds, on=table.on)
            check_dependencies_unchanged(
                name, cache_key == _compute_table_key(table), get_file_dependencies()
            )
            write_file(_ABLATION_DIRECTORY / f"{name}.csv", to_csv(result_tables))
            write_file(
                _ABLATION_DIRECTORY / f"{name}.md", "\n".join(map(to_markdown, result_tables))
            )
        # The files that plugins open are not recorded for a table, so a timestamp makes every
        # table that uses a plugin stale.
        write_json(
            _ABLATION_DIRECTORY / "work" / f"{name}.json",
            [cache_key, is_user_code_key(cache_key) and time.time()],
        )
