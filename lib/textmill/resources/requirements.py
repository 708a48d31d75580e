"""Fetching the files that a run requires, and reporting all missing ones in one message."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from textmill.core.errors import TextmillError, format_list
from textmill.resources.download import RemoteFile, fetch_download, import_remote_files
from textmill.resources.origins import Origin


@dataclass
class FileRequirement:
    """The files of a data set or resource, with its name in the catalogue."""

    name: str
    origin: Origin
    relative_paths: list[str]

    def list_missing_paths(self) -> list[str]:
        """Return the relative paths that have no local copy."""
        return [path for path in self.relative_paths if not self.origin.find_local_file(path)]

    def list_remote_files(self) -> list[RemoteFile]:
        """Return the missing files that have a known download."""
        return list(filter(None, map(self.origin.find_remote_file, self.list_missing_paths())))

    def get_status(self) -> str:
        """Return "here", or how the files can be obtained, as `textmill data list` displays it."""
        missing_paths = self.list_missing_paths()
        if not missing_paths:
            return "here"
        downloads = [remote.download for remote in self.list_remote_files()]
        if len(downloads) < len(missing_paths) or any(download.by_hand for download in downloads):
            return "with --from"
        if any(download.restricted for download in downloads):
            return "with --accept-terms"
        return "on first use"


@dataclass
class MissingRequirement:
    """A requirement that could not be fetched, with the causes."""

    requirement: FileRequirement
    causes: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # those that `textmill data get` requires


def fetch_requirements(
    requirements: Sequence[FileRequirement],
    accept_terms: bool = False,
    source_paths: Sequence[Path] = (),
) -> list[MissingRequirement]:
    """Import missing files from `source_paths`, download the rest, and return what is missing.

    `source_paths` are local files, directories or archives. Restricted downloads require
    `accept_terms`.
    """
    unmet = [requirement for requirement in requirements if requirement.list_missing_paths()]
    mismatches_by_path: dict[str, str] = {}
    for container in source_paths:
        remote_files = [file for requirement in unmet for file in requirement.list_remote_files()]
        mismatches_by_path |= import_remote_files(remote_files, container)
    errors_by_address: dict[str, str] = {}  # so that a failed download is not retried
    results = [
        _fetch_requirement(requirement, accept_terms, errors_by_address) for requirement in unmet
    ]
    missing_requirements = []
    for result in results:
        if paths := result.requirement.list_missing_paths():
            result.causes += filter(None, map(mismatches_by_path.get, paths))
            missing_requirements.append(result)
    return missing_requirements


def _fetch_requirement(
    requirement: FileRequirement, accept_terms: bool, errors_by_address: dict[str, str]
) -> MissingRequirement:
    """Download the requirement's files, and return the causes of any failures."""
    result, remote_files = MissingRequirement(requirement), requirement.list_remote_files()
    unique_downloads = {repr(remote.download): remote.download for remote in remote_files}
    for download in unique_downloads.values():
        if download.restricted and not accept_terms:
            result.options.append("--accept-terms")
            continue
        address = download.address
        requested_files = [remote for remote in remote_files if remote.download == download]
        if address and address not in errors_by_address:
            credit = requirement.origin.format_credit()
            print(f"Fetching {requirement.name}, {credit}", file=sys.stderr)
            try:
                fetch_download(download, requested_files)
                continue
            except TextmillError as error:
                errors_by_address[address] = str(error)
        names = format_list(Path(remote.member).name for remote in requested_files)
        manual_instructions = f"{download.by_hand} Required files: {names}."
        result.causes.append(errors_by_address.get(address) or manual_instructions)
        result.options.append("--from FILE_OR_DIRECTORY")
    downloadable_paths = {remote.relative_path for remote in remote_files}
    other_paths = set(requirement.list_missing_paths()) - downloadable_paths
    if other_paths and (package := requirement.origin.package):
        result.causes.append(f"It comes with the package {package}. Install that.")
    elif other_paths:
        paths = ", ".join(sorted(other_paths))
        result.causes.append(f"Put {paths} below data/ in your project, or below $TEXTMILL_DATA.")
    return result


def describe_missing_requirements(missing_requirements: Sequence[MissingRequirement]) -> str:
    """Return a message with each requirement's causes, ending in the command that fetches them."""
    lines = ["These are not on this machine:"]
    for missing in missing_requirements:
        lines.append(f"  {missing.requirement.name}: {missing.requirement.origin.format_credit()}")
        lines += [f"    {cause}" for cause in dict.fromkeys(missing.causes)]
    if options := sorted({option for entry in missing_requirements for option in entry.options}):
        names = [entry.requirement.name for entry in missing_requirements if entry.options]
        condition = ", if you accept their terms" if "--accept-terms" in options else ""
        lines.append(f"To get them{condition}:")
        lines.append(f"  textmill data get {shlex.join(names)} {' '.join(options)}")
    return "\n".join(lines)


def locate_files(origin: Origin, name: str, relative_paths: Sequence[str]) -> list[Path]:
    """Return the local paths of the files, downloading those that are missing and unrestricted."""
    if missing := fetch_requirements([FileRequirement(name, origin, list(relative_paths))]):
        raise TextmillError(describe_missing_requirements(missing))
    return list(filter(None, map(origin.find_local_file, relative_paths)))
