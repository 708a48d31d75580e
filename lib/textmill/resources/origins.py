"""The provenance of external files, and the search for their local copies."""

import importlib.util
import os
from pathlib import Path

import msgspec

from textmill.core.decoding import list_compression_variants
from textmill.core.files import PACKAGE_DATA_DIRECTORY
from textmill.core.settings import Settings
from textmill.resources.download import Download, RemoteFile, load_download_catalogue


class Origin(Settings, kw_only=True):
    """The authors, licence terms and source of a data set or resource."""

    about: str = ""
    authors: str = msgspec.field(default="", name="makers")
    terms: str = ""
    page: str = ""
    package: str | None = None  # an installed package that contains the files
    download: Download | None = None  # of all its files; default: those in data/downloads.yaml

    def find_remote_file(self, relative_path: str) -> RemoteFile | None:
        """Return the downloadable file at `relative_path`, or None if no download provides it."""
        if self.download:
            return RemoteFile(relative_path, self.download)
        for download in load_download_catalogue().values():
            if relative_path in download.files:
                return RemoteFile(relative_path, download)
        return None

    def find_local_file(self, relative_path: str) -> Path | None:
        """Return a local, possibly compressed, copy of the file, or None. It downloads nothing."""
        for root in self._list_search_directories():
            for path in list_compression_variants(root / relative_path):
                if path.exists():
                    return path.absolute()
        remote_file = self.find_remote_file(relative_path)
        return remote_file.find_cached_copy() if remote_file else None

    def _list_search_directories(self) -> list[Path]:
        if self.package:
            spec = importlib.util.find_spec(self.package)
            return list(map(Path, spec.submodule_search_locations or [])) if spec else []
        directories = [Path("data"), Path(), PACKAGE_DATA_DIRECTORY]
        if data_directory := os.environ.get("TEXTMILL_DATA"):
            directories.insert(0, Path(data_directory))
        return directories

    def format_credit(self) -> str:
        """Return the authors, terms and web page on one line."""
        fields = {"by": self.authors, "terms:": self.terms or "none stated", "see": self.page}
        return "; ".join(f"{prefix} {value}" for prefix, value in fields.items() if value)
