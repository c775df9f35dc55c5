"""`connect`, which opens the fleet that a URL describes."""

from contextlib import ExitStack, closing
from importlib import import_module
from numbers import Real
from os import PathLike
from pathlib import Path
from urllib.parse import urlsplit

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._common.wording import listed
from dotswarm._core.backend import Backend
from dotswarm._monitor.trace import Trace

from .fleet import Fleet

DEFAULT_URL = "emulator://?boards=8"
DEFAULT_TIMEOUT, MAX_TIMEOUT = 10.0, 3600

# Each module has an `open_backend(url, timeout)`. Only the one in use is imported.
_SCHEMES = {
    "emulator": "dotswarm._simulation.emulator.backend",
    "micropython": "dotswarm._simulation.processes.backend",
    "rv32": "dotswarm._simulation.rv32.backend",
    "mqtt": "dotswarm._links.mqtt",
    "mqtts": "dotswarm._links.mqtt",
    "serial": "dotswarm._links.serial",
    "espnow": "dotswarm._links.serial",
}


@public
def connect(
    url: str = DEFAULT_URL,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    trace: str | PathLike[str] | Trace | None = None,
) -> Fleet:
    """Connect to a fleet of boards, real or simulated.

    Args:
        url: Which fleet: `emulator://`, `micropython://`, `serial://`, `espnow://`, or
            `mqtt://HOST/NAME`. docs/fleets.md lists each kind's options.
        timeout: How many seconds any wait may last without progress, in this call and in later
            ones. An hour at most.
        trace: A file that gets a record of every frame and task, once the fleet is closed.

    Returns:
        The fleet, once its boards have answered.

    Raises:
        InputError: The URL or the timeout is invalid.
        LinkError: The broker or a port cannot be reached, or a program is missing.
        BoardError: No board answered, or fewer than the URL's `boards=`.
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
    module = import_module(_SCHEMES[parts.scheme])
    with ExitStack() as stack:
        if isinstance(trace, str | PathLike):
            trace = stack.enter_context(closing(Trace(Path(trace))))
        elif not isinstance(trace, Trace | None):
            raise InputError(f"trace takes the name of a file; got {trace!r}.")
        backend: Backend = module.open_backend(parts, check_timeout(timeout))
        if trace is not None:
            stack.callback(trace.follow(backend))
        stack.callback(backend.close)
        return Fleet(backend, stack.pop_all().close, url)


def check_timeout(timeout: float) -> float:
    """Return a timeout in seconds, or raise if it is not a usable one."""
    if not (isinstance(timeout, Real) and 0 < timeout <= MAX_TIMEOUT):
        raise InputError(
            f"The timeout must be over 0 and at most {MAX_TIMEOUT} s; got {timeout!r}."
        )
    return float(timeout)
