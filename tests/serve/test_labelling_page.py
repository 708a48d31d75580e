"""The labelling page in a browser, against a server thread that the test can replace."""

import json
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from playwright.sync_api import expect
from support import SUBJECTS, write_unlabelled_pool
from textmill.analysis.active_learning import ActiveLearner
from textmill.analysis.label_store import LabelStore
from textmill.analysis.labelling import LabellingSession
from textmill.config.loading import load_config
from textmill.corpus.journal import LabelEvent, RenameClassEvent, read_events
from textmill.corpus.journal_state import JournalState
from textmill.corpus.manual_labels import compute_display_keys, is_held_out_key
from textmill.serve.labelling import create_app

JOURNAL = Path("pool.csv.labels.jsonl")
expect.set_options(timeout=20_000)


def open_label_store():
    dataset = {"train": ["pool.csv"], "classes": "classes.csv"}
    config = load_config({"dataset": dataset, "language": "en", "run": {"workers": 1}})
    return LabelStore(lambda: config, JOURNAL)


class Server:
    """An ASGI app that aborts the responses to the next `dropped_response_count` saves."""

    def __init__(self):
        self.session, self.dropped_response_count = None, 0

    def restart_session(self):
        if self.session:
            self.session.close()
        self.session = LabellingSession(open_label_store())
        self.app = create_app(self.session, "pool.csv")

    async def __call__(self, scope, receive, send):
        is_save = False

        async def inspect_request():
            nonlocal is_save
            message = await receive()
            is_save |= b'"event"' in message.get("body", b"")
            return message

        async def send_or_drop(message):
            if message["type"] == "http.response.body" and is_save and self.dropped_response_count:
                self.dropped_response_count -= 1
                raise ConnectionAbortedError
            await send(message)

        await self.app(scope, inspect_request, send_or_drop)


@contextmanager
def run_server():
    server = Server()
    server.restart_session()
    listener = socket.create_server(("127.0.0.1", 0))
    server.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    runner = uvicorn.Server(uvicorn.Config(server, lifespan="off", log_level="critical"))
    thread = threading.Thread(target=runner.run, args=([listener],))
    thread.start()
    try:
        yield server
    finally:
        runner.should_exit = True
        thread.join()
        server.session.close()


@pytest.fixture
def label_server():
    write_unlabelled_pool(60)
    with run_server() as running_server:
        yield running_server


def open_page(page, server):
    page.goto(server.url)
    expect(page.locator("#text")).to_be_visible()
    return page


def press_key(page, key, expected_message):
    page.keyboard.press(key)
    expect(page.locator("#message")).to_contain_text(expected_message)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def select_view(page, view):
    page.click(f"[data-view={view}]")
    expect(page.locator(f"[data-view={view}]")).to_have_attribute("aria-pressed", "true")


def read_labels():
    return list(JournalState.from_events(read_events([JOURNAL])).labels.values())


def test_two_tabs_with_one_text_after_a_restart_never_overwrite_a_label_silently(
    page, label_server
):
    text = open_page(page, label_server).inner_text("#text")
    other_page = page.context.new_page()
    assert open_page(other_page, label_server).inner_text("#text") != text
    other_page.close()
    page.route("**/step", lambda route: route.abort())  # so that it cannot reserve its text again
    label_server.restart_session()
    other_page = open_page(page.context.new_page(), label_server)
    assert other_page.inner_text("#text") == text
    press_key(other_page, "1", "Saved: animals")
    page.unroute("**/step")

    press_key(page, "2", "food was not saved")
    expect(page.locator("#why")).to_contain_text("Its label is animals")
    assert page.inner_text("#text") == text and read_labels() == ["animals"]
    press_key(page, "2", "Saved: food")
    press_key(other_page, "u", "Not undone")
    assert read_labels() == ["food"]

    label_server.restart_session()
    open_label_store().save_events([RenameClassEvent("animals", "pets", id="another server")])
    press_key(page, "u", "Undone")
    expect(page.locator("#why")).to_contain_text("Its label is pets")
    assert read_labels() == ["pets"]


def test_a_duplicated_tab_does_not_inherit_the_undo_steps_and_a_reloaded_one_does(
    page, label_server
):
    press_key(open_page(page, label_server), "1", "Saved")
    with page.context.expect_page() as duplicate:
        page.evaluate("window.open(location.href)")  # copies sessionStorage
    expect(duplicate.value.locator("#text")).to_be_visible()
    assert duplicate.value.inner_text("#text") != page.inner_text("#text")
    assert duplicate.value.is_disabled("#undo")
    page.reload()
    expect(page.locator("#text")).to_be_visible()
    press_key(page, "u", "Undone")
    assert read_labels() == []


