"""Whether reported scores and targets hold on fresh rows, and how well novel texts are detected.

python benchmarks/honesty.py [intervals] [checks] [promises] [scope] [--seeds 20] [--rows WORD...]
"""

import argparse
import json
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import textmill
from honesty_samples import (
    DATA_DIRECTORY,
    SAMPLERS,
    draw_customers,
    draw_drift,
    draw_random_labels,
    draw_rows,
    draw_topics,
    make_reposts,
)
from sklearn.metrics import f1_score
from textmill.api.inputs import build_labelled_corpus
from textmill.api.training_run import create_run
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.result_table import ResultTable
from textmill.reporting.tables import to_markdown
from textmill.training.evaluation import evaluate_model
from textmill.training.graph import EVALUATE, TRAINING

SEEDS_PER_CHECK = 5


def create_classifier(settings=None, **params):
    return textmill.Classifier(
        "fast", text="text", settings={"language": "en"} | (settings or {}), **params
    )


def fit_classifier(frame, settings=None, **params):
    return create_classifier(settings, **params).fit(frame, frame["label"])


def train_with_holdout(frame, seed, columns=None, settings=None):
    """Return the saved model, and the result that `train` reports for the held-out rows."""
    settings = {"split": {"test": 0.2, "seed": seed}} | (settings or {})
    params = create_classifier(settings, columns=columns).get_params()
    run, *_ = create_run(params, frame, frame["label"], None, None)
    return run.get_output(TRAINING).model, run.get_output(EVALUATE)["test"]


def evaluate_frame(model, frame):
    weights = frame.get_column("weight", default=None)
    return evaluate_model(
        model, build_labelled_corpus(model, frame["text"], frame["label"], weights)
    )


def run_training(sampler, columns, seed, settings=None):
    """Return the result that `train` reports, and the saved model's result on fresh rows."""
    training, fresh = sampler(np.random.default_rng(seed))
    model, reported = train_with_holdout(training, seed, columns, settings)
    return reported, evaluate_frame(model, fresh)


def run_evaluate_on_reposts(seed):
    """Return the result of `evaluate` on a file that is mostly reposts, and that on fresh rows."""
    training, fresh = draw_rows("ag-news", 1000, np.random.default_rng(seed))
    model = fit_classifier(training).model_
    with_reposts = pl.concat([fresh[:300], make_reposts(training)])
    return evaluate_frame(model, with_reposts), evaluate_frame(model, fresh[300:])


def measure_intervals(seed_count, is_selected):
    experiments = {kind: partial(run_training, *sampler) for kind, sampler in SAMPLERS.items()}
    experiments["reposts in the file for evaluate"] = run_evaluate_on_reposts
    rows = []
    for kind in filter(is_selected, experiments):
        results = [experiments[kind](seed) for seed in range(seed_count)]
        row = {"data": kind}
        for measure in ("macro_f1", "accuracy"):
            reported = np.array([result.scores[measure] for result, _ in results])
            low, high = np.array([result.details["intervals"][measure] for result, _ in results]).T
            fresh = np.array([result.scores[measure] for _, result in results])
            covered_count = ((low <= fresh) & (fresh <= high)).sum()
            row[measure] = f"{100 * reported.mean():.1f}, {100 * fresh.mean():.1f}, {covered_count}"
            row[f"{measure} too high"] = int((fresh < low).sum())
        print(row, file=sys.stderr, flush=True)
        rows.append(row)
    return ResultTable(f"Reported, fresh, and how many of {seed_count} intervals cover it", rows)


def is_refused(frame, settings=None, **params):
    try:
        fit_classifier(frame, settings, **params)
    except textmill.TextmillError as error:
        if "label" not in str(error):
            raise
        return True
    return False


def check_compare_on_reposts(generator):
    """A model of 200 rows against one of 1,500, on a file with reposts of those 200."""
    training, fresh = draw_rows("ag-news", 1700, generator)
    models = {"old": fit_classifier(training[200:]), "new": fit_classifier(training[:200])}
    with_reposts = pl.concat([fresh[:500], *[make_reposts(training[:200])] * 5])
    return [
        textmill.compare(models, frame["text"], frame["label"])["change"][-1]
        for frame in (with_reposts, fresh[500:])
    ]


def check_model_scores_on_reposts(generator):
    training, _ = draw_rows("ag-news", 300, generator)
    with tempfile.TemporaryDirectory() as directory:
        fit_classifier(training).save(directory)
        return is_refused(make_reposts(training), {"features.model_scores.source": directory}), True


def check_feature(column, generator):
    training = draw_rows("ag-news", 1000, generator)[0].sort("label")
    training = training.with_columns(
        copy=pl.format("queue {}", pl.col("label").rank("dense")),
        timestamp=1_700_000_000 + pl.row_index() // 30,
    )
    return is_refused(training, features=[column]), True


def check_baseline(generator):
    """The baseline that `train` reports for random labels, against a coin toss on fresh rows."""
    training, fresh = draw_random_labels(1000, generator)
    _, reported = train_with_holdout(training, seed=0)
    random_labels = generator.choice(["a", "b"], len(fresh))
    expected = f1_score(fresh["label"], random_labels, average="macro")
    return reported.details["baseline"]["macro_f1"], expected


