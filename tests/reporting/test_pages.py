"""The pages, opened as files, and what the terminal and a notebook show."""

import html
import pickle
import random
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
import textmill
from playwright.sync_api import expect
from support import CUES, generate_reviews, generate_topic_rows, parse_csv, read_json, write_csv
from textmill.cli.app import app
from textmill.core.truncation import truncate_names
from textmill.reporting.tables import format_value

HTML_PAYLOAD = "</script><img src=x onerror=alert(1)>"
TEXTS, LABELS = zip(*((row["text"], row["label"]) for row in generate_reviews(240)), strict=True)


@pytest.fixture(scope="module")
def pages_directory(environment, tmp_path_factory):
    """The pages that the browser tests open, written once for all browsers."""
    noisy_rows = [
        {
            "text": f"{row['text']} {HTML_PAYLOAD}",
            "label": row["label"].replace("neutral", "<b>none"),
        }
        for row in generate_reviews(600, noise=0.2)
    ]
    generator, topic_rows = random.Random(0), generate_topic_rows(77, 15)
    for row in topic_rows[::6]:
        row["label"] = generator.choice(topic_rows)["label"]
    topic_rows = [
        row | {"id": f"T-{index}", "label": f"a_very_long_name_for_the_class_{row['label']}"}
        for index, row in enumerate(topic_rows)
    ]
    with chdir(directory := tmp_path_factory.mktemp("pages")):
        write_csv("noisy.csv", noisy_rows)
        write_csv("topics.csv", topic_rows)
        write_csv("reviews.csv", generate_reviews(300))
        write_csv("training_rows_of_march.csv", topic_rows[:12] * 3)
        write_csv(
            "test_rows_of_april.csv", [row | {"text": row["text"] + "!"} for row in topic_rows[:6]]
        )
        for command in (
            "train noisy.csv --out noisy",
            "train topics.csv --recipe fast --out topics",
            "ablate reviews.csv --recipe fast --out ablation.html",
            "audit training_rows_of_march.csv --test test_rows_of_april.csv --recipe fast "
            "--out audit.html",
        ):
            app(command.split(), standalone_mode=False)
    return directory


@pytest.fixture(scope="module")
def classifier(environment):
    return textmill.Classifier("fast").fit(TEXTS, LABELS)


def open_page(page, path):
    page.goto(Path(path).absolute().as_uri())
    return page.locator("section.set:not([hidden])")


def has_no_overflow(page):
    boxes = "[document.documentElement, ...document.querySelectorAll('.table-container')]"
    return page.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)")


def test_a_confusion_cell_opens_its_examples_with_highlighted_words(pages_directory, page):
    directory = pages_directory / "noisy"
    section = open_page(page, directory / "report.html")
    details = read_json(directory / "details.json")["test"]
    accuracy = read_json(directory / "metrics.json")["test"]["accuracy"]
    assert f"{accuracy:.0%}" in page.inner_text(".lead")
    assert sum(map(int, section.locator(".matrix button").all_inner_texts())) == details["rows"]
    top_words = page.locator("tr:has(td:first-child :text-is('positive')) .chip").all_inner_texts()
    assert set(top_words[:5]) == set(CUES["positive"]) and len(set(top_words)) == len(top_words)

    section.locator(""".matrix [data-query='{"gold":1,"predicted":2}']""").click()
    expect(page.locator("dialog h3")).to_have_text("Labelled negative, answered positive")
    texts = page.locator("dialog li")
    assert texts.count() == details["confusion"][1][2] > 0
    for text in texts.all():
        assert HTML_PAYLOAD in text.inner_text()
        assert set(text.locator("mark").all_inner_texts()) & set(CUES["positive"])
    assert page.locator("img, b").count() == 0
    page.click("dialog .close")
    page.click("#choice button:text-is('cv')")
    cv_row_count = read_json(directory / "details.json")["cv"]["rows"]
    assert f"{cv_row_count} training texts" in section.inner_text()


