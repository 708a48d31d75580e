"""N-grams of words, lemmas, tags or characters. Their hashes are computed from the items' hashes,
without building n-gram strings."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from textmill.core.arrays import compute_offsets, mark_run_ends, mark_run_starts
from textmill.core.hashing import combine_keys, compute_word_key
from textmill.core.lazy import Array, np
from textmill.core.settings import Tree
from textmill.features.extraction import columnar
from textmill.features.selection import Hits, Selection
from textmill.preprocess.characters import is_unspaced, to_code_points
from textmill.resources.lexicon import mark_negated_keys

Sizes = Annotated[tuple[Annotated[int, Meta(ge=1, le=10)], ...], Meta(min_length=1)]
_START, _END, _WILDCARD = "<s>", "</s>", "*"


def _get_required_annotations(options: Tree) -> list[str]:
    annotations = [] if options["form"] in ("norm", "text") else [options["form"]]
    if options["negation"]:
        annotations.append("negation")
    if options["tagged"] or options["skip"] == "pos":
        annotations.append("pos")
    return annotations


@columnar("word_ngrams", needs=_get_required_annotations)
def extract_word_ngrams(
    selection: Selection,
    *,
    n: Sizes = (1, 2),
    form: str = "norm",
    negation: bool = False,
    marks: bool = False,
    tagged: bool = False,
    skip: Literal["wildcard", "pos"] | None = None,
) -> list[Hits]:
    """Token n-grams. `form` may name an annotation, such as lemma or pos. `negation` marks negated
    tokens, `marks` adds start and end markers, `tagged` pairs each token with its tag, and `skip`
    replaces the middle of each n-gram with a wildcard or with its tags."""
    words = selection.strings(form)
    negated = selection["negation"] if negation else None
    tags = selection["pos"] if tagged or skip == "pos" else None
    outer_keys = words.keys.take(words.codes)
    if negated is not None:
        outer_keys = mark_negated_keys(outer_keys, negated)
    if tags is not None and tagged:
        outer_keys = combine_keys(outer_keys, tags.keys.take(tags.codes))
    inner_keys = outer_keys
    if skip:
        inner_keys = (
            tags.keys.take(tags.codes) if tags and skip == "pos" else np.full_like(outer_keys, 1)
        )

    segment, token_indices = selection.segment, np.arange(len(outer_keys), dtype=np.int32)
    markers = None  # per slot: 0 for a token, 1 for a start marker, 2 for an end marker
    if marks:
        is_first, is_last = mark_run_starts(segment), mark_run_ends(segment)
        token_indices = token_indices.repeat(1 + is_first + is_last)
        segment = segment[token_indices]
        markers = mark_run_starts(segment) + 2 * mark_run_ends(segment)
        marker_keys = np.array(
            [0, compute_word_key(f"\0{_START}"), compute_word_key(f"\0{_END}")], np.uint64
        )[markers]
        outer_keys, inner_keys = (
            np.where(markers > 0, marker_keys, keys[token_indices])
            for keys in (outer_keys, inner_keys)
        )

    def format_slot(slot: int, is_inner: bool) -> str:
        if markers is not None and markers[slot]:
            return _START if markers[slot] == 1 else _END
        index = token_indices[slot]
        tag = tags.values[tags.codes[index]] if tags else ""
        if is_inner and skip:
            return tag if skip == "pos" else _WILDCARD
        suffix = "_NEG" if negated is not None and negated[index] else ""
        return words.values[words.codes[index]] + suffix + (f"/{tag}" if tagged else "")

    def format_names(slots: Array, size: int, indices: Array) -> list[str]:
        return [
            " ".join(format_slot(slot + offset, 0 < offset < size - 1) for offset in range(size))
            for slot in slots[indices]
        ]

    # `prefix_keys[i]` is the hash of the n-gram at i without its last item.
    all_hits, prefix_keys = [], outer_keys
    for size in range(1, max(n) + 1):
        ngram_keys = (
            outer_keys if size == 1 else combine_keys(prefix_keys[:-1], outer_keys[size - 1 :])
        )
        if size in n:
            in_segment = segment[size - 1 :] == segment[: len(ngram_keys)]
            slots = (in_segment if size > 1 or markers is None else markers == 0).nonzero()[0]
            get_names = partial(format_names, slots, size)
            all_hits.append(
                Hits(token_indices.take(slots), ngram_keys.take(slots), get_names, length=size)
            )
        prefix_keys = (
            combine_keys(prefix_keys[:-1], inner_keys[size - 1 :])
            if skip and size > 1
            else ngram_keys
        )
    return all_hits


@columnar("char_ngrams")
def extract_char_ngrams(selection: Selection, *, n: Sizes = (3, 4, 5)) -> list[Hits]:
    """Character n-grams within each word, which is padded with a space on either side."""
    words = selection.norm.values
    padded_words = f" {'  '.join(words)} " if words else ""
    code_points = to_code_points(padded_words).astype(np.uint64)
    word_indices = np.arange(len(words), dtype=np.int32).repeat(
        selection.norm.per_value(len, np.int32) + 2
    )

    def format_names(slots: Array, size: int, indices: Array) -> list[str]:
        return [padded_words[slot : slot + size].replace(" ", "\u2423") for slot in slots[indices]]

    all_hits, keys = [], code_points
    for size in range(1, max(n) + 1):
        keys = (
            combine_keys(keys, 0) if size == 1 else combine_keys(keys[:-1], code_points[size - 1 :])
        )
        if size in n:
            slots = (word_indices[size - 1 :] == word_indices[: len(keys)]).nonzero()[0]
            get_names = partial(format_names, slots, size)
            all_hits.append(Hits(word_indices.take(slots), keys.take(slots), get_names, per="word"))
    return all_hits


@columnar("unspaced_ngrams")
def extract_unspaced_ngrams(selection: Selection, *, n: Sizes = (2, 3, 4)) -> list[Hits]:
    """Character n-grams in scripts without spaces between words, such as Thai or Chinese."""
    words = selection.norm
    unspaced_mask = words.per_value(lambda word: is_unspaced(word[:1]))
    if not unspaced_mask.any():
        return [Hits(np.zeros(0, np.int32), np.zeros(0, np.uint64), lambda indices: [])]
    cumulative_counts = compute_offsets(unspaced_mask.take(words.codes).astype(np.int32))

    def keep_unspaced_hits(hits: Hits) -> Hits:
        unspaced_counts = (
            cumulative_counts[hits.position + hits.length] - cumulative_counts[hits.position]
        )
        selected = (unspaced_counts == hits.length).nonzero()[0]

        def format_names(indices: Array) -> list[str]:
            return [name.replace(" ", "") for name in hits.names(selected[indices])]

        return Hits(hits.position[selected], hits.key[selected], format_names, length=hits.length)

    return list(map(keep_unspaced_hits, extract_word_ngrams(selection, n=n)))
