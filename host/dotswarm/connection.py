"""From a URL to a fleet."""

from importlib import import_module
from numbers import Real
from urllib.parse import urlsplit

from .backend import Backend
from .errors import InputError
from .fleet import Fleet
from .wording import listed

DEFAULT_URL = "emulator://?boards=8"
DEFAULT_TIMEOUT, MAX_TIMEOUT = 10.0, 3600

# Each module has an `open_backend(url, timeout)`. Only the one in use is imported.
_SCHEMES = {
    "emulator": ".emulator.backend",
    "micropython": ".processes.backend",
    "mqtt": ".links.mqtt",
    "mqtts": ".links.mqtt",
    "serial": ".links.serial",
    "espnow": ".links.serial",
}


def connect(url: str = DEFAULT_URL, *, timeout: float = DEFAULT_TIMEOUT) -> Fleet:
    """Find the boards at a fleet URL.

    `timeout` is how many seconds any wait may last without progress, here and in later calls.
    """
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
    backend: Backend = module.open_backend(parts, check_timeout(timeout))
    return Fleet(backend)


def check_timeout(timeout: float) -> float:
    if not (isinstance(timeout, Real) and 0 < timeout <= MAX_TIMEOUT):
        raise InputError(
            f"The timeout must be over 0 and at most {MAX_TIMEOUT} s; got {timeout!r}."
        )
    return float(timeout)
