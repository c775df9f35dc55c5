"""Keeps a board's settings on this computer from before it is erased until they are back on it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from dotswarm._common.errors import InputError
from dotswarm._settings.folders import config_folder
from dotswarm._settings.records import write_private

from .config import Config, is_sound

VERSION = 1


@dataclass(frozen=True)
class Backup:
    """What outlasts an erasure: the configuration, and the text of the sensor's file, if any."""

    config: Config = field(default_factory=dict)
    sensor: str = ""


def save(mac: str, backup: Backup) -> None:
    """Store the settings of the board with this MAC address, if it has any."""
    if backup.config:
        write_private(_path(mac).name, {"version": VERSION, **asdict(backup)})


def load(mac: str) -> Backup:
    """Return a board's stored settings, which are empty unless a run of `flash` was cut short."""
    path = _path(mac)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] == VERSION and is_sound(stored["config"]):
            return Backup(stored["config"], str(stored["sensor"]))
    except (FileNotFoundError, NotADirectoryError):
        return Backup()
    except (OSError, ValueError, TypeError, KeyError):
        pass
    raise InputError(
        f"Cannot read {path}, which has this board's settings; mend it, or delete it to set the "
        "board up afresh."
    )


def forget(mac: str) -> None:
    """Delete a board's stored settings, and the passwords in them."""
    if _path(mac).exists():
        _path(mac).unlink()


def _path(mac: str) -> Path:
    return config_folder() / f"board-{mac}.json"
