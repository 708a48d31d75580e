"""The later correction wins among the file, sheets, the journal and --fixes."""

import json
import os
from pathlib import Path

import pytest
from support import SUBJECTS, generate_subject_rows, parse_csv, read_json, write_csv
from textmill import TextmillError
from textmill.analysis.label_store import LabelStore
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.corpus.journal import (
    DeleteClassEvent,
    LabelEvent,
    MergeClassEvent,
    RenameClassEvent,
    UndoEvent,
    append_events,
    read_events,
)
from textmill.corpus.label_corrections import compute_fix_keys
from textmill.corpus.manual_labels import compute_display_keys, is_held_out_key
from textmill.io.spreadsheets import write_rows
from textmill.reporting.path_validation import check_output_paths
from textmill.training.graph import INGEST

ROWS = generate_subject_rows(30)
TEXTS = [row["text"] for row in ROWS]
KEYS = compute_display_keys(TEXTS)
HELD_OUT_INDEX = next(index for index, key in enumerate(KEYS) if is_held_out_key(key))
INDEX = next(index for index, key in enumerate(KEYS) if not is_held_out_key(key))
TEXT, KEY = TEXTS[INDEX], KEYS[INDEX]
JOURNAL = Path("t.csv.labels.jsonl")
FAST = ["--recipe", "fast"]


def write_file(cells=None):
    """Write t.csv with the labels in `cells`, by row index, and return its rows."""
    cells = cells or {}
    rows = [
        {"id": f"r{index}", "text": text, "label": cells.get(index, "")}
        for index, text in enumerate(TEXTS)
    ]
    write_csv("t.csv", rows)
    return rows


def write_sheet(name, label):
    write_csv(name, [{"id": 1, "text": TEXT, "suggestion": "food", "label": label}])


def build_config(*sheets, **dataset):
    dataset = {"train": ["t.csv", *sheets], "classes": dict.fromkeys(SUBJECTS, "")} | dataset
    return load_config({"dataset": dataset, "recipe": "fast", "language": "en"})


def run_ingest(*sheets, **dataset):
    return Run(build_config(*sheets, **dataset)).get_output(INGEST)


def resolve_labels(*sheets, **dataset):
    """Return the labels of the rows with TEXT, and the note on conflicts."""
    result = run_ingest(*sheets, **dataset)
    pairs = zip(result.corpus.join_texts(), result.corpus["label"], strict=True)
    note = "".join(note for note in result.notes if "conflicting" in note)
    return [label for text, label in pairs if text == TEXT], note


def save_event(event, *sheets, journal=JOURNAL, **dataset):
    event.id = os.urandom(8).hex()
    assert LabelStore(lambda: build_config(*sheets, **dataset), journal).save_events([event]) == []
    return event.id


def write_fix(correction):
    corpus = run_ingest().corpus
    key = compute_fix_keys(corpus, corpus["label"].tolist())[INDEX]
    row = {"text": TEXT, "label": corpus["label"][INDEX], "correction": correction, "key": key}
    write_csv("fixes.csv", [row])


@pytest.mark.parametrize("file_time", [0, 2**32])
def test_the_later_of_a_cell_and_a_journal_label_wins_regardless_of_mtime(file_time):
    write_file({INDEX: "food"})
    save_event(LabelEvent(KEY, "animals", expected="food"))
    os.utime("t.csv", (file_time, file_time))
    labels, note = resolve_labels()
    assert labels == ["animals"] and "1 rows" in note and "1 from the journal" in note

    write_file({INDEX: "weather"})
    os.utime("t.csv", (file_time, file_time))
    labels, note = resolve_labels()
    assert labels == ["weather"] and "1 from the file" in note

    save_event(LabelEvent(KEY, "food", expected="weather"))
    assert resolve_labels()[0] == ["food"]


def test_a_cell_that_agrees_with_the_journal_is_not_a_conflict():
    write_file()
    save_event(LabelEvent(KEY, "animals"))
    write_file({INDEX: " Animals"})
    assert resolve_labels()[1] == ""


