"""Listens on a port, and serves the web application from a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn

from dotswarm._common.errors import InputError

from .routes import make_app
from .service import Service

_SHORTEST_TOKEN = 16
_MOST_CONNECTIONS = 256
_MAKE_TOKEN = 'python -c "import secrets; print(secrets.token_urlsafe())"'


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Open the port, or raise InputError. Any address but loopback needs a token."""
    is_plain = token and token.isascii() and token.isprintable() and " " not in token
    if token is not None and not (is_plain and len(token) >= _SHORTEST_TOKEN):
        raise InputError(
            f"A token is {_SHORTEST_TOKEN} or more ASCII characters, without spaces. "
            f"This makes one: {_MAKE_TOKEN}"
        )
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if token is None and not ip_address(address[0]).is_loopback:
            raise InputError(
                f"Other computers can reach {host}, so the service needs a token there. Set "
                f"DOTSWARM_TOKEN to one. This makes one: {_MAKE_TOKEN}"
            )
        return socket.create_server((str(address[0]), port), family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another --port or --host."
        ) from None


def url_of(listener: socket.socket) -> str:
    """Return the address at which a browser finds the page."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextmanager
def serving(service: Service, listener: socket.socket, token: str | None) -> Iterator[None]:
    """Answer requests for the length of a `with` block."""
    config = uvicorn.Config(
        make_app(service, token),
        http="h11",  # It limits the size of a request's headers.
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
