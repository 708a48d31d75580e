"""Zero-shot and few-shot scores, active learning, and the labelling page's latency.

python benchmarks/few_labels.py [PART] [NAME...]

PART is `scores` (the default), `suggest` or `page`. Each NAME selects a data set or a system.
SetFit runs in the interpreter that SETFIT_PYTHON names. DRAWS is the number of random samples.
"""

import gzip
import os
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import textmill
from suite import SUITE_DIRECTORY, get_suite_paths, read_metrics
from textmill.analysis.active_learning import ActiveLearner
from textmill.analysis.context import StudyContext
from textmill.api.training_run import create_run
from timing import print_progress, print_table, select_names, start_server, time_process

DATASETS = ["ag-news", "banking77", "clinc150", "sst2"]
RECIPES = ["best", "default"]
PEERS = ["scikit-learn", "SetFit"]
DRAW_COUNT = int(os.environ.get("DRAWS", 5))
SHEET_SIZE = 50


def load_frame(dataset, split="train"):
    content = gzip.decompress((SUITE_DIRECTORY / dataset / f"{split}.csv.gz").read_bytes())
    return pl.read_csv(content, infer_schema=False).select("text", "label")


def mask_labels(frame, labels_per_class, seed):
    """Return `frame` with null labels, except in `labels_per_class` random rows of each class."""
    rank = pl.int_range(pl.len()).shuffle(seed).over("label")
    return frame.with_columns(pl.when(rank < labels_per_class).then("label"))


def measure_system(system, dataset, labels_per_class, seed):
    """Return the test set's macro F1, and the wall time of the whole process."""
    frame = load_frame(dataset)
    masked_frame = mask_labels(frame, labels_per_class, seed)
    _, test_path = get_suite_paths(dataset)
    with tempfile.TemporaryDirectory() as directory:
        train_path, output_path = Path(directory, "train.csv"), Path(directory, "out")
        if system in PEERS:
            masked_frame.drop_nulls().write_csv(train_path)
            score_path = output_path.with_suffix(".score")
            if system == "SetFit":
                script = Path(__file__).with_name("setfit_peer.py")
                command = [os.environ["SETFIT_PYTHON"], script, train_path, test_path, score_path]
            else:
                script = Path(__file__).with_name("peers.py")
                command = [sys.executable, script, system, train_path, output_path, test_path]
            seconds, _ = time_process(*command)
            return float(score_path.read_text()), seconds

        classes_path = Path(directory, "classes.csv")
        masked_frame.write_csv(train_path)
        frame.select(name=pl.col("label").unique().sort()).write_csv(classes_path)
        options = ["--classes", classes_path, "--test", test_path, "--text", "text"]
        options += ["--label", "label", "--recipe", system, "--out", output_path]
        # Embeddings are the same in every draw, so only the first, timed draw has a cold store.
        store = Path(tempfile.gettempdir(), "textmill-few-labels") if seed else None
        seconds, _ = time_process("textmill", "train", train_path, *options, store=store)
        return read_metrics(output_path)["test"]["macro_f1"], seconds


def benchmark_scores(names):
    systems = select_names([*RECIPES, *PEERS], names)
    rows = []
    for labels_per_class, draw_count in ((0, 1), (8, DRAW_COUNT)):
        for system in systems:
            if labels_per_class == 0 and system in PEERS:
                continue
            row = {"labels a class": labels_per_class, "system": system}
            for dataset in select_names(DATASETS, names):
                measurements = [
                    measure_system(system, dataset, labels_per_class, seed)
                    for seed in range(draw_count)
                ]
                scores, seconds = np.array(measurements).T
                percentages = 100 * scores
                row[dataset] = (
                    f"{percentages.mean():.1f} ± {percentages.std():.1f}, {seconds[0]:.0f} s"
                )
                print_progress(row)
            rows.append(row)
    print_table(
        f"Macro F1: mean and deviation of {DRAW_COUNT} draws, and the first one's time", rows
    )


def create_classifier(frame, recipe):
    return textmill.Classifier(recipe, classes=sorted(set(frame["label"])))


