"""Near-duplicate detection by MinHash, in time linear in the number of texts.

Saved models store these signatures, so their values must not change.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from textmill.core.arrays import factorize_keys, find_keys, mark_run_starts, shift_within_segments
from textmill.core.hashing import combine_keys, compute_span_keys
from textmill.core.lazy import Array, np, sparse
from textmill.corpus.corpus import Corpus

_HASH_COUNT = 32  # one byte each (b-bit MinHash); four bytes make one band
_MIN_SIMILARITY = 0.7
_MIN_WORDS, _MIN_BYTES = 12, 50  # in a shorter text, one word may change the meaning
_MIN_TEMPLATE_FRACTION, _MIN_TEMPLATE_SIZE = 0.05, 10
_MIN_COPY_PURITY, _MAX_COPY_CLASS_FRACTION = 0.6, 0.9
_BATCH_CHARACTERS, _BATCH_PAIRS = 2_000_000, 100_000


@dataclass
class Signatures:
    """The hashes by which texts are compared. A text cannot be recovered from them."""

    word_keys: Array  # a hash of the words, without RT, mentions and links; 0 if none remains
    sketches: Array  # texts by MinHash bytes; zeros for a text that is not compared by MinHash

    @classmethod
    def from_rows(cls, corpus: Corpus, rows: Array) -> Self:
        """Return the signatures of the `rows` of `corpus`, computed a batch at a time."""
        signatures = cls(
            np.zeros(len(rows), np.uint64), np.zeros((len(rows), _HASH_COUNT), np.uint8)
        )
        if not len(rows):
            return signatures
        batch_ids = corpus.count_characters()[rows].cumsum() // _BATCH_CHARACTERS
        for batch in np.split(np.arange(len(rows)), mark_run_starts(batch_ids).nonzero()[0][1:]):
            texts = corpus.select(corpus.text_columns).take(rows[batch]).join_texts()
            signatures.word_keys[batch], signatures.sketches[batch] = _hash_texts(texts)
        return signatures


@dataclass
class NearDuplicateIndex:
    """The signatures of a set of texts, to look other texts up in."""

    word_keys: Array  # sorted
    sketches: Array

    @classmethod
    def create_empty(cls) -> Self:
        """Return an index that contains no text."""
        return cls(np.zeros(0, np.uint64), np.zeros((0, _HASH_COUNT), np.uint8))

    def find_matches(self, queries: Signatures) -> Array:
        """Return whether each of `queries` is a near duplicate of an indexed text."""
        is_match = find_keys(self.word_keys, queries.word_keys) >= 0
        candidates = (queries.sketches.any(axis=1) & ~is_match).nonzero()[0]
        indexed_count = len(self.sketches)
        later, earlier = _find_similar_pairs(
            np.vstack([self.sketches, queries.sketches[candidates]])
        ).T
        is_query_match = (later >= indexed_count) & (earlier < indexed_count)
        is_match[candidates[later[is_query_match] - indexed_count]] = True
        return is_match


@dataclass
class NearDuplicates:
    """The clusters of near duplicates in a corpus."""

    cluster_keys: Array  # for each row, the smallest text key in its cluster
    text_indices: Array  # for each row, the index of its text in `signatures`
    signatures: Signatures  # of the distinct texts; those of a template have no sketch

    @classmethod
    def from_corpus(cls, corpus: Corpus, text_keys: Array) -> Self:
        """Return the clusters of `corpus`, whose rows have `text_keys`. Row order has no effect."""
        text_indices, first_rows = factorize_keys(text_keys)
        signatures = Signatures.from_rows(corpus, first_rows)
        indices = np.arange(len(first_rows))
        originals = np.where(
            signatures.word_keys == 0, indices, _find_first_equal(signatures.word_keys)
        )
        is_original = originals == indices
        sketched = (signatures.sketches.any(axis=1) & is_original).nonzero()[0]
        reposts = np.column_stack([indices, originals])[~is_original]
        similar = sketched[_find_similar_pairs(signatures.sketches[sketched])]
        clusters = find_components(np.concatenate([reposts, similar]), len(indices))

        sizes = np.bincount(clusters[is_original])
        min_size = max(_MIN_TEMPLATE_FRACTION * len(indices), _MIN_TEMPLATE_SIZE)
        for cluster in (sizes > min_size).nonzero()[0]:
            in_cluster = clusters == cluster
            if not _is_copy_cluster(corpus, in_cluster[text_indices]):
                # A template: new rows will follow it too, so its rows are independent.
                clusters[in_cluster] = originals[in_cluster]
                signatures.sketches[in_cluster] = 0
        return cls(text_keys[first_rows[clusters]][text_indices], text_indices, signatures)

    def build_index(self, rows: Array) -> NearDuplicateIndex:
        """Return the index of the texts of `rows`."""
        texts = np.unique(self.text_indices[rows])
        texts = texts[self.signatures.word_keys[texts] != 0]
        texts = texts[factorize_keys(self.signatures.word_keys[texts])[1]]
        sketches = self.signatures.sketches[texts]
        return NearDuplicateIndex(self.signatures.word_keys[texts], sketches[sketches.any(axis=1)])


def find_components(edges: Array, node_count: int) -> Array:
    """Return the smallest node of each node's connected component. `edges` has two columns."""
    from scipy.sparse.csgraph import connected_components

    graph = sparse.coo_matrix((np.ones(len(edges), bool), edges.T), (node_count, node_count))
    return _find_first_equal(connected_components(graph, directed=False)[1].astype(np.uint64))


