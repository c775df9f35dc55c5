"""A board on USB: real MicroPython with its REPL, behind a line with an ESP32's habits.

The line has the 259-byte input ring that overflows silently, turns Ctrl-C into an interrupt, holds
back a write that ends on a 64-byte boundary, and prints boot text. A soft or hard reset starts
the interpreter again on the same files. DTR and RTS reset the chip, or start its bootloader, in any
process that `ports.attach` has prepared. A bridge garbles bytes if its rate is not the board's. A
chip's own USB has no rate, and holds back what the ring has no room for.
"""

import fcntl
import math
import os
import re
import select
import shutil
import signal
import socket
import struct
import termios
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dotswarm._provision import programs
from dotswarm._provision.process_group import Child, ProcessGroup
from dotswarm._simulation.processes.boards import World, compile_stand_ins, mac_of
from dotswarm_protocol import line

from .bootloader import Bootloader
from .ports import DTR, OPENED, RTS, Identity, Port
from .uart import as_received, baud_of

RING_BYTES = 259
_BOOT_TEXT = b"\xfe\x8c\x19\xe0\x1d\x00ets Jul 29 2019\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n"
_LOCAL_FLAGS = 3  # In the list from tcgetattr.
_BRIDGE = Identity(0x1A86, 0x7523, None)  # A CH340, which has no serial number.
_ESPRESSIF, _SERIAL_JTAG, _TINY_USB = 0x303A, 0x1001, 0x4001
_ABSENT_SECONDS = 0.3  # How long a chip's own USB port is gone when it starts anew.
_NEW_BAUD = re.compile(rb"UART0 has no driver, at (\d+) baud")  # From the stand-in `machine`.
_OWN_MACHINE = re.compile(rb"'(linux|darwin) \[[^']*'")


