"""The RISC-V processor, emulated by unicorn, and the chips that take turns on it.

A chip runs until it makes a call, which is a request to the host, such as to send or to sleep. It
saves its registers on its stack first, so a stopped chip is nothing but its RAM. Thus one processor
serves every board of a process, and unicorn translates MicroPython and the kernels only once.
"""

import ctypes
import mmap
import threading
from ctypes import c_int32, c_uint16, c_uint32, c_uint64, c_void_p
from enum import IntEnum, auto
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from dotswarm._common.errors import LinkError
from dotswarm_protocol.logs import BACKUP_BYTES

from .firmware import Function, native_function
from .flash import READ_BYTE_TIME, READ_TIME, Flash
from .image import Image

# These and the structures mirror port/memory.ld, port/mailbox.h and port/counter.c.
CODE_AT, _CODE_BYTES = 0x42000000, 1 << 21
RAM_AT, _RAM_BYTES = 0x3C000000, 1 << 26
_UNCOUNTED, _INTERPRETER, _FUNCTION = 1, 2, 3
_ECALL = 8
_SPOT = np.dtype(
    [("size", "u2"), ("instructions", "u2"), ("symbol", "u2"), ("mark", "u1"), ("in_product", "u1")]
)

# Not counted: the first two belong to the simulation, and a real chip does SHA-256 in hardware.
_UNCOUNTED_SYMBOLS = "host_call", "resume", "sha256_transform"
COLLECTOR = Function("", "gc_collect")


class Call(IntEnum):
    """What a stopped chip asks of the host. port/mailbox.h gives each call's arguments."""

    RESET = auto()
    FEED = auto()
    SLEEP = auto()
    WAIT = auto()
    PRINT = auto()
    INPUT = auto()
    BAUD = auto()
    CONNECT = auto()
    POLL = auto()
    RECEIVE = auto()
    SEND = auto()
    LOAD_CODE = auto()
    SAMPLE = auto()
    PROGRAM = auto()
    ERASE = auto()


class Reset(IntEnum):
    """What `machine.reset_cause` says on an ESP32."""

    POWER_ON = 1  # Or a brown-out.
    HARD = 2  # `machine.reset`, or a panic.
    WATCHDOG = 3
    SOFT = 5


class CrashError(Exception):
    """A chip ran into a fault, or ran for too long without a call. A real one would reset."""

    def __init__(self, words: str, reset: Reset = Reset.HARD) -> None:
        super().__init__(words)
        self.reset = reset


class WatchdogError(CrashError):
    """A chip did not feed its watchdog in time."""

    def __init__(self) -> None:
        super().__init__("the watchdog timed out", Reset.WATCHDOG)


class _Mailbox(ctypes.Structure):
    """What a chip shares with the host: `struct mailbox`."""

    _fields_ = (
        ("call", c_uint32),
        ("arguments", c_uint32 * 3),
        ("answer", c_int32),
        ("stack_pointer", c_uint32),
        ("system_bytes", c_uint32),
        ("random", c_uint32),
        ("instructions", c_uint64),
        ("resumed_at", c_uint64),
        ("instruction_time", c_uint64),
        ("collector_pause", c_uint64),
        ("flash_bytes", c_uint32),
        ("names", c_uint32),
    )


