"""Truncation of long names for display."""

from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix


def truncate_names(names: Sequence[str], width: int) -> list[str]:
    """Return `names` truncated to `width` characters, keeping distinct names distinct.

    Names with a long common prefix have its middle elided. Remaining collisions are numbered.
    """
    names_by_prefix: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        if len(name) > width:
            names_by_prefix.setdefault(name[: width - 1], []).append(name)
    truncated_by_name, occurrence_counts = {}, Counter[str]()
    for prefix, group in names_by_prefix.items():
        head, common_length = prefix[: width // 3], len(commonprefix(group))
        for name in group:
            tail = name[common_length - width // 6 :]
            truncated = f"{head}…{tail}" if len(group) > 1 else name
            if len(truncated) > width:
                truncated = f"{truncated[: width - 1]}…"
            occurrence_counts[truncated] += 1
            if occurrence_counts[truncated] > 1:
                truncated = f"{truncated[: width - 6]}… ({occurrence_counts[truncated]})"
            truncated_by_name[name] = truncated
    return [truncated_by_name.get(name, name) for name in names]
