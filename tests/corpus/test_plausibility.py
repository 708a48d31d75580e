"""Header detection, ragged rows, label aliases, and the rejection of implausible input."""

import csv
import json
import shlex
from pathlib import Path

import polars as pl
import pytest
import textmill
from support import CUES, generate_reviews, ingest_corpus, make_run, parse_csv, write_csv
from textmill import TextmillError
from textmill.core.errors import AmbiguousInputError
from textmill.corpus import roles
from textmill.corpus.datasets import Columns
from textmill.corpus.frames import to_table
from textmill.corpus.label_spellings import find_aliases
from textmill.tasks.label_paths import find_parents
from textmill.training.graph import INGEST

PAIRS = [(row["text"], row["label"]) for row in generate_reviews(60, noise=0)]
TEXTS, LABELS = map(list, zip(*PAIRS, strict=True))
RAW_LABELS = {"reader": {"raw_labels": True}}


def write_rows(rows, name="t.csv", **dialect):
    with open(name, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, **dialect).writerows(rows)
    return name


def write_labels(labels, name="t.csv", column="label"):
    return write_rows([("text", column), *zip(TEXTS, labels, strict=True)], name)


def read_labels(file, **dataset):
    return ingest_corpus({"train": [str(file)], **dataset})["label"].tolist()


