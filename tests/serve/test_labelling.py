"""`textmill label` as a subprocess: its page, concurrent clients, and cross-origin requests."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import textmill
from playwright.sync_api import expect
from support import SUBJECTS, serve_in_subprocess, write_unlabelled_pool
from textmill.corpus.journal import read_events
from textmill.corpus.journal_state import JournalState
from textmill.corpus.manual_labels import compute_display_keys


def run_label_server(port=0):
    return serve_in_subprocess("pool.csv", "--classes", "classes.csv", command="label", port=port)


def test_keyboard_labels_survive_a_killed_server_and_train_a_model(cli, page):
    gold_labels = write_unlabelled_pool()
    is_suggestion_hidden = []  # for each held-out text
    original_content = Path("pool.csv").read_bytes()

    def press_key(key, expected_count):
        page.keyboard.press(key)
        expect(page.locator("#count")).to_contain_text(f"{expected_count} of 150")
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")

    def label_current_text(expected_count):
        if "set aside" in page.inner_text("#why"):
            is_suggestion_hidden.append(page.is_hidden("#accept"))
        class_index = list(SUBJECTS).index(gold_labels[page.inner_text("#text")])
        press_key(str(class_index + 1), expected_count)

    with run_label_server() as url:
        page.goto(url)
        expect(page.locator("#count")).to_contain_text("0 of 150")
        for count in range(1, 11):
            label_current_text(count)
        assert is_suggestion_hidden == [True, True]
        text = page.inner_text("#text")
        press_key("Enter", 11)
        press_key("u", 10)
        expect(page.locator("#text")).to_have_text(text)
        press_key("s", 10)
        expect(page.locator("#text")).not_to_have_text(text)
    page.keyboard.press("1")
    expect(page.locator("#message")).to_contain_text("not saved")
    with run_label_server(url.rpartition(":")[2]):
        label_current_text(11)
        page.reload()
        expect(page.locator("#count")).to_contain_text("11 of 150")
        page.keyboard.press("/")
        page.keyboard.type("<b>other")
        page.click("#add-typed")
        press_key("Enter", 12)
        page.click("[data-view=screenful]")
        expect(page.locator("#screenful li")).to_have_count(10)
        press_key("Enter", 20)  # two are held out, and have no suggestion to accept
        page.click("[data-view=classes]")
        page.fill("[aria-label='Rename food']", "meals")
        page.keyboard.press("Enter")
        expect(page.locator("[aria-label='Rename meals']")).to_be_visible()
    assert Path("pool.csv").read_bytes() == original_content
    output = cli("train", "pool.csv", "--classes", "classes.csv", "--out", "m").out
    model = textmill.load("m")
    assert "on 20 labelled rows" in output and "<b>other" in model.classes_
    assert model.predict(["bread cheese and soup"]).tolist() == ["meals"]


def test_tabs_get_disjoint_texts_review_finds_a_label_error_and_other_origins_are_rejected():
    gold_labels = write_unlabelled_pool()
    with run_label_server() as url, httpx.Client(base_url=url, trust_env=False) as client:

        def post_step(tab="a", events=(), **fields):
            events = [{"id": uuid.uuid4().hex} | event for event in events]
            return client.post("/step", json={"tab": tab, "events": events} | fields).json()

        first_items, second_items = (post_step(tab, count=40)["texts"] for tab in "ab")
        assert not {item["key"] for item in first_items} & {item["key"] for item in second_items}
        events = [
            {"event": "label", "key": item["key"], "label": gold_labels[item["text"]]}
            for item in first_items + second_items
        ]
        gold_label = events[0]["label"]
        mislabelled = events[0] | {"label": min(set(SUBJECTS) - {gold_label})}
        multilabel = events[1] | {"label": list(SUBJECTS)}
        post_step("a", events=[mislabelled, multilabel, *events[2:40]])
        assert post_step("b", events=events[40:])["status"]["labelled_count"] == 80
        while not (status := post_step()["status"])["is_model_current"]:
            time.sleep(0.05)
        assert "on 16 random texts" in status["score"]
        (label_issue,) = post_step(count=5, queue="review")["texts"]
        assert (label_issue["key"], label_issue["ranked"]) == (mislabelled["key"], [gold_label])
        confirmation = mislabelled | {"expected": mislabelled["label"]}
        assert post_step(events=[confirmation], count=5, queue="review")["texts"] == []

        journal_content = Path("pool.csv.labels.jsonl").read_bytes()
        assert "unknown class" in post_step(events=[confirmation | {"label": "odd"}])["detail"]
        body = json.dumps({"tab": "a", "events": events[:1]})
        for headers, expected_status in [
            ({"content-type": "text/plain"}, 403),
            ({"content-type": "application/json", "origin": "http://other.invalid"}, 403),
            ({"content-type": "application/json", "host": "other.invalid"}, 400),
        ]:
            response = client.post("/step", content=body, headers=headers)
            assert response.status_code == expected_status
        assert Path("pool.csv.labels.jsonl").read_bytes() == journal_content


def test_exactly_one_of_two_concurrent_server_processes_saves_each_label():
    keys = compute_display_keys(list(write_unlabelled_pool(40)))

    def save_labels(url, label):
        """Return the labels that the server acknowledged."""
        acknowledged = {}
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            for key in keys:
                event = {"event": "label", "id": f"{key} {label}", "key": key, "label": label}
                response = client.post("/step", json={"tab": label, "events": [event]}).json()
                if not response["conflicts"]:
                    acknowledged[key] = label
        return acknowledged

    with (
        run_label_server() as first_url,
        run_label_server() as second_url,
        ThreadPoolExecutor() as executor,
    ):
        food, weather = executor.map(save_labels, [first_url, second_url], ["food", "weather"])
    assert sorted([*food, *weather]) == sorted(keys)
    events = read_events([Path("pool.csv.labels.jsonl")])
    assert JournalState.from_events(events).labels == food | weather
