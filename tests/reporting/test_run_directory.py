"""`train --out` holds one complete run after a kill or a full disk, and no partial files."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from textmill.core.files import replace_atomically, write_file
from textmill.reporting.report import Report
from textmill.reporting.run_directory import list_run_files
from textmill.reporting.transaction import replace_files_atomically

USER_FILES = {"notes.txt": "mine", "predictions/mine.csv": "mine", ".partial-notes": "mine"}
OLD_RUN = {"model.textmill": "old", "report.html": "old", "predictions/march.csv": "old"}
NEW_RUN = {"model.textmill": "new", "report.html": "new", "predictions/april.csv": "new"}
# Forks a writer for each step number, which is killed before that change to the file system.
KILL_AT_EACH_STEP = """
import itertools, os, runpy, shutil, signal, sys
helpers = runpy.run_path(sys.argv[1])
events = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.symlink", "os.chmod"}
for step in itertools.count():
    shutil.copytree("start", f"out-{step}", symlinks=True)
    if not (pid := os.fork()):
        counter = itertools.count()
        sys.addaudithook(
            lambda event, _: event in events
            and next(counter) == step
            and os.kill(os.getpid(), signal.SIGKILL)
        )
        helpers["write_run"](helpers["Path"](f"out-{step}"), helpers["NEW_RUN"])
        os._exit(0)
    if not os.waitpid(pid, 0)[1]:
        break
"""


def write_files(directory, contents):
    directory.mkdir(exist_ok=True)
    for name, content in contents.items():
        write_file(directory / name, content)


def write_run(directory, contents):
    obsolete = [directory / "predictions/march.csv"]
    with replace_files_atomically(directory, lambda: obsolete, "model.textmill") as staged:
        write_files(staged, contents)


def read_files(directory, with_partial_files=True):
    paths = {str(path.relative_to(directory)): path for path in directory.rglob("*")}
    return {
        name: path.read_text(errors="replace")
        for name, path in paths.items()
        if path.is_file() and (with_partial_files or name in USER_FILES or ".partial-" not in name)
    }


def kill_at_each_step():
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_STEP, __file__], check=True)
    directories = sorted(Path().glob("out-*"))
    assert len(directories) > 20
    return directories


def test_a_kill_at_any_step_leaves_one_complete_run_which_the_next_replaces():
    write_files(Path("start"), USER_FILES | OLD_RUN)
    surviving_runs = []
    for directory in kill_at_each_step():
        actual = read_files(directory, with_partial_files=False)
        assert actual in (USER_FILES | OLD_RUN, USER_FILES | NEW_RUN), directory
        surviving_runs.append(actual["model.textmill"])

        with pytest.raises(ZeroDivisionError), replace_files_atomically(directory, list, ""):
            raise ZeroDivisionError
        assert read_files(directory) == actual
        assert not any(path.is_symlink() for path in directory.rglob("*"))
        write_run(directory, NEW_RUN)
        assert read_files(directory) == USER_FILES | NEW_RUN
    assert surviving_runs.count("old") > 5 and surviving_runs.count("new") > 5


def test_a_killed_first_run_does_not_block_the_next():
    Path("start").mkdir()
    for directory in kill_at_each_step():
        assert read_files(directory, with_partial_files=False) in ({}, NEW_RUN)
        assert directory / "model.textmill" in list_run_files(directory, [])


def test_a_file_system_without_links_gets_the_new_run(monkeypatch):
    def reject_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    write_files(directory := Path("out"), USER_FILES | OLD_RUN)
    monkeypatch.setattr(os, "link", reject_link)
    monkeypatch.setattr(Path, "hardlink_to", reject_link)
    write_run(directory, NEW_RUN)
    assert read_files(directory) == USER_FILES | NEW_RUN


def test_a_users_symbolic_link_is_written_through():
    write_files(directory := Path("out"), OLD_RUN)
    shutil.move("out/report.html", "published.html")
    Path("out/report.html").symlink_to("../published.html")
    write_run(directory, NEW_RUN)
    assert read_files(directory) == NEW_RUN and Path("published.html").read_text() == "new"


def test_concurrent_runs_do_not_mix():
    directory = Path("out").absolute()

    def write_runs(content):
        for _ in range(10):
            write_run(directory, dict.fromkeys(NEW_RUN, content))
        finished.append(content)

    finished, threads = (
        [],
        [threading.Thread(target=write_runs, args=[content]) for content in "abc"],
    )
    for action, thread in itertools.product(("start", "join"), threads):
        getattr(thread, action)()
    assert len(finished) == 3
    assert read_files(directory) in [dict.fromkeys(NEW_RUN, content) for content in "abc"]


def test_a_full_disk_at_the_last_file_leaves_the_previous_run(cli, model, monkeypatch):
    def fail_to_write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = read_files(model)
    monkeypatch.setattr(Report, "render_page", fail_to_write)
    stderr = cli("train", "train.csv", "--recipe", "naive-bayes", "--out", model, status=2).err
    assert "model: No space left on device" in stderr and read_files(model) == expected


def test_retraining_keeps_edited_predictions_and_clears_partial_files(cli, model):
    edited_file = model / "predictions/test.csv"
    edited_file.write_text("corrected")
    os.utime(edited_file, ((model / "report.html").stat().st_mtime + 1,) * 2)
    for directory in (model, model / "predictions"):
        (directory / f".partial-{'0' * 32}.csv").write_text("left by an earlier release")
    stderr = cli("train", "train.csv", "--recipe", "fast", "--out", model).err
    assert "kept as model/predictions/test.edited-1.csv" in stderr
    assert (model / "predictions/test.edited-1.csv").read_text() == "corrected"
    assert edited_file.read_text().startswith("id,") and not list(model.rglob(".*"))


def test_a_write_removes_abandoned_temp_files_and_keeps_active_ones():
    script = """if True:
        import os, pathlib, textmill.core.files as files
        with files.replace_atomically(pathlib.Path("killed.csv")) as temp_path:
            temp_path.write_text("half")
            os.kill(os.getpid(), 9)"""
    with replace_atomically(Path("live.csv")) as temp_path:
        temp_path.write_text("live")
        assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
        assert "half" in read_files(Path()).values()
        write_file(Path("next.csv"), "next")
    assert read_files(Path()) == {"live.csv": "live", "next.csv": "next"}
