"""Directories and archives that contain one table, or a directory of texts for each class."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import cast

from textmill.components.registry import register
from textmill.core.archive_members import ARCHIVE_SUFFIXES, ArchiveMember, open_members
from textmill.core.decoding import (
    MAX_TEXT_LENGTH,
    decode_bytes,
    describe_encoding,
    detect_encoding,
    get_uncompressed_name,
    is_unicode,
    make_too_long_error,
)
from textmill.core.errors import AmbiguousInputError, TextmillError, format_list
from textmill.io.partitions import COLUMNAR_SUFFIXES, find_split, is_columnar, is_pattern
from textmill.io.readers.mail_files import read_mail_texts
from textmill.io.readers.structured_files import read_as_one_table, read_member
from textmill.io.tables import SPLITS_BY_WORD, FileMetadata, Rows, is_split_name

_TABLE_SUFFIXES = (
    ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".xml", ".arff", ".yml",
    ".yaml", *COLUMNAR_SUFFIXES,
)  # fmt: skip
_METADATA_FILE = re.compile(
    r"cache-.*|_.*|.*\.(lock|crc)|.*(info|state|meta|dict|config|schema|manifest).*\.(json|ya?ml)"
)
_DOCUMENTATION_FILE = re.compile(r"read_?me|licen[cs]e|copying|citation|notice", re.IGNORECASE)
_UNLABELLED_DIRECTORIES = ("unsup", "unlabeled", "unlabelled", "unsupervised")
_MAX_TABLE_CHOICES = 20  # more files than this are partitions of one table
_MAX_TEXT_BYTES = 4 * MAX_TEXT_LENGTH


@register("reader", "folder", endings=ARCHIVE_SUFFIXES)
def read_directory(
    path: Path,
    *,
    inside: str = "",
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    sheet: str | None = None,
    whole_files: bool = False,
) -> Rows:
    """A directory or archive: a directory of text files for each class, one table, or many
    structured files as one table. `inside` selects a directory, a file, a split, or by a pattern
    the files of one table. With `whole_files`, even a structured file is one text.
    """
    options = {"encoding": encoding, "delimiter": delimiter, "quote": quote, "sheet": sheet}
    with open_members(path) as members:
        files: dict[PurePosixPath, ArchiveMember] = {}
        contents: dict[PurePosixPath, bytes] = {}
        for member in members:
            if (name := _match_inside(member.path, inside)) is not None:
                files[name] = member
                is_read_later = _get_suffix(member) in (*_TABLE_SUFFIXES, ".mbox") or is_pattern(
                    inside
                )
                if member.size <= _MAX_TEXT_BYTES and not is_read_later:
                    with member.open() as stream:
                        contents[name] = stream.read()
        if not files:
            raise TextmillError(f"{path} holds no files" + (f" in '{inside}'." if inside else "."))
        path_parts = _strip_common_directories(_exclude_metadata_files(files))
        tables = [] if whole_files else _select_tables(path, path_parts, files, inside)
        if len(tables) == 1:
            yield 0, FileMetadata(notes=[f"{path}: read {tables[0].path} in it."])
            yield from read_member(tables[0], options)
        elif tables:
            yield from read_as_one_table(path, tables, options, inside)
        else:
            if any(len(parts) > 1 for parts in path_parts.values()):
                for name, parts in list(path_parts.items()):
                    is_unread_top_level = len(parts) == 1 and name not in contents
                    if is_unread_top_level and _get_suffix(files[name]) != ".mbox":
                        del path_parts[name]
                        note = f"{path}: left out {name}, which is in no class's directory."
                        yield 0, FileMetadata(notes=[note])
            yield from _read_text_files(path, path_parts, files, contents, encoding)


def _exclude_metadata_files(names: Collection[PurePosixPath]) -> Collection[PurePosixPath]:
    """Return `names` without the files that describe Arrow or Parquet data, if there is any."""
    if not any(map(is_columnar, names)):
        return names
    return [name for name in names if not _METADATA_FILE.fullmatch(name.name)] or names


def _get_suffix(member: ArchiveMember) -> str:
    return get_uncompressed_name(Path(member.name)).suffix


def _match_inside(name: PurePosixPath, inside: str) -> PurePosixPath | None:
    """Return `name` relative to `inside`, which may be at any depth; None if it is not selected."""
    inside = inside.strip("/")
    if inside and f"/{name}".endswith(f"/{inside}"):
        return PurePosixPath(name.name)
    if is_pattern(inside) and fnmatchcase(f"/{name}", f"*/{inside}"):
        return name
    _, separator, relative_path = f"/{name}".partition(f"/{inside}/" if inside else "/")
    if separator:
        return PurePosixPath(relative_path)
    is_table = get_uncompressed_name(Path(name.name)).suffix in _TABLE_SUFFIXES
    is_in_split = inside in SPLITS_BY_WORD and find_split(name) == SPLITS_BY_WORD[inside]
    return name if is_table and is_in_split else None


def _strip_common_directories(
    names: Collection[PurePosixPath],
) -> dict[PurePosixPath, tuple[str, ...]]:
    """Return each file's path parts below the common directories, without README and the like."""
    path_parts = {name: name.parts for name in names}
    while True:
        data_parts = {
            name: parts
            for name, parts in path_parts.items()
            if len(parts) > 1 or not _DOCUMENTATION_FILE.match(parts[0])
        }
        if len(data_parts) == 1 or any(len(parts) > 1 for parts in data_parts.values()):
            path_parts = data_parts
        top_level_names = {parts[0] for parts in path_parts.values()}
        depths = set(map(len, path_parts.values()))
        # A single directory of texts is a class; one with a table or subdirectories is stripped.
        if len(top_level_names) > 1 or 1 in depths or (depths == {2} and len(path_parts) > 3):
            return path_parts
        path_parts = {name: parts[1:] for name, parts in path_parts.items()}


