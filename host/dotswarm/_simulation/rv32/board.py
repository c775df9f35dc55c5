"""An rv32:// board: runs a chip in virtual time, and serves its calls.

A chip runs ahead of the clock as far as its next call, which is served when the clock gets there.
"""

import json
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from dotswarm._common.errors import BoardError
from dotswarm._provision import config
from dotswarm._provision.deploy import CONFIG_FILE
from dotswarm._provision.layout import STATE_FILE
from dotswarm._simulation.emulator.board import SimulatedBoard
from dotswarm._simulation.emulator.channels import Channel, Deliver
from dotswarm._simulation.emulator.clock import Clock
from dotswarm._simulation.emulator.costs import CLOCK_HERTZ
from dotswarm._simulation.emulator.noisy import NoisyUart
from dotswarm._simulation.scenario import BoardSpec
from dotswarm_node.roles.shard_cache import FOLDER, SUBFOLDERS
from dotswarm_protocol import frames

from .firmware import firmware
from .flash import Flash
from .links import LinkEnd
from .processor import Call, Chip, CrashError, Processor, Reset, WatchdogError
from .tally import Tally
from .wrong import with_error

# A wait outlasts its timeout by up to this long, so that an idle board costs next to nothing.
# It still wakes often enough to ping its broker.
_IDLE_SECONDS = 1.0
_BOOT_SECONDS = 30.0  # The watchdog's timeout, until the firmware feeds it.
_BOOT_FILE = {"boot.py": b"# MicroPython leaves a file of comments here.\n" * 3}
_FOLDERS = FOLDER, *(f"{FOLDER}/{number}" for number in range(SUBFOLDERS))
_CONSOLE_BYTES = 2000
_MOST_BOOTS = 3  # In a row: a trial that fails, the launcher's undoing, and the old firmware.
_MOST_SNAPSHOT_BYTES = 64 << 20


@dataclass(frozen=True)
class Model:
    """What all the boards of a fleet have in common."""

    processor: Processor
    link: type[LinkEnd]
    free: int  # The system's free bytes.
    cpi: float
    gc_pause: float  # The seconds that each collection takes, beside its instructions.


class _Snapshot(NamedTuple):
    """A board that has booted, and waits for its first frame."""

    ram: bytes
    uptime: float
    queue_bytes: int
    sent: list[bytes]
    reads: int  # Of the flash.


# The memory of boards that have just booted from a new flash, so that a like board need not
# boot again. The key is all else that a boot reads, and the least recently used comes first.
_snapshots: dict[tuple[object, ...], _Snapshot] = {}


