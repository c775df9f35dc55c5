"""Checks a sensor while flashing: the user's file on the host, and a first reading on the board."""

import ast
import json
import tempfile
from pathlib import Path

from dotswarm._common.errors import BoardError, Error, InputError
from dotswarm._common.wording import listed, printable, size
from dotswarm._files.text import decode

from .chips import family_of
from .compiler import compile_module
from .config import Config, link_of
from .repl import Repl

MODULE = "dotswarm_sensor"
FILE = f"{MODULE}.py"
MAX_BYTES = 100_000

_TRIAL = """\
import json, sys
from dotswarm_node.roles import sources
sys.modules.pop({module!r}, None)
try:
    source = sources.open_source({settings!r})
    result = ["%g" % x for x in sources.first_sample(source)]
    if sources.form_of(source) >= 0:
        result = ["blocks of " + source.FORMAT]
except Exception as error:
    result = type(error).__name__ + ": " + str(error)
print(repr(json.dumps(result)))
"""


def read_source(path: Path) -> bytes:
    """Return a sensor's Python file in UTF-8, or raise InputError if a board could not use it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {size(MAX_BYTES)}, more than a board can compile.")
    try:
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Mend it.") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError(f"{path} is not a Python file. Give one that defines read().") from None
    for node in tree.body:
        endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant)
        if endless and not any(isinstance(inner, ast.Break) for inner in ast.walk(node)):
            raise InputError(
                f"{path}, line {node.lineno}: this loop would keep the firmware from starting. "
                "Take it out; the board calls read() itself."
            )
    names = {
        getattr(node, key, None) for node in ast.walk(tree) for key in ("name", "asname", "id")
    }
    if not names & {"read", "readinto", "*"}:
        raise InputError(
            f"{path} has no read(). Define one that returns numbers, or else readinto()."
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.py").write_bytes(text.encode())
        try:
            compile_module(Path(folder, "source.py"), path.name, Path(folder, "out"), "rv32imc")
        except Error as error:
            raise InputError(f"{error}. Keep to what MicroPython knows.") from None
    return text.encode()


def check_pins(config: Config, chip: str) -> None:
    """Raise InputError if a configuration has a board sample pins that its chip cannot."""
    family = family_of(chip)
    if family is None or "sensors" not in config.get("roles", ()):
        return
    remedy = f"give --adc some of GPIO {family.adc_pins[0]} to {family.adc_pins[-1]}"
    pins = [pin for pin in config.get("sensors", {}).get("adc", ()) if pin not in family.adc_pins]
    if unfit := [str(pin) for pin in pins if pin not in family.shared_adc_pins]:
        raise InputError(f"An {family.name} cannot sample GPIO {listed(unfit)}; {remedy}.")
    if pins and link_of(config) != "serial":
        raise InputError(
            f"An {family.name} cannot sample GPIO {listed(map(str, pins))} while its radio is on, "
            f"as that takes ADC block 2; {remedy}."
        )


def first_reading(repl: Repl, settings: dict[str, object]) -> str:
    """Have a board read its sensor once. Return the values as text, or raise BoardError."""
    result = json.loads(repl.evaluate(_TRIAL.format(module=MODULE, settings=settings)))
    if isinstance(result, str):
        raise BoardError(
            f"The board on {repl.port} could not read its sensor ({printable(result)}); "
            "check the wiring, and --adc or --sensor, and run flash again."
        )
    return ", ".join(result)
