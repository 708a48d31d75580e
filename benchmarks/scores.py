"""textmill's scores beside the published ones.

python benchmarks/scores.py [PART...] [NAME...]

PART is `papers`, `scaling`, `induced`, `recipes` or `trust`; the default is all of them. Each NAME
selects a data set of `papers` and `recipes`, or a recipe of `recipes`.
"""

import sys
import tempfile
import time
from collections import defaultdict
from functools import partial

import corpora
import numpy as np
from textmill.analysis.audit import audit_dataset
from textmill.analysis.context import StudyContext
from textmill.analysis.induction import InductionSettings, induce_lexicon
from textmill.analysis.scoring import compute_change_columns
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.settings import expand_dotted_keys
from textmill.features.extraction import DENSE_SCALING
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.resampling import compute_difference
from textmill.tasks.single import SingleLabel
from textmill.training.graph import DIVIDE, EVALUATE
from timing import print_progress, print_table, select_names

# Each paper's scores by test set, keyed by data set and recipe.
PUBLISHED_SCORES = {
    ("semeval-2013", "nrc-2013"): {"twitter2013": 69.02, "sms2013": 68.5},
    ("semeval-2013", "swiss-chocolate-2015"): {
        "twitter2013": 69.46,
        "sms2013": 65.56,
        "twitter2014": 68.17,
        "twitter2015": 62.61,
    },
    ("semeval-2013-term", "nrc-2013-term"): {"twitter2013": 88.93, "sms2013": None},
    ("semeval-2017-a", "omam-2017-a"): {"test": 59.0},
    ("semeval-2017-b", "omam-2017-b"): {"test": 77.9},
    ("semeval-2017-c", "omam-2017-c"): {"test": 0.895},
    ("semeval-2017-d", "omam-2017-d"): {"test": 0.164},
    ("semeval-2017-e", "omam-2017-e"): {"test": 0.350},
    ("semeval-2018-en", "tw-star-2018-en"): {"test": 48.1},
    ("semeval-2018-ar", "tw-star-2018-ar"): {"test": 46.5},
    ("semeval-2018-es", "tw-star-2018-es"): {"test": 43.8},
    ("debate08", "baldridge-2011"): {"dev": 70.2},
    ("hcr", "baldridge-2011"): {"dev": 60.5},
    ("imdb", "baldridge-2011-words"): {"test": 86.7},
}
# The best scores published before transformers, by data set and test set.
RECORD_SCORES = {
    "semeval-2013": {
        "twitter2013": 72.80,
        "sms2013": 68.5,
        "twitter2014": 74.8,
        "twitter2015": 67.9,
    },
    "semeval-2013-term": {"twitter2013": 89.50, "sms2013": None},
    "semeval-2017-a": {"test": 68.1},
    "semeval-2017-b": {"test": 88.2},
    "semeval-2017-c": {"test": 0.481},
    "semeval-2017-d": {"test": 0.036},
    "semeval-2017-e": {"test": 0.245},
    "semeval-2018-en": {"test": 58.8},
    "semeval-2018-ar": {"test": 48.9},
    "semeval-2018-es": {"test": 46.9},
    "debate08": {"dev": None},
    "hcr": {"dev": None},
    "banking77": {"test": None},
    "imdb": {"test": 91.82},
}
RECIPES = ["fast", "default", "best", "research"]
PART_NAMES = ["papers", "scaling", "induced", "recipes", "trust"]
UNIGRAM_RECIPE = {
    "preprocess": {"mutations": {"lowercase": True}},
    "features": {"word_ngrams": {"n": [1]}},
    "scale": {"all": {"steps": ["binary"]}},
    "learner": {"c": "auto", "decision": "plain"},
}


def build_run(dataset, recipe, settings=None):
    """Return a `Run`. `settings` has dotted keys, as `-S` does."""
    overrides = expand_dotted_keys(settings or {})
    return Run(load_config({"dataset": dataset, "recipe": recipe} | overrides))


def evaluate_recipe(dataset, recipe, settings=None):
    """Train `recipe`, and return an `EvaluationResult` for each set, by name."""
    return build_run(dataset, recipe, settings).get_output(EVALUATE)


def get_main_measure(result) -> str:
    return next(iter(result.scores))


def format_score(result) -> str:
    """Return the main score with its interval: ×100, unless the measure is an error."""
    measure = get_main_measure(result)
    factor, digits = (1, 3) if Measure.from_name(measure).sign < 0 else (100, 1)
    values = (result.scores[measure], *result.details["intervals"][measure])
    score, low, high = (f"{factor * value:.{digits}f}" for value in values)
    return f"{score} ({low}-{high})"


