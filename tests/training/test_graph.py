"""A stage's cache key covers all the code that it executes, and fits are cached."""

import inspect
import sys
from pathlib import Path

import pytest
import textmill
from support import ROOT, make_run, replace_in_file, run_program
from textmill.components import fingerprint
from textmill.components.registry import MODULES_BY_KIND, Step, find_instances, load_components
from textmill.config.run import Run, _hash_data_files
from textmill.features.sharding import RawBlocks
from textmill.training import graph
from textmill.training.ingestion import IngestResult
from textmill.training.scaling import FinalScalers

STAGES = [
    graph.INGEST,
    graph.DIVIDE,
    graph.PREPROCESS,
    graph.EXTRACT,
    graph.SCALE,
    graph.TRAINING,
    graph.EVALUATE,
]
PACKAGE = Path(textmill.__file__).parent
COUNTING_PLUGIN = """
import numpy as np
import textmill

@textmill.register("learner")
def slow(design, fold, *, power: float = 1.0):
    with open("fits.log", "a") as log:
        log.write(".")
    return design.matrix().T @ (fold.labels.members * power), np.zeros(len(fold.task.classes))
"""


def evaluate_lazy_output(output):
    """Force the computation that a lazy stage output defers."""
    if isinstance(output, IngestResult):
        list(output.batches())
    elif isinstance(output, RawBlocks):
        list(output.iter_shards(list(output.keys)))
    elif isinstance(output, FinalScalers):
        output.fit()


def find_hashed_modules(run, stage):
    spec = run.get_spec(stage)
    steps = [*find_instances(spec, Step), *_hash_data_files(spec)[1]]
    modules = [stage.function.__module__, *(step.component.target.__module__ for step in steps)]
    paths = {
        path
        for module in modules
        for path in fingerprint.find_reachable_modules(fingerprint._find_package_files(module)[-1])
    }
    return paths.union(*(find_hashed_modules(run, upstream) for upstream in stage.inputs))


@pytest.mark.parametrize(
    ("recipe", "label"),
    [
        ("default", "polarity"),
        ("cascade", "polarity"),
        ("propagation", "polarity"),
        ("fast", "themes"),
    ],
)
def test_a_cache_key_covers_every_module_that_its_stage_executes(recipe, label):
    dataset = {"train": [str(ROOT / "examples/reviews.csv")], "columns": {"label": [label]}}
    run = make_run("", recipe, dataset=dataset, run={"workers": 1, "store": False})
    for stage in STAGES:
        executed_files = set()

        def record_call(frame, event, _, executed_files=executed_files):
            if event == "call" and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
                executed_files.add(Path(frame.f_code.co_filename))

        for kind in MODULES_BY_KIND:
            load_components(kind)
        sys.setprofile(record_call)
        try:
            evaluate_lazy_output(run.get_output(stage))
        finally:
            sys.setprofile(None)
        package_files = {path for path in executed_files if path.is_relative_to(PACKAGE)}
        package_files.discard(Path(inspect.getfile(Run)))  # it dispatches, and computes no output
        assert package_files, stage.name
        assert not package_files - find_hashed_modules(run, stage), stage.name


def test_no_learner_is_fitted_twice_on_the_same_rows(train_csv, fork_server):
    Path("plugin.py").write_text(COUNTING_PLUGIN)

    def count_fits(command, *arguments):
        Path("fits.log").write_text("")
        settings = ["--recipe", "fast", "--plugin", "plugin.py", "-S", "learner.type=slow"]
        run_program("textmill", command, train_csv, *settings, *arguments)
        return len(Path("fits.log").read_text())

    assert count_fits("train", "--out", "first") == 7  # five folds, the test fit and the final fit
    assert count_fits("train", "--out", "again") == 0
    assert Path("first/model.textmill").read_bytes() == Path("again/model.textmill").read_bytes()
    assert count_fits("train", "--out", "m", "-S", "measure=accuracy", "--precision", "0.9") == 0
    assert count_fits("ablate", "--only", "words", "--kind", "blocks") == 5
    grid = "learner.grid={learner.power: [1.0, 2.0]}"
    assert count_fits("train", "--out", "m", "-S", grid) in (5, 7)
    replace_in_file(train_csv, ",positive", ",glad")
    assert count_fits("train", "--out", "m") == 7
