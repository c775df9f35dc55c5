"""The master: checks frames, keeps the roster, and runs one task at a time."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count

from dotswarm_protocol import frames, messages

from .profiles import LinkProfile
from .roster import Member, Roster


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

    @abstractmethod
    def receive(self, message: Message, now: float) -> None: ...

    @abstractmethod
    def tick(self, now: float) -> None:
        """Act on timers. It is called at `wake_at` or later, and must move `wake_at` on."""

    @abstractmethod
    def end(self) -> None:
        """Tidy up, whether the task is done, failed or cancelled."""


class Master:
    def __init__(self, link: LinkProfile, run: int, timeout: float) -> None:
        self.link = link
        self.timeout = timeout
        self.round_trip = link.round_trip  # Uploads raise it to what they measure.
        self.roster = Roster()
        self.traffic = Traffic()
        self.outgoing: list[tuple[int, bytes]] = []  # Address and frame; the driver drains it.
        self.task: Task | None = None
        self.foreign_version: int | None = None  # Of the last frame that was not in ours.
        self.shard_numbers = count(1)
        self.settled_shard = 0  # The newest shard whose upload is over.
        self._run = run
        self._serial = 0
        self._buffer = memoryview(bytearray(link.frame_bytes))

    def start(self, task: Task, now: float) -> None:
        self.task = task
        task.start(now)

    def finish(self) -> None:
        """End the current task, done or not."""
        task, self.task = self.task, None
        if task is not None:
            task.end()

    def receive(self, frame: bytes, now: float) -> None:
        self.traffic.frames_received += 1
        self.traffic.bytes_received += len(frame)
        try:
            message = self._read(frame)
        except frames.FrameError as error:
            self.traffic.bad_frames += 1
            if isinstance(error, frames.VersionError):
                self.foreign_version = error.args[0]
            return
        if message is not None and self.task is not None and not self.task.done:
            self.task.receive(message, now)

    def frame_bytes(self, members: list[Member]) -> int:
        """Return the size of the largest frame that reaches all these boards."""
        path = [member.board for member in members] + [self.roster.gateway]
        return min(self.link.frame_bytes, *(board.frame_bytes for board in path if board))

    def serial(self) -> int:
        """Return a fresh number for a ticket or a job."""
        self._serial = (self._serial + 1) & frames.ID_MASK
        return self._serial

    def send(
        self, member: Member | None, kind: int, fields: tuple[int, ...], tail: bytes = b""
    ) -> None:
        """Queue a frame for one board, or with None for all."""
        address, boot = (member.address, member.boot) if member else (frames.EVERYONE, 0)
        frames.begin(self._buffer, kind, frames.HOST, address, self._run, boot)
        size = frames.seal(self._buffer, messages.pack(self._buffer, kind, fields, tail))
        self.outgoing.append((address, bytes(self._buffer[:size])))
        self.traffic.frames_sent += 1
        self.traffic.bytes_sent += size
        if member is None:
            copies = max(0, self.link.copies(len(self.roster.members)) - 1)
            self.traffic.copies += copies
            self.traffic.copied_bytes += copies * size
        if kind == messages.WRITE:
            self.traffic.shard_bytes_sent += len(tail)

    def release(self, shard: int) -> None:
        """Free a shard. Should the frame be lost, the board's next upload repeats it."""
        for member in self.roster.members:
            if member.held.pop(shard, None) is not None:
                keep = messages.pack_words(list(member.held))
                self.send(member, messages.RELEASE, (self.serial(), self.settled_shard), keep)

    def leave(self) -> None:
        """Free all our shards."""
        self.finish()
        if any(member.held for member in self.roster.members):
            self.send(None, messages.RELEASE, (self.serial(), self.settled_shard))

    def _read(self, frame: bytes) -> Message | None:
        kind, source, destination, run, boot, body = frames.parse(memoryview(frame))
        fields, tail = messages.unpack(kind, body)
        ours = frames.HOST, frames.EVERYONE
        if destination not in ours or source in ours:
            return None
        if kind == messages.HELLO:
            member = self.roster.greet(source, boot, fields, tail)
        else:
            member = self.roster.by_address.get(source)
            if member is None or (run != self._run and kind != messages.GOODBYE):
                return None
            if boot == member.boot:
                member.mark(online=kind != messages.GOODBYE)
            elif kind != messages.REPLY or fields[2] != messages.REBOOTED:
                return None
        return (
            None
            if member is None
            else Message(member, kind, fields, tail, destination == frames.EVERYONE)
        )