def test_sheets_are_ordered_with_each_other_the_journal_and_the_file():
    write_file()
    write_sheet("a.csv", "food")
    write_sheet("b.csv", "Weather.")
    labels, note = resolve_labels("a.csv", "b.csv")
    assert labels == ["weather"] and "1 from a sheet" in note

    save_event(LabelEvent(KEY, "animals", expected="food"), "a.csv")
    assert resolve_labels("a.csv")[0] == ["animals"]
    write_sheet("a.csv", "weather")
    assert resolve_labels("a.csv")[0] == ["weather"]
    write_file({INDEX: "food"})
    assert resolve_labels("a.csv")[0] == ["food"]


def test_a_sheet_matches_a_text_whose_punctuation_was_changed_unless_that_is_ambiguous():
    rows = write_file()
    text = next(
        TEXT + "…" * index
        for index in range(1, 9)
        if not is_held_out_key(*compute_display_keys([TEXT + "…" * index]))
    )
    write_csv("a.csv", [{"id": 1, "text": text, "suggestion": "food", "label": "weather"}])
    assert resolve_labels("a.csv")[0] == ["weather"]
    write_csv("t.csv", [*rows, {"id": "new", "text": f"{TEXT}?", "label": ""}])
    assert resolve_labels("a.csv")[0] == [None]


def test_a_journal_is_readable_with_any_line_ending_and_after_a_partial_write():
    first_event = LabelEvent("1", "food", id="a")
    append_events(
        JOURNAL, [LabelEvent("2", ('é "猫" \\ \x01',), "x", [], None, id="b", sequence=10)]
    )
    line = JOURNAL.read_bytes().rstrip()
    for size in range(len(line)):
        JOURNAL.write_bytes(line[:size])
        assert read_events([JOURNAL]) == []
        append_events(JOURNAL, [first_event])
        assert read_events([JOURNAL]) == [first_event]
    for line_end in (b"\r", b"\r\n"):
        JOURNAL.write_bytes(b"\xef\xbb\xbf" + (line + line_end) * 2)
        assert len(read_events([JOURNAL])) == 2


def test_a_fix_replaces_earlier_labels_and_no_later_one():
    write_file()
    save_event(LabelEvent(KEY, "animals"))
    write_fix("food")
    labels, note = resolve_labels(fixes="fixes.csv")
    assert labels == ["food"] and "1 from --fixes" in note

    event_id = save_event(LabelEvent(KEY, "animals", expected="food"), fixes="fixes.csv")
    labels, note = resolve_labels(fixes="fixes.csv")
    assert labels == ["animals"] and "1 from the journal" in note
    save_event(UndoEvent(event_id), fixes="fixes.csv")
    assert resolve_labels(fixes="fixes.csv")[0] == ["food"]

    write_file({INDEX: "weather"})
    labels, note = resolve_labels(fixes="fixes.csv")
    assert labels == ["weather"] and "1 from the file" in note


def test_a_fix_survives_renames_of_both_its_classes():
    write_file({INDEX: "animals"})
    write_fix("food")
    save_event(RenameClassEvent("animals", "pets"))
    save_event(RenameClassEvent("food", "meals"))
    assert resolve_labels(fixes="fixes.csv") == (["meals"], "")


def test_a_fix_that_matches_no_row_is_reported():
    write_file()
    write_csv("fixes.csv", [{"text": "gone", "correction": "food", "key": "k1"}])
    assert any("1 corrections in fixes.csv" in note for note in run_ingest(fixes="fixes.csv").notes)


def test_an_undone_merge_does_not_make_a_replaced_cell_look_edited():
    write_file({INDEX: "animals"})
    merge_id = save_event(MergeClassEvent("animals", "food"))
    save_event(LabelEvent(KEY, "weather", expected="food"))
    save_event(UndoEvent(merge_id))
    assert resolve_labels()[0] == ["weather"]


