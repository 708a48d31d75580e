"""A row with a generated id is referenced by its location in the file."""

import json
from pathlib import Path

from support import ingest_corpus
from textmill.corpus.locations import format_row_references

CSV = 'text,label\nfirst text,a\n\n"second\ntext",b\nthird text,a\n'


def test_generated_ids_count_rows_and_references_name_lines():
    Path("t.csv").write_text(CSV)
    corpus = ingest_corpus("t.csv")
    assert corpus["id"].tolist() == ["1", "2", "3"]
    assert format_row_references(corpus) == ["line 2", "line 4", "line 6"]


def test_references_name_the_file_among_several_and_keep_ids_from_a_file():
    Path("t.csv").write_text(CSV)
    Path("t.json").write_text(json.dumps([{"text": "fourth text", "label": "b"}], indent=1))
    Path("ids.csv").write_text("id,text,label\nk7,fifth text,a\n")
    corpus = ingest_corpus({"train": ["t.csv", "t.json", "ids.csv"], "columns": {}})
    assert format_row_references(corpus)[2:] == ["t.csv, line 6", "t.json, row 1", "k7"]
