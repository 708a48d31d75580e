"""Preprocessing and feature extraction for one shard, in both training and prediction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from textmill.components.fingerprint import get_module_hash, make_store_key
from textmill.components.registry import Step
from textmill.core.errors import TextmillError
from textmill.core.lazy import np
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Block, Dense, load_block
from textmill.features.extraction import run_feature, to_block
from textmill.features.plan import SECOND_TEXT, Plan
from textmill.features.selection import Hits, Selection
from textmill.preprocess.documents.columns import (
    Column,
    Documents,
    Tokens,
    deserialise_layer,
    serialise_layer,
)
from textmill.preprocess.documents.parquet import read_layer
from textmill.preprocess.tokenizers import Spans
from textmill.resources.loader import ResourceLoader
from textmill.runtime.store import Store

TOKENS = "tokens"


def compute_fingerprints(plan: Plan, resource_loader: ResourceLoader) -> dict[str, str | None]:
    """Return a hash for each `documents/layer` and each block. It covers all code, options and
    resources that determine the output, but not the texts."""
    module_hash, hash_step = get_module_hash(__name__), resource_loader.fingerprint
    fingerprints: dict[str, str | None] = {}
    for name, documents in plan.documents.items():
        steps = (documents.tokenizer, *documents.mutations)
        tokens_hash = make_store_key(module_hash, *map(hash_step, steps))
        fingerprints[f"{name}/{TOKENS}"] = tokens_hash
        pending = dict(documents.annotators)
        while pending:  # in topological order
            annotation = next(key for key in pending if not pending.keys() & pending[key].needs)
            step = pending.pop(annotation)
            dependency_hashes = [fingerprints[f"{name}/{need}"] for need in step.needs]
            fingerprints[f"{name}/{annotation}"] = make_store_key(
                tokens_hash, hash_step(step), *dependency_hashes
            )
    for name, block in plan.blocks.items():
        layer_names = [TOKENS, *block.annotations] if block.reads_tokens else block.annotations
        layers = [f"{block.documents}/{layer}" for layer in layer_names]
        layers += [f"{other}/{TOKENS}" for other in block.others.values()]
        if SECOND_TEXT in block.others:
            layers += [f"{block.others[SECOND_TEXT]}/{layer}" for layer in block.annotations]
        step_hashes = map(hash_step, (block.feature, *block.weights))
        layer_hashes = [fingerprints[layer] for layer in layers]
        fingerprints[name] = make_store_key(
            module_hash, [block.scope, block.window], *step_hashes, *layer_hashes
        )
    return fingerprints


@dataclass
class Extractor:
    """A plan with its resources. Without fingerprints it neither reads nor writes the store."""

    plan: Plan
    resource_loader: ResourceLoader
    fingerprints: Mapping[str, str | None] = field(default_factory=dict)
    _bound_steps: dict[int, Callable[..., Any]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Extractor, (self.plan, self.resource_loader, self.fingerprints)

    @property
    def store(self) -> Store:
        return self.resource_loader.store

    def bind_step(self, step: Step) -> Callable[..., Any]:
        if id(step) not in self._bound_steps:
            self._bound_steps[id(step)] = self.resource_loader.bind_step(step)
        return self._bound_steps[id(step)]


@dataclass
class Shard:
    """A slice of a corpus, whose layers and blocks are computed on demand and cached."""

    extractor: Extractor
    corpus: Corpus
    # By documents name: the Parquet file to read layers from, and the shard's first row.
    parquet: Mapping[str, tuple[Path, int]] = field(default_factory=dict)
    workers: int = 1
    computed: list[str] = field(default_factory=list)  # names of the outputs that missed the store
    _cache: dict[str, Any] = field(default_factory=dict)

    def get_documents(
        self, name: str, available: list[str], others: Mapping[str, str] = {}
    ) -> Documents:
        """Return the lazily computed documents `name`, with access to the annotations
        `available`."""
        texts = self._get_texts(self.extractor.plan.documents[name].text)
        other_documents = {
            role: self.get_documents(other, available if role == SECOND_TEXT else [])
            for role, other in others.items()
        }
        return Documents(texts, partial(self._get_layer, name), available, other_documents)

    def build_selection(self, name: str) -> Selection:
        """Return the weighted token selection of the block `name`."""
        plan = self.extractor.plan.blocks[name]
        documents = self.get_documents(plan.documents, plan.annotations, plan.others)
        context = {column: self.corpus[column] for column in plan.context}
        selection = Selection(documents, context, plan.scope, plan.window, workers=self.workers)
        if plan.weights:
            token_weights = [self.extractor.bind_step(step)(selection) for step in plan.weights]
            selection.weight = np.prod(token_weights, axis=0, dtype=np.float32)
        return selection

    def extract_hits(self, name: str) -> tuple[Dense | list[Hits], Selection]:
        """Return the feature output of the block `name`, and the selection that it was run on."""
        step, selection = self.extractor.plan.blocks[name].feature, self.build_selection(name)
        return run_feature(step.component, self.extractor.bind_step(step), selection), selection

    def get_block(self, name: str) -> Block:
        """Return the block `name` from the store, or compute and store it."""
        key = self._make_cache_key(name, self.extractor.plan.get_input_columns(name))
        if (state := self.extractor.store.get_state(key)) is not None:
            return load_block(state)
        block = to_block(*self.extract_hits(name))
        self.computed.append(name)
        if key is not None:
            self.extractor.store.put_state(key, block.state())
        return block

    def _make_cache_key(self, output_name: str, columns: list[str]) -> str | None:
        fingerprint = self.extractor.fingerprints.get(output_name)
        return fingerprint and make_store_key(fingerprint, *map(self.corpus.hash_column, columns))

    def _get_texts(self, column: str) -> list[str]:
        if column not in self._cache:
            self._cache[column] = self.corpus.get_strings(column)
        return self._cache[column]

    def _get_layer(self, documents: str, layer: str) -> Any:
        output_name = f"{documents}/{layer}"
        if output_name in self._cache:
            return self._cache[output_name]
        key = self._make_cache_key(output_name, [self.extractor.plan.documents[documents].text])
        if documents in self.parquet:
            path, first_row = self.parquet[documents]
            result = read_layer(path, layer, first_row)
        elif (state := self.extractor.store.get_state(key)) is not None:
            result = deserialise_layer(state)
        else:
            result = (
                self._tokenize_texts(documents)
                if layer == TOKENS
                else self._annotate_tokens(documents, layer)
            )
            self.computed.append(output_name)
            if key is not None:
                self.extractor.store.put_state(key, serialise_layer(result))
        self._cache[output_name] = result
        return result

    def _tokenize_texts(self, name: str) -> Tokens:
        plan, bind_step = self.extractor.plan.documents[name], self.extractor.bind_step
        texts = self._get_texts(plan.text)
        spans = bind_step(plan.tokenizer)(texts)
        spans = spans if isinstance(spans, Spans) else Spans.from_offsets(texts, spans)
        words = spans.text.values
        for step in plan.mutations:
            words = list(bind_step(step)(list(words)))
            if len(words) != len(spans.text.values):
                raise TextmillError(
                    f"The mutation '{step.name}' must return one string for each word."
                )
        return Tokens(
            spans.row, spans.start, spans.end, spans.text, Column.ordered(spans.text.codes, words)
        )

    def _annotate_tokens(self, name: str, annotation: str) -> Any:
        step = self.extractor.plan.documents[name].annotators[annotation]
        documents = self.get_documents(name, list(step.needs))
        values = self.extractor.bind_step(step)(documents)
        if isinstance(values, list):
            is_strings = not values or isinstance(values[0], str)
            values = Column.of(values) if is_strings else np.array(values)
        if len(values.codes if isinstance(values, Column) else values) != len(documents.tokens.row):
            raise TextmillError(
                f"The annotator '{step.name}' must return one value for each token."
            )
        return values
