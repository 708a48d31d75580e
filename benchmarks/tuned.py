"""Scores and costs of the recipe `tuned`, and of full fine-tuning.

python benchmarks/tuned.py [NAME...]

A NAME is a data set, or `full` for full fine-tuning on sst2.
"""

import sys
import tempfile
from pathlib import Path

from suite import build_text_options, get_suite_paths, read_metrics
from textmill.core.files import get_cache_directory
from timing import print_progress, print_table, time_process

CATALOGUE_DATASETS = [
    "semeval-2018-en",
    "banking77",
    "clinc150",
    "semeval-2017-c",
    "semeval-2017-a",
]
FULL_FINE_TUNING = "full"


def measure_tuned(dataset, store, *settings):
    """Train `tuned` with the extra command-line `settings`, and return a table row."""
    if dataset in CATALOGUE_DATASETS:
        options = ["--dataset", dataset]
    else:
        train_path, test_path = get_suite_paths(dataset)
        options = [train_path, "--test", test_path, "--label", "label", "-S", "measure=accuracy"]
        options += build_text_options(dataset)
    with tempfile.TemporaryDirectory() as directory:
        options += ["--recipe", "tuned", *settings, "--out", directory]
        seconds, peak_gb = time_process("textmill", "train", *options, store=store)
        measure, score = next(iter(read_metrics(directory)["test"].items()))
        model_bytes = Path(directory, "model.textmill").stat().st_size
    return {
        "set": dataset,
        "system": " ".join(["tuned", *settings]),
        "measure": measure,
        "score": score,
        "seconds": round(seconds),
        "peak GB": f"{peak_gb:.1f}",
        "model MB": round(model_bytes / 1e6),
    }


def measure_full_fine_tuning():
    script = Path(__file__).with_name("fine_tuning.py")
    with tempfile.NamedTemporaryFile("r") as score_file:
        arguments = [*get_suite_paths("sst2"), score_file.name]
        seconds, peak_gb = time_process(sys.executable, script, *arguments)
        score = float(score_file.read())
    return {
        "set": "sst2",
        "system": "full fine-tuning",
        "measure": "accuracy",
        "score": score,
        "seconds": round(seconds),
        "peak GB": f"{peak_gb:.1f}",
    }


def generate_rows(name):
    if name == FULL_FINE_TUNING:
        yield measure_full_fine_tuning()
        return
    with tempfile.TemporaryDirectory() as store:
        Path(store, "downloads").symlink_to(get_cache_directory("downloads"))
        yield measure_tuned(name, store)
        if name == "sst2":  # A second run, which reuses the frozen layers' cached hidden states.
            yield measure_tuned(name, store, "-S", "learner.rate=0.00005")


def main():
    rows = []
    for name in sys.argv[1:] or ["sst2", FULL_FINE_TUNING, "sick", *CATALOGUE_DATASETS]:
        for row in generate_rows(name):
            print_progress(row)
            rows.append(row)
    print_table("The whole process, with a cold store", rows)


if __name__ == "__main__":
    main()
