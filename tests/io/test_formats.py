"""Exports, archives, workbooks and encodings give the same rows as a plain CSV file."""

import bz2
import gzip
import json
import lzma
import shutil
import tracemalloc
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from support import CUES, generate_reviews, ingest_corpus, parse_csv
from textmill import TextmillError
from textmill.core.errors import AmbiguousInputError

ROWS = generate_reviews(30)
TEXTS, LABELS = [row["text"] for row in ROWS], [row["label"] for row in ROWS]
PAIRS = list(zip(TEXTS, LABELS, strict=True))
CSV = "text,label\n" + "".join(f"{text},{label}\n" for text, label in PAIRS)


def read_pairs(file, columns=None, **reader):
    corpus = ingest_corpus({"train": [str(file)], "reader": reader, "columns": columns or {}})
    return list(zip(corpus["text0"], corpus["label"], strict=True))


def write_input(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def write_json_lines(records):
    return write_input("t.jsonl", "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table", "values"])
def test_every_pandas_json_orientation_is_read(orient):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_json("t.json", orient=orient)
    assert read_pairs("t.json") == PAIRS


def test_json_is_read_by_split_class_intent_and_dotted_path():
    by_class = {name: [text for text, label in PAIRS if label == name] for name in CUES}
    for document in (
        {"train": PAIRS[:20], "dev": PAIRS[20:]},
        by_class,
        {"intents": [{"tag": name, "patterns": texts} for name, texts in by_class.items()]},
        [{"post": {"body": text, "views": 3}, "meta": {"mood": label}} for text, label in PAIRS],
        [[text, {"cats": {name: int(name == label) for name in CUES}}] for text, label in PAIRS],
    ):
        assert sorted(read_pairs(write_input("t.json", json.dumps(document)))) == sorted(PAIRS)
    rasa = "".join(
        f"- intent: {name}\n  examples: |\n    - " + "\n    - ".join(texts) + "\n"
        for name, texts in by_class.items()
    )
    assert sorted(read_pairs(write_input("t.yml", f'version: "3.1"\nnlu:\n{rasa}'))) == sorted(
        PAIRS
    )
    nested = write_json_lines(
        {"a": {"b": [{"c": text}]}, "d": "other words here", "label": label}
        for text, label in PAIRS
    )
    assert read_pairs(nested, {"text": ["a.b.0.c"]}) == PAIRS
    with pytest.raises(AmbiguousInputError, match="--inside"):
        read_pairs(write_input("t.json", json.dumps({"old": ROWS, "new": ROWS})))
    assert read_pairs("t.json", inside="new") == PAIRS


def test_label_studio_export_gives_completed_annotations():
    def make_task(text, label, is_cancelled=False):
        result = [{"from_name": "mood", "type": "choices", "value": {"choices": [label]}}]
        annotations = [{"result": result, "was_cancelled": is_cancelled}] if label else []
        return {
            "annotations": annotations,
            "data": {"body": text, "page": 3},
            "total_annotations": len(annotations),
        }

    tasks = [make_task(*pair) for pair in PAIRS]
    tasks += [make_task("not yet seen", None), make_task("passed over", "neutral", True)]
    assert read_pairs(write_input("t.json", json.dumps(tasks, indent=1))) == PAIRS


def test_prodigy_export_gives_only_accepted_rows():
    answers = ["accept", "reject", "accept", "ignore", "accept"] * 6
    rows = [
        {"text": text, "label": label, "answer": answer}
        for (text, label), answer in zip(PAIRS, answers, strict=True)
    ]
    expected = [(row["text"], row["label"]) for row in rows if row["answer"] == "accept"]
    path = write_json_lines(rows)
    assert read_pairs(path) == read_pairs(path, {"label": ["label"]}) == expected

    choice_rows = [
        {"text": row["text"], "accept": [row["label"]], "answer": row["answer"]} for row in rows
    ]
    assert read_pairs(write_json_lines(choice_rows)) == expected

    expected_answers = [(row["text"], row["answer"]) for row in rows if row["answer"] != "ignore"]
    assert read_pairs(write_json_lines(row | {"label": "ONLY"} for row in rows)) == expected_answers


