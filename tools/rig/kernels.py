"""Makes the same calls on each version of some kernels, and returns what each left in its buffers.

A call is a function's name and its arguments: integers, bytearrays, and arrays of int32.
"""

import json
import os
import re
import subprocess
from array import array
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any, TypeAlias

import pytest

from dotswarm._provision.compiler import (
    FEATURES_MODULE,
    NETWORK_MODULE,
    compile_firmware,
    machine_code,
    sources,
)
from dotswarm._provision.programs import MicroPython

from . import chips

Calls: TypeAlias = Sequence[tuple[Any, ...]]

_CALLS_A_RUN = 16  # Both emulators slow down with many pieces of memory.
_FEATURE_KERNELS = (
    "find_extremes",
    "to_fixed",
    "taper",
    "transform",
    "add_powers",
    "to_decibels",
    "standardize",
    "quantize",
    "pack",
    "spread",
)
_SCRIPT = """
import json, sys
from array import array
kernels = __import__("dotswarm_node.kernels." + sys.argv[1], None, None, ("",))
for line in sys.stdin:
    name, *given = json.loads(line)
    arguments = [
        array("i", x) if type(x) is list else bytearray.fromhex(x) if type(x) is str else x
        for x in given
    ]
    getattr(kernels, name)(*arguments)
    print(json.dumps([bytes(x).hex() for x in arguments if type(x) is not int]))
"""


def under_cpython(kernels: object, calls: Calls) -> list[list[str]]:
    """Make the calls on a Python object; return each call's buffers, in hexadecimal."""
    results = []
    for name, *given in calls:
        arguments = list(map(copy, given))
        getattr(kernels, name)(*arguments)
        results.append(_buffers(arguments))
    return results


def under_micropython(program: MicroPython, folder: Path, module: str, calls: Calls) -> list[Any]:
    """Make the calls on a kernel module under MicroPython; return each call's buffers."""
    if program.arch is None:
        pytest.skip("MicroPython has no viper on this processor")
    compile_firmware(folder, program.arch)
    lines = (json.dumps(call, default=_spell) + "\n" for call in calls)
    output = subprocess.check_output(
        [program.path, "-c", _SCRIPT, module],
        input="".join(lines),
        text=True,
        env={"MICROPYPATH": str(folder)},
    )
    return [json.loads(line) for line in output.splitlines()]


def on_chip(arch: str, module: str, calls: Calls) -> list[list[str]]:
    """Make the calls on a module's code on an emulated chip; return each call's buffers."""
    if arch == "xtensawin" and not chips.QEMU:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("qemu-xtensa is not installed")
    if module == "machine_code":
        functions = machine_code(arch)
    elif module == "machine_network":
        functions = {"run": machine_code(arch, NETWORK_MODULE)["network"]}
    elif module == "machine_features":  # One function, whose first argument chooses the kernel.
        functions = dict.fromkeys(_FEATURE_KERNELS, machine_code(arch, FEATURES_MODULE)["features"])
        calls = [(name, _FEATURE_KERNELS.index(name), *given) for name, *given in calls]
    else:
        source = sources()[f"dotswarm_node/kernels/{module}.py"]
        names = re.findall(r"@micropython.viper\ndef _?(\w+)", source.read_text("utf-8"))
        functions = dict(zip(names, chips.compile_viper(source, arch), strict=True))
    results: list[list[str]] = []
    for at in range(0, len(calls), _CALLS_A_RUN):
        some = [(functions[name], *given) for name, *given in calls[at : at + _CALLS_A_RUN]]
        results += map(_buffers, chips.run(arch, some).buffers)
    return results


def _spell(buffer: "bytearray | array[int]") -> str | list[int]:
    return buffer.tolist() if isinstance(buffer, array) else buffer.hex()


def _buffers(arguments: list[Any]) -> list[str]:
    return [bytes(x).hex() for x in arguments if not isinstance(x, int)]
