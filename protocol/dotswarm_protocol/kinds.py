"""How a kind of message is declared: its number, and the name and type of each fixed field.

    STOP = define(35, job="u32")

That line is the only statement of the message's layout. The host reads a message as a named tuple
with those fields. Names would cost a board heap, so this module never reaches one: the firmware's
compiler turns each declaration into a plain number and a `struct` format. A board's handler
unpacks the fields into local variables, and a test holds their names to the declaration.
"""

import pkgutil
from collections import namedtuple
from importlib import import_module
from pathlib import Path
from typing import Any

# The `struct` format of each kind's fixed fields, by its number.
FIELDS: dict[int, str] = {}

_FORMATS = {"u8": "B", "u16": "H", "u32": "I", "i16": "h", "i32": "i"}


class Kind(int):
    """A kind of message. It is its number in a frame's header, and knows its fields."""

    name: str  # That of its constant, such as "STOP". `all_kinds` fills it in.
    record: Any  # The class of named tuples that holds its fields.


def define(number: int, /, **fields: str) -> Kind:
    """Declare a kind of message, with its fields in their order on the wire."""
    if number in FIELDS:
        raise ValueError(f"Two kinds of message have the number {number}.")
    FIELDS[number] = format_of(**fields)
    kind = Kind(number)
    kind.record = namedtuple("Fields", fields)  # type: ignore[misc]
    return kind


def format_of(**fields: str) -> str:
    """Return the `struct` format of fields with these types."""
    return "<" + "".join(_FORMATS[name] for name in fields.values())


def all_kinds() -> dict[int, Kind]:
    """Return every kind that the protocol's modules declare, by its number."""
    kinds: dict[int, Kind] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        for name, value in vars(import_module(f"dotswarm_protocol.{module.name}")).items():
            if isinstance(value, Kind):
                value.name, kinds[value] = name, value
    return kinds
