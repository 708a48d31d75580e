"""Labels that differ only by quotes, markup, a final full stop or a prefix, as `**billing**` does.

A label is only ever replaced by another that occurs, so `Misc.` on its own keeps its full stop.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from textmill.tasks.base import Label, make_label_key

_NAMING_WORDS = (
    "labels?|class(?:es)?|classification|category|categories|intents?|sentiment|topics?|tags?"
    "|answer|response|output|result|prediction"
)
# Each pattern matches a whole label, and its last group is the label without one decoration.
_DECORATIONS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"""(["'`*_])(.*\w.*)\1""",
        r"[“„«‘「\[(](.*\w.*)[”“»’」\])]",
        r"<(\w+)>(.+)</\1>",
        r"(.*[^.\d]|\d+)[.。]",
        r"(?:#+|[-*•]) ([^\W\d].*)",
        r"__label__(.+)",
        rf"\W*(?:(?:the|final|predicted|correct) )*(?:{_NAMING_WORDS})"
        r"""(?:[*_"']* ?[:=]\**| [-–] )(.+)""",
        rf"the (?:final |predicted |correct )?(?:{_NAMING_WORDS}) is:? (.+)",
    )
]
_PREFIXED = re.compile(r"([^:]+): ?(.+)")
_MAX_LABEL_LENGTH = 200


def compute_undecorated_key(label: str) -> str:
    """Return `label_key(label)` without quotes, markup, a final full stop or a `Label:` prefix."""
    key = make_label_key(label)
    while len(key) <= _MAX_LABEL_LENGTH:
        match = next(filter(None, (pattern.fullmatch(key) for pattern in _DECORATIONS)), None)
        if match is None:
            break
        key = match.groups()[-1].strip()
    return key


def find_aliases(row_counts: Mapping[str, int], classes: Collection[str] = ()) -> dict[str, str]:
    """Return the label that replaces each of `row_counts` that is another's spelling.

    The replacement is one of `classes`, else the undecorated spelling, else the most frequent one.
    A label that is one of `classes` is never replaced.
    """
    class_keys = set(map(make_label_key, classes))
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys([*classes, *row_counts]):
        groups.setdefault(compute_undecorated_key(label), []).append(label)
    aliases = {}
    for undecorated_key, labels in groups.items():
        if len(labels) == 1:
            continue
        preferred = min(
            labels,
            key=lambda label: (
                label not in classes,
                make_label_key(label) != undecorated_key,
                label != label.strip(),
                -row_counts.get(label, 0),
                label,
            ),
        )
        for label in labels:
            key = make_label_key(label)
            if key not in class_keys and key != make_label_key(preferred):
                aliases[label] = preferred
    return aliases


def find_ambiguous_prefix(labels: Collection[str]) -> dict[str, str]:
    """Return the labels that add one prefix to other labels, as `Urgent: fee` does, by those.

    Only the user can tell whether such a prefix makes a different class. The result is empty
    unless the prefix precedes several labels, and nothing else.
    """
    by_key = {compute_undecorated_key(label): label for label in labels}
    by_prefix: dict[str, dict[str, str | None]] = {}
    for key, label in by_key.items():
        if (match := _PREFIXED.fullmatch(key)) and match[1] not in by_key:
            by_prefix.setdefault(match[1], {})[label] = by_key.get(
                compute_undecorated_key(match[2])
            )
    for prefixed in by_prefix.values():
        if len(prefixed) > 1 and all(prefixed.values()):
            return {label: str(undecorated) for label, undecorated in prefixed.items()}
    return {}


def count_names(row_counts: Iterable[tuple[Label | None, int]]) -> Counter[str]:
    """Return the number of rows for each class name, from those for each label or set of labels."""
    name_counts = Counter[str]()
    for label, row_count in row_counts:
        for name in (label,) if isinstance(label, str) else label or ():
            name_counts[name] += row_count
    return name_counts


def replace_aliases(label: Label | None, aliases: Mapping[str, str]) -> Label | None:
    """Return `label`, or each member of a set of labels, in its preferred spelling."""
    if isinstance(label, tuple):
        return tuple(dict.fromkeys(aliases.get(name, name) for name in label))
    return label and aliases.get(label, label)
