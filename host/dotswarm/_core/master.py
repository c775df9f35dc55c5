"""The master: checks frames, keeps the roster, and runs one task at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from dotswarm._common.exports import public
from dotswarm_protocol import frames, messages, signing, storing

from .profiles import LinkProfile
from .roster import BoardState, Roster
from .signer import FrameSigner

_RENEW_SECONDS = messages.CLAIM_MS / 4000


@public
@dataclass
class Traffic:
    """What the host has sent and received. A frame to all boards counts once."""

    frames_sent: int = 0
    bytes_sent: int = 0
    frames_received: int = 0
    bytes_received: int = 0
    shard_bytes_sent: int = 0
    bad_frames: int = 0
    copies: int = 0  # The further frames that a broker makes of those to all boards.
    copied_bytes: int = 0


@dataclass(frozen=True)
class Message:
    sender: BoardState
    kind: int
    fields: tuple[int, ...]
    tail: memoryview
    to_everyone: bool


class Task(ABC):
    """One exchange with the boards. It ends by setting `done`, or by raising a dotswarm.Error."""

    def __init__(self, master: "Master") -> None:
        self.master = master
        self.done = False
        self.wake_at = math.inf
        self.events: list[object] = []  # For the caller; whoever drives the master drains it.

    @abstractmethod
    def start(self, now: float) -> None: ...

    def receive(self, message: Message, now: float) -> None:  # noqa: B027
        pass

    @abstractmethod
    def tick(self, now: float) -> None:
        """Act on timers. It is called at `wake_at` or later, and must move `wake_at` on."""

    def end(self) -> None:  # noqa: B027
        """Tidy up, whether the task is done, failed or cancelled."""


class Observer:
    """Is told of all that passes a master, in the master's thread."""

    def sent(self, frame: bytes) -> None:
        pass

    def received(self, frame: bytes) -> None:
        pass

    def began(self, task: Task) -> None:
        pass

    def ended(self, task: Task) -> None:
        pass