class UsbBoard:
    """A simulated ESP32 on the serial port `port`. A `blank` one has no MicroPython yet.

    It is behind a UART bridge, or with `own_usb` on the chip's own USB. That port vanishes at a
    full reset, and on an S3 whenever MicroPython starts or ends. It comes back under another name,
    unless `keeps_name` is set.
    """

    def __init__(
        self,
        group: ProcessGroup,
        number: int,
        chip: str,
        blank: bool,
        own_usb: bool = False,
        **facts: Any,
    ) -> None:
        self.mac = mac_of(0xABC000 + number)
        self.world = World(group.folder / f"usb{number}", 0xABC000 + number, chip=chip, **facts)
        self.port = str(group.folder / f"ttyUSB{number}")
        self.bootloader = Bootloader(chip, self.mac)
        self.child: Child | None = None
        self.heard = bytearray()  # All that the board has sent.
        self.overflowed = bytearray()  # What the ring had no room for.
        self.held_back = 0  # Frames that ended on a 64-byte boundary.
        self.version: bytes | None = None  # To show in place of its own.
        self.unplug_after: int | None = None  # Bytes from the host.
        self.resets_when_opened = False  # As with a driver that raises RTS before DTR.
        self.keeps_name = not own_usb
        self.boot_seconds = 0.0  # From a hard reset until MicroPython runs.
        self.baud = line.BAUD  # That of the board's UART.
        # Above this rate, the line flips a bit in one byte of 50. An ESP32's UART has a slow clock.
        self.best_baud = line.BAUD if chip == "ESP32" else math.inf
        self.in_bootloader = False
        self._group, self._number, self._chip, self._own_usb = group, number, chip, own_usb
        self._has_micropython = not blank
        self._in_raw_repl = self._closing = False
        self._boot_held = False  # Whether BOOT was down at the last full reset.
        self._download_asked = False  # The USB-Serial/JTAG controller's own flag.
        self._lines = self._appearances = self._absences = self._erasures = 0
        self._held = self._backlog = b""
        self._next: tuple[float, Callable[[], None]] | None = None  # What happens next, and when.
        self._lock = threading.RLock()
        self._keyboard, self._stdin = os.openpty()
        # Datagrams keep the length of each of the board's writes.
        self._screen, self._stdout = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._cable: Port | None = None
        compile_stand_ins(group.folder / "stand-ins")
        self.plug()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def plug(self, hold_boot: bool = False) -> None:
        """Plug the board in: its port appears, and it boots, or with BOOT held starts its ROM."""
        with self._lock:
            self.bootloader.is_forced, self._boot_held = False, hold_boot and self._own_usb
            self._choose_program(hold_boot)
            self._appear()

    def unplug(self) -> None:
        """Unplug the board: it loses power, and its port disappears."""
        with self._lock:
            self._power_off()
            self._vanish()

    def reset(self) -> None:
        """Restart the board, as its reset button does."""
        with self._lock:
            self.bootloader.is_forced = False
            self._reset_fully()

    def close(self) -> None:
        """Unplug the board for good, and free its thread and descriptors."""
        self._closing = True
        self._thread.join()
        self.unplug()
        os.close(self._keyboard)
        os.close(self._stdin)
        self._screen.close()
        self._stdout.close()

    def _power_off(self) -> None:
        if self.child is not None:
            self.child.kill()
        self.child = self._next = None
        self.in_bootloader = self._in_raw_repl = False
        self.baud, self._backlog = line.BAUD, b""

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._next = time.monotonic() + seconds, action

    def _identity(self) -> Identity:
        if not self._own_usb:
            return _BRIDGE
        if self._chip == "ESP32-S3" and self._has_micropython and not self.in_bootloader:
            # ports/esp32/usb.c leaves the last two bytes of this number uninitialised.
            return Identity(_ESPRESSIF, _TINY_USB, f"{self.mac}{self._absences:04x}")
        return Identity(_ESPRESSIF, _SERIAL_JTAG, bytes.fromhex(self.mac).hex(":").upper())

    def _vanish(self) -> None:
        if self._cable is not None:
            self._cable.remove()
        self._cable, self._lines, self._download_asked = None, 0, False
        self._absences += 1

    def _appear(self) -> None:
        if self._appearances and not self.keeps_name:
            self.port = str(self._group.folder / f"ttyUSB{self._number}-{self._appearances}")
        self._appearances += 1
        self._cable = Port(self.port, self._identity(), f"1-{self._number + 1}:1.0")
        self._run_program()

    def _reset_fully(self) -> None:
        """Reset the whole chip, so that it samples BOOT again and its own USB starts anew."""
        self._boot_held = False
        if self._own_usb:
            self._vanish()
        self._reset_core()

    def _reset_core(self, download: bool = False) -> None:
        self._choose_program(download)
        if self._cable is not None and self._cable.identity == self._identity():
            self._run_program()
        else:
            self._vanish()
            self._after(_ABSENT_SECONDS, self._appear)

    def _choose_program(self, download: bool) -> None:
        """Stop the chip, and decide between the bootloader and what is in flash."""
        self._power_off()
        self.bootloader.start()
        self.in_bootloader = download or self._boot_held or self.bootloader.is_forced
        if self.bootloader.erasures > self._erasures:
            self._erasures = self.bootloader.erasures
            self._has_micropython, self.version = b"MicroPython" in self.bootloader.flash, None
            shutil.rmtree(self.world.folder)
            self.world.folder.mkdir()
            self.world.change()

    def _run_program(self) -> None:
        if self.in_bootloader:
            self._show(b"rst:0x1 (POWERON_RESET),boot:0x3\r\nwaiting for download\r\n")
            return
        self._show(_BOOT_TEXT)
        if self.boot_seconds:
            self._after(self.boot_seconds, self._boot)
        else:
            self._boot()

    def _set_lines(self, cable: Port, state: int) -> None:
        """Do what the chip does when DTR and RTS change to `state`."""
        old, new = self._lines, state & ~OPENED
        self._lines = new
        if state & OPENED and self.resets_when_opened:
            self._reset_core()
        elif old == new:
            return
        elif cable.identity.pid == _TINY_USB:  # By shared/tinyusb/mp_usbd_cdc.c.
            if (old, new) == (RTS, DTR):
                self.bootloader.is_forced = True
                self._after(0.25, self._reset_core)
        elif cable.identity.pid == _SERIAL_JTAG:  # It resets the core, which does not sample BOOT.
            if new == RTS:
                self._reset_core(self._download_asked)
            elif new != DTR | RTS:
                self._download_asked = new == DTR
        elif new == RTS:  # Behind a bridge, RTS alone holds EN low, and DTR alone holds BOOT.
            self._power_off()
        elif old == RTS:
            self._reset_core(new == DTR)

    def _boot(self) -> None:
        if not self._has_micropython:
            return
        # The REPL clears all local flags while it reads, so one that is set means a program runs.
        tty.setraw(self._stdin)
        settings = termios.tcgetattr(self._stdin)
        settings[_LOCAL_FLAGS] = termios.ECHOK
        termios.tcsetattr(self._stdin, termios.TCSANOW, settings)
        runs_main = (self.world.folder / "main.py").exists() and not self._in_raw_repl
        command = [programs.micropython().path, "-X", "heapsize=220k", "-i"]
        folder = self._group.folder
        variables = {"MICROPYPATH": f"lib:{folder / 'stand-ins'}", "HOME": str(folder)}
        self.child = self._group.spawn(
            [*command, "main.py"] if runs_main else command,
            variables,
            self.world.folder,
            console=self._stdin,
            output=self._stdout.fileno(),
        )
        if self._in_raw_repl:
            os.write(self._keyboard, b"\1")

    def _serve(self) -> None:
        while not self._closing:
            ends = [self._screen.fileno(), *([cable.board_end] if (cable := self._cable) else [])]
            with suppress(OSError):  # Another thread may unplug it meanwhile.
                select.select(ends, [], [], 0.005)
            with self._lock:
                ended = self.child.process.poll() if self.child else None
                self._relay_output()
                if ended is not None and ended < 0:
                    self._reset_core()
                elif ended is not None:
                    self._show(b"MPY: soft reboot\r\n")
                    self._boot()
                if self._next is not None and time.monotonic() >= self._next[0]:
                    (_, action), self._next = self._next, None
                    action()
                if self._cable is not None:
                    self._listen(self._cable)

    def _listen(self, cable: Port) -> None:
        data = b""
        with suppress(BlockingIOError):  # First, so that no data overtake a change of the lines.
            data = os.read(cable.board_end, 65536)
        for state in cable.line_changes():
            if self._cable is cable:
                self._set_lines(cable, state)
        if data and self._cable is cable:
            self._take(self._across(data, baud_of(cable.board_end), self.baud))
        elif self._backlog and self.child is not None:
            self._type(self.child, b"")

    def _relay_output(self) -> None:
        with suppress(BlockingIOError):
            while True:
                written = self._screen.recv(65536, socket.MSG_DONTWAIT)
                if new := _NEW_BAUD.search(written):
                    self.baud = int(new[1])
                self._held += self._disguise(written)
                if len(written) % 64:
                    self._show(self._held)
                    self._held = b""
                elif not written.isascii():
                    self.held_back += 1

    def _disguise(self, written: bytes) -> bytes:
        """Put the board's version and chip into what the interpreter says about itself."""
        written = written.replace(b"(1, 29, 0)", self.version or b"(1, 29, 0)")
        return _OWN_MACHINE.sub(f"'Generic module with {self._chip}'".encode(), written)

    def _show(self, data: bytes) -> None:
        self.heard += data
        if self._cable is not None:
            with suppress(BlockingIOError):
                end = self._cable.board_end
                os.write(end, self._across(data, self.baud, baud_of(end)))

    def _across(self, data: bytes, sent_baud: int, own_baud: int) -> bytes:
        """Return bytes as they reach the other end of the line. The bootloader takes any rate."""
        if self._own_usb or self.in_bootloader:
            return data
        received = bytearray(as_received(data, sent_baud, own_baud))
        if sent_baud > self.best_baud:
            received[49::50] = bytes(byte ^ 0x10 for byte in received[49::50])
        return bytes(received)

    def _take(self, data: bytes) -> None:
        if self.unplug_after is not None:
            self.unplug_after -= len(data)
            if self.unplug_after < 0:
                self.unplug_after = None
                self.unplug()
                return
        if self.in_bootloader:
            self._show(self.bootloader.feed(data))
            if self.bootloader.watchdog_runs:
                self._after(0.2, self._reset_fully)
        elif self.child is not None:
            self._type(self.child, data)

    def _type(self, child: Child, data: bytes) -> None:
        is_deaf = self.baud != line.BAUD and not _catches_ctrl_c(child)
        if b"\3" in data and termios.tcgetattr(self._stdin)[_LOCAL_FLAGS] and not is_deaf:
            child.process.send_signal(signal.SIGINT)
            data = data.replace(b"\3", b"")
        if b"\1" in data or b"\2" in data:
            self._in_raw_repl = data.rfind(b"\1") > data.rfind(b"\2")
        (waiting,) = struct.unpack("i", fcntl.ioctl(self._stdin, termios.FIONREAD, bytes(4)))
        room = max(0, RING_BYTES - waiting)
        data = self._backlog + data
        os.write(self._keyboard, data[:room])
        if self._own_usb:
            self._backlog = data[room:]
        else:
            self.overflowed += data[room:]


def _catches_ctrl_c(child: Child) -> bool:
    """Say whether Ctrl-C is known to be on. If it is off, the signal would kill the unix port."""
    with suppress(OSError):
        status = Path(f"/proc/{child.process.pid}/status").read_text()
        return bool(int(status.partition("SigCgt:")[2].split()[0], 16) >> signal.SIGINT - 1 & 1)
    return False
