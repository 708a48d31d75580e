"""Training and prediction on a local Dask cluster."""

import os
import signal
from pathlib import Path

import pytest
from support import generate_reviews, write_csv
from textmill.features import sharding
from textmill.learners.linear import sharded

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.extended

# The first worker that computes this feature while the file `crash-requested` exists exits.
PLUGIN = """
import os
import textmill

@textmill.feature
def size(doc, *, directory: str):
    open(f"{directory}/pid-{os.getpid()}", "w").close()
    try:
        os.rename(f"{directory}/crash-requested", f"{directory}/crashed")
    except FileNotFoundError:
        return {"n": len(doc.text)}
    os._exit(1)
"""


def read_model_bytes(directory):
    return Path(directory, "model.textmill").read_bytes()


def test_cluster_results_equal_local_results_even_if_a_worker_dies(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_CHARACTERS", 6000)
    Path("plugin.py").write_text(PLUGIN)
    local_arguments = [write_csv("t.csv", generate_reviews(300)), "--plugin", "plugin.py"]
    local_arguments += ["-S", f"features.size.directory={tmp_path}", "-S", "select.drop=[vectors]"]
    low_memory = ["-S", "run.memory=0.0001", "-S", "learner.folds=2"]
    cli("train", *local_arguments, "--out", "local")
    cli("ablate", *local_arguments, "--kind", "blocks", "--out", "local.csv")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        Path("crash-requested").touch()
        scheduler = ["-S", f"run.scheduler={cluster.scheduler_address}"]
        remote_arguments = [*local_arguments, *scheduler, "-S", "run.store=false"]
        cli("train", *remote_arguments, "--out", "remote")
        cli("ablate", *remote_arguments, "--kind", "blocks", "--out", "remote.csv")
        predict_command = ["predict", "local", "t.csv", "--plugin", "plugin.py"]
        assert cli(*predict_command, *scheduler).out == cli(*predict_command).out

        # In a sharded fit, kill a worker that holds shards which the fit still needs.
        solve_problem, killed_pids = sharded._solve_problem, []

        def kill_worker_and_solve(*arguments):
            if not killed_pids:
                worker = next(address for address, keys in client.has_what().items() if keys)
                killed_pids.append(client.run(os.getpid, workers=[worker])[worker])
                os.kill(killed_pids[0], signal.SIGKILL)
            return solve_problem(*arguments)

        monkeypatch.setattr(sharded, "_solve_problem", kill_worker_and_solve)
        with cluster.get_client() as client:
            cli("train", *remote_arguments, *low_memory, "--out", "remote-sharded")
        cli("train", *local_arguments, *low_memory, "--out", "local-sharded")
    assert killed_pids
    assert read_model_bytes("remote-sharded") == read_model_bytes("local-sharded")
    assert Path("crashed").exists()
    assert len(list(Path().glob("pid-*"))) >= 3
    assert read_model_bytes("remote") == read_model_bytes("local")
    assert Path("remote.csv").read_text() == Path("local.csv").read_text()
