"""What this computer remembers: the boards that it flashed, their keys, its broker's password."""

import json
import re
import secrets
from dataclasses import asdict, dataclass, field, replace

from dotswarm._common.errors import InputError
from dotswarm._files.writing import write_file

from .folders import config_folder

VERSION = 1


@dataclass(frozen=True)
class FlashedBoard:
    """A board that was flashed on this computer, and the port that it was on."""

    name: str
    link: str
    port: str
    usb: str  # Its vendor, product and serial number; empty if the port is not USB.


@dataclass
class Records:
    """The contents of records.json in the configuration folder."""

    boards: dict[str, FlashedBoard] = field(default_factory=dict)  # By the chip's own id.
    last_fleet: str = ""  # The URL of the last fleet that was set up, without its password.
    broker: str = ""  # The URL from the last `dotswarm broker`, without its password.
    broker_password: str = ""
    broker_logins: list[str] = field(default_factory=list)  # Each as USER@HOST:PORT.
    keys: dict[str, str] = field(default_factory=dict)  # By fleet; empty for one that has none.


def read() -> Records:
    """Return the stored records, or empty ones if there is no file."""
    path = config_folder() / "records.json"
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("version")) == VERSION:
            boards = {key: FlashedBoard(**board) for key, board in stored.pop("boards").items()}
            return Records(boards, **stored)
    except (FileNotFoundError, NotADirectoryError):
        return Records()
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"Cannot read {path}; mend it, or delete it and flash again.") from None
    raise InputError(f"{path} is of version {version}, from a later dotswarm; upgrade this one.")


def remember_board(chip_id: str, board: FlashedBoard, fleet: str) -> None:
    """Record a flashed board, and note the URL `fleet` as that of the fleet last set up."""
    records = read()
    records.boards.pop(chip_id, None)  # The last board on a port is the one that counts.
    records.boards[chip_id] = board
    records.last_fleet = fleet
    _write(records)


def remember_key(fleet: str, key: str) -> None:
    """Record a fleet's key, or with "" that it has none."""
    records = read()
    if records.keys.get(fleet) != key:
        _write(replace(records, keys={**records.keys, fleet: key}))


def remember_broker(url: str) -> None:
    """Record the URL of this computer's broker, and note it as that of the fleet last set up."""
    _write(replace(read(), last_fleet=url, broker=url))


def flashed_ports(link: str, present: dict[str, str]) -> list[str]:
    """Return the ports that now seem to have a board that was flashed for this link.

    `present` has the identity of each USB port, by its name.
    Opening a port can restart whatever is on it, so unknown devices are never tried.
    """
    boards = [replace(board, usb=_steady(board.usb)) for board in read().boards.values()]
    # Cheap bridges have no serial number, or all the same one, so the port's name decides first.
    by_name = {(board.port, board.usb): board for board in boards}
    found = []
    for port, usb in zip(present, map(_steady, present.values()), strict=True):
        twins = [board for board in boards if board.usb == usb and not usb.endswith(":")]
        known = [by_name[port, usb]] if (port, usb) in by_name else twins
        if known and all(board.link == link for board in known):
            found.append(port)
    return found + [
        port for (port, usb), board in by_name.items() if not usb and board.link == link
    ]


def _steady(usb: str) -> str:
    """Drop the four digits after the MAC address, which MicroPython's USB leaves uninitialised."""
    return re.sub(r"(?i)^(303a:\w{4}:[0-9a-f]{12})[0-9a-f]{4}$", r"\1", usb)


def broker_password(login: str) -> str:
    """Return the password of this computer's broker. Boards keep it, so it is made only once."""
    records = read()
    if not records.broker_password or login not in records.broker_logins:
        records.broker_password = records.broker_password or secrets.token_hex(12)
        records.broker_logins = sorted({*records.broker_logins, login})
        _write(records)
    return records.broker_password


def known_user(broker: str) -> str:
    """Return the user if this HOST:PORT is that of this computer's own broker."""
    logins = (login.rpartition("@") for login in read().broker_logins)
    return next((user for user, _, own in logins if own == broker), "")


def known_password(login: str) -> str:
    """Return the password if this login is to this computer's own broker."""
    records = read()
    return records.broker_password if login in records.broker_logins else ""


def write_private(name: str, fields: dict[str, object]) -> None:
    """Write a JSON file in the configuration folder, which only its owner can read."""
    folder = config_folder()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make {folder}: {error.strerror}. Set DOTSWARM_CONFIG to another folder."
        ) from None
    write_file(folder / name, json.dumps(fields, indent=2).encode(), private=True)


def _write(records: Records) -> None:
    write_private("records.json", {"version": VERSION, **asdict(records)})
