"""A virtual board: the firmware's node, with a clock that counts what its work would cost."""

import platform
import struct
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from dotswarm._core.master import KINDS
from dotswarm._simulation.scenario import BoardSpec
from dotswarm_node import crash_log
from dotswarm_node.memory import Memory
from dotswarm_node.node import Node
from dotswarm_node.startup import load_roles
from dotswarm_protocol import encoders, frames, logs, messages, mixing, slices, sparse, storing

from .channels import Channel
from .clock import Clock
from .costs import WorkLog
from .files import Files
from .kernels import NumpyKernels
from .metering import metered
from .replay import Replay

_REST_SECONDS = 1.0  # As in the firmware's main loop.
_MULTIPLY_CALL = "call of multiply"
# The kinds of message whose tails a role works through itself, and not in a kernel.
_KINDS_WITH_DATA = (
    slices.PARTIAL,
    messages.WRITE,
    storing.APPEND,
    mixing.MIX,
    sparse.ENTRIES,
    encoders.GRADIENT,
)


class SimulatedBoard(ABC):
    """What the emulator needs of a board of any kind."""

    address: int
    boot: int  # Another after each restart.
    alive = True
    speed = 1.0
    error = 0  # Added to every product, on a faulty board.

    @abstractmethod
    def announce(self) -> None:
        """Send the HELLO of a board that has just come up."""

    @abstractmethod
    def deliver(self, frame: bytes) -> None:
        """Take a frame from the channel."""

    @abstractmethod
    def freeze(self) -> None:
        """Stop working, and keep the frames that come meanwhile."""

    @abstractmethod
    def thaw(self) -> None:
        """Go on after `freeze`."""


