"""Tracking of the files that users' components open directly.

These files are known only after the code has run, so they cannot be part of a cache key. Instead,
a stored result includes their hashes, and is valid only while the hashes match.
"""

import ast
import os
import re
import stat
import sys
import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

from textmill.components.fingerprint import compute_digest
from textmill.components.libraries import is_installed
from textmill.core.files import get_cache_directory, hash_path_content, to_relative_path

FileDependencies = dict[str, str]  # content hashes by path

_ABSENT, _CHANGED = "absent", "changed while running"  # stored instead of a hash
_FILE_NAME_PATTERN = re.compile(r"[^\0\n]{1,255}\.[A-Za-z]\w{0,11}")
_IGNORED_DIRECTORIES = ("/proc/", "/sys/", "/dev/")
_PACKAGE_DIRECTORY = Path(__file__).parent.parent

_tracked_sources: set[str] = set()  # users' source files
_dependencies: FileDependencies = {}
_read_paths: set[str] = set()  # observed reads; other dependencies were only referenced by name
_written_paths: set[str] = set()
_thread_state = threading.local()


def get_file_dependencies() -> FileDependencies:
    """Return the dependencies recorded so far, sorted by path, without write-only files."""
    paths = [path for path in sorted(_dependencies) if path not in _written_paths]
    return {path: _dependencies[path] for path in paths}


def hash_dependency_files(paths: Iterable[str]) -> FileDependencies:
    """Return the current hash of each path."""
    return {path: _hash_dependency(path) for path in paths}


def are_files_unchanged(dependencies: FileDependencies) -> bool:
    """Return whether every file still has its recorded hash."""
    if _CHANGED in dependencies.values():
        return False
    return hash_dependency_files(dependencies) == dependencies


def add_file_dependencies(dependencies: FileDependencies) -> None:
    """Record `dependencies`, such as those of a result from another process or a previous run.

    A path that already has a different hash is marked as changed.
    """
    for path, content_hash in dependencies.items():
        if _dependencies.setdefault(path, content_hash) != content_hash:
            _dependencies[path] = _CHANGED


def track_source_files(sources: Iterable[Path]) -> None:
    """Start recording the files that the code in `sources` opens.

    Native libraries raise no audit events, so file names in string literals are recorded too.
    """
    _install_audit_hook()
    for source in sources:
        if str(source) not in _tracked_sources:
            _tracked_sources.add(str(source))
            nodes = ast.walk(ast.parse(source.read_bytes()))
            literals = [node.value for node in nodes if type(node) is ast.Constant]
            record_referenced_files(literals, source.parent)


def record_referenced_files(values: Iterable[Any], base_directory: Path | None = None) -> None:
    """Record each string in `values` that names an existing file or has the form of a file name.

    A relative name is resolved against both the working directory and `base_directory`.
    """
    for value in values:
        if not isinstance(value, str):
            continue
        if _FILE_NAME_PATTERN.fullmatch(value) or _is_file(value, base_directory):
            path = os.path.expanduser(value)
            candidate_paths = [path if os.path.isabs(path) else to_relative_path(path)]
            if base_directory and not is_installed(base_directory):
                candidate_paths.append(to_relative_path(base_directory / path))
            add_file_dependencies(hash_dependency_files(candidate_paths))


def _is_file(name: str, base_directory: Path | None) -> bool:
    if os.path.isfile(name):
        return True
    return base_directory is not None and os.path.isfile(base_directory / name)


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.listdir", "os.scandir", "sqlite3.connect"):
        return
    target = arguments[0] or "."
    is_hashing = getattr(_thread_state, "is_hashing", False)
    if not isinstance(target, str | bytes | os.PathLike) or is_hashing:
        return
    path = Path(os.path.abspath(os.fsdecode(target)))
    if not _is_called_by_user_code() or not _is_data_file(path):
        return
    relative_path = to_relative_path(path)
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC):
        if relative_path not in _read_paths:
            _written_paths.add(relative_path)  # a log is not an input, although the code names it
    else:
        _read_paths.add(relative_path)
        _written_paths.discard(relative_path)
        add_file_dependencies(hash_dependency_files([relative_path]))


def _is_called_by_user_code() -> bool:
    """Search the stack up to the nearest import: files read on import belong to that library."""
    frame: FrameType | None = sys._getframe(2)
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if frame.f_code.co_filename in _tracked_sources:
            return True
        frame = frame.f_back
    return False


def _is_data_file(path: Path) -> bool:
    """Exclude code, which is fingerprinted, and textmill's cache, which affects no result."""
    is_code = (
        path.suffix in (".py", ".pyc")
        or is_installed(path)
        or path.is_relative_to(_PACKAGE_DIRECTORY)
    )
    is_cache = path.is_relative_to(get_cache_directory("").absolute())
    return not (is_code or is_cache or str(path).startswith(_IGNORED_DIRECTORIES))


def _hash_dependency(path: str) -> str:
    _thread_state.is_hashing = True  # so that the audit hook ignores these reads
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return compute_digest(sorted(set(os.listdir(path)) - {"__pycache__"}))
        if not stat.S_ISREG(status.st_mode):
            return _CHANGED
        return _hash_file_cached(
            os.path.abspath(path), status.st_ctime_ns, status.st_mtime_ns, status.st_size
        )
    except OSError, ValueError:
        return _ABSENT
    finally:
        _thread_state.is_hashing = False


@lru_cache(maxsize=4096)
def _hash_file_cached(path: str, *stat_signature: int) -> str:
    """Cached by `stat_signature`, since a component may reopen the same file for every text."""
    return hash_path_content(Path(path))
