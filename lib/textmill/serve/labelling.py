"""The labelling page and its endpoint, served on the loopback interface only."""

from typing import Annotated

import msgspec
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from textmill.analysis.labelling import LabellingSession, Queue
from textmill.core.errors import TextmillError
from textmill.corpus.journal import ClientEvent
from textmill.io.cells import replace_surrogates
from textmill.reporting.pages import render_template
from textmill.serve.http import LOOPBACK, create_base_app, create_json_response, read_body

_MAX_REQUEST_BYTES = 1_000_000


class StepRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The events that a tab saves, and the texts that it requests."""

    tab: str
    events: list[ClientEvent] = []
    count: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    queue: Queue = "unlabelled"
    keys: list[str] = []  # the texts to return first; with a `count` of 0, those that it shows


def create_app(session: LabellingSession, name: str) -> FastAPI:
    """Return the app for the input file `name`."""
    app = create_base_app(LOOPBACK[0], _MAX_REQUEST_BYTES, openapi_url=None)
    page = render_template("label.html", scripts=["tables.js", "label.js"], title=f"Label {name}")

    def handle_step(step: StepRequest) -> Response:
        try:
            conflicts = session.save_events(step.events)
        except (TextmillError, OSError) as error:
            content = {"detail": replace_surrogates(str(error)), "status": session.get_status()}
            return create_json_response(content, 503 if isinstance(error, OSError) else 422)
        texts = []
        if step.count:
            texts = session.select_texts(step.tab, step.count, step.queue, [*conflicts, *step.keys])
        else:
            session.reserve_texts(step.tab, step.keys)
        return create_json_response(
            {"conflicts": conflicts, "texts": texts, "status": session.get_status()}
        )

    @app.get("/")
    async def get_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"content-security-policy": "frame-ancestors 'none'"})

    @app.post("/step")
    async def post_step(request: Request) -> Response:
        # CSRF protection: a cross-site form cannot send JSON, and a script sends its Origin.
        headers = request.headers
        expected_origin = f"http://{headers['host']}"
        origin = headers.get("origin", expected_origin)
        if origin != expected_origin or headers.get("content-type") != "application/json":
            raise HTTPException(403, "Only the labelling page may send labels.")
        return await run_in_threadpool(handle_step, await read_body(request, StepRequest))

    return app