def _select_tables(
    path: Path,
    path_parts: Mapping[PurePosixPath, tuple[str, ...]],
    files: Mapping[PurePosixPath, ArchiveMember],
    inside: str,
) -> list[ArchiveMember]:
    """Return the files that make one table, or none if each file is a text.

    Raises `AmbiguousInputError` for a few unrelated tables, or for the files of several splits.
    """
    members = [files[name] for name in path_parts]
    tables = [member for member in members if _get_suffix(member) in _TABLE_SUFFIXES]
    if is_pattern(inside) or (len(members) == 1 and (tables or inside or not path.is_dir())):
        return members
    if len(tables) == 1 and len(members) <= 3:
        return tables
    if 2 * len(tables) < len(members):
        top_counts = Counter(parts[0] for parts in path_parts.values() if len(parts) > 2)
        if all(map(is_split_name, top_counts)):
            _check_one_split(path, top_counts)
        return []
    is_sharded = all(is_columnar(member.path) for member in tables)
    if is_sharded or len(tables) > _MAX_TABLE_CHOICES:
        splits = [find_split(PurePosixPath(*parts)) for parts in path_parts.values()]
        if 2 * splits.count(None) < len(splits):
            _check_one_split(path, Counter(filter(None, splits)))
    # Shards and partitions differ only by numbers, hashes and KEY=VALUE directories.
    stems = {re.sub(r"[^/]*=[^/]*|[\da-f]*\d[\da-f]*", "", str(member.path)) for member in tables}
    is_partitioned = all("=" in str(member.path.parent) for member in tables)
    if len(tables) > _MAX_TABLE_CHOICES or is_partitioned or (is_sharded and len(stems) == 1):
        return tables
    sizes = {str(member.path): f"{member.size:,} bytes" for member in tables}
    fix = (
        "Name it with --inside. To read several structured files as one table, give a pattern: "
        f"--inside '*{tables[0].path.suffix}'"
    )
    raise AmbiguousInputError(f"{path} holds several tables. Which one?", "inside", sizes, fix)


def _check_one_split(path: Path, file_counts: Mapping[str, int]) -> None:
    if len(file_counts) > 1:
        sizes = {name: f"{count:,} files" for name, count in sorted(file_counts.items())}
        raise AmbiguousInputError(
            f"{path} has a directory for each split. Which one?", "inside", sizes
        )


def _read_text_files(
    path: Path,
    path_parts: Mapping[PurePosixPath, tuple[str, ...]],
    files: Mapping[PurePosixPath, ArchiveMember],
    contents: dict[PurePosixPath, bytes],
    encoding: str | None,
) -> Rows:
    """Yield a row for each text file and mail, labelled by its top-level directory."""
    names = sorted(path_parts)
    mail_names = {name for name in names if _get_suffix(files[name]) in (".eml", ".mbox")}
    for name in names:
        if name not in mail_names and files[name].size > _MAX_TEXT_BYTES:
            raise make_too_long_error(str(files[name]))
        if name not in contents and name not in mail_names:
            contents[name] = files[name].open().read()
    text_contents = {name: contents[name] for name in names if name not in mail_names}
    encodings, notes = _detect_encodings(path, text_contents, encoding)
    directory_counts = Counter(parts[0] for parts in path_parts.values() if len(parts) > 1)
    for directory in directory_counts.keys() & set(_UNLABELLED_DIRECTORIES):
        notes.append(
            f"{path}: the {directory_counts[directory]:,} files in '{directory}' have no label."
        )
    if mail_names:
        format_name = "mail in directories"
    elif directory_counts:
        format_name = "a directory for each class"
    else:
        format_name = "a file a text"
    roles = {"text": ["text"], "label": ["label"]}
    yield (
        0,
        FileMetadata(
            format_name,
            format_list(sorted(set(encodings.values()))) if text_contents else "",
            notes,
            roles,
            mail=bool(mail_names),
            has_line_numbers=False,
        ),
    )
    row_number = 0
    for name in names:
        directory, *subpath = path_parts[name]
        label = directory if subpath and directory not in _UNLABELLED_DIRECTORIES else None
        if name in mail_names:
            label = label or (name.stem if name.suffix == ".mbox" else None)
            texts = read_mail_texts(cast(Path, files[name]), encoding, contents.pop(name, None))
        else:
            texts = [decode_bytes(contents.pop(name), files[name], encodings[name])]
        for mail_number, text in enumerate(texts, 1):
            row_id = f"{name}:{mail_number}" if name.suffix == ".mbox" else str(name)
            yield (row_number := row_number + 1), {"id": row_id, "text": text, "label": label}


def _detect_encodings(
    path: Path, contents: Mapping[PurePosixPath, bytes], user_encoding: str | None
) -> tuple[dict[PurePosixPath, str], list[str]]:
    """Return the encoding of each file, and notes for the user.

    One short file is too small a sample of a legacy encoding, so one encoding is detected for all
    non-Unicode files together.
    """
    encodings = {
        name: user_encoding or detect_encoding(content, path / name)
        for name, content in contents.items()
    }
    legacy_names = [name for name, encoding in encodings.items() if not is_unicode(encoding)]
    if not legacy_names:
        return encodings, []
    sample = b"\n".join(contents[name] for name in legacy_names)
    shared_encoding = user_encoding or detect_encoding(sample, path)
    source = f"{path} ({len(legacy_names):,} of {len(encodings):,} files)"
    notes = describe_encoding(sample, source, shared_encoding, bool(user_encoding))
    return encodings | dict.fromkeys(legacy_names, shared_encoding), notes