def test_the_later_of_two_journals_wins_in_either_order_of_files():
    write_file()
    write_csv("u.csv", [{"id": "u", "text": "another text", "label": ""}])
    save_event(LabelEvent(KEY, "food"), "u.csv", journal=Path("u.csv.labels.jsonl"))
    save_event(LabelEvent(KEY, "animals", expected="food"), "u.csv")
    assert resolve_labels("u.csv")[0] == resolve_labels(train=["u.csv", "t.csv"])[0] == ["animals"]


def test_a_legacy_journal_is_superseded_only_by_provably_later_cells():
    events = [
        {"event": "label", "key": KEYS[index], "label": "food"} for index in (INDEX, HELD_OUT_INDEX)
    ]
    JOURNAL.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    write_file({INDEX: "animals"})  # as after a correction under Review
    labels, note = resolve_labels()
    assert labels == ["food"] and "1 from the journal" in note

    write_file({INDEX: "animals", HELD_OUT_INDEX: "food"})  # copied to the file, then corrected
    labels, note = resolve_labels()
    assert labels == ["animals"] and "1 from the file" in note


def test_an_appended_row_replaces_only_one_with_its_id_and_text():
    rows = write_file({INDEX: "food"})
    row = rows[INDEX]
    write_csv("t.csv", [*rows, row | {"label": "animals"}, row | {"label": ""}])
    labels, note = resolve_labels()
    assert labels == ["animals", None] and "1 from the file" in note

    write_csv("t.csv", [*rows, row | {"id": "new", "label": "animals"}])
    assert resolve_labels() == (["food", "animals"], "")
    write_csv("t.csv", [*rows, row | {"text": "another text", "label": "animals"}])
    assert resolve_labels() == (["food"], "")

    write_file({INDEX: "food"})
    assert resolve_labels(labels={"food": ["food", "weather"]}) == (["food", "weather"], "")
    write_csv("u.csv", [row | {"label": "weather"}])
    assert resolve_labels("u.csv")[0] == ["weather"]


def test_a_path_in_a_sheet_is_one_class_and_follows_its_rename():
    paths = {"animals": "nature|animals", "weather": "nature|weather", "food": "goods|food"}
    write_file({index: paths[row["label"]] for index, row in enumerate(ROWS) if index != INDEX})
    write_sheet("a.csv", "nature|weather")
    save_event(RenameClassEvent("nature|weather", "nature|climate"), "a.csv", classes={})
    assert resolve_labels("a.csv", classes={}) == (["nature|climate"], "")


def test_parents_follow_renames_merges_and_deletions():
    write_file({INDEX: "weather"})
    parents = {"animals": "nature", "weather": "nature", "food": "goods", "toys": "goods"}
    write_csv("c.csv", [{"name": name, "parent": parent} for name, parent in parents.items()])
    save_event(RenameClassEvent("animals", "pets"), classes="c.csv")
    save_event(MergeClassEvent("weather", "food"), classes="c.csv")
    save_event(DeleteClassEvent("toys"), classes="c.csv")
    assert run_ingest(classes="c.csv").schema.parents == {"pets": "nature", "food": "goods"}
    assert resolve_labels(classes="c.csv") == (["food"], "")


def test_train_and_audit_count_conflicts_and_audit_lists_them_after_label_issues(cli):
    rows = [{"id": f"r{index}"} | row for index, row in enumerate(generate_subject_rows(150))]
    for row in rows[1:60:3]:
        row["label"] = "weather"
    write_csv("t.csv", [*rows, rows[1] | {"label": "food"}])
    assert "1 rows have conflicting labels" in cli("train", "t.csv", *FAST, "--out", "m").err
    cli("audit", "t.csv", *FAST, "--out", "a.json")
    tables = read_json("a.json")
    first_title, first_table = next(iter(tables.items()))
    assert first_title == "Likeliest label errors" and len(first_table["rows"]) > 10
    assert (
        "--rows" in first_table["summary"] and "1 rows have conflicting" in first_table["summary"]
    )
    (row,) = tables["Resolved conflicts"]["rows"]
    assert (row["id"], row["label"], row["replaces"]) == ("r1", "food", "weather (earlier row)")
    cli(
        "audit", "t.csv", *FAST, "--out", "a.json"
    )  # a result file has no manual input, so it is overwritten


