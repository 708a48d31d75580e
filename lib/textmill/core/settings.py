"""Parse YAML 1.2, as DVC does, and convert it to typed settings with errors that name the key."""

import copy
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from textmill.core.errors import TextmillError, format_list, make_unknown_name_error
from textmill.core.files import write_file
from textmill.core.parse_cache import parse_with_cache

Tree = dict[str, Any]


class Settings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The base class of every configuration section."""


class Spec(Struct, frozen=True, kw_only=True):
    """The base class of a stage's validated and fully resolved settings."""


def parse_yaml(source: str | bytes, location: str, as_text: bool = False) -> Any:
    """Return the parsed document. Mapping keys are always strings.

    `location` names the source in error messages. With `as_text`, all scalars are strings, so
    data values such as `no` and `2.10` are preserved.
    """
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    reader = YAML(typ="base" if as_text else "safe", pure=True)
    try:
        document = reader.compose(source)
        _tag_keys_as_strings(document, set())
        return document and reader.constructor.construct_document(document)
    except (YAMLError, RecursionError) as error:
        raise TextmillError(f"{location} is not valid YAML: {error}") from None


def read_yaml(path: Path) -> Tree:
    """Return the top-level mapping of a YAML file, or an empty one if the file is empty."""
    source = path.read_bytes()
    tree = parse_with_cache(source, __file__, lambda: parse_yaml(source, str(path))) or {}
    if not isinstance(tree, dict):
        raise TextmillError(f"{path} must hold 'key: value' lines at its top level.")
    return tree


def to_yaml(tree: Any) -> str:
    """Return `tree` as YAML, preserving the order of its keys."""
    from ruamel.yaml import YAML

    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.width = 100
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(msgspec.json.decode(msgspec.json.encode(tree)), stream)
    return stream.getvalue()


def to_json_bytes(tree: Any) -> bytes:
    """Return `tree` as indented JSON with a final newline."""
    return msgspec.json.format(msgspec.json.encode(tree), indent=2) + b"\n"


def write_json(path: Path, tree: Any) -> None:
    write_file(path, to_json_bytes(tree))


def _tag_keys_as_strings(node: Any, visited_ids: set[int]) -> None:
    """Keys are names and labels, so 2.10, 007 and true must not be converted."""
    if node is None or node.id == "scalar" or id(node) in visited_ids:
        return
    visited_ids.add(id(node))
    for item in node.value:
        key, value = item if node.id == "mapping" else (None, item)
        if key is not None and key.id == "scalar" and key.value != "<<":
            key.tag = "tag:yaml.org,2002:str"
        _tag_keys_as_strings(value, visited_ids)


def merge_settings(base: Tree, overrides: Mapping[str, Any]) -> Tree:
    """Return `base` with `overrides` applied recursively.

    None keeps the base value, and so does True if the base value is a mapping.
    """
    merged = dict(base)
    for key, value in overrides.items():
        base_value = merged.get(key)
        if isinstance(value, Mapping):
            child = merge_settings(base_value if isinstance(base_value, dict) else {}, value)
            has_only_nulls = bool(value) and not child
            if not has_only_nulls:
                merged[key] = child
        elif value is not None and not (value is True and isinstance(base_value, dict)):
            merged[key] = value
    return merged


def expand_dotted_keys(values_by_key: Mapping[str, Any]) -> Tree:
    """Return nested mappings: {"a.b": 1} becomes {"a": {"b": 1}}."""
    tree: Tree = {}
    for dotted_key, value in values_by_key.items():
        subtree = value
        for key in reversed(dotted_key.split(".")):
            subtree = {key: subtree}
        tree = merge_settings(tree, subtree)
    return tree


def parse_assignments(assignments: Iterable[str]) -> Tree:
    """Return the settings of `-S key=value` arguments. Values are YAML; keys may start with +."""
    values_by_key = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator or not key.strip("+ "):
            raise TextmillError(f"-S {assignment}: write key=value, as in -S learner.c=0.5.")
        if "{" in value:
            # DVC's syntax allows {a:1}, but YAML requires a space after the colon.
            value = re.sub(r"([{,]\s*[\w.-]+):(?=\S)", r"\1: ", value)
        values_by_key[key.strip("+ ")] = parse_yaml(value, f"-S {assignment}")
    return expand_dotted_keys(values_by_key)


def convert_settings[T](value: Any, target_type: type[T], location: str) -> T:
    """Return `value` validated and converted to `target_type`.

    Raise TextmillError with the invalid key's dotted path, prefixed by `location`.
    """
    try:
        return msgspec.convert(value, target_type)
    except msgspec.ValidationError as error:
        cause, _, json_path = str(error).partition(" - at `$")
        segments = re.findall(r"\.{3}|[^.\[\]`]+", json_path)
        key_path = _resolve_mapping_keys(value, target_type, segments, str(error))
        dotted_key = ".".join(filter(None, [location, *key_path]))
        unknown_key = re.match(r"Object contains unknown field `(.*)`", cause)
        type_info = msgspec.inspect.type_info(target_type)
        choices = _list_choices(type_info, key_path, list_keys=bool(unknown_key))
        if unknown_key:
            raise make_unknown_name_error("key", unknown_key[1], choices, dotted_key) from None
        hint = f" Choices: {format_list(choices)}." if choices and "enum" in cause else ""
        raise TextmillError(
            f"{dotted_key}: {cause.replace('Invalid enum', 'invalid')}.{hint}"
        ) from None


def _resolve_mapping_keys(
    value: Any, target_type: Any, segments: list[str], error_message: str
) -> list[str]:
    """Return `segments` with each `...`, msgspec's placeholder for a mapping key, resolved.

    The invalid key is the one whose removal changes `error_message`.
    """
    node = root = copy.deepcopy(value)
    key_path = []
    for segment in segments:
        resolved_key = segment
        if segment == "...":
            for key in reversed(list(node)):
                removed_value = node.pop(key)
                if _get_validation_error(root, target_type) != error_message:
                    resolved_key, node[key] = key, removed_value
                    break
        key_path.append(resolved_key)
        if isinstance(node, list | tuple):
            node = node[int(resolved_key)]
        else:
            node = node.get(resolved_key, {})
    return key_path


def _get_validation_error(value: Any, target_type: Any) -> str | None:
    try:
        msgspec.convert(value, target_type)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _list_choices(type_info: Any, key_path: list[str], list_keys: bool) -> list[str]:
    """Return the literal values, or with `list_keys` the keys, that are valid at `key_path`."""
    if hasattr(type_info, "types"):  # a union
        return [
            choice
            for member in type_info.types
            for choice in _list_choices(member, key_path, list_keys)
        ]
    if hasattr(type_info, "fields"):  # a struct
        field_types = {field.encode_name: field.type for field in type_info.fields}
        if key_path:
            return _list_choices(field_types.get(key_path[0]), key_path[1:], list_keys)
        return list(field_types) if list_keys else []
    if key_path:  # a sequence or a mapping
        item_type = getattr(type_info, "item_type", None) or getattr(type_info, "value_type", None)
        return _list_choices(item_type, key_path[1:], list_keys) if item_type else []
    return [] if list_keys else [str(value) for value in getattr(type_info, "values", ())]