def build_decorated_labels(*templates):
    """Return LABELS with every other one in one of `templates`."""
    return [
        templates[index // 2 % len(templates)].format(label) if index % 2 else label
        for index, label in enumerate(LABELS)
    ]


@pytest.mark.parametrize(
    "template",
    ["{}.", '"{}"', "**{}**", "`{}`", "“{}”", "<b>{}</b>", "- {}", "Label: {}", "**Class:** _{}_."],
)
def test_decorated_labels_are_aliases_of_the_undecorated_one(template):
    assert find_aliases({template.format("late fee"): 9, "late fee": 1}) == {
        template.format("late fee"): "late fee"
    }


def test_labels_that_differ_by_more_than_decoration_are_not_merged():
    labels = ["C", "C++", "C#", "A", "A*", "A-", "*", "**", "***", "1", "-1", ".1", "2.1", "2.10"]
    labels += ["NET", ".NET", "Misc.", "ok", "ok!", "ok?", "Output is ok"]
    assert find_aliases(dict.fromkeys([*labels, "not ok", "Fees: Other", "Other"], 1)) == {}


def test_spellings_are_merged_and_printed_in_training_and_matched_in_evaluation(cli):
    file = write_labels(build_decorated_labels("{}.", "Label: {}"))
    stderr = cli("train", file, "--recipe", "fast", "--out", "m").err
    assert "Read 'Label: neutral', 'neutral.' as the label 'neutral'." in stderr
    model = textmill.load("m")
    assert model.classes_.tolist() == sorted(CUES)
    rows = generate_reviews(30, seed=1)
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
    assert model.evaluate(texts, [f'"{name}"' for name in labels]) == model.evaluate(texts, labels)


def test_spellings_are_merged_in_test_files_and_in_cells_of_several_labels():
    test_file = write_labels(build_decorated_labels("*{}*"), "test.csv")
    assert read_labels(write_labels(LABELS), tests={"test": [test_file]}) == LABELS * 2
    cells = ["a", "b.", "a, b", "Labels: b, c", "c, a.", "c"] * 10
    expected = [{"a"}, {"b"}, {"a", "b"}, {"b", "c"}, {"a", "c"}, {"c"}] * 10
    assert list(map(set, read_labels(write_labels(cells)))) == expected


def test_raw_labels_and_a_map_take_labels_as_written():
    labels = build_decorated_labels("{}.")
    assert read_labels(write_labels(labels), **RAW_LABELS) == labels
    corpus = make_run("t.csv", labels={"map": {"neutral.": "unsure"}}).get_output(INGEST).corpus
    assert set(corpus["label"]) == {*CUES, "unsure"}


def test_an_unknown_prefix_fails_with_a_setting_that_merges_it(cli):
    file = write_labels(build_decorated_labels("Stimmung: {}"))
    stderr = cli("train", file, "--out", "m", status=2).err
    setting = shlex.split(stderr.partition("To merge them: ")[2].splitlines()[0])
    cli("train", file, "--recipe", "fast", "--out", "m", *setting)
    assert textmill.load("m").classes_.tolist() == sorted(CUES)


@pytest.mark.parametrize("separator", ["|", " > ", "/", "::"])
def test_paths_are_single_classes_with_parents(separator):
    paths = [["Shop"], ["Shop", "Fees", "Late"], ["Shop", "Post"], ["App"], ["App", "Crash"]]
    labels = [separator.join(path) for path in paths] * 12
    ingested = make_run(write_labels(labels)).get_output(INGEST)
    assert (ingested.task.name, ingested.corpus["label"].tolist()) == ("single", labels)
    assert ingested.schema.parents == {
        f"shop{separator}fees{separator}late": f"Shop{separator}Fees",
        f"shop{separator}fees": "Shop",
        f"shop{separator}post": "Shop",
        f"app{separator}crash": "App",
    }


@pytest.mark.parametrize(
    "labels", [["a", "b", "c", "a|b", "a|c"], ["a|x", "b|x", "a|y", "b|y"], ["N/A", "I/O", "ok"]]
)
def test_sets_and_names_with_a_separator_are_not_paths(labels):
    assert find_parents(labels) == {}


def test_a_path_typed_into_a_sheet_is_one_class(cli):
    paths = ["Shop", "Shop|Fees", "Shop|Post", "App|Crash", ""]
    file = write_labels(paths * 12)
    cli("suggest", file, "--recipe", "fast", "--out", "sheet.csv")
    rows = [row | {"label": "Shop|Fees"} for row in parse_csv(Path("sheet.csv").read_text())]
    labels = ingest_corpus({"train": [file, str(write_csv("sheet.csv", rows))]})["label"].tolist()
    assert labels.count("Shop|Fees") == 12 + len(rows)


def test_a_header_is_detected_above_a_short_text():
    rows = [("Too slow", "negative"), *PAIRS]
    file = write_rows([("Export Review Comment Body", "Export Review Mood"), *rows])
    assert read_labels(file) == [label for _, label in rows]


def test_carriage_returns_end_rows_whose_cells_hold_line_feeds():
    rows = [(f"Dear shop,\n\n{text}\n\nThanks", label) for text, label in PAIRS]
    file = write_rows([("text", "label"), *rows], lineterminator="\r", quoting=csv.QUOTE_ALL)
    assert ingest_corpus(file).join_texts() == [text for text, _ in rows]


def test_an_ambiguous_first_row_requires_the_header_option():
    file = write_rows([("What did you think of the shop today?", "Mood"), *PAIRS])
    with pytest.raises(TextmillError, match="line 1: .*'Mood'.*--header.*--no-header"):
        read_labels(file)
    assert read_labels(file, reader={"header": True}) == LABELS
    assert read_labels(file, reader={"header": False}) == ["Mood", *LABELS]


def test_a_repeated_header_is_skipped_and_a_different_one_is_refused():
    assert read_labels(write_rows([("Said", "Mood"), *PAIRS, ("\ufeffSaid", "Mood")])) == LABELS
    with pytest.raises(TextmillError, match="line 62: .* a second header"):
        read_labels(write_rows([("text", "label"), *PAIRS, ("Category", "Message"), *PAIRS]))


LABEL_SETS = [["fee"], ["late", "fee"], ["torn"], ["fee", "torn", "late"], ["late"]] * 12
RAGGED_ROWS = [[text, *names] for text, names in zip(TEXTS, LABEL_SETS, strict=True)]


@pytest.mark.parametrize("header", [[], [["text", "labels"]], [["Export of March"]]])
@pytest.mark.parametrize("width", [0, 4])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_rows_may_end_in_any_number_of_labels(header, width, delimiter):
    rows = [row + [""] * (width - len(row)) for row in header + RAGGED_ROWS]
    assert read_labels(write_rows(rows, delimiter=delimiter)) == list(map(tuple, LABEL_SETS))


def test_a_late_row_may_have_more_labels_but_no_unquoted_delimiter():
    rows = [*RAGGED_ROWS * 4, ["some last text", "a", "b", "c", "d"]]
    assert read_labels(write_rows(rows))[-1] == ("a", "b", "c", "d")
    rows[-1][1] = "and the rest of that long text"
    with pytest.raises(TextmillError, match="line 241: 5 cells"):
        read_labels(write_rows(rows))


def test_numbered_label_columns_are_ambiguous_and_can_be_combined():
    file = write_rows([["text", "tag1", "tag2", "tag3"], *RAGGED_ROWS])
    with pytest.raises(AmbiguousInputError, match="repeat --label") as raised:
        read_labels(file)
    columns = {"label": list(raised.value.candidates)}
    assert read_labels(file, columns=columns) == list(map(tuple, LABEL_SETS))


@pytest.mark.parametrize("template", ["__label__{1},{0}\n", "{0};__label__{1}\n"])
def test_a_fasttext_label_needs_a_space(template):
    Path("t.txt").write_text("".join(template.format(*pair) for pair in PAIRS))
    with pytest.raises(TextmillError, match="line 1: a space is missing"):
        read_labels("t.txt")
    delimiter = "," if "," in template else ";"
    actual = read_labels("t.txt", reader={"delimiter": delimiter})
    assert actual == [f"__label__{label}" for label in LABELS]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([*LABELS[:-1], '{"category": "neu'], "line 61 has the label .* looks like JSON"),
        ([f"{label}, because it says {text}" for text, label in PAIRS], "60 sentences"),
    ],
)
def test_json_fragments_and_sentences_are_rejected_as_labels(labels, message):
    with pytest.raises(TextmillError, match=message):
        read_labels(write_labels(labels))
    assert read_labels("t.csv", **RAW_LABELS) == labels


