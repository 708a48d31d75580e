"""How time and memory scale with text length, rows, graph edges and clients. Run by speed.py."""

import asyncio
import json
import logging
import os
import re
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import corpora
import numpy as np
import textmill
from scipy import sparse
from textmill.config.loading import load_config
from textmill.config.specs import resolve_specs
from textmill.corpus.corpus import Corpus
from textmill.features.shard import Extractor, Shard
from textmill.learners.propagation import run_adsorption
from textmill.resources.loader import ResourceLoader
from timing import (
    TEXTMILL_COMMAND,
    print_progress,
    print_table,
    start_server,
    time_call,
    time_process,
)

FEATURES = {
    "word 1-4 grams": {"type": "word_ngrams", "n": [1, 2, 3, 4], "negation": True, "marks": True},
    "lemma n-grams": {"type": "word_ngrams", "form": "lemma"},
    "corrected words": {"type": "word_ngrams", "n": [1], "form": "spelling"},
    "n-grams with tags": {"type": "word_ngrams", "n": [3, 4], "skip": "pos"},
    "weighted words": {
        "type": "word_ngrams",
        "n": [1],
        "weights": dict.fromkeys(["capitals", "elongation", "emoticon", "question"], True),
    },
    "character 3-5 grams": {"type": "char_ngrams"},
    "surface": {"type": "surface"},
    "lexicon": {"type": "lexicon", "sums": ["sentence", "paragraph"]},
    "bigram lexicon": {"type": "lexicon", "source": "nrc-hashtag-context-bigrams"},
    "pair lexicon": {"type": "lexicon", "source": "nrc-hashtag-pairs"},
    "strengths": {"type": "strengths"},
    "clusters": {"type": "clusters"},
    "subword vectors": {"type": "vectors"},
    "GloVe": {"type": "vectors", "source": "glove-twitter", "pool": ["mean", "min", "max"]},
    "rules": {"type": "rule_matches", "lexicons": ["vader"]},
}
EXTRACTION_SCRIPT = """
import sys
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.training.graph import EXTRACT

blocks = Run(load_config({"dataset": sys.argv[1], "recipe": "fast"})).get_output(EXTRACT)
for _ in blocks.iter_shards(list(blocks.keys)):
    pass
"""
REQUEST_TEMPLATE = (
    b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\n\r\n%s"
)
# Extraction and scaling submit fewer Dask tasks than this, so beyond it the solver is running.
TASK_COUNT_BEFORE_SOLVER = 800


def benchmark_components(datasets, round_count):
    """Time each annotator and feature separately: on many texts, and on one text of two lengths."""
    recipe = {"preprocess": load_config({}).to_tree()["preprocess"], "features": FEATURES}
    plan = resolve_specs(load_config({"recipe": recipe})).extract
    extractor = Extractor(plan, ResourceLoader())
    ((documents_name, document_plan),) = plan.documents.items()

    def time_components(texts):
        shard = Shard(extractor, Corpus.from_columns({"text0": texts}))
        fetch_layer = shard.get_documents(documents_name, []).fetch
        layer_seconds = {
            f"({name})": time_call(fetch_layer, name)
            for name in ("tokens", *document_plan.annotators)
        }
        return layer_seconds | {name: time_call(shard.get_block, name) for name in plan.blocks}

    def measure_min_seconds(texts):
        rounds = [time_components(texts) for _ in range(round_count)]
        return {name: min(seconds[name] for seconds in rounds) for name in rounds[0]}

    # The first call loads every resource, so its times are discarded.
    rows = {name: {"component": name} for name in time_components(["Loads every resource."])}
    for dataset in datasets:
        train_path, _ = corpora.prepare_files(dataset)
        texts, _ = corpora.read_csv(train_path)
        sample = texts[: np.cumsum(list(map(len, texts))).searchsorted(1_000_000)]
        for name, seconds in measure_min_seconds(sample).items():
            rows[name][f"{dataset} (ms)"] = round(1000 * seconds)
    long_text = " ".join(sample)
    short_seconds = measure_min_seconds([long_text[:100_000]])
    long_seconds = measure_min_seconds([long_text[:1_000_000]])
    for name, row in rows.items():
        row["one text, 10 times as long"] = f"{long_seconds[name] / short_seconds[name]:.1f}"
    print_table(
        "Components on 1,000,000 characters",
        list(rows.values()),
        "Tokenizing and annotators are in brackets.",
    )


