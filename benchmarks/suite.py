"""Scores and times of the recipes and the peers on the suite.

python benchmarks/suite.py [PART] [NAME...]

PART is `scores` (the default), `parts` (a cross-validated ablation), `classes` or `report`. For
`scores`, each NAME selects a data set or a system.
"""

import json
import os
import random
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import corpora
import numpy as np
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.settings import expand_dotted_keys
from textmill.training.graph import TRAINING
from timing import print_progress, print_table, select_names, time_process

SUITE_DIRECTORY = Path(os.environ.get("TEXTMILL_DATA", "data"), "suite")
SMALL_DATASETS = [f"sib-{language}" for language in ("deu", "fin", "rus", "arb", "hin", "tha")]
DATASETS = [
    *("banking77", "clinc150", "ag-news", "newsgroups", "sst2", "sst5", "abuse", "thucnews"),
    *SMALL_DATASETS,
]
# Text pairs and multi-label sets, which the peers cannot read, with the measure of each.
MEASURES_BY_EXTRA_DATASET = {"sick": "accuracy", "goemotions": "macro_f1", "reuters": "macro_f1"}
PEERS = ["scikit-learn", "characters", "fastText"]
RECIPES = ["fast", "default", "best"]
ABLATIONS = {
    "default": {},
    "without learnt weights and naive Bayes": {"learner.blend": False},
    "with C searched": {"learner.c": "auto"},
    "without rare features": {"scale.sparse.min_count": 2},
    "without unspaced n-grams": {"features.unspaced": False},
    "without pair_words": {"features.pair_words": False},
    "without pair_likeness": {"features.pair_likeness": False},
}
ABLATION_GROUPS = {
    "six small sets": SMALL_DATASETS,
    "five larger": ["ag-news", "sst2", "sst5", "abuse", "thucnews"],
    "sick": ["sick"],
}
# Runs the CLI, and writes the report's rendering time to the output directory (the last argument).
TIMED_REPORT_SCRIPT = """
import pathlib, sys, time
from textmill.cli.main import main
from textmill.reporting.report import Report

def render_timed_page(self, render_page=Report.render_page):
    start = time.perf_counter()
    page = render_page(self)
    pathlib.Path(sys.argv[-1], "seconds").write_text(str(time.perf_counter() - start))
    return page

Report.render_page = render_timed_page
main()
"""


class Measurement(NamedTuple):
    test_score: float
    validation_score: float | None  # None for a peer
    seconds: float  # of the whole process


def get_suite_paths(dataset):
    """Return the paths of a suite set's training and test files."""
    return [SUITE_DIRECTORY / dataset / f"{split}.csv.gz" for split in ("train", "test")]


def get_text_columns(dataset):
    return ["premise", "hypothesis"] if dataset == "sick" else ["text"]


def build_text_options(dataset):
    return [argument for column in get_text_columns(dataset) for argument in ("--text", column)]


def read_metrics(output_directory):
    return json.loads(Path(output_directory, "metrics.json").read_text())


def measure_system(system, dataset):
    """Train and test a peer or a recipe in a subprocess, and return its `Measurement`."""
    train_path, test_path = get_suite_paths(dataset)
    with tempfile.TemporaryDirectory() as directory:
        if system in PEERS:
            script = Path(__file__).with_name("peers.py")
            arguments = [system, train_path, f"{directory}/model", test_path]
            seconds, _ = time_process(sys.executable, script, *arguments)
            return Measurement(float(Path(directory, "model.score").read_text()), None, seconds)
        measure = MEASURES_BY_EXTRA_DATASET.get(dataset, "macro_f1")
        options = ["--test", test_path, "--recipe", system, "--out", directory]
        options += [*build_text_options(dataset), "--label", "label", "-S", f"measure={measure}"]
        seconds, _ = time_process("textmill", "train", train_path, *options)
        validation_scores, test_scores = read_metrics(directory).values()
    return Measurement(test_scores[measure], validation_scores[measure], seconds)


def format_measurement(measurement):
    cell = f"{100 * measurement.test_score:.1f}"
    if measurement.validation_score:
        cell += f" (cv {100 * measurement.validation_score:.1f})"
    return f"{cell}, {measurement.seconds:.1f} s"


def benchmark_scores(names):
    systems = select_names([*PEERS, *RECIPES], names)
    datasets = select_names([*DATASETS, *MEASURES_BY_EXTRA_DATASET], names)
    measurements, rows = {}, []
    for dataset in datasets:
        row = {"set": dataset}
        for system in systems:
            if system in RECIPES or dataset in DATASETS:
                measurements[system, dataset] = measure_system(system, dataset)
                row[system] = format_measurement(measurements[system, dataset])
        print_progress(row)
        rows.append(row)
    print_table("The suite: test score, and the whole process's time", rows)

    peer_datasets = [dataset for dataset in datasets if dataset in DATASETS]
    if peer_datasets and set(PEERS) <= set(systems):
        summaries = [summarise_system(system, peer_datasets, measurements) for system in systems]
        print_table("Beside the best peer", summaries)


