"""Code fingerprints: hashes of a module's syntax tree, its imports and their library versions."""

import ast
import importlib.machinery
import importlib.util
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from textmill.components.libraries import find_module_origin, get_library_version, is_installed
from textmill.core.files import get_change_time, to_relative_path
from textmill.core.parse_cache import parse_with_cache

_STARTED = time.time()
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_RUNTIME_DIRECTORY = _PACKAGE_DIRECTORY / "runtime"
_USER_KEY_PREFIX = "user."
_FIELDS_WITH_ZERO_VALUES = ("value", "level", "is_async", "simple")  # of AST nodes
_stale_bytecode_sources: set[Path] = set()  # files whose outdated bytecode may have been imported
_ParseResult = tuple[str, list[tuple[int, str]]]  # a digest, and each import's level and name


def compute_digest(*values: Any) -> str:
    """Return a hash of JSON-like values that does not depend on the order of mapping keys."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(values, order="sorted"))


def make_store_key(*values: Any) -> str | None:
    """Return a key, or None if any value is None: results of unidentified code are not stored."""
    return None if any(value is None for value in values) else derive_key(*values)


def derive_key(*values: Any) -> str:
    """Return a digest of `values`, with the user-code prefix if any of them has that prefix."""
    encoded = msgspec.json.encode(values, order="sorted")
    prefix = _USER_KEY_PREFIX if f'"{_USER_KEY_PREFIX}'.encode() in encoded else ""
    return prefix + xxhash.xxh3_128_hexdigest(encoded)


def is_user_code_key(key: str) -> bool:
    """Return whether `key` depends on user code, whose file dependencies must also be checked."""
    return key.startswith(_USER_KEY_PREFIX)


@dataclass(frozen=True)
class CodeFingerprint:
    full_hash: str  # of all reachable modules, and the versions of the libraries that they import
    user_code_hash: str  # excludes textmill and libraries, so that it survives their upgrades
    is_unmodified: bool  # no file changed since start-up, so the hashes describe the running code
    user_files: tuple[Path, ...]


@dataclass
class _ModuleInfo:
    syntax_hash: str
    is_textmill: bool
    is_modified: bool
    imported_files: set[Path] = field(default_factory=set)
    library_versions: set[str] = field(default_factory=set)


def find_reachable_modules(file: Path) -> dict[Path, _ModuleInfo]:
    """Return `file` and its transitive imports by path, excluding installed libraries."""
    modules: dict[Path, _ModuleInfo] = {}
    pending = {file}
    while pending:
        path = pending.pop()
        if str(path).startswith(f"{_PACKAGE_DIRECTORY}{os.sep}"):
            modules[path] = _inspect_package_module(path)
        else:
            modules[path] = _inspect_module(path, is_textmill=False)
        pending.update(child for child in modules[path].imported_files if child not in modules)
    return modules


def compute_file_fingerprint(file: Path) -> CodeFingerprint:
    """Return the fingerprint of the source file `file` and its transitive imports."""
    modules_by_path = find_reachable_modules(file)
    modules = modules_by_path.values()
    user_files = sorted(path for path, module in modules_by_path.items() if not module.is_textmill)
    syntax_hashes = sorted(module.syntax_hash for module in modules)
    library_versions = {version for module in modules for version in module.library_versions}
    full_hash = compute_digest(syntax_hashes, sorted(library_versions), sys.version_info[:2])
    if user_files:
        # Identical code in another directory would open different files by relative path.
        location = get_library_version(file) if is_installed(file) else to_relative_path(file)
        full_hash = _USER_KEY_PREFIX + compute_digest(full_hash, location)
    user_syntax_hashes = sorted(modules_by_path[path].syntax_hash for path in user_files)
    return CodeFingerprint(
        full_hash=full_hash,
        user_code_hash=compute_digest(user_syntax_hashes),
        is_unmodified=not any(module.is_modified for module in modules),
        user_files=tuple(user_files),
    )


@cache
def _inspect_package_module(path: Path) -> _ModuleInfo:
    module = _inspect_module(path, is_textmill=True)
    if path.parent == _RUNTIME_DIRECTORY:  # whether Dask is installed affects no result
        module.library_versions.clear()
    return module


def _inspect_module(path: Path, is_textmill: bool) -> _ModuleInfo:
    source = path.read_bytes()
    parse = partial(_parse_module, source, path)
    syntax_hash, imports = parse_with_cache(source, __file__, parse) if is_textmill else parse()
    _remove_stale_bytecode(path, source)
    module = _ModuleInfo(syntax_hash, is_textmill, _is_modified(path))
    import_root = _PACKAGE_DIRECTORY.parent if is_textmill else _find_import_root(path)
    for level, name in imports:
        top_level_name = name.partition(".")[0]
        if level:
            module.imported_files.update(_find_module_files(path.parents[level - 1], name))
        elif top_level_name == "textmill":
            # textmill/__init__.py reaches every module, so it counts only for users' modules.
            package_files = _find_package_files(name)
            module.imported_files.update(package_files[1:] if is_textmill else package_files)
        elif not is_textmill and _is_local_import(top_level_name, path, import_root):
            module.imported_files.update(_find_module_files(import_root, name))
        elif top_level_name not in sys.stdlib_module_names:
            origin = find_module_origin(top_level_name)
            if origin and is_installed(origin):
                module.library_versions.add(get_library_version(origin))
            elif origin:
                module.imported_files.update(_find_module_files(_find_import_root(origin), name))
    return module


def _is_local_import(top_level_name: str, importing_file: Path, import_root: Path) -> bool:
    """Return whether the name is the importing file's package, or an uninstalled sibling."""
    if top_level_name == importing_file.relative_to(import_root).parts[0]:
        return True
    return not is_installed(import_root) and bool(_find_module_files(import_root, top_level_name))


