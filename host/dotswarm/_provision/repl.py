"""A board's raw REPL, through mpremote, with every failure as one sentence."""

import ast
import io
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

import serial
from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from dotswarm._common.errors import BoardError, LinkError
from dotswarm._common.wording import duration
from dotswarm._links.ports import close_port, open_port

_READ_SECONDS = 1
_ENTER_SECONDS = 2
_HELLO = "dotswarm: hello from"
# A C6's `unique_id` is the start of an EUI-64, and so the same for a whole batch of boards.
_DESCRIBE = """\
import binascii, machine, sys
i, mac = sys.implementation, machine.unique_id()
if mac[3:5] == b"\\xff\\xfe":
    import network
    mac = network.WLAN(network.WLAN.IF_STA).config("mac")
print(repr((tuple(i.version[:3]), getattr(i, "_mpy", 0), sys.platform,
    getattr(i, "_machine", sys.platform), binascii.hexlify(mac).decode())))
"""


@dataclass(frozen=True)
class Interpreter:
    """What a board's MicroPython reports about itself and its chip."""

    version: tuple[int, ...]
    mpy: int
    platform: str
    machine: str
    chip_id: str

    @property
    def chip(self) -> str:
        """The chip's name, or the platform's if the interpreter names no chip."""
        return self.machine.rpartition(" with ")[2] if " with " in self.machine else self.platform


class Repl:
    """A connection to the raw REPL of the board on a serial port."""

    def __init__(self, port: str) -> None:
        self.port = port
        try:
            self._transport = SerialTransport(port, timeout=_READ_SECONDS)
        except (TransportError, ValueError):
            close_port(open_port(port, _READ_SECONDS))  # Unlike mpremote, this says why.
            raise LinkError(
                f"{port} comes and goes, as that of a chip without a program does; hold the "
                "board's BOOT button while you plug it in, and run flash again."
            ) from None
        # A chip with no program never reads its USB, and a write would wait for ever.
        self._transport.serial.write_timeout = _ENTER_SECONDS

    def close(self) -> None:
        """Close the port without resetting the board."""
        close_port(self._transport.serial)

    def enter(self, attempts: int) -> bool:
        """Stop whatever runs, and start a clean interpreter; say whether there is one.

        Opening the port may have restarted the board, so a first attempt can come too early.
        """
        for _ in range(attempts):
            # mpremote prints what it got instead of a prompt.
            with suppress(TransportError, OSError), redirect_stdout(io.StringIO()):
                self._transport.enter_raw_repl(timeout_overall=_ENTER_SECONDS)
                return True
        return False

    def has_prompt(self) -> bool:
        """Press Enter, and say whether a prompt follows. This interrupts nothing."""
        with self._translating_errors(), suppress(serial.SerialTimeoutException):
            self._transport.serial.write(b"\r")
            answer = self._transport.read_until(1, b">>> ", timeout_overall=_READ_SECONDS)
            return bool(answer.endswith(b">>> "))
        return False

    def describe(self) -> Interpreter:
        """Ask the board's interpreter to describe itself."""
        return Interpreter(*self.evaluate(_DESCRIBE))

    def run(self, code: str, seconds: float = 20) -> str:
        """Run code on the board, and return what it printed.

        An exception there raises BoardError.
        """
        output, deadline = bytearray(), time.monotonic() + seconds

        def collect(data: bytes) -> None:
            # mpremote's own limit is on silence, which code that prints in a loop never meets.
            output.extend(data.replace(b"\x04", b""))
            if time.monotonic() > deadline:
                raise BoardError(
                    f"The code on {self.port} was still printing after {duration(seconds)}; "
                    "take any endless loop out of the sensor's file, and run flash again."
                )

        with self._translating_errors():
            _, error = self._transport.exec_raw(code, timeout=seconds, data_consumer=collect)
            if error:
                raise TransportExecError(output, error.decode(errors="replace"))
        return str(output.decode(errors="replace"))

    def evaluate(self, code: str, seconds: float = 20) -> Any:
        """Run code whose last line of output is a Python literal, and return that."""
        lines = self.run(code, seconds).strip().splitlines()
        with self._translating_errors():
            return ast.literal_eval(lines[-1] if lines else "")

    def write(self, path: str, data: bytes) -> None:
        """Write a file on the board."""
        with self._translating_errors():
            self._transport.fs_writefile(path, data)

    def interrupt(self) -> None:
        """Send Ctrl-C to the board."""
        with self._translating_errors():
            self._transport.serial.write(b"\r\x03")
            time.sleep(0.1)

    def start(self) -> None:
        """Leave the REPL by a soft reset, which runs main.py and keeps the USB port."""
        with self._translating_errors():
            self._transport.exit_raw_repl()
            self._transport.read_until(1, b">>> ", timeout=_ENTER_SECONDS)
            self._transport.serial.write(b"\x04")

    def await_hello(self, seconds: float) -> None:
        """Wait for the firmware's greeting, or raise BoardError if it crashes or stays silent."""
        deadline, last, crashed = time.monotonic() + seconds, "nothing", False
        while time.monotonic() < deadline:
            with self._translating_errors():
                line = self._transport.serial.readline().decode("ascii", errors="ignore")
            if _HELLO in line:
                return
            last = repr(line.strip()) if line.strip() else last
            if crashed and line.strip() and not line.startswith(" "):
                raise BoardError(
                    f"The firmware on {self.port} stopped with {last}; "
                    "run flash again with --erase, and report this if it stays."
                )
            crashed = crashed or line.startswith("Traceback")
        raise BoardError(
            f"The board on {self.port} did not say hello within {duration(seconds)} (it last "
            f"printed {last}); press its reset button, and run flash again."
        )

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn mpremote's errors into a BoardError or a LinkError that names the remedy."""
        try:
            yield
        except TransportExecError as error:
            cause = error.error_output.strip().splitlines()[-1]
            raise BoardError(
                f"The board on {self.port} failed with {cause!r}; run flash again with --erase."
            ) from None
        except (TransportError, OSError, struct.error, SyntaxError, ValueError) as error:
            # mpremote turns the board's own file errors into the host's.
            if isinstance(error, OSError) and error.errno == 28:
                raise BoardError(
                    f"The board on {self.port} is full; delete files, or flash it with --erase."
                ) from None
            raise LinkError(
                f"Lost contact with the board on {self.port}; check its cable, and run flash "
                "again, which repairs it."
            ) from None
