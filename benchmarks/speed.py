"""textmill's speed and memory beside its peers'.

python benchmarks/speed.py [PART...] [--data NAME...] [--rounds 3]
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import corpora
import numpy as np
import peers
import scaling
import textmill
from textmill.config.loading import load_config
from textmill.config.specs import resolve_specs
from textmill.corpus.corpus import Corpus
from textmill.features.sharding import Extraction, build_extractor
from textmill.resources.loader import ResourceLoader
from textmill.runtime.pool import WorkerPool
from timing import (
    TEXTMILL_COMMAND,
    build_ratio_row,
    format_ratios,
    print_table,
    run_interleaved,
    time_call,
    time_process,
)

PEERS = ("scikit-learn", "fastText")
C_VALUES = [0.03, 0.1, 0.3]


def benchmark_counting(datasets, round_count):
    from sklearn.feature_extraction.text import CountVectorizer

    recipe = {
        "preprocess": {"mutations": {"lowercase": True}},
        "features": {"word_ngrams": {"n": [1, 2, 3]}, "char_ngrams": True},
    }
    plan = resolve_specs(load_config({"recipe": recipe})).extract
    worker_pool = WorkerPool(store=False)

    def count_with_textmill(texts):
        extractor = build_extractor(plan, ResourceLoader())
        extraction = Extraction(extractor, Corpus.from_columns({"text0": texts}), worker_pool)
        extraction.get_raw_blocks().join_shards(list(plan.blocks), worker_pool)

    def count_with_sklearn(texts):
        CountVectorizer(ngram_range=(1, 3)).fit_transform(texts)
        CountVectorizer(analyzer="char_wb", ngram_range=(3, 5)).fit_transform(texts)

    counters = (count_with_textmill, count_with_sklearn)
    for counter in counters:
        counter(["load the libraries"])
    rows = []
    for dataset in datasets:
        train_path, _ = corpora.prepare_files(dataset)
        texts, _ = corpora.read_csv(train_path)
        timers = {counter: partial(time_call, counter, texts) for counter in counters}
        seconds = run_interleaved(timers, round_count)
        rows.append(build_ratio_row("n-gram counts", dataset, "CountVectorizer", *seconds.values()))
    print_table("Texts to word 1-3 and character 3-5 gram counts", rows)


def train_systems(train_path, round_count):
    """Return each system's (seconds, peak GB) in every round, and its predict function."""
    with tempfile.TemporaryDirectory() as directory:
        train = partial(time_process, *TEXTMILL_COMMAND, "train", train_path)
        timers = {"fast": partial(train, "--recipe", "fast", "--out", f"{directory}/fast")}
        for peer in PEERS:
            arguments = [peer, train_path, f"{directory}/{peer}"]
            timers[peer] = partial(time_process, sys.executable, peers.__file__, *arguments)
        costs = run_interleaved(timers, round_count)
        costs["default"] = [train("--out", f"{directory}/default")]
        predictors = {peer: peers.load_predictor(peer, f"{directory}/{peer}") for peer in PEERS}
        for recipe in ("fast", "default"):
            predictors[recipe] = textmill.load(f"{directory}/{recipe}").predict
    return costs, predictors


def build_training_rows(dataset, costs, accuracies):
    seconds = {system: [elapsed for elapsed, _ in rounds] for system, rounds in costs.items()}
    peak_gb = {system: rounds[0][1] for system, rounds in costs.items()}
    rows = []
    for peer in PEERS:
        row = build_ratio_row("fast", dataset, peer, seconds["fast"], seconds[peer])
        row["accuracy"] = f"{accuracies['fast']:.3f} / {accuracies[peer]:.3f}"
        row["peak GB"] = f"{peak_gb['fast']:.2f} / {peak_gb[peer]:.2f}"
        rows.append(row)
    default_row = {
        "work": "default",
        "data": dataset,
        "ours (s)": f"{seconds['default'][0]:.3g}",
        "accuracy": f"{accuracies['default']:.3f}",
        "peak GB": f"{peak_gb['default']:.2f}",
    }
    return [*rows, default_row]


def time_single_predictions(predict, texts):
    """Return the mean seconds of a call to `predict` with one text."""
    return time_call(lambda: [predict([text]) for text in texts]) / len(texts)


