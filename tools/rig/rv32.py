"""What tests and benchmarks need of rv32://: a check that it is built, and a fleet's insides."""

import os
import sys

from dotswarm import Fleet, LinkError
from dotswarm._fleet.fleet import session_of
from dotswarm._simulation.rv32.backend import Rv32Emulator
from dotswarm._simulation.rv32.flash import Flash
from dotswarm._simulation.rv32.processor import shared_processor


def require_rv32() -> None:
    """End the program if rv32:// is not built. That is a failure only in CI."""
    try:
        shared_processor()
    except LinkError as error:
        print(f"Not measured: {error}")
        sys.exit(1 if os.environ.get("CI") else 0)


def rv32_of(fleet: Fleet) -> Rv32Emulator:
    """Return the backend of an rv32:// fleet."""
    backend = session_of(fleet).backend
    assert isinstance(backend, Rv32Emulator)
    return backend


def flashes_of(fleet: Fleet) -> dict[int, Flash]:
    """Return each board's flash, by its number. A board takes its own from here when it boots."""
    return rv32_of(fleet).flashes
