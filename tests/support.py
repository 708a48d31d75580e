"""Synthetic data, and helpers that run pipeline stages, commands and servers in tests."""

import csv
import io
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import typer
from textmill.analysis.context import StudyContext
from textmill.cli.app import app
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.config.specs import resolve_specs
from textmill.core.arrays import to_dense
from textmill.core.errors import reported
from textmill.core.settings import expand_dotted_keys, merge_settings, read_yaml, to_yaml
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Dense
from textmill.features.shard import Extractor, Shard
from textmill.inference.inspection import get_key_names
from textmill.io.formats import read_tables
from textmill.resources.loader import ResourceLoader
from textmill.training.graph import INGEST

ROOT = Path(__file__).parent.parent
STAGES = ["ingest", "preprocess", "extract", "scale", "train", "evaluate"]
CUES = {
    "positive": ["love", "great", "wonderful", "superb", "happy"],
    "negative": ["hate", "awful", "terrible", "broken", "ugly"],
    "neutral": ["tuesday", "catalogue", "metres", "schedule", "aisle"],
}
FILLER = "the a this my kettle lamp parcel order shop price colour size box"
FILLER += " was is came seems quite today again"


def generate_sentence(generator, *cues):
    words = [*generator.choices(FILLER.split(), k=generator.randint(4, 8)), *cues]
    generator.shuffle(words)
    return " ".join(words)


def generate_reviews(count, seed=0, noise=0.1):
    """Return rows whose one cue word determines the label.

    With probability `noise`, a row's cue is drawn from a random class instead.
    """
    generator, rows = random.Random(seed), []
    for index in range(count):
        label = list(CUES)[index % 3]
        cue_class = generator.choice(list(CUES)) if generator.random() < noise else label
        text = generate_sentence(generator, generator.choice(CUES[cue_class]))
        rows.append({"id": f"r{seed}-{index}", "text": text, "label": label})
    return rows


def generate_topic_rows(class_count, rows_per_class, seed=0):
    """Return rows in which each class has six cue words, two of them shared with the next class."""
    generator = random.Random(seed)

    def generate_word(word_id):
        return "".join(random.Random(word_id).choices("bcdfghklmnprstvaeiou", k=7))

    def generate_text(class_index):
        cue_ids = generator.choices(range(4 * class_index, 4 * class_index + 6), k=3)
        filler_ids = generator.choices(range(-300, 0), k=5)
        return " ".join(map(generate_word, cue_ids + filler_ids))

    return [
        {"text": generate_text(index % class_count), "label": f"c{index % class_count}"}
        for index in range(class_count * rows_per_class)
    ]


SUBJECTS = {
    "animals": "dog cat horse rabbit puppy kitten cow sheep lion tiger",
    "food": "bread cheese soup pasta salad pizza rice butter cake dinner",
    "weather": "rain snow storm wind sunshine fog thunder frost cloud forecast",
}


def generate_subject_rows(count, seed=0):
    """Return rows of the three classes in `SUBJECTS`. No text contains a class name."""
    generator, rows = random.Random(seed), []
    for index in range(count):
        label = list(SUBJECTS)[index % 3]
        words = generator.sample(SUBJECTS[label].split(), 3)
        rows.append({"text": generate_sentence(generator, *words), "label": label})
    return rows


def write_unlabelled_pool(count=150):
    """Write pool.csv and classes.csv, and return the gold label of each text."""
    rows = generate_subject_rows(count)
    write_csv("pool.csv", [{"body": row["text"]} for row in rows])
    write_csv("classes.csv", [{"name": name} for name in SUBJECTS])
    return {row["text"]: row["label"] for row in rows}


