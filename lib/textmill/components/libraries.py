"""Identify the installed distribution and version of a module, independently of the machine."""

import importlib.util
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from textmill.core.files import hash_path_content

_SITE_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


def is_installed(path: Path | str) -> bool:
    """Return whether `path` is inside a site-packages directory."""
    return not _SITE_DIRECTORY_NAMES.isdisjoint(os.fspath(path).split(os.sep))


def find_module_origin(top_level_name: str) -> Path | None:
    """Return the file or directory of a top-level module, without importing it, or None."""
    with suppress(ValueError, ImportError):
        spec = importlib.util.find_spec(top_level_name)
        if spec is not None:
            origin = spec.origin or next(iter(spec.submodule_search_locations or []), None)
            return Path(origin) if origin else None
    return None


@cache
def get_library_version(file: Path) -> str:
    """Return the top-level name of an installed `file`, and the distributions that provide it."""
    site_directory = next(path for path in file.parents if path.name in _SITE_DIRECTORY_NAMES)
    entry_name = file.relative_to(site_directory).parts[0]
    top_level_name = entry_name.partition(".")[0]
    records = _find_record_files(site_directory)
    distributions = [name for name in records if name.partition("-")[0] == top_level_name.lower()]
    if not distributions:  # the names differ, as sklearn and scikit-learn do
        pattern = re.compile(rb"(?m)^%s[/,]" % re.escape(entry_name.encode()))
        distributions = [
            name for name, path in records.items() if pattern.search(_read_record(path))
        ]
    return f"{top_level_name} {distributions or _hash_sources(site_directory / entry_name)}"


@cache
def _find_record_files(site_directory: Path) -> dict[str, Path]:
    """Return the RECORD files by `name-version`, normalised since installers' spellings differ."""
    records = {}
    for dist_info_directory in site_directory.glob("*.dist-info"):
        name, _, version = dist_info_directory.stem.lower().partition("-")
        records[f"{name.replace('.', '_')}-{version}"] = dist_info_directory / "RECORD"
    return dict(sorted(records.items()))


@cache
def _read_record(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _hash_sources(module_path: Path) -> list[str]:
    """Return the hashes of a module's source files, for a module that no distribution lists."""
    files = sorted(module_path.rglob("*.py")) if module_path.is_dir() else [module_path]
    return list(map(hash_path_content, files))
