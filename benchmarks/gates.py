"""How often `compare --gate` and `audit --model --gate` fail, with and without a real change.

python benchmarks/gates.py [--sets banking77 ag-news] [--trials 120] [--seed 2]

Each set's rows are shuffled and divided into training rows and a pool. Models are trained, and
predict the pool, once; each trial then draws a batch from those predictions without replacement.
"""

import argparse
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl
import textmill
from textmill.analysis.scoring import WORSE
from textmill.analysis.verdicts import OutcomePair, compare_outcomes
from textmill.api.inputs import build_labelled_corpus
from textmill.calibration.postprocessing import Predictions
from textmill.core.result_table import ResultTable
from textmill.corpus.splits import compute_group_keys
from textmill.inference.drift import measure_inputs
from textmill.inference.drift_checks import DRIFTED, check_predictions, compute_verdicts
from textmill.inference.drift_reference import UNFAMILIAR, load_reference
from textmill.inference.persistence import Model, is_in_training_set
from textmill.measures.base import EvalPrediction, Measure
from textmill.reporting.tables import to_markdown
from textmill.tasks.base import make_label_key

SUITE_DIRECTORY = Path(os.environ.get("TEXTMILL_DATA", "data"), "suite")
DATASETS = ("banking77", "ag-news", "sst2", "abuse", "goemotions")
FOREIGN_DATASETS = {"Russian": "sib-rus", "German": "sib-deu"}
BATCH_SIZES, POWER_BATCH_SIZE = (20, 50, 200, 1000, 5000), 1000
POOL_SIZE, MAX_TRAINING_SIZE = 5400, 8000
SAMPLE_COUNT, SEED_COUNT, SAMPLE_FRACTION = 3, 2, 0.9
LOSS, FOREIGN_FRACTION = 0.03, 0.05


@dataclass
class ModelOutput:
    """One model's predictions for the pool, followed by those for the foreign texts."""

    model: Model
    sample_index: int
    predictions: Predictions
    known_fractions: np.ndarray


def read_rows(name, generator):
    """Return the texts and labels of a set's training and test files, shuffled together."""
    paths = [SUITE_DIRECTORY / name / f"{split}.csv.gz" for split in ("train", "test")]
    frame = pl.concat(pl.read_csv(path, infer_schema=False) for path in paths).drop_nulls()
    frame = frame[generator.permutation(len(frame))]
    return (np.array(frame[column].to_list(), object) for column in ("text", "label"))


class Simulation:
    """Retrained models of one data set, with their predictions for a held-out pool."""

    def __init__(self, name, recipe, seed):
        self.generator = np.random.default_rng(seed)
        texts, labels = read_rows(name, self.generator)
        inputs, self.foreign_rows = list(texts[:POOL_SIZE]), {}
        for language, foreign_name in FOREIGN_DATASETS.items():
            foreign_texts, _ = read_rows(foreign_name, self.generator)
            self.foreign_rows[language] = len(inputs) + np.arange(len(foreign_texts))
            inputs += list(foreign_texts)

        training_rows, self.model_outputs = np.arange(POOL_SIZE, len(texts))[:MAX_TRAINING_SIZE], []
        for sample_index in range(SAMPLE_COUNT):
            rows = self.draw_rows(training_rows, int(SAMPLE_FRACTION * len(training_rows)))
            for split_seed in range(SEED_COUNT):
                settings = {"split.seed": split_seed, "run.workers": 1}
                classifier = textmill.Classifier(recipe, settings=settings)
                model = classifier.fit(texts[rows], labels[rows]).model_
                corpus = build_labelled_corpus(model, inputs, [None] * len(inputs))
                predictions = model.predict(corpus, flag_unfamiliar=True)
                _, known_fractions = measure_inputs(model, corpus)
                self.model_outputs.append(
                    ModelOutput(model, sample_index, predictions, known_fractions)
                )

        models = [entry.model for entry in self.model_outputs]
        if any(model.task.classes != models[0].task.classes for model in models):
            raise SystemExit(f"{name}: a sample of the training rows lacks a class.")
        self.task, self.measure = models[0].task, Measure(models[0].measure)
        pool = build_labelled_corpus(models[0], texts[:POOL_SIZE], labels[:POOL_SIZE])
        self.gold = self.task.encode_labels(pool["label"].tolist())
        self.groups = compute_group_keys(pool)
        self.unseen_rows = np.flatnonzero(~is_in_training_set(pool, models))

    def draw_rows(self, rows, count):
        return self.generator.choice(rows, min(count, len(rows)), replace=False)

    def list_pairs(self, is_resampled):
        """Return the ordered pairs of models from different training rows, or from the same."""
        return [
            (old, new)
            for old, new in permutations(self.model_outputs, 2)
            if (old.sample_index != new.sample_index) == is_resampled
        ]

    def build_eval_prediction(self, labels, rows):
        return EvalPrediction(self.task, self.gold[rows], labels[rows], groups=self.groups[rows])

    def is_worse(self, old_labels, new_labels, size, lost_classes=frozenset()):
        """Return whether `compare --gate` fails on a batch of `size` rows."""
        rows = self.draw_rows(self.unseen_rows, size)
        old, new = (self.build_eval_prediction(entry, rows) for entry in (old_labels, new_labels))
        (result,) = compare_outcomes(self.measure, [OutcomePair(old, new, lost_classes)])
        return result.columns["verdict"] == WORSE

    def remove_class(self, predictions, class_index):
        """Return the predicted labels of a model that cannot predict one class."""
        is_available = np.arange(len(self.task.classes)) != class_index
        if self.task.exclusive:
            return (predictions.probabilities * is_available).argmax(axis=1)
        return predictions.predicted_labels & is_available

    def add_errors(self, old_labels, new_labels):
        """Return `new_labels`, with random rows' labels replaced by other rows', until their
        score on the pool is `LOSS` below that of `old_labels`."""
        rows = self.generator.permutation(self.unseen_rows)
        target = self.measure.score(self.build_eval_prediction(old_labels, rows)) - LOSS
        low, high = 0, len(rows) // 2
        while True:  # bisection on the number of rows
            count, labels = (low + high + 1) // 2, new_labels.copy()
            labels[rows[:count]] = new_labels[rows[len(rows) - count :]]
            if high - low <= 1:
                return labels
            if self.measure.score(self.build_eval_prediction(labels, rows)) > target:
                low = count
            else:
                high = count

    def has_drifted(self, output, rows):
        """Return whether `audit --model --gate` fails on `rows`."""
        columns = {name: values[rows] for name, values in vars(output.predictions).items()}
        model, predictions = output.model, replace(output.predictions, **columns)
        checks = check_predictions(
            model, load_reference(model), predictions, output.known_fractions[rows], top=1
        )
        return any(row["verdict"] == DRIFTED for row in compute_verdicts(list(checks)))


