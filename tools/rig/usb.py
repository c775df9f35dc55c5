"""A board on USB: real MicroPython with its REPL, behind a line with an ESP32's habits.

The line has the 259-byte input ring that overflows silently, turns Ctrl-C into an interrupt, holds
back a write that ends on a 64-byte boundary, and prints boot text. A soft or hard reset starts
the interpreter again on the same files.
"""

import fcntl
import os
import select
import shutil
import signal
import socket
import struct
import termios
import threading
import tty
from contextlib import suppress
from typing import Any

from dotswarm._provision import programs
from dotswarm._provision.process_group import Child, ProcessGroup
from dotswarm._simulation.processes.boards import World, compile_stand_ins

from .bootloader import SYNC_START, Bootloader

RING_BYTES = 259
_BOOT_TEXT = b"\xfe\x8c\x19\xe0\x1d\x00ets Jul 29 2019\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n"
_LOCAL_FLAGS = 3  # In the list from tcgetattr.


class UsbBoard:
    """A simulated ESP32 on the serial port `port`. A `blank` one has no MicroPython yet."""

    def __init__(
        self, group: ProcessGroup, number: int, chip: str, blank: bool, **facts: Any
    ) -> None:
        self.world = World(group.folder / f"usb{number}", 0xABC000 + number, **facts)
        self.port = str(group.folder / f"ttyUSB{number}")
        self.bootloader = Bootloader(chip)
        self.child: Child | None = None
        self.heard = bytearray()  # All that the board has sent.
        self.overflowed = bytearray()  # What the ring had no room for.
        self.held_back = 0  # Frames that ended on a 64-byte boundary.
        self.version: bytes | None = None  # To show in place of its own.
        self.unplug_after: int | None = None  # Bytes from the host.
        self._group = group
        self._has_micropython = not blank
        self._in_bootloader = self._in_raw_repl = self._closing = False
        self._held = b""
        self._erasures = 0
        self._lock = threading.RLock()
        self._keyboard, self._stdin = os.openpty()
        # Datagrams keep the length of each of the board's writes.
        self._screen, self._stdout = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._cable: tuple[int, int] | None = None
        compile_stand_ins(group.folder / "stand-ins")
        self.plug()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def plug(self) -> None:
        """Plug the board in: its port appears, and it boots."""
        with self._lock:
            self._cable = os.openpty()
            tty.setraw(self._cable[1])
            os.set_blocking(self._cable[0], False)
            os.symlink(os.ttyname(self._cable[1]), self.port)
            self.reset()

    def unplug(self) -> None:
        """Unplug the board: it loses power, and its port disappears."""
        with self._lock:
            self._power_off()
            if self._cable is not None:
                os.remove(self.port)
                for end in self._cable:
                    os.close(end)
            self._cable = None

    def reset(self) -> None:
        """Restart the board, as its reset button does."""
        with self._lock:
            self._power_off()
            self._in_bootloader = self._in_raw_repl = False
            self._show(_BOOT_TEXT)
            self._boot()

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
        self.child = None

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
            cable = self._cable
            with suppress(OSError):  # Another thread may unplug it meanwhile.
                select.select([self._screen.fileno(), *(cable[:1] if cable else ())], [], [], 0.005)
            with self._lock:
                ended = self.child.process.poll() if self.child else None
                self._relay_output()
                if ended is not None and ended < 0:
                    self.reset()
                elif ended is not None:
                    self._show(b"MPY: soft reboot\r\n")
                    self._boot()
                if self._cable is not None:
                    with suppress(BlockingIOError):
                        self._take(os.read(self._cable[0], 65536))

    def _relay_output(self) -> None:
        with suppress(BlockingIOError):
            while True:
                written = self._screen.recv(65536, socket.MSG_DONTWAIT)
                self._held += written.replace(b"(1, 29, 0)", self.version or b"(1, 29, 0)")
                if len(written) % 64:
                    self._show(self._held)
                    self._held = b""
                elif not written.isascii():
                    self.held_back += 1

    def _show(self, data: bytes) -> None:
        self.heard += data
        if self._cable is not None:
            with suppress(BlockingIOError):
                os.write(self._cable[0], data)

    def _take(self, data: bytes) -> None:
        if self.unplug_after is not None:
            self.unplug_after -= len(data)
            if self.unplug_after < 0:
                self.unplug_after = None
                self.unplug()
                return
        # A pty has no DTR or RTS, so the bootloader is entered and left by what is sent.
        if SYNC_START in data:
            self._power_off()
            self._in_bootloader = True
        elif self._in_bootloader and data.startswith(b"\r\3") and not self.bootloader.in_packet():
            self._leave_bootloader()
            return
        if self._in_bootloader:
            self._show(self.bootloader.feed(data))
        elif self.child is not None:
            self._type(self.child, data)

    def _leave_bootloader(self) -> None:
        if self.bootloader.erasures > self._erasures:
            self._erasures = self.bootloader.erasures
            self._has_micropython, self.version = b"MicroPython" in self.bootloader.flash, None
            shutil.rmtree(self.world.folder)
            self.world.folder.mkdir()
            self.world.change()
        self.reset()

    def _type(self, child: Child, data: bytes) -> None:
        if b"\3" in data and termios.tcgetattr(self._stdin)[_LOCAL_FLAGS]:
            child.process.send_signal(signal.SIGINT)
            data = data.replace(b"\3", b"")
        if b"\1" in data or b"\2" in data:
            self._in_raw_repl = data.rfind(b"\1") > data.rfind(b"\2")
        (waiting,) = struct.unpack("i", fcntl.ioctl(self._stdin, termios.FIONREAD, bytes(4)))
        room = max(0, RING_BYTES - waiting)
        os.write(self._keyboard, data[:room])
        self.overflowed += data[room:]
