"""Forks, BLAS threads, and the number of workers."""

import sys
import threading

import numpy as np
import pytest
import textmill
from support import ROOT, run_program
from textmill.features import sharding
from textmill.inference.persistence import Model
from textmill.runtime.pool import WorkerPool
from threadpoolctl import threadpool_info, threadpool_limits

PROGRAM = """
import os, sys
sys.path.insert(0, {tests_directory!r})
import textmill
from support import generate_reviews
from textmill.features import sharding
from textmill.training import runner

sys.addaudithook(lambda event, _: event == "os.fork" and print("forked"))
runner._MIN_COST_TO_FORK, sharding._MIN_PARALLEL_CHARACTERS = 0, 0
rows = generate_reviews(300)
texts = [row["text"] for row in rows]
settings = {{"run.workers": 2, "run.store": False}}
{setup_code}
model = textmill.Classifier("fast", settings=settings)
model.fit(texts, [row["label"] for row in rows]).predict(texts)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="textmill forks only on Linux")
def test_forking_requires_process_ownership():
    def is_forked(setup_code):
        program = PROGRAM.format(tests_directory=str(ROOT / "tests"), setup_code=setup_code)
        return "forked" in run_program(sys.executable, "-c", program)

    assert not is_forked("")
    assert is_forked("textmill.runtime.process.take_process_ownership()")


@pytest.mark.parametrize("use_processes", [False, True])
def test_workers_use_one_blas_thread_and_the_callers_limit_is_restored(use_processes):
    # A local function is pickled by value, so the workers need not import this module.
    def get_blas_thread_counts(*_):
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    with threadpool_limits(2):
        actual = WorkerPool(workers=2).map_jobs(
            get_blas_thread_counts, np.ones(1), [1, 2], use_processes=use_processes
        )
        assert list(actual) == [{1}, {1}]
        assert get_blas_thread_counts() == {2}


@pytest.mark.parametrize("worker_count", [1, 2])
def test_prediction_uses_the_configured_worker_count(cli, model, monkeypatch, worker_count):
    thread_ids, score_shard = set(), Model._score_shard

    def record_thread(*arguments):
        thread_ids.add(threading.get_ident())
        return score_shard(*arguments)

    monkeypatch.setattr(sharding, "_MIN_PARALLEL_CHARACTERS", 0)
    monkeypatch.setattr(Model, "_score_shard", record_thread)
    main_thread_only = {threading.get_ident()}
    cli("predict", model, "train.csv", "-S", f"run.workers={worker_count}")
    assert (thread_ids == main_thread_only) == (worker_count == 1)
    thread_ids.clear()
    textmill.load(model).set_params(run__workers=worker_count).predict(["a text"] * 9)
    assert (thread_ids == main_thread_only) == (worker_count == 1)


def test_training_requires_no_unix_only_module(train_csv):
    program = (
        "import psutil, sys; sys.modules.update(dict.fromkeys(['resource', 'fcntl', 'pwd'])); "
        "from textmill.cli.main import main; main()"
    )
    arguments = ["train", train_csv, "--recipe", "fast", "--out", "m"]
    assert "Model:" in run_program(sys.executable, "-c", program, *arguments)
