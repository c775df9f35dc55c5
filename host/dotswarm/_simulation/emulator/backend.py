"""The emulator:// fleet: a master and its boards on one virtual clock, with no thread."""

import random
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from functools import partial
from urllib.parse import SplitResult

from dotswarm._common.errors import Error, InputError
from dotswarm._common.url import Options
from dotswarm._core.backend import CLOSED_DURING_CALL, Backend, Faults
from dotswarm._core.fair_lock import FairLock
from dotswarm._core.master import Master
from dotswarm._core.roster import check_board
from dotswarm._core.tasks import Task
from dotswarm._settings.keys import new_key
from dotswarm._simulation import scenario
from dotswarm._simulation.staging import FaultStager
from dotswarm_protocol import frames, line

from .board import SimulatedBoard, VirtualBoard
from .channels import CHANNELS, Channel, LineSpeed, Wifi
from .clock import Clock
from .files import Files
from .interrupts import InterruptGate
from .noisy import NoisyUart

MAX_BOARDS = 4096
OPTIONS = (*scenario.OPTIONS, "link", "loss", "jumble", "seed", "latency", "bandwidth", "baud")


class Emulator(Backend):
    """The backend of emulator://, which runs the master, the link and the boards in virtual time.

    Whichever caller is waiting for a task moves the clock on, for all tasks. Callers take turns.
    """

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
        """`odds` are the chances that a frame is lost, and that it is late or repeated."""
        self._rng = random.Random(seed)
        self.expected_boards = len(specs)
        self.faults = _EmulatorFaults(self)
        self.clock, self._opened_at = Clock(), time.time()
        self._specs = specs
        self._channel = channel(self.clock, self._rng, *odds)
        self.master = Master(self._channel.link, self._rng.randint(1, frames.ID_MASK), timeout, key)
        self.master.line_limit = self._channel.frame_bytes
        self.master.add_listener(FaultStager(self.master, self._start_faults))
        self._key = key
        self._lock = FairLock()
        self._posted: deque[Callable[[], None]] = deque()
        self._closed = False
        self.files = [Files(spec.flash) for spec in specs]  # Each board's flash.
        self.boards = [self._boot(n, self._rng.randint(1, 0xFFFF)) for n in range(len(specs))]
        for board, spec in zip(self.boards, specs, strict=True):
            board.speed = spec.speed  # Only now, so that the speed timed at boot does not show it.
        self._channel.far = {frames.address_of(spec.name) for spec in specs if spec.far}
        self._numbers = {board.address: n for n, board in enumerate(self.boards)}

    def watch(self, task: Task) -> Generator[object, None, None]:
        try:
            with self._lock.held(), InterruptGate():
                while self._posted:
                    self._posted.popleft()()
                self.master.start(task, self.clock.now)
            is_over = False
            while not is_over:
                with self._lock.held(), InterruptGate() as gate:
                    while not (task.is_over or task.events or gate.pending):
                        self._advance()
                        if self._lock.is_wanted:
                            break
                    events, task.events, is_over = task.events, [], task.is_over
                yield from events
            if task.error is not None:
                raise task.take_error()
        finally:
            with self._lock.held(), InterruptGate():
                self.master.finish(task)
                self._transmit()

    def call(self, action: Callable[[], None]) -> None:
        with self._lock.held():
            action()

    def post(self, action: Callable[[], None]) -> None:
        self._posted.append(action)

    def now(self) -> float:
        return self.clock.now

    def wall_time(self) -> float:
        return self._opened_at + self.clock.now

    def air_use(self) -> tuple[int, int]:
        return self._channel.frames, self._channel.air_bytes

    def close(self) -> None:
        self._closed = True

    def board(self, number: int) -> SimulatedBoard:
        """Return the board with this number, or raise if there is none."""
        return self.boards[check_board(number, len(self.boards))]

    def restart(self, number: int) -> None:
        """Replace a board with one that has just booted, with the same flash and speed."""
        old = self.board(number)
        old.alive = False
        new = self.boards[number] = self._boot(number, old.boot % 0xFFFF + 1)
        new.speed = old.speed
        new.announce()

    def add_board(self) -> None:
        """Boot one more board, like the last."""
        number = len(self.boards)
        self._specs.append(self._specs[-1].successor(number))
        self.files.append(Files(self._specs[-1].flash))
        self.boards.append(self._boot(number, self._rng.randint(1, 0xFFFF)))
        self._numbers[self.boards[-1].address] = number
        self.boards[-1].announce()

    def _advance(self) -> None:
        """Move the clock on to the next event of the link or a board, or the next task's timer."""
        if self._closed:
            raise Error(CLOSED_DURING_CALL)
        self._transmit()
        if self.clock.next_time() <= (wake_at := self.master.wake_at):
            self.clock.step()
        else:
            self.clock.now = max(self.clock.now, wake_at)
            self.master.tick(self.clock.now)

    def _start_faults(self) -> None:
        for board, spec in zip(self.boards, self._specs, strict=True):
            board.error = int(spec.wrong)
            board.alive &= not spec.dies

    def _boot(self, number: int, boot: int) -> SimulatedBoard:
        spec, files = self._specs[number], self.files[number]
        return VirtualBoard(spec, boot, self.clock, self._channel, self._to_host, files, self._key)

    def _to_host(self, frame: bytes) -> None:
        self.master.receive(frame, self.clock.now)

    def _transmit(self) -> None:
        for address, frame in self.master.outgoing:
            everyone = address == frames.EVERYONE
            known = [self.boards[self._numbers[address]]] if address in self._numbers else []
            boards = self.boards if everyone else known
            self._channel.to_boards({board.address: board.deliver for board in boards}, frame)
        self.master.outgoing.clear()