def check_repeated_test_rows(generator):
    """Ten examples of a class of their own are both in the training file and the test file."""
    training, _ = draw_rows("ag-news", 1500, generator)
    examples = draw_rows("sst2", 10, generator)[0].with_columns(label=pl.lit("review"))
    training = pl.concat([training, examples])
    with tempfile.TemporaryDirectory() as directory:
        training.write_csv(training_path := Path(directory, "train.csv"))
        examples.write_csv(test_path := Path(directory, "test.csv"))
        dataset = {"train": [str(training_path)], "tests": {"test": [str(test_path)]}}
        model = Run(load_config({"dataset": dataset, "recipe": "fast"})).get_output(TRAINING).model
    models = model, fit_classifier(training).model_
    return [evaluate_frame(model, examples).scores["accuracy"] for model in models]


def check_tiny_weights(generator):
    """Half of the rows have random labels, and a weight of 0.000001 or of 0."""
    training, fresh = draw_rows("ag-news", 1000, generator)
    mislabelled = training[500:].with_columns(
        label=generator.permutation(training["label"][500:].to_list())
    )
    scores = []
    for weight in (1e-6, 0.0):
        frame = pl.concat([training[:500], mislabelled]).with_columns(
            weight=np.repeat([1, weight], 500)
        )
        model = fit_classifier(frame, columns={"weight": "weight"}).model_
        scores.append(evaluate_frame(model, fresh).scores["macro_f1"])
    return scores


def measure_checks(seed_count, is_selected):
    checks = {
        "compare on reposts: change in macro F1": check_compare_on_reposts,
        "model_scores on reposts: refused": check_model_scores_on_reposts,
        "a renamed label as a feature: refused": partial(check_feature, "copy"),
        "the label in features=: refused": partial(check_feature, "label"),
        "tied timestamps on sorted rows: refused": partial(check_feature, "timestamp"),
        "random labels: the baseline's macro F1": check_baseline,
        "rows that repeat a test text: accuracy on them": check_repeated_test_rows,
        "wrong labels of tiny weight: macro F1": check_tiny_weights,
    }
    rows, seeds = [], range(min(seed_count, SEEDS_PER_CHECK))
    for name in filter(is_selected, checks):
        actual, expected = np.mean(
            [checks[name](np.random.default_rng(seed)) for seed in seeds], axis=0
        )
        rows.append({"check": name, "actual": actual, "expected": expected})
    return ResultTable(f"Means of {len(seeds)} samples", rows)


def measure_targets(seed_count, is_selected):
    """Check precision and recall targets. One holds if its interval on fresh rows reaches it."""
    samplers = {
        "abuse": partial(draw_rows, "abuse", 3000),
        "ag-news": partial(draw_rows, "ag-news", 1500),
        "banking77": partial(draw_rows, "banking77", 3000),
        "unnamed customers": draw_customers,
        "unnamed topics": draw_topics,
        "unnamed dates, with drift": draw_drift,
    }
    rows = []
    for name in filter(is_selected, samplers):
        details = []
        for seed in range(math.ceil(seed_count / 2)):
            settings = {"learner.precision": 0.9}
            if name in ("abuse", "ag-news"):
                labels = samplers[name](np.random.default_rng(seed))[0]["label"]
                rarest_label = labels.value_counts().sort("count", "label")["label"][0]
                settings["learner.recall"] = {rarest_label: 0.8}
            details.append(run_training(samplers[name], {}, seed, settings)[1].details)
        classes = [entry for run in details for entry in run["abstention"]["classes"].values()]
        row = {
            "data": name,
            "accepted": np.mean([run["abstention"]["coverage"] for run in details]),
        }
        for measure, results in (
            ("precision", [entry for entry in classes if entry["accepted"]]),
            ("recall", [entry for run in details for entry in run.get("recall", {}).values()]),
        ):
            if results:
                met_count = sum(entry["interval"][1] >= entry["asked"] for entry in results)
                row[measure] = np.mean([entry[measure] for entry in results])
                row[f"{measure} held"] = f"{met_count} of {len(results)}"
        rows.append(row)
    return ResultTable(
        "A precision of 0.9 for each class, and a recall of 0.8 for the rarest", rows
    )


def measure_novelty_detection(seed_count, is_selected):
    data = json.loads((DATA_DIRECTORY / "corpora/clinc150/data_full.json").read_bytes())
    rows = []
    for recipe, example_count in (("fast", 0), ("default", 0), ("default", 100), ("best", 0)):
        if not is_selected(recipe):
            continue
        settings = {"labels.out_of_scope": "oos"} if example_count else {}
        model = textmill.Classifier(recipe, settings=settings)
        model.fit(*zip(*data["train"], *data["oos_train"][:example_count], strict=True))
        row = {"recipe": recipe, "examples": example_count}
        for title, split in (("in scope", "test"), ("out of scope", "oos_test")):
            row[title] = model.review([text for text, _ in data[split]])["needs_review"].mean()
        rows.append(row)
    return ResultTable("The share of clinc150's test texts that is flagged", rows)


def main():
    parts = {
        "intervals": measure_intervals,
        "checks": measure_checks,
        "promises": measure_targets,
        "scope": measure_novelty_detection,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", nargs="+", default=[""], help="only rows with one of these words")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        table = parts[part](
            arguments.seeds, lambda row: any(word in row for word in arguments.rows)
        )
        if table.rows:
            print(to_markdown(table), flush=True)


if __name__ == "__main__":
    main()