@cache
def _find_package_files(dotted_name: str) -> list[Path]:
    return _find_module_files(_PACKAGE_DIRECTORY.parent, dotted_name)


@cache
def compute_module_fingerprint(module_name: str) -> CodeFingerprint:
    """Return the fingerprint of one of textmill's modules, given its dotted name."""
    return compute_file_fingerprint(_find_package_files(module_name)[-1])


def get_module_hash(module_name: str) -> str | None:
    """Return the full hash of a textmill module, or None if its code changed since start-up."""
    fingerprint = compute_module_fingerprint(module_name)
    return fingerprint.full_hash if fingerprint.is_unmodified else None


def _find_import_root(file: Path) -> Path:
    directory = file.parent
    while (directory / "__init__.py").is_file():
        directory = directory.parent
    return directory


def _find_module_files(root: Path, dotted_name: str) -> list[Path]:
    """Return the files that importing `dotted_name` runs. Its last segment may be an attribute."""
    files, stem = [], str(root)
    for segment in dotted_name.split("."):
        stem = os.path.join(stem, segment)
        candidates = (f"{stem}/__init__.py", f"{stem}.py")
        files += [Path(candidate) for candidate in candidates if os.path.isfile(candidate)]
    return files


def _parse_module(source: bytes, path: Path, import_suffix: str = "") -> _ParseResult:
    """Return a digest of the syntax tree without docstrings, and the module's imports.

    Saved models hold this digest for a plugin, so the serialisation must never change. Fields that
    are empty or zero are omitted, which makes it independent of the fields that a Python version
    adds, unless the source uses the new syntax.
    """
    imports: list[tuple[int, str]] = []

    def serialise_node(node: Any) -> str:
        suffix = ""
        if (node_type := type(node)) is ast.Import:
            imports.extend((0, alias.name) for alias in node.names)
            suffix = import_suffix
        elif node_type is ast.ImportFrom:
            base = f"{node.module}." if node.module else ""
            imports.extend((node.level, base + alias.name) for alias in node.names)
            suffix = import_suffix
        elif node_type is ast.Expr and type(node.value) is ast.Constant:
            return ""
        elif not isinstance(node, ast.AST):
            return ascii(node)
        text = node_type.__name__
        for name in node._fields:
            value = getattr(node, name, None)
            if value or (value is not None and name in _FIELDS_WITH_ZERO_VALUES):
                children = value if type(value) is list else [value]
                if content := ",".join(filter(None, map(serialise_node, children))):
                    text += f" {name}({content})"
        return text + suffix

    return compute_digest(serialise_node(ast.parse(source, path))), imports


def compute_format_2_hash(fingerprint: CodeFingerprint) -> str:
    """Return `fingerprint.user_code_hash` as stored by format 2 models saved under Python 3.15.

    That hash included the `is_lazy` field, which Python 3.15 adds to every import node.
    """
    syntax_hashes = (
        _parse_module(path.read_bytes(), path, " is_lazy(0)")[0] for path in fingerprint.user_files
    )
    return compute_digest(sorted(syntax_hashes))


def _find_imported_files() -> list[Path]:
    """Return the source files of the imported modules outside installed libraries."""
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    local_files = (file for file in files if isinstance(file, str) and not is_installed(file))
    return [Path(file) for file in local_files if os.path.isfile(file)]


def find_modified_modules() -> list[Path]:
    """Return the imported files, outside installed libraries, that differ from the running code."""
    return list(filter(_is_modified, _find_imported_files()))


def _is_modified(path: Path) -> bool:
    return path in _stale_bytecode_sources or _STARTED < get_change_time(path) <= time.time()


def _remove_stale_bytecode(path: Path, source: bytes) -> None:
    """Python validates bytecode by the source's size and mtime, which an edit can preserve."""
    bytecode_path = Path(importlib.util.cache_from_source(str(path)))
    if is_installed(path) or not bytecode_path.exists():
        return
    if get_change_time(path) < bytecode_path.stat().st_mtime:
        return
    loader = importlib.machinery.SourceFileLoader(path.stem, str(path))
    if loader.get_code(path.stem) != loader.source_to_code(source, path):
        with suppress(OSError):
            bytecode_path.unlink()
        if bytecode_path.exists() or path in _find_imported_files():
            _stale_bytecode_sources.add(path)
