"""Zero-shot and few-shot training: class names, an unlabelled pool, sheets and the journal."""

import random
from pathlib import Path

import pytest
import textmill
from support import (
    SUBJECTS,
    generate_subject_rows,
    parse_csv,
    read_json,
    read_text_columns,
    write_csv,
    write_unlabelled_pool,
)
from textmill.corpus.journal import AddClassEvent, LabelEvent, RenameClassEvent, append_events
from textmill.corpus.manual_labels import compute_display_keys, is_held_out_key
from textmill.io.spreadsheets import write_rows

TEST_ROWS = generate_subject_rows(60, seed=1)
TEXTS, LABELS = ([row[name] for row in TEST_ROWS] for name in ("text", "label"))
CLASSES = ("--classes", "classes.csv")


def test_class_names_without_labels_give_a_model_and_no_score(cli):
    write_unlabelled_pool()
    output = cli("train", "pool.csv", *CLASSES, "--out", "m").out
    assert "there is no score" in output
    assert "100 random texts" in output
    assert read_json("m/metrics.json") == {}
    model = textmill.load("m")
    assert model.score(TEXTS, LABELS) > 0.9
    assert model.review(TEXTS)["needs_review"].mean() < 0.2


def test_studies_and_monitoring_work_with_a_pool():
    rows = generate_subject_rows(200)
    texts, labels = (
        [row["text"] for row in rows],
        [row["label"] for row in rows[:15]] + [None] * 185,
    )
    model = textmill.Classifier(classes=list(SUBJECTS)).fit(texts, labels)
    assert set(model.monitor(TEXTS)["Drift by block"]["verdict"]) == {"steady"}
    assert "only surface" in textmill.ablate(texts, labels, classes=list(SUBJECTS))["features"]
    assert len(textmill.audit(texts, labels, classes=list(SUBJECTS))) == 200


@pytest.mark.parametrize(
    "name, content",
    [
        ("c.txt", "animals\nfood\n\nweather\n"),
        ("c.txt", "Name\nanimals\nfood\nweather\n"),
        ("c.json", '["animals", "food", "weather"]'),
        ("c.yaml", "animals: pets\nfood: meals\nweather: rain\n"),
        ("c.csv", "animals\r\nfood\r\nweather"),
        ("c.csv", "animals,pets and beasts\nfood,what we eat\nweather,rain or shine\n"),
        ("c.csv", "\ufeffCategory;Description\nanimals;\nfood;meals\nweather;\n"),
        ("c.csv", "name,parent\nnature,\nanimals,nature\nweather,nature\nfood,\n"),
    ],
)
def test_a_classes_file_is_parsed_in_each_format(name, content):
    Path(name).write_text(content, "utf-8")
    assert list(textmill.Classifier(classes=name).fit(TEXTS).classes_) == list(SUBJECTS)


def test_numeric_classes_need_descriptions_or_labels_and_keep_their_type():
    with pytest.raises(textmill.TextmillError, match="description"):
        textmill.Classifier(classes=[0, 1, 2]).fit(TEXTS)
    model = textmill.Classifier(classes=dict(enumerate(SUBJECTS))).fit(TEXTS)
    assert model.predict(["a dog and a cat", "snow and rain"]).tolist() == [0, 2]


def test_only_a_column_with_the_declared_classes_is_detected_as_the_label(cli):
    write_unlabelled_pool()
    rows = [
        {"body": row["text"], "shop": "ab"[index % 2], "queue": row["label"]}
        for index, row in enumerate(TEST_ROWS)
    ]
    output = cli("train", write_csv("t.csv", rows), *CLASSES, "--recipe", "fast", "--out", "m")
    assert "label from 'queue'" in output.err
    write_csv("t.csv", [row | {"queue": ""} for row in rows])
    assert "60 rows have no label" in cli("suggest", "t.csv", *CLASSES, "--recipe", "fast").err


def test_pseudo_labels_are_disabled_when_clusters_do_not_match_the_classes():
    generator, rows = random.Random(0), generate_subject_rows(1300)
    labels = [generator.choice(["food", "weather"]) for _ in rows]
    texts = [
        f"{row['text']} {'zq xv' if label == 'food' else 'xv zq'}"
        for row, label in zip(rows, labels, strict=True)
    ]
    model = textmill.Classifier(classes=["food", "weather"]).fit(
        texts[:1200], labels[:60] + [None] * 1140
    )
    assert model.model_.metadata["chosen"]["pool"] is False
    assert model.score(texts[1200:], labels[1200:]) > 0.95


