"""Downloading, verifying and caching the files that third parties publish."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, cast
from urllib.parse import urlsplit

from textmill.components.fingerprint import compute_digest
from textmill.core.archive_members import ArchiveMember, is_archive, open_members
from textmill.core.decoding import get_uncompressed_name, open_bytes, strip_compression_suffix
from textmill.core.errors import TextmillError, format_list
from textmill.core.files import (
    PACKAGE_DATA_DIRECTORY,
    get_cache_directory,
    hash_path_content,
    make_private_directory,
    replace_atomically,
    write_file,
)
from textmill.core.settings import Settings, convert_settings, read_yaml

_MAX_ARCHIVE_DEPTH = 2  # of nested archives
_TIMEOUT_SECONDS = 30


class DownloadFileInfo(Settings):
    """The identifying properties of one file in a download."""

    member: str = ""  # the end of its path in the published archive
    size: int | None = None
    sha256: str | None = None


class Download(Settings, kw_only=True):
    """The source of some files: an archive, a base URL that ends in `/`, or a PyPI package."""

    url: str = ""
    requirement: str = ""  # a Python source distribution, instead of `url`
    sha256: str | None = None  # of the whole download
    archive: str = ""  # the nested archive that contains the files
    restricted: bool = False  # the user must accept its terms first
    by_hand: str = ""  # why it has no URL and must be downloaded manually
    files: dict[str, DownloadFileInfo] = {}  # by relative path in the catalogue

    @property
    def address(self) -> str:
        return self.url or self.requirement


@cache
def load_download_catalogue() -> dict[str, Download]:
    """Return the entries of the package's `data/downloads.yaml`, by name."""
    entries = read_yaml(PACKAGE_DATA_DIRECTORY / "data/downloads.yaml")
    return convert_settings(entries, dict[str, Download], "downloads")


@dataclass(frozen=True)
class RemoteFile:
    """One file of a download, identified by its relative path in the catalogue."""

    relative_path: str
    download: Download

    @property
    def file_info(self) -> DownloadFileInfo:
        return self.download.files.get(self.relative_path, DownloadFileInfo())

    @property
    def member(self) -> str:
        """A glob pattern for the end of the file's path in the download."""
        name = self.file_info.member or strip_compression_suffix(Path(self.relative_path)).name
        return f"{self.download.archive}*/{name}" if self.download.archive else name

    @property
    def _cache_directory(self) -> Path:
        # Hash `relative_path`: paths that differ only in case collide on some file systems.
        cache_key = compute_digest(self.relative_path, self.download.sha256)
        return get_cache_directory("downloads").absolute() / cache_key

    def find_cached_copy(self) -> Path | None:
        """Return the path of the cached file, or None if it is absent or corrupt."""
        for checksum_path in self._cache_directory.glob("*.receipt"):
            path = checksum_path.with_suffix("")
            if path.is_file() and checksum_path.read_text("latin-1") == hash_path_content(path):
                return path
        return None

    def save_to_cache(self, file: ArchiveMember) -> None:
        """Copy `file` into the cache, with a checksum file."""
        make_private_directory(self._cache_directory.parent)
        # Use the published name: readers are selected by suffix, which a renamed copy may lack.
        compression_suffix = file.name.removeprefix(strip_compression_suffix(Path(file.name)).name)
        target = self._cache_directory / (PurePosixPath(self.member).name + compression_suffix)
        with (
            replace_atomically(target) as temp_path,
            file.open() as source,
            temp_path.open("wb") as destination,
        ):
            shutil.copyfileobj(source, destination)
        write_file(target.with_name(f"{target.name}.receipt"), hash_path_content(target))

    def matches_path(self, file: ArchiveMember) -> bool:
        """Return whether the path of `file` ends with `relative_path` or with `member`."""
        path = strip_compression_suffix(Path(f"/{file}")).as_posix()
        catalogue_path = strip_compression_suffix(Path(self.relative_path)).as_posix()
        if path.endswith(f"/{catalogue_path}"):
            return True
        return fnmatchcase(path.lower(), f"*/{self.member.lower()}")

    def is_checksum_candidate(self, file: ArchiveMember) -> bool:
        """Return whether `file` has this file's name or size, and a checksum could confirm it."""
        name, published_name = Path(file.name), Path(self.member)
        has_same_name = get_uncompressed_name(name) == get_uncompressed_name(published_name)
        return bool(self.file_info.sha256) and (has_same_name or self.file_info.size == file.size)


