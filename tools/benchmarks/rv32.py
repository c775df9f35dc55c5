"""Runs the viper kernels' RV32 machine code, as an ESP32-C3 would, under unicorn."""

import struct
import tempfile
from pathlib import Path

import unicorn
from unicorn import riscv_const as riscv

from dotswarm.provision.compiler import compile_module, sources

from .mpy import viper_functions

_FUNCTIONS = {
    "viper": ("multiply", "widen", "seal"),
    "viper_floats": ("quantize", "pack"),
    "viper_gradients": ("accumulate",),
    "viper_sparse": ("multiply",),
    "viper_training": ("perturb", "descend"),
}
_PAGE = 0x1000
_RETURN = b"\x82\x80"  # c.ret

# Viper finds the runtime through function → context → objects → table of runtime functions.
# Each of those pages points wholly to the next, and every runtime function is the identity.
_FUNCTION, _IDENTITY, _EXIT, _ARGUMENTS = (_PAGE * page for page in (1, 5, 6, 7))
_STACK_TOP, _CODE, _DATA, _END = 0x10000, 0x10000, 0x20000, 0x100000


class Rv32Kernels:
    def __init__(self, module: str = "viper") -> None:
        path, names = f"dotswarm_node/kernels/{module}.py", _FUNCTIONS[module]
        with tempfile.TemporaryDirectory() as folder:
            compiled = compile_module(sources()[path], path, Path(folder), "rv32imc")
            self._code = dict(zip(names, viper_functions(compiled.read_bytes()), strict=True))

    def call(self, name: str, *arguments: int | bytes | bytearray) -> int:
        """Call a kernel, and return how many instructions it took. Bytearrays are written back."""
        cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        cpu.mem_map(_PAGE, _END - _PAGE)
        for page in range(_FUNCTION, _IDENTITY, _PAGE):
            cpu.mem_write(page, struct.pack("<I", page + _PAGE) * (_PAGE // 4))
        cpu.mem_write(_IDENTITY, _RETURN)
        cpu.mem_write(_CODE, self._code[name])

        words, free = [], _DATA
        for argument in arguments:
            words.append(argument if isinstance(argument, int) else free)
            if not isinstance(argument, int):
                cpu.mem_write(free, bytes(argument))
                free += len(argument) + 16 & ~15
        cpu.mem_write(_ARGUMENTS, struct.pack(f"<{len(words)}i", *words))
        for register, value in (
            (riscv.UC_RISCV_REG_A0, _FUNCTION),
            (riscv.UC_RISCV_REG_A1, len(words)),
            (riscv.UC_RISCV_REG_A2, 0),
            (riscv.UC_RISCV_REG_A3, _ARGUMENTS),
            (riscv.UC_RISCV_REG_SP, _STACK_TOP),
            (riscv.UC_RISCV_REG_RA, _EXIT),
        ):
            cpu.reg_write(register, value)

        count = 0

        def tally(*_: object) -> None:
            nonlocal count
            count += 1

        cpu.hook_add(unicorn.UC_HOOK_CODE, tally)
        cpu.emu_start(_CODE, _EXIT)
        for argument, address in zip(arguments, words, strict=True):
            if isinstance(argument, bytearray):
                argument[:] = cpu.mem_read(address, len(argument))
        return count
