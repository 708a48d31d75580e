"""Saving and loading the outputs of ingest, preprocess and extract in work/.

This module is part of those stages' fingerprints, so it must not import a learner.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import msgspec

from textmill.components.registry import Step
from textmill.core.archive import read_archive, write_archive
from textmill.core.arrow import write_row_groups
from textmill.core.lazy import pq
from textmill.core.settings import write_json
from textmill.corpus.corpus import Corpus
from textmill.corpus.schema import Schema
from textmill.features.blocks import Block, load_block
from textmill.features.sharding import Extraction, RawBlocks, build_extractor
from textmill.training.extraction import preprocess_documents
from textmill.training.ingestion import IngestResult
from textmill.training.runtime import Runtime


class DataRun(Protocol):
    """The part of `Run` that these stages use. The module of `Run` imports every stage."""

    runtime: Runtime
    specs: Any

    @property
    def ingest_result(self) -> IngestResult: ...


def save_corpus(run: DataRun, ingest_result: IngestResult, directory: Path) -> None:
    """Write the rows as Parquet, and the schema, task and notes as JSON."""
    write_row_groups(directory / "rows.parquet", (batch.table for batch in ingest_result.batches()))
    metadata = {
        "schema": ingest_result.schema,
        "task": ingest_result.task,
        "notes": ingest_result.notes,
    }
    write_json(directory / "about.json", metadata)


def load_corpus(run: DataRun, directory: Path) -> IngestResult:
    """Return the saved corpus, whose row groups are read on demand."""

    def iter_batches() -> Iterator[Corpus]:
        with pq.ParquetFile(directory / "rows.parquet") as file:
            yield from (Corpus(file.read_row_group(index)) for index in range(file.num_row_groups))

    metadata = json.loads((directory / "about.json").read_bytes())
    schema, task = (
        msgspec.convert(metadata["schema"], Schema),
        msgspec.convert(metadata["task"], Step),
    )
    return IngestResult(iter_batches, schema, task, metadata["notes"])


def save_documents(run: DataRun, documents: Extraction, directory: Path) -> None:
    """Write the preprocessed documents to `directory`."""
    documents.write_documents(directory)
    _print_computed(documents.computed)


def load_documents(run: DataRun, directory: Path) -> Extraction:
    """Return an extraction that reads its documents from `directory`."""
    return replace(
        preprocess_documents(run.specs.preprocess, run.runtime, run.ingest_result),
        documents_directory=directory,
    )


def save_blocks(run: DataRun, blocks: RawBlocks, directory: Path) -> None:
    """Write one archive for each block of each shard, and an index of the blocks."""
    names, shard_count = list(blocks.keys), 0
    for shard in blocks.iter_shards(names):
        for block_index, name in enumerate(names):
            write_archive(directory / f"{block_index}-{shard_count:05}", shard[name].state())
        shard_count += 1
    write_json(directory / "index.json", {"keys": blocks.keys, "shards": shard_count})
    _print_computed(blocks.computed)


def load_blocks(run: DataRun, directory: Path) -> RawBlocks:
    """Return the saved blocks, whose shards are read on demand."""
    manifest = json.loads((directory / "index.json").read_bytes())
    block_indices = {name: index for index, name in enumerate(manifest["keys"])}

    def iter_shards(names: Sequence[str]) -> Iterator[dict[str, Block]]:
        for shard_index in range(manifest["shards"]):
            paths = {name: directory / f"{block_indices[name]}-{shard_index:05}" for name in names}
            yield {name: load_block(read_archive(path)) for name, path in paths.items()}

    extractor = build_extractor(run.specs.extract, run.runtime.resource_loader)
    extraction = Extraction(extractor, run.ingest_result.corpus, run.runtime.worker_pool)
    return RawBlocks(manifest["keys"], iter_shards, extraction)


def _print_computed(names: set[str]) -> None:
    print(
        f"Computed: {', '.join(sorted(names)) or 'nothing; all was in the store'}", file=sys.stderr
    )