class _Counter(ctypes.Structure):
    """The state of the hooks that count instructions: `struct counter`."""

    _fields_ = (
        ("read_register", c_void_p),
        ("stop", c_void_p),
        ("code", c_void_p),
        ("ram", c_void_p),
        ("flash", c_void_p),
        ("profile", c_void_p),
        ("limit", c_uint64),
        ("in_products", c_uint64),
        ("read_time", c_uint64),
        ("read_byte_time", c_uint64),
        ("reads", c_uint32),
        ("trap", c_uint32),
        ("spots", c_uint16 * (4 * _CODE_BYTES // 2)),
    )


class Processor:
    """The emulated processor, with MicroPython loaded. Hold `lock` to use it or any chip.

    Its RAM holds that of one chip at a time, which is `resident`.
    """

    def __init__(self) -> None:
        try:
            import unicorn
            from unicorn.unicorn_py3.unicorn import uclib
        except ImportError:
            raise LinkError("rv32:// needs unicorn; run `pip install 'dotswarm[rv32]'`.") from None
        self.image = Image()
        self.lock = threading.RLock()
        self.code, self.ram = (
            memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
            for size in (_CODE_BYTES, _RAM_BYTES)
        )
        self.mailbox = _Mailbox.from_buffer(self.ram)
        self.resident: Chip | None = None
        self.counter = _Counter(
            ctypes.cast(uclib.uc_reg_read, c_void_p),
            ctypes.cast(uclib.uc_emu_stop, c_void_p),
            _address_of(self.code),
            _address_of(self.ram),
            read_time=round(READ_TIME * 1e12),
            read_byte_time=round(READ_BYTE_TIME * 1e12),
        )
        self.littlefs = ctypes.CDLL(str(self.image.littlefs_library))
        self.symbols: list[Function] = []  # C and native functions, by their number.
        self._spots = np.frombuffer(self.counter.spots, _SPOT)
        self._native: dict[bytes, int] = {}
        self._code_end = CODE_AT + len(self.image.code)
        self._load_image()

        self._fault = unicorn.UcError
        self._unicorn = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        self._unicorn.ctl_set_tcg_buffer_size(1 << 27)  # By default it reserves a gigabyte.
        self._unicorn.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)
        runnable = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        writable = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        self._unicorn.mem_map_ptr(CODE_AT, _CODE_BYTES, runnable, self.counter.code)
        self._unicorn.mem_map_ptr(RAM_AT, _RAM_BYTES, writable, self.counter.ram)
        # Unicorn's own `hook_add` takes only Python functions.
        self._hooks = hooks = ctypes.CDLL(str(self.image.counter_library))
        for kind, hook in (
            (unicorn.UC_HOOK_BLOCK, hooks.on_block),
            (unicorn.UC_HOOK_INTR, hooks.on_trap),
            (unicorn.UC_HOOK_TLB_FILL, hooks.on_new_page),
        ):
            handle, state = ctypes.byref(ctypes.c_size_t()), ctypes.byref(self.counter)
            if uclib.uc_hook_add(self._unicorn._uch, handle, kind, hook, state, 1, 0):
                raise LinkError("rv32:// cannot hook into this unicorn; install version 2.1.")

    def execute(self, symbol: str) -> None:
        """Run the resident chip from a symbol to its next call."""
        self.counter.trap = 0
        try:
            self._unicorn.emu_start(self.image.addresses[symbol], 0)
        except self._fault as error:
            raise CrashError(str(error)) from None
        if self.counter.trap != _ECALL:
            trap = self.counter.trap
            raise CrashError(f"processor exception {trap}") if trap else WatchdogError()

    def load_native(self, code: bytes) -> int:
        """Load a native function, once for all chips, and return the address where it can run."""
        if code not in self._native:
            start = self._code_end + 3 & -4
            if start + len(code) > CODE_AT + _CODE_BYTES:
                raise CrashError("there is no room for more native code")
            self._native[code], self._code_end = start, start + len(code)
            self.code[start - CODE_AT : self._code_end - CODE_AT] = code
            self._add_symbol(native_function(code), start, self._code_end)["mark"][0] = _FUNCTION
        return self._native[code]

    def symbol_at(self, address: int) -> Function:
        """Return the C or native function at an address."""
        return self.symbols[int(self._spots["symbol"][(address - CODE_AT) // 2])]

    def _load_image(self) -> None:
        self.code[: len(self.image.code)] = self.image.code
        marks = {"mp_execute_bytecode": _INTERPRETER, COLLECTOR.name: _FUNCTION}
        for (start, name), (end, _) in pairwise(self.image.symbols):
            if CODE_AT <= start < end <= self.image.addresses["code_end"]:
                spots = self._add_symbol(Function("", name), start, end)
                spots["mark"][0] = marks.get(name, 0)
                if name in _UNCOUNTED_SYMBOLS:
                    spots["mark"] = _UNCOUNTED

    def _add_symbol(self, symbol: Function, start: int, end: int) -> Any:
        spots = self._spots[(start - CODE_AT) // 2 : (end - CODE_AT) // 2]
        spots["symbol"], spots["in_product"] = len(self.symbols), symbol.is_product_kernel
        self.symbols.append(symbol)
        return spots


@cache
def shared_processor() -> Processor:
    """Return the process's processor, or raise LinkError if unicorn or the image is missing."""
    return Processor()


def _address_of(memory: memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Chip:
    """One board's RAM, and the call at which it has stopped."""

    def __init__(self, processor: Processor, ram: bytes, flash: Flash, uptime: float = 0) -> None:
        """Make a chip from the RAM of `blank_ram` or `save`, `uptime` seconds after power-on."""
        self.processor = processor
        self.flash = flash
        self.uptime = uptime
        self.product_speed = 1.0  # Below 1, the product kernels take longer.
        self._ram = bytearray(ram)

    @staticmethod
    def blank_ram(processor: Processor, system_bytes: int, seed: int, pause: float = 0) -> bytes:
        """Return the RAM at power-on, with `system_bytes` free beyond Python's first heap.

        Each garbage collection will take `pause` seconds beside its instructions.
        """
        size = processor.image.addresses["system_heap"] - RAM_AT + system_bytes
        ram = bytearray(processor.image.data.ljust(size, b"\0"))
        mailbox = _Mailbox.from_buffer(ram)
        mailbox.system_bytes, mailbox.random = system_bytes, seed or 1
        mailbox.collector_pause = round(pause * 1e12)
        return bytes(ram)

    def save(self) -> bytes:
        """Return a copy of the RAM."""
        return bytes(self.memory(RAM_AT, len(self._ram)))

    @property
    def mailbox(self) -> Any:
        """The structure that the chip shares with the host."""
        self._move_in()
        return self.processor.mailbox

    def run(self, answer: int, instruction_time: float, limit: float, profile: int | None) -> int:
        """Answer the last call, run to the next, and return how many instructions that took.

        `limit` is the watchdog's timeout in seconds, and `profile` the address of a record to fill.
        """
        mailbox, counter = self.mailbox, self.processor.counter
        mailbox.answer, mailbox.instructions, counter.in_products = answer, 0, 0
        mailbox.resumed_at = started_at = round(self.uptime * 1e12)
        mailbox.flash_bytes, counter.flash, counter.reads = self.flash.size, self.flash.address, 0
        mailbox.instruction_time = round(instruction_time * 1e12)
        counter.limit, counter.profile = int(limit / instruction_time), profile
        self.processor.execute("resume" if mailbox.call else "boot")
        delay = counter.in_products * (1 / self.product_speed - 1)
        self.uptime += (mailbox.instructions + delay) * instruction_time
        self.uptime += (mailbox.resumed_at - started_at) * 1e-12
        self.flash.reads += counter.reads
        return int(mailbox.instructions)

    def memory(self, address: int, size: int) -> memoryview:
        """Return a view of RAM or of constants, which is valid until another chip is used."""
        self._move_in()
        if address >= CODE_AT:
            return self.processor.code[address - CODE_AT :][:size]
        return self.processor.ram[address - RAM_AT :][:size]

    @property
    def backup(self) -> memoryview:
        """The RTC's memory, as a view that is valid until another chip is used."""
        return self.memory(self.processor.image.addresses["rtc_bytes"], BACKUP_BYTES)

    def set_reset(self, cause: Reset, backup: bytes) -> None:
        """Tell a chip that is yet to boot why it starts, and what its RTC's memory has kept."""
        self.memory(self.processor.image.addresses["reset_cause"], 1)[0] = cause
        self.backup[: len(backup)] = backup

    @property
    def least_system_free(self) -> int:
        """The fewest bytes that the system has had free since `restart_least_free`."""
        return int.from_bytes(self._least_free(), "little")

    def restart_least_free(self) -> None:
        """Reset `least_system_free` to the bytes that are free now in port/system_heap.c."""
        heap = self.memory(self.processor.image.addresses["system_heap"], self.mailbox.system_bytes)
        at = free = 0
        while at + 4 <= len(heap):
            is_used, size = divmod(int.from_bytes(heap[at : at + 4], "little"), 1 << 31)
            at, free = at + size, free + (0 if is_used else size - 4)
        self._least_free()[:] = free.to_bytes(4, "little")

    def _least_free(self) -> memoryview:
        return self.memory(self.processor.image.addresses["least_free"], 4)

    def text(self, address: int) -> str:
        """Read a C string of under 256 bytes."""
        return bytes(self.memory(address, 256)).partition(b"\0")[0].decode(errors="replace")

    def _move_in(self) -> None:
        processor, other = self.processor, self.processor.resident
        if other is not self:
            if other is not None:
                memoryview(other._ram)[:] = processor.ram[: len(other._ram)]
            processor.resident = None  # In case Ctrl-C comes between these lines.
            processor.ram[: len(self._ram)] = self._ram
            processor.resident = self
