"""One interface to the files in a directory, a zip archive or a tar archive."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from textmill.core.decoding import get_uncompressed_name
from textmill.core.errors import TextmillError

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz")
_ZIP_ENCRYPTED_FLAG = 1


@dataclass
class ArchiveMember:
    """A file in an archive or directory, with the subset of `Path` methods that readers use."""

    container: Path
    path: PurePosixPath  # relative to `container`
    size: int
    opener: Callable[[], IO[bytes] | None]

    @property
    def name(self) -> str:
        return self.path.name

    def is_dir(self) -> bool:
        return False

    def open(self, mode: str = "rb") -> IO[bytes]:
        return self.opener() or io.BytesIO()

    def __str__(self) -> str:
        return f"{self.container}/{self.path}"


def is_archive(name: str) -> bool:
    """Return whether the file name has a zip or tar suffix, ignoring any compression suffix."""
    return get_uncompressed_name(Path(name)).suffix in ARCHIVE_SUFFIXES


def _is_ignored_file(path: PurePosixPath) -> bool:
    is_hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    return is_hidden or path.name in ("Thumbs.db", "desktop.ini")


@contextmanager
def open_members(path: Path) -> Iterator[Iterator[ArchiveMember]]:
    """Yield an iterator over the files in `path`, without hidden and operating system files.

    The files are in stored order, since seeking backwards in a compressed tar is slow.
    """
    try:
        with ExitStack() as stack:
            members = _iter_members(path, stack)
            yield (member for member in members if not _is_ignored_file(member.path))
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = str(error).partition(":\n")[0]
        raise TextmillError(f"{path} is not a readable archive: {cause}.") from None


def _iter_members(path: Path, stack: ExitStack) -> Iterator[ArchiveMember]:
    if path.is_dir():
        for file in filter(Path.is_file, path.rglob("*")):
            member_path = PurePosixPath(file.relative_to(path).as_posix())
            yield ArchiveMember(path, member_path, file.stat().st_size, partial(io.FileIO, file))
    elif path.name.lower().endswith(".zip"):
        archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(path.open("rb"))))
        for entry in archive.infolist():
            if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise TextmillError(f"{path} has a password. Unpack it first.")
            if not entry.is_dir():
                opener = partial(archive.open, entry)
                member_path = PurePosixPath(entry.filename.replace("\\", "/"))
                yield ArchiveMember(path, member_path, entry.file_size, opener)
    else:
        stream = stack.enter_context(path.open("rb"))
        tar = stack.enter_context(tarfile.TarFile.open(fileobj=stream))
        for info in tar:
            if info.isfile():
                member_path = PurePosixPath(info.name)
                yield ArchiveMember(path, member_path, info.size, partial(tar.extractfile, info))
