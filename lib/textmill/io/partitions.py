"""Expanding a glob pattern, or a directory of partitions or splits, into data files."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from textmill.core.decoding import get_uncompressed_name
from textmill.core.settings import Tree
from textmill.io.tables import SPLITS_BY_WORD, is_split_name

JOURNAL_SUFFIX = ".labels.jsonl"
_PARTITION_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
COLUMNAR_SUFFIXES = (".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc")


def expand_file_pattern(name: str, reader: Tree) -> list[str]:
    """Return the sorted files that a glob pattern or a directory of partitions contains.

    Any other `name` is returned as the only item.
    """
    path = Path(name)
    if path.is_dir() and not (reader.get("inside") or reader.get("type") == "folder"):
        files = _filter_data_files(path.iterdir())
        suffixes = {get_uncompressed_name(file).suffix for file in files}
        # Files such as train.csv and test.csv are splits, not partitions of one table.
        splits = {
            word
            for file in files
            for word in re.findall("[a-z]+", file.name.lower())
            if is_split_name(word)
        }
        are_partitions = (
            len(files) > 1
            and len(suffixes) == 1
            and suffixes <= set(_PARTITION_SUFFIXES)
            and len(splits) < 2
        )
        return list(map(str, files)) if are_partitions and all(map(Path.is_file, files)) else [name]
    if not is_pattern(name) or path.exists():
        return [name]
    return list(map(str, _filter_data_files(map(Path, glob.glob(name, recursive=True))))) or [name]


def is_pattern(name: str) -> bool:
    """Return whether `name` has a shell wildcard."""
    return bool(re.search(r"[*?\[]", name))


def _filter_data_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` sorted, without hidden files and sidecar files such as _SUCCESS."""
    sidecar_suffixes = (JOURNAL_SUFFIX, ".dvc", ".crc", ".md")
    return sorted(
        path
        for path in paths
        if not (path.name.startswith((".", "_")) or path.name.endswith(sidecar_suffixes))
    )


def find_split(path: PurePath) -> str | None:
    """Return `train`, `validation` or `test` if a directory or file name in `path` says so."""
    words = re.findall("[a-z]+", str(path).lower())
    return next((SPLITS_BY_WORD[word] for word in reversed(words) if word in SPLITS_BY_WORD), None)


def find_split_files(path: Path, reader: Tree) -> dict[str, list[Path]]:
    """Return the Arrow or Parquet files of each split, if the directory `path` has several splits.

    The result is empty for any other `path`, and if `reader` selects what to read.
    """
    if not path.is_dir() or reader.get("inside") or reader.get("type"):
        return {}
    files: dict[str, list[Path]] = {}
    for entry in sorted(path.iterdir()):
        is_searched = (entry.name == "data" or is_split_name(entry.name)) and entry.is_dir()
        for file in _filter_data_files(entry.iterdir() if is_searched else [entry]):
            if is_columnar(file) and (split := find_split(file.relative_to(path))):
                files.setdefault(split, []).append(file)
    return files if "train" in files and len(files) > 1 else {}


def is_columnar(file: PurePath) -> bool:
    """Return whether `file` is Arrow or Parquet data. A `cache-` file is a copy of such data."""
    return file.suffix.lower() in COLUMNAR_SUFFIXES and not file.name.startswith("cache-")
