"""Emulated boards in real time, on a real broker."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from dotswarm._core.profiles import WIFI
from dotswarm._links.account import Account
from dotswarm._links.mqtt import MqttLink
from dotswarm._settings.keys import known_key
from dotswarm._simulation.scenario import BoardSpec
from dotswarm_protocol import frames

from .board import VirtualBoard
from .channels import Channel, Deliver
from .clock import Clock
from .files import Files

_POLL_SECONDS = 0.1


class _RealAir(Channel):
    """A channel that delivers at once, since the real broker adds delays of its own."""

    name, link = "wifi", WIFI

    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        deliver(frame)
        return self._clock.now

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        for deliver in boards.values():
            deliver(frame)


class LiveBoards:
    """Virtual boards that serve a real broker, over one shared connection.

    A product takes as long in real time as the emulator says that a board's would.
    """

    def __init__(self, account: Account, specs: list[BoardSpec], timeout: float) -> None:
        key = known_key(account.key_name) or ""
        rng = random.SystemRandom()
        self._clock = Clock()
        self._started_at = time.perf_counter()
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._channel = _RealAir(self._clock, rng)
        self._boards: dict[int, VirtualBoard] = {}
        for spec in specs:
            board = VirtualBoard(
                spec,
                rng.randint(1, 0xFFFF),
                self._clock,
                self._channel,
                self._send,
                Files(spec.flash),
                key,
            )
            board.speed = spec.speed
            self._boards[board.node.address] = board
        self._link = MqttLink(account, addresses=[frames.EVERYONE, *self._boards])
        self._link.open(lambda frame: self._queue.put(partial(self._receive, frame)), timeout)

    def serve(self) -> None:
        """Announce the boards, and answer frames until interrupted."""
        for board in self._boards.values():
            board.announce()
        while True:
            wait = min(max(self._clock.next_time() - self._now(), 0), _POLL_SECONDS)
            with suppress(Empty):
                self._queue.get(timeout=wait)()
            if self._clock.next_time() <= self._now():
                self._clock.step()

    def close(self) -> None:
        """Have each board say goodbye, and disconnect."""
        for board in self._boards.values():
            board.take_leave()
        self._link.close()

    def _now(self) -> float:
        return time.perf_counter() - self._started_at

    def _send(self, frame: bytes) -> None:
        self._link.send(frames.HOST, frame)

    def _receive(self, frame: bytes) -> None:
        try:
            board = self._boards.get(frames.parse(memoryview(frame))[2])
        except frames.FrameError:
            board = None  # Each board counts it, or answers another version.
        boards = [board] if board else self._boards.values()
        receivers: dict[int, Deliver] = {board.node.address: board.deliver for board in boards}
        self._clock.at(self._now(), self._channel.to_boards, receivers, frame)