def test_an_empty_cell_is_unlabelled_only_when_classes_are_declared(cli):
    rows = generate_subject_rows(90)
    for index, row in enumerate(rows):
        row["label"] = "" if index >= 30 else "animals|food" if index < 6 else row["label"]
    write_unlabelled_pool()
    write_csv("t.csv", rows)
    cli("train", "t.csv", *CLASSES, "-S", "task=multilabel", "--out", "m")
    assert read_json("m/details.json")["cv"]["rows"] == 30
    assert textmill.load("m").predict(["snow rain storm"]).tolist() == [["weather"]]
    assert (
        "all 90 labelled rows" in cli("train", "t.csv", "-S", "task=multilabel", "--out", "m").out
    )


@pytest.mark.parametrize("sheet", ["next.csv", "next.xlsx"])
def test_a_completed_sheet_is_trained_on_and_only_its_random_sample_is_scored(cli, sheet):
    gold_labels = {
        f"={text}": label for text, label in write_unlabelled_pool().items()
    }  # as if they were formulas
    write_csv("pool.csv", [{"body": text} for text in gold_labels])
    cli("suggest", "pool.csv", *CLASSES, "--count", 40, "--out", sheet)
    columns = read_text_columns(sheet)
    assert list(columns) == ["id", "text", "suggestion", "label"]
    assert not any(columns["label"])
    columns["label"] = [gold_labels[text.lstrip("'")] for text in columns["text"]]
    assert set(columns["label"][:3]) == set(SUBJECTS)
    assert columns["suggestion"].count("") == 8
    write_rows(Path(sheet), [columns])
    assert "holds labels" in cli("suggest", "pool.csv", *CLASSES, "--out", sheet, status=2).err

    write_csv("pool.csv", [{"body": text} for text in [*sorted(gold_labels), "a new one"]])
    output = cli("train", sheet, "pool.csv", *CLASSES, "--out", "m")
    assert "111 rows have no label" in output.err
    assert "on 40 labelled rows" in output.out
    assert {name: details["rows"] for name, details in read_json("m/details.json").items()} == {
        "cv": 8
    }
    remaining_rows = parse_csv(cli("suggest", "pool.csv", sheet, *CLASSES, "--count", 500).out)
    assert len(remaining_rows) == 111
    assert not {row["text"] for row in remaining_rows} & set(columns["text"])


def test_suggest_selects_texts_of_a_rare_class():
    rows = [
        row
        for index, row in enumerate(generate_subject_rows(450))
        if row["label"] != "weather" or index < 9
    ]
    labels = [row["label"] if index >= len(rows) - 20 else None for index, row in enumerate(rows)]
    suggestions = textmill.suggest(
        [row["text"] for row in rows], labels, count=2, classes=list(SUBJECTS)
    )
    assert "weather" in {rows[int(row_id) - 1]["label"] for row_id in suggestions["id"]}


def test_a_data_file_with_sheet_columns_is_not_read_as_a_sheet(cli):
    write_csv(
        "t.csv",
        [{"id": index, "suggestion": f"try {index}"} | row for index, row in enumerate(TEST_ROWS)],
    )
    cli("train", "t.csv", "--text", "text", "--recipe", "fast", "-S", "split.test=0", "--out", "m")
    assert read_json("m/details.json")["cv"]["rows"] == 60


def test_the_journal_tolerates_a_partial_write_and_applies_renames(cli):
    gold_labels = write_unlabelled_pool()
    journal, keys = Path("pool.csv.labels.jsonl"), compute_display_keys(list(gold_labels))
    events = [LabelEvent(key, label) for key, label in zip(keys, gold_labels.values(), strict=True)]
    append_events(journal, events[:30])
    with journal.open("ab") as stream:
        stream.write(b'{"event":"label","key":"12')
    append_events(
        journal,
        [
            *events[30:60],
            LabelEvent(keys[0], None),
            RenameClassEvent("food", "meals"),
            AddClassEvent("sport"),
        ],
    )
    assert "on 59 labelled rows" in cli("train", "pool.csv", *CLASSES, "--out", "m").out
    assert list(textmill.load("m").classes_) == ["animals", "meals", "sport", "weather"]
    assert read_json("m/details.json")["cv"]["rows"] == sum(map(is_held_out_key, keys[1:60]))
    journal.write_bytes(b'{"event": "lable"}\n')
    assert "line 1" in cli("train", "pool.csv", "--out", "m", status=2).err


def test_propagation_adds_no_classes_and_outperforms_supervised_training():
    rows = generate_subject_rows(150)
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows[:3]]
    model = textmill.Classifier("propagation").fit(texts, labels + [None] * 147)
    assert list(model.classes_) == list(SUBJECTS)
    supervised_score = textmill.Classifier().fit(texts[:3], labels).score(TEXTS, LABELS)
    assert model.score(TEXTS, LABELS) > max(supervised_score, 0.9)