class VirtualBoard(SimulatedBoard):
    """One life of a board, from boot to death. It is also its node's Platform."""

    chip = "emulated"
    free_heap = 0  # The emulator has no model of the heap.
    runtime = f"CPython {platform.python_version()}"

    def __init__(
        self,
        spec: BoardSpec,
        boot: int,
        clock: Clock,
        channel: Channel,
        to_host: Callable[[bytes], None],
        files: Files,
        key: str,
    ) -> None:
        self.boot, self.address = boot, frames.address_of(spec.name)
        self._clock, self._booted_at = clock, clock.now
        self.backup = files.backup
        # Its first start is the one with which `flash` ends, and each later one a power cut's.
        self._cause = logs.POWER_ON if any(self.backup) else logs.BY_HAND
        struct.pack_into(logs.FIGURES, self.backup, logs.FIGURES_AT, -1, -1)
        crash_log.add(self.backup, self._cause, b"")
        self._channel = channel
        self._to_host = to_host
        self._has_key = bool(key)
        self.work = WorkLog()
        self._inbox: deque[bytes] = deque()
        self._alarm_at = self._rest_at = 0.0
        self._will_rest = False
        self._awake = False
        self._paused = False
        self._outbox = memoryview(bytearray(channel.link.frame_bytes))
        kernels = metered(NumpyKernels(lambda: self.error), self.work)
        if not channel.is_ideal:
            files.spend = self.work.wait
        source = spec.source if spec.signal is None else Replay(spec.signal, self.work)
        self.node = Node(
            {
                "name": spec.name,
                "key": key,
                "sensors": {"source": source},
                "files": files,
                "flash": spec.flash,
                **spec.delay_settings,
            }
            | ({"espnow": {}} if channel.name == "espnow" else {}),
            self,
            self._outbox,
            Memory(spec.ram),
            [kernels],
            load_roles(spec.roles),
        )
        if not channel.is_ideal:
            # Only after the node has timed its kernel. The fit may charge a call of the kernel for
            # Python's work around it in a job, which that timing does not have.
            self.work.time_all_work()
        self.node.line_counts = channel.counts(self.node.address)
        channel.listeners[self.node.address] = self.deliver

    def micros(self) -> int:
        """Return the board's clock in microseconds, which wraps as a real one does."""
        return round((self._clock.now + self.work.seconds) * 1e6) & frames.ID_MASK

    def pause(self, micros: int) -> None:
        """Let this many microseconds of virtual time pass."""
        self.work.wait(micros * 1e-6)

    def is_short(self, shards: int) -> bool:
        """Say that the heap has room, as the emulator has no model of it."""
        return False

    def collect(self) -> None:
        """Charge for a collection. Those that a board needs unasked are part of every cost."""
        self.work.charge("collection")

    def health(self) -> tuple[int, int, int, int]:
        """Give the uptime and its cause. The emulator has no model of signals or of the system."""
        return 0, -1, int(self._clock.now - self._booted_at), self._cause

    def announce(self) -> None:
        """Send the node's HELLO."""
        self._send(self.node.hello())

    def take_leave(self) -> None:
        """Send the node's GOODBYE."""
        self._send(self.node.goodbye())

    def deliver(self, frame: bytes) -> None:
        """Queue a frame for the node, unless the board is dead."""
        if self.alive:
            self._inbox.append(frame)
            self._wake()

    def freeze(self) -> None:
        """Stop the board's work until `thaw`. Frames still queue up."""
        self._paused = True

    def thaw(self) -> None:
        """Let a frozen board go on."""
        self._paused = False
        self._wake()

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            self._clock.at(self._clock.now, self._turn)

    def _set_alarm(self) -> None:
        at = self._clock.now + self.node.wake_in * 1e-6
        if self.node.wake_in and not self._clock.now < self._alarm_at < at + 1e-6:
            self._alarm_at = at
            self._clock.at(at, self._wake)

    def _rest(self) -> None:
        """Let the node do what it leaves for a quiet moment, or look again when that may come."""
        self._will_rest = self._clock.now < self._rest_at
        if self._will_rest:
            self._clock.at(self._rest_at, self._rest)
        elif self.alive and not self._awake and self.node.rest:
            self.node.rest()

    def _turn(self) -> None:
        """Handle one frame or do one step, as the firmware's main loop does."""
        if self._paused or not self.alive:
            self._awake = False
            return
        work = self.work
        work.start_turn()
        multiplied, was_deaf = work.units[_MULTIPLY_CALL], self.node.steps_first
        if self._inbox and not was_deaf:
            frame = memoryview(self._inbox.popleft())
            size = self.node.receive(frame)
            self._charge_frame(frame, "in")
        elif (size := self.node.step()) or work.is_busy:
            work.charge("step")
        elif was_deaf == self.node.steps_first:  # Otherwise the next turn may find a frame.
            self._awake = False
            self._set_alarm()
            self._rest_at = self._clock.now + _REST_SECONDS
            if not self._will_rest:
                self._rest()
            return
        if size:
            self._charge_frame(self._outbox[:size], "out")
            if (
                self._outbox[frames.KIND_AT] == slices.PARTIAL
            ):  # Python loops over these kernel calls.
                work.charge("slice summed", work.units[_MULTIPLY_CALL] - multiplied)
        self._clock.at(self._clock.now + work.turn_seconds(self.speed), self._finish_turn, size)

    def _charge_frame(self, frame: memoryview, way: str) -> None:
        """Charge for a frame's way "in" or "out": the link, the key, and its own kind."""
        kind = KINDS.get(frame[frames.KIND_AT]) if len(frame) > frames.KIND_AT else None
        layers = [f"link: {self._channel.name_for(self.address)}", "any"]
        for layer in [*layers, "signed"] if self._has_key else layers:
            self.work.charge(f"{layer} frame {way}")
            self.work.charge(f"{layer} byte {way}", len(frame))
        if kind is not None:
            self.work.charge(f"{kind.name} frame {way}")
            if kind in _KINDS_WITH_DATA:
                self.work.charge(f"{kind.name} byte {way}", len(frame))

    def _finish_turn(self, size: int) -> None:
        self._clock.at(self._send(size) if size and self.alive else self._clock.now, self._turn)

    def _send(self, size: int) -> float:
        frame = bytes(self._outbox[:size])
        return self._channel.to_host(self.node.address, frame, self._to_host)
