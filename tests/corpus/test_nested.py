"""Nested objects and lists, in JSON or in a cell, are exposed as dotted column paths."""

import json
from pathlib import Path

import pytest
from support import CUES, generate_reviews, make_run, parse_csv, write_csv
from textmill import TextmillError
from textmill.core.errors import AmbiguousInputError
from textmill.io.nested import get_nested_value
from textmill.training.graph import INGEST

PAIRS = [(row["text"], row["label"]) for row in generate_reviews(30, noise=0)]
INSTRUCTION = "Give the mood of this review"


def write_json_lines(records):
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    return "t.jsonl"


def read_pairs(file, **columns):
    """Return the text column, the label column and the (text, label) pairs of `file`."""
    settings = {"dataset": {"train": [str(file)], "columns": columns}}
    ingested = make_run(file, **settings).get_output(INGEST)
    roles, corpus = ingested.schema.roles, ingested.corpus
    return *roles.text, *roles.label, list(zip(corpus["text0"], corpus["label"], strict=True))


def build_turns(*turns, role_key="role", content_key="content"):
    return [{role_key: role, content_key: content} for role, content in turns]


def build_chat(text, label):
    instruction = INSTRUCTION + "!" * (len(text) % 2)
    return {"messages": build_turns(("system", instruction), ("user", text), ("assistant", label))}


LAYOUTS = {
    ("messages.user", "messages.assistant"): build_chat,
    ("chat.human", "chat.gpt"): lambda text, label: {
        "chat": build_turns(("human", text), ("gpt", label), role_key="from", content_key="value")
    },
    ("contents.user", "contents.model"): lambda text, label: {
        "instruction": {"parts": [{"text": INSTRUCTION}]},
        "contents": build_turns(
            ("user", [{"text": text}]), ("model", [{"text": label}]), content_key="parts"
        ),
    },
    ("shots.user", "shots.assistant.mood"): lambda text, label: {
        "shots": build_turns(
            ("user", "an example that every row has"),
            ("assistant", "neutral"),
            ("user", text),
            ("assistant", json.dumps({"mood": label, "reason": f"because it says {text[::-1]}"})),
        )
    },
    ("text", "label.category"): lambda text, label: {
        "text": text,
        "label": {"category": label, "confidence": len(text) / 100},
    },
    ("_source.body", "_source.mood"): lambda text, label: {
        "_index": "reviews",
        "_source": {"body": text, "mood": label},
    },
    ("text", "fields.9001"): lambda text, label: {
        "text": text,
        "fields": [{"id": 9001, "value": label}, {"id": 9002, "value": None}],
    },
    ("parts.text", "mood"): lambda text, label: {
        "parts": [{"text": text[: text.index(" ")]}, {"text": text[text.index(" ") :], "n": label}],
        "mood": label,
    },
    ("text", "mood"): lambda text, label: {
        "text": text,
        "author": {"description": f"writes {text[::-1]}"},
        "entities": [{"start": 0, "end": 2, "label": text[:1]}],
        "mood": label,
    },
    ("text", "label"): lambda text, label: {
        "text": text,
        "label": [{"label": name, "score": 0.8 if name == label else 0.1} for name in CUES],
    },
}


@pytest.mark.parametrize("columns", LAYOUTS, ids="+".join)
@pytest.mark.parametrize("format_cell", [None, json.dumps, repr])
def test_role_detection_finds_nested_fields_in_json_and_in_cells(columns, format_cell):
    records = [LAYOUTS[columns](*pair) for pair in PAIRS]
    file = write_json_lines(records)
    if format_cell:
        rows = [
            {name: cell if isinstance(cell, str) else format_cell(cell) for name, cell in items}
            for items in map(dict.items, records)
        ]
        file = write_csv("t.csv", rows)
    assert read_pairs(file) == (*columns, PAIRS)


@pytest.mark.parametrize("columns", [{}, {"label": ["responses"]}])
def test_raters_majority_is_the_label_and_not_a_suggestion_or_status(columns):
    def build_record(index, text, label):
        votes = [{"value": vote, "user_id": n} for n, vote in enumerate([label, label, "other"])]
        votes += [{"value": "other", "user_id": 3, "status": "discarded"}] * 2
        return {
            "fields": {"text": text},
            "suggestions": {"label": {"value": "ab"[index % 2], "score": None}},
            "responses": {"label": votes} if index < 20 else {},
            "status": "completed" if index < 20 else "pending",
        }

    file = write_json_lines(build_record(index, *pair) for index, pair in enumerate(PAIRS))
    expected = [*PAIRS[:20], *((text, None) for text, _ in PAIRS[20:])]
    assert read_pairs(file, **columns) == ("fields.text", "responses.label", expected)


def test_a_label_object_with_two_candidate_fields_is_ambiguous():
    file = write_json_lines(
        {"text": text, "label": {"mood": label, "shop": "ab"[index % 2]}}
        for index, (text, label) in enumerate(PAIRS)
    )
    with pytest.raises(AmbiguousInputError) as raised:
        read_pairs(file, label=["label"])
    assert list(raised.value.candidates) == ["label.mood", "label.shop"]


def test_a_label_column_may_mix_fenced_json_with_plain_labels():
    fenced = '```json\n{{"category": "{}", "confidence": 1}}\n```'
    rows = [
        {"text": text, "label": fenced.format(label) if index % 2 else label}
        for index, (text, label) in enumerate(PAIRS)
    ]
    assert read_pairs(write_csv("t.csv", rows)) == ("text", "label", PAIRS)


def test_a_text_column_may_not_contain_the_label():
    file = write_json_lines(build_chat(*pair) for pair in PAIRS)
    with pytest.raises(TextmillError, match="both the label and an input"):
        read_pairs(file, text=["messages"], label=["messages.assistant"])


def test_a_dialogue_keeps_all_of_the_users_turns():
    turns = build_turns(("user", "It broke"), ("assistant", "Which order?"), ("user", "The last"))
    assert get_nested_value(turns, "user") == "It broke\nThe last"
    assert get_nested_value({"a.b": {"c": turns}}, "a.b.c.1.content") == "Which order?"


def test_rows_nested_in_an_api_response_are_found():
    rows = [{"text": text, "label": label} for text, label in PAIRS]
    Path("t.json").write_text(json.dumps({"meta": {"took": 3}, "hits": {"n": 30, "rows": rows}}))
    assert read_pairs("t.json") == ("text", "label", PAIRS)


def test_a_model_trained_on_turns_predicts_turns_and_plain_columns(cli):
    file = write_json_lines(build_chat(*pair) for pair in PAIRS)
    cli("train", file, "--recipe", "fast", "--out", "m")
    write_csv("plain.csv", [{"body": text} for text, _ in PAIRS])
    expected = [row["confidence"] for row in parse_csv(cli("predict", "m", "plain.csv").out)]
    write_json_lines({"messages": build_turns(("user", text))} for text, _ in PAIRS)
    actual = parse_csv(cli("predict", "m", file, "--keep-columns").out)
    assert [row["confidence"] for row in actual] == expected
    assert json.loads(actual[0]["messages"]) == build_turns(("user", PAIRS[0][0]))
