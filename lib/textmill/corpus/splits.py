"""Holdout splits and folds that keep groups and near duplicates on one side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import xxhash

from textmill.core.arrays import factorize_keys, find_keys, mark_run_starts
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.corpus.near_duplicates import NearDuplicates, find_components

GROUP_PREFIX = "group:"  # of the corpus columns that hold detected groups
_MAX_LOST_FRACTION = 1 / 3  # of the earlier rows, for sharing a group with the latest ones
_BATCH_SIZE = 20_000
_GOLDEN_RATIO = 0.618034  # its multiples modulo 1 are evenly distributed
_IGNORED_BYTES = b' \t\r\n"\\'


def hash_normalised_texts(*columns: Sequence[str]) -> Array:
    """Return a 64-bit key for each row of `columns`, ignoring case, whitespace and double
    quotes."""
    texts = columns[0] if len(columns) == 1 else list(map("\0".join, zip(*columns, strict=True)))
    normalised = (
        text.lower().replace("\xa0", "").encode().translate(None, _IGNORED_BYTES) for text in texts
    )
    return np.fromiter(map(xxhash.xxh3_64_intdigest, normalised), np.uint64, len(texts))


def compute_row_keys(corpus: Corpus) -> Array:
    """Return the key of each row's normalised texts."""
    starts = range(0, len(corpus) or 1, _BATCH_SIZE)
    batches = (corpus.take(slice(start, start + _BATCH_SIZE)) for start in starts)
    return np.concatenate(
        [hash_normalised_texts(*map(batch.get_strings, batch.text_columns)) for batch in batches]
    )


def compute_topic_indices(corpus: Corpus) -> Array | None:
    """Return the index of each row's topic, or else of its group; None if there is neither."""
    for column in ("topic", "group"):
        if column in corpus:
            keys = hash_normalised_texts(corpus.get_strings(column))
            return np.unique(keys, return_inverse=True)[1]
    return None


def compute_group_keys(corpus: Corpus, near_duplicate_keys: Array | None = None) -> Array:
    """Return keys that are equal for dependent rows.

    Rows are dependent if they share a group, topic or thread. A row without one is grouped with its
    near duplicates, whose keys are computed unless `near_duplicate_keys` is given.
    """
    if "unit" in corpus:
        return corpus["unit"].view(np.uint64)
    if near_duplicate_keys is None:
        near_duplicate_keys = NearDuplicates.from_corpus(
            corpus, compute_row_keys(corpus)
        ).cluster_keys
    columns = [name for name in ("group", "topic", "thread") if name in corpus][:1]
    columns += [name for name in corpus.column_names if name.startswith(GROUP_PREFIX)]
    key_columns = [
        np.where(
            corpus[name] == "", near_duplicate_keys, hash_normalised_texts(corpus.get_strings(name))
        )
        for name in columns
    ]
    return reduce(_merge_groups, key_columns) if columns else near_duplicate_keys


def _merge_groups(keys: Array, other_keys: Array) -> Array:
    """Return keys that are equal for rows that are linked through either grouping."""
    codes, first_rows = factorize_keys(keys)
    other_codes, other_first_rows = factorize_keys(other_keys)
    edges = np.column_stack([codes, codes[other_first_rows[other_codes]]])
    return keys[first_rows[find_components(edges, len(first_rows))]][codes]


def find_latest(times: Array, reference_times: Array, fraction: float) -> Array:
    """Return whether each of `times` falls in the latest `fraction` of `reference_times`."""
    ordered = np.sort(reference_times)
    cutoff = ordered[min(int(len(ordered) * (1 - fraction)), len(ordered) - 1)]
    return times > cutoff if cutoff == ordered[0] else times >= cutoff


def is_among(keys: Array, reference_keys: Array) -> Array:
    """Return whether each of `keys` occurs in `reference_keys`."""
    return find_keys(np.sort(reference_keys), keys) >= 0


@dataclass
class Split:
    """The row indices to train on and to hold out."""

    train: Array
    held_out: Array