def measure_prediction(dataset, predictors, batch_texts, single_texts, round_count):
    """Return table rows for the throughput on a batch, and the latency of one text."""
    batch_timers = {
        system: partial(time_call, predict, batch_texts) for system, predict in predictors.items()
    }
    seconds = run_interleaved(batch_timers, round_count)
    rows = [
        build_ratio_row(f"batch, {recipe}", dataset, peer, seconds[recipe], seconds[peer])
        for recipe, peer in (("fast", "fastText"), ("default", "scikit-learn"))
    ]
    single_timers = {
        system: partial(time_single_predictions, predictors[system], single_texts)
        for system in ("default", "scikit-learn")
    }
    latencies = run_interleaved(single_timers, round_count)
    rows.append(build_ratio_row("one text, default", dataset, "scikit-learn", *latencies.values()))
    return rows


def benchmark_training(datasets, round_count):
    """Time training from a file to a saved model, and then prediction with those models."""
    training_rows, prediction_rows = [], []
    for dataset in datasets:
        train_path, test_path = corpora.prepare_files(dataset)
        costs, predictors = train_systems(train_path, round_count)
        test_texts, gold = corpora.read_csv(test_path)
        accuracies = {
            system: np.mean(np.array(predict(test_texts)) == gold)
            for system, predict in predictors.items()
        }
        training_rows += build_training_rows(dataset, costs, accuracies)
        training_texts, _ = corpora.read_csv(train_path)
        prediction_rows += measure_prediction(
            dataset, predictors, training_texts, test_texts[:300], round_count
        )
    print_table(
        "File to saved model, whole process, cold store",
        training_rows,
        "Accuracy and memory are ours / the peer's.",
    )
    print_table("Prediction, model loaded", prediction_rows)


def time_textmill_ablation(train_path):
    settings = [
        f"learner.c={C_VALUES}",
        "learner.folds=5",
        "split.test=0",
        # The same features as the peer's.
        "features.characters.n=[3,4,5]",
        "scale.sparse.min_count=1",
        "scale.words={steps: [log, tfidf, unit], weight: 1}",
    ]
    options = ["--recipe", "fast", "--kind", "blocks"]
    options += [argument for setting in settings for argument in ("-S", setting)]
    seconds, _ = time_process(*TEXTMILL_COMMAND, "ablate", train_path, *options)
    return seconds


def time_sklearn_ablation(train_path):
    from sklearn.model_selection import GridSearchCV

    ablations = [{}, {"features__words": ["drop"]}, {"features__characters": ["drop"]}]
    grid = [ablation | {"svm__C": C_VALUES} for ablation in ablations]
    with tempfile.TemporaryDirectory() as cache_directory:
        pipeline = peers.build_sklearn_pipeline(cache_directory)
        search = GridSearchCV(pipeline, grid, cv=5, n_jobs=2, refit=False)
        return time_call(search.fit, *corpora.read_csv(train_path))


def benchmark_ablation(datasets, round_count):
    """Time leaving out each block, with five folds and the same three values of C."""
    rows = []
    for dataset in datasets:
        train_path, _ = corpora.prepare_files(dataset)
        timers = {
            "textmill": partial(time_textmill_ablation, train_path),
            "peer": partial(time_sklearn_ablation, train_path),
        }
        seconds = run_interleaved(timers, round_count)
        rows.append(build_ratio_row("ablation", dataset, "GridSearchCV", *seconds.values()))
    print_table("Ablation of every block, 5 folds, C tuned", rows)


def copy_with_trivial_fingerprints(project, destination):
    """Copy a DVC project, with a `fingerprint` stage that only copies its previous output."""
    shutil.copytree(project, destination)
    shutil.copytree(project / "work/fingerprints", destination / "cached")
    (destination / "stages/fingerprint.py").write_text(
        "import shutil\nshutil.copytree('cached', 'work/fingerprints')"
    )


def time_repro(project, store):
    seconds, _ = time_process("dvc", "repro", store=store, cwd=project)
    return seconds


