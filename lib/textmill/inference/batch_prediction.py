"""Prediction for an input file of any format, one batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from textmill.calibration.postprocessing import Predictions
from textmill.core.settings import Tree
from textmill.corpus.corpus import Corpus
from textmill.corpus.datasets import Columns
from textmill.corpus.roles import describe_roles
from textmill.corpus.schema import build_corpus_from_table
from textmill.features.sharding import SHARD_CHARACTERS
from textmill.inference.aspects import FindMentions, extract_aspect_clauses
from textmill.inference.persistence import Model
from textmill.io.formats import read_tables
from textmill.io.partitions import expand_file_pattern
from textmill.io.tables import Table
from textmill.tasks.base import MAX_SCORES_IN_MEMORY

_BATCH_CHARACTERS = SHARD_CHARACTERS
_SHARDS_PER_CLUSTER_BATCH = 16
_MIN_CHARACTERS_PER_ROW = 20  # the size that a shorter row counts as in a batch


@dataclass
class PredictedBatch:
    table: Table
    corpus: Corpus
    predictions: Predictions


@dataclass
class PredictionInput:
    """A file or glob pattern to predict, with the user's column roles and reader settings."""

    path: Path
    columns: Columns = field(default_factory=Columns)
    reader: Tree = field(default_factory=dict)

    def iter_batches(
        self, model: Model, log: Callable[..., None]
    ) -> Iterator[tuple[Table, Corpus]]:
        """Yield each batch as a table and as a corpus. `log` receives notes on how it was read."""
        expected_columns = [*model.schema.roles.list_names(), *self.columns.list_names()]
        batch_characters = _compute_batch_characters(model)
        tables = chain.from_iterable(
            read_tables(Path(file), self.reader, expected_columns, batch_characters)
            for file in expand_file_pattern(str(self.path), self.reader)
        )
        row_offset, logged_note_count, roles = 0, 0, None
        for table in tables:
            if not table.columns:
                table.columns = dict.fromkeys(expected_columns, ())
            if roles is None:
                roles = model.schema.resolve_roles(table, False, self.columns)
                is_inferred = roles.text != model.schema.roles.text and len(table.columns) > 1
                if is_inferred or not table.has_header:
                    log(describe_roles(table, roles, len(table)))
            log(*table.metadata.notes[logged_note_count:])
            logged_note_count = len(table.metadata.notes)
            yield table, build_corpus_from_table(table, roles, model.schema, row_offset)
            row_offset += len(table)

    def read_corpus(self, model: Model, log: Callable[..., None]) -> Corpus:
        """Return all batches as one corpus."""
        return Corpus.from_batches([corpus for _, corpus in self.iter_batches(model, log)])


def _compute_batch_characters(model: Model) -> int:
    shard_count = _SHARDS_PER_CLUSTER_BATCH if model.worker_pool.scheduler else 1
    # With many classes, a row's scores take far more memory than its text.
    memory_limit = _MIN_CHARACTERS_PER_ROW * MAX_SCORES_IN_MEMORY // len(model.task.classes)
    return min(_BATCH_CHARACTERS * shard_count, memory_limit)


def predict_batches(
    model: Model, batches: Iterable[tuple[Table, Corpus]], find_mentions: FindMentions | None = None
) -> Iterator[PredictedBatch]:
    """Yield each batch with its predictions: one per row, or per aspect with `find_mentions`."""
    for table, corpus in batches:
        if find_mentions:
            corpus = extract_aspect_clauses(model, corpus, find_mentions)
        yield PredictedBatch(table, corpus, model.predict(corpus, flag_unfamiliar=True))