def _is_copy_cluster(corpus: Corpus, row_mask: Array) -> bool:
    """Return whether the masked rows are copies of one example, and not the rows of a template.

    Copies share a label, beyond its rate in the corpus, and that class has other examples too.
    """
    if "label" not in corpus:
        return False
    corpus_counts, counts = Counter(corpus["label"]), Counter(corpus["label"][row_mask])
    del corpus_counts[None], counts[None]
    if counts.total() < 2:
        return False
    top_count = max(counts.values())
    base_count = max(corpus_counts[label] for label in counts if counts[label] == top_count)
    if top_count > _MAX_COPY_CLASS_FRACTION * base_count:
        return False
    base_rate = base_count / corpus_counts.total()
    return top_count / counts.total() - base_rate > _MIN_COPY_PURITY * (1 - base_rate)


def _find_similar_pairs(sketches: Array) -> Array:
    """Return (later, earlier) index pairs of similar sketches, by locality-sensitive hashing."""
    indices, similar_pairs = np.arange(len(sketches)), []
    for band in sketches.view(np.uint32).T:
        # A text is compared with the first of its bucket alone, so a full bucket costs no more.
        first_indices = _find_first_equal(combine_keys(band.astype(np.uint64), 1))
        pairs = np.column_stack([indices, first_indices])[first_indices != indices]
        for batch in np.array_split(pairs, len(pairs) // _BATCH_PAIRS + 1):
            similarity = (sketches[batch[:, 0]] == sketches[batch[:, 1]]).mean(axis=1)
            similar_pairs.append(batch[similarity >= _MIN_SIMILARITY])
    return np.concatenate(similar_pairs)


def _find_first_equal(keys: Array) -> Array:
    codes, first_indices = factorize_keys(keys)
    return first_indices[codes]


def hash_words(texts: list[str]) -> tuple[Array, Array, Array]:
    """Return each word's row, key and size, without what a repost adds: RT, mentions and links."""
    encoded = [text.lower().encode() for text in texts]
    buffer = b" ".join([b"", *encoded, b"   "])
    octets = np.frombuffer(buffer, np.uint8)
    in_word = octets > 32
    is_start = (in_word[1:] > in_word[:-1]) | (
        octets[1:] - np.uint8(0xE3) < 7
    )  # or a CJK character
    starts = is_start.nonzero()[0] + 1
    sizes = (in_word[:-1] & (is_start | ~in_word[1:])).nonzero()[0] + 1 - starts
    prefixes = np.ndarray((len(buffer) - 3,), "S4", buffer, strides=(1,))[starts].view("<u4")
    is_repost_token = (prefixes == int.from_bytes(b"http", "little")) | (
        prefixes & 0xFF == ord("@")
    )
    is_repost_token |= (sizes == 2) & (prefixes & 0xFFFF == int.from_bytes(b"rt", "little"))
    starts, sizes = starts[~is_repost_token], sizes[~is_repost_token]
    ends = np.cumsum([len(text) + 1 for text in encoded])
    rows = np.arange(len(texts)).repeat(np.diff(starts.searchsorted(ends), prepend=0))
    return rows, compute_span_keys(buffer, starts, sizes), sizes


def _hash_texts(texts: list[str]) -> tuple[Array, Array]:
    """Return each text's word key and, if it is long enough, the MinHash of its bigrams."""
    rows, keys, sizes = hash_words(texts)
    word_keys = np.zeros(len(texts), np.uint64)
    sketches = np.zeros((_HASH_COUNT, len(texts)), np.uint8)
    if len(rows):
        starts = mark_run_starts(rows).nonzero()[0]
        bigrams = combine_keys(shift_within_segments(keys, 1, rows, 0), keys)
        word_keys[rows[starts]] = np.add.reduceat(bigrams, starts)
        is_long = np.diff(starts, append=len(rows)) >= _MIN_WORDS
        is_long &= np.add.reduceat(sizes, starts) >= _MIN_BYTES
        hashes = bigrams.astype(np.uint32)
        for minima in sketches:
            hashes *= np.uint32(0x9E3779B1)
            minima[rows[starts]] = np.minimum.reduceat(hashes, starts).astype(np.uint8) * is_long
    return word_keys, sketches.T
