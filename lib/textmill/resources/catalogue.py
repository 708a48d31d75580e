"""The catalogue of named resources, and the resolution of a name or path to files."""

from pathlib import Path

from textmill.core.errors import TextmillError, format_list
from textmill.core.files import find_project_file, glob_project_files
from textmill.core.settings import convert_settings, read_yaml
from textmill.resources.origins import Origin
from textmill.resources.requirements import locate_files


class CatalogueEntry(Origin, kw_only=True):
    """One resource in `lexicons/catalogue.yaml`."""

    files: list[str]
    format: str | None = None


def load_resource_catalogue() -> dict[str, CatalogueEntry]:
    """Return the entries by name. The project's entries override the package's."""
    return {
        name: convert_settings(entry, CatalogueEntry, f"{file}: {name}")
        for file in reversed(glob_project_files("lexicons/catalogue.yaml"))
        for name, entry in read_yaml(file).items()
    }


def locate_resource(name: str) -> tuple[CatalogueEntry, list[Path]]:
    """Return the entry and the files for `name`: a catalogue name, a path, or `format:path`."""
    catalogue = load_resource_catalogue()
    if entry := catalogue.get(name):
        return entry, locate_files(entry, name, entry.files)
    prefix, _, unprefixed_name = name.partition(":")
    for candidate, file_format in ((name, None), (unprefixed_name, prefix)):
        if candidate and (path := find_project_file(candidate)):
            return CatalogueEntry(files=[candidate], format=file_format), [path.absolute()]
    raise TextmillError(
        f"'{name}' is neither a file nor a name in the catalogue. Names: {format_list(catalogue)}."
    )
