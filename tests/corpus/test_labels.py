"""Parsing of label cells, and detection of the task from them."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import textmill
from scipy import sparse
from support import ingest_corpus, make_run, write_csv
from textmill.training.graph import DIVIDE

NAMES = ["fee", "late", "torn"]
LABEL_SETS = [["fee"], ["late"], ["torn"], ["fee", "late"], ["late", "torn"], ["torn", "fee"]] * 5
TEXTS = [f"{' and '.join(names)} in case {n}" for n, names in enumerate(LABEL_SETS)]


def encode_cells(cells, column="label", **settings):
    """Return the task and the encoded targets for a file whose label column holds `cells`."""
    write_csv("t.csv", [{"text": f"some text {n}", column: cell} for n, cell in enumerate(cells)])
    dataset = make_run("t.csv", **settings).get_output(DIVIDE)
    return dataset.encoded_labels.task, dataset.encoded_labels.targets


def decode_label_sets(task, targets):
    return [set(names) for names in task.decode_labels(targets)]


@pytest.mark.parametrize(
    "format_labels",
    [
        str,
        json.dumps,
        lambda names: str(np.array(names)),
        lambda names: str(set(names)),
        *(separator.join for separator in ("|", ";", ",", ", ", "#", "/", " + ", " ")),
        lambda names: json.dumps({name: float(name in names) for name in NAMES}),
        lambda names: str({name: name in names for name in NAMES}),
        lambda names: json.dumps({"choices": names}) if len(names) > 1 else names[0],
        lambda names: json.dumps([{"name": name, "id": 7} for name in names]),
    ],
)
def test_every_label_set_format_gives_the_same_sets(format_labels):
    actual = decode_label_sets(*encode_cells(map(format_labels, LABEL_SETS)))
    assert actual == list(map(set, LABEL_SETS))


@pytest.mark.parametrize("format_labels", [str, lambda vector: str(np.array(vector, float))])
def test_indicator_vectors_use_indices_as_class_names(format_labels):
    vectors = [[int(name in names) for name in NAMES] for names in LABEL_SETS]
    task, targets = encode_cells(map(format_labels, vectors))
    assert task.classes == ["0", "1", "2"] and (targets == vectors).all()


@pytest.mark.parametrize(
    "classes",
    [
        ["Food, Drink", "Travel", "Rent"],
        ["Sport/Golf", "Sport/Chess", "Art/Film", "Sport"],
        ["good", "very good", "bad", "very bad"],
        ["C#", "F#", "C", "C++"],
        ["1", "1,5", "2", "2,5", "5"],
        ["[Bug]", "[Idea]"],
    ],
)
def test_a_single_label_containing_a_separator_is_not_split(classes):
    task, _ = encode_cells(classes * 5)
    assert (task.shape, task.classes) == ("single", sorted(classes))


@pytest.mark.parametrize("separator", ["#", ", "])
def test_a_class_name_with_a_comma_is_not_split_in_a_label_set(separator):
    label_sets = [
        ["Food, Drink" if name == "torn" else name for name in names] for names in LABEL_SETS
    ]
    assert decode_label_sets(*encode_cells(map(separator.join, label_sets))) == list(
        map(set, label_sets)
    )


def test_scores_that_sum_to_one_give_a_single_label_task():
    task, targets = encode_cells(
        ['{"a": 0.4, "b": 0.35, "c": 0.25}', '{"a": 0.0, "b": 1.0, "c": 0.0}'] * 3
    )
    assert (task.shape, task.decode_labels(targets[:2])) == ("single", ["a", "b"])


@pytest.mark.parametrize(
    ("cells", "column", "expected"),
    [
        ([f"{n * 977 + 600:,}" for n in range(40)], "y", "regression"),
        ([50 + n % 300 * 5 for n in range(2000)], "price", "regression"),
        ([n * 37 % 1009 + 40 for n in range(200)], "y", "regression"),
        ([round(n % 8 / 7, 6) for n in range(80)], "y", "regression"),
        ([f"{1 + n % 41 / 10:.1f}".replace(".", ",") for n in range(400)], "y", "regression"),
        ([f"{101 + n % 300}.{n % 3 + 1}" for n in range(1500)], "y", "single"),
        ([541_000 + n % 90 * 11 for n in range(900)], "y", "single"),
        ([n % 77 for n in range(100)], "y", "single"),
        ([n % 5 + 1 for n in range(100)], "score", "single"),
    ],
)
def test_quantities_give_regression_and_numeric_codes_give_classification(cells, column, expected):
    assert encode_cells(cells, column)[0].shape == expected


def test_ambiguous_numeric_labels_raise():
    with pytest.raises(textmill.TextmillError, match="task=regression.*task=single"):
        encode_cells([(n % 90) ** 2 + 5 for n in range(900)], "y")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2,548", "600"], [2548, 600]),
        (["2,548", "0,125"], [2.548, 0.125]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["$1,200", "\u22123.5"], [1200, -3.5]),
    ],
)
def test_labels_features_and_lexicons_parse_numbers_identically(cells, expected):
    _, targets = encode_cells(cells * 2, task="regression")
    assert targets[:2].tolist() == expected

    write_csv("t.csv", [{"text": "a b", "label": n, "x": cell} for n, cell in enumerate(cells)])
    corpus = ingest_corpus({"train": ["t.csv"], "columns": {"features": ["x"]}})
    assert corpus["number:x"].tolist() == expected

    Path("l.tsv").write_text(f"up\t{cells[0]}\ndown\t{cells[1]}\n", "utf-8")
    lexicon = textmill.load_lexicon("l.tsv")
    assert [lexicon.sum_scores([word]) for word in ("up", "down")] == pytest.approx(expected)


def test_a_label_map_applies_to_set_members_and_rejects_unknown_keys():
    cells = [";".join(names) for names in LABEL_SETS]
    assert encode_cells(cells, labels={"map": {"fee": "cost", "torn": []}})[0].classes == [
        "cost",
        "late",
    ]
    with pytest.raises(textmill.TextmillError, match="labels.map: unknown label 'fees'"):
        encode_cells(cells, labels={"map": {"fees": "cost"}})


def test_class_names_are_read_from_parquet_metadata(cli):
    features = {"label": {"names": NAMES, "_type": "ClassLabel"}}
    table = pa.table(
        {"text": TEXTS, "label": [NAMES.index(names[0]) for names in LABEL_SETS[:-1]] + [-1]}
    )
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), "t.parquet")
    assert ingest_corpus("t.parquet")["label"].tolist() == [
        names[0] for names in LABEL_SETS[:-1]
    ] + [None]


def test_fit_accepts_a_sparse_indicator_matrix():
    label_indicator = np.array([[name in names for name in NAMES] for names in LABEL_SETS])
    model = textmill.Classifier("fast").fit(TEXTS, sparse.csr_matrix(label_indicator.astype(int)))
    assert (model.predict(TEXTS) == label_indicator).all()
