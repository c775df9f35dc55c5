"""Runs a board's machine code here: RV32IMC under unicorn, and Xtensa under qemu-xtensa.

A function is called as MicroPython calls a viper one. Each buffer ends where its memory does, so
that reading or writing a word beyond it is a fault.
"""

import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import unicorn
from unicorn import riscv_const as riscv

from dotswarm._provision.compiler import compile_module
from dotswarm._provision.mpy import viper_functions

ARCHITECTURES = "rv32imc", "xtensawin"
QEMU = shutil.which("qemu-xtensa")

Call: TypeAlias = Sequence[Any]  # The code, then its arguments: integers and buffers.

_PAGE = 0x1000
_DRIVER, _LISTS, _FREE = 0x100000, 0x200000, 0x400000
_IDENTITY, _CONVERTER = _DRIVER + 0x80, _DRIVER + 0x90
_CONVERTER_SLOT, _RUNTIME_SLOTS, _MOST_CONSTANTS = 3, 100, 16
# The same two as in xtensa_driver.S: ret; and andi t0,a0,1, bnez, lw a0,(a0), ret, srai, ret.
_RV32_RUNTIME = bytes(0x80) + bytes.fromhex("8280").ljust(16, b"\0")
_RV32_RUNTIME += bytes.fromhex("93721500 63940200 0841 8280 0585 8280")
_ELF_XTENSA = 94
_TRACE = "-d", "exec,nochain", "-dfilter", f"{_FREE:#x}..0x3fffffff"  # A line an instruction.


class Outcome(NamedTuple):
    """What some calls left in their buffers, and how many instructions they took."""

    buffers: list[list[bytes]]  # Of each call, afterwards.
    instructions: int  # In the called code, without the runtime's.


class Stream(NamedTuple):
    """An argument that stands for a stream: the code of its two C functions, and their data.

    The object is a table of four addresses: `read`, none, `ioctl` and the data. So it is its own
    `mp_stream_p_t`, which the stand-in runtime returns for it.
    """

    read: bytes
    ioctl: bytes
    data: bytes


def compile_viper(source: Path, arch: str) -> list[bytes]:
    """Return the machine code of each viper function in a source file."""
    with tempfile.TemporaryDirectory() as folder:
        return viper_functions(compile_module(source, source.name, Path(folder), arch).read_bytes())


def run(arch: str, calls: Sequence[Call], count: bool = False) -> Outcome:
    """Run calls on an emulated processor. Instructions are counted only with `count`."""
    image = _Image(calls)
    data, instructions = (_under_unicorn if arch == "rv32imc" else _under_qemu)(image, count)
    pieces = iter(data)
    buffers = [[next(pieces) for x in call[1:] if not isinstance(x, int)] for call in calls]
    return Outcome(buffers, instructions)


def _words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *(word & 0xFFFFFFFF for word in words))


