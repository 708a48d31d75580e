"""The tables of Baldridge's talk, with textmill's accuracy beside the published one.

python benchmarks/baldridge.py
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import corpora
import numpy as np
import textmill
from scores import evaluate_recipe
from sklearn.metrics import roc_auc_score
from textmill.analysis.induction import InductionSettings, induce_lexicon
from textmill.analysis.recipes import evaluate_cross_domain
from textmill.config.loading import load_config
from timing import print_table

DATASETS = ("debate08", "hcr", "sts", "imdb")
PREPROCESSING = {"preprocess": {"mutations": {"html": True, "unicode": True, "lowercase": True}}}
POSITIVE_WORDS = ["good", "awesome", "great", "fantastic", "wonderful"]
NEGATIVE_WORDS = ["bad", "terrible", "worst", "sucks", "awful", "dumb"]

# The talk's accuracies, in the order of DATASETS.
PUBLISHED_RULE_SCORES = {
    "good and bad": (20.5, 21.6, 19.4, 27.4),
    "eleven words": (21.5, 22.1, 25.5, 51.4),
    "opinion lexicon": (47.8, 42.3, 62, 73.6),
    "IMDB100": (24.1, 22.6, 35.7, 77.9),
    "IMDB1000": (58, 45.6, 50.5, 66),
    "opinion lexicon and IMDB1000": (62.4, 49.1, 56, 66.1),
}
# Row by row: trained on debate08, hcr and both; tested on debate08, hcr and sts.
PUBLISHED_CROSS_DOMAIN_SCORES = (70.2, 51.3, 56.5, 56.4, 60.5, 54.2, 70.3, 61.2, 59.7)
PUBLISHED_UNSUPERVISED_SCORES = {
    "lexicon ratio": {"sts": 72.1, "debate08": 59.1, "hcr": 58.1},
    "emoticon-trained": {"sts": 83.1, "debate08": 61.3, "hcr": 62.9},
    "propagation": {"sts": 84.7, "debate08": 66.7, "hcr": 71.2},
}
# The talk's C, and its accuracies on the development and test sets.
PUBLISHED_SUPERVISED_RESULTS = {"debate08": (0.3, 70.2, 58.7), "hcr": (1.2, 60.5, 68.6)}


def format_accuracy(model, rows, published_score) -> str:
    """Return the accuracy on (text, label) `rows`, with any published score in brackets."""
    texts, labels = zip(*rows, strict=True)
    score = f"{100 * np.mean(model.predict(texts) == np.array(labels)):.1f}"
    return f"{score} ({published_score})" if published_score else score


def build_rule_classifier(feature_options, **learner_options):
    recipe = PREPROCESSING | {
        "features": {"matches": {"type": "rule_matches", **feature_options}},
        "learner": {"type": "rules", "tie": "negative", **learner_options},
    }
    return textmill.Classifier(recipe).fit([])


def build_word_rules(positive_words, negative_words):
    return [
        {"label": "positive", "words": positive_words},
        {"label": "negative", "words": negative_words},
    ]


def write_imdb_lexicon(entries, size, directory) -> str:
    """Write the first and the last `size` of the sorted `entries`, and return the path."""
    path = Path(directory, f"{size}.tsv")
    extremes = entries[:size] + entries[-size:]
    path.write_text("".join(f"{term}\t{score}\n" for term, score, *_ in extremes))
    return str(path)


def benchmark_rules(splits_by_dataset, directory):
    entries = induce_lexicon(
        load_config({"dataset": "imdb", "recipe": PREPROCESSING | {"features": {}}}),
        InductionSettings(method="llr", above_mean=2),
    )
    imdb100, imdb1000 = (write_imdb_lexicon(entries, size, directory) for size in (100, 1000))
    options_by_system = {
        "good and bad": {"rules": build_word_rules(["good"], ["bad"]), "ordered": True},
        "eleven words": {"rules": build_word_rules(POSITIVE_WORDS, NEGATIVE_WORDS)},
        "opinion lexicon": {"lexicons": ["bing-liu"]},
        "IMDB100": {"lexicons": [imdb100]},
        "IMDB1000": {"lexicons": [imdb1000]},
        "opinion lexicon and IMDB1000": {"lexicons": ["bing-liu", imdb1000]},
    }
    rows = []
    for system, feature_options in options_by_system.items():
        model = build_rule_classifier(feature_options)
        row = {"rules": system}
        for dataset, published_score in zip(DATASETS, PUBLISHED_RULE_SCORES[system], strict=True):
            splits = splits_by_dataset[dataset]
            test_rows = splits.get("dev") or splits["test"]
            row[dataset] = format_accuracy(model, test_rows, published_score)
        rows.append(row)
    print_table("Rules and lexicons: accuracy, with the talk's in brackets", rows)


def benchmark_cross_domain():
    datasets = ["debate08", "hcr", "debate08+hcr", "sts"]
    (result_table,) = evaluate_cross_domain(["baldridge-2011"], datasets, {})
    cells = defaultdict(dict)
    for row, published_score in zip(result_table.rows, PUBLISHED_CROSS_DOMAIN_SCORES, strict=True):
        score = 100 * row["accuracy"]
        cells[row["trained on"]][row["tested on"]] = f"{score:.1f} ({published_score})"
    print_table("Across domains", [{"trained on": name} | row for name, row in cells.items()])


def train_emoticon_model(emoticon_rows, unlabelled_texts=()):
    """Return a logistic regression on `emoticon_rows`, and on distant labels for the texts."""
    settings = {
        "learner.type": "logistic",
        "learner.c": 1,
        "learner.decision": "plain",
        "labels.distant": "emoticons" if unlabelled_texts else "none",
    }
    texts, labels = zip(*emoticon_rows, *((text, None) for text in unlabelled_texts), strict=True)
    return textmill.Classifier("fast", settings=settings).fit(texts, labels)


def train_propagation(texts, seed_model, directory):
    """Return a label propagation model, seeded with lexicons and `seed_model`'s probabilities."""
    seed_model_path = f"{directory}/distant.textmill"
    seed_model.save(seed_model_path)
    settings = {
        "features.model_scores.source": seed_model_path,
        "features.matches.lexicons": ["mpqa"],
        "learner.lexicons": ["mpqa", "afinn-emoticons"],
    }
    return textmill.Classifier("propagation", settings=settings).fit(texts)


