"""Every input format gives the same rows, and invalid files give a line number and a cause."""

import csv
import gzip
import json
import tarfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import generate_reviews, ingest_corpus, read_text_columns, write_csv
from textmill import TextmillError
from textmill.core import decoding
from textmill.core.settings import merge_settings
from textmill.io.header_detection import _is_header

IDS = ["007", "2", "3", "4", "5", "6"]
TEXTS = [
    "Café, très bon; oui",
    'a "quoted" word in it',
    "null",
    "two\nlines of it",
    "NA",
    "costs 5 € – it’s dear",
]
LABELS = ["2.10", "2.1", "None", "2.10", "very good", "2.1"]
ROWS = [list(row) for row in zip(IDS, TEXTS, LABELS, strict=True)]
EXPANDING_ENTITIES = '<!ENTITY e0 "ha">' + "".join(
    f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(9)
)
HEADER = ["id", "text", "label"]


def read_columns(file, **dataset):
    corpus = ingest_corpus(merge_settings({"train": [str(file)]}, dataset))
    return corpus["id"].tolist(), corpus["text0"].tolist(), corpus["label"].tolist()


def write_delimited_file(name, rows, encoding="utf-8", **dialect):
    with open(name, "w", newline="", encoding=encoding) as stream:
        csv.writer(stream, **dialect).writerows(rows)
    return name


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "title": [["Export of tickets"], [], HEADER, *ROWS],
    "padded title": [["Export", "", ""], ["Date:", "today", ""], HEADER, *ROWS],
    "empty rows": [HEADER, *ROWS[:2], [], ["", "", ""], *ROWS[2:], []],
    "other case": [[" ID", "Text ", "LABEL"], *ROWS],
    "empty column": [[*row, ""] for row in (HEADER, *ROWS)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "delimiter"), [("t.csv", ","), ("t.csv", ";"), ("t.tsv", "\t"), ("t.csv", "\t")]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_csv_layouts_delimiters_and_encodings_are_detected(layout, name, delimiter, encoding):
    assert read_columns(
        write_delimited_file(name, LAYOUTS[layout], encoding, delimiter=delimiter)
    ) == (IDS, TEXTS, LABELS)


def test_every_format_gives_the_same_rows():
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    Path("t.jsonl").write_text(
        "\n".join(map(json.dumps, records)).replace('"2.10"', "2.10") + "\n\n"
    )
    Path("t.json").write_text(json.dumps(records, indent=1))
    Path("wrapped.json").write_text(json.dumps({"version": 1, "data": records}))
    Path("columns.json").write_text(json.dumps({"id": IDS, "text": TEXTS, "label": LABELS}))
    Path("t.csv.gz").write_bytes(
        gzip.compress(Path(write_delimited_file("t.csv", [HEADER, *ROWS])).read_bytes())
    )
    pl.DataFrame(records).write_parquet("t.parquet")
    workbook = openpyxl.Workbook()
    for row in [["Tickets"], [], HEADER, *ROWS]:
        workbook.active.append([int(cell) if cell == "2" else cell for cell in row])
    workbook.create_sheet("notes", 0).append(["ask first"])
    workbook.save("t.xlsx")
    for name in (
        "t.jsonl",
        "t.json",
        "wrapped.json",
        "columns.json",
        "t.csv.gz",
        "t.parquet",
        "t.xlsx",
    ):
        assert read_columns(name) == (IDS, TEXTS, LABELS), name


def test_fasttext_directories_sidecar_labels_and_xml_give_the_same_rows():
    expected = (["bad one", "good one"], ["neg", "pos"])
    Path("f.txt").write_text("__label__neg bad one\n__label__pos good one\n")
    Path("a.text").write_text("bad one\ngood one\n")
    Path("a.labels").write_text("neg\npos\n")
    for text, label in zip(*expected, strict=True):
        Path("all", label).mkdir(parents=True)
        Path("all", label, "1.txt").write_text(text)
    Path("all/neg/.DS_Store").write_text("ignored")
    with tarfile.open("all.tar.xz", "w:xz") as archive:
        archive.add("all")
    Path("i.xml").write_text(
        '<d><item label="neg"><content>bad one</content></item><item label="pos"><content>good '
        "one</content></item></d>"
    )
    for name in ("f.txt", "a.text", "all", "i.xml"):
        assert read_columns(name)[1:] == expected, name
    assert read_columns("all.tar.xz", reader={"inside": "all"})[1:] == expected
    Path("a.labels").write_text("neg\n")
    with pytest.raises(TextmillError, match="must line up"):
        read_columns("a.text")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "collection"])
def test_without_a_header_no_row_is_lost(name):
    rows = [[row["label"], row["text"]] for row in generate_reviews(12)]
    _, texts, labels = read_columns(
        write_delimited_file(name, rows, delimiter="," if name == "t.csv" else "\t")
    )
    assert [list(row) for row in zip(labels, texts, strict=True)] == rows


