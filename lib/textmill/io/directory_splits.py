"""A directory with Arrow or Parquet files for each split, as a data set with those splits."""

from pathlib import Path

from textmill.core.settings import Tree
from textmill.io.partitions import find_split_files


def find_directory_splits(tree: Tree) -> Tree:
    """Return the `dev` and `tests` settings that the training directories of a data set imply.

    Each names the same directory: the part that is being read selects the split in it. Settings
    that `tree` already has are left out.
    """
    sources, reader = tree.get("train"), tree.get("reader") or {}
    if not (isinstance(sources, list) and isinstance(reader, dict)):
        return {}
    directories: dict[str, list[str]] = {}
    for source in sources:
        splits = find_split_files(Path(source), reader) if isinstance(source, str) else {}
        for split, files in splits.items():
            if split != "train" and _has_labels(files[0]):
                directories.setdefault(split, []).append(source)
    settings: Tree = {}
    if "validation" in directories and not tree.get("dev"):
        settings["dev"] = directories["validation"]
    if "test" in directories and not tree.get("tests"):
        settings["tests"] = {"test": directories["test"]}
    return settings


def _has_labels(file: Path) -> bool:
    """Return False for a split whose labels are withheld: each is then -1 or null."""
    from textmill.io.formats import read_tables

    table = next(read_tables(file, {}, batch_characters=1))
    columns = table.metadata.class_names or filter(None, [table.find_column("label")])
    return not any(all(cell in (-1, None) for cell in table.get_cells(name)) for name in columns)
