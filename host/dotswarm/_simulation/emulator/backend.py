"""The emulator:// fleet: a master and its boards on one virtual clock, with no thread."""

import random
import time
from collections import deque
from collections.abc import Callable, Generator
from functools import partial
from urllib.parse import SplitResult

from dotswarm._common.errors import Error
from dotswarm._common.url import Options
from dotswarm._core.backend import Backend, Faults
from dotswarm._core.master import Master, Task
from dotswarm._core.roster import check_board
from dotswarm._settings.keys import new_key
from dotswarm._simulation import scenario
from dotswarm_node.node import Node
from dotswarm_protocol import frames

from .board import VirtualBoard
from .channels import CHANNELS, Channel
from .clock import Clock
from .files import Files
from .interrupts import InterruptGate
from .noisy import NoisyUart

MAX_BOARDS = 4096


class Emulator(Backend, Faults):
    location = "the emulator"

    def __init__(
        self,
        specs: list[scenario.BoardSpec],
        channel: Callable[..., Channel],
        odds: tuple[float, float],
        key: str,
        seed: int,
        timeout: float,
    ) -> None:
        """`odds` are those of loss and of jumble."""
        self._rng = random.Random(seed)
        self.expected_boards = len(specs)
        self.faults = self
        self._specs = specs
        self._clock, self._opened_at = Clock(), time.time()
        self._channel = channel(self._clock, self._rng, *odds)
        self.master = Master(self._channel.link, self._rng.randint(1, frames.ID_MASK), timeout, key)
        self.master.line_limit = self._channel.frame_bytes
        self._key = key
        self.files = [Files(spec.flash) for spec in specs]
        self._posted: deque[Callable[[], None]] = deque()
        self._in_service = False  # The first load is done, so `speeds` and `dead` apply.
        self._closed = False
        self._fuses: list[tuple[int, float]] = []
        self._boards = [self._boot(n, self._rng.randint(1, 0xFFFF)) for n in range(len(specs))]
        self._channel.far = {frames.address_of(spec.name) for spec in specs if spec.far}
        self._numbers = {board.node.address: n for n, board in enumerate(self._boards)}

    def watch(self, task: Task) -> Generator[object, None, None]:
        try:
            with InterruptGate():
                while self._posted:
                    self._posted.popleft()()
                self.master.start(task, self._clock.now)
            while not task.done or task.events:
                with InterruptGate() as gate:
                    while not (task.done or task.events or gate.pending):
                        self._advance(task)
                events, task.events = task.events, []
                yield from events
        finally:
            with InterruptGate():
                self.master.finish()
                self._transmit()

    def _advance(self, task: Task) -> None:
        if self._closed:
            raise Error("The fleet was closed during the call.")
        self._transmit()
        if self._clock.next_time() <= task.wake_at:
            self._clock.step()
        else:
            self._clock.now = max(self._clock.now, task.wake_at)
            task.tick(self._clock.now)

    def now(self) -> float:
        return self._clock.now

    def wall_time(self) -> float:
        return self._opened_at + self._clock.now

    def air_use(self) -> tuple[int, int]:
        return self._channel.frames, self._channel.air_bytes

    def post(self, action: Callable[[], None]) -> None:
        self._posted.append(action)

    def loaded(self) -> None:
        while self._fuses:
            number, seconds = self._fuses.pop()
            self._clock.at(self._clock.now + seconds, self.kill, number)
        if not self._in_service:
            self._in_service = True
            for board, spec in zip(self._boards, self._specs, strict=True):
                board.speed, board.kernels.error = spec.speed, int(spec.wrong)
                board.alive &= not spec.dies

    def close(self) -> None:
        self._closed = True

    def kill(self, board: int) -> None:
        self._find(board).alive = False

    def kill_later(self, board: int, seconds: float) -> None:
        """Kill a board this long after the next values or matrix are on the boards."""
        self._fuses.append((check_board(board, len(self._boards)), seconds))

    def restart(self, board: int) -> None:
        old = self._find(board)
        old.alive = False
        new = self._boards[board] = self._boot(board, old.boot % 0xFFFF + 1)
        new.speed = old.speed
        new.announce()

    def join(self) -> None:
        number = len(self._boards)
        self._specs.append(self._specs[-1].successor(number))
        self.files.append(Files(self._specs[-1].flash))
        self._boards.append(self._boot(number, self._rng.randint(1, 0xFFFF)))
        self._numbers[self._boards[-1].node.address] = number
        self._boards[-1].announce()

    def corrupt(self, board: int, error: int = 1) -> None:
        """Have a board add this to its products, until it restarts."""
        self._find(board).kernels.error = error

    def node(self, board: int) -> Node:
        return self._find(board).node

    def later(self, seconds: float, fault: Callable[[], None]) -> None:
        self._clock.at(self._clock.now + seconds, fault)

    def pause(self, board: int) -> None:
        self._find(board).freeze()

    def resume(self, board: int) -> None:
        self._find(board).thaw()

    def _find(self, board: int) -> VirtualBoard:
        return self._boards[check_board(board, len(self._boards))]

    def _boot(self, number: int, boot: int) -> VirtualBoard:
        spec, files = self._specs[number], self.files[number]
        return VirtualBoard(spec, boot, self._clock, self._channel, self._to_host, files, self._key)

    def _to_host(self, frame: bytes) -> None:
        self.master.receive(frame, self._clock.now)

    def _transmit(self) -> None:
        for address, frame in self.master.outgoing:
            everyone = address == frames.EVERYONE
            known = [self._boards[self._numbers[address]]] if address in self._numbers else []
            boards = self._boards if everyone else known
            self._channel.to_boards({board.node.address: board.deliver for board in boards}, frame)
        self.master.outgoing.clear()


def open_backend(url: SplitResult, timeout: float) -> Emulator:
    options = Options(
        url, (*scenario.OPTIONS, "link", "loss", "jumble", "seed"), scenario.REPEATABLE
    )
    channel: Callable[..., Channel] = CHANNELS[options.choice("link", list(CHANNELS))]
    if noise := scenario.read_noise(options, "uart"):
        channel = partial(NoisyUart, noise())
    return Emulator(
        scenario.read_boards(url, options, default=8, most=MAX_BOARDS),
        channel,
        (options.number("loss", 0.0, 0, 1), options.number("jumble", 0.0, 0, 1)),
        new_key() if options.choice("key", ["off", "on"]) == "on" else "",
        options.number("seed", 0, 0, float("inf")),
        timeout,
    )