def simulate_active_learning(frame, label_count, recipe="best"):
    """Return the indices of the rows that rounds of `textmill suggest` select for labelling.

    Each round is given the gold labels of the earlier ones. The texts are embedded only once.
    """
    params = create_classifier(frame, recipe).get_params()
    run, *_ = create_run(params, frame["text"], None, None, None)
    learner = ActiveLearner(StudyContext.from_run(run))
    row_indices = {key: int(row_id) - 1 for key, row_id in learner.ids.items()}
    labels = {}
    while len(labels) < label_count:
        ranking = learner.rank_queries(labels, (), SHEET_SIZE)
        for key in learner.select_next_keys(ranking, labels, SHEET_SIZE):
            labels[key] = frame["label"][row_indices[key]]
    return {row_indices[key] for key in labels}


def evaluate_labelled_subset(frame, test_frame, labelled_rows, recipe="best"):
    """Return the test macro F1 (×100) when only `labelled_rows` of `frame` have labels."""
    labels = [
        label if index in labelled_rows else None for index, label in enumerate(frame["label"])
    ]
    model = create_classifier(frame, recipe).fit(frame["text"], labels)
    return 100 * model.evaluate(test_frame["text"], test_frame["label"])["macro_f1"]


def benchmark_active_learning(names):
    """Compare the labels that active learning selects with random samples."""
    rows = []
    for dataset in [name for name in DATASETS if name in names] or ["banking77", "clinc150"]:
        frame, test_frame = load_frame(dataset), load_frame(dataset, "test")
        selected_rows = simulate_active_learning(frame, 600)
        row = {
            "set": dataset,
            "600 suggested": evaluate_labelled_subset(frame, test_frame, selected_rows),
        }
        orders = [np.random.default_rng(seed).permutation(len(frame)) for seed in range(DRAW_COUNT)]
        for count in (600, 1500):
            row[f"{count:,} random"] = np.mean(
                [
                    evaluate_labelled_subset(frame, test_frame, set(order[:count]))
                    for order in orders
                ]
            )
        rows.append(row)
    print_table(f"Macro F1 of best; random labels are the mean of {DRAW_COUNT} draws", rows)


def simulate_labelling(url, labels_by_text, text_count=150):
    """Label texts one at a time, and wait for the model's update after each.

    Return the seconds from each label to the next text, and to the updated model.
    """
    with httpx.Client(base_url=url, trust_env=False) as client:

        def post_step(**fields):
            return client.post("/step", json={"tab": "one"} | fields).json()

        response = post_step(count=1)
        response_latencies, update_latencies = [], []
        for index in range(text_count):
            text = response["texts"][0]
            start = time.perf_counter()
            label = labels_by_text[text["text"]]
            event = {"event": "label", "id": str(index), "key": text["key"], "label": label}
            response = post_step(count=1, events=[event])
            response_latencies.append(time.perf_counter() - start)
            while not post_step()["status"]["is_model_current"]:
                time.sleep(0.02)
            update_latencies.append(time.perf_counter() - start)
    return response_latencies, update_latencies


def measure_labelling_page(dataset, pool_size=50_000):
    """Return a table row with the page's start-up time and latencies."""
    numbered_text = pl.format("{} {}", "text", pl.int_range(pl.len()))  # makes repeats distinct
    sample = load_frame(dataset).sample(pool_size, with_replacement=True, seed=0)
    frame = sample.with_columns(text=numbered_text)
    with tempfile.TemporaryDirectory() as directory:
        pool_path, classes_path = Path(directory, "pool.csv"), Path(directory, "classes.csv")
        frame.select("text").write_csv(pool_path)
        frame.select(name=pl.col("label").unique()).write_csv(classes_path)
        start = time.perf_counter()
        with start_server("label", pool_path, "--classes", classes_path) as (url, _):
            startup_seconds = time.perf_counter() - start
            responses, updates = simulate_labelling(url, dict(frame.rows()))
    return {
        f"pool of {pool_size:,}": dataset,
        "start (s)": f"{startup_seconds:.1f}",
        "next text (ms)": f"{1000 * np.median(responses):.0f}, worst {1000 * max(responses):.0f}",
        "caught up (s)": f"{np.median(updates):.2f}, worst {max(updates):.2f}",
    }


def main():
    match sys.argv[1:]:
        case ["suggest", *names]:
            benchmark_active_learning(names)
        case ["page", *_]:
            rows = [measure_labelling_page(dataset) for dataset in ("ag-news", "clinc150")]
            print_table("The labelling page, with default", rows)
        case names:
            benchmark_scores(names)


if __name__ == "__main__":
    main()
