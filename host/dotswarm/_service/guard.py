"""Keeps other sites' pages, and anyone without the token, from reading the service or acting."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # So no text can be put into the page as HTML.
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """An ASGI application that passes on only the requests that may be answered."""

    def __init__(self, app: ASGIApp, token: str | None, page_paths: set[str]) -> None:
        """The `page_paths` hold no data. They need no token, so that the page can ask for it."""
        self._app, self._token, self._page_paths = app, token, page_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            """Add the headers that every answer has."""
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        # A site can point a name of its own at 127.0.0.1, and its page then counts as ours. With a
        # token that gains it nothing, since browsers store the token by name.
        if self._token is None and not _is_loopback(host):
            error = "Open the service as localhost or 127.0.0.1. Other names need a --token."
            return JSONResponse({"error": error}, 403)
        if path in self._page_paths:
            return None
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if is_foreign or headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return JSONResponse({"error": "Only the service's own page may ask for that."}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            error = "Give the service's token, in the header Authorization: Bearer TOKEN."
            return JSONResponse({"error": error}, 401, {"WWW-Authenticate": "Bearer"})
        return None


def _is_loopback(host: str) -> bool:
    """Say whether a Host header names this computer in a way that no other site can."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
