"""The faults and probes that only tests and benchmarks need, inside an emulated fleet."""

import random
from collections.abc import Callable, Iterable
from functools import partial

from dotswarm import Fleet
from dotswarm._core.tasks import Listener, Task
from dotswarm._fleet.fleet import session_of
from dotswarm._simulation.emulator.backend import Emulator
from dotswarm._simulation.emulator.board import VirtualBoard
from dotswarm_node.node import Node
from dotswarm_protocol import frames


def emulator_of(fleet: Fleet) -> Emulator:
    """Return the backend of an emulated fleet."""
    backend = session_of(fleet).backend
    assert isinstance(backend, Emulator)
    return backend


def node(fleet: Fleet, board: int) -> Node:
    """Return the firmware of an emulated board."""
    found = emulator_of(fleet).board(board)
    assert isinstance(found, VirtualBoard)
    return found.node


def later(fleet: Fleet, seconds: float, fault: Callable[[], None]) -> None:
    """Call a function after some virtual seconds, in the middle of whatever is running then."""
    clock = emulator_of(fleet).clock
    clock.at(clock.now + seconds, fault)


def set_speeds(fleet: Fleet, speeds: Iterable[float]) -> None:
    """Slow each board's arithmetic to a share of its speed, without a word to the board or host."""
    for board, speed in zip(emulator_of(fleet).boards, speeds, strict=True):
        board.speed = speed


def corrupt(fleet: Fleet, board: int) -> None:
    """Have a board add 1 to its products, until it restarts."""
    emulator_of(fleet).board(board).error = 1


def give_up_on(fleet: Fleet, board: int) -> None:
    """Have the host take a working board for gone, as after a spell out of the radio's reach."""
    emulator_of(fleet).master.roster.boards[board].mark(online=False)


def kill_later(fleet: Fleet, board: int, seconds: float) -> None:
    """Kill a board some seconds after the next values or shards have reached the boards."""
    master, kill = emulator_of(fleet).master, partial(fleet.faults.kill, board)

    class Fuse(Listener):
        def ended(self, task: Task) -> None:
            if task.delivers_data:
                master.remove_listener(self)
                later(fleet, seconds, kill)

    master.add_listener(Fuse())


class Tape(Listener):
    """A listener that keeps every frame: those from the host in `down`, and to it in `up`."""

    def __init__(self) -> None:
        self.down: list[bytes] = []
        self.up: list[bytes] = []

    def sent(self, frame: bytes) -> None:
        self.down.append(frame)

    def received(self, frame: bytes) -> None:
        self.up.append(frame)


class _Repeater(Listener):
    def __init__(self, emulator: Emulator, seconds: float, seed: int) -> None:
        self._emulator, self._seconds, self._rng = emulator, seconds, random.Random(seed)
        self._is_repeating = False

    def sent(self, frame: bytes) -> None:
        _, source, destination, *_ = frames.parse(memoryview(frame))
        for board in self._emulator.boards:
            address = board.address
            if address != source and destination in (address, frames.EVERYONE):
                self._repeat(board.deliver, frame)

    def received(self, frame: bytes) -> None:
        if not self._is_repeating:
            self._repeat(self._to_host, frame)
            self.sent(frame)  # Other boards hear it too, if it is for everyone.

    def _repeat(self, deliver: Callable[[bytes], None], frame: bytes) -> None:
        clock = self._emulator.clock
        clock.at(clock.now + self._rng.expovariate(1 / self._seconds), deliver, frame)

    def _to_host(self, frame: bytes) -> None:
        self._is_repeating = True
        self._emulator.master.receive(frame, self._emulator.now())
        self._is_repeating = False


def repeat_frames_late(fleet: Fleet, seconds: float, seed: int = 0) -> None:
    """From now on, deliver each frame once more, this many seconds later on average."""
    emulator = emulator_of(fleet)
    emulator.master.add_listener(_Repeater(emulator, seconds, seed))
