"""rv32:// boards that allow updates, and a look into their flash."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from unittest.mock import patch

from dotswarm import Fleet
from dotswarm._fleet.fleet import session_of
from dotswarm._provision import layout
from dotswarm._provision.deploy import CONFIG_FILE
from dotswarm._provision.sensors import FILE, MODULE
from dotswarm._settings import update_keys
from dotswarm._simulation.rv32.flash import Flash
from dotswarm._simulation.rv32.processor import shared_processor
from dotswarm._updating.procedure import Update, install, prepare
from dotswarm_protocol import updating

from .rv32 import flashes_of

ARCH = "rv32imc"
OLD_BUILD = b"earlier!"


@contextmanager
def own_settings() -> Iterator[None]:
    """Keep a benchmark's update keys out of the user's settings."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, DOTSWARM_CONFIG=folder):
        yield


def key_of(number: int) -> bytes:
    """Return the update key that `allow_updates` gives a board."""
    return sha256(bytes([number])).digest()[:16]


def old_firmware() -> dict[str, bytes]:
    """Return a firmware in which every module differs from today's, though it works the same."""
    files = layout.board_files(ARCH, is_updatable=True)
    # MicroPython reads no further than a module's end.
    changed = {path: data + b"old" for path, data in files.items() if path.startswith("lib/")}
    return files | changed | {layout.BUILD_FILE: OLD_BUILD}


def allow_updates(
    fleet: Fleet, number: int, flash: Flash | None = None, driver: bytes | None = None
) -> Flash:
    """Give a board `old_firmware` and a key, as `flash --updates` would, and restart it.

    The key goes into this computer's settings, so call this within `own_settings` or a test.
    """
    flashes, key = flashes_of(fleet), key_of(number).hex()
    config = json.loads(flashes[number].read_file(CONFIG_FILE)) | {"update_key": key}
    files = old_firmware()
    if driver is not None:
        config["sensors"], files[FILE] = {"module": MODULE}, driver
    flash = flash or Flash(shared_processor().littlefs, config["flash"])
    flash.install({CONFIG_FILE: json.dumps(config).encode()} | files, (updating.FOLDER,))
    update_keys.remember(str(number), update_keys.UpdateKey(config["name"], "rv32://", key))
    flashes[number] = flash
    restart(fleet, number)
    return flash


def restart(fleet: Fleet, number: int) -> None:
    """Cycle a board's power, and wait until the host has heard its new boot."""
    fleet.faults.restart(number)
    fleet.rest(1)
    fleet.survey()


def prepared(fleet: Fleet, number: int = 0, driver: bytes | None = None) -> Update:
    """Return the update that `dotswarm update` would send to a board."""
    session = session_of(fleet)
    return prepare(session, session.master.roster.boards[number], driver)


def update(fleet: Fleet, number: int = 0, driver: bytes | None = None) -> None:
    """Update a board's firmware, or its driver."""
    install(prepared(fleet, number, driver), lambda text: None)


def holds(flash: Flash, files: dict[str, bytes]) -> bool:
    """Say whether a board's flash has all these files, each whole."""
    try:
        return all(flash.read_file(path) == data for path, data in files.items())
    except FileNotFoundError:
        return False
