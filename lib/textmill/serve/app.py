"""The prediction server: batch predict and explain, a health check, OpenAPI and a demo page."""

import asyncio
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from textmill.core.errors import TextmillError
from textmill.corpus.frames import to_table
from textmill.corpus.in_memory import InMemoryCorpus
from textmill.inference.explanation import Explanation, explain
from textmill.inference.persistence import Model
from textmill.io.tables import ID_NAMES, normalise_column_name
from textmill.reporting.glossary import REVIEW_REASON_DESCRIPTIONS, describe_blocks
from textmill.reporting.pages import compute_highlights, render_template
from textmill.runtime.progress import print_progress_message
from textmill.serve.batching import Batcher
from textmill.serve.http import (
    LOOPBACK,
    create_base_app,
    create_json_response,
    read_body,
    run_server,
)
from textmill.tasks.base import LARGE_CLASS_COUNT

MAX_PREDICT_ROWS, MAX_EXPLAIN_ROWS = 10_000, 100
_MAX_SCORES, _MAX_EXPLAIN_CHARACTERS = 1_000_000, 20_000
_MAX_INLINE_ROWS = 20  # parsing this many rows is faster than dispatching to a thread


class Batch(msgspec.Struct, forbid_unknown_fields=True):
    """Either `texts`, or `rows` with the columns that the model was trained on."""

    texts: list[str] | None = None
    rows: list[dict[str, str | int | float | None]] | None = None
    label: str | None = None  # to explain, instead of the predicted one
    top: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None = None  # limits features, omits words


def _build_corpus(model: Model, batch: Batch, max_rows: int) -> InMemoryCorpus:
    """Return the texts or rows of `batch` as a corpus. More than `max_rows` give HTTP 413."""
    items = batch.rows if batch.texts is None else batch.texts
    if not items or (batch.rows and batch.texts):
        raise TextmillError('Send {"texts": [...]} or {"rows": [...]}, with at least one item.')
    if len(items) > max_rows:
        raise HTTPException(413, f"{len(items):,} items are more than the limit of {max_rows:,}.")
    if not batch.rows:
        return model.schema.build_unlabelled_corpus(to_table(items))
    # Use only the model's columns, in one spelling each. Every column is padded to the row count,
    # so arbitrary keys would need quadratic memory.
    roles, names = model.schema.roles, dict[str, str]()
    expected_names = {"text", *ID_NAMES, *map(normalise_column_name, roles.list_names())}
    for name in dict.fromkeys(name for row in batch.rows for name in row):
        if normalise_column_name(name) in expected_names:
            names.setdefault(normalise_column_name(name), name)
    if len(roles.text) == 1 and names.keys().isdisjoint(
        ["text", normalise_column_name(roles.text[0])]
    ):
        raise TextmillError(f"The rows have no '{roles.text[0]}'.")
    table = to_table({name: [row.get(name) for row in batch.rows] for name in names.values()})
    return model.schema.build_unlabelled_corpus(table, texts_required=True)


def _explain_batch(model: Model, batch: Batch) -> Response:
    rows = _build_corpus(model, batch, MAX_EXPLAIN_ROWS)
    is_too_long = rows.count_characters().sum() > _MAX_EXPLAIN_CHARACTERS
    if is_too_long and (len(rows) > 1 or not batch.top):
        raise HTTPException(
            413,
            f"The texts to explain have more than {_MAX_EXPLAIN_CHARACTERS:,} characters. "
            "Send fewer; or one alone, with `top`.",
        )
    explanations = (
        explain(model, rows.take(slice(index, index + 1)), batch.label)
        for index in range(len(rows))
    )
    return create_json_response(
        {
            "explanations": [
                _serialise_explanation(explanation, batch.top) for explanation in explanations
            ]
        }
    )


def _serialise_explanation(explanation: Explanation, top: int | None) -> dict[str, Any]:
    """Return `explanation` as a JSON object. With `top`, it has that many features and no words."""
    truncated = replace(explanation, others=[])
    if top:
        truncated = replace(truncated, features=truncated.features[:top], words=[])
    others = [_serialise_explanation(other, top) for other in explanation.others]
    return vars(truncated) | {"highlights": compute_highlights(explanation), "others": others}


def _render_demo_page(model: Model) -> str:
    roles = model.schema.roles
    target_columns = [
        roles.term,
        roles.start,
        roles.end,
        roles.topic if model.schema.reads_target else None,
    ]
    return render_template(
        "try.html",
        scripts=["tables.js", "try.js"],
        title="Try this model",
        texts=roles.text,
        fields={
            name: model.metadata.get("categories", {}).get(normalise_column_name(name), [])
            for name in (*roles.features, *filter(None, target_columns))
        },
        words={
            "reasons": REVIEW_REASON_DESCRIPTIONS,
            "blocks": describe_blocks(model.plan, model.learner),
        },
    )


def create_app(
    model: Model, checksum: str, host: str = LOOPBACK[0], max_bytes: int = 1_000_000
) -> FastAPI:
    """Return the app that serves `model`.

    `checksum` is the SHA-256 of the model file, which /health reports. `max_bytes` limits the size
    of a request body.
    """
    app, page, batcher = create_base_app(host, max_bytes), _render_demo_page(model), Batcher(model)
    max_rows = min(MAX_PREDICT_ROWS, _MAX_SCORES // min(len(model.task.classes), LARGE_CLASS_COUNT))
    explain_lock = asyncio.Lock()  # one explanation at a time, so predictions are not starved
    schema = msgspec.json.schema_components([Batch])[1]["Batch"] | {
        "examples": [{"texts": ["I love it"]}]
    }
    openapi_extra = {
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
    }

    @app.post("/predict", openapi_extra=openapi_extra)
    async def predict(request: Request) -> Response:
        batch = await read_body(request, Batch)
        if len(batch.texts or batch.rows or ()) <= _MAX_INLINE_ROWS:
            rows = _build_corpus(model, batch, max_rows)
        else:
            rows = await run_in_threadpool(_build_corpus, model, batch, max_rows)
        return create_json_response({"predictions": await batcher.predict_rows(rows)})

    @app.post("/explain", openapi_extra=openapi_extra)
    async def explain_rows(request: Request) -> Response:
        batch = await read_body(request, Batch)
        async with explain_lock:
            return await run_in_threadpool(_explain_batch, model, batch)

    @app.get("/health")
    async def health() -> Response:
        task = model.task
        return create_json_response(
            {"status": "ok", "task": task.shape, "classes": task.classes, "sha256": checksum}
        )

    @app.get("/", include_in_schema=False)
    async def get_demo_page() -> HTMLResponse:
        return HTMLResponse(page)

    return app


def serve_model(model: Model, file: Path, host: str, port: int, max_bytes: int) -> None:
    """Serve `model`, which was loaded from `file`, until a signal arrives."""
    with file.open("rb") as stream:
        checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    app = create_app(model, checksum, host, max_bytes)
    run_server(
        app,
        host,
        port,
        lambda address: print_progress_message(f"Serving {file} at {address}; Ctrl-C stops."),
    )
