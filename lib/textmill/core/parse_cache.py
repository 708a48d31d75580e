"""A disk cache of small parse results. Without it, parsing would dominate an up-to-date run."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from textmill.core.files import get_cache_directory, make_private_directory, write_file


def parse_with_cache(source: bytes, parser_file: str, parse: Callable[[], Any]) -> Any:
    """Return `parse()`, cached on disk if the result is JSON-serialisable.

    The cache key covers `source` and the content of `parser_file`, the parser's source file.
    """
    cache_key = xxhash.xxh3_128_hexdigest(source + _read_parser_source(parser_file))
    cache_path = get_cache_directory("parsed") / cache_key
    with suppress(OSError, ValueError):
        checksum, _, content = cache_path.read_bytes().partition(b"\n")
        if checksum.decode() == xxhash.xxh3_128_hexdigest(content):
            return json.loads(content)
    result = parse()
    with suppress(OSError, TypeError, ValueError):
        content = json.dumps(result).encode()
        make_private_directory(cache_path.parent)
        write_file(cache_path, f"{xxhash.xxh3_128_hexdigest(content)}\n".encode() + content)
    return result


@cache
def _read_parser_source(parser_file: str) -> bytes:
    return Path(parser_file).read_bytes()
