"""Object views of columnar documents: paragraphs, sentences and tokens."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.preprocess.documents.columns import Column, Documents
from textmill.resources.lexicon import Lexicon


class _ColumnLists:
    """A shard's columns as Python lists, converted once and shared by all its views."""

    def __init__(self, documents: Documents) -> None:
        self.documents = documents
        self._lists: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._lists:
            column = getattr(self.documents.tokens, name, None)
            column = self.documents.annotation(name) if column is None else column
            self._lists[name] = column.strings() if isinstance(column, Column) else column.tolist()
        return self._lists[name]


class Token:
    """One token. Any annotation can be read as `token["name"]`."""

    __slots__ = ("_lists", "_index")

    def __init__(self, lists: _ColumnLists, index: int) -> None:
        self._lists, self._index = lists, index

    def __getitem__(self, annotation: str) -> Any:
        return self._lists[annotation][self._index]

    @property
    def text(self) -> str:
        return str(self["text"])

    @property
    def norm(self) -> str:
        return str(self["norm"])

    @property
    def start(self) -> int:
        return int(self["start"])

    @property
    def end(self) -> int:
        return int(self["end"])

    @property
    def negated(self) -> bool:
        return bool(self["negation"])

    @property
    def pos(self) -> str:
        return str(self["pos"])

    @property
    def lemma(self) -> str:
        return str(self["lemma"])

    def __repr__(self) -> str:
        return f"Token({self.text!r}, {self.start}, {self.end})"


class Passage:
    """A token sequence: the base class of documents, paragraphs and sentences."""

    def __init__(self, source: str, tokens: list[Token]) -> None:
        self._source, self.tokens = source, tokens

    @property
    def text(self) -> str:
        return self._source[self.tokens[0].start : self.tokens[-1].end]

    @property
    def sentences(self) -> list[Sentence]:
        return self._split_passages("sentence", Sentence)

    def where(self, **annotations: Any) -> list[Token]:
        """Return the tokens with these annotations, as in `where(pos="A", negation=True)`."""
        return [
            token
            for token in self.tokens
            if all(token[name] == value for name, value in annotations.items())
        ]

    def score(self, lexicon: Lexicon) -> float:
        """Return the sum of the tokens' scores in `lexicon`."""
        return lexicon.sum_scores([token.norm for token in self.tokens])

    def _split_passages[Part: Passage](
        self, annotation: str, passage_type: type[Part]
    ) -> list[Part]:
        runs = groupby(self.tokens, lambda token: token[annotation])
        return [passage_type(self._source, list(tokens)) for _, tokens in runs]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"


class Sentence(Passage):
    """The tokens of one sentence."""


class Paragraph(Passage):
    """The tokens of one paragraph."""


class Document(Passage):
    """One text and its unmasked tokens."""

    def __init__(
        self, source: str, tokens: list[Token], documents_by_tokenizer: dict[str, Document]
    ) -> None:
        super().__init__(source, tokens)
        self._documents_by_tokenizer = documents_by_tokenizer

    @property
    def text(self) -> str:
        return self._source

    @property
    def paragraphs(self) -> list[Paragraph]:
        return self._split_passages("paragraph", Paragraph)

    def tokens_by(self, tokenizer: str) -> list[Token]:
        """Return the text's tokens under another tokenizer."""
        if tokenizer not in self._documents_by_tokenizer:
            raise TextmillError(
                f"The tokenizer '{tokenizer}' is not available. Add it to needs=[...]."
            )
        return self._documents_by_tokenizer[tokenizer].tokens


def iter_documents(documents: Documents, token_indices: Array | None = None) -> Iterator[Document]:
    """Yield each document with its tokens among `token_indices` (default: all unmasked tokens)."""
    if token_indices is None:
        token_indices = documents.tokens.norm.per_token(bool).nonzero()[0]
    lists = _ColumnLists(documents)
    iterators = {name: iter_documents(other) for name, other in documents.others.items()}
    rows = np.arange(len(documents.texts) + 1)
    bounds: Sequence[int] = documents.tokens.row[token_indices].searchsorted(rows).tolist()
    for text, start, end in zip(documents.texts, bounds, bounds[1:], strict=False):
        tokens = [Token(lists, index) for index in token_indices[start:end].tolist()]
        yield Document(text, tokens, {name: next(iterator) for name, iterator in iterators.items()})