class Master:
    def __init__(self, link: LinkProfile, run: int, timeout: float, key: str = "") -> None:
        self.link = link
        self.timeout = timeout
        self.round_trip = link.round_trip  # Uploads raise it to what they measure.
        self.best_round_trip = math.inf  # That a request has taken.
        self.roster = Roster()
        self.traffic = Traffic()
        self.outgoing: list[tuple[int, bytes]] = []  # Address and frame; the driver drains it.
        self.task: Task | None = None
        self.observer = Observer()
        self.foreign_version: int | None = None  # Of the last frame that was not in ours.
        self.foreign_key: str | None = None  # What was wrong with the last that was not signed so.
        self.renew_at = math.inf  # When `keep` is due.
        # From an address to the largest frame that its line should carry now.
        self.line_limit: Callable[[int], int] = lambda address: link.frame_bytes
        self.shard_numbers = count(1)
        self.settled_shard = 0  # The newest shard whose upload is over.
        self._run = run
        self._signer = FrameSigner(key)
        self._serials = count(1)
        self._buffer = memoryview(bytearray(link.frame_bytes))

    def start(self, task: Task, now: float) -> None:
        self.task = task
        self.observer.began(task)
        task.start(now)

    def finish(self) -> None:
        """End the current task, done or not."""
        task, self.task = self.task, None
        if task is not None:
            task.end()
            self.observer.ended(task)

    def receive(self, frame: bytes, now: float) -> None:
        self.observer.received(frame)
        self.traffic.frames_received += 1
        self.traffic.bytes_received += len(frame)
        try:
            message = self._read(frame)
        except frames.FrameError as error:
            self.traffic.bad_frames += 1
            if isinstance(error, frames.VersionError):
                self.foreign_version = error.args[0]
            elif isinstance(error, signing.ForgeryError):
                self.foreign_key = error.args[0]
            return
        if message is not None:
            message.sender.heard_at = now
            if message.kind == messages.REPLY and message.fields[1] == messages.CLAIM:
                self.renew_at = min(self.renew_at, now + _RENEW_SECONDS)
        if message is not None and self.task is not None and not self.task.done:
            self.task.receive(message, now)

    def frame_bytes(self, boards: list[BoardState]) -> int:
        """Return the size of the largest frame that reaches all these boards."""
        path = [board.info for board in boards] + [self.roster.gateway]
        own = min([self.link.frame_bytes, *(self.line_limit(board.address) for board in boards)])
        own -= self._signer.trailer_bytes
        return min([own, *(info.frame_bytes for info in path if info)])

    def serial(self) -> int:
        """Return a fresh number for a ticket or a job."""
        return next(self._serials) & frames.ID_MASK

    def send(
        self, board: BoardState | None, kind: int, fields: tuple[int, ...], tail: bytes = b""
    ) -> None:
        """Queue a frame for one board, or with None for all."""
        address, boot = (board.address, board.boot) if board else (frames.EVERYONE, 0)
        self._send(address, boot, kind, fields, tail)

    def renew_claims(self, now: float) -> None:
        """Renew our claims, which expire if this program dies."""
        self.send(None, messages.KEEP, (1,))
        self.renew_at = now + _RENEW_SECONDS

    def _send(
        self, address: int, boot: int, kind: int, fields: tuple[int, ...], tail: bytes
    ) -> None:
        frames.begin(self._buffer, kind, frames.HOST, address, self._run, boot)
        size = frames.seal(self._buffer, messages.pack(self._buffer, kind, fields, tail))
        size = self._signer.close(self._buffer, size)
        self.outgoing.append((address, frame := bytes(self._buffer[:size])))
        self.observer.sent(frame)
        self.traffic.frames_sent += 1
        self.traffic.bytes_sent += size
        if address == frames.EVERYONE:
            copies = max(0, self.link.copies(len(self.roster.boards)) - 1)
            self.traffic.copies += copies
            self.traffic.copied_bytes += copies * size
        if kind in (messages.WRITE, storing.APPEND):
            self.traffic.shard_bytes_sent += len(tail)

    def release(self, shard: int, only: BoardState | None = None) -> None:
        """Free a shard. Should the frame be lost, the board's next upload repeats it."""
        for board in [only] if only else self.roster.boards:
            if board.held.pop(shard, None) is not None:
                keep = messages.pack_words(list(board.held))
                self.send(board, messages.RELEASE, (self.serial(), self.settled_shard), keep)

    def leave(self) -> None:
        """Free all our shards, and the boards for the next program."""
        self.finish()
        if any(board.held for board in self.roster.boards):
            self.send(None, messages.RELEASE, (self.serial(), self.settled_shard))
        for _ in range(2 * (self.renew_at < math.inf)):
            self.send(None, messages.KEEP, (0,))

    def _read(self, frame: bytes) -> Message | None:
        kind, source, destination, run, boot, body = frames.parse(memoryview(frame))
        self._signer.check(memoryview(frame), source, run == self._run)
        fields, tail = messages.unpack(kind, body)
        ours = frames.HOST, frames.EVERYONE
        if destination not in ours or source in ours:
            return None
        if kind == messages.HELLO and self._signer.signer and run != self._run:
            if not run:  # It may be a recording, so it is only a reason to ask.
                self._send(source, 0, messages.DISCOVER, (0, 0), b"")
            return None
        if kind == messages.HELLO:
            known = self.roster.by_address.get(source)
            has_restarted = known is not None and known.boot != boot
            is_old_news = known is not None and known.online and not has_restarted
            board = self.roster.note_hello(source, boot, fields, tail)
            if is_old_news and run not in (0, self._run):
                return None  # It answers another program, such as `watch`.
            if has_restarted and board and "relay" in board.roles:
                self.send(None, messages.DISCOVER, (0, 0))  # The answers teach it who is far.
        else:
            board = self.roster.by_address.get(source)
            if board is None or (run != self._run and kind != messages.GOODBYE):
                return None
            if boot == board.boot:
                board.mark(online=kind != messages.GOODBYE)
            elif kind == messages.REPLY and fields[2] == messages.REBOOTED:
                self.send(board, messages.DISCOVER, (0, 0))  # Its hello has been lost.
            else:
                return None
        return (
            None
            if board is None
            else Message(board, kind, fields, tail, destination == frames.EVERYONE)
        )