def test_the_dialog_stays_open_while_text_is_selected(pages_directory, page):
    open_page(page, pages_directory / "noisy/report.html").locator(".link").first.click()
    text_box = page.locator("dialog .text").first.bounding_box()
    dialog_left = page.locator("dialog").bounding_box()["x"]
    y = text_box["y"] + 10
    for end_x in (dialog_left + 5, dialog_left - 20):  # the dialog's padding, then the backdrop
        page.mouse.move(text_box["x"] + 200, y + 1)
        page.mouse.down()
        page.mouse.move(end_x, y)
        page.mouse.up()
        expect(page.locator("dialog")).to_be_visible()
    page.mouse.click(dialog_left + 5, y)
    expect(page.locator("dialog")).to_be_visible()
    page.mouse.click(dialog_left - 20, y)
    expect(page.locator("dialog")).to_be_hidden()


def test_a_row_without_an_id_is_shown_by_its_line(pages_directory, page):
    open_page(page, pages_directory / "noisy/report.html").locator(".link").first.click()
    lines = (pages_directory / "noisy.csv").read_text().splitlines()
    text, note = page.locator("dialog li").first.locator("p").all_inner_texts()
    assert lines[int(note.rpartition("line ")[2]) - 1].startswith(text)
    for row in parse_csv((pages_directory / "noisy/predictions/test.csv").read_text()):
        assert (row["file"], int(row["line"])) == ("noisy.csv", int(row["id"]) + 1)


def test_the_dialog_filters_by_class_name_and_id(pages_directory, page):
    open_page(page, pages_directory / "topics/report.html").locator(".link").first.click()
    notes = page.locator("dialog li .note")
    all_notes = notes.all_inner_texts()
    class_name, row_id = all_notes[0].split()[1].rstrip(","), all_notes[0].split()[-1]
    for query in (class_name, row_id):
        expected = [note for note in all_notes if query in note]
        page.fill("dialog input", query.replace("_", " ").upper())
        assert notes.all_inner_texts() == expected != all_notes


