"""Feature attribution: the contribution of each token to a linear model's scores."""

from collections.abc import Iterator
from dataclasses import dataclass

from textmill.core.arrays import compute_offsets, concatenate_ranges, expand_counts, find_keys
from textmill.core.lazy import Array, Matrix, np
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Dense
from textmill.features.extraction import to_block
from textmill.features.selection import Hits, Selection
from textmill.features.shard import Shard
from textmill.inference.persistence import Model
from textmill.inference.predictors.linear import LinearPredictor
from textmill.scale.scaler import Scaler

NO_CLASS = -1


@dataclass
class SpanAttributions:
    """Character spans of texts, each with its contribution to a score."""

    row: Array
    column: Array  # index of the row's text column
    start: Array
    end: Array
    value: Array

    @classmethod
    def from_parts(cls, parts: list[SpanAttributions]) -> SpanAttributions:
        """Return the spans of all `parts` in text order, summing the values of equal spans."""
        empty = cls(*np.zeros((5, 0), int))
        arrays_by_field = zip(*(vars(part).values() for part in (empty, *parts)), strict=True)
        *coordinates, values = map(np.concatenate, arrays_by_field)
        order = np.lexsort(coordinates[::-1])
        sorted_coordinates = np.array(coordinates)[:, order]
        is_first = np.diff(sorted_coordinates, prepend=-1).any(axis=0)
        row, column, start, end = sorted_coordinates[:, is_first]
        return cls(row, column, start, end, np.bincount(is_first.cumsum() - 1, values[order]))


@dataclass
class BlockAttributions:
    """The contribution of each stored value of one sparse block to its row's score."""

    scaler: Scaler
    hits: list[Hits]
    selection: Selection
    column: int  # index of the text column that the block reads
    cells: Array  # sorted flat indices of the stored values: row * width + column
    contributions: Array  # aligned with `cells`

    def get_feature_names(self) -> dict[int, str]:
        """Return the feature names by index into `cells`. The block must have a single row."""
        keys = self.scaler.columns[self.cells]
        names: dict[int, str] = {}
        for hits in self.hits:
            cell_indices, hit_indices = np.unique(find_keys(keys, hits.key), return_index=True)
            is_stored = cell_indices >= 0
            stored_names = hits.names(hit_indices[is_stored])
            names.update(zip(cell_indices[is_stored].tolist(), stored_names, strict=True))
        return names

    def compute_spans(self) -> SpanAttributions:
        """Return a span for each token. A contribution is divided equally among its tokens."""
        selection = self.selection
        matches = [self._match_tokens(hits) for hits in self.hits if hits.per != "row"]
        if not matches:
            return SpanAttributions.from_parts([])
        token_count = len(selection.row)
        occurrence_counts = sum(
            np.bincount(cell_indices, minlength=len(self.cells)) for _, cell_indices, _ in matches
        )
        per_occurrence = self.contributions / np.maximum(occurrence_counts, 1)
        values = np.zeros(token_count)
        for first_tokens, cell_indices, length in matches:
            for offset in range(length):
                token_indices = (first_tokens + offset).clip(max=token_count - 1)
                per_token = per_occurrence[cell_indices] / length
                values += np.bincount(token_indices, per_token, token_count)
        tokens = selection.documents.tokens
        starts, ends = tokens.start[selection.index], tokens.end[selection.index]
        text_columns = np.full(token_count, self.column)
        return SpanAttributions(selection.row, text_columns, starts, ends, values)

    def _match_tokens(self, hits: Hits) -> tuple[Array, Array, int]:
        """Return each stored hit's first token and index into `cells`, and the hits' length."""
        tokens, columns = hits.position, find_keys(self.scaler.columns, hits.key)
        if hits.per == "word":  # positions index distinct words: repeat them for each token
            words = self.selection.norm
            hit_counts = np.bincount(hits.position, minlength=len(words.values))
            token_hit_counts = hit_counts[words.codes]
            token_offsets = compute_offsets(hit_counts)[words.codes]
            hit_indices = concatenate_ranges(token_offsets, token_hit_counts)
            tokens = expand_counts(token_hit_counts)[0]
            columns = columns[hits.position.argsort()][hit_indices]
        is_known = columns >= 0
        rows = self.selection.row[tokens[is_known]].astype(np.int64)
        cell_indices = find_keys(self.cells, rows * self.scaler.width + columns[is_known])
        is_stored = cell_indices >= 0
        return tokens[is_known][is_stored], cell_indices[is_stored], hits.length


def get_text_column(model: Model, block: str) -> int:
    """Return the index of the text column that `block` is extracted from."""
    return int(model.plan.documents[model.plan.blocks[block].documents].text.removeprefix("text"))


def iter_block_attributions(
    model: Model, shard: Shard, target_classes: Array, baseline_classes: Array
) -> Iterator[BlockAttributions]:
    """Yield the attributions of each sparse block, or nothing if `model` is not linear.

    For each row, they explain the score of its target class minus that of its baseline class.
    Either class may be `NO_CLASS`, whose score is 0.
    """
    predictor, extracted = model.predictor, {}
    if not isinstance(predictor, LinearPredictor):
        return
    for scaler, weights in zip(predictor.scalers, predictor.weights, strict=True):
        if scaler.names is not None:
            continue
        if (source := scaler.scaling.source) not in extracted:
            hits, selection = shard.extract_hits(source)
            extracted[source] = hits, selection, to_block(hits, selection)
        hits, selection, block = extracted[source]
        assert not isinstance(hits, Dense)
        matrix = scaler.transform(block)
        rows, columns = expand_counts(np.diff(matrix.indptr))[0], matrix.indices
        target_weights = _gather_weights(weights, columns, target_classes[rows])
        baseline_weights = _gather_weights(weights, columns, baseline_classes[rows])
        contributions = matrix.data * (target_weights - baseline_weights)
        cells = rows.astype(np.int64) * scaler.width + columns
        order = cells.argsort()
        text_column = get_text_column(model, source)
        yield BlockAttributions(
            scaler, hits, selection, text_column, cells[order], contributions[order]
        )


def _gather_weights(weights: Matrix, columns: Array, class_indices: Array) -> Array:
    """Return `weights[columns, class_indices]`, with 0 for `NO_CLASS`."""
    if not len(columns) or (class_indices == NO_CLASS).all():
        return np.zeros(len(columns))
    return np.asarray(weights[columns, class_indices], float).ravel() * (class_indices != NO_CLASS)


def compute_word_attributions(
    model: Model, corpus: Corpus, target_classes: Array, baseline_classes: Array
) -> SpanAttributions:
    """Return each token's contribution to its row's target score minus its baseline score.

    Only sparse blocks are included, because they are cheap to extract again.
    """
    shard = Shard(model.extractor, corpus)
    blocks = iter_block_attributions(model, shard, target_classes, baseline_classes)
    return SpanAttributions.from_parts([block.compute_spans() for block in blocks if len(corpus)])