@pytest.mark.parametrize(
    "import_id_row", ['"{""ImportId"":""a""}",' * 3 + '"{""ImportId"":""b""}"\n', ""]
)
def test_extra_header_rows_of_a_survey_are_skipped(import_id_row):
    header = "StartDate,ResponseId,Q3,Q4\nStart Date,Response ID,What do you think of it?,Mood\n"
    body = "".join(
        f"2025-02-01,R_{index}x,{text},{label}\n" for index, (text, label) in enumerate(PAIRS)
    )
    assert read_pairs(write_input("t.csv", header + import_id_row + body)) == PAIRS


def test_repeated_header_is_skipped():
    assert read_pairs(write_input("twice.csv", CSV + CSV)) == PAIRS * 2


def test_value_in_an_unnamed_column_is_ignored():
    lines = [f"{label},{text},,\n" for text, label in PAIRS[:-1]]
    lines.append(f"{LABELS[-1]},{TEXTS[-1]},more,\n")
    assert read_pairs(write_input("t.csv", "kind,said,,\n" + "".join(lines))) == PAIRS


def test_single_quotes_are_detected():
    content = "".join(
        f"{label};'{text}; so'\n" if index % 3 else f'{label};"{text}" it\n'
        for index, (text, label) in enumerate(PAIRS)
    )
    expected = [(f'"{TEXTS[0]}" it', LABELS[0]), (f"{TEXTS[1]}; so", LABELS[1])]
    assert read_pairs(write_input("t.csv", content))[:2] == expected


def test_carriage_return_ends_lines_only_in_a_file_without_line_feeds():
    assert read_pairs(write_input("mac.csv", CSV.replace("\n", "\r"))) == PAIRS
    index = next(index for index, text in enumerate(TEXTS) if "the " in text)
    expected = list(PAIRS)
    expected[index] = (TEXTS[index].replace("the ", "the\r", 1), LABELS[index])
    assert read_pairs(write_input("return.csv", CSV.replace("the ", "the\r", 1))) == expected


def test_arff_quotes_and_escapes_are_decoded():
    content = "@relation r\n@attribute 'a text' string\n@attribute kind {a,b}\n@data\n"
    content += "".join(f"'{text}\\'s, too',{label}\n" for text, label in PAIRS)
    expected = [(f"{text}'s, too", label) for text, label in PAIRS]
    assert read_pairs(write_input("t.arff", content)) == expected


def test_label_first_reader_is_suggested_and_reads_the_file():
    write_input("t.label", "".join(f"{label} {text}\n" for text, label in PAIRS))
    with pytest.raises(TextmillError, match="one text a line.*--reader label_first"):
        read_pairs("t.label")
    assert read_pairs("t.label", type="label_first") == PAIRS


@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize(("opening_row", "closing_row"), [(0, 4), (9, 10), (12, 29)])
def test_unmatched_quotes_in_csv_do_not_merge_rows(label_first, opening_row, closing_row):
    texts = list(TEXTS)
    texts[opening_row] = '"' + texts[opening_row]
    texts[closing_row] += '"'
    rows = [("text", "label"), *zip(texts, LABELS, strict=True)]
    write_input("t.csv", "".join(",".join(row[:: -1 if label_first else 1]) + "\n" for row in rows))
    with pytest.raises(TextmillError, match=f"line {opening_row + 2}: a quote opens"):
        read_pairs("t.csv")
    assert read_pairs("t.csv", quote="none") == rows[1:]


def test_a_bare_carriage_return_ends_no_line(cli, model):
    assert (
        len(parse_csv(cli("predict", model, write_input("n.txt", "one\ntw\ro\nthree\n")).out)) == 3
    )


