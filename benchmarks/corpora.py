"""The benchmarks' inputs as CSV files, built once from TEXTMILL_DATA in a scratch directory."""

import csv
import os
import random
import string
import tempfile
from collections import defaultdict
from pathlib import Path

from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.training.graph import INGEST

SCRATCH_DIRECTORY = Path(
    os.environ.get("TEXTMILL_BENCHMARKS") or Path(tempfile.gettempdir(), "textmill-benchmarks")
)
SYNTHETIC_ROW_COUNTS = {"100k": 100_000, "1m": 1_000_000, "10m": 10_000_000}
DATASET_ALIASES = {"1k": "semeval-2017-a", "tweets": "semeval-2017-a"}


def load_splits(dataset: str) -> dict[str, list[tuple[str, str]]]:
    """Return the (text, label) rows of a named data set, by split."""
    corpus = Run(load_config({"dataset": dataset, "recipe": "rules"})).get_output(INGEST).corpus
    splits: dict[str, list[tuple[str, str]]] = {}
    for split, text, label in zip(corpus["part"], corpus["text0"], corpus["label"], strict=True):
        splits.setdefault(split, []).append((text, label))
    return splits


def generate_tweets(count: int, seed: int):
    """Yield `count` synthetic (text, label) rows.

    Each joins halves of two real tweets of one class. Half of them get a misspelt word, so that
    rows do not repeat and the vocabulary keeps growing.
    """
    generator = random.Random(seed)
    tweets_by_label = defaultdict(list)
    for text, label in load_splits("sentiment140-100k")["train"]:
        tweets_by_label[label].append(text.split())
    labels = sorted(tweets_by_label)
    for _ in range(count):
        label = generator.choice(labels)
        first, second = generator.choices(tweets_by_label[label], k=2)
        words = first[: len(first) // 2 + 1] + second[len(second) // 2 :]
        if generator.random() < 0.5:
            index = generator.randrange(len(words))
            words[index] += "".join(generator.choices(string.ascii_lowercase, k=2))
        yield " ".join(words), label


def write_csv(path: Path, rows) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(("text", "label"))
        writer.writerows(rows)


def read_csv(path: Path) -> tuple[list[str], list[str]]:
    """Return the texts and the labels of a file from `write_csv`."""
    csv.field_size_limit(1 << 30)
    with path.open(newline="", encoding="utf-8") as stream:
        _, *rows = csv.reader(stream)
    return [text for text, _ in rows], [label for _, label in rows]


def prepare_files(name: str) -> tuple[Path, Path]:
    """Return the paths of a training file and a test file, which are written on first use.

    `name` is a key of `SYNTHETIC_ROW_COUNTS` or `DATASET_ALIASES`, or a data set.
    """
    train_path = SCRATCH_DIRECTORY / f"{name}-train.csv"
    test_path = SCRATCH_DIRECTORY / f"{name}-test.csv"
    if test_path.exists():
        return train_path, test_path
    SCRATCH_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if name in SYNTHETIC_ROW_COUNTS:
        write_csv(train_path, generate_tweets(SYNTHETIC_ROW_COUNTS[name], seed=0))
        write_csv(test_path, generate_tweets(10_000, seed=1))
    else:
        splits = load_splits(DATASET_ALIASES.get(name, name))
        training_rows = splits.pop("train")
        random.Random(0).shuffle(training_rows)
        write_csv(train_path, training_rows[: 1000 if name == "1k" else 50_000])
        write_csv(test_path, next(iter(splits.values())))
    return train_path, test_path