def write_csv(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return Path(name)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def read_json(path):
    return json.loads(Path(path).read_text())


def read_text_columns(path, **reader):
    (table,) = read_tables(Path(path), reader)
    return {name: table.get_texts(name) for name in table.columns}


def make_run(file, recipe="fast", **settings):
    return Run(load_config({"dataset": str(file), "recipe": recipe, **settings}))


def make_study_context(file, recipe="fast", **settings):
    return StudyContext.from_run(make_run(file, recipe, **settings))


def ingest_corpus(dataset):
    return Run(load_config({"dataset": dataset, "recipe": "fast"})).get_output(INGEST).corpus


def extract_feature_values(texts, feature, spans=None, mutations=None, language="en"):
    """Return, for each text, the non-zero values of `feature` by name."""
    recipe = {
        "preprocess": {"mutations": mutations or {"lowercase": True}},
        "features": {"f": feature},
    }
    dataset = {"columns": {"start": "start", "end": "end"}} if spans else {}
    config = load_config({"recipe": recipe, "dataset": dataset, "language": language})
    plan = resolve_specs(config).extract
    corpus = Corpus.from_columns({"text0": texts})
    if spans:
        starts, ends = np.array(spans).T
        corpus = corpus.with_columns({"start": starts, "end": ends})
    extractor = Extractor(plan, ResourceLoader())
    block = Shard(extractor, corpus).get_block("f")
    if isinstance(block, Dense):
        names = block.names
    else:
        names_by_key = get_key_names(extractor, corpus, "f", block.keys)
        names = [names_by_key[key] for key in block.keys.tolist()]
    rows = to_dense(block.matrix).tolist()
    return [{name: value for name, value in zip(names, row, strict=True) if value} for row in rows]


def run_program(*command, status=0, **options):
    """Run `command`, assert that it exits with `status`, and return its stdout and stderr."""
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


@cache
def _build_command():
    """Return the CLI's command tree, which calling `app` would rebuild every time."""
    return typer.main.get_command(app)


def run_in_process(*arguments):
    """Run the command in this process, and return its exit status."""
    with pytest.raises(SystemExit) as exit_request, reported():
        _build_command()([str(argument) for argument in arguments], prog_name="textmill")
    return exit_request.value.code


def replace_in_file(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def commit_all():
    run_program("git", "add", "-A")
    run_program("git", "commit", "-qm", "state")


def parse_executed_stages(output):
    """Return the stages that DVC's `output` reports as run or restored, except `fingerprint`."""
    matches = re.findall(r"Running stage '(\w+)'|Stage '(\w+)' is cached", output)
    return [name for groups in matches for name in groups if name and name != "fingerprint"]


def run_dvc_repro(*arguments):
    """Run `dvc repro`. Return the executed stages, and the names of the outputs they computed."""
    output = run_program("dvc", "repro", *arguments)
    lines = re.findall(r"Computed: (?!nothing)(.*)", output)
    return parse_executed_stages(output), {name for line in lines for name in line.split(", ")}


def get_stale_stages():
    """Return the reason that `textmill status` reports for each stale stage."""
    process = subprocess.run(["textmill", "status"], capture_output=True, text=True)
    reasons = dict(re.findall(r"(?m)^(\w+): (.*)", process.stdout))
    assert process.returncode == bool(reasons) and not process.stderr, process.stderr
    return reasons


def set_param(key, value):
    path = Path("params.yaml")
    path.write_text(to_yaml(merge_settings(read_yaml(path), expand_dotted_keys({key: value}))))


def replace_preserving_stat(path, old, new):
    """Replace `old` with `new` without changing the file's size or modification time."""
    original_stat = Path(path).stat()
    replace_in_file(path, old, new)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert Path(path).stat().st_size == original_stat.st_size


COLD_STAGE = """
from pathlib import Path
from textmill.components.plugins import find_project_plugins, load_plugins
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.settings import read_yaml
from textmill.training.graph import TRAINING
load_plugins(find_project_plugins())
run = Run(load_config(read_yaml(Path("params.yaml")) | {"run": {"store": False}}))
run.get_output(TRAINING).model.save(Path("cold.textmill"))
"""


def assert_model_matches_cold_run():
    """Assert that the project's model equals, byte for byte, one trained without any cache.

    The cold run uses a copy of the project that has no store, outputs or bytecode.
    """
    with tempfile.TemporaryDirectory() as directory:
        excluded = shutil.ignore_patterns("__pycache__", "work", ".git", ".dvc")
        shutil.copytree(".", directory, ignore=excluded, dirs_exist_ok=True)
        Path(directory, "stages/cold.py").write_text(COLD_STAGE)
        run_program("python", "-m", "stages.cold", cwd=directory)
        expected = Path(directory, "cold.textmill").read_bytes()
    assert Path("work/model.textmill").read_bytes() == expected


@contextmanager
def serve_in_subprocess(model, *options, command="serve", port=0):
    """Start `textmill serve` or `textmill label`, yield its URL, and kill it on exit.

    Do not combine this with the `fork_server` fixture: the signal would reach only its client.
    """
    arguments = ["textmill", command, model, "--port", str(port), *options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            yield next(filter(None, matches))[0]
        finally:
            server.kill()