@pytest.mark.parametrize("archive_format", ["zip", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("prefix", ["", "top/"])
def test_archives_are_read_with_or_without_a_top_level_directory(archive_format, prefix):
    write_input(f"table/{prefix}t.csv", CSV)
    for number, (text, label) in enumerate(PAIRS):
        write_input(f"classes/{prefix}{label}/{number}.txt", text)
    for name in ("table", "classes"):
        write_input(f"{name}/{prefix}README.md", "About these files")
        assert sorted(read_pairs(shutil.make_archive(name, archive_format, name))) == sorted(PAIRS)
    write_input(f"table/{prefix}more.csv", "text,label\n")
    with pytest.raises(AmbiguousInputError, match="several tables"):
        read_pairs(archive := shutil.make_archive("table", archive_format, "table"))
    assert read_pairs(archive, inside="t.csv") == PAIRS


def test_split_directories_are_ambiguous_and_unsup_is_unlabelled():
    for name in ("train/a/1.txt", "train/b/1.txt", "train/unsup/1.txt", "test/a/1.txt"):
        write_input(f"d/{name}", name)
    with pytest.raises(AmbiguousInputError, match="a directory for each split"):
        read_pairs("d")
    assert [label for _, label in read_pairs("d", inside="train")] == ["a", "b", None]


@pytest.mark.parametrize(
    ("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)]
)
def test_compressed_xml_is_read(suffix, compress):
    xml = (
        "<all>"
        + "".join(f'<post mood="{label}"><body>{text}</body></post>' for text, label in PAIRS)
        + "</all>"
    )
    assert read_pairs(write_input(f"t.xml.{suffix}", compress(xml.encode()))) == PAIRS


def test_workbook_fills_merged_cells_and_skips_hidden_sheets_and_outlier_cells():
    pairs = sorted(PAIRS, key=lambda pair: pair[1])
    workbook = openpyxl.Workbook()
    sheet, hidden = workbook.active, workbook.create_sheet("old")
    for row in [("text", "label"), *pairs]:
        sheet.append(row)
        hidden.append(("text", "label"))
    hidden.sheet_state = "hidden"
    for first in (2, 12, 22):
        sheet.merge_cells(f"B{first}:B{first + 9}")
    workbook.save("dense.xlsx")
    sheet["XFD1048576"] = "outlier"
    workbook.save("sparse.xlsx")
    assert read_pairs("dense.xlsx") == read_pairs("sparse.xlsx") == pairs


CHINESE = [
    "这个水壶很好用，我很满意",
    "包裹丢了，我要退款",
    "电池一天就坏了",
    "送货很快，价格也便宜",
]
RUSSIAN = [
    "Отличный чайник, всем советую",
    "Посылка так и не пришла",
    "Сломался через день",
    "Быстрая доставка",
]


@pytest.mark.parametrize(
    ("encoding", "texts"), [("gbk", CHINESE), ("cp1251", RUSSIAN), ("koi8-r", RUSSIAN)]
)
def test_legacy_encodings_are_detected_and_previewed(cli, encoding, texts):
    pairs = list(zip(texts, "abba", strict=True))
    write_input(
        "t.tsv",
        "".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *pairs]).encode(
            encoding
        ),
    )
    for number, (text, label) in enumerate(pairs):
        write_input(f"d/{label}/{number}.txt", text.encode(encoding))
    for name in ("t.tsv", "d"):
        assert (
            sorted(read_pairs(name)) == sorted(read_pairs(name, encoding=encoding)) == sorted(pairs)
        )
        assert texts[0] in cli("train", name, "--recipe", "fast", "--out", "m").err
        assert read_pairs(name, encoding="latin-1")[0][0] == texts[0].encode(encoding).decode(
            "latin-1"
        )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "t.csv",
            CSV.replace(" ", " é ").encode().replace(b",neutral", b"\xc3,neutral", 1),
            "line 4: the file is UTF-8",
        ),
        ("t.csv", b"%PDF-1.4\n\x00\xff", "looks like application/pdf"),
        ("t.zip", b"PK\x03\x04 cut short", "not a readable archive"),
    ],
    ids=range(3),
)
def test_error_states_why_a_file_is_unreadable(name, content, message):
    with pytest.raises(TextmillError, match=message):
        read_pairs(write_input(name, content))


@pytest.mark.parametrize(
    "start", ["t.csv:text\n", "t.txt:", 't.json:[{"text": "', 't.jsonl:{"text": "', "t.xml:<item>"]
)
def test_oversized_line_is_rejected_in_bounded_memory(start):
    name, _, opening = start.partition(":")
    write_input(f"{name}.gz", gzip.compress(opening.encode()) + gzip.compress(b"a" * 10**7) * 100)
    tracemalloc.start()
    try:
        with pytest.raises(TextmillError, match="longer than the limit"):
            read_pairs(f"{name}.gz")
        assert tracemalloc.get_traced_memory()[1] < 400e6
    finally:
        tracemalloc.stop()
