"""Plain-text resources: arbitrary text files, and word lists by language."""

import json
import re
from pathlib import Path
from typing import Self

from textmill.components.registry import Resource
from textmill.core.decoding import decode_bytes, open_bytes
from textmill.core.errors import TextmillError, format_list

ANY_LANGUAGE = "*"


def read_text(path: Path) -> str:
    """Return a file's text, decompressing it and detecting its encoding."""
    with open_bytes(path) as stream:
        return decode_bytes(stream.read(), path)


def read_lines(path: Path) -> list[str]:
    """Return a file's lines, split only at CR and LF: `str.splitlines` would split some terms."""
    return re.split(r"\r\n|[\r\n]", read_text(path))


class TextFile(Resource):
    """A file's text. As a component's option, its content is fingerprinted and saved in models."""

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        return cls({"text": "\n".join(map(read_text, paths))})

    @property
    def text(self) -> str:
        return str(self.state["text"])


class WordList(Resource):
    """Words by language: JSON, `language<tab>words` lines, or plain words for all languages."""

    def __init__(self, state: dict[str, list[str]]) -> None:
        super().__init__(state)
        shared_words = state.get(ANY_LANGUAGE, [])
        self._words_by_language = {
            language: frozenset([*words, *shared_words]) for language, words in state.items()
        }

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        word_lists: dict[str, list[str]] = {}
        for path in paths:
            if path.suffix == ".json":
                word_lists |= json.loads(read_text(path))
                continue
            for line in read_lines(path):
                if not line.startswith("# "):
                    language, _, text = line.rpartition("\t")
                    word_lists.setdefault(language or ANY_LANGUAGE, []).extend(text.lower().split())
        return cls({language: words for language, words in word_lists.items() if words})

    def get_words(self, language: str) -> frozenset[str]:
        """Return the words for `language`, including those for all languages. It may be empty."""
        shared_words = self._words_by_language.get(ANY_LANGUAGE, frozenset())
        return self._words_by_language.get(language) or shared_words

    def require_words(self, language: str, option: str) -> frozenset[str]:
        """Return `get_words(language)`, or raise an error that names `option` if it is empty."""
        if words := self.get_words(language):
            return words
        raise TextmillError(
            f"{option}: the list has no words for the language '{language}' (it has: "
            f"{format_list(self.state)}). Set this option to a file with one word per line."
        )
