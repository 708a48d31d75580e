"""The HTTP API of `textmill serve`: responses, validation, batching and shutdown."""

import asyncio
import hashlib
import re
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
import textmill
from support import generate_reviews, serve_in_subprocess
from textmill.inference.persistence import Model, load_model
from textmill.serve import http
from textmill.serve.app import create_app


@pytest.fixture
def client(model):
    with (
        serve_in_subprocess(model, "--max-bytes", "100000") as url,
        httpx.Client(base_url=url, trust_env=False) as http_client,
    ):
        yield http_client


def post_invalid_body(client, content, path="/predict"):
    """Return the status code and the error message of the response to `content`."""
    response = client.post(path, content=content, headers={"content-type": "application/json"})
    return response.status_code, response.json()["detail"]


def test_valid_requests_are_served_and_invalid_ones_rejected(client):
    health = client.get("/health").json()
    assert health["classes"] == ["negative", "neutral", "positive"]
    assert health["sha256"] == hashlib.sha256(Path("model/model.textmill").read_bytes()).hexdigest()
    assert client.post("/explain", json={"texts": ["awful box " * 1500] * 2}).status_code == 413
    rows = [{"text": "love it", f"k{index}": 1} for index in range(3000)]  # all keys differ
    assert len(client.post("/predict", json={"rows": rows}).json()["predictions"]) == 3000
    assert set(client.get("/openapi.json").json()["paths"]) == {"/predict", "/explain", "/health"}

    texts = ["love it", ""]
    predictions = client.post("/predict", json={"texts": texts}).json()["predictions"]
    actual = [prediction["confidence"] for prediction in predictions]
    expected = textmill.load("model").predict_proba(texts).max(axis=1)
    assert actual == pytest.approx(expected, abs=1e-6)
    response = client.post("/explain", json={"rows": [{"text": "awful"}]})
    assert response.json()["explanations"][0]["label"] == "negative"

    for content, expected_status, expected_message in [
        (b'{"texts": "one"}', 422, "Expected `array | null`, got `str` - at `$.texts`"),
        (b'{"text": ["a"]}', 422, "unknown field `text`"),
        (b'{"texts": [', 422, "truncated"),
        (b"{}", 422, "at least one item"),
        (b'{"rows": [{}]}', 422, "no 'text'"),
        (b'{"rows": [{"text": "fine"}, {"txt": "a typo"}]}', 422, "text"),
        (b'{"rows": [{"text": "fine"}, {"text": null}]}', 422, "text"),
        (b'{"texts": [' + b'"",' * 10_001 + b'""]}', 413, "limit of 10,000"),
        (iter([b" " * 60_000] * 2), 413, "limit of 100,000 bytes"),
    ]:
        status, message = post_invalid_body(client, content)
        assert status == expected_status and expected_message in message, (status, message)
    unknown_label = b'{"texts": ["a"], "label": "odd"}'
    assert "unknown label" in post_invalid_body(client, unknown_label, "/explain")[1]
    unpaired_surrogate = b'{"texts": ["a"], "label": "\\ud83d"}'
    assert post_invalid_body(client, unpaired_surrogate, "/explain")[0] == 422
    assert 400 <= post_invalid_body(client, b"[" * 90_000)[0] < 500
    assert client.get("/health", headers={"host": "other.invalid"}).status_code == 400


def test_concurrent_requests_are_batched_and_fail_independently(model, monkeypatch):
    loaded_model, texts = load_model(model), [row["text"] for row in generate_reviews(40, 5)]
    expected = textmill.load(model).predict(texts).tolist()
    original_predict, batch_sizes = Model.predict, []

    def predict_or_fail(self, corpus, flag_unfamiliar):
        batch_sizes.append(len(corpus))
        if "invalid" in corpus.get_strings("text0"):
            raise textmill.TextmillError("bad row")
        return original_predict(self, corpus, flag_unfamiliar)

    async def stream_stalled_body():
        yield b"{"
        await asyncio.sleep(30)

    async def send_requests():
        transport = httpx.ASGITransport(create_app(loaded_model, ""))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            requests = [
                client.post("/predict", json={"texts": [text]}) for text in [*texts, "invalid"]
            ]
            requests.append(client.post("/predict", content=stream_stalled_body()))
            return await asyncio.gather(*requests)

    monkeypatch.setattr(Model, "predict", predict_or_fail)
    monkeypatch.setattr(http, "UPLOAD_TIMEOUT_SECONDS", 0.5)
    *responses, invalid_response, stalled_response = asyncio.run(send_requests())
    actual = [response.json()["predictions"][0]["prediction"] for response in responses]
    assert actual == expected
    assert max(batch_sizes) > 1
    assert (invalid_response.status_code, stalled_response.status_code) == (422, 408)


def test_sigterm_stops_the_server_during_a_stalled_upload(model):
    command = ["textmill", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        port = int(re.search(r":(\d+);", server.stderr.readline())[1])
        with socket.create_connection(("127.0.0.1", port)) as upload:
            upload.sendall(
                b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
            httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
            server.terminate()
            assert "Traceback" not in server.stderr.read()
            assert b" 408 " not in upload.recv(1000)  # it did not wait for the upload timeout
