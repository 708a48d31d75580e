"""Replacing several files of a directory in one atomic step, without touching its other files.

The new files are written to `.partial-run/new`, and the old ones are hard-linked into
`.partial-run/old`. Each file is then replaced by a symbolic link through `.partial-run/current`,
which points at `old`, so no content changes. One rename points `current` at `new`, and last each
link is replaced by its file. A process that is killed at any step leaves all the old files or all
the new ones, and the next transaction does that last step for it.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from textmill.core.files import add_filename_to_errors, copy_permissions, replace_atomically
from textmill.core.partial_files import hold_lock_file

_STAGING_DIRECTORY = ".partial-run"


@contextmanager
def replace_files_atomically(
    directory: Path, find_obsolete_files: Callable[[], Iterable[Path]], main_file: str
) -> Iterator[Path]:
    """Yield an empty directory, whose files replace those of `directory` if the block succeeds.

    The files of `find_obsolete_files()` are removed in the same step. Concurrent calls on one
    directory run one at a time. `main_file` exists throughout, even on a file system without links.
    """
    staging = directory / _STAGING_DIRECTORY
    with add_filename_to_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with hold_lock_file(directory / f"{_STAGING_DIRECTORY}.lock"):
            _finish_transaction(staging)
            try:
                staging.mkdir(0o700)  # until the new files have the old ones' permissions
                (staging / "new").mkdir()
                yield staging / "new"
                obsolete = {
                    path.relative_to(directory) for path in find_obsolete_files() if path.exists()
                }
                relative_paths = sorted({*_list_files(staging / "new"), *obsolete})
                if _create_links(staging, relative_paths):
                    _switch_links(staging, relative_paths)
                else:
                    _replace_in_sequence(staging, relative_paths, Path(main_file))
            finally:
                _finish_transaction(staging)


def _list_files(directory: Path) -> list[Path]:
    return [path.relative_to(directory) for path in directory.rglob("*") if path.is_file()]


def _create_links(staging: Path, relative_paths: list[Path]) -> bool:
    """Create every link inside `staging`. Return False if the file system has no links, or if a
    destination is a symbolic link that the user made, which must be written through."""
    directory = staging.parent
    if any((directory / path).resolve() != directory.resolve() / path for path in relative_paths):
        return False
    try:
        (staging / "current").symlink_to("old")
        (staging / "next").symlink_to("new")
        for relative_path in relative_paths:
            destination = directory / relative_path
            old_file, new_file, link = (
                staging / name / relative_path for name in ("old", "new", "links")
            )
            for path in (destination, old_file, link):
                path.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(_get_link_target(staging, relative_path))
            if destination.exists():
                old_file.hardlink_to(destination)
                if new_file.exists():
                    copy_permissions(destination.stat(), new_file)
        shutil.copymode(directory, staging)
    except OSError:
        return False
    return True


def _get_link_target(staging: Path, relative_path: Path) -> Path:
    destination = staging.parent / relative_path
    return Path(os.path.relpath(staging / "current" / relative_path, destination.parent))


def _switch_links(staging: Path, relative_paths: list[Path]) -> None:
    for relative_path in relative_paths:
        os.replace(staging / "links" / relative_path, staging.parent / relative_path)
    os.replace(staging / "next", staging / "current")


def _replace_in_sequence(staging: Path, relative_paths: list[Path], main_file: Path) -> None:
    """Remove the old files but `main_file`, replace that, and add the other new ones. A kill can
    leave files missing, but never old and new ones together."""
    directory = staging.parent
    other_files = [path for path in relative_paths if path != main_file]
    with ExitStack() as pending_renames:  # run in reverse order
        for relative_path in [*other_files, main_file]:
            if (new_file := staging / "new" / relative_path).exists():
                temp_path = pending_renames.enter_context(
                    replace_atomically(directory / relative_path)
                )
                shutil.copyfile(new_file, temp_path)
        for relative_path in other_files:
            if (directory / relative_path).is_file():
                (directory / relative_path).resolve().unlink()


def _finish_transaction(staging: Path) -> None:
    """Replace each link into `staging` by the file that it resolves to, and remove `staging`."""
    if not staging.exists():
        return
    for relative_path in {*_list_files(staging / "old"), *_list_files(staging / "new")}:
        link = staging.parent / relative_path
        if link.is_symlink() and link.readlink() == _get_link_target(staging, relative_path):
            if link.exists():
                os.replace(link.resolve(), link)
            else:
                link.unlink()
    shutil.rmtree(staging)
