"""Validates a command's output paths before it starts its work."""

import errno
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from textmill.core.errors import TextmillError
from textmill.reporting.manual_input import describe_manual_input


def check_output_paths(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise if one of `output_paths` is not writable, is an input, or holds manual labels.

    Any of `input_paths` may be a directory, in which case every file below it is an input.
    """
    existing_inputs = [path for path in input_paths if path.exists()]
    for output_path in output_paths:
        try:
            _check_writable(output_path)
        except OSError as error:
            raise TextmillError(
                f"--out: {output_path} cannot be written: {error.strerror}."
            ) from None
        if output_path.is_file() and (
            _is_standard_input(output_path) or _is_input_file(output_path, existing_inputs)
        ):
            raise TextmillError(
                f"--out: {output_path} is an input of this command. Give another name."
            )
        if manual_input := describe_manual_input(output_path):
            raise TextmillError(
                f"{output_path} holds {manual_input}, and is not overwritten. Give another name "
                "for the output, or move the file."
            )


def _is_input_file(output_path: Path, input_paths: list[Path]) -> bool:
    ancestors = [output_path, *output_path.resolve().parents]
    return any(ancestor.samefile(path) for path in input_paths for ancestor in ancestors)


def _is_standard_input(output_path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(0), output_path.stat())
    return False


def _check_writable(output_path: Path) -> None:
    if output_path.is_dir():
        raise OSError(errno.EISDIR, "it is a directory")
    if output_path.exists() and not os.access(output_path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    if output_path.is_file() or not output_path.exists():
        path = output_path.resolve()
        directory = next(parent for parent in path.parents if parent.exists())
        if not directory.is_dir():
            raise OSError(errno.ENOTDIR, f"{directory.name} is a file, not a directory")
        tempfile.TemporaryFile(dir=directory).close()
        # Unlike `Path.exists`, `stat` raises if the file system rejects a name as too long.
        for name in path.relative_to(directory).parts:
            with suppress(FileNotFoundError):
                (directory / name).stat()