def test_a_second_audit_sheet_keeps_the_fixes_of_the_first(cli):
    write_file({index: row["label"] for index, row in enumerate(ROWS)})
    cli("audit", "t.csv", *FAST, "--rows", "first.csv")
    corrections = {TEXT: "sport", TEXTS[-1]: "drop"}
    sheet = parse_csv(Path("first.csv").read_text())
    write_csv(
        "first.csv", [row | {"correction": corrections.get(row["text"], "")} for row in sheet]
    )
    cli("audit", "t.csv", *FAST, "--fixes", "first.csv", "--rows", "second.xlsx")
    assert resolve_labels(fixes="second.xlsx")[0] == ["sport"]
    assert TEXTS[-1] not in run_ingest(fixes="second.xlsx").corpus.join_texts()


def test_a_label_that_is_edited_in_an_audit_sheet_is_protected_and_reported(cli):
    write_file({index: row["label"] for index, row in enumerate(ROWS)})
    cli("audit", "t.csv", *FAST, "--rows", "rows.csv")
    first_row, *other_rows = parse_csv(Path("rows.csv").read_text())
    write_csv("rows.csv", [first_row | {"label": "sport"}, *other_rows])
    assert "is not overwritten" in cli("audit", "t.csv", "--rows", "rows.csv", status=2).err
    assert any("first on line 2" in note for note in run_ingest(fixes="rows.csv").notes)


AUDIT_SHEET = {
    "text": ["a b"],
    "label": ["x"],
    "correction": [""],
    "prediction": ["y"],
    "key": ["k1"],
}
SUGGEST_SHEET = {"id": ["1"], "text": ["a b"], "suggestion": ["x"], "label": [""]}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "columns",
    [
        AUDIT_SHEET | {"correction": ["y"]},
        AUDIT_SHEET | {"my notes": ["ask again"]},
        SUGGEST_SHEET | {"label": ["x"]},
        {"id": ["1"], "prediction": ["x"], "Correction": ["y"]},
        {"Text": ["a b"], "Category": ["x"]},
    ],
    ids=["fix", "note", "suggest", "predictions", "data set"],
)
def test_a_table_with_manual_input_is_rejected_as_an_output_path(columns, suffix):
    write_rows(path := Path(f"old.{suffix}"), [columns])
    with pytest.raises(TextmillError, match="is not overwritten"):
        check_output_paths([path], [])


def test_no_command_overwrites_corrections(cli):
    write_file()
    write_rows(path := Path("old.csv"), [AUDIT_SHEET | {"correction": ["y"]}])
    expected = path.read_bytes()
    for command in (
        ["audit", "t.csv", "--rows"],
        ["suggest", "t.csv", "--out"],
        ["predict", "model", "t.csv", "--out"],
    ):
        assert "is not overwritten" in cli(*command, path, status=2).err
    assert path.read_bytes() == expected


def test_no_command_overwrites_a_journal_or_a_malformed_sheet(cli):
    write_file()
    Path("u.csv.labels.jsonl").write_text('{"event":"skip","key":"1"}\n')
    Path("rows.csv").write_text('text,label,correction,key\n"a b,x,y,k1\nc,x,,k2,,,7\n')
    for name in ("u.csv.labels.jsonl", "rows.csv"):
        assert "is not overwritten" in cli("audit", "t.csv", "--rows", name, status=2).err


def test_a_sheet_without_manual_input_is_overwritten(cli):
    write_file({index: row["label"] for index, row in enumerate(ROWS[:20])})
    for command in (["audit", "--rows"], ["suggest", "--out"], ["audit", "--out"]) * 2:
        cli(*command, "out.csv", "t.csv", *FAST)