def test_delimiter_detection_ignores_delimiters_in_long_texts():
    text = "one;two|three\n" * 2000
    assert read_columns(
        write_delimited_file("t.csv", [["text", "label"], [text, "a"], [text, "b"]])
    )[1] == [text, text]


def test_csv_with_padding_code_fences_or_nul_characters_is_read():
    Path("t.csv").write_text('```csv\nlabel, text\na, "one, two\0"\nb, three\n```\n')
    assert read_columns("t.csv")[1] == ["one, two\0", "three"]
    Path("t.csv").write_text("label,text\na, one\nb,two\n")
    assert read_columns("t.csv")[1] == [" one", "two"]
    Path("t.csv").write_text("label,product\n" + "a,lamp\nb,desk\n" * 5)
    with pytest.raises(TextmillError, match="which column is the text"):
        read_columns("t.csv")


def test_unmatched_quotes_in_tsv_do_not_merge_rows():
    Path("t.tsv").write_text(
        'label\ttext\na\t"starts here\nb\tplain\na\tends here"\nb\t"Hi" she said\n'
    )
    assert read_columns("t.tsv")[1] == ['"starts here', "plain", 'ends here"', '"Hi" she said']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.tsv", "label\ttext\na\tone\nb\ttwo\tthree\na\tfour\n", "line 3: 3 cells"),
        ("t.csv", 'label,text\na,one\nb,"two\na,three\n', "line 3: a quote is not closed"),
        (
            "t.csv",
            "message,body,label\na,b,c\n",
            "(?s)which column is the text.*message: such as .a..*body.*Name it with --text",
        ),
        ("t.csv", "", "has no rows"),
        ("t.jsonl", '{"text": "a"}\n{"text": \n', "line [23]: not valid JSON"),
        ("t.json", "[" * 100_000, "nested deeper than the limit"),
        ("t.jsonl", '{"text":' + "[" * 200 + "]" * 200 + "}", "nested deeper than the limit"),
        ("t.tsv", "label\ttext\na\t" + "x" * 2_000_001, "line 2: a text is longer than the limit"),
        ("t.xlsx", "not a workbook", "not a readable workbook"),
        ("t.parquet", "not parquet", "not a readable Parquet file"),
        ("t.csv.gz", "not gzip", "not a whole gzip file"),
        ("t.xml", '<!DOCTYPE d [<!ENTITY a SYSTEM "t.xml">]><d>&a;</d>', "not readable XML"),
        ("t.xml", f"<!DOCTYPE d [{EXPANDING_ENTITIES}]><d>&e9;</d>", "not readable XML"),
    ],
    ids=lambda value: value[:30],
)
def test_error_gives_the_line_and_cause_of_an_invalid_file(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(TextmillError, match=message):
        read_columns(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_quoted_line_breaks_beyond_the_detection_sample_are_read(monkeypatch, encoding):
    monkeypatch.setattr(decoding, "_SAMPLE_BYTES", 1000)
    rows = [["text", "label"], *[["plain é", "a"]] * 5000, ["deep\r\nbreak é", "b"]]
    assert read_columns(write_delimited_file("t.csv", rows, encoding))[1] == [
        row[0] for row in rows[1:]
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.lists(
        st.text(st.sampled_from("ab é,;\"'\n\\#"), min_size=1).map(lambda text: f"x{text}"),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t"),
)
def test_any_texts_survive_a_round_trip(texts, delimiter):
    # The label is not in the texts' alphabet: a cell whose lines end in a known label is rejected
    # as an unmatched quote.
    rows = [["text", "label"], *([text, "z"] for text in texts)]
    path = write_delimited_file("t.csv", rows, delimiter=delimiter)
    assert read_text_columns(path)["text"] == texts


def test_ambiguous_date_formats_are_rejected():
    write_csv(
        "t.csv",
        [
            row | {"day": day}
            for row, day in zip(
                generate_reviews(3), ["01/02/2024", "02/01/2024", "03/03/2024"], strict=True
            )
        ],
    )
    with pytest.raises(TextmillError, match="could be %d/%m/%Y or %m/%d/%Y"):
        read_columns("t.csv", columns={"time": "day"})


def test_semeval_reader_decodes_escapes_and_word_spans():
    Path("t.tsv").write_text("1\t1\t2\tpositive\tOh\\u002c it\\u2019s good now\n")
    dataset = {
        "train": ["t.tsv"],
        "reader": {"type": "semeval", "columns": ["id", "first", "last", "label", "text"]},
    }
    corpus = ingest_corpus(dataset | {"columns": {"start": "start", "end": "end"}})
    assert corpus["text0"][0][corpus["start"][0] : corpus["end"][0]] == "it’s good"


def test_an_empty_cell_below_a_first_row_of_one_cell_is_not_json():
    assert not _is_header(["good lamp"], [["", "x"], ["bad lamp", "y"], ["nice box", "x"]], False)
