"""Detection of the text and label columns, and the errors and prompts for ambiguous ones."""

import os
import subprocess
import sys

import pytest
import textmill
from support import generate_reviews, ingest_corpus, make_run, parse_csv, read_json, write_csv
from textmill.core.errors import AmbiguousInputError
from textmill.training.graph import INGEST

ROWS = generate_reviews(90, noise=0)


def detect_roles(**cell_factories):
    """Return the text and label columns detected in a file with one column per keyword.

    Each value is a function from a row's index and its review to the cell.
    """
    rows = [
        {name: make_cell(index, row) for name, make_cell in cell_factories.items()}
        for index, row in enumerate(ROWS)
    ]
    write_csv("t.csv", rows)
    roles = make_run("t.csv").get_output(INGEST).schema.roles
    return roles.text, roles.label


def get_text(index, row):
    return row["text"]


def get_label(index, row):
    return row["label"]


def make_remark(index, row):
    return (
        f"Passed to the {row['label']} desk after a long look, as case number {index} of the year"
    )


def get_shop(index, row):
    return ["north", "south"][index % 2]


def make_flag_factory(class_name):
    """Return a cell factory for a 0/1 column that indicates the class `class_name`."""
    return lambda index, row: int(
        row["label"] == class_name or index % 10 == 0 and class_name == "neutral"
    )


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"text": get_text, "shop": get_shop, "label": get_label}, (["text"], ["label"])),
        ({"said": get_text, "shop": get_shop, "sentiment": get_label}, (["said"], ["sentiment"])),
        ({"said": get_text, "description": get_shop, "label": get_label}, (["said"], ["label"])),
        (
            {
                "said": get_text,
                "description": lambda index, row: make_remark(index, row) * (index < 3),
                "kind": get_label,
            },
            (["said"], ["kind"]),
        ),
        (
            {"text": get_text, "label": lambda index, row: index % 3, "label_name": get_label},
            (["text"], ["label"]),
        ),
        (
            {
                "text": get_text,
                "phrase": lambda index, row: row["text"][:18],
                "category": get_label,
            },
            (["text"], ["category"]),
        ),
        (
            {
                "said": get_text,
                "kind": get_label,
                "split": lambda index, row: ["train", "test"][index % 2],
                "user_id": lambda index, row: index % 7,
            },
            (["said"], ["kind"]),
        ),
        (
            {
                "said": get_text,
                "when": lambda index, row: f"Fri Jul {index % 28 + 1} 10:42:49 +0000 2015",
                "kind": get_label,
            },
            (["said"], ["kind"]),
        ),
        (
            {
                "text": get_text,
                "glad": make_flag_factory("positive"),
                "sad": make_flag_factory("negative"),
                "calm": make_flag_factory("neutral"),
            },
            (["text"], ["glad", "sad", "calm"]),
        ),
    ],
)
def test_unambiguous_roles_are_detected(columns, expected):
    assert detect_roles(**columns) == expected


@pytest.mark.parametrize(
    ("columns", "option", "candidates"),
    [
        (
            {"wrote": get_text, "remark": make_remark, "label": get_label},
            "text",
            ["wrote", "remark"],
        ),
        ({"title": get_text, "text": make_remark, "label": get_label}, "text", ["text", "title"]),
        (
            {"wrote": get_text, "description": make_remark, "label": get_label},
            "text",
            ["description", "wrote"],
        ),
        (
            {"text": get_text, "category": get_shop, "queue": get_label},
            "label",
            ["category", "queue"],
        ),
        (
            {
                "text": get_text,
                "labels": lambda index, row: get_shop(index, row) * (index < 12),
                "kind": get_label,
            },
            "label",
            ["labels", "kind"],
        ),
        (
            {
                "text": get_text,
                "is_new": lambda index, row: index % 2,
                "glad": make_flag_factory("positive"),
            },
            "label",
            ["is_new", "glad"],
        ),
        (
            {
                "text": get_text,
                "premium": lambda index, row: index % 2,
                "mobile": lambda index, row: int(index % 5 == 0),
                "glad": make_flag_factory("positive"),
            },
            "label",
            ["premium", "mobile", "glad"],
        ),
    ],
)
def test_ambiguous_roles_raise_with_their_candidates(columns, option, candidates):
    with pytest.raises(AmbiguousInputError, match=f"(?s)such as '.*--{option}") as raised:
        detect_roles(**columns)
    assert (raised.value.option, list(raised.value.candidates)) == (option, candidates)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_terminal_prompts_for_one_of_the_candidates():
    import pty

    write_csv(
        "t.csv",
        [
            {
                "wrote": get_text(index, row),
                "remark": make_remark(index, row),
                "shop": get_shop(index, row),
                "queue": row["label"],
            }
            for index, row in enumerate(ROWS)
        ],
    )
    master_fd, terminal_fd = pty.openpty()
    os.write(master_fd, b"9\n1\n2\n")
    command = ["textmill", "train", "t.csv", "--recipe", "fast", "--out", "m"]
    subprocess.run(
        command,
        stdin=terminal_fd,
        stderr=terminal_fd,
        stdout=subprocess.DEVNULL,
        check=True,
        timeout=60,
    )
    assert b"Next time: --text wrote" in os.read(master_fd, 4000)
    roles = textmill.load("m").model_.schema.roles
    assert (roles.text, roles.label) == (["wrote"], ["queue"])


def test_detected_settings_are_printed_before_training(cli):
    rows = [
        row | {"shop": "north", "text": row["text"] * (index > 5)} for index, row in enumerate(ROWS)
    ]
    stderr = cli("train", write_csv("t.csv", rows), "--recipe", "fast", "--out", "m").err
    assert stderr.splitlines() == [
        "t.csv: CSV, UTF-8, 90 rows; text from 'text'; label from 'label'; id from 'id'; "
        "left out 'shop'.",
        "Left out 6 rows whose text is empty.",
        "Task: one class a text. Rows in each of 3 classes: negative 28, neutral 28, positive 28.",
        "Language: English (en). To change that: -S language=CODE",
    ]
    assert "test" in read_json("m/metrics.json")


def test_rounded_ids_are_replaced_by_row_numbers(cli, model):
    write_csv("new.csv", [row | {"id": f"5.7030{index % 3}E+17"} for index, row in enumerate(ROWS)])
    stdout, stderr = cli("predict", model, "new.csv")
    assert [row["id"] for row in parse_csv(stdout)] == [str(index + 1) for index in range(90)]
    assert "'id' does not tell the rows apart" in stderr
    assert len(set(ingest_corpus("new.csv")["id"])) == 90


def test_unused_frame_columns_cause_a_warning_or_an_error():
    frame = {
        "said": [row["text"] for row in ROWS],
        "shop": [get_shop(index, None) for index in range(90)],
    }
    labels = [row["label"] for row in ROWS]
    with pytest.warns(UserWarning, match="leaving out 'shop'"):
        textmill.Classifier("fast").fit(frame, labels)
    frame["remark"] = [make_remark(index, row) for index, row in enumerate(ROWS)]
    with pytest.raises(textmill.TextmillError, match="(?s)said.*remark.*text="):
        textmill.Classifier("fast").fit(frame, labels)
