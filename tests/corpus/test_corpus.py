"""The Corpus table, and batched reading into it."""

import json
import pickle
from functools import partialmethod
from pathlib import Path

import numpy as np
import textmill
from support import generate_reviews, ingest_corpus, make_run, write_csv
from textmill.corpus import reading
from textmill.corpus.corpus import Corpus
from textmill.training.graph import INGEST


def test_slicing_concatenation_and_pickling_preserve_columns():
    def hash_texts(texts):
        return Corpus.from_columns({"text0": texts}).hash_column("text0")

    columns = {
        "text0": ["é", "", "a\0b"],
        "label": [("a|b", "c"), (), None],
        "scored": np.array([True, False, True]),
        "time": np.array([1.5, np.nan, 3]),
    }
    corpus = Corpus.from_columns(columns)
    head, tail = corpus.take(slice(1)), corpus.take(slice(1, 3))
    actual = Corpus.from_batches([head, pickle.loads(pickle.dumps(tail))])
    for name, expected in columns.items():
        np.testing.assert_equal(actual[name].tolist(), list(expected))
    assert tail.hash_column("text0") == hash_texts(["", "a\0b"])
    assert corpus.hash_column("text0") != hash_texts(["", "é", "a\0b"])


def test_batch_size_does_not_change_the_corpus(monkeypatch):
    rows = sorted(generate_reviews(600), key=lambda row: row["label"])
    records = [
        {"said": row["text"], "mood": row["label"], "day": 2000 + index}
        for index, row in enumerate(rows)
    ]
    for index, record in enumerate(records[500:]):
        record["price"] = "1,5" if index == 99 else "1,234"
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    dataset = {
        "train": ["t.jsonl"],
        "columns": {"time": "day", "features": ["price"]},
        "labels": {"neutral": []},
    }
    expected = make_run("", dataset=dataset).get_output(INGEST)
    constructor = partialmethod(reading.DataSetReader.__init__, batch_characters=500)
    monkeypatch.setattr(reading.DataSetReader, "__init__", constructor)
    actual = make_run("", dataset=dataset).get_output(INGEST)
    assert len(list(actual.batches())) > 50 and actual.notes == expected.notes
    np.testing.assert_equal(actual.corpus.table.to_pydict(), expected.corpus.table.to_pydict())
    assert expected.corpus["number:price"][-2:].tolist() == [1.234, 1.5]
    assert "Left out 200 rows whose label is mapped to nothing." in expected.notes


def test_separators_inside_a_list_item_do_not_split_the_label(cli):
    label_sets = [["Food, Drink"], ["a|b", "Food, Drink"], ["x;y"]]
    records = [
        {"text": row["text"], "labels": label_sets[index % 3]}
        for index, row in enumerate(generate_reviews(90, noise=0))
    ]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert ingest_corpus("t.jsonl").table["label"].to_pylist()[:3] == label_sets
    cli("train", "t.jsonl", "--recipe", "fast", "--out", "m")
    fitted = textmill.Classifier("fast").fit(
        [record["text"] for record in records], [record["labels"] for record in records]
    )
    for model in (textmill.load("m"), fitted):
        assert model.classes_.tolist() == ["Food, Drink", "a|b", "x;y"]
        assert model.predict(["hate awful"])[0] == ["Food, Drink", "a|b"]


def test_labels_joined_in_a_cell_become_lists():
    write_csv(
        "t.csv",
        [{"text": "a", "label": "x|y"}, {"text": "b", "label": "x"}, {"text": "c", "label": ""}],
    )
    assert ingest_corpus("t.csv").table["label"].to_pylist() == [["x", "y"], ["x"], []]