def import_remote_files(remote_files: Sequence[RemoteFile], container: Path) -> dict[str, str]:
    """Cache those of `remote_files` that are in `container`, a file, directory or archive.

    A file with a known checksum is recognised under any name. Return an error message, by relative
    path, for each file that is present only with a different checksum.
    """
    if not remote_files:
        return {}
    pending = {remote.relative_path: remote for remote in remote_files}
    mismatches = {}
    for file in _iter_container_files(container, remote_files):
        candidates = [
            remote
            for remote in pending.values()
            if remote.matches_path(file) or remote.is_checksum_candidate(file)
        ]
        needs_checksum = any(remote.file_info.sha256 for remote in candidates)
        checksum = _compute_sha256(file) if needs_checksum else None
        for remote in candidates:
            if remote.file_info.sha256 in (None, checksum):
                remote.save_to_cache(file)
                del pending[remote.relative_path]
            elif remote.matches_path(file):
                project_path = strip_compression_suffix(Path(remote.relative_path))
                mismatches[remote.relative_path] = (
                    f"{file.name} is not the file that textmill expects: its checksum differs. "
                    f"If you trust it, put it at data/{project_path} in your project."
                )
        if not pending:
            break
    return {path: mismatches[path] for path in pending if path in mismatches}


def _compute_sha256(file: ArchiveMember) -> str:
    """Return the SHA-256 of the decompressed content of `file`."""
    with open_bytes(cast(Path, file)) as stream:
        return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest()


def _iter_container_files(
    container: Path, remote_files: Sequence[RemoteFile]
) -> Iterator[ArchiveMember]:
    container = container.absolute()
    if container.is_dir():
        with open_members(container) as members:
            for member in members:
                with suppress(TextmillError):  # the directory may have unrelated, corrupt archives
                    yield from _expand_archives(member, remote_files, _MAX_ARCHIVE_DEPTH)
    else:
        name, size = PurePosixPath(container.name), container.stat().st_size
        file = ArchiveMember(container.parent, name, size, partial(io.FileIO, container))
        yield from _expand_archives(file, remote_files, _MAX_ARCHIVE_DEPTH)


def _expand_archives(
    file: ArchiveMember, remote_files: Sequence[RemoteFile], max_depth: int
) -> Iterator[ArchiveMember]:
    """Yield `file`, or its members if it is an archive that is not itself in `remote_files`."""
    is_expandable = max_depth > 0 and is_archive(file.name)
    if not is_expandable or any(remote.matches_path(file) for remote in remote_files):
        yield file
        return
    with open_members(cast(Path, file)) as members:
        for member in members:
            yield from _expand_archives(member, remote_files, max_depth - 1)


def fetch_download(download: Download, requested_files: Sequence[RemoteFile]) -> None:
    """Download and cache `requested_files`, or raise TextmillError.

    All catalogued files in an archive are cached, so that it is downloaded only once.
    """
    is_base_url = download.url.endswith("/")
    candidates = list(requested_files)
    if not is_base_url:
        candidates += [RemoteFile(relative_path, download) for relative_path in download.files]
    uncached_files = {
        remote.relative_path: remote for remote in candidates if not remote.find_cached_copy()
    }
    make_private_directory(get_cache_directory("downloads"))
    with tempfile.TemporaryDirectory(dir=get_cache_directory("downloads")) as temp_directory:
        if download.requirement:
            _download_with_pip(download, Path(temp_directory))
        elif is_base_url:
            for remote in uncached_files.values():
                target = Path(temp_directory, remote.member)
                _download_url(download.url + remote.member, target, None)
        else:
            target = Path(temp_directory, PurePosixPath(urlsplit(download.url).path).name)
            _download_url(download.url, target, download.sha256)
        mismatches = import_remote_files(list(uncached_files.values()), Path(temp_directory))
    missing_names = [
        PurePosixPath(remote.member).name
        for remote in requested_files
        if not remote.find_cached_copy()
    ]
    if missing_names:
        cause = " ".join(mismatches.values()) or f"It no longer holds {format_list(missing_names)}."
        raise TextmillError(f"{download.address} has changed. {cause}")


def _download_url(url: str, target: Path, sha256: str | None) -> None:
    import pooch
    import requests

    if mirror := os.environ.get("TEXTMILL_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.partition('://')[2]}"
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        timeout=_TIMEOUT_SECONDS,
        headers={"User-Agent": "textmill"},  # some hosts reject the default of `requests`
        chunk_size=1 << 16,
    )
    try:
        pooch.retrieve(url, sha256, target.name, target.parent, downloader=downloader)
    except requests.HTTPError as error:
        status = error.response.status_code
        raise TextmillError(f"{url} returned HTTP status {status}: it may have moved.") from None
    except requests.RequestException:
        raise TextmillError(f"{url} could not be fetched. Check the network.") from None
    except ValueError:
        raise TextmillError(f"{url} has changed: its checksum differs.") from None


def _download_with_pip(download: Download, directory: Path) -> None:
    # pip verifies the hash before it runs any code from the distribution.
    requirements_path = directory / "requirements.txt"
    requirements_path.write_text(f"{download.requirement} --hash=sha256:{download.sha256}\n")
    package = download.requirement.partition("=")[0]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary"]
    command += [package, "--require-hashes", "-r", str(requirements_path), "-d", str(directory)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise TextmillError(
            f"pip could not download {download.requirement}. Check the network and run again. "
            f"pip's output: {result.stderr.strip()[-400:]}"
        )