def train_adapted_models(splits, emoticon_rows, directory):
    """Return the models that see all texts of `splits` and none of their labels, by name."""
    texts = [text for rows in splits.values() for text, _ in rows]
    distant_model = train_emoticon_model(emoticon_rows, texts)
    return {
        "emoticon-trained": distant_model,
        "propagation": train_propagation(texts, distant_model, directory),
    }


def compute_transfer_statistics(model, rows):
    """Return the gold and predicted positive fractions of `rows`, and `model`'s ROC AUC."""
    probabilities = model.predict_proba([text for text, _ in rows])[:, 1]
    is_positive = [label == "positive" for _, label in rows]
    return {
        "share that is positive": np.mean(is_positive),
        "share that emoticons alone call so": np.mean(probabilities > 0.5),
        "their area under the ROC curve": roc_auc_score(is_positive, probabilities),
    }


def benchmark_unsupervised(splits_by_dataset, directory):
    """Score the methods that need no labels, on the positive and negative development rows."""
    emoticon_rows = corpora.load_splits("sentiment140-100k")["train"]
    base_models = {
        "lexicon ratio": build_rule_classifier({"lexicons": ["mpqa"]}, default="negative")
    }
    for stride in (100, 10, 1):
        name = f"emoticons alone, {100_000 // stride:,}"
        base_models[name] = train_emoticon_model(emoticon_rows[::stride])
    largest_model = base_models["emoticons alone, 100,000"]

    cells = defaultdict(dict)
    for dataset in ("sts", "debate08", "hcr"):
        splits = splits_by_dataset[dataset]
        polar_rows = [(text, label) for text, label in splits["dev"] if label != "neutral"]
        models = base_models | train_adapted_models(splits, emoticon_rows, directory)
        for method, model in models.items():
            published_score = PUBLISHED_UNSUPERVISED_SCORES.get(method, {}).get(dataset)
            cells[method][dataset] = format_accuracy(model, polar_rows, published_score)
        for statistic, value in compute_transfer_statistics(largest_model, polar_rows).items():
            cells[statistic][dataset] = f"{100 * value:.1f}"
    rows = [{"method": method} | row for method, row in cells.items()]
    print_table("Without labels, two classes", rows)


def benchmark_supervised():
    """Vary C and the subtrees. The talk's code selects C on the development set that it reports."""
    rows = []
    for dataset, (c, dev_score, test_score) in PUBLISHED_SUPERVISED_RESULTS.items():
        published_cells = {"dev": str(dev_score), "test": str(test_score)}
        rows.append({"data set": dataset, "system": "the talk and its code"} | published_cells)
        systems = {
            "baldridge-2011": ("baldridge-2011", {}),
            f"with the talk's C of {c}": ("baldridge-2011", {"learner.c": c}),
            "baldridge-2011-subtrees": ("baldridge-2011-subtrees", {}),
        }
        for system, (recipe, settings) in systems.items():
            results = evaluate_recipe(dataset, recipe, settings)
            row = {"data set": dataset, "system": system}
            for split in ("dev", "test"):
                row[split] = f"{100 * results[split].scores['accuracy']:.1f}"
            rows.append(row)
    print_table("C and subtrees", rows)


def main():
    splits_by_dataset = {dataset: corpora.load_splits(dataset) for dataset in DATASETS}
    with tempfile.TemporaryDirectory() as directory:
        benchmark_rules(splits_by_dataset, directory)
        benchmark_cross_domain()
        benchmark_supervised()
        benchmark_unsupervised(splits_by_dataset, directory)


if __name__ == "__main__":
    main()
