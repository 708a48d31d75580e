"""Arrow files, and directories of structured files."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CUES, generate_reviews, ingest_corpus, write_csv
from textmill import TextmillError
from textmill.core.errors import AmbiguousInputError

PAIRS = [(row["text"], row["label"]) for row in generate_reviews(30, noise=0)]
CLASSES = list(CUES)


def read_pairs(path, **reader):
    corpus = ingest_corpus({"train": [str(path)], "reader": reader})
    return sorted(zip(corpus["text0"], corpus["label"], strict=True))


def write_text(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def write_arrow(path, pairs, open_writer=pa.ipc.new_stream):
    """Write labels as indices into the class names in the metadata, with -1 for None."""
    features = {"label": {"names": CLASSES, "_type": "ClassLabel"}}
    labels = [-1 if label is None else CLASSES.index(label) for _, label in pairs]
    table = pa.table({"text": [text for text, _ in pairs], "label": labels})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open_writer(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def write_splits(pairs_by_split):
    write_text("d/dataset_dict.json", {"splits": list(pairs_by_split)})
    for split, pairs in pairs_by_split.items():
        write_text(f"d/{split}/state.json", {"_split": split})
        write_arrow(f"d/{split}/cache-0a1b.arrow", pairs)
        write_arrow(f"d/{split}/data-00000-of-00002.arrow", pairs[:3])
        write_arrow(f"d/{split}/data-00001-of-00002.arrow", pairs[3:])


@pytest.mark.parametrize("open_writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_streams_and_files_are_tables(open_writer):
    write_arrow("t.arrow", PAIRS, open_writer)
    assert read_pairs("t.arrow") == sorted(PAIRS)
    Path("t.arrow").write_bytes(Path("t.arrow").read_bytes()[:700])
    with pytest.raises(TextmillError, match="not a readable Arrow file"):
        read_pairs("t.arrow")


def test_a_directory_of_arrow_splits_assigns_rows_to_their_split():
    write_splits({"train": PAIRS[:18], "validation": PAIRS[18:24], "test": PAIRS[24:]})
    corpus = ingest_corpus("d")
    assert list(zip(corpus["text0"], corpus["label"], strict=True)) == PAIRS
    assert corpus["part"].tolist() == ["train"] * 18 + ["development"] * 6 + ["test"] * 6
    archive = shutil.make_archive("d", "zip", "d")
    with pytest.raises(AmbiguousInputError, match="for each split"):
        read_pairs(archive)
    assert read_pairs(archive, inside="test") == sorted(PAIRS[24:])


def test_an_unlabelled_split_is_not_used_as_a_test_set():
    write_splits({"train": PAIRS[:24], "test": [(text, None) for text, _ in PAIRS[24:]]})
    assert ingest_corpus("d")["part"].tolist() == ["train"] * 24


def test_a_partition_key_is_a_column():
    table = pa.table(dict(zip(("text", "label"), zip(*PAIRS, strict=True), strict=True)))
    pq.write_to_dataset(table, "d", partition_cols=["label"])
    assert read_pairs("d") == sorted(PAIRS)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("d/{label}/{index}.json", '{{"body": "{text}", "replies": [{{"n": 1}}, {{"n": 2}}]}}'),
        ("d/all/{index}.json", '{{"body": "{text}", "mood": "{label}"}}'),
        ("d/{index}.xml", "<review><body>{text}</body><mood>{label}</mood></review>"),
    ],
)
def test_many_structured_files_are_the_rows_of_one_table(path, content):
    for index, (text, label) in enumerate(PAIRS):
        write_text(path.format(label=label, index=index), content.format(text=text, label=label))
    assert read_pairs("d") == sorted(PAIRS)


def test_whole_files_reads_structured_files_as_texts():
    for index, (text, label) in enumerate(PAIRS):
        write_text(f"d/{label}/{index}.json", [text])
    expected = sorted((json.dumps([text]), label) for text, label in PAIRS)
    assert read_pairs("d", whole_files=True) == expected


def test_example_files_take_labels_from_their_names_and_other_files_are_ignored():
    for name in CLASSES:
        examples = [{"data": [{"text": text}]} for text, label in PAIRS if label == name]
        write_text(f"d/intents/{name}.json", {"name": name, "auto": True})
        write_text(f"d/intents/{name}_says_en.json", examples[:6])
        write_text(f"d/intents/{name}_says_de.json", examples[6:])
    for index in range(15):
        write_text(f"d/entities/e{index}.json", [{"value": "lamp", "synonyms": ["light"]}])
    assert read_pairs("d") == sorted(PAIRS)


def test_two_file_schemas_are_ambiguous_until_a_pattern_selects_one():
    for index, (text, label) in enumerate(PAIRS):
        write_text(f"d/reviews/{index}.json", {"body": text, "mood": label})
        write_text(f"d/notes/{index}.json", {"note": text[::-1], "author": "ab"[index % 2]})
    with pytest.raises(AmbiguousInputError, match="several kinds") as raised:
        read_pairs("d")
    assert list(raised.value.candidates) == ["notes/*.json", "reviews/*.json"]
    assert read_pairs("d", inside="reviews/*.json") == sorted(PAIRS)


def test_one_file_per_class_is_read_with_the_pattern_from_the_error():
    for name in CLASSES:
        texts = [text for text, label in PAIRS if label == name]
        write_text(f"lines/{name}.txt", "\n".join(f"{text} and so on, at length" for text in texts))
        Path("tables").mkdir(exist_ok=True)
        write_csv(f"tables/{name}.csv", [{"text": text} for text in texts])
    for directory, pattern in (("lines", "*.txt"), ("tables", "*.csv")):
        with pytest.raises(TextmillError) as raised:
            read_pairs(directory)
        assert f"--inside '{pattern}'" in str(raised.value)
        actual = read_pairs(directory, inside=pattern)
        assert [label for _, label in actual] == [label for _, label in sorted(PAIRS)]
