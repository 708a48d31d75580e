"""Serialise JSON and arrays to one file: a checksummed zip of `state.json` and `.npy` members.

The format uses no pickle, so reading an archive never executes code.
"""

import json
import zipfile
from pathlib import Path
from typing import IO, Any

import msgspec

from textmill.core.arrays import build_csr
from textmill.core.files import replace_atomically
from textmill.core.lazy import np

State = dict[str, Any]

_HEADER_MEMBER = "state.json"
# The NUL prefix prevents collisions with labels and option names.
_ARRAY_KEY, _SPARSE_KEY = "\0array", "\0sparse"


class CorruptArchiveError(Exception):
    """The file is truncated, corrupt, or not an archive."""


def write_archive(path: Path, state: State) -> None:
    """Write `state` atomically. It may contain JSON values, arrays and CSR matrices."""
    arrays: list[Any] = []

    def encode_array(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if getattr(value, "format", None) == "csr":
            return {_SPARSE_KEY: [value.data, value.indices, value.indptr, value.shape[1]]}
        if not isinstance(value, np.ndarray):
            raise TypeError(f"stored state is JSON and arrays, not {type(value).__name__}")
        arrays.append(value)
        return {_ARRAY_KEY: len(arrays) - 1}

    header = msgspec.json.encode(state, enc_hook=encode_array)
    # A default ZipInfo has a fixed timestamp, so equal states produce identical bytes.
    with replace_atomically(path) as temp_path, zipfile.ZipFile(temp_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER_MEMBER), header)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(source: Path | IO[bytes]) -> State:
    """Return the state that `write_archive` wrote, or raise CorruptArchiveError."""
    try:
        with zipfile.ZipFile(source) as archive:
            if any(info.compress_type != zipfile.ZIP_STORED for info in archive.infolist()):
                raise CorruptArchiveError("it is compressed, and textmill's files are not")

            def decode_array(node: State) -> Any:
                if _SPARSE_KEY in node:
                    return build_csr(*node[_SPARSE_KEY])
                if _ARRAY_KEY not in node:
                    return node
                with archive.open(f"{node[_ARRAY_KEY]}.npy") as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                    member.read()  # zipfile verifies the CRC only at the end of the member
                return array

            state: State = json.loads(archive.read(_HEADER_MEMBER), object_hook=decode_array)
            return state
    except FileNotFoundError, PermissionError, MemoryError:
        raise
    except Exception as error:
        # Corrupt bytes can raise almost any exception type in the zip, JSON and array parsers.
        raise CorruptArchiveError(str(error)) from None
