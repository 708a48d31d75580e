"""Fault injection: each fault gives a correct result or a clear error, and a rerun recovers."""

import errno
import os
import resource
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from support import STAGES, generate_reviews, read_json, run_program, write_csv
from textmill.runtime.store import Store

TRAIN = ["train", "train.csv", "--recipe", "fast", "--out"]
# With FAULT="COMMAND PATH_SUBSTRING SIGNAL", COMMAND signals itself before it writes such a path.
FAULT_INJECTOR = """
import os, signal, sys
fault = os.environ.get("FAULT", "").split()
if fault and any(argument.endswith(fault[0]) for argument in sys.orig_argv):
    original_replace = os.replace
    def signal_and_replace(source, target):
        if fault[1] in str(target):
            os.kill(os.getpid(), int(fault[2]))
        original_replace(source, target)
    os.replace = signal_and_replace
"""

pytestmark = pytest.mark.usefixtures("empty_store")


def read_model_bytes(directory):
    return Path(directory, "model.textmill").read_bytes()


def test_corrupt_store_entries_are_recomputed(cli, model):
    cli(*TRAIN, "rerun")
    for corrupt in (
        lambda content: content[: len(content) // 2],
        lambda content: content[:-400] + bytes(200) + content[-200:],
        lambda content: content[:150] + b"x" + content[151:],
        lambda content: b"",
    ):
        for path in Path("cache").glob("*/*"):
            path.write_bytes(corrupt(path.read_bytes()))
        cli(*TRAIN, "rerun")
        assert read_model_bytes("rerun") == read_model_bytes(model)


def test_training_succeeds_if_the_store_disk_is_full(cli, train_csv, monkeypatch):
    original_writestr = zipfile.ZipFile.writestr

    def fail_in_cache(archive, *arguments):
        if "cache" in str(archive.filename):
            raise OSError(errno.ENOSPC, "No space left on device")
        original_writestr(archive, *arguments)

    monkeypatch.setattr(zipfile.ZipFile, "writestr", fail_in_cache)
    cli(*TRAIN, "m")
    assert read_json("m/metrics.json")["test"]["accuracy"] > 0.8
    assert not Store.open_default().list_entries()


def test_failed_write_preserves_the_previous_model(model):
    expected = read_model_bytes(model)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    command = ["textmill", *TRAIN, model, "-S", "learner.c=9"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    output = run_program(*command, status=2, preexec_fn=limit_file_size, env=environment)
    assert "File too large" in output
    assert "Traceback" not in output
    assert read_model_bytes(model) == expected
    assert not list(model.glob(".*"))


@pytest.mark.parametrize(
    ("signal_number", "status"),
    [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)],
)
@pytest.mark.parametrize("target", ["store", "model.textmill"])
def test_signal_during_a_write_leaves_a_complete_model(
    cli, model, fork_server, signal_number, status, target
):
    old_model = read_model_bytes(model)
    Path("fault_injector.py").write_text(FAULT_INJECTOR)
    unigrams = ["-S", "features.words.n=[1]"]
    command = [*TRAIN, model, *unigrams]
    environment = os.environ | {"FAULT": f"train {target} {int(signal_number)}"}
    output = run_program(
        "textmill", *command, "--plugin", "fault_injector.py", status=status, env=environment
    )
    cli(*TRAIN, "uncached", *unigrams, "-S", "run.store=false")
    new_model = read_model_bytes("uncached")
    # SIGINT and SIGTERM are deferred while the output directory is written.
    is_updated = status == 130 and target != "store"
    assert read_model_bytes(model) == (new_model if is_updated else old_model)
    assert (read_json(model / "details.json") == read_json("uncached/details.json")) == is_updated
    assert "Traceback" not in output
    if signal_number != signal.SIGKILL:
        assert not list(Path().rglob(".partial*"))
    cli(*command)
    assert read_model_bytes(model) == new_model != old_model


@pytest.mark.extended
def test_project_recovers_from_a_kill_in_each_stage(cli, model, fork_server, monkeypatch):
    cli("init", "project", "--data", "train.csv", "--recipe", "fast")
    monkeypatch.chdir("project")
    Path("components/fault_injector.py").write_text(FAULT_INJECTOR)
    Store.open_default().prune_entries(0)
    for stage in ("fingerprint", *STAGES):
        target = "store" if stage == "preprocess" else "work"
        environment = os.environ | {"FAULT": f"stages.{stage} {target} 9"}
        output = run_program("dvc", "repro", status=255, env=environment)
        assert f"failed to reproduce '{stage}'" in output
    run_program("dvc", "repro")
    assert read_json("metrics/metrics.json") == read_json(".." / model / "metrics.json")


def test_sigint_during_imports_prints_no_traceback():
    Path("typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    output = run_program(sys.executable, "-m", "textmill", "--help", status=130)
    assert output.startswith("Interrupted")


def test_concurrent_runs_share_a_store_during_pruning(cli, fork_server):
    write_csv("train.csv", generate_reviews(3000))
    cli(*TRAIN, "uncached", "-S", "run.store=false")
    stop_event = threading.Event()

    def prune_repeatedly():
        while not stop_event.wait(0.002):
            Store.open_default().prune_entries(0)

    pruning_thread = threading.Thread(target=prune_repeatedly)
    pruning_thread.start()
    try:
        processes = [subprocess.Popen(["textmill", *TRAIN, name]) for name in "ab"]
        assert [process.wait() for process in processes] == [0, 0]
    finally:
        stop_event.set()
        pruning_thread.join()
    assert read_model_bytes("a") == read_model_bytes("b") == read_model_bytes("uncached")