def summarise_system(system, datasets, measurements):
    """Return a row with the mean score, the lead over the best peer, and the geometric mean of
    the speed-ups over scikit-learn."""

    def get_scores(name):
        return np.array([100 * measurements[name, dataset].test_score for dataset in datasets])

    def get_seconds(name):
        return np.array([measurements[name, dataset].seconds for dataset in datasets])

    scores = get_scores(system)
    leads = scores - np.max([get_scores(peer) for peer in PEERS], axis=0)
    speedups = get_seconds("scikit-learn") / get_seconds(system)
    return {
        "system": system,
        "mean": f"{scores.mean():.1f}",
        "mean lead": f"{leads.mean():+.1f}",
        "worst lead": f"{leads.min():+.1f} ({datasets[leads.argmin()]})",
        "speed against scikit-learn": f"{np.exp(np.log(speedups).mean()):.2f}",
    }


def compute_cv_score(dataset, settings):
    """Return the cross-validated macro F1 (×100) of `default` with `settings`."""
    train_path, _ = get_suite_paths(dataset)
    columns = {"text": get_text_columns(dataset), "label": ["label"]}
    base = {"dataset": {"train": [str(train_path)], "columns": columns}, "split": {"test": 0}}
    run = Run(load_config(base | expand_dotted_keys(settings)))
    return 100 * run.get_output(TRAINING).model.metadata["cv_scores"]["macro_f1"]


def benchmark_ablations():
    rows = []
    for name, settings in ABLATIONS.items():
        row = {"recipe": name}
        for group, datasets in ABLATION_GROUPS.items():
            scores = [compute_cv_score(dataset, settings) for dataset in datasets]
            row[group] = f"{np.mean(scores):.1f}"
        rows.append(row)
    print_table("Each part of default: mean macro F1 on folds", rows)


def get_child_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def benchmark_many_classes(class_counts=(2000, 20_000)):
    """Each class is a film review, and its five rows are consecutive runs of 20 words."""
    reviews = [text.split() for rows in corpora.load_splits("imdb").values() for text, _ in rows]
    long_reviews = [words for words in reviews if len(words) >= 100]
    random.Random(0).shuffle(long_reviews)
    rows = []
    for class_count in class_counts:
        examples = (
            (" ".join(words[start : start + 20]), f"review {index}")
            for index, words in enumerate(long_reviews[:class_count])
            for start in range(0, 100, 20)
        )
        with tempfile.TemporaryDirectory() as directory:
            train_path, output_directory = Path(directory, "rows.csv"), Path(directory, "out")
            corpora.write_csv(train_path, examples)
            cpu_start = get_child_cpu_seconds()
            seconds, peak_gb = time_process(
                "textmill", "train", train_path, "--recipe", "fast", "--out", output_directory
            )
            model_bytes = (output_directory / "model.textmill").stat().st_size
            rows.append(
                {
                    "classes": class_count,
                    "seconds": f"{seconds:.1f}",
                    "CPU seconds": f"{get_child_cpu_seconds() - cpu_start:.1f}",
                    "peak GB": f"{peak_gb:.1f}",
                    "model MB": f"{model_bytes / 1e6:.0f}",
                    "accuracy": read_metrics(output_directory)["test"]["accuracy"],
                }
            )
    print_table("Many classes of five rows, with fast", rows)


def benchmark_report(datasets=("sib-deu", "abuse", "banking77", "newsgroups")):
    """Compare the report's rendering time, including its lazy imports, with all of `train`."""
    rows = []
    for dataset, recipe in product(datasets, ("fast", "default")):
        train_path, _ = get_suite_paths(dataset)
        with tempfile.TemporaryDirectory() as directory:
            arguments = ["train", train_path, "--recipe", recipe, "--out", directory]
            seconds, _ = time_process(sys.executable, "-c", TIMED_REPORT_SCRIPT, *arguments)
            report_seconds = float(Path(directory, "seconds").read_text())
        rows.append(
            {
                "set": dataset,
                "recipe": recipe,
                "train (s)": f"{seconds:.2f}",
                "report (s)": f"{report_seconds:.2f}",
                "adds": f"{report_seconds / (seconds - report_seconds):.0%}",
            }
        )
    print_table("What the report adds to train", rows)


def main():
    match sys.argv[1:]:
        case ["parts", *_]:
            benchmark_ablations()
        case ["classes", *_]:
            benchmark_many_classes()
        case ["report", *_]:
            benchmark_report()
        case names:
            benchmark_scores(names)


if __name__ == "__main__":
    main()