def test_a_save_whose_response_is_dropped_is_retried_and_written_once(page, label_server):
    open_page(page, label_server)
    label_server.dropped_response_count = 1
    press_key(page, "1", "Saved: animals")
    text, label_server.dropped_response_count = page.inner_text("#text"), 1000
    press_key(page, "2", "the reply was lost")
    assert page.inner_text("#text") == text
    label_server.dropped_response_count = 0
    label_server.restart_session()
    page.click("#retry")
    expect(page.locator("#message")).to_contain_text("Saved: food")
    events = map(json.loads, JOURNAL.read_text().splitlines())
    assert [event["label"] for event in events if "label" in event] == ["animals", "food"]
    press_key(page, "u", "Undone")
    assert read_labels() == ["animals"]


def test_a_class_is_added_only_explicitly_and_can_be_renamed_merged_and_deleted(page, label_server):
    page.set_viewport_size({"width": 390, "height": 400})
    open_page(page, label_server).keyboard.press("/")
    page.keyboard.type("fod")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#no-match")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#choices button")).to_have_text(["1 animals", "2 food", "3 weather"])
    assert page.input_value("#search") == "" and not JOURNAL.exists()

    page.fill("#search", "aaa")
    page.click("#add-typed")
    press_key(page, "Enter", "Saved: aaa")
    label_server.restart_session()
    page.reload()
    expected_choices = ["1 animals", "2 food", "3 weather", "4 aaa"]
    expect(page.locator("#choices button")).to_have_text(expected_choices)

    select_view(page, "classes")
    page.fill("[aria-label='Rename aaa']", "Food")
    press_key(page, "Enter", "There is a class 'food' already")
    expect(page.locator("#message")).to_be_in_viewport()
    expect(page.locator("[aria-label='Rename aaa']")).to_have_value("aaa")
    page.click("[aria-label='Merge aaa']")
    page.select_option("#dialog select", "weather")
    page.click("#confirm")
    expect(page.locator("#classes li")).to_have_count(3)
    assert read_labels() == ["weather"]
    page.click("[aria-label='Delete weather']")
    page.click("#confirm")
    expect(page.locator("#classes li")).to_have_count(2)
    assert read_labels() == []
    for step in ("deleted", "merged", "aaa", "added"):
        press_key(page, "u", f"Undone: {step}")
    assert open_label_store().snapshot.classes == list(SUBJECTS)


def test_a_double_enter_accepts_one_screenful_and_skipped_texts_can_be_reached(page, label_server):
    text = open_page(page, label_server).inner_text("#text")
    press_key(page, "s", "skipped")
    select_view(page, "skipped")
    expect(page.locator("#text")).to_have_text(text)
    press_key(page, "3", "Saved: weather")
    expect(page.locator("#empty")).to_have_text("No text is skipped.")

    select_view(page, "screenful")
    page.locator("#screenful input").first.fill("fod")
    press_key(page, "Enter", "Nothing was saved")
    page.locator("#screenful input").first.fill("Food")
    page.evaluate("window.setTimeout = () => {}")  # the debounce interval then never ends
    press_key(page, "Enter", "Saved: 8 labels")
    page.keyboard.press("Enter")
    assert page.get_attribute("main", "aria-busy") == "false" and len(read_labels()) == 9


def test_review_waits_for_the_model_and_shows_a_corrected_text_once(page, monkeypatch):
    gold_labels = write_unlabelled_pool(90)
    labels = dict(zip(compute_display_keys(list(gold_labels)), gold_labels.values(), strict=True))
    text, mislabelled_key = next(
        pair for pair in zip(gold_labels, labels, strict=True) if not is_held_out_key(pair[1])
    )
    labels[mislabelled_key], alternative = (name for name in SUBJECTS if name != gold_labels[text])
    open_label_store().save_events(
        [LabelEvent(key, label, id=key) for key, label in labels.items()]
    )
    may_finish, compute_metrics = threading.Event(), ActiveLearner.compute_metrics
    monkeypatch.setattr(
        ActiveLearner, "compute_metrics", lambda *args: may_finish.wait() and compute_metrics(*args)
    )
    with run_server() as server:
        page.goto(server.url)
        expect(page.locator("#empty")).to_contain_text("No text is left")
        select_view(page, "review")
        expect(page.locator("#empty")).to_contain_text("still checking")
        may_finish.set()
        expect(page.locator("#text")).to_have_text(text)
        press_key(page, str(list(SUBJECTS).index(alternative) + 1), f"Saved: {alternative}")
        expect(page.locator("#empty")).to_have_text("No label looks doubtful.")