class _EmulatorFaults(Faults):
    """`Fleet.faults` on the emulator. Each fault strikes between two events of the clock."""

    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator

    def kill(self, board: int) -> None:
        self._emulator.board(board).alive = False

    def restart(self, board: int) -> None:
        self._emulator.call(partial(self._emulator.restart, board))

    def pause(self, board: int) -> None:
        self._emulator.board(board).freeze()

    def resume(self, board: int) -> None:
        self._emulator.call(lambda: self._emulator.board(board).thaw())

    def join(self) -> None:
        self._emulator.call(self._emulator.add_board)


def read_channel(
    options: Options, models: Mapping[str, type[Channel]] = CHANNELS
) -> tuple[Callable[..., Channel], tuple[float, float]]:
    """Return the kind of channel that a URL asks for, and its odds of loss and of jumble.

    `models` take the place of the emulator's own channels of those names.
    """
    name = options.choice("link", list(CHANNELS))
    channel: Callable[..., Channel] = models.get(name, CHANNELS[name])
    if noise := scenario.read_noise(options, "uart"):
        channel = partial(NoisyUart, noise())
    if options.texts("baud"):
        channel = partial(channel, speed=_read_speed(options, name, is_noisy=bool(noise)))
    channel = _with_speeds(channel, options)
    return channel, (options.number("loss", 0.0, 0, 1), options.number("jumble", 0.0, 0, 1))


def _with_speeds(make: Callable[..., Channel], options: Options) -> Callable[..., Channel]:
    """Return a maker of channels that also applies a URL's `latency` and `bandwidth`."""
    latency = options.number("latency", -1.0, 0, 10)
    bandwidth = options.number("bandwidth", 0.0, 1000, 10**12)

    def make_with_speeds(*arguments: object) -> Channel:
        channel = make(*arguments)
        if latency >= 0:
            if channel.name == "slotted":
                raise InputError("link=slotted takes no latency=, as its signals meet at once.")
            channel.set_latency(latency)
        if bandwidth:
            if not isinstance(channel, Wifi) or channel.name == "slotted":
                raise InputError("bandwidth= needs link=wifi or ideal. A serial line takes baud=.")
            channel.set_bandwidth(bandwidth)
        return channel

    return make_with_speeds


def _read_speed(options: Options, link: str, is_noisy: bool) -> LineSpeed:
    if link not in ("uart", "espnow"):
        raise InputError("baud= needs link=uart or link=espnow: the others have no serial line.")
    (text,) = options.texts("baud")
    if text == "usb":
        if is_noisy:
            raise InputError("ber= needs a number as baud=: USB delivers no damaged bytes.")
        return LineSpeed(line.MAX_BAUD, is_usb=True)
    try:
        return LineSpeed(options.number("baud", line.BAUD, line.BAUD, line.MAX_BAUD))
    except InputError:
        raise InputError(
            f"In the fleet's URL, baud takes usb, or a whole number from {line.BAUD} to "
            f"{line.MAX_BAUD}; got {text!r}."
        ) from None


def open_backend(url: SplitResult, timeout: float) -> Emulator:
    """Make the emulator that an emulator:// URL describes."""
    options = Options(url, OPTIONS, scenario.REPEATABLE)
    return Emulator(
        scenario.read_boards(url, options, default=8, most=MAX_BOARDS),
        *read_channel(options),
        new_key() if options.choice("key", ["off", "on"]) == "on" else "",
        options.number("seed", 0, 0, float("inf")),
        timeout,
    )
