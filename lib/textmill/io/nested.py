"""Dotted paths into cells that hold objects and lists, natively or as JSON or Python text.

`a.b` is the field `b` of the column `a`. In a list, a number is an index; a role selects the turns
of a conversation; a name selects from name-value pairs; and any other key is taken from each item.
"""

import ast
import json
import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from typing import Any

_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)
_CONTAINER_START = re.compile(r"""\s*(?:```\w*\s*)?(\{\s*["'}]|\[\s*[{\]])""")
_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "body", "tool_calls")
_ASSISTANT_ROLES = frozenset({"assistant", "gpt", "model", "bot", "ai", "chatbot"})
USER_ROLES = frozenset({"user", "human", "customer", "client", "visitor", "caller"})
_KNOWN_ROLES = _ASSISTANT_ROLES | USER_ROLES | {"system", "developer", "agent"}
_PAIR_KEYS = ("key", "name", "field", "id")
_SEGMENT_KEYS = ("text", "content", "body")
_RATER_KEYS = frozenset(
    {"user_id", "user", "annotator", "annotator_id", "rater", "worker_id", "completed_by"}
)
_OFFSET_KEYS = frozenset(
    {"start", "start_offset", "startPos", "startIndex", "offset", "begin", "indices"}
)
_MAX_ANSWER_WORDS = 3


def parse_container(cell: Any) -> Any:
    """Return the object, or list of objects, that the text `cell` encodes; otherwise `cell`."""
    if not isinstance(cell, str) or not (match := _CONTAINER_START.match(cell)):
        return cell
    text = cell[match.start(1) :].rstrip("` \t\r\n")
    with suppress(ValueError, RecursionError):
        return _JSON.decode(text)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if isinstance(value := ast.literal_eval(text), dict | list):
            return value
    return cell


def get_nested_value(cell: Any, path: str) -> Any:
    """Return the value at the dotted `path` in `cell`, or None. A key may itself hold dots."""
    value = parse_container(cell)
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if index.isdecimal() and int(index) < len(value):
            return get_nested_value(value[int(index)], rest) if rest else value[int(index)]
    if not isinstance(fields := get_fields(value), dict):
        return None
    if path in fields:
        return fields[path]
    for dot in re.finditer(r"\.", path):
        if (key := path[: dot.start()]) in fields:
            return get_nested_value(fields[key], path[dot.end() :])
    return None


def get_fields(value: Any) -> dict[str, Any] | None:
    """Return the named values in an object or a list of objects; None for any other `value`."""
    if isinstance(value, dict):
        return value
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return None
    if not value:
        return {}
    if turns := _group_turns(value):
        return turns
    if are_votes(value):
        return _collect_votes(value)
    return _index_pairs(value) or _collect_fields(value)


def are_spans(value: Any) -> bool:
    """Return whether `value` lists annotations of parts of a text, such as its entities."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and not _OFFSET_KEYS.isdisjoint(first)


def find_segment_key(value: Any) -> str | None:
    """Return the key of the text if `value` lists one text's segments, or a thread's comments."""
    if not isinstance(value, list) or len(value) < 2 or are_votes(value):
        return None
    fields = get_fields(value) or {}
    return next((key for key in _SEGMENT_KEYS if isinstance(fields.get(key), str)), None)


def are_votes(items: Any) -> bool:
    """Return whether `items` has one object for each person who labelled the row."""
    return bool(items) and all(
        isinstance(item, dict) and not _RATER_KEYS.isdisjoint(item) for item in items
    )


def select_counted_votes(votes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the `votes` that were submitted."""
    return [vote for vote in votes if vote.get("status") not in ("draft", "discarded")]


def find_majority(values: list[Any]) -> Any:
    """Return the most frequent of `values`, the last in a tie, or None if there are none."""
    votes = [value for value in reversed(values) if value is not None]
    counts = Counter(map(repr, votes))
    return max(votes, key=lambda value: counts[repr(value)], default=None)


def _collect_votes(votes: list[dict[str, Any]]) -> dict[str, Any]:
    """Return each field's majority value; but all the text of a thread of comments."""
    counted = select_counted_votes(votes)
    return {
        key: _combine_values(key, values) if key in _SEGMENT_KEYS else find_majority(values)
        for key, values in _group_values_by_key(counted).items()
    }


def _collect_fields(items: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        key: _combine_values(key, values) for key, values in _group_values_by_key(items).items()
    }


def _group_values_by_key(items: list[dict[str, Any]]) -> dict[str, list[Any]]:
    values_by_key: dict[str, list[Any]] = {}
    for item in items:
        for key, value in item.items():
            if value is not None:
                values_by_key.setdefault(key, []).append(value)
    return values_by_key


def _combine_values(key: str, values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    if key in _SEGMENT_KEYS and all(isinstance(value, str) for value in values):
        has_edge_spaces = any(value != value.strip(" ") for value in values)
        return ("" if has_edge_spaces else "\n").join(values)
    return values


def _index_pairs(items: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the values of `[{"name": ..., "value": ...}, ...]` by name, or nothing."""
    key = next((key for key in _PAIR_KEYS if items[0].keys() == {key, "value"}), None)
    if key is None or any(item.keys() != items[0].keys() for item in items):
        return {}
    if key == "id" and len(items) == 1 and len(str(items[0][key])) < 4:  # it would be an index
        return {}
    return {str(item[key]): item["value"] for item in items}


def _group_turns(items: list[dict[str, Any]]) -> dict[str, Any]:
    """Return what each role says in a conversation, or nothing if `items` are not turns.

    An assistant's value is its last turn. Few-shot examples before the last request are left out.
    """
    role_key = next((key for key in _ROLE_KEYS if isinstance(items[0].get(key), str)), None)
    roles = [str(item.get(role_key or "")).casefold() for item in items]
    if role_key is None or _KNOWN_ROLES.isdisjoint(roles):
        return {}
    turns = list(zip(roles, map(_get_turn_content, items), strict=True))
    reply_indices = [index for index, role in enumerate(roles[:-1]) if role in _ASSISTANT_ROLES]
    if reply_indices and all(_is_label_response(turns[index][1]) for index in reply_indices):
        turns = [
            (role, content)
            for index, (role, content) in enumerate(turns)
            if role not in USER_ROLES or index > reply_indices[-1]
        ]
    contents: dict[str, list[Any]] = {}
    for role, content in turns:
        if content is not None:
            contents.setdefault(role, []).append(content)
    return {
        role: values[-1]
        if role in _ASSISTANT_ROLES or len(values) == 1
        else "\n".join(map(str, values))
        for role, values in contents.items()
    }


def _get_turn_content(turn: dict[str, Any]) -> Any:
    content = next((turn[key] for key in _CONTENT_KEYS if turn.get(key) not in (None, "")), None)
    if isinstance(content, list):  # blocks, of which some are text
        texts = [block.get("text") if isinstance(block, dict) else block for block in content]
        return "\n".join(text for text in texts if isinstance(text, str)) or content
    return content


def _is_label_response(content: Any) -> bool:
    """Return whether `content` is a label or JSON, and not a sentence in a dialogue."""
    if not isinstance(content := parse_container(content), str):
        return isinstance(content, dict)
    return len(content.split()) <= _MAX_ANSWER_WORDS and not re.search(r"[.!?,]", content)