class _Image:
    """The memory image for some calls: their code, their arguments, and a stand-in runtime."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.segments: dict[int, bytes] = {}
        self.buffers: list[tuple[int, int]] = []  # Address and length.
        self.calls: list[tuple[int, ...]] = []  # Code, self, count of arguments, their address.
        self._free = _FREE
        runtime = [_IDENTITY] * _RUNTIME_SLOTS
        runtime[_CONVERTER_SLOT] = _CONVERTER
        # Only the path that MicroPython's structures give leads to the runtime.
        constants = self._store(_words(self._store(_words(*runtime))) * _MOST_CONSTANTS)
        function = self._store(_words(0, self._store(_words(0, 0, 0, constants))))
        codes = {code: self._store(code) for code in dict.fromkeys(call[0] for call in calls)}
        for code, *arguments in calls:
            objects = self._store(_words(*map(self._object, arguments)))
            self.calls.append((codes[code], function, len(arguments), objects))

    def _object(self, argument: Any) -> int:
        if isinstance(argument, int):
            return 2 * argument + 1
        if isinstance(argument, Stream):
            read, ioctl, address = map(self._store, argument)
            self.buffers.append((address, len(argument.data)))
            return self._store(_words(read, 0, ioctl, address))
        data = bytes(argument)
        cell = self._store(bytes(4) + data)
        start = max(self.segments)
        self.segments[start] = self.segments[start][: cell - start] + _words(cell + 4) + data
        self.buffers.append((cell + 4, len(data)))
        return cell

    def _store(self, data: bytes) -> int:
        size = len(data) + 3 & -4
        start, padding = self._free, -size % _PAGE
        self.segments[start] = bytes(padding) + data
        self._free += padding + size + _PAGE
        return start + padding


def _under_unicorn(image: _Image, count: bool) -> tuple[list[bytes], int]:
    cpu, instructions = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32), 0
    stack = {_LISTS: bytes(_PAGE)}
    for address, data in ({_DRIVER: _RV32_RUNTIME} | stack).items():
        cpu.mem_map(address, _PAGE)
        cpu.mem_write(address, data)

    @cache
    def length(address: int, size: int) -> int:
        block, at, found = cpu.mem_read(address, size), 0, 0
        while at < size:
            at, found = at + (4 if block[at] & 3 == 3 else 2), found + 1
        return found

    def tally(_: object, address: int, size: int, __: object) -> None:
        nonlocal instructions
        instructions += length(address, size) if address >= _FREE else 0

    if count:
        cpu.hook_add(unicorn.UC_HOOK_BLOCK, tally)
    for address, data in image.segments.items():
        cpu.mem_map(address, len(data) + _PAGE - 1 & -_PAGE)
        cpu.mem_write(address, data)
    for code, function, argument_count, arguments in image.calls:
        for register, value in (
            (riscv.UC_RISCV_REG_A0, function),
            (riscv.UC_RISCV_REG_A1, argument_count),
            (riscv.UC_RISCV_REG_A2, 0),
            (riscv.UC_RISCV_REG_A3, arguments),
            (riscv.UC_RISCV_REG_SP, _LISTS + _PAGE),
            (riscv.UC_RISCV_REG_RA, _DRIVER),
        ):
            cpu.reg_write(register, value)
        cpu.emu_start(code, _DRIVER)
    return [bytes(cpu.mem_read(*buffer)) for buffer in image.buffers], instructions


def _under_qemu(image: _Image, count: bool) -> tuple[list[bytes], int]:
    lists = b"".join(_words(*row) for row in [*image.calls, (0,), *image.buffers, (0,)])
    driver = Path(__file__).with_name("xtensa_driver.bin").read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        program.write_bytes(_elf({_DRIVER: driver, _LISTS: lists} | image.segments))
        program.chmod(0o700)
        trace = _TRACE if count else ()
        command = [str(QEMU), "-cpu", "dc233c", _one_at_a_time(), *trace, str(program)]
        done = subprocess.run(command, capture_output=True, cwd=folder, check=False)
    if done.returncode:
        raise RuntimeError(f"qemu-xtensa failed: {done.stderr[-200:].decode()}")
    output, data = memoryview(done.stdout), []
    for _, size in image.buffers:
        data.append(bytes(output[:size]))
        output = output[size:]
    return data, done.stderr.count(b"\n")


@cache
def _one_at_a_time() -> str:
    """Return qemu's option for translating one instruction at a time.

    Within a longer block, qemu multiplies by what a MAC16 register held before its last load.
    """
    usage = subprocess.run([str(QEMU), "-h"], capture_output=True, check=False).stdout
    return "-one-insn-per-tb" if b"one-insn-per-tb" in usage else "-singlestep"


def _elf(segments: dict[int, bytes]) -> bytes:
    fields = 2, _ELF_XTENSA, 1, _DRIVER, 52, 0, 0x300, 52, 32, len(segments), 40, 0, 0
    head = b"\x7fELF\1\1\1".ljust(16, b"\0") + struct.pack("<HHIIIIIHHHHHH", *fields)
    first = len(head) + 32 * len(segments) + _PAGE - 1 & -_PAGE
    body = bytearray()
    for address, data in segments.items():
        head += _words(1, first + len(body), address, address, len(data), len(data), 7, _PAGE)
        body += data + bytes(-len(data) % _PAGE)
    return head.ljust(first, b"\0") + body