@pytest.mark.parametrize("width", [390, 1280])
def test_no_table_is_clipped_and_the_matrix_keeps_its_cells(pages_directory, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_page(page, pages_directory / "audit.html")
    assert "test_rows_of_april.csv" in page.inner_text("body") and has_no_overflow(page)
    matrix = open_page(page, pages_directory / "topics/report.html").locator(".matrix")
    boxes = matrix.locator("td").evaluate_all(
        "cells => cells.map(cell => [cell.offsetWidth, cell.offsetHeight])"
    )
    assert len(boxes) == 144 and has_no_overflow(page)
    assert all(cell_width >= 18 and cell_height <= 50 for cell_width, cell_height in boxes)


def test_a_long_table_sorts_filters_fits_a_narrow_viewport_and_prints_in_full(
    pages_directory, page
):
    page.set_viewport_size({"width": 390, "height": 800})
    section = open_page(page, report_file := pages_directory / "topics/report.html")
    table = section.locator("table.data").first

    def get_visible_cells(column):
        return table.locator(
            f"tr:not([hidden], .collapsed) td[data-name={column}]"
        ).all_inner_texts()

    assert (
        has_no_overflow(page)
        and len(get_visible_cells("f1")) == 12
        and get_visible_cells("f1") == sorted(get_visible_cells("f1"))
    )
    assert len(set(section.locator(".matrix thead span").all_inner_texts())) == 12
    for _ in range(2):
        table.locator("th button:text-is('f1')").click()
    assert get_visible_cells("f1")[0] == "1.000"
    section.locator("input").first.fill("class_c7")
    assert len(get_visible_cells("f1")) > 0 and all(
        "class_c7" in text for text in table.locator("tbody tr:not([hidden])").all_inner_texts()
    )
    table.locator("tr:not([hidden]) .link").first.click()
    assert page.locator("dialog li").count() > 0
    if page.context.browser.browser_type.name == "chromium":  # only Chromium emulates print media
        open_page(page, report_file)
        page.emulate_media(media="print")
        assert table.locator("tbody tr:visible").count() == 77


def test_an_ablation_puts_score_change_and_verdict_first(cli, train_csv):
    stdout = cli("ablate", train_csv, "--recipe", "fast").out
    assert stdout.splitlines()[1].split()[:4] == ["features", "macro_f1", "change", "verdict"]
    assert "f1 positive" not in stdout and "'unclear' means" in stdout


def test_an_ablation_page_starts_with_its_summary(pages_directory, page):
    page.set_viewport_size({"width": 390, "height": 800})
    open_page(page, pages_directory / "ablation.html")
    assert page.inner_text("h1 + .lead").startswith("With all features, macro_f1 on held-out")
    page.click("summary")
    assert has_no_overflow(page) and "Pieces of words" in page.inner_text("body")


def test_small_values_have_no_sign_and_truncated_names_stay_distinct():
    assert [
        format_value("p", 0.0002),
        format_value("change", -0.0002),
        format_value("f1", -1e-9),
    ] == [
        "below 0.001",
        "0.000",
        "0.000",
    ]
    names = ["x" * 50 + end + "y" * 50 for end in ("first", "second")] + ["short", "z" * 99]
    names += [f"{'q' * 40}{a}{'row' * 40}{b}" for a in "12" for b in "12"]
    truncated = truncate_names(names, 24)
    assert (
        len(set(truncated)) == len(names)
        and max(map(len, truncated)) == 24
        and "first" in truncated[0]
    )


def test_train_names_the_weakest_class_and_a_next_step(cli):
    generator = random.Random(0)
    rows = [
        row | {"label": generator.choice(["glad", "happy"])} if row["label"] == "positive" else row
        for row in generate_reviews(900, noise=0)
    ]
    stdout = cli("train", write_csv("t.csv", rows), "--out", "m").out
    assert stdout.partition("weakest classes")[2].splitlines()[3].split()[0] in ("glad", "happy")
    assert "Next: Read the texts where 'glad' and 'happy' are mixed up" in stdout
    assert cli("--version").out.startswith("textmill 0.")


def test_vector_contributions_are_attributed_to_words():
    model = textmill.Classifier({"features": {"vectors": True}}).fit(TEXTS, LABELS)
    explanation = model.explain("the kettle was dreadful today")
    assert (explanation.label, explanation.features[0].feature) == ("negative", "dreadful")
    assert explanation.bias == pytest.approx(model.model_.predictor.bias[0], abs=1e-4)
    assert sum(word.contribution for word in explanation.words) == pytest.approx(
        explanation.score - explanation.bias
    )


def test_models_reports_and_explanations_have_notebook_representations(classifier, page):
    assert "negative, neutral, positive" in html.unescape(classifier._repr_html_())
    assert "&lt;mark" in classifier.explain("awful")._repr_html_()
    assert "240 training texts" in repr(classifier.report())
    test_rows = generate_reviews(60, seed=4)
    report = classifier.report(
        [row["text"] for row in test_rows], [row["label"] for row in test_rows]
    )
    Path("notebook.html").write_text(report._repr_html_(), "utf-8")
    open_page(page, "notebook.html")
    expect(page.frame_locator("iframe").locator(".lead")).to_contain_text("On 60 texts")
    assert TEXTS[0].encode() not in pickle.dumps(classifier)


def test_studies_accept_lists_and_data_frames():
    frame = pl.DataFrame({"text": TEXTS, "shop": ["a", "b"] * 120})
    ablation = textmill.ablate(frame, LABELS, recipe="fast", text="text", features=["shop"])
    verdicts = dict(ablation.select("features", "verdict").rows())
    assert verdicts["only category:shop"] == "worse" and verdicts["without words"] == "unclear"
    selection = textmill.select(TEXTS, LABELS, recipe="fast")
    assert selection["recipe"].to_list() == ["as given", "selected"]
    assert (
        textmill.Classifier(selection["settings"][1]).fit(TEXTS, LABELS).score(TEXTS, LABELS) > 0.85
    )
    length_only = textmill.Classifier({"features": {"length_bins": True}})
    comparison = textmill.compare({"fast": "fast", "blind": length_only}, TEXTS, LABELS)
    assert comparison["verdict"].to_list() == [None, "worse"]
