"""The directory that `train` writes: one run's model, scores, report and predictions."""

import itertools
import json
import re
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.core.files import write_file
from textmill.core.partial_files import remove_abandoned_files
from textmill.core.result_table import ResultTable
from textmill.corpus.labels import format_label_cells
from textmill.inference.persistence import MODEL_FILE
from textmill.inference.prediction_tables import build_prediction_columns
from textmill.io.spreadsheets import write_rows
from textmill.reporting.metrics import write_scores
from textmill.reporting.report import Report
from textmill.reporting.transaction import replace_files_atomically
from textmill.runtime.costs import get_provenance

REPORT_FILE = "report.html"
_PREDICTIONS_DIRECTORY = "predictions"


def list_run_files(directory: Path, test_names: Iterable[str]) -> list[Path]:
    """Return the files that `write_run` may write or remove in `directory`.

    Raise if `directory` is a file, or holds other files and no model.
    """
    if directory.exists() and not directory.is_dir():
        raise TextmillError(f"--out {directory} is a file. Give a directory for the model.")
    # A first run that was killed can leave dangling links and an empty predictions directory.
    predictions_directory = directory / _PREDICTIONS_DIRECTORY
    has_other_files = any(
        path.exists() and not path.name.startswith(".")
        for path in [*directory.glob("*"), *predictions_directory.glob("*")]
        if not (path == predictions_directory and path.is_dir())
    )
    if has_other_files and not (directory / MODEL_FILE).is_file():
        raise TextmillError(
            f"--out {directory} holds other files and no model. Give a new or empty directory."
        )
    return [
        *(directory / name for name in (MODEL_FILE, REPORT_FILE, "metrics.json", "details.json")),
        *(_get_predictions_file(directory, name) for name in test_names),
        *_find_unedited_predictions(directory),
    ]


def write_run(directory: Path, report: Report, costs: State) -> list[str]:
    """Replace the previous run in `directory`. Return a note for each file that is renamed."""
    find_obsolete_files = partial(_find_unedited_predictions, directory)
    with replace_files_atomically(directory, find_obsolete_files, MODEL_FILE) as staging_directory:
        remove_abandoned_files(directory)
        remove_abandoned_files(directory / _PREDICTIONS_DIRECTORY)
        report.model.save(staging_directory / MODEL_FILE)
        write_scores(staging_directory, report.results)
        write_report(staging_directory, report, costs)
        return _keep_edited_predictions(directory, staging_directory)


def write_report(directory: Path, report: Report, costs: State) -> None:
    """Write each test set's predictions, and then the report."""
    for name, result in report.results.items():
        if name != report.validation:
            corpus = result.corpus
            columns = build_prediction_columns(report.model, corpus, result.predictions)
            columns["label"] = format_label_cells(corpus)
            if "has_generated_id" in corpus and corpus["has_generated_id"].any():
                columns |= {"file": corpus["file"].tolist(), "line": corpus["line"].tolist()}
            write_rows(_get_predictions_file(directory, name), [columns])
    cost_rows = [
        {"step": step} | {key.replace("_", " "): value for key, value in step_costs.items()}
        for step, step_costs in costs.items()
    ]
    versions = {"recipe": report.model.metadata["recipe"]} | get_provenance()
    report.appendix_tables += [
        ResultTable("Run costs", cost_rows),
        ResultTable(
            "Provenance", [{"what": name, "value": value} for name, value in versions.items()]
        ),
    ]
    write_file(directory / REPORT_FILE, report.render_page())


def _get_predictions_file(directory: Path, test_name: str) -> Path:
    return directory / _PREDICTIONS_DIRECTORY / (re.sub(r"[^\w.-]", "_", test_name) + ".csv")


def _find_unedited_predictions(directory: Path) -> list[Path]:
    """Return the previous run's predictions that are no newer than its report, written last."""
    try:
        set_names = json.loads((directory / "metrics.json").read_bytes())
        report_time = (directory / REPORT_FILE).stat().st_mtime_ns
    except OSError, ValueError:
        return []
    paths = (_get_predictions_file(directory, name) for name in set_names if name != "cv")
    return [path for path in paths if path.is_file() and path.stat().st_mtime_ns <= report_time]


def _keep_edited_predictions(directory: Path, staging_directory: Path) -> list[str]:
    """Stage a copy of each edited file that new predictions would replace, and return notes."""
    unedited_files, notes = _find_unedited_predictions(directory), []
    for new_file in sorted((staging_directory / _PREDICTIONS_DIRECTORY).glob("*")):
        old_file = directory / new_file.relative_to(staging_directory)
        if old_file.is_file() and old_file not in unedited_files:
            candidates = (
                old_file.with_suffix(f".edited-{index}.csv") for index in itertools.count(1)
            )
            backup = next(path for path in candidates if not path.exists())
            shutil.copy2(old_file, new_file.with_name(backup.name))
            notes.append(f"{old_file} changed after the previous run. It is kept as {backup}.")
    return notes
