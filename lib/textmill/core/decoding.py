"""Reading files as text: decompression, encoding detection and line length limits."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from textmill.core.errors import TextmillError

STANDARD_INPUT = Path("-")
MAX_TEXT_LENGTH = 2_000_000
MAX_LINE_LENGTH = 8 * MAX_TEXT_LENGTH  # a line may contain several texts, or escape sequences
_SAMPLE_BYTES = 1 << 26
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def detect_encoding(sample: bytes, source_name: object) -> str:
    """Return the encoding of `sample`. Raise TextmillError if it has a known binary format."""
    import chardet

    # ASCII can be misdetected as the excluded encodings, which are not used for tables.
    result = chardet.detect(sample, max_bytes=len(sample) or 1, exclude_encodings=["hz", "utf-7"])
    if not result["encoding"] and result["mime_type"] != "application/octet-stream":
        raise TextmillError(
            f"{source_name} is not text: it looks like {result['mime_type']}. Correct its file "
            "extension, unpack it, or save it as CSV."
        )
    return "utf-8" if result["encoding"] in (None, "ascii") else str(result["encoding"])


def is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def decode_bytes(content: bytes, source_name: object, encoding: str | None = None) -> str:
    """Return `content` as text without a byte order mark. `encoding` is detected by default."""
    with _translate_decoding_errors(source_name):
        text = content.decode(encoding or detect_encoding(content, source_name))
    return text.removeprefix("\ufeff")


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a final `.gz`, `.bz2` or `.xz`."""
    return path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path


def get_uncompressed_name(path: Path) -> Path:
    """Return the lowercase file name without its compression suffix, for format detection."""
    return strip_compression_suffix(Path(path.name.lower()))