def test_workflow_states_are_the_label_only_if_named():
    states = ["pending", "completed"] * 30
    with pytest.raises(AmbiguousInputError, match="'status' looks like metadata"):
        read_labels(write_labels(states, column="status"))
    assert read_labels("t.csv", columns={"label": ["status"]}) == states


def test_split_directories_are_rejected_as_classes():
    for index, text in enumerate(TEXTS[:6]):
        path = Path("d", ["train", "test"][index % 2], f"{index}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with pytest.raises(TextmillError, match="test, train, which name splits"):
        read_labels("d")


def test_few_rows_from_a_large_document_require_the_inside_option():
    rows = [{"text": text, "label": label} for text, label in PAIRS[:6]]
    Path("t.json").write_text(json.dumps({"preview": rows, "blob": " ".join(TEXTS * 10)}))
    with pytest.raises(TextmillError, match="gives only 6 row.*--inside"):
        read_labels("t.json")
    assert read_labels("t.json", reader={"inside": "preview"}) == LABELS[:6]


def test_detection_compares_a_linear_number_of_text_columns(monkeypatch):
    comparisons = []
    monkeypatch.setattr(roles, "_is_part_of", lambda *columns: comparisons.append(columns))
    columns = {f"answer {n}": [f"{text} {n}" for text in TEXTS[:5]] for n in range(200)}
    with pytest.raises(AmbiguousInputError, match="which column is the text"):
        roles.find_roles(to_table(columns), Columns(), False)
    assert len(comparisons) <= 5 * len(columns)


def test_token_lists_and_lazy_frames_give_the_model_of_the_plain_texts():
    model = textmill.Classifier("fast").fit(TEXTS, LABELS)
    expected = model.predict_proba(TEXTS)
    token_lists = [text.split() for text in TEXTS]
    for inputs in (token_lists, pl.Series(token_lists), pl.LazyFrame({"body": TEXTS})):
        assert (model.predict_proba(inputs) == expected).all()
    assert (model.predict_proba(token_lists[:1]) == expected[:1]).all()
    refitted = textmill.Classifier("fast").fit(token_lists, pl.LazyFrame({"y": LABELS}))
    assert (refitted.predict_proba(TEXTS) == expected).all()
    with pytest.raises(TextmillError, match="has 2 items and row 2 has 1"):
        model.predict([[1, 2], [3]])
