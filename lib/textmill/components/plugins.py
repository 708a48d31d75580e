"""Load users' components from plugin files, and serialise them for worker processes."""

import importlib.util
import io
import sys
import traceback
from annotationlib import Format, get_annotations
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import FunctionType

import msgspec

from textmill.components.file_dependencies import (
    add_file_dependencies,
    get_file_dependencies,
    track_source_files,
)
from textmill.components.fingerprint import compute_file_fingerprint
from textmill.components.registry import COMPONENTS
from textmill.core.errors import TextmillError

_MODULE_PREFIX = "textmill_plugin_"


def load_plugins(paths: Iterable[Path | str]) -> None:
    """Execute each Python file as a module, which registers its components."""
    for path in map(Path.absolute, map(Path, paths)):
        module_name = _MODULE_PREFIX + path.stem
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not path.is_file() or spec is None:
            raise TextmillError(f"The plugin {path} is not a Python file that exists.")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # so that it can import sibling modules
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            # Fingerprint and track first: fingerprinting removes stale bytecode of the plugin's
            # imports, and the plugin may open files at import time.
            track_source_files(compute_file_fingerprint(path).user_files)
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except TextmillError:
            raise
        except Exception as error:
            raise TextmillError(f"The plugin {path} failed: {describe_failure(error)}") from error


def find_project_plugins() -> list[Path]:
    """Return the files in `components/` if the working directory is a textmill project."""
    return sorted(Path("components").glob("*.py")) if Path("stages/train.py").is_file() else []


def describe_failure(error: Exception) -> str:
    """Return the type and message of `error`, with the file and line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{location}"


def pack_components() -> bytes | None:
    """Return users' components pickled by value for a worker process, or None if there are none."""
    user_components = {
        key: component for key, component in COMPONENTS.items() if not component.is_built_in
    }
    if not user_components:
        return None
    import cloudpickle

    directories = []
    for name, module in list(sys.modules.items()):
        if name.startswith(_MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)
            directories.append(str(Path(module.__file__ or "").parent))
    payload = (directories, get_file_dependencies(), _serialise_by_value(user_components))
    return bytes(cloudpickle.dumps(payload))


def _serialise_by_value(components: object) -> bytes:
    """Return cloudpickle's bytes, even if annotations contain undefined names or constraints."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> object:
            if isinstance(value, msgspec.Meta):
                return partial(msgspec.Meta, **dict(value.__rich_repr__())), ()
            if isinstance(value, FunctionType):
                try:
                    get_annotations(value)
                except NameError:
                    value.__annotations__ = get_annotations(value, format=Format.STRING)
            return super().reducer_override(value)

    stream = io.BytesIO()
    Pickler(stream).dump(components)
    return stream.getvalue()


def unpack_components(packed_components: bytes | None) -> None:
    """Register the result of `pack_components` in this process, and track its file dependencies."""
    if packed_components is None:
        return
    import cloudpickle

    directories, file_dependencies, pickled_components = cloudpickle.loads(packed_components)
    sys.path += [directory for directory in directories if directory not in sys.path]
    components = cloudpickle.loads(pickled_components)
    COMPONENTS.update(components)
    add_file_dependencies(file_dependencies)
    for component in components.values():
        if component.import_fingerprint:
            track_source_files(filter(Path.is_file, component.import_fingerprint.user_files))