def list_compression_variants(path: Path) -> list[Path]:
    """Return `path`, its uncompressed path, and that path with each compression suffix."""
    uncompressed_path = strip_compression_suffix(path)
    compressed_paths = [Path(f"{uncompressed_path}{suffix}") for suffix in _DECOMPRESSORS]
    return [path, uncompressed_path, *compressed_paths]


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary stream of a file, decompressed by its suffix, or of standard input."""
    if path == STANDARD_INPUT:
        yield sys.stdin.buffer
        return
    suffix = Path(path.name).suffix.lower()
    with path.open("rb") as stream:
        try:
            yield _DECOMPRESSORS[suffix](stream) if suffix in _DECOMPRESSORS else stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if suffix not in _DECOMPRESSORS or getattr(error, "errno", None):
                raise
            codec = "gzip" if suffix == ".gz" else suffix[1:]
            raise TextmillError(f"{path} is not a whole {codec} file: {error}.") from None


class LineReader:
    """An iterable of decoded lines, with their terminators, that enforces `MAX_LINE_LENGTH`.

    `chunks` yields the lines without that check: a longer line is split into several chunks.
    """

    def __init__(self, stream: Any, name: object, encoding: str | None) -> None:
        buffered_stream = io.BufferedReader(stream, _SAMPLE_BYTES)
        sample = buffered_stream.peek()
        self.name, self.encoding = name, encoding or detect_encoding(sample, name)
        self.notes = describe_encoding(sample, name, self.encoding, is_explicit=bool(encoding))
        newline = "" if _has_carriage_return_line_ends(sample[: 1 << 20]) else "\n"
        text_stream = io.TextIOWrapper(buffered_stream, self.encoding, newline=newline)
        self.chunks = iter(partial(text_stream.readline, MAX_LINE_LENGTH), "")
        first_chunk = next(self.chunks, "").removeprefix("\ufeff")
        self.chunks = chain([first_chunk] if first_chunk else [], self.chunks)

    def __iter__(self) -> Iterator[str]:
        return self.iter_complete_lines(self.chunks)

    def iter_complete_lines(self, chunks: Iterable[str]) -> Iterator[str]:
        """Yield `chunks`, and raise TextmillError at one that is only part of a line."""
        for line_number, line in enumerate(chunks, 1):
            if len(line) >= MAX_LINE_LENGTH - 1:
                raise make_too_long_error(f"{self.name}, line {line_number}")
            yield line

    def iter_delimited_chunks(self, delimiter: str, chunks: Iterable[str]) -> Iterator[str]:
        """Yield `chunks`, limiting the length between occurrences of `delimiter`.

        This suits formats in which a line may have any length, but `delimiter` ends each text.
        """
        undelimited_length = 0
        for chunk in chunks:
            if delimiter in chunk:
                undelimited_length = len(chunk) - chunk.rfind(delimiter)
            else:
                undelimited_length += len(chunk)
            if undelimited_length >= MAX_LINE_LENGTH:
                raise make_too_long_error(str(self.name))
            yield chunk


def _has_carriage_return_line_ends(sample: bytes) -> bool:
    """Return whether bare carriage returns end the lines. Quoted cells may hold line feeds."""
    if b"\r" not in sample:
        return False
    unquoted_sample = b"".join(sample.split(b'"')[::2])
    return any(data.count(b"\r") > 2 * data.count(b"\n") for data in (sample, unquoted_sample))


def make_too_long_error(location: str) -> TextmillError:
    """Return the error for a text at `location` that exceeds `MAX_TEXT_LENGTH`."""
    return TextmillError(
        f"{location}: a text is longer than the limit of {MAX_TEXT_LENGTH:,} characters."
    )


def describe_encoding(
    sample: bytes, source_name: object, encoding: str, is_explicit: bool
) -> list[str]:
    """Return a note with `encoding` and a decoded excerpt of `sample`, or no note for UTF-8.

    `is_explicit` is true if the user specified `encoding`, and false if it was detected.
    """
    if encoding.lower().replace("_", "-").startswith(("utf-8", "utf8")):
        return []
    if not is_explicit and not is_unicode(encoding):
        _reject_corrupt_utf8(sample, source_name)
    lines = sample.decode(encoding, "replace").splitlines() or [""]
    example_line = next((line for line in lines if not line.isascii()), lines[0])
    first_non_ascii = next((i for i, char in enumerate(example_line) if not char.isascii()), 0)
    start = max(first_non_ascii - 40, 0)
    excerpt = example_line[start : start + 100].strip()
    hint = "" if is_explicit else " If that is wrong, name the right one with --encoding."
    return [f"{source_name} was read as {encoding}, as in: {excerpt!r}.{hint}"]


def _reject_corrupt_utf8(sample: bytes, source_name: object) -> None:
    """Raise if `sample` is mostly valid UTF-8: a legacy encoding would garble the valid rows."""
    text = sample.decode(errors="replace")
    invalid_count = text.count("\ufffd")
    if invalid_count and len(text) - len(text.encode("ascii", "ignore")) > 5 * invalid_count:
        index = text.index("\ufffd")
        line_number = text.count("\n", 0, index) + 1
        excerpt = text[max(index - 30, 0) : index + 20]
        raise TextmillError(
            f"{source_name}, line {line_number}: the file is UTF-8, but has a broken character "
            f"here: {excerpt!r}. Correct it, or specify another --encoding."
        )


@contextmanager
def _translate_decoding_errors(source_name: object) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise TextmillError(
            f"{source_name} is not text in the encoding that it was read with ({error}). "
            "Specify the correct one, as in --encoding cp1252."
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:  # KeyError and IndexError are not unknown encodings
            raise
        raise TextmillError(f"--encoding: {error}. Try utf-8 or cp1252.") from None


@contextmanager
def open_lines(path: Path, encoding: str | None = None) -> Iterator[LineReader]:
    """Yield a line reader for a file or standard input. `encoding` is detected by default."""
    source_name = "standard input" if path == STANDARD_INPUT else path
    with open_bytes(path) as stream, _translate_decoding_errors(source_name):
        yield LineReader(stream, source_name, encoding)
