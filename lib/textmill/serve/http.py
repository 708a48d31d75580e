"""Code shared by both servers: request limits, JSON errors, startup and shutdown."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from textmill.core.errors import TextmillError
from textmill.io.cells import replace_surrogates

LOOPBACK = ("127.0.0.1", "localhost", "::1")
UPLOAD_TIMEOUT_SECONDS = 10.0
_SHUTDOWN_TIMEOUT_SECONDS = 2


def create_json_response(content: Any, status: int = 200) -> Response:
    """Return a response with `content` encoded by msgspec."""
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def create_base_app(host: str, max_bytes: int, **options: Any) -> FastAPI:
    """Return an app that reports a `TextmillError` as HTTP 422. `options` go to FastAPI."""
    # The interactive docs would load scripts from the network.
    app = FastAPI(title="textmill", docs_url=None, redoc_url=None, **options)
    app.state.max_bytes = max_bytes
    if host in LOOPBACK[:2]:  # prevents DNS rebinding
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=list(LOOPBACK))

    @app.exception_handler(TextmillError)
    async def handle_error(request: Request, error: TextmillError) -> Response:
        return create_json_response({"detail": replace_surrogates(str(error))}, 422)

    return app


async def read_body[Body](request: Request, body_type: type[Body]) -> Body:
    """Return the JSON body of `request` as a `body_type`.

    Reading stops at the app's size limit, with or without a Content-Length header.
    """
    content, max_bytes = bytearray(), request.app.state.max_bytes
    try:
        async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                content += chunk
                if len(content) > max_bytes:
                    raise HTTPException(
                        413, f"The request is larger than the limit of {max_bytes:,} bytes."
                    )
        return msgspec.json.decode(content, type=body_type)
    except TimeoutError, ClientDisconnect:
        message = f"The request did not arrive within {UPLOAD_TIMEOUT_SECONDS:g} seconds."
        raise HTTPException(408, message, {"connection": "close"}) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise TextmillError(f"The request is not the JSON that is expected: {error}") from None


def run_server(app: FastAPI, host: str, port: int, on_listening: Callable[[str], None]) -> None:
    """Serve `app` until a signal arrives. `on_listening` gets the URL once the socket listens."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise TextmillError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url_host = f"[{host}]" if family == socket.AF_INET6 else host
    on_listening(f"http://{url_host}:{listener.getsockname()[1]}")
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_should_log)
    with suppress(KeyboardInterrupt):  # a signal is the normal way to stop a server
        uvicorn.Server(config).run([listener])


def _should_log(record: logging.LogRecord) -> bool:
    """Return False for the record of a request that was cancelled during shutdown."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