@dataclass
class SplitMetadata:
    """The per-row keys, masks and times that constrain a split."""

    text_keys: Array
    near_duplicate_keys: Array  # equal within a cluster of near duplicates
    groups: Array  # keys; a row without a group has its near-duplicate key
    is_evaluable: Array  # whether the row may be held out and scored
    times: Array | None = None

    def make_holdout(self, rows: Array, strata: Array, fraction: float, seed: int) -> Split:
        """Return a split that holds out about `fraction` of `rows`.

        If there are times, the latest rows are held out. Otherwise the split is stratified by
        `strata`, which has one entry per row of the corpus.
        """
        candidates = rows[self.is_evaluable[rows]]
        if self.times is None or not len(candidates):
            positions = self._compute_positions(candidates, strata, seed)
            held_out = candidates[positions < fraction]
            if not len(held_out) and len(np.unique(self.groups[candidates])) < len(candidates) / 4:
                held_out = candidates[
                    (positions == positions.min()) & (positions < positions.max())
                ]
            return self.make_split(rows, held_out)
        is_latest = find_latest(self.times, self.times[candidates], fraction)
        earlier_rows, latest_rows = rows[~is_latest[rows]], candidates[is_latest[candidates]]
        return self.make_split(earlier_rows, self._select_new_groups(earlier_rows, latest_rows))

    def _select_new_groups(self, earlier_rows: Array, latest_rows: Array) -> Array:
        """Return the `latest_rows` to hold out. A held-out group's earlier rows are lost to
        training, so where groups span the whole period, only the most recent groups are taken."""
        codes, first_indices = factorize_keys(self.groups[latest_rows])
        earlier_codes = find_keys(
            self.groups[latest_rows[first_indices]], self.groups[earlier_rows]
        )
        lost_counts = np.bincount(earlier_codes[earlier_codes >= 0], minlength=len(first_indices))
        order = (lost_counts / np.bincount(codes)).argsort(kind="stable")
        affordable_count = (
            lost_counts[order].cumsum() <= _MAX_LOST_FRACTION * len(earlier_rows)
        ).sum()
        return latest_rows[np.isin(codes, order[: max(affordable_count, 1)])]

    def make_folds(self, rows: Array, strata: Array, fold_count: int, seed: int) -> list[Split]:
        """Return up to `fold_count` stratified folds of `rows`, omitting those with an empty
        side."""
        candidates = rows[self.is_evaluable[rows]]
        # Each class starts at a different fold, so that rare classes are not all in the same one.
        positions = self._compute_positions(candidates, strata, seed, staggered=True)
        row_folds = (positions * fold_count).astype(int)
        splits = [
            self.make_split(rows, candidates[row_folds == index]) for index in range(fold_count)
        ]
        return [split for split in splits if 0 < len(split.held_out) < len(candidates)]

    def make_split(self, rows: Array, held_out_rows: Array) -> Split:
        """Return a split that trains on the `rows` that are independent of `held_out_rows`."""
        is_duplicate = is_among(
            self.near_duplicate_keys[rows], self.near_duplicate_keys[held_out_rows]
        )
        shares_group = is_among(self.groups[rows], self.groups[held_out_rows])
        return Split(rows[~(is_duplicate | shares_group)], held_out_rows)

    def _compute_positions(
        self, rows: Array, strata: Array, seed: int, staggered: bool = False
    ) -> Array:
        """Return each row's position in (0, 1): equal within a group, uniform within a stratum.

        Groups are ordered by a hash of their key, so row order has no effect. `staggered` offsets
        the positions of each stratum by a different amount.
        """
        if not len(rows):
            return np.zeros(0)
        row_groups, first_rows = factorize_keys(
            combine_keys(self.groups[rows], 2 * seed + staggered)
        )
        # A stratum is identified by its first group, so that renaming classes moves no row.
        first_groups = np.full(strata[rows].max() + 2, len(first_rows))
        np.minimum.at(first_groups, strata[rows], row_groups)
        row_strata = first_groups[strata[rows]]
        group_strata = np.full(len(first_rows), len(first_rows))
        np.minimum.at(group_strata, row_groups, row_strata)
        if (group_strata[row_groups] == row_strata).mean() < 0.9:
            group_strata[:] = 0  # groups that mix classes cannot be stratified
        order = group_strata.argsort(kind="stable")
        sizes = np.bincount(row_groups)[order]
        runs = mark_run_starts(group_strata[order]).cumsum() - 1
        totals = np.bincount(runs, sizes)
        # In a holdout each stratum has a phase of its own, so that a class of one or two rows is
        # held out as often as any other.
        phase = 0.5 if staggered or not runs[-1] else (0.5 + (runs + seed) * _GOLDEN_RATIO) % 1
        offsets = (sizes.cumsum() - sizes * phase - (totals.cumsum() - totals)[runs]) / totals[runs]
        positions = np.empty(len(order))
        positions[order] = (offsets + staggered * runs * _GOLDEN_RATIO) % 1
        return positions[row_groups]