class Rv32Board(SimulatedBoard):
    """One board, from power-on to its death. Booting, also after a crash, takes no time."""

    def __init__(
        self,
        spec: BoardSpec,
        boot: int,
        clock: Clock,
        channel: Channel,
        to_host: Deliver,
        flash: Flash,
        key: str,
        model: Model,
        tally: Tally,
    ) -> None:
        self.boot, self.address = boot, frames.address_of(spec.name)
        self._spec, self._clock, self._channel, self._to_host = spec, clock, channel, to_host
        self._flash, self._key, self._model, self._tally = flash, key, model, tally
        self._paused = self._held = self._waiting = self._alarm_set = False
        # Why the chip starts, and its RTC's memory. A new board starts as `flash` leaves it.
        self._reset = Reset.SOFT if flash.is_blank else Reset.POWER_ON, b""
        with model.processor.lock:
            self._power_on()
        channel.listeners[self.address] = self.deliver
        if isinstance(channel, NoisyUart):
            channel.byte_listeners[self.address] = self._deliver_bytes

    def announce(self) -> None:
        for frame in self._sent_at_boot:
            self._channel.to_host(self.address, frame, self._to_host)

    def deliver(self, frame: bytes) -> None:
        if self.alive:
            self._link.add(frame)
            self._wake()

    def freeze(self) -> None:
        self._paused = True

    def thaw(self) -> None:
        self._paused = False
        if self._held:
            self._held = False
            self._clock.at(self._clock.now, self._serve)

    def least_system_free(self) -> int:
        """Return the fewest bytes that the chip's system has had free since it booted."""
        with self._model.processor.lock:
            return self._chip.least_system_free

    def _deliver_bytes(self, data: bytes) -> None:
        if self.alive:
            self._link.unread.append(data)
            self._wake()

    def _settings(self) -> config.Config:
        spec = self._spec
        # The spin only shortens a chip's wake-up, and here a frame ends a wait at once.
        settings = {"roles": spec.roles, "key": self._key, "flash": spec.flash, "spin_ms": 0}
        settings |= spec.delay_settings
        settings |= spec.sensor_settings
        return config.complete(spec.name, spec.ram, self._model.link.settings) | settings

    def _power_on(self) -> None:
        model, settings = self._model, json.dumps(self._settings()).encode()
        flash, is_new = self._flash, self._flash.is_blank
        if is_new:  # The boot with which `flash` ends has made the folders for shards.
            own = self._spec.sensor_files
            flash.install(_BOOT_FILE | {CONFIG_FILE: settings} | firmware() | own, _FOLDERS)
        self._console = b""
        self._watchdog_seconds, self._unfed_seconds = _BOOT_SECONDS, 0.0
        self._spent = 0.0
        if is_new:
            inputs = settings, self.boot, model, len(self._samples(0, 0)), self._spec.sensor
            snapshot = _snapshots.pop(inputs) if inputs in _snapshots else self._run_boot()
            _snapshots[inputs], flash.reads = snapshot, snapshot.reads
        else:
            snapshot = self._boot_until_up()
        while sum(len(kept.ram) for kept in _snapshots.values()) > _MOST_SNAPSHOT_BYTES:
            del _snapshots[next(iter(_snapshots))]
        self._chip = Chip(model.processor, snapshot.ram, flash, snapshot.uptime)
        self._link, self._sent_at_boot = model.link(self.address), snapshot.sent
        self._link.connect(snapshot.queue_bytes)
        self._powered_at = self._clock.now - snapshot.uptime
        self._booting, self._spent = False, 0.0
        self._tally.end_turn()
        self._tally.turn.waited = True
        if self._tally.profiler:
            self._tally.profiler.restart()
        self._wait()

    def _boot_until_up(self) -> _Snapshot:
        """Boot, and boot again whenever the launcher of an update has restarted the chip."""
        for _ in range(_MOST_BOOTS - 1):
            if not self._flash.has_file(STATE_FILE):
                break
            with suppress(BoardError):
                return self._run_boot()
            self._watchdog_seconds, self._spent = _BOOT_SECONDS, 0.0
        return self._run_boot()

    def _run_boot(self) -> _Snapshot:
        """Run a blank chip until it first waits for input. Its instructions are not counted."""
        model, seed = self._model, crc32(f"{self._spec.name} {self.boot}".encode())
        ram = Chip.blank_ram(model.processor, model.free, seed, model.gc_pause)
        chip = self._chip = Chip(model.processor, ram, self._flash)
        chip.set_reset(*self._reset)
        self._link, self._sent_at_boot, self._booting = model.link(self.address), [], True
        answer: int | None = 0
        waited = 0.0
        try:
            while answer is not None:
                chip.uptime += self._spent
                waited, self._spent = waited + self._spent, 0
                if waited > self._watchdog_seconds:
                    raise WatchdogError
                chip.run(answer, model.cpi / CLOCK_HERTZ, _BOOT_SECONDS, None)
                answer = self._answer()
        except CrashError as error:
            self._reset = error.reset, bytes(chip.backup)
            raise BoardError(
                f"Board {self._spec.name} cannot boot with free={model.free}: {error}. "
                "Raise free= in the fleet's URL, or name fewer roles=."
            ) from None
        chip.restart_least_free()
        return _Snapshot(
            chip.save(), chip.uptime, self._link.queue_bytes, self._sent_at_boot, self._flash.reads
        )

    def _serve(self, woken: bool = False) -> None:
        """Answer the chip's call, and run it to its next."""
        self._held = self._paused
        if self._paused or not self.alive:
            return
        with self._model.processor.lock:
            try:
                if (answer := 0 if woken else self._answer()) is None:
                    self._wait()
                else:
                    self._run(answer)
            except CrashError as error:
                self._reset = error.reset, bytes(self._chip.backup)
                is_updating = self._flash.has_file(STATE_FILE)
                self.boot = self.boot % 0xFFFF + 1
                self._power_on()
                self.announce()
                if not is_updating:
                    text = f"Board {self._spec.name} crashed, and has booted again: {error}"
                    warnings.warn(text, RuntimeWarning, stacklevel=1)

    def _run(self, answer: int) -> None:
        chip, profiler = self._chip, self._tally.profiler
        self._unfed_seconds += self._spent
        if self._unfed_seconds >= self._watchdog_seconds:
            raise WatchdogError
        chip.uptime, self._spent = self._clock.now + self._spent - self._powered_at, 0
        chip.product_speed = self.speed
        instruction_time, limit = self._model.cpi / CLOCK_HERTZ, self._watchdog_seconds
        record = profiler.address if profiler else None
        instructions = chip.run(answer, instruction_time, limit, record)
        self._tally.add(chip, instructions)
        self._unfed_seconds += instructions * instruction_time
        self._clock.at(max(self._clock.now, self._powered_at + chip.uptime), self._serve)

    def _spend(self, seconds: float) -> None:
        """Have the call that is being served take this much longer."""
        self._spent += seconds

    def _wait(self) -> None:
        self._waiting = True
        if not self._alarm_set:
            self._alarm_set = True
            self._clock.at(self._clock.now + _IDLE_SECONDS, self._ring)

    def _ring(self) -> None:
        self._alarm_set = False
        if self._waiting and not self._paused:
            self._unfed_seconds += _IDLE_SECONDS
        self._wake()

    def _wake(self) -> None:
        if self._waiting:
            self._waiting = False
            self._clock.at(self._clock.now, self._serve, True)

    def _answer(self) -> int | None:
        """Do what the chip asks. Return the answer, or None if it must wait for input."""
        chip, link, turn = self._chip, self._link, self._tally.turn
        call, (a, b, c) = chip.mailbox.call, chip.mailbox.arguments
        match call:
            case Call.POLL:
                return len(link.unread)
            case Call.RECEIVE | Call.INPUT:
                data = link.read(b)
                chip.memory(a, len(data))[:] = data
                turn.received += data
                turn.did_io |= bool(data)
                return len(data)
            case Call.FEED:
                self._watchdog_seconds, self._unfed_seconds = a / 1000, 0
                self._tally.end_turn()
                return 0
            case Call.WAIT:
                turn.waited = True
                return 0 if link.unread else None
            case Call.SLEEP:
                turn.waited = True
                self._spend(min(a * 1e-6, self._watchdog_seconds))
                return 0
            case Call.RESET:
                raise CrashError(self._last_words())
        turn.did_io = True
        match call:
            case Call.SEND:
                self._send(link.sent(bytes(chip.memory(a, b))))
            case Call.PRINT:
                data = bytes(chip.memory(a, b))
                self._note_printed(data)
                self._send(link.printed(data))
            case Call.CONNECT:
                link.connect(a)
            case Call.LOAD_CODE:
                return chip.processor.load_native(bytes(chip.memory(a, b)))
            case Call.SAMPLE:
                data = self._samples(b, c)
                if a:
                    chip.memory(a, len(data))[:] = data
                return len(data)
            case Call.PROGRAM:
                self._spend(self._flash.program(a, bytes(chip.memory(b, c))))
            case Call.ERASE:
                self._spend(self._flash.erase(a))
            case _:
                raise CrashError("it read beyond its flash")
        return 0

    def _send(self, sent: list[bytes]) -> None:
        if self._booting:
            self._sent_at_boot += sent
            return
        for frame in sent:
            self._tally.turn.sent.append(frame)
            leaving = with_error(frame, self.error, self._key) if self.error else frame
            free_at = self._channel.to_host(self.address, leaving, self._to_host)
            self._spent = max(self._spent, free_at - self._clock.now)

    def _note_printed(self, data: bytes) -> None:
        self._console = (self._console + data)[-_CONSOLE_BYTES:]

    def _samples(self, index: int, size: int) -> bytes:
        """Return `size` bytes of the replayed signal from a sample on, or with 0 that sample."""
        if (signal := self._spec.signal) is None:
            return b""
        return signal[index : index + (size // (4 * signal.shape[1]) or 1)].astype("<f4").tobytes()

    def _last_words(self) -> str:
        lines = self._console.decode("ascii", "ignore").split("\r\n")
        return next((line for line in reversed(lines) if line.strip()), "it reset itself")