def benchmark_row_scaling(datasets, round_count):
    rows = []
    for dataset in datasets:
        train_path, _ = corpora.prepare_files(dataset)
        with tempfile.TemporaryDirectory() as directory:
            project, output_path = f"{directory}/.project", f"{directory}/p.csv"
            time_process(*TEXTMILL_COMMAND, "init", project, "--data", train_path)
            ingest_script = f"import os; os.chdir({project!r}); import stages.ingest"
            data_options = [train_path, "--recipe", "fast"]
            commands = {
                "DVC's ingest stage": (sys.executable, "-c", ingest_script),
                "read and extract": (sys.executable, "-c", EXTRACTION_SCRIPT, train_path),
                "train": (*TEXTMILL_COMMAND, "train", *data_options, "--out", directory),
                "predict": (
                    *TEXTMILL_COMMAND,
                    "predict",
                    directory,
                    train_path,
                    "--out",
                    output_path,
                ),
                "audit": (*TEXTMILL_COMMAND, "audit", *data_options),
            }
            for step, command in commands.items():
                seconds, peak_gb = time_process(*command, include_workers=True)
                rows.append(
                    {
                        "step": step,
                        "rows": dataset,
                        "seconds": f"{seconds:.1f}",
                        "peak GB": f"{peak_gb:.2f}",
                    }
                )
    print_table(
        "Synthetic tweets, recipe fast, cold store; memory includes workers",
        sorted(rows, key=lambda row: row["step"]),
    )


def benchmark_propagation(datasets, round_count, node_counts=(10_000, 100_000, 1_000_000)):
    """Time label propagation on random graphs whose degrees follow Zipf's law."""
    generator, rows = np.random.default_rng(0), []
    for node_count in node_counts:
        sources = np.arange(node_count).repeat(10)
        targets = (generator.zipf(1.2, len(sources)) - 1) % node_count
        directed = sparse.csr_matrix(
            (np.ones(len(sources)), (sources, targets)), (node_count, node_count)
        )
        adjacency = directed + directed.T
        seed_labels = (generator.random((node_count, 2)) < 0.05).astype(float)
        seconds = min(
            time_call(run_adsorption, adjacency, seed_labels, 0.05, 0.01, 30)
            for _ in range(round_count)
        )
        rows.append(
            {
                "edges": adjacency.nnz // 2,
                "seconds": seconds,
                "ns an edge": round(2e9 * seconds / adjacency.nnz),
            }
        )
    print_table("Modified Adsorption, 30 steps", rows)


async def run_client(port, texts, first_index, deadline):
    """Post one text at a time until `deadline`, and return each request's latency in seconds.

    A raw socket uses little CPU, which leaves most of the machine to the server.
    """
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies = []
    while (start := time.monotonic()) < deadline:
        text = texts[(first_index + len(latencies)) % len(texts)]
        body = json.dumps({"texts": [text]}).encode()
        writer.write(REQUEST_TEMPLATE % (len(body), body))
        headers = await reader.readuntil(b"\r\n\r\n")
        assert headers.startswith(b"HTTP/1.1 200"), headers
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
        latencies.append(time.monotonic() - start)
    writer.close()
    return latencies


async def run_load_test(port, texts, client_count, duration):
    """Run concurrent clients for `duration` seconds, and return all their latencies."""
    deadline = time.monotonic() + duration
    clients = (run_client(port, texts, 311 * index, deadline) for index in range(client_count))
    return np.concatenate(await asyncio.gather(*clients))


def benchmark_server(datasets, round_count, client_counts=(1, 32), duration=15):
    train_path, test_path = corpora.prepare_files(datasets[0])
    texts, _ = corpora.read_csv(test_path)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        time_process(*TEXTMILL_COMMAND, "train", train_path, "--out", directory)
        with start_server("serve", directory) as (url, server_process):
            port = int(url.rpartition(":")[2])
            for client_count in client_counts:
                latencies = asyncio.run(run_load_test(port, texts, client_count, duration))
                rows.append(
                    {
                        "clients": client_count,
                        "requests a second": round(len(latencies) / duration),
                        "50% within (ms)": f"{1000 * np.percentile(latencies, 50):.1f}",
                        "99% within (ms)": f"{1000 * np.percentile(latencies, 99):.1f}",
                        "MB": round(server_process.memory_info().rss / 1e6),
                    }
                )
    print_table("The server, recipe default, one text a request", rows)