def compute_f1_pn(gold, predicted) -> float:
    task = SingleLabel()
    task.fit_classes([*gold, *predicted])
    eval_prediction = EvalPrediction(task, task.encode_labels(gold), task.encode_labels(predicted))
    return Measure.from_name("f1_pn").score(eval_prediction)


def benchmark_papers(datasets):
    rows = []
    for (dataset, recipe), published_scores in PUBLISHED_SCORES.items():
        if datasets and dataset not in datasets:
            continue
        results = evaluate_recipe(dataset, recipe)
        for test_set, published_score in published_scores.items():
            rows.append(
                {
                    "recipe": recipe,
                    "data set": dataset,
                    "test": test_set,
                    "measure": get_main_measure(results[test_set]),
                    "paper": str(published_score or ""),
                    "ours": format_score(results[test_set]),
                }
            )
    print_table("The papers' recipes", rows)
    benchmark_nrc_baselines()


def benchmark_nrc_baselines():
    """Score unigrams on messages, and each term's most frequent training label on terms."""
    unigram_results = evaluate_recipe("semeval-2013", UNIGRAM_RECIPE)
    corpus = build_run("semeval-2013-term", "fast").get_output(DIVIDE).corpus
    spans = zip(corpus["text0"], corpus["start"], corpus["end"], strict=True)
    terms = np.array([text[start:end].lower() for text, start, end in spans], object)
    training_rows = corpus.find_split_rows("train")
    labels_by_term = defaultdict(list)
    for term, label in zip(terms[training_rows], corpus["label"][training_rows], strict=True):
        labels_by_term[term].append(label)
    majority_labels = {
        term: max(sorted(labels), key=labels.count) for term, labels in labels_by_term.items()
    }
    rows = []
    for test_set in ("twitter2013", "sms2013"):
        test_rows = corpus.find_split_rows(test_set)
        predicted = [majority_labels.get(term, "positive") for term in terms[test_rows]]
        score = compute_f1_pn(corpus["label"][test_rows].tolist(), predicted)
        rows.append(
            {
                "test": test_set,
                "messages: unigrams alone": format_score(unigram_results[test_set]),
                "terms: dominant polarity": f"{100 * score:.1f}",
            }
        )
    print_table("NRC's baselines", rows)


def benchmark_scaling():
    """Reproduce Tables 3 and 4 of the Swiss-Chocolate thesis."""
    variants = {
        "as in the recipe": ({}, "69.46 / 68.17"),
        "with TF-IDF": (
            {f"scale.{block}.steps": ["binary", "bounded_tfidf"] for block in ("ngrams", "gaps")},
            "67.26 / 69.49",
        ),
        "without the sigmoid": (
            {f"scale.{block}.steps": ["none"] for block in ("lexicons", "statistics")},
            "33.67 / 42.39",
        ),
    }
    rows = []
    for name, (settings, published_scores) in variants.items():
        results = evaluate_recipe("semeval-2013", "swiss-chocolate-2015", settings)
        row = {"scaling": name, "thesis": published_scores}
        for test_set in ("twitter2013", "twitter2014"):
            row[test_set] = format_score(results[test_set])
        rows.append(row)
    print_table("Swiss-Chocolate's Tables 3 and 4", rows)


def compare_with_lexicon(recipe, lexicon_path, block_weight):
    """Yield a row for each set: `f1_pn` without and with the lexicon, and a significance test."""
    measure = Measure.from_name("f1_pn")
    base_settings = {"learner.folds": 5}
    lexicon_settings = base_settings | {
        "features.lexicon.source": lexicon_path,
        "scale.lexicon": {"weight": block_weight, "steps": list(DENSE_SCALING)},
    }
    base_results = evaluate_recipe("semeval-2013-dev", recipe, base_settings)
    lexicon_results = evaluate_recipe("semeval-2013-dev", recipe, lexicon_settings)
    for test_set, fold_count in (("cv", 5), ("dev2013", 1)):
        before = base_results[test_set].eval_prediction
        after = lexicon_results[test_set].eval_prediction
        difference = compute_difference(measure, before, after, fold_count)
        (change_columns,) = compute_change_columns(measure, [difference])
        row = {"on": test_set, "alone": measure.score(before), "with it": measure.score(after)}
        yield row | change_columns


