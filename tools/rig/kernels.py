"""Makes the same calls on each version of some kernels, and returns what each left in its buffers.

A call is a function's name and its arguments: integers, bytearrays, and arrays of int32.
"""

import json
import subprocess
from array import array
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any, TypeAlias

import pytest

from benchmarks.rv32 import Rv32Kernels
from dotswarm.processes.programs import MicroPython
from dotswarm.provision.compiler import compile_firmware

Calls: TypeAlias = Sequence[tuple[Any, ...]]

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
    results = []
    for name, *given in calls:
        arguments = list(map(copy, given))
        getattr(kernels, name)(*arguments)
        results.append(_buffers(arguments))
    return results


def under_micropython(program: MicroPython, folder: Path, module: str, calls: Calls) -> list[Any]:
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


def as_rv32(module: str, calls: Calls) -> list[list[str]]:
    kernels, results = Rv32Kernels(module), []
    for name, *given in calls:
        arguments = [x if isinstance(x, int) else bytearray(x) for x in given]
        kernels.call(name, *arguments)
        results.append(_buffers(arguments))
    return results


def _spell(buffer: "bytearray | array[int]") -> str | list[int]:
    return buffer.tolist() if isinstance(buffer, array) else buffer.hex()


def _buffers(arguments: list[Any]) -> list[str]:
    return [bytes(x).hex() for x in arguments if not isinstance(x, int)]