def benchmark_out_of_core(datasets, round_count):
    """Force out-of-core training with a budget of 1 GB. The set `10m` needs it in any case."""
    rows = []
    for dataset in datasets:
        train_path, test_path = corpora.prepare_files(dataset)
        with tempfile.TemporaryDirectory() as directory:
            options = ["--recipe", "fast", "-S", "run.memory=1", "--out", directory]
            seconds, peak_gb = time_process(
                *TEXTMILL_COMMAND, "train", train_path, *options, include_workers=True
            )
            accuracy = textmill.load(directory).score(*corpora.read_csv(test_path))
        row = {
            "rows": dataset,
            "seconds": round(seconds),
            "peak GB": f"{peak_gb:.1f}",
            "accuracy": accuracy,
        }
        print_progress(row)
        rows.append(row)
    print_table("Synthetic tweets, recipe fast, shard by shard", rows)


def kill_worker_during_fit(cluster, client, killed_pids):
    """Wait for the solver to start, kill one worker, and append its id to `killed_pids`."""
    while cluster.scheduler.n_tasks <= TASK_COUNT_BEFORE_SOLVER:
        time.sleep(0.2)
    pid = next(iter(client.run(os.getpid).values()))
    killed_pids.append(pid)
    os.kill(pid, signal.SIGKILL)


def benchmark_cluster(datasets, round_count, worker_count=3, worker_mb=500):
    """Compare LIBLINEAR's model with one from a Dask cluster that loses a worker."""
    from distributed import LocalCluster

    train_path, test_path = corpora.prepare_files(datasets[0])
    texts, _ = corpora.read_csv(test_path)
    command = [*TEXTMILL_COMMAND, "train", train_path, "--recipe", "fast"]
    killed_pids = []
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=worker_mb * 1e6,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        cluster.get_client() as client,
    ):
        reference_path, sharded_path = f"{directory}/reference", f"{directory}/sharded"
        # A large memory budget makes LIBLINEAR fit the reference model.
        time_process(*command, "--out", reference_path, "-S", "run.memory=1000")
        threading.Thread(
            target=kill_worker_during_fit, args=(cluster, client, killed_pids), daemon=True
        ).start()
        seconds, peak_gb = time_process(
            *command, "--out", sharded_path, "-S", f"run.scheduler={cluster.scheduler_address}"
        )
        reference_model, sharded_model = textmill.load(reference_path), textmill.load(sharded_path)
        nonzero_count = sum(
            reference_model.statistics(block)["count"].sum() for block in ("words", "characters")
        )
        agreement = np.mean(reference_model.predict(texts) == sharded_model.predict(texts))
    row = {
        "rows": datasets[0],
        "matrix MB": round(8 * nonzero_count / 1e6),
        "workers": f"{worker_count} of {worker_mb} MB",
        "killed": len(killed_pids),
        "seconds": round(seconds),
        "client GB": f"{peak_gb:.2f}",
        "same predictions": f"{agreement:.2%}",
    }
    print_table("On a local Dask cluster, beside LIBLINEAR", [row])


def sum_megabytes(paths):
    return round(sum(path.stat().st_size for path in paths) / 1e6)


def benchmark_package(datasets, round_count):
    """Package a `default` model, and install its wheel into an empty virtual environment."""
    train_path, _ = corpora.prepare_files(datasets[0])
    with tempfile.TemporaryDirectory() as directory:
        model_path, dist_directory = Path(directory, "model"), Path(directory, "dist")
        time_process(*TEXTMILL_COMMAND, "train", train_path, "--out", model_path)
        packaging_seconds, _ = time_process(
            *TEXTMILL_COMMAND, "package", model_path, "--name", "tweets", "--out", dist_directory
        )
        (wheel,) = dist_directory.iterdir()

        environment = Path(directory, "env")
        time_process(sys.executable, "-m", "venv", "--without-pip", environment)
        python = environment / "bin/python"
        pip_command = (sys.executable, "-m", "pip", "--python", python)
        time_process(*pip_command, "install", "--only-binary", ":all:", wheel)
        prediction_script = "import tweets; tweets.load().predict(['so good'])"
        prediction_seconds, _ = time_process(python, "-I", "-c", prediction_script)

        paths = [path for path in (environment / "lib").rglob("*") if path.is_file()]
        row = {
            "packaging (s)": f"{packaging_seconds:.1f}",
            "wheel MB": sum_megabytes([wheel]),
            "packages": sum(path.name == "RECORD" for path in paths),
            "installed MB": sum_megabytes(paths),
            "of it bytecode": sum_megabytes(path for path in paths if path.suffix == ".pyc"),
            "first prediction (s)": f"{prediction_seconds:.2f}",
        }
    print_table("A packaged model", [row])
