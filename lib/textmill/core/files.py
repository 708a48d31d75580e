"""Paths of project, package and cache files; atomic writes; content hashes."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import xxhash

from textmill.core.partial_files import create_partial_path

PACKAGE = __name__.removesuffix(".core.files")  # a packaged model vendors it under another name
# It has the layout of a project. It is inside the package, so it never contains users' files.
PACKAGE_DATA_DIRECTORY = Path(__file__).parent.parent / "shipped"
_READ_CHUNK_BYTES = 1 << 22


def glob_project_files(pattern: str) -> list[Path]:
    """Return the matches of a relative `pattern` in the current project, then in the package."""
    roots = dict.fromkeys([Path.cwd(), PACKAGE_DATA_DIRECTORY])
    return [path for root in roots for path in sorted(root.glob(pattern))]


def find_project_file(relative_path: str) -> Path | None:
    """Return the file or directory in the current project, else in the package, else None."""
    candidates = (Path(relative_path), PACKAGE_DATA_DIRECTORY / relative_path)
    return next((path for path in candidates if path.exists()), None)


def find_yaml_files(directory: str) -> dict[str, Path]:
    """Return the YAML files in `directory` by stem. Project files override the package's."""
    paths = reversed(glob_project_files(f"{directory}/*.yaml"))
    return dict(sorted({path.stem: path for path in paths}.items()))


def get_cache_directory(subdirectory: str) -> Path:
    """Return a path in `$TEXTMILL_CACHE` or the user's cache directory, without creating it."""
    root = os.environ.get("TEXTMILL_CACHE") or platformdirs.user_cache_dir("textmill")
    return Path(root) / subdirectory


def make_private_directory(directory: Path) -> None:
    """Create a cache subdirectory that only its owner can read, since it contains users' text."""
    directory.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    directory.mkdir(exist_ok=True, mode=0o700)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` unless the block raises."""
    with add_filename_to_errors(path):
        if path.exists() and not path.is_file():
            yield path  # a pipe or a device cannot be replaced by a rename
            return
        target = path.resolve() if path.is_symlink() else path
        target.parent.mkdir(parents=True, exist_ok=True)
        previous_status = target.stat() if target.exists() else None
        with create_partial_path(target.parent, path.suffix) as temp_path:
            if previous_status:
                temp_path.touch(0o600)  # until it has the previous file's permissions
            yield temp_path
            if previous_status:
                copy_permissions(previous_status, temp_path)
            os.replace(temp_path, target)


def copy_permissions(status: os.stat_result, path: Path) -> None:
    """Give `path` the mode in `status`, and its owner and group if this process may."""
    with suppress(OSError, AttributeError):
        os.chown(path, status.st_uid, status.st_gid)
    path.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def add_filename_to_errors(path: Path | str) -> Iterator[None]:
    """Add `path` to disk-full, quota and file-size errors, which a write raises without one."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None


def write_file(path: Path, content: str | bytes) -> None:
    """Write `content` atomically, creating the parent directories. Text is encoded as UTF-8."""
    with replace_atomically(path) as temp_path:
        temp_path.write_bytes(content.encode() if isinstance(content, str) else content)


def hash_path_content(path: Path) -> str:
    """Return a hash of a file's bytes, or of the names and bytes of all files in a directory."""
    hasher = xxhash.xxh3_128()
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    for file in files:
        if file.is_file():
            hasher.update(f"\0{file.relative_to(path)}\0{file.stat().st_size}\0".encode())
            with file.open("rb") as stream:
                while chunk := stream.read(_READ_CHUNK_BYTES):
                    hasher.update(chunk)
    return hasher.hexdigest()


def get_change_time(path: Path) -> float:
    """Return when `path` last changed. Tools can backdate its mtime, but not its ctime."""
    status = path.stat()
    return max(status.st_ctime, min(status.st_mtime, time.time()))


def to_relative_path(path: str | Path) -> str:
    """Return `path` relative to the working directory, so that all project copies agree on it."""
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # on another Windows drive
        return os.path.abspath(path)
