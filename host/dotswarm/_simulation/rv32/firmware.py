"""The compiled firmware that rv32:// boards run, and the names of its native functions."""

import ast
from functools import cache
from typing import NamedTuple

from dotswarm._provision import compiler, mpy
from dotswarm._provision.layout import board_files


class Function(NamedTuple):
    """The name of a function in a profile: the firmware's, or with no file one of the port's C."""

    file: str
    name: str
    native: bool = False

    def __str__(self) -> str:
        file = self.file.removeprefix("dotswarm_node/").removeprefix("dotswarm_")
        return f"{file} {self.name}{' (native)' if self.native else ''}".strip()

    @property
    def is_product_kernel(self) -> bool:
        """Whether this is the native code of a dense or sparse product."""
        return self.native and self.name.endswith("multiply")


@cache
def firmware() -> dict[str, bytes]:
    """Return the files that `dotswarm flash` puts on a C3, by path, without its configuration."""
    return board_files("rv32imc", is_updatable=False)


def native_function(code: bytes) -> Function:
    """Return the firmware's function that has this machine code."""
    return _viper_functions().get(code) or Function("", f"{len(code)} bytes", native=True)


@cache
def _viper_functions() -> dict[bytes, Function]:
    found = {}
    for file, source in compiler.sources().items():
        functions = [
            node
            for node in ast.walk(ast.parse(source.read_text(encoding="utf-8")))
            if isinstance(node, ast.FunctionDef)
            and "micropython.viper" in map(ast.unparse, node.decorator_list)
        ]
        if functions:
            codes = mpy.viper_functions(firmware()[f"lib/{file.removesuffix('.py')}.mpy"])
            in_order = sorted(functions, key=lambda node: node.lineno)
            for code, node in zip(codes, in_order, strict=True):
                found[code] = Function(file, node.name, native=True)
    return found
