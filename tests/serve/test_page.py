"""The server's page, in a browser."""

from playwright.sync_api import expect
from support import generate_reviews, serve_in_subprocess, write_csv

# Defers each response until the test releases it, and delivers it even if its request was aborted.
DEFER_RESPONSES = """() => {
  const originalFetch = fetch;
  window.deferred = [];
  window.fetch = (url, options) => originalFetch(url, {...options, signal: null}).then(response =>
    new Promise(resolve => deferred.push({options, release: () => resolve(response)})));
}"""


def classify_text(page, text):
    # Setting the value is faster than typing.
    page.locator("textarea").evaluate("(textarea, text) => textarea.value = text", text)
    page.click("button")


def test_the_page_shows_only_the_prediction_for_the_current_text(model, page):
    with serve_in_subprocess(model, "--max-bytes", "300000") as url:
        page.goto(url)
        page.fill("textarea", "I love it <img src=x onerror=alert(1)>")
        page.dblclick("button")
        expect(page.locator("#answer")).to_have_text(["positive"])
        assert "<img src=x" in page.inner_text(".text")
        assert "positive" in page.inner_text(".grounds")

        classify_text(page, "žluťoučký kůň úpěl")
        expect(page.locator("#review")).to_contain_text("unlike")

        classify_text(page, " ")
        expect(page.locator("#answer")).to_have_text("No text to classify")
        assert "Confidence" not in page.inner_text("#result")

        classify_text(page, "awful kettle " * 16_600)
        expect(page.locator("#answer")).to_have_text("negative", timeout=30_000)
        assert page.locator("#result *").count() < 3000

        classify_text(page, "x" * 300_001)
        expect(page.locator("#status")).to_contain_text("larger than the limit")
        assert page.inner_text("#result") == ""

        page.evaluate(DEFER_RESPONSES)
        classify_text(page, "wonderful")
        expect(page.locator("#status")).to_have_text("Classifying…")
        classify_text(page, "terrible")
        while page.evaluate("deferred.length") < 2:
            page.wait_for_timeout(20)
        page.evaluate("deferred.find(entry => entry.options.body.includes('terrible')).release()")
        expect(page.locator("#answer")).to_have_text("negative")
        page.evaluate("deferred.forEach(entry => entry.release())")
        page.wait_for_timeout(200)
        expect(page.locator("#answer")).to_have_text(["negative"])
    classify_text(page, "great")
    expect(page.locator("#status")).to_contain_text("could not be reached")
    assert page.inner_text("#result") == ""


def test_the_page_offers_known_values_and_explains_every_label(cli, page):
    pairs = zip(generate_reviews(200, 0, 0), generate_reviews(201, 1, 0)[1:], strict=True)
    rows = [
        {
            "text": f"{first['text']} {second['text']}",
            "shop": ["north", "south"][index % 2],
            "tags": f"{first['label']}|{second['label']}",
        }
        for index, (first, second) in enumerate(pairs)
    ]
    cli("train", write_csv("t.csv", rows), "--label", "tags", "--feature", "shop", "--out", "m")
    with serve_in_subprocess("m") as url:
        page.goto(url)
        assert "Known values: north, south" in page.inner_text("form")
        classify_text(page, "a wonderful lamp and a terrible box")
        expect(page.locator(".grounds")).to_have_count(2)
        assert set(page.locator(".grounds strong").all_inner_texts()) == {"positive", "negative"}
