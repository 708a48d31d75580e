"""End-to-end tests of each task shape, from a CSV file to predictions, ablations and reports."""

import random
import shlex
from pathlib import Path

import numpy as np
import pytest
import textmill
from support import (
    CUES,
    generate_reviews,
    generate_sentence,
    make_study_context,
    parse_csv,
    read_json,
    write_csv,
)
from textmill.calibration.quantifiers import Quantifier
from textmill.components.registry import find_component

SCALE = ["dreadful", "poor", "fair", "good", "superb"]
TAGS = ["billing", "delivery", "quality"]


def generate_tagged_text(generator):
    tags = [tag for tag in TAGS if generator.random() < 0.35]
    return generate_sentence(generator, *tags), tags


def generate_indicator_row(generator):
    text, tags = generate_tagged_text(generator)
    return {"text": text} | {tag: int(tag in tags) for tag in TAGS}


def generate_delimited_row(generator):
    text, tags = generate_tagged_text(generator)
    return {"text": text, "label": "; ".join(tags)}


def generate_ordinal_row(generator):
    level = generator.randrange(5)
    return {"text": generate_sentence(generator, SCALE[level]), "label": level - 2}


def generate_regression_row(generator):
    row = generate_ordinal_row(generator)
    return row | {"label": round(row["label"] + generator.gauss(0, 0.2), 3)}


def generate_span_row(generator):
    label, other_label = generator.sample(list(CUES), 2)
    term = generator.choice(CUES[label])
    text = generate_sentence(generator, term, generator.choice(CUES[other_label]))
    start = text.index(term)
    return {"text": text, "term": term, "from": start, "to": start + len(term), "label": label}


def generate_topic_row(generator):
    label, other_label = generator.sample(list(CUES), 2)
    topic = f"brand{generator.randrange(20)}"
    text = f"{generate_sentence(generator, CUES[other_label][0])} but {topic} {CUES[label][0]}"
    return {"text": text, "topic": topic, "label": label}


def train_fast_model(cli, rows, *options):
    cli("train", write_csv("t.csv", rows), *options, "--recipe", "fast", "--out", "m")


