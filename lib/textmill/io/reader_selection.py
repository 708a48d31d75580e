"""Selecting the reader for a file."""

from pathlib import Path

from textmill.components.registry import Step, configure_step, find_component, load_components
from textmill.components.traits import ReaderTraits
from textmill.core.decoding import get_uncompressed_name
from textmill.core.settings import Tree


def select_reader(path: Path, settings: Tree) -> Step:
    """Return the reader that `settings` name, or else the one for the suffix of `path`.

    Common options, such as `encoding`, are dropped if the reader does not accept them.
    """
    name = settings.get("type") or ("folder" if path.is_dir() else None)
    if name is None:
        suffix = get_uncompressed_name(path).suffix
        suffixes_by_reader = {
            reader_name: component.get_traits(ReaderTraits).endings
            for reader_name, component in load_components("reader").items()
        }
        name = next(
            (
                reader_name
                for reader_name, suffixes in suffixes_by_reader.items()
                if suffix in suffixes
            ),
            "text",
        )
    parameters = find_component("reader", name, "reader").parameters
    excluded_keys = {
        "type",
        "header",
        "raw_mail",
        "raw_labels",
        *(
            key
            for key in ("encoding", "delimiter", "quote", "sheet", "inside")
            if key not in parameters
        ),
    }
    options = {
        key: value
        for key, value in settings.items()
        if key not in excluded_keys and value is not None
    }
    return configure_step("reader", {"type": name, **options}, "reader")
