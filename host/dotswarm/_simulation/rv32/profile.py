"""Attributes a board's instructions to Python functions and to C symbols."""

import ctypes
import struct
from collections import Counter
from ctypes import c_uint32
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from dotswarm._common.errors import Error

from .firmware import Function
from .processor import Chip

# These and the structure mirror port/counter.c.
_MOST_SYMBOLS, _MOST_DEPTH, _MOST_EVENTS = 8192, 256, 1 << 19


class _Record(ctypes.Structure):
    """The calls and counts of one run: `struct profile`."""

    _fields_ = (
        ("depth", c_uint32),
        ("event_count", c_uint32),
        ("by_symbol", c_uint32 * _MOST_SYMBOLS),
        ("calls", c_uint32 * (2 * _MOST_DEPTH)),
        ("events", c_uint32 * (3 * _MOST_EVENTS)),
    )


Stack: TypeAlias = tuple[Function, ...]  # The outermost call is first. The main loop is empty.


@dataclass
class Profile:
    """Counts of instructions, by the stack of Python calls and by the C or native function."""

    by_stack: Counter[Stack] = field(default_factory=Counter)
    by_symbol: Counter[str] = field(default_factory=Counter)


class Profiler:
    """Reads the record that the counter writes while one board runs."""

    def __init__(self) -> None:
        self._record = _Record()
        self.address = ctypes.addressof(self._record)
        self._by_symbol = np.frombuffer(self._record.by_symbol, np.uint32)
        self._stack: Stack = ()
        self._functions: dict[tuple[int, int], Function] = {}

    def restart(self) -> None:
        """Forget the call stack and the cached names, since the board has booted again."""
        self._record.depth, self._record.event_count, self._stack, self._functions = 0, 0, (), {}

    def drain(self, chip: Chip, instructions: int, profile: Profile) -> None:
        """Add the chip's last run to a profile."""
        if self._record.event_count > _MOST_EVENTS:
            raise Error(f"A profile can follow {_MOST_EVENTS // 2:,} calls in one turn at most.")
        words, before = iter(self._record.events[: 3 * self._record.event_count]), 0
        for at, file, name in zip(words, words, words, strict=True):
            profile.by_stack[self._stack] += at - before
            self._stack = (
                (*self._stack, self._function(chip, file, name)) if name else self._stack[:-1]
            )
            before = at
        profile.by_stack[self._stack] += instructions - before
        for number in np.flatnonzero(self._by_symbol):
            symbol = chip.processor.symbols[number]
            profile.by_symbol[str(symbol)] += int(self._by_symbol[number])
        self._by_symbol[:] = self._record.event_count = 0

    def _function(self, chip: Chip, file: int, name: int) -> Function:
        if (file, name) not in self._functions:
            self._functions[file, name] = (
                Function(
                    _qstr(chip, file).removesuffix(".py").replace(".", "/") + ".py",
                    _qstr(chip, name),
                )
                if file
                else chip.processor.symbol_at(name)
            )
        return self._functions[file, name]


def _qstr(chip: Chip, number: int) -> str:
    """Look an interned string up in MicroPython's chain of pools, as py/qstr.h lays them out."""

    def word(address: int) -> int:
        return int(struct.unpack("<I", chip.memory(address, 4))[0])

    pool = word(chip.mailbox.names)
    while number < (first := word(pool + 4) & 0x7FFFFFFF):
        pool = word(pool)
    return chip.text(word(pool + 24 + 4 * (number - first)))