SPAN_SCOPE = "-S features.words.scope=span"
# The row generator, the CLI options, the measure, and its minimum, negated if lower is better.
SHAPES = {
    "flags": (generate_indicator_row, "", "jaccard", 0.9),
    "delimited": (generate_delimited_row, "-S task=multilabel", "jaccard", 0.9),
    "powerset": (generate_indicator_row, "-S 'learner={type: powerset, c: 1}'", "jaccard", 0.8),
    "ordinal": (generate_ordinal_row, "-S task=ordinal", "macro_mae", -0.1),
    "regression": (generate_regression_row, "", "mae", -0.4),
    "term": (generate_span_row, f"--term term {SPAN_SCOPE}", "macro_f1", 0.9),
    "any recipe": (generate_span_row, "--term term -S features.characters=false", "macro_f1", 0.9),
    "offsets": (generate_span_row, f"--start from --end to {SPAN_SCOPE}", "macro_f1", 0.9),
    "topic": (generate_topic_row, "--topic topic -S features.words.scope=after", "macro_f1", 0.9),
    "prevalences": (
        generate_topic_row,
        "--topic topic -S features.words.scope=clause -S measure=kld",
        "kld",
        -0.02,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_all_commands_support_each_task_shape(cli, shape):
    generate_row, options, measure, min_score = SHAPES[shape]
    sign, generator = np.sign(min_score), random.Random(0)
    train_path = write_csv("t.csv", [generate_row(generator) for _ in range(400)])
    arguments = [train_path, "--recipe", "fast", *shlex.split(options)]
    cli("train", *arguments, "--out", "m")
    assert sign * read_json("m/metrics.json")["test"][measure] > min_score
    assert measure in Path("m/report.html").read_text()

    write_csv("new.csv", [generate_row(generator) for _ in range(50)])
    cli("evaluate", "m", "new.csv", "--out", "scores.json")
    # Allow 50% more error on this smaller sample.
    perfect_score = 1 if min_score > 0 else 0
    min_sample_score = perfect_score - 1.5 * (perfect_score - min_score)
    assert sign * read_json("scores.json")["test"][measure] > min_sample_score
    assert len(parse_csv(cli("predict", "m", "new.csv").out)) == 50
    assert "score of" in cli("explain", "m", "--file", "new.csv").out

    cli("ablate", *arguments, "--out", "ablation.csv")
    assert len([row[measure] for row in parse_csv(Path("ablation.csv").read_text())]) == 5
    assert "Rows" in cli("audit", *arguments).out
    assert "unclear" in cli("compare", "m", "m", "--test", "new.csv").out


def test_ordinal_task_predicts_the_median():
    task = find_component("task", "ordinal").target(order=["low", "middle", "high"])
    task.fit_classes(["High", "low", "middle"])
    probabilities = np.array([[0.45, 0.15, 0.4]])
    predicted_labels = task.predict_labels(probabilities, {"median": True, "offsets": np.zeros(3)})
    assert task.decode_labels(predicted_labels) == ["middle"]


def test_ordinal_task_requires_an_order_for_non_numeric_labels():
    with pytest.raises(textmill.TextmillError, match="order: \\[low, high\\]"):
        find_component("task", "ordinal").target().fit_classes(["low", "high"])


def test_adjusted_count_corrects_for_known_error_rates():
    expected = [0.25, 0.75]
    rates = np.array([[0.8, 0.2], [0.3, 0.7]])
    observed = np.array([expected]) @ rates
    quantifier = Quantifier("adjusted", np.hstack([rates, rates]))
    actual = quantifier.estimate_prevalences(np.hstack([observed, observed]))[0]
    assert actual == pytest.approx(expected, abs=1e-3)


def test_quantify_reports_prevalences_per_group_with_intervals(cli):
    train_fast_model(cli, generate_reviews(900, noise=0.3))
    new_rows = [
        {"text": row["text"], "shop": "bad" if row["label"] == "negative" and index % 2 else "rest"}
        for index, row in enumerate(generate_reviews(3000, seed=2, noise=0.3))
    ]
    command = ["quantify", "m", write_csv("new.csv", new_rows), "--by", "shop"]
    prevalences = {}
    for method in ("count", "probabilistic_adjusted"):
        cli(*command, "--method", method, "--out", "s.csv")
        rows = parse_csv(Path("s.csv").read_text())
        result = next(row for row in rows if (row["topic"], row["class"]) == ("bad", "negative"))
        assert float(result["low"]) <= float(result["share"]) <= float(result["high"])
        prevalences[method] = float(result["share"])
    assert prevalences["count"] < 0.87
    assert prevalences["probabilistic_adjusted"] > 0.92
    lines = cli(*command, "--semeval").out.splitlines()
    assert [len(line.split("\t")) for line in lines] == [4, 4]


def test_semeval_output_of_a_multilabel_model(cli):
    generator = random.Random(0)
    train_fast_model(cli, [generate_indicator_row(generator) for _ in range(200)])
    write_csv("new.csv", [{"id": "7", "text": "billing\tquality"}])
    expected = "ID\tTweet\tbilling\tdelivery\tquality\n7\tbilling quality\t1\t0\t1\n"
    assert cli("predict", "m", "new.csv", "--semeval").out == expected


def test_semeval_output_of_a_topic_model(cli):
    rows = [row | {"topic": "x" + row["id"]} for row in generate_reviews(90)]
    train_fast_model(cli, rows, "--topic", "topic")
    write_csv("new.csv", [{"id": "7", "topic": "lamp", "text": "love it"}])
    assert cli("predict", "m", "new.csv", "--semeval").out == "7\tlamp\tpositive\n"


def test_each_aspect_has_a_separate_prediction(cli, model):
    Path("aspects.csv").write_text("drives,driving\nugly,styling\n")
    Path("new.txt").write_text("love how it drives, but it's ugly\nnothing here\n")
    rows = parse_csv(cli("predict", model, "new.txt", "--aspects", "aspects.csv").out)
    actual = [(row["id"], row["aspect"], row["prediction"]) for row in rows]
    assert actual == [("1", "driving", "positive"), ("1", "styling", "negative")]


@pytest.mark.extended
def test_named_entities_can_be_the_aspects(cli, model):
    pytest.importorskip("en_core_web_sm", reason="spaCy's English pipeline is not installed")
    Path("new.txt").write_text("I love Barack Obama, but Microsoft was awful on Tuesday.\n\nnone\n")
    rows = parse_csv(cli("predict", model, "new.txt", "--aspects", "entities").out)
    actual = [(row["aspect"], row["prediction"]) for row in rows]
    assert actual == [("Barack Obama", "positive"), ("Microsoft", "negative")]


def test_additional_data_sets_are_mapped_and_neither_evaluated_nor_leaked(train_csv):
    scale = {"positive": 2, "negative": -2, "neutral": 0}
    write_csv("five.csv", [row | {"label": scale[row["label"]]} for row in generate_reviews(300)])
    label_map = {"2": "positive", "-2": [], "0": ["positive", "negative"]}
    context = make_study_context(train_csv, labels={"also": {"five.csv": {"map": label_map}}})
    texts = context.dataset.corpus["text0"]
    assert len(texts) == 600
    assert context.dataset.corpus["label"][300:].tolist().count("negative") == 100
    test_texts = texts[context.dataset.test_sets["test"]]
    for split in context.get_splits():
        assert split.held_out.max() < 300 <= split.train.max()
        assert set(texts[split.train]).isdisjoint([*texts[split.held_out], *test_texts])
