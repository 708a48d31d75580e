"""Word vectors and word clusters."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Self

from textmill.components.registry import Resource
from textmill.core.arrays import build_csr, factorize_keys, find_keys
from textmill.core.decoding import open_lines
from textmill.core.errors import TextmillError
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import Array, np
from textmill.resources.text_files import read_lines

_TOKENIZER_CACHE_SIZE = 50_000  # words


def load_subword_tokenizer(definition: str) -> Any:
    """Return the Hugging Face tokenizer for `definition`, the content of a tokenizer.json."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(definition)
    # tokenizers 1.x encodes with a compiled copy, but transformers still requires 0.x.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _read_text_vectors(path: Path) -> tuple[list[str], list[Array]]:
    """Return the words and vectors in a GloVe or word2vec text file. Words may contain spaces."""
    words: list[str] = []
    vectors: list[Array] = []
    with open_lines(path) as lines:
        for line_number, line in enumerate(lines, 1):
            word, *values = line.rstrip().split(" ")
            is_word2vec_header = line_number == 1 and len(values) == 1 and word.isdigit()
            if not values or is_word2vec_header:
                continue
            dimension = len(vectors[0]) if vectors else len(values)
            try:
                vectors.append(np.array(values[-dimension:], np.float32).reshape(dimension))
            except ValueError:
                raise TextmillError(
                    f"{path}, line {line_number}: expected a word and then its vector's numbers."
                ) from None
            words.append(" ".join([word, *values[:-dimension]]))
    if not vectors:
        raise TextmillError(f"{path} holds no vectors in the GloVe or word2vec text format.")
    return words, vectors


class Vectors(Resource):
    """A GloVe or word2vec text file, or a table of subword vectors with its tokenizer."""

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        if file_format == "subwords":
            from safetensors.numpy import load_file

            (table,) = load_file(paths[0]).values()
            return cls({"table": table, "tokenizer": np.fromfile(paths[1], np.uint8)})
        words, vectors = _read_text_vectors(paths[0])
        keys = compute_word_keys(words)
        _, order = factorize_keys(keys)
        return cls({"keys": keys[order], "table": np.array(vectors)[order]})

    @cached_property
    def _table(self) -> Array:
        return self.state["table"].astype(np.float32, copy=False)

    @cached_property
    def _word_tokenizer(self) -> Callable[[str], list[int]]:
        """A cached function from a word to its subword IDs."""
        tokenizer = load_subword_tokenizer(self.state["tokenizer"].tobytes().decode())

        def tokenize_word(word: str) -> list[int]:
            return tokenizer.encode(word, add_special_tokens=False).ids

        return lru_cache(_TOKENIZER_CACHE_SIZE)(tokenize_word)

    def lookup_words(self, words: Sequence[str], keys: Array) -> tuple[Array, Array]:
        """Return each word's vector, and a mask of the words that have one.

        `keys` are the keys of `words`. With a subword table, a vector is the sum of its subwords'.
        """
        if "keys" in self.state:
            indices = find_keys(self.state["keys"], keys)
            in_vocabulary = indices >= 0
            return self._table[indices] * in_vocabulary[:, None], in_vocabulary
        ids_by_word = list(map(self._word_tokenizer, words))
        subword_ids = np.fromiter(chain.from_iterable(ids_by_word), np.int32)
        indptr = np.array([0, *map(len, ids_by_word)]).cumsum()
        ones = np.ones(len(subword_ids), np.float32)
        subword_counts = build_csr(ones, subword_ids, indptr, len(self._table))
        return subword_counts @ self._table, np.ones(len(words), bool)


class Clusters(Resource):
    """Brown clusters: a bit path, a word and a count on each line."""

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        rows = [line.split("\t") for line in read_lines(paths[0]) if "\t" in line]
        if not rows:
            raise TextmillError(f"{paths[0]} holds no 'cluster<tab>word' lines.")
        names, cluster_ids = np.unique([row[0] for row in rows], return_inverse=True)
        keys = compute_word_keys([row[1] for row in rows])
        _, order = factorize_keys(keys)
        sorted_ids = cluster_ids[order].astype(np.int32)
        return cls({"keys": keys[order], "cluster": sorted_ids, "names": names.tolist()})

    def get_cluster_names(self, words: Sequence[str]) -> list[str]:
        """Return the name of each word's cluster, or an empty string for an unknown word."""
        indices = find_keys(self.state["keys"], compute_word_keys(words))
        cluster_ids = np.where(indices < 0, -1, self.state["cluster"][indices])
        names = [*self.state["names"], ""]
        return [names[cluster_id] for cluster_id in cluster_ids.tolist()]
