"""Aspect-based sentiment: the clause that contains each mention is classified separately."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from textmill.components.registry import configure_step
from textmill.core.arrays import mark_run_ends, mark_run_starts
from textmill.core.lazy import np
from textmill.corpus.corpus import Corpus
from textmill.features.matching import match_lexicon
from textmill.features.plan import DocumentPlan, Plan
from textmill.features.selection import Selection
from textmill.features.shard import Extractor, Shard
from textmill.inference.persistence import Model
from textmill.preprocess.documents.columns import Documents
from textmill.preprocess.parser import ENGLISH_PIPELINE, Parser
from textmill.resources.lexicon import Lexicon
from textmill.resources.loader import ResourceLoader

ENTITIES = "entities"
_ANNOTATORS = ["paragraph", "sentence", "clause"]
Mention = tuple[str, int, int, int]  # aspect, index of the last token, start and end offsets
FindMentions = Callable[[Documents], Iterator[Mention]]


def build_mention_finder(name: str) -> FindMentions:
    """Return a function that finds aspect mentions in documents.

    `name` is a lexicon of terms, or `entities` or `entities:PIPELINE` for named entities.
    """
    prefix, _, pipeline = name.partition(":")
    if prefix == ENTITIES and not Path(name).is_file():
        parser = ResourceLoader().load(Parser, pipeline or ENGLISH_PIPELINE)
        return partial(_find_entity_mentions, parser)
    return partial(_find_term_mentions, ResourceLoader().load(Lexicon, name))


def _find_term_mentions(terms: Lexicon, documents: Documents) -> Iterator[Mention]:
    """Yield a mention for each category of each matched term, or else for its lowercased text."""
    tokens, matches = documents.tokens, match_lexicon(Selection(documents), terms)
    for last_token, entry, length in zip(
        matches.position, matches.entry, matches.length, strict=True
    ):
        start, end = tokens.start[last_token - length + 1], tokens.end[last_token]
        categories = [terms.categories[index] for index in terms.memberships[entry].nonzero()[0]]
        for aspect in categories or [documents.texts[tokens.row[last_token]][start:end].lower()]:
            yield aspect, last_token, start, end


def _find_entity_mentions(parser: Parser, documents: Documents) -> Iterator[Mention]:
    tokens = documents.tokens
    row_offsets = tokens.row.searchsorted(np.arange(len(documents.texts) + 1))
    for row, entities in enumerate(parser.find_entities(documents.texts)):
        token_starts = tokens.start[row_offsets[row] : row_offsets[row + 1]]
        for start, end in entities:
            last_token = row_offsets[row] + token_starts.searchsorted(end) - 1
            if last_token >= row_offsets[row]:
                yield documents.texts[row][start:end], int(last_token), start, end


def _annotate_clauses(corpus: Corpus, language: str) -> Documents:
    annotators = {
        name: configure_step("annotator", name, "aspects", language) for name in _ANNOTATORS
    }
    plan = DocumentPlan(
        text="text0",
        tokenizer=configure_step("tokenizer", "tweet", ""),
        mutations=[],
        annotators=annotators,
    )
    shard = Shard(Extractor(Plan(documents={"aspects": plan}), ResourceLoader()), corpus)
    return shard.get_documents("aspects", _ANNOTATORS)


def extract_aspect_clauses(model: Model, corpus: Corpus, find_mentions: FindMentions) -> Corpus:
    """Return a corpus with one row for each aspect in each clause.

    A row's text is the clause, and its span is the aspect's first mention in that clause.
    """
    documents = _annotate_clauses(corpus, model.metadata["language"])
    tokens = documents.tokens
    is_clause_start = mark_run_starts(tokens.row) | mark_run_starts(documents.annotation("clause"))
    clause_by_token = is_clause_start.cumsum() - 1
    clause_starts = tokens.start[is_clause_start]
    clause_ends = tokens.end[mark_run_ends(clause_by_token)]

    # (clause index, aspect) -> (row, clause text, start and end offsets in that text)
    records: dict[tuple[int, str], tuple[int, str, int, int]] = {}
    for aspect, last_token, start, end in find_mentions(documents):
        row, clause = tokens.row[last_token], int(clause_by_token[last_token])
        offset = min(clause_starts[clause], start)
        text = documents.texts[row][offset : clause_ends[clause]]
        records.setdefault((clause, aspect), (row, text, start - offset, end - offset))
    rows, texts, starts, ends = zip(*records.values(), strict=True) if records else [()] * 4
    spans = {"start": np.array(starts, int), "end": np.array(ends, int)}
    clauses = {"text0": texts, "aspect": [aspect for _, aspect in records]}
    return corpus.take(np.array(rows, int)).with_columns(clauses | spans)
