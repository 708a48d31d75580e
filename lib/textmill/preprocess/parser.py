"""Dependency parses and named entities through spaCy."""

import importlib.util
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from textmill.components.registry import Resource, named, register
from textmill.core.arrays import mark_run_starts
from textmill.core.decoding import MAX_TEXT_LENGTH
from textmill.core.errors import TextmillError, make_missing_extra_error
from textmill.core.lazy import np
from textmill.preprocess.documents.columns import Column, Documents

ENGLISH_PIPELINE = "en_core_web_sm"
_NUMERIC_ENTITY_LABELS = {"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"}


class Parser(Resource):
    """A spaCy pipeline, specified by package name or directory."""

    @classmethod
    def fetch_files(cls, name: str) -> list[Path]:
        if importlib.util.find_spec("spacy") is None:
            raise make_missing_extra_error("Finding parses or named entities", "spacy")
        spec = importlib.util.find_spec(name) if name.isidentifier() else None
        directory = Path(spec.origin).parent if spec and spec.origin else Path(name)
        for config in (*directory.glob("config.cfg"), *directory.glob("*/config.cfg")):
            return [config.parent]
        raise TextmillError(f"No spaCy pipeline '{name}'. Run: python -m spacy download {name}")

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        import spacy

        pipeline = spacy.load(paths[0])
        return cls(
            {"config": pipeline.config.to_str(), "bytes": np.frombuffer(pipeline.to_bytes(), "u1")}
        )

    @cached_property
    def pipeline(self) -> Any:
        try:
            import spacy
        except ImportError:
            raise make_missing_extra_error("This model's dependency parser", "spacy") from None
        config = spacy.util.load_config_from_str(self.state["config"])
        blank_pipeline = spacy.util.get_lang_class(config["nlp"]["lang"]).from_config(config)
        return blank_pipeline.from_bytes(self.state["bytes"].tobytes())

    def find_entities(self, texts: Sequence[str]) -> Iterator[list[tuple[int, int]]]:
        """Yield each text's (start, end) offsets of named entities, excluding numbers and dates."""
        self.pipeline.max_length = MAX_TEXT_LENGTH
        for doc in self.pipeline.pipe(
            texts, disable=["parser", "lemmatizer", "tagger", "attribute_ruler"]
        ):
            yield [
                (entity.start_char, entity.end_char)
                for entity in doc.ents
                if entity.label_ not in _NUMERIC_ENTITY_LABELS
            ]


@register("annotator", "dependency", needs=["sentence"], threads=True)
def annotate_dependencies(
    documents: Documents,
    *,
    parser: Parser = named(ENGLISH_PIPELINE),
) -> Column:
    """Each token's dependency relation and the offset of its head, as in `nsubj:+1`."""
    from spacy.tokens import Doc

    pipeline, tokens = parser.pipeline, documents.tokens
    words = tokens.text.strings()
    is_start = mark_run_starts(tokens.row) | mark_run_starts(documents.annotation("sentence"))
    starts = is_start.nonzero()[0]
    bounds = zip(starts, [*starts[1:], len(words)], strict=False)
    sentences = (Doc(pipeline.vocab, words=words[start:end]) for start, end in bounds)
    parsed = pipeline.pipe(sentences, disable=["ner", "lemmatizer", "tagger", "attribute_ruler"])
    return Column.of(
        [f"{token.dep_}:{token.head.i - token.i:+d}" for doc in parsed for token in doc]
    )
