"""The service's URLs: the page's files, the API behind them, and the metrics."""

import asyncio
import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from types import NoneType
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from dotswarm._common.errors import Error, InputError
from dotswarm._common.wording import listed

from . import metrics
from .guard import Guard
from .service import Service

_MOST_BYTES, _BODY_SECONDS = 4096, 10
_LONGEST_HISTORY = 10**9  # Seconds.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# The types that a field of JSON may have, by the words for them.
_KINDS = {
    "text": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "text or null": (str, NoneType),
}


def make_app(service: Service, token: str | None) -> ASGIApp:
    """Return the web application of a service."""

    def status(request: Request) -> Response:
        """Answer /api/status."""
        service.live.note_watcher()
        return _json(service.status())

    def history(request: Request) -> Response:
        """Answer /api/history."""
        seconds, now = _seconds(request.query_params.get("seconds", "3600")), service.live.now()
        return _json(service.history.timeline(now - seconds, now))

    def scrape(request: Request) -> Response:
        """Answer /metrics."""
        return Response(metrics.as_metrics(service.status()), media_type=metrics.CONTENT_TYPE)

    page = _page_routes()
    routes = [
        *page,
        Route("/api/status", status),
        Route("/api/history", history),
        Route("/metrics", scrape),
        _action("/api/record", service.record, label="text", seconds="number"),
        _action("/api/record/stop", service.recordings.stop),
        _action("/api/record/discard", service.recordings.discard, id="text"),
        _action("/api/train", service.train),
        _action("/api/model", service.use, name="text or null"),
    ]
    if machine := service.machine:
        routes += [
            _action("/api/machine/condition", machine.set_condition, condition="text"),
            _action("/api/machine/power", machine.set_power, board="text", on="boolean"),
        ]
    app = Starlette(
        routes=routes, exception_handlers=dict.fromkeys([Error, HTTPException], _refuse)
    )
    return Guard(app, token, {route.path for route in page})


def _page_routes() -> list[Route]:
    """Return a route for each of the page's files. No request's path reaches the file system."""

    def route(name: str, content: bytes) -> Route:
        """Return the route that answers with one file."""

        async def answer(request: Request) -> Response:
            """Answer with the file."""
            return Response(content, media_type=_MEDIA_TYPES[PurePath(name).suffix])

        return Route("/" if name == "index.html" else f"/page/{name}", answer)

    folder = files(__package__) / "page"
    own = [one for one in folder.iterdir() if PurePath(one.name).suffix in _MEDIA_TYPES]
    return [route(one.name, one.read_bytes()) for one in own]


def _action(path: str, act: Callable[..., None], **fields: str) -> Route:
    """Return the route that takes a POST of JSON with these fields, and passes them on in order."""

    async def answer(request: Request) -> Response:
        """Check the request, and act."""
        body = await _read_json(request)
        if not (
            isinstance(body, dict)
            and body.keys() == fields.keys()
            and all(type(body[name]) in _KINDS[kind] for name, kind in fields.items())
        ):
            wanted = listed(f"{name} ({kind})" for name, kind in fields.items()) or "no fields"
            raise InputError(f"{path} takes a JSON object with {wanted}.")
        await run_in_threadpool(act, *(body[name] for name in fields))
        return _json({})

    return Route(path, answer, methods=["POST"])


async def _read_json(request: Request) -> Any:
    # A form on another site cannot send this type, even from a browser that names no origin.
    if request.headers.get("content-type", "").partition(";")[0].lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    body = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for part in request.stream():
                if len(body := body + part) > _MOST_BYTES:
                    raise HTTPException(413, f"A request has {_MOST_BYTES:,} bytes at most.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive whole. Send it again.") from None
    try:
        return json.loads(body or "{}")
    except (ValueError, RecursionError):
        raise InputError("The request is not JSON.") from None


def _seconds(text: str) -> float:
    try:
        if 1 <= (seconds := float(text)) <= _LONGEST_HISTORY:
            return seconds
    except ValueError:
        pass
    raise InputError(f"seconds takes a number from 1 to {_LONGEST_HISTORY:,}.")


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _json({"error": error.detail}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    return _json({"error": str(error)}, 400)


def _json(content: Any, status: int = 200) -> Response:
    # As ASCII, since a label from a file may hold what UTF-8 cannot.
    return Response(json.dumps(content), status, media_type="application/json")
