"""The master: checks frames, keeps the roster, and runs one task at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from dotswarm_protocol import frames, messages, signing, storing

from .profiles import LinkProfile
from .roster import Member, Roster
from .signer import Envelopes

_KEEP_SECONDS = messages.CLAIM_MS / 4000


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
    sender: Member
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
        self.keep_at = math.inf  # When `keep` is due.
        # From an address to the largest frame that its line should carry now.
        self.line_limit: Callable[[int], int] = lambda address: link.frame_bytes
        self.shard_numbers = count(1)
        self.settled_shard = 0  # The newest shard whose upload is over.
        self._run = run
        self._envelopes = Envelopes(key)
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
                self.keep_at = min(self.keep_at, now + _KEEP_SECONDS)
        if message is not None and self.task is not None and not self.task.done:
            self.task.receive(message, now)

    def frame_bytes(self, members: list[Member]) -> int:
        """Return the size of the largest frame that reaches all these boards."""
        path = [member.board for member in members] + [self.roster.gateway]
        own = min([self.link.frame_bytes, *(self.line_limit(member.address) for member in members)])
        own -= self._envelopes.trailer_bytes
        return min([own, *(board.frame_bytes for board in path if board)])

    def serial(self) -> int:
        """Return a fresh number for a ticket or a job."""
        return next(self._serials) & frames.ID_MASK

    def send(
        self, member: Member | None, kind: int, fields: tuple[int, ...], tail: bytes = b""
    ) -> None:
        """Queue a frame for one board, or with None for all."""
        address, boot = (member.address, member.boot) if member else (frames.EVERYONE, 0)
        self._send(address, boot, kind, fields, tail)

    def keep(self, now: float) -> None:
        """Renew our claims, which expire if this program dies."""
        self.send(None, messages.KEEP, (1,))
        self.keep_at = now + _KEEP_SECONDS

    def _send(
        self, address: int, boot: int, kind: int, fields: tuple[int, ...], tail: bytes
    ) -> None:
        frames.begin(self._buffer, kind, frames.HOST, address, self._run, boot)
        size = frames.seal(self._buffer, messages.pack(self._buffer, kind, fields, tail))
        size = self._envelopes.close(self._buffer, size)
        self.outgoing.append((address, frame := bytes(self._buffer[:size])))
        self.observer.sent(frame)
        self.traffic.frames_sent += 1
        self.traffic.bytes_sent += size
        if address == frames.EVERYONE:
            copies = max(0, self.link.copies(len(self.roster.members)) - 1)
            self.traffic.copies += copies
            self.traffic.copied_bytes += copies * size
        if kind in (messages.WRITE, storing.APPEND):
            self.traffic.shard_bytes_sent += len(tail)

    def release(self, shard: int, only: Member | None = None) -> None:
        """Free a shard. Should the frame be lost, the board's next upload repeats it."""
        for member in [only] if only else self.roster.members:
            if member.held.pop(shard, None) is not None:
                keep = messages.pack_words(list(member.held))
                self.send(member, messages.RELEASE, (self.serial(), self.settled_shard), keep)

    def leave(self) -> None:
        """Free all our shards, and the boards for the next program."""
        self.finish()
        if any(member.held for member in self.roster.members):
            self.send(None, messages.RELEASE, (self.serial(), self.settled_shard))
        for _ in range(2 * (self.keep_at < math.inf)):
            self.send(None, messages.KEEP, (0,))

    def _read(self, frame: bytes) -> Message | None:
        kind, source, destination, run, boot, body = frames.parse(memoryview(frame))
        self._envelopes.check(memoryview(frame), source, run == self._run)
        fields, tail = messages.unpack(kind, body)
        ours = frames.HOST, frames.EVERYONE
        if destination not in ours or source in ours:
            return None
        if kind == messages.HELLO and self._envelopes.signer and run != self._run:
            if not run:  # It may be a recording, so it is only a reason to ask.
                self._send(source, 0, messages.DISCOVER, (0, 0), b"")
            return None
        if kind == messages.HELLO:
            known = self.roster.by_address.get(source)
            has_restarted = known is not None and known.boot != boot
            is_old_news = known is not None and known.board.online and not has_restarted
            member = self.roster.greet(source, boot, fields, tail)
            if is_old_news and run not in (0, self._run):
                return None  # It answers another program, such as `watch`.
            if has_restarted and member and "relay" in member.board.roles:
                self.send(None, messages.DISCOVER, (0, 0))  # The answers teach it who is far.
        else:
            member = self.roster.by_address.get(source)
            if member is None or (run != self._run and kind != messages.GOODBYE):
                return None
            if boot == member.boot:
                member.mark(online=kind != messages.GOODBYE)
            elif kind == messages.REPLY and fields[2] == messages.REBOOTED:
                self.send(member, messages.DISCOVER, (0, 0))  # Its hello has been lost.
            else:
                return None
        return (
            None
            if member is None
            else Message(member, kind, fields, tail, destination == frames.EVERYONE)
        )
