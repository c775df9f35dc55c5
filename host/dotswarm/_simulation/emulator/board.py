"""A virtual board: the firmware's node, with a clock that counts what its work would cost."""

import platform
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from dotswarm._core.profiles import ESPNOW
from dotswarm._simulation.scenario import BoardSpec
from dotswarm_node.memory import Memory
from dotswarm_node.node import Node
from dotswarm_node.startup import load_roles
from dotswarm_protocol import frames

from .channels import Channel
from .clock import Clock
from .files import Files
from .kernels import NumpyKernels
from .replay import Replay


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
        self._clock = clock
        self._channel = channel
        self._to_host = to_host
        self._worked = 0.0  # Seconds of work in this turn, at full speed.
        self._inbox: deque[bytes] = deque()
        self._alarm_at = 0.0
        self._awake = False
        self._paused = False
        self._outbox = memoryview(bytearray(channel.link.frame_bytes))
        self.kernels = NumpyKernels(self._spend, lambda: self.error)
        if channel.interpreter_time:
            files.spend = self._spend
        else:
            self.kernels.packing_time = 0  # On this link, frames are free.
        source = None if spec.signal is None else Replay(spec.signal)
        self.node = Node(
            {
                "name": spec.name,
                "key": key,
                "sensors": {"source": source},
                "files": files,
                "flash": spec.flash,
            }
            | ({"espnow": {}} if channel.link is ESPNOW else {}),
            self,
            self._outbox,
            Memory(spec.ram),
            [self.kernels],
            load_roles(spec.roles),
        )
        self.node.line_counts = channel.counts(self.node.address)
        channel.listeners[self.node.address] = self.deliver

    def micros(self) -> int:
        """Return the board's clock in microseconds, which wraps as a real one does."""
        return round((self._clock.now + self._worked) * 1e6) & frames.ID_MASK

    def pause(self, micros: int) -> None:
        """Let this many microseconds of virtual time pass."""
        self._spend(micros * 1e-6 * self.speed)  # A slow board's clock is no slower.

    def is_short(self) -> bool:
        """Say that the heap has room, as the emulator has no model of it."""
        return False

    def collect(self) -> None:
        """Do nothing, as the emulator has no model of the heap."""
        pass

    def free_heap(self) -> int:
        """Return 0, as the emulator has no model of the heap."""
        return 0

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

    def _spend(self, seconds: float) -> None:
        self._worked += seconds

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            self._clock.at(self._clock.now, self._turn)

    def _set_alarm(self) -> None:
        at = self._clock.now + self.node.wake_in * 1e-6
        if self.node.wake_in and not self._clock.now < self._alarm_at < at + 1e-6:
            self._alarm_at = at
            self._clock.at(at, self._wake)

    def _turn(self) -> None:
        """Handle one frame or do one step, as the firmware's main loop does."""
        if self._paused or not self.alive:
            self._awake = False
            return
        self._worked = 0
        if self._inbox:
            size = self.node.receive(memoryview(self._inbox.popleft()))
        elif not (size := self.node.step()) and not self._worked:
            self._awake = False
            self._set_alarm()
            return
        cost = self._worked + self._channel.interpreter_time
        self._clock.at(self._clock.now + cost / self.speed, self._finish_turn, size)

    def _finish_turn(self, size: int) -> None:
        self._clock.at(self._send(size) if size and self.alive else self._clock.now, self._turn)

    def _send(self, size: int) -> float:
        frame = bytes(self._outbox[:size])
        return self._channel.to_host(self.node.address, frame, self._to_host)
