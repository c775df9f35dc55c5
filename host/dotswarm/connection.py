"""From a URL to a fleet."""

import math
from importlib import import_module
from numbers import Real
from urllib.parse import urlsplit

from .backend import Backend
from .errors import InputError
from .fleet import Fleet
from .wording import listed

DEFAULT_URL = "emulator://?boards=8"
DEFAULT_TIMEOUT = 10.0

# Each module has an `open_backend(url, timeout)`. Some need POSIX, so they are imported late.
_SCHEMES = {
    "emulator": ".emulator.backend",
    "micropython": ".processes.backend",
    "mqtt": ".links.mqtt",
}


def connect(url: str = DEFAULT_URL, *, timeout: float = DEFAULT_TIMEOUT) -> Fleet:
    """Find the boards at a fleet URL.

    `timeout` is how many seconds any wait may last without progress, here and in later calls.
    """
    if not (isinstance(timeout, Real) and 0 < timeout < math.inf):
        raise InputError(f"The timeout must be a positive number of seconds; got {timeout!r}.")
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
    except ValueError:
        parts = None
    if parts is None or parts.scheme not in _SCHEMES:
        # The URL itself is not repeated, as it may hold a password.
        raise InputError(
            f"That is not a fleet's URL. The kinds are {listed(f'{s}://' for s in _SCHEMES)}, "
            f"as in {DEFAULT_URL} or mqtt://localhost:1883/lab."
        )
    module = import_module(_SCHEMES[parts.scheme], __package__)
    backend: Backend = module.open_backend(parts, float(timeout))
    return Fleet(backend)
