"""Preprocessed documents and lexicons, for use outside a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textmill.config.loading import load_config
from textmill.config.planner import Planner
from textmill.corpus.corpus import Corpus
from textmill.corpus.frames import to_table
from textmill.features.plan import Plan
from textmill.features.shard import Extractor, Shard
from textmill.preprocess.documents.views import Document, iter_documents
from textmill.resources.lexicon import Lexicon
from textmill.resources.loader import ResourceLoader
from textmill.runtime.store import Store


def load_lexicon(name: str | Path) -> Lexicon:
    """Return the lexicon with the catalogue name or file path `name`."""
    return ResourceLoader().load(Lexicon, str(name))


def documents_of(
    texts: Any, needs: Sequence[str] = (), recipe: str = "default", language: str = "en"
) -> list[Document]:
    """Return a document for each of `texts`, preprocessed with the settings of `recipe`.

    `needs` names the annotations and additional tokenizers to run.
    """
    config, plan = load_config({"recipe": recipe, "language": language}), Plan()
    block = Planner(config, plan).plan_documents(["paragraph", "sentence", *needs])
    extractor = Extractor(plan, ResourceLoader(Store.open_default()))
    corpus = Corpus.from_columns({"text0": to_table({"text": texts}).get_texts("text")})
    shard = Shard(extractor, corpus)
    documents = shard.get_documents(block.documents, block.annotations, block.others)
    return list(iter_documents(documents))
