"""Writes result tables to one file, or in every format to a directory."""

from collections.abc import Callable, Sequence
from pathlib import Path

from textmill.core.errors import TextmillError, format_list
from textmill.core.files import write_file
from textmill.core.result_table import ResultTable
from textmill.reporting.pages import render_interval_plot, render_result_page
from textmill.reporting.tables import to_csv, to_json, to_latex, to_markdown

_DIRECTORY_SUFFIXES = (".csv", ".md", ".tex", ".html", ".svg")
_FILE_SUFFIXES = (*_DIRECTORY_SUFFIXES, ".json")


def list_result_files(output_path: Path | None, stem: str) -> list[Path]:
    """Return the files that `write_result_tables` may write.

    That is `output_path` if it has a supported suffix. If it is a directory or has no suffix, it is
    a file named `stem` in it for each format.
    """
    if output_path is None:
        return []
    if output_path.is_dir() or not output_path.suffix:
        return [output_path / f"{stem}{suffix}" for suffix in _DIRECTORY_SUFFIXES]
    if output_path.suffix.lower() not in _FILE_SUFFIXES:
        raise TextmillError(
            f"--out {output_path}: give a directory, or a file that ends in one of "
            f"{format_list(_FILE_SUFFIXES)}."
        )
    return [output_path]


def write_result_tables(output_path: Path, stem: str, tables: Sequence[ResultTable]) -> list[Path]:
    """Write `tables`, and return the files written. An SVG file needs a table with a plot."""
    renderers: dict[str, Callable[[], str | None]] = {
        ".csv": lambda: to_csv(tables),
        ".json": lambda: to_json(tables),
        ".md": lambda: "\n".join(map(to_markdown, tables)),
        ".tex": lambda: "\n".join(map(to_latex, tables)),
        ".html": lambda: render_result_page(stem.capitalize(), tables),
        ".svg": lambda: next(filter(None, map(render_interval_plot, tables)), None),
    }
    written_paths = []
    for path in list_result_files(output_path, stem):
        if (content := renderers[path.suffix.lower()]()) is not None:
            write_file(path, content)
            written_paths.append(path)
    if not written_paths:
        raise TextmillError(f"--out {output_path}: these results have no plot.")
    return written_paths
