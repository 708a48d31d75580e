"""No output overwrites an input, and copied cells keep their exact values."""

import json
import os
import shutil
import time
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import generate_reviews, parse_csv, write_csv
from textmill.inference.persistence import Model

FAST = ["--recipe", "fast"]


@pytest.mark.parametrize(
    "command",
    [
        ["evaluate", "model", "train.csv"],
        ["audit", "train.csv", *FAST],
        ["audit", "train.csv", "--model", "model"],
        ["quantify", "model", "train.csv"],
        ["ablate", "train.csv", *FAST],
        ["ablate", "other.csv", "--test", "train.csv"],
        ["ablate", "other.csv", "-S", "features.lexicon.source=train.csv"],
        ["lexicon", "train.csv"],
        ["lexicon", "other.csv", "--seeds", "train.csv"],
        ["compare", "model", "train.csv", "--test", "other.csv"],
        ["compare", "fast", "default", "--train", "train.csv"],
        ["predict", "model", "other.csv", "--aspects", "train.csv"],
    ],
    ids=" ".join,
)
def test_no_output_replaces_an_input(cli, model, train_csv, command):
    expected = train_csv.read_bytes()
    shutil.copy(train_csv, "other.csv")
    Path("link.csv").symlink_to(train_csv)
    for output_path in ("./train.csv", "link.csv"):
        assert "is an input" in cli(*command, "--out", output_path, status=2).err
    assert train_csv.read_bytes() == expected


def test_no_sidecar_or_file_in_an_output_directory_replaces_an_input(cli, model, train_csv):
    Path("x.npz.json").write_text(json.dumps(generate_reviews(30)))
    Path("out").mkdir()
    shutil.copy(train_csv, "out/ablation.csv")
    for command in (
        ["export", "x.npz.json", "--out", "x.npz"],
        ["ablate", "out/ablation.csv", "--out", "out"],
        ["train", "model/predictions/test.csv", "--out", "model"],
        ["predict", "model", train_csv, "--semeval", "--out", "model/model.textmill"],
    ):
        assert "is an input" in cli(*command, status=2).err


@pytest.mark.parametrize(
    "command",
    [
        ["train", "--out", "train.csv/model"],
        ["lexicon", "--out", "model"],
        ["ablate", "--out", "train.csv/a.md"],
        ["export", "--out", "x.bin"],
        ["audit", "--out", "x" * 300 + ".csv"],
    ],
    ids=lambda command: command[0],
)
def test_an_invalid_output_path_is_rejected_before_the_input_is_read(cli, model, command):
    assert "rows" not in cli(*command, "train.csv", status=2).err


def test_retraining_keeps_the_users_files_and_permissions(cli, model, train_csv):
    for name in ("a", "b", "c"):
        write_csv(f"{name}.csv", generate_reviews(30, seed=ord(name)))
    cli("train", train_csv, *FAST, "--test", "a.csv", "--test", "b.csv", "--out", model)
    (model / "predictions/mine.csv").write_text("mine")
    edited_file = model / "predictions/b.csv"
    edited_file.write_text("corrected")
    os.utime(edited_file, (time.time() + 1,) * 2)
    (model / "report.html").chmod(0o600)
    cli("train", train_csv, *FAST, "--test", "c.csv", "--out", model)
    assert sorted(path.stem for path in model.glob("predictions/*")) == ["b", "mine", "test"]
    assert (model / "report.html").stat().st_mode & 0o777 == 0o600


EXACT_VALUES = pa.table(
    {
        "text": ["love it", "awful"],
        "key": pa.array([Decimal(10**18 + 1), Decimal(10**18 + 2)], pa.decimal128(19, 0)),
        "at": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns")),
        "born": [date(1850, 2, 3), date(1990, 2, 3)],
        "small": pa.array([1, None], pa.int8()),
        "sum": [0.1 + 0.2, 3.0],
        "tags": [["a|b", "c"], []],
    }
)


def test_keep_columns_preserves_exact_values_in_every_format(cli, model):
    pq.write_table(EXACT_VALUES, "new.parquet")
    for suffix in ("parquet", "csv", "jsonl", "xlsx"):
        cli("predict", model, "new.parquet", "--keep-columns", "--out", f"out.{suffix}")
    assert (
        pq.read_table("out.parquet")
        .select(EXACT_VALUES.column_names)
        .equals(pq.read_table("new.parquet"))
    )
    key, timestamp = "1000000000000000001", "2023-11-14 22:13:20.123456789"
    row = parse_csv(Path("out.csv").read_text())[0]
    assert list(row.values())[2:8] == [
        key,
        timestamp,
        "1850-02-03",
        "1",
        "0.30000000000000004",
        '["a|b","c"]',
    ]
    row = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert list(row.values())[2:8] == [
        int(key),
        timestamp,
        "1850-02-03",
        1,
        0.1 + 0.2,
        ["a|b", "c"],
    ]
    _, first_row, second_row = openpyxl.load_workbook("out.xlsx").active.values
    assert first_row[2:7] == (key, timestamp, "1850-02-03", 1, 0.1 + 0.2)
    assert second_row[4] == datetime(1990, 2, 3)


def test_large_json_integers_keep_their_precision_in_parquet(cli, model):
    Path("new.jsonl").write_text(
        '{"text": "a", "n": 1000000000000000001}\n{"text": "b", "n": 0.5}\n'
    )
    cli("predict", model, "new.jsonl", "--keep-columns", "--out", "out.parquet")
    assert pq.read_table("out.parquet")["n"].to_pylist() == ["1000000000000000001", "0.5"]


@pytest.mark.parametrize(
    "row",
    [{f"c{index}": index for index in range(16_380)}, {"long": "x" * 32_768}],
    ids=["columns", "cell"],
)
def test_workbook_limits_are_checked_before_prediction(cli, model, monkeypatch, row):
    write_csv("new.csv", [{"text": "fine"} | row])
    monkeypatch.delattr(Model, "_score_shard")
    stderr = cli("predict", model, "new.csv", "--keep-columns", "--out", "out.xlsx", status=2).err
    assert "a sheet holds at most" in stderr and not Path("out.xlsx").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "json", "parquet"])
def test_a_disk_full_error_names_the_file(cli, model, train_csv, suffix):
    Path(output_path := f"out.{suffix}").symlink_to("/dev/full")
    assert (
        f"{output_path}: No space left"
        in cli("predict", model, train_csv, "--out", output_path, status=2).err
    )
