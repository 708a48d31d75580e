"""Packaging one model as a wheel that vendors textmill's source under another name."""

import base64
import hashlib
import inspect
import json
import keyword
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from textmill.components.registry import find_component
from textmill.core.archive import write_archive
from textmill.core.errors import TextmillError
from textmill.core.files import PACKAGE_DATA_DIRECTORY, replace_atomically, write_file
from textmill.core.settings import write_json
from textmill.inference.persistence import MODEL_FILE, Model
from textmill.resources.encoder_files import Repository

_SOURCE_DIRECTORY, _TEMPLATE_DIRECTORY = (
    PACKAGE_DATA_DIRECTORY.parent,
    Path(__file__).with_name("wheel"),
)
_EXCLUDED_PATHS = ("cli", "project", "analysis", "__main__.py")
# Imported only for some texts and batch sizes, so the probe may not detect them.
_BASE_LIBRARIES = ("numpy", "regex", "threadpoolctl")
_SERVE_LIBRARIES = ("fastapi", "uvicorn", "httptools", "jinja2")
_PROBE_TEXTS = [
    "Not good, @you!! :) 10 caf\u00e9s at http://a.b \u4f60\u597d \U0001f600. Why?\n\n> Fine",
    "a b",
]


def write_wheel(
    model: Model, name: str, version: str, output_directory: Path
) -> tuple[Path, list[str]]:
    """Write the wheel of `model`, and return its path and the libraries that it requires."""
    module, version = _validate_name_and_version(name, version)
    _check_no_local_encoders(model.state())
    with tempfile.TemporaryDirectory() as temp_directory:
        root = Path(temp_directory, "wheel")
        _write_package(model, root / module)
        libraries = _find_imported_libraries(
            root, module, _build_probe_rows(model), Path(temp_directory, "cache")
        )
        if module in libraries:
            raise TextmillError(f"--name {name}: the model needs a library of that name.")
        requirements = _format_requirements(libraries)
        dist_info_directory = root / f"{module.lower()}-{version}.dist-info"
        _write_dist_info(dist_info_directory, model, name, version, requirements)
        wheel_path = output_directory / f"{dist_info_directory.stem}-py3-none-any.whl"
        _write_wheel_archive(root, dist_info_directory, wheel_path)
    return wheel_path, [Requirement(line).name for line in requirements]


