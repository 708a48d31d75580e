"""Many structured files in a directory or an archive, as one table.

Their paths become columns, so that role detection can find a label in a file's or directory's name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from pathlib import Path, PurePosixPath
from statistics import median
from typing import Any, cast
from urllib.parse import unquote

from textmill.core.archive_members import ArchiveMember
from textmill.core.decoding import get_uncompressed_name
from textmill.core.errors import AmbiguousInputError, TextmillError, format_list
from textmill.core.settings import Tree
from textmill.io.partitions import is_columnar
from textmill.io.reader_selection import select_reader
from textmill.io.readers.exports import detect_export_format
from textmill.io.readers.json_records import read_json_records
from textmill.io.tables import ID_NAMES, FileMetadata, Rows, Table, normalise_column_name
from textmill.io.tabulation import build_tables

_SAMPLE_FILES = 20
_MIN_ROWS_IN_A_PAGE = 10  # with fewer, a list in a JSON object is a field of that one record
_MAX_GROUPS = 50
_MIN_PROSE_WORDS = 3
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Record = dict[str, Any]


@dataclass
class _Group:
    """Files whose records have about the same keys."""

    keys: set[str]
    records: dict[PurePosixPath, list[tuple[int, Record]]] = field(default_factory=dict)
    prose_row_count: int = 0

    @property
    def pattern(self) -> str:
        """A value of `--inside` that selects these files."""
        paths = list(map(str, self.records))
        if len(paths) == 1:
            return paths[0]
        directory = commonprefix(paths).rpartition("/")[0]
        suffix = commonprefix([PurePosixPath(path).name[::-1] for path in paths])[::-1]
        return f"{directory}/*{suffix}".lstrip("/")


def read_member(member: ArchiveMember, options: Tree) -> Rows:
    """Return the rows of one file, from the reader for its suffix."""
    step = select_reader(cast(Path, member), options)
    return iter(step.component.target(member, **step.options))


def read_as_one_table(
    path: Path, members: Sequence[ArchiveMember], options: Tree, inside: str
) -> Rows:
    """Return the rows of `members`. If they are of several kinds, of the kind that holds texts."""
    members = sorted(members, key=lambda member: member.path)
    if all(is_columnar(member.path) for member in members):
        yield from _read_shards(path, members)
        return
    metadata = FileMetadata(f"{len(members):,} structured files", has_line_numbers=False)
    group = _select_group(path, _group_files(members, options, metadata), inside)
    if skipped_count := len(members) - len(group.records):
        metadata.notes.append(
            f"{path}: read the {len(group.records):,} files {group.pattern}, and left out "
            f"{skipped_count:,} that have other fields."
        )
    yield 0, metadata
    yield from detect_export_format(enumerate(_iterate_records(group), 1))


def _read_shards(path: Path, members: Sequence[ArchiveMember]) -> Rows:
    """Yield the tables of Arrow or Parquet files with the same columns, a batch at a time."""
    path_columns = _compute_path_columns([member.path for member in members])
    first_metadata, column_names, row_count = None, None, 0
    for member in members:
        metadata = FileMetadata()
        for table in build_tables(
            str(member), read_member(member, {}), metadata, batch_characters=1
        ):
            if first_metadata is None:
                first_metadata, column_names = metadata, list(table.columns)
                yield 0, replace(metadata, format=f"{len(members):,} {metadata.format} files")
            if (list(table.columns), metadata.class_names) != (
                column_names,
                first_metadata.class_names,
            ):
                raise TextmillError(
                    f"{member} has other columns or class names than {members[0]}. Select the "
                    "files to read with --inside."
                )
            constants = {
                name: [cell] * len(table) for name, cell in path_columns[member.path].items()
            }
            lines = range(row_count + 1, row_count + len(table) + 1)
            yield row_count, Table(str(path), constants | table.columns, lines)
            row_count += len(table)


def _group_files(
    members: Sequence[ArchiveMember], options: Tree, metadata: FileMetadata
) -> list[_Group]:
    sample = members[:: len(members) // _SAMPLE_FILES + 1]
    sizes = [_count_rows_in_page(member, options) for member in sample]
    objects_are_records = median(sizes) < _MIN_ROWS_IN_A_PAGE
    groups: list[_Group] = []
    for member in members:
        if not (records := _read_records(member, options, objects_are_records, metadata)):
            continue
        keys = {key for _, record in records for key in record}
        group = next(
            (
                candidate
                for candidate in groups
                if 2 * len(candidate.keys & keys) >= len(candidate.keys | keys)
            ),
            None,
        )
        if group is None and len(groups) == _MAX_GROUPS:
            raise TextmillError(
                f"{member.container} holds structured files of over {_MAX_GROUPS} kinds. Select "
                "those to read as one table with a pattern, as in --inside 'tickets/*.json'."
            )
        if group is None:
            groups.append(group := _Group(keys))
        group.records[member.path] = records
        group.prose_row_count += sum(_has_prose(record) for _, record in records)
    return groups


def _count_rows_in_page(member: ArchiveMember, options: Tree) -> int:
    try:
        return len(_read_records(member, options, False, FileMetadata()))
    except AmbiguousInputError:  # several lists: fields of one record
        return 1


def _read_records(
    member: ArchiveMember, options: Tree, objects_are_records: bool, metadata: FileMetadata
) -> list[tuple[int, Record]]:
    if get_uncompressed_name(Path(member.name)).suffix == ".json":
        rows = read_json_records(cast(Path, member), "", options["encoding"], objects_are_records)
        return [(line, row) for line, row in rows if not isinstance(row, FileMetadata)]
    (table,) = build_tables(
        str(member), read_member(member, options), FileMetadata(notes=metadata.notes)
    )
    cells = zip(*table.columns.values(), strict=True)
    records = (dict(zip(table.columns, row, strict=True)) for row in cells)
    return list(zip(table.lines, records, strict=False))


def _has_prose(value: Any) -> bool:
    if isinstance(value, str):
        return len(value.split(None, _MIN_PROSE_WORDS)) >= _MIN_PROSE_WORDS or not value.isascii()
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(map(_has_prose, items))


def _select_group(path: Path, groups: list[_Group], inside: str) -> _Group:
    if not groups:
        raise TextmillError(f"{path} holds structured files, but none has a row.")
    largest_count = max(group.prose_row_count for group in groups)
    candidates = [group for group in groups if 3 * group.prose_row_count >= largest_count]
    candidates = [group for group in groups if group.pattern == inside] or candidates
    if len(candidates) > 1:
        descriptions = {
            group.pattern: f"{len(group.records):,} files with {format_list(sorted(group.keys), 6)}"
            for group in candidates
        }
        question = f"{path} holds structured files of several kinds. Which have the texts?"
        raise AmbiguousInputError(question, "inside", descriptions)
    return candidates[0]


def _iterate_records(group: _Group) -> Iterator[Record]:
    path_columns = _compute_path_columns(list(group.records))
    has_ids = any(normalise_column_name(key) in ID_NAMES for key in group.keys)
    for path, records in group.records.items():
        for line, record in records:
            row_id = {} if has_ids else {"id": f"{path}:{line}" if len(records) > 1 else str(path)}
            yield row_id | path_columns[path] | record


def _compute_path_columns(paths: Sequence[PurePosixPath]) -> Mapping[PurePosixPath, Record]:
    """Return each file's `KEY=VALUE` directories as columns; else its `directory` and `file`.

    The last two are left out where they are the same for all files, and `file` where it is numbers.
    """
    partitions = {
        path: {
            key: None if value == _NULL_PARTITION else unquote(value)
            for key, separator, value in (part.partition("=") for part in path.parts[:-1])
            if separator
        }
        for path in paths
    }
    if any(partitions.values()):
        return partitions
    directories = _remove_shared_words([path.parent.parts for path in paths], "/")
    stems = [re.split(r"(?=[_\-. ])", path.name.rpartition(".")[0] or path.name) for path in paths]
    columns = {"directory": directories, "file": _remove_shared_words(stems, "")}
    if not any(map(str.isalpha, "".join(columns["file"]))):
        del columns["file"]
    varying = {name: cells for name, cells in columns.items() if len(set(cells)) > 1}
    return {
        path: {name: cells[index] for name, cells in varying.items()}
        for index, path in enumerate(paths)
    }


def _remove_shared_words(names: Sequence[Sequence[str]], joiner: str) -> list[str]:
    """Return each name after the prefix common to all, up to the next word common to all."""
    start = len(commonprefix(list(map(list, names))))
    shared_words = set.intersection(*(set(words[start + 1 :]) for words in names))
    trimmed = []
    for words in names:
        ends = (index for index in range(start + 1, len(words)) if words[index] in shared_words)
        trimmed.append(joiner.join(words[start : next(ends, None)]).lstrip("_-. "))
    return trimmed
