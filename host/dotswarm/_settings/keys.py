"""Makes and looks up the keys that sign a fleet's frames. docs/security.md says where they live."""

import os
import re
import secrets

from dotswarm._common.errors import InputError
from dotswarm_protocol.signing import KEY_BYTES

from . import records

VARIABLE = "DOTSWARM_KEY"


def new_key() -> str:
    """Return a random key, in hexadecimal."""
    return secrets.token_hex(KEY_BYTES)


def is_key(text: object) -> bool:
    """Say whether a value is a key in hexadecimal."""
    return isinstance(text, str) and bool(re.fullmatch(f"[0-9a-fA-F]{{{2 * KEY_BYTES}}}", text))


def known_key(fleet: str) -> str | None:
    """Return a fleet's key from the environment or the records: "" for none, None if unknown.

    `fleet` is "serial", "espnow" or "mqtt/NAME".
    """
    given = os.environ.get(VARIABLE, "").strip()
    key = "" if given == "none" else given or records.read().keys.get(fleet)
    if key and not is_key(key):
        location = VARIABLE if given else "The key in records.json"
        raise InputError(f"{location} must be {2 * KEY_BYTES} hexadecimal digits, or none.")
    return key