def _write_dist_info(
    directory: Path, model: Model, name: str, version: str, requirements: list[str]
) -> None:
    """Write METADATA, WHEEL and textmill's licence to `directory`."""
    extras = [f'{line}; extra == "serve"' for line in _format_requirements(_SERVE_LIBRARIES)]
    lines = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        "Summary: A text classifier, made with textmill",
        f"Requires-Python: {metadata.metadata('textmill')['Requires-Python']}",
        "Provides-Extra: serve",
        *(f"Requires-Dist: {line}" for line in (*requirements, *extras)),
    ]
    write_file(directory / "METADATA", "\n".join([*lines, "", _format_credits(model)]))
    write_file(
        directory / "WHEEL",
        "Wheel-Version: 1.0\nGenerator: textmill\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    )
    for file in metadata.files("textmill") or ():
        if file.name == "LICENSE":
            write_file(directory / "LICENSE.textmill", file.read_binary())


def get_module_name(distribution_name: str) -> str:
    """Return the name under which a packaged model is imported."""
    return distribution_name.replace("-", "_")


def _validate_name_and_version(name: str, version: str) -> tuple[str, str]:
    """Return the module name and the normalised version, or raise if either is invalid."""
    module = get_module_name(name)
    is_identifier = re.fullmatch(r"[A-Za-z]([A-Za-z0-9]|_(?=[A-Za-z0-9]))*", module)
    if not is_identifier or keyword.iskeyword(module):
        raise TextmillError(f"--name {name}: use letters, digits and single _, from a letter on.")
    dependency_names = map(str.lower, _get_declared_requirements())
    if module.lower() in ("textmill", *sys.stdlib_module_names, *dependency_names):
        raise TextmillError(f"--name {name}: another library has that name.")
    try:
        return module, str(Version(version))
    except InvalidVersion:
        raise TextmillError(f"--version {version}: give one such as 1.2.0.") from None


def _check_no_local_encoders(state: Any) -> None:
    """Raise if the nested model `state` refers to an encoder in a local directory."""
    if not isinstance(state, dict):
        return
    if {"checksum", "files"} <= state.keys() and Repository(state["name"]).is_local:
        raise TextmillError(
            f"The encoder is the local directory {state['name']}, which the wheel's users lack. "
            "Train with an id on the hub."
        )
    for child in state.values():
        _check_no_local_encoders(child)


def _write_package(model: Model, package_directory: Path) -> None:
    """Write the vendored source, the entry points, the plugins and the model."""
    package_name = package_directory.name
    for file in _SOURCE_DIRECTORY.rglob("*"):
        parts = file.relative_to(_SOURCE_DIRECTORY).parts
        if file.is_file() and parts[0] not in _EXCLUDED_PATHS and "__pycache__" not in parts:
            _copy_source(file, package_directory.joinpath("_textmill", *parts), package_name)
    for name in ("__init__.py", "__main__.py"):
        _copy_source(_TEMPLATE_DIRECTORY / f"{name}.txt", package_directory / name, package_name)
    state = model.state()
    _copy_plugins(state["components"], package_directory)
    # Plugins ship with the model, and rewriting their imports changes their hashes, so the model
    # must not verify them.
    state["components"] = [
        entry for entry in state["components"] if find_component(*entry[:2]).is_built_in
    ]
    write_archive(package_directory / MODEL_FILE, state)


def _copy_plugins(components: Iterable[Any], package_directory: Path) -> None:
    """Copy the source files of the user-defined `components`, and list them in plugins.json."""
    plugin_files = set[Path]()
    for kind, name, _ in components:
        if (component := find_component(kind, name)).is_built_in:
            continue
        if component.is_dynamically_defined or not component.import_fingerprint:
            raise TextmillError(f"The {kind} '{name}' must be in a file of its own to be packaged.")
        plugin_file = Path(inspect.getsourcefile(component.target) or "").absolute()
        plugin_files.add(plugin_file)
        for source in component.import_fingerprint.user_files:
            if not source.is_relative_to(plugin_file.parent):
                raise TextmillError(
                    f"The {kind} '{name}' imports {source}. Move that file into the directory of "
                    f"{plugin_file.name}."
                )
            target = package_directory / "plugins" / source.relative_to(plugin_file.parent)
            _copy_source(source, target, package_directory.name)
    write_json(package_directory / "plugins.json", sorted(file.name for file in plugin_files))


def _copy_source(source: Path, target: Path, package_name: str) -> None:
    """Copy a file. In Python source, imports of textmill are redirected to the vendored copy."""
    content = source.read_bytes()
    if source.suffix == ".py":
        vendored_name = f"{package_name}._textmill".encode()
        content = re.sub(rb"(?m)^(\s*)from textmill\b", rb"\1from " + vendored_name, content)
        content = re.sub(
            rb"(?m)^(\s*)import textmill\b( as \w+)?",
            lambda match: b"%simport %s%s" % (match[1], vendored_name, match[2] or b" as textmill"),
            content,
        )
    write_file(target, content)


def _build_probe_rows(model: Model) -> list[dict[str, Any]]:
    """Return sample rows with every column that `model` reads."""
    roles = model.schema.roles
    non_text_cells = dict.fromkeys(roles.features, "1") | {
        roles.term: "a",
        roles.topic: "a",
        roles.start: 0,
        roles.end: 1,
    }
    return [
        {name: cell for name, cell in non_text_cells.items() if name}
        | dict.fromkeys(roles.text, f"a {text}")
        for text in _PROBE_TEXTS
    ]


def _find_imported_libraries(
    root: Path, module: str, probe_rows: list[dict[str, Any]], cache_directory: Path
) -> list[str]:
    """Return the libraries that the package imports to predict and explain with an empty cache."""
    program = (_TEMPLATE_DIRECTORY / "probe.py.txt").read_text("utf-8")
    environment = os.environ | {
        "TEXTMILL_CACHE": str(cache_directory),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    process = subprocess.run(
        [sys.executable, "-c", program, module, json.dumps(probe_rows)],
        cwd=root, env=environment, capture_output=True, text=True, check=False,
    )  # fmt: skip
    if process.returncode:
        raise TextmillError(
            f"The packaged model could not predict: {process.stderr.strip().splitlines()[-1]}"
        )
    distributions = metadata.packages_distributions()
    libraries = {
        distributions[name][0]
        for name in json.loads(process.stdout.splitlines()[-1])
        if name in distributions
    }
    return sorted(libraries.union(_BASE_LIBRARIES, ["onnx_ir"] if "onnx" in libraries else ()))


def _get_declared_requirements() -> dict[str, Requirement]:
    """Return textmill's requirements by name. Of duplicates, one with a version bound is used."""
    requirements = map(Requirement, metadata.requires("textmill") or ())
    return {
        canonicalize_name(requirement.name): requirement
        for requirement in sorted(requirements, key=lambda requirement: bool(requirement.specifier))
    }


def _format_requirements(libraries: Iterable[str]) -> list[str]:
    """Return a requirement specifier for each of `libraries`.

    textmill's dependencies keep their bounds. For a plugin's library, the installed version is the
    lower bound.
    """
    declared = _get_declared_requirements()
    return [
        f"{name}{declared[name].specifier}"
        if name in declared
        else f"{name}>={Version(metadata.version(name)).public}"
        for name in sorted(set(map(canonicalize_name, libraries)))
    ]


def _format_credits(model: Model) -> str:
    lines = (
        f"- {name}: {credit['makers']}; {credit['terms']}"
        for name, credit in model.metadata["credits"].items()
    )
    return "\n".join(["The model holds or uses these resources, on their own terms:", *lines, ""])


def _write_wheel_archive(root: Path, dist_info_directory: Path, wheel_path: Path) -> None:
    """Zip the files below `root`, with a RECORD of their hashes and sizes."""
    files = {
        file.relative_to(root).as_posix(): file.read_bytes()
        for file in sorted(root.rglob("*"))
        if file.is_file()
    }
    hashes = {
        name: base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        for name, content in files.items()
    }
    record_lines = [
        f"{name},sha256={hashes[name]},{len(content)}" for name, content in files.items()
    ]
    files[f"{dist_info_directory.name}/RECORD"] = "\n".join(
        [*record_lines, f"{dist_info_directory.name}/RECORD,,", ""]
    ).encode()
    with replace_atomically(wheel_path) as temp_path, zipfile.ZipFile(temp_path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