def benchmark_pipeline(datasets, round_count):
    """Time `dvc repro`. With nothing changed, compare it with DVC's overhead on the same graph."""
    rows = []
    for dataset in datasets:
        train_path, _ = corpora.prepare_files(dataset)
        with tempfile.TemporaryDirectory() as directory:
            project, baseline = Path(directory, "project"), Path(directory, "baseline")
            store = Path(directory, "store")
            time_process(
                *TEXTMILL_COMMAND, "init", project, "--data", train_path, "--recipe", "fast"
            )
            first_run_seconds = time_repro(project, store)
            copy_with_trivial_fingerprints(project, baseline)
            time_repro(baseline, store)
            timers = {path: partial(time_repro, path, store) for path in (baseline, project)}
            seconds = run_interleaved(timers, 2 * round_count + 1)
            params_path = project / "params.yaml"
            params_path.write_text(params_path.read_text().replace("c: null", "c: 0.5"))
            rows.append(
                {
                    "data": dataset,
                    "first run (s)": f"{first_run_seconds:.3g}",
                    "new C (s)": f"{time_repro(project, store):.3g}",
                    "nothing changed (s)": f"{median(seconds[project]):.3g}",
                    "trivial stages (s)": f"{median(seconds[baseline]):.3g}",
                    "times as long": format_ratios(seconds[project], seconds[baseline]),
                }
            )
    print_table("dvc repro, recipe fast", rows)


def time_commands(dataset, directory):
    """Return the seconds of each command and API call, by name."""
    train_path, test_path = corpora.prepare_files(dataset)
    texts, labels = corpora.read_csv(train_path)
    data_options, model_path = [train_path, "--recipe", "fast"], f"{directory}/model"
    polarity_options = ["--positive", max(labels), "--negative", min(labels)]
    Path(directory, "one.txt").write_text("What a lovely day\n")
    commands = {
        "--help": ["--help"],
        "train": ["train", *data_options, "--out", model_path],
        "predict, one line": ["predict", model_path, f"{directory}/one.txt"],
        "predict": ["predict", model_path, train_path, "--out", f"{directory}/p.csv"],
        "evaluate": ["evaluate", model_path, test_path],
        "explain": ["explain", model_path, "What a lovely day"],
        "quantify": ["quantify", model_path, train_path],
        "compare": ["compare", model_path, model_path, "--test", test_path],
        "audit": ["audit", *data_options],
        "audit --model": ["audit", test_path, "--model", model_path],
        "ablate": ["ablate", *data_options],
        "select": ["select", *data_options, "--out", f"{directory}/selected"],
        "lexicon": ["lexicon", *data_options, *polarity_options, "--out", f"{directory}/l.tsv"],
        "export": ["export", *data_options, "--out", f"{directory}/x.npz"],
    }
    seconds = {
        name: time_process(*TEXTMILL_COMMAND, *arguments)[0] for name, arguments in commands.items()
    }
    classifier = textmill.Classifier("fast", settings={"run.store": False})
    seconds["API fit"] = time_call(classifier.fit, texts, labels)
    seconds["API predict_proba"] = time_call(classifier.predict_proba, texts)
    seconds["API save"] = time_call(classifier.save, f"{directory}/m")
    seconds["API load"] = time_call(textmill.load, f"{directory}/m")
    return seconds


def benchmark_commands(datasets, round_count):
    """Time every command and API call once, with the recipe `fast` and a cold store."""
    cells = defaultdict(dict)
    for dataset in datasets:
        with tempfile.TemporaryDirectory() as directory:
            for command, seconds in time_commands(dataset, directory).items():
                cells[command][dataset] = f"{seconds:.2f}"
    rows = [{"command": command} | row for command, row in cells.items()]
    print_table("Seconds for each command, recipe fast, cold store", rows)


# Each part's function, which takes data set names and a round count, and its default data sets.
BENCHMARKS = {
    "counting": (benchmark_counting, ["tweets", "imdb"]),
    "training": (benchmark_training, ["1k", "tweets", "imdb", "banking77"]),
    "ablation": (benchmark_ablation, ["tweets", "imdb"]),
    "pipeline": (benchmark_pipeline, ["1k", "tweets"]),
    "commands": (benchmark_commands, ["1k", "tweets", "imdb", "banking77"]),
    "components": (scaling.benchmark_components, ["tweets", "imdb"]),
    "million": (scaling.benchmark_row_scaling, ["100k", "1m"]),
    "propagation": (scaling.benchmark_propagation, []),
    "server": (scaling.benchmark_server, ["1k"]),
    "shards": (scaling.benchmark_out_of_core, ["1m", "10m"]),
    "cluster": (scaling.benchmark_cluster, ["1m"]),
    "package": (scaling.benchmark_package, ["1k"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(BENCHMARKS)}; default: all"
    )
    parser.add_argument(
        "--data", nargs="+", help="1k, tweets, imdb, banking77, 100k, 1m, or a data set"
    )
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts or BENCHMARKS:
        benchmark, default_datasets = BENCHMARKS[part]
        benchmark(arguments.data or default_datasets, arguments.rounds)


if __name__ == "__main__":
    main()
