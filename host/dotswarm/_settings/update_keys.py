"""The update key of each board that allows updates, in update-keys.json beside records.json.

They have a file of their own, so that a computer can be given the fleet's key without them.
"""

import json
from dataclasses import asdict, dataclass

from dotswarm._common.errors import InputError

from .folders import config_folder
from .keys import is_key
from .records import write_private

FILE = "update-keys.json"
VERSION = 1


@dataclass(frozen=True)
class UpdateKey:
    """A board's name, the URL of its fleet without any password, and its key in hexadecimal."""

    name: str
    fleet: str
    key: str


def read() -> dict[str, UpdateKey]:
    """Return the stored keys by each chip's own id, or none if there is no file."""
    path = config_folder() / FILE
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["version"]) != VERSION:
            raise InputError(
                f"{path} is of version {version!r}, from a later dotswarm; upgrade this one."
            )
        keys = {chip_id: UpdateKey(**entry) for chip_id, entry in stored["boards"].items()}
        if all(
            is_key(entry.key) and isinstance(entry.name, str) and isinstance(entry.fleet, str)
            for entry in keys.values()
        ):
            return keys
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise InputError(
        f"Cannot read {path}; mend it, or delete it and run `dotswarm flash` on each board, which "
        "fetches its key."
    )


def remember(chip_id: str, entry: UpdateKey | None) -> None:
    """Record a board's key, or with None that it has none."""
    keys = read()
    if keys.pop(chip_id, None) != entry:
        keys |= {chip_id: entry} if entry else {}
        boards = {chip_id: asdict(entry) for chip_id, entry in keys.items()}
        write_private(FILE, {"version": VERSION, "boards": boards})