def benchmark_induced_lexicon():
    """Add a lexicon induced from 100,000 emoticon-labelled tweets to three n-gram models."""
    entries = induce_lexicon(
        load_config({"dataset": "sentiment140-100k"}),
        InductionSettings(("unigrams", "bigrams"), negation=True),
    )
    tfidf_recipe = {
        "extends": "fast",
        "features": {"characters": False},
        "scale": {"words": {"steps": ["log", "tfidf", "unit"], "weight": 1}},
    }
    models = {
        "unigrams": (UNIGRAM_RECIPE, 1.5),
        "word 1-2 grams, TF-IDF": (tfidf_recipe, 0.4),
        "fast": ("fast", 0.4),
    }
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as lexicon_file:
        lexicon_file.writelines(f"{term}\t{score}\n" for term, score, *_ in entries)
        lexicon_file.flush()
        rows = [
            {"model": name} | row
            for name, (recipe, block_weight) in models.items()
            for row in compare_with_lexicon(recipe, lexicon_file.name, block_weight)
        ]
    print_table("A lexicon induced from 100,000 emoticon tweets, on SemEval-2013 (f1_pn)", rows)


def benchmark_recipes(names):
    rows = []
    for dataset in select_names(RECORD_SCORES, names):
        dataset_rows = [
            {"data set": dataset, "test": test_set, "record": str(record or "")}
            for test_set, record in RECORD_SCORES[dataset].items()
        ]
        for recipe in select_names(RECIPES, names):
            start = time.perf_counter()
            results = evaluate_recipe(dataset, recipe)
            seconds = time.perf_counter() - start
            for row in dataset_rows:
                row[recipe] = format_score(results[row["test"]])
            dataset_rows[0][recipe] += f", {seconds:.0f} s"
        print_progress(*dataset_rows)
        rows += dataset_rows
    print_table("Four recipes beside the records", rows)


def count_detected_label_errors(dataset) -> int:
    """Flip 5% of the training labels, and return how many of the audit's top 100 were flipped."""
    texts, labels = zip(*corpora.load_splits(dataset)["train"], strict=True)
    generator, classes = np.random.default_rng(0), sorted(set(labels))
    is_flipped = generator.random(len(labels)) < 0.05
    noisy_labels = list(labels)
    for index in np.flatnonzero(is_flipped):
        noisy_labels[index] = generator.choice([name for name in classes if name != labels[index]])
    corpora.SCRATCH_DIRECTORY.mkdir(exist_ok=True)
    noisy_path = corpora.SCRATCH_DIRECTORY / "flipped.csv"
    corpora.write_csv(noisy_path, zip(texts, noisy_labels, strict=True))
    context = StudyContext.from_run(build_run(str(noisy_path), "default", {"learner.c": 0.1}))
    audit = audit_dataset(context)
    label_issues, *_ = audit.get_tables(100)
    # The table omits generated ids. The sheet has them, and starts with the same rows.
    row_ids = audit.build_sheet()["id"][: len(label_issues.rows)]
    return int(sum(is_flipped[int(row_id) - 1] for row_id in row_ids))


def benchmark_reliability():
    """Measure calibration, a target precision, and the audit's detection of label errors."""
    rows = []
    for dataset, test_set in (("banking77", "test"), ("semeval-2013", "twitter2013")):
        details = evaluate_recipe(dataset, "default", {"learner.precision": 0.95})[test_set].details
        abstention = details["abstention"]
        low, high = abstention["interval"]
        rows.append(
            {
                "data set": dataset,
                "calibration error": details["calibration_error"],
                "coverage": abstention["coverage"],
                "precision": abstention["precision"],
                "low": low,
                "high": high,
                "flipped among the top 100": count_detected_label_errors(dataset),
            }
        )
    print_table(
        "The recipe default, asked for 95% precision; and the audit with 5% of the labels flipped",
        rows,
    )


def main():
    arguments = sys.argv[1:]
    names = [argument for argument in arguments if argument not in PART_NAMES]
    benchmarks = {
        "papers": partial(benchmark_papers, names),
        "scaling": benchmark_scaling,
        "induced": benchmark_induced_lexicon,
        "recipes": partial(benchmark_recipes, names),
        "trust": benchmark_reliability,
    }
    for part in [argument for argument in arguments if argument in PART_NAMES] or PART_NAMES:
        benchmarks[part]()


if __name__ == "__main__":
    main()
