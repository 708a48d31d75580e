"""Labels that are paths in a hierarchy of classes, such as `Orders|Shipping|Delay`."""

from collections import Counter
from collections.abc import Collection, Iterator

from textmill.tasks.base import make_label_key

_PATH_SEPARATORS = ("|", "->", ">", "»", "→", "::", "/", "\\", ";")


def is_hierarchy(labels: Collection[str], separator: str) -> bool:
    """Return whether `separator` divides `labels` into the levels of a tree.

    In label sets, a name occurs at several positions, or both by itself and with others. In paths,
    a top-level name is always first, and most other names have one parent and are never first.
    """
    paths = {tuple(map(make_label_key, label.split(separator))) for label in labels}
    long_paths = [path for path in paths if len(path) > 1]
    if len(long_paths) < 2 or 2 * len(long_paths) < len(paths) or not all(map(all, long_paths)):
        return False
    roots = {path[0] for path in paths}
    nodes = {path[:depth] for path in long_paths for depth in range(2, len(path) + 1)}
    # `Other` may be both a top-level class and a leaf, and `Fees|Fees` repeats its parent's name.
    parent_counts = Counter(node[-1] for node in nodes if node[-1] != node[-2])
    exclusive_count = sum(count == 1 and name not in roots for name, count in parent_counts.items())
    has_shared_root = len(roots) < len(paths)
    return has_shared_root and exclusive_count >= 0.75 * len(parent_counts) > 0


def find_parents(labels: Collection[str]) -> dict[str, str]:
    """Return each path's parent path by the child's label key; empty if `labels` are not a tree."""
    separators = (separator for separator in _PATH_SEPARATORS if is_hierarchy(labels, separator))
    separator = next(separators, None)
    if separator is None:
        return {}
    spellings = {make_label_key(label): " ".join(label.split()) for label in sorted(labels)}
    return {
        make_label_key(child): spellings.setdefault(make_label_key(parent), parent)
        for label in sorted(labels)
        for child, parent in _iterate_ancestors(label, separator)
    }


def _iterate_ancestors(path: str, separator: str) -> Iterator[tuple[str, str]]:
    while parent := path.rpartition(separator)[0].strip():
        yield path, parent
        path = parent
