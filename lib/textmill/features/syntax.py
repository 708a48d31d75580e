"""Features from part-of-speech tags and dependency parses."""

from functools import partial

from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.features.extraction import columnar
from textmill.features.selection import Hits, Selection
from textmill.preprocess.documents.columns import Column


@columnar(
    "tag_counts",
    scaling=("signed_log", "by_maximum"),
    needs=lambda options: [options["annotation"]],
)
def count_tags(selection: Selection, *, annotation: str = "pos") -> Hits:
    """How often each value of an annotation occurs: by default, each part of speech."""
    return build_token_hits(selection.strings(annotation))


def build_token_hits(column: Column) -> Hits:
    """Return one hit for each token with a non-empty value."""
    position = column.per_token(bool).nonzero()[0]
    selected = column[position]
    return Hits(
        position, selected.keys.take(selected.codes), lambda indices: selected[indices].strings()
    )


@columnar("dependencies", needs=["dependency"])
def extract_dependencies(
    selection: Selection, *, triples: bool = True, subtrees: bool = True
) -> list[Hits]:
    """Triples of word, relation and head; and subtrees that extend to the head's head."""
    arcs: Column = selection.documents.annotation("dependency")
    words, relations = selection.documents.tokens.norm, arcs.rewritten(_parse_relation)
    head = np.arange(len(arcs.codes)) + arcs.per_token(_parse_head_offset, np.int64)
    word_key, relation_key = words.keys.take(words.codes), relations.keys.take(relations.codes)

    def format_names(path: list[Array], indices: Array) -> list[str]:
        parts = [words[path[0][indices]].strings()]
        for child, parent in zip(path, path[1:], strict=False):
            parts += [
                [f"-{relation}->" for relation in relations[child[indices]].strings()],
                words[parent[indices]].strings(),
            ]
        return [" ".join(name) for name in zip(*parts, strict=True)]

    path = [np.arange(len(head))[selection.index]]
    position, keys = np.arange(len(path[0])), word_key[path[0]]
    all_hits = []
    for is_enabled in (triples, subtrees):
        has_head = head[path[-1]] != path[-1]
        path = [*(nodes[has_head] for nodes in path), head[path[-1][has_head]]]
        position = position[has_head]
        keys = combine_keys(
            combine_keys(keys[has_head], relation_key[path[-2]]), word_key[path[-1]]
        )
        hit_count = len(keys) if is_enabled else 0
        all_hits.append(Hits(position[:hit_count], keys[:hit_count], partial(format_names, path)))
    return all_hits


def _parse_relation(arc: str) -> str:
    return arc.rpartition(":")[0]


def _parse_head_offset(arc: str) -> int:
    return int(arc.rpartition(":")[2])