def simulate_comparisons(simulation, trial):
    """Yield the table, the column and the gate's result for one trial of each scenario."""
    pairs = list(permutations(simulation.model_outputs, 2))
    old, new = (entry.predictions for entry in pairs[trial % len(pairs)])
    for size in BATCH_SIZES:
        is_worse = simulation.is_worse(old.predicted_labels, new.predicted_labels, size)
        yield "compare, no real change", f"{size:,} rows", is_worse

    for is_resampled, retraining in ((False, "another seed"), (True, "resampled")):
        pairs = simulation.list_pairs(is_resampled)
        old, new = (entry.predictions for entry in pairs[trial % len(pairs)])
        degraded = simulation.add_errors(old.predicted_labels, new.predicted_labels)
        is_worse = simulation.is_worse(old.predicted_labels, degraded, POWER_BATCH_SIZE)
        yield "compare, a real change", f"3 points, {retraining}", is_worse

    class_index = simulation.generator.integers(len(simulation.task.classes))
    label_pair = old.predicted_labels, simulation.remove_class(new, class_index)
    class_key = make_label_key(simulation.task.classes[class_index])
    for column, lost_classes in (("lost class", {class_key}), ("class never predicted", set())):
        is_worse = simulation.is_worse(*label_pair, POWER_BATCH_SIZE, lost_classes)
        yield "compare, a real change", column, is_worse


def simulate_drift(simulation, trial):
    """Yield the table, the column and the result for one trial of each drift scenario."""
    output = simulation.model_outputs[trial % len(simulation.model_outputs)]
    pool_rows, class_count = np.arange(POOL_SIZE), len(simulation.task.classes)
    for size in BATCH_SIZES:
        has_drifted = simulation.has_drifted(output, simulation.draw_rows(pool_rows, size))
        yield "audit, no real change", f"{size:,} rows", has_drifted

    absent_classes = simulation.draw_rows(np.arange(class_count), round(class_count / 3))
    is_absent = simulation.task.to_indicator(simulation.gold)[:, absent_classes].any(axis=1)
    rows = simulation.draw_rows(pool_rows[~is_absent], POWER_BATCH_SIZE)
    yield "audit, a real change", "a third absent", simulation.has_drifted(output, rows)
    for language, foreign_rows in simulation.foreign_rows.items():
        rows = simulation.draw_rows(pool_rows, POWER_BATCH_SIZE)
        foreign_count = round(FOREIGN_FRACTION * len(rows))
        rows[:foreign_count] = simulation.draw_rows(foreign_rows, foreign_count)
        yield "audit, a real change", f"5% {language}", simulation.has_drifted(output, rows)

    expected = load_reference(output.model).proportions[UNFAMILIAR].means[0]
    yield "unfamiliar texts", "expected", expected
    yield "unfamiliar texts", "in the pool", output.predictions.unfamiliar[pool_rows].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=DATASETS)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--trials", type=int, default=120)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()

    rows_by_table = defaultdict(list)
    for name in arguments.sets:
        simulation = Simulation(name, arguments.recipe, arguments.seed)
        results = defaultdict(lambda: defaultdict(list))
        for trial in range(arguments.trials):
            for simulate in (simulate_comparisons, simulate_drift):
                for table, column, result in simulate(simulation, trial):
                    results[table][column].append(result)
        for table, columns in results.items():
            rates = {column: f"{np.mean(values):.1%}" for column, values in columns.items()}
            rows_by_table[table].append({"set": name} | rates)
    for table, rows in rows_by_table.items():
        print(to_markdown(ResultTable(table, rows)))


if __name__ == "__main__":
    main()
