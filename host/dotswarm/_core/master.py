"""The master: checks frames, keeps the roster, and runs any number of tasks at once."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from dotswarm._common.exports import public
from dotswarm_protocol import combining, frames, messages, signing, storing
from dotswarm_protocol.kinds import Kind, all_kinds

from .boots import Boots
from .combinations import RecentResults
from .congestion import Congestion
from .profiles import LinkProfile
from .releases import Releases
from .roster import BoardState, Roster
from .signer import FrameSigner
from .tasks import Listener, Message, Task

KINDS = all_kinds()
_RENEW_SECONDS = messages.CLAIM_MS / 4000
_PROBE_INTERVAL = 0.1

_log = logging.getLogger(__name__)


@public
@dataclass
class Traffic:
    """What the host has sent and received since `connect`. A frame to all boards counts once.

    Attributes:
        frames_sent: Frames from the host.
        bytes_sent: Their bytes, without the link's own headers.
        frames_received: Frames that reached the host.
        bytes_received: Their bytes, without the link's own headers.
        shard_bytes_sent: The bytes of matrices and models among `bytes_sent`, with repeats.
        bad_frames: Received frames that were damaged, malformed or wrongly signed.
        copies: The further frames that a broker makes of those to all boards.
        copied_bytes: The bytes of those copies.
        frames_recovered: Lost frames that were worked out from a combining relay's sums.
    """

    frames_sent: int = 0
    bytes_sent: int = 0
    frames_received: int = 0
    bytes_received: int = 0
    shard_bytes_sent: int = 0
    bad_frames: int = 0
    copies: int = 0
    copied_bytes: int = 0
    frames_recovered: int = 0


class _Hello(NamedTuple):
    """A parsed HELLO. `run` is the number of the connection that asked for it, or 0 if none did."""

    source: int
    run: int
    boot: int
    fields: tuple[int, ...]
    tail: memoryview


class Master:
    """The host's end of one connection to a fleet. It does no I/O, and belongs to one thread.

    A backend gives it frames and the time, and sends what it finds in `outgoing`. Every running
    task is offered every message, and picks out its own by ticket or job number.
    """

    def __init__(self, link: LinkProfile, run: int, timeout: float, key: str = "") -> None:
        """Set up a connection; `run` is a random number by which boards tell it from any other."""
        self._congestion = Congestion(link)
        self.measured_link: LinkProfile | None = None  # `link_probe` fills it in.
        self.timeout = timeout
        self.round_trip = link.round_trip  # Uploads raise it to what they measure.
        self.best_round_trip = math.inf  # The shortest that any request has taken.
        self.roster = Roster()
        self.traffic = Traffic()
        self.outgoing: list[tuple[int, bytes]] = []  # Pairs of an address and a frame.
        self.tasks: tuple[Task, ...] = ()
        self.foreign_version: int | None = None  # Of the last frame in another protocol version.
        self.foreign_key: str | None = None  # What was wrong with the last bad signature.
        self.silence_advice = ""  # What else to check on this link, if no board answers.
        self.renew_at = math.inf  # When `renew_claims` is due.
        # From an address to the largest frame that its line should carry now.
        self.line_limit: Callable[[int], int] = lambda address: link.frame_bytes
        self.task_seconds = 0.0  # The real time that tasks have taken, for benchmarks to report.
        self.shard_numbers = count(1)
        self.settled_shard = 0  # The newest shard whose upload is over.
        # The boards that a task gave up before their timeout, and when that would have run out.
        self.given_up: dict[BoardState, float] = {}
        self.expected: set[int] = set()  # Addresses whose HELLO has come, and is being checked.
        self._run = run
        self._signer = FrameSigner(key)
        self._results = RecentResults()
        self._listeners: tuple[Listener, ...] = ()
        self._challenged: set[int] = set()  # Addresses that were asked to repeat their HELLO.
        self._boots = Boots()
        self._unproved: dict[int, _Hello] = {}  # By address: a HELLO that may be a late one.
        self._releases = Releases(self._release_unheld)
        self._serial = 0
        self._now = 0.0  # The time of the latest event.
        self._probed_at, self._probes = -math.inf, count()
        self._buffer = memoryview(bytearray(link.frame_bytes))

    @property
    def link(self) -> LinkProfile:
        """The link's profile, with longer air times while the link proves to be far slower."""
        return self._congestion.link

    @link.setter
    def link(self, profile: LinkProfile) -> None:
        if profile != self._congestion.profile:
            self._congestion = Congestion(profile)

    @property
    def wake_at(self) -> float:
        """The time at which the earliest timer runs out, and `tick` must be called."""
        return min([self._releases.wake_at, *[task.wake_at for task in self.tasks]])

    def add_listener(self, listener: Listener) -> None:
        """Tell a listener of every frame and task from now on."""
        self._listeners += (listener,)

    def remove_listener(self, listener: Listener) -> None:
        """Stop telling a listener, if it was added."""
        self._listeners = tuple(other for other in self._listeners if other is not listener)

    def tell_listeners(self, event: str, *arguments: object) -> None:
        """Call the method named `event` on each listener. One that raises is logged and removed."""
        for listener in self._listeners:
            try:
                getattr(listener, event)(*arguments)
            except Exception as error:
                self.remove_listener(listener)
                _log.error("%s has stopped listening: %r", type(listener).__name__, error)

    def start(self, task: Task, now: float) -> None:
        """Start a task, beside any that are running."""
        self._now = now
        self.tasks += (task,)
        self.tell_listeners("began", task)
        self._step(task, task.start, now)

    def tick(self, now: float) -> None:
        """Wake the tasks whose timers have run out."""
        self._now = now
        if now >= self._releases.wake_at:
            self._releases.tick(now, self.round_trip)
        for task in self.tasks:
            if now >= task.wake_at:
                self._step(task, task.tick, now)

    def finish(self, task: Task, error: Exception | None = None) -> None:
        """End a task, done or not. Nothing happens if it is not running."""
        if task in self.tasks:
            self.tasks = tuple(other for other in self.tasks if other is not task)
            task.error, task.is_over = error, True
            task.end()
            self.tell_listeners("ended", task)

    def receive(self, frame: bytes, now: float) -> None:
        """Check a frame, update the roster from it, and offer it to the running tasks."""
        self._now = now
        self.tell_listeners("received", frame)
        self.traffic.frames_received += 1
        self.traffic.bytes_received += len(frame)
        try:
            found = self._read(frame)
        except frames.FrameError as error:
            self.traffic.bad_frames += 1
            if isinstance(error, frames.VersionError):
                self.foreign_version = error.args[0]
            elif isinstance(error, signing.ForgeryError):
                self.foreign_key = error.args[0]
            return
        for message in found:
            message.sender.heard_at = now
            if message.kind == messages.REPLY and message.fields.answers == messages.CLAIM:
                self.renew_at = min(self.renew_at, now + _RENEW_SECONDS)
            self._congestion.note_received(message, len(frame), self._idle_round_trip(), now)
            self._releases.receive(message)
            for task in self.tasks:
                self._step(task, task.receive, message, now)

    def may_repeat(self, now: float) -> bool:
        """Say whether to send again what is overdue. If not, the task should wait once more.

        While the link may be backed up, a repeat would only lengthen its queue. One board after
        another then gets a short request instead, whose answer shows that the queue has cleared.
        """
        if not self._congestion.is_backed_up(self._idle_round_trip(), now):
            return True
        if now >= self._probed_at + _PROBE_INTERVAL:
            boards = [board for board in self.roster.boards if board.online] or self.roster.boards
            self._probed_at = now
            self._ask_for_reply(boards[next(self._probes) % len(boards)].address)
        return False

    def frame_bytes(self, boards: list[BoardState]) -> int:
        """Return the size of the largest frame that reaches all these boards."""
        path = [board.info for board in boards] + [self.roster.gateway]
        own = min([self.link.frame_bytes, *(self.line_limit(board.address) for board in boards)])
        own -= self._signer.trailer_bytes
        return min([own, *(info.frame_bytes for info in path if info)])

    def serial(self) -> int:
        """Return a fresh id for a request (its ticket), a job, a pooling round or a window."""
        self._serial += 1
        return self._serial & frames.ID_MASK

    def send(
        self, board: BoardState | None, kind: Kind, tail: bytes = b"", /, **fields: int
    ) -> None:
        """Queue a message for one board, or with None for all. Its fields are given by name."""
        address, boot = (board.address, board.boot) if board else (frames.EVERYONE, 0)
        self._send(address, boot, kind, kind.record(**fields), tail)

    def ask_for_hello(self, board: BoardState | None, excused: list[int] | None = None) -> None:
        """Ask `board` to describe itself in a HELLO; with None, ask all but `excused` addresses."""
        tail = messages.pack_words((excused or [])[: messages.MAX_EXCUSED])
        self.send(board, messages.DISCOVER, tail, mask=0, bits=0)

    def renew_claims(self, now: float) -> None:
        """Renew our claims on the boards, which expire if this program dies."""
        self.send(None, messages.KEEP, wanted=1)
        self.renew_at = now + _RENEW_SECONDS

    def release(self, shard: int, only: BoardState | None = None) -> None:
        """Free a shard on every board, or on the board `only`."""
        for board in [only] if only else self.roster.boards:
            if board.held.pop(shard, None) is not None:
                self._releases.start(board)

    def leave(self) -> None:
        """End every task, free all our shards, and free the boards for the next program."""
        for task in self.tasks:
            self.finish(task)
        if any(board.held for board in self.roster.boards):
            self._release_unheld(None)
        if self.renew_at < math.inf:
            for _ in range(2):  # Nothing acknowledges it.
                self.send(None, messages.KEEP, wanted=0)

    def _release_unheld(self, board: BoardState | None) -> int:
        """Have a board free all but its `held` shards, or all boards all; return the ticket."""
        tail, ticket = messages.pack_words(list(board.held) if board else []), self.serial()
        self.send(board, messages.RELEASE, tail, ticket=ticket, newest=self.settled_shard)
        return ticket

    def _ask_for_reply(self, address: int) -> None:
        """Send a request that changes nothing, and that any board answers."""
        self._send(address, 0, messages.RELEASE, (self.serial(), 0), b"")

    def _idle_round_trip(self) -> float:
        is_timed = self.best_round_trip < math.inf
        return max(self.round_trip, self.best_round_trip) if is_timed else self.round_trip

    def _step(self, task: Task, method: Callable[..., None], *arguments: object) -> None:
        """Call one of a task's methods. An error ends that task, and no other."""
        if task.is_over:
            return
        began_at = time.perf_counter()
        try:
            method(*arguments)
        except Exception as error:
            self.finish(task, error)
        self.task_seconds += time.perf_counter() - began_at
        if task.done:
            self.finish(task)

    def _send(
        self, address: int, boot: int, kind: Kind, fields: tuple[int, ...], tail: bytes
    ) -> None:
        frames.begin(self._buffer, kind, frames.HOST, address, self._run, boot)
        size = frames.seal(self._buffer, messages.pack(self._buffer, kind, fields, tail))
        size = self._signer.sign(self._buffer, size)
        self.outgoing.append((address, frame := bytes(self._buffer[:size])))
        self.tell_listeners("sent", frame)
        self.traffic.frames_sent += 1
        self.traffic.bytes_sent += size
        addresses = [address]
        if address == frames.EVERYONE:
            addresses = list(self.roster.by_address)
            copies = max(0, self.link.copies(len(self.roster.boards)) - 1)
            self.traffic.copies += copies
            self.traffic.copied_bytes += copies * size
        has_id = kind.record._fields[:1] in (("ticket",), ("job",), ("round",))
        self._congestion.note_sent(addresses, fields[0] if has_id else None, size, self._now)
        if kind in (messages.WRITE, storing.APPEND):
            self.traffic.shard_bytes_sent += len(tail)

    def _read(self, frame: bytes, is_recovered: bool = False) -> list[Message]:
        """Check and parse a frame, and return the messages that the tasks should now see."""
        kind, source, destination, run, boot, body = frames.parse(memoryview(frame))
        # A recovered frame has been overtaken. It is a RESULT, whose repeats do no harm.
        self._signer.check(memoryview(frame), source, run == self._run and not is_recovered)
        values, tail = messages.unpack(kind, body)
        fields, ours = KINDS[kind].record._make(values), (frames.HOST, frames.EVERYONE)
        if destination not in ours or source in ours:
            return []
        if kind == messages.RESULT:
            self._results.add(frame)
            self.traffic.frames_recovered += is_recovered
        elif kind == combining.COMBINATION:
            lost = self._results.recover(fields, tail)
            return self._read(lost, is_recovered=True) if lost else []
        if kind == messages.HELLO:
            return self._read_hello(_Hello(source, run, boot, fields, tail))
        board = self.roster.by_address.get(source)
        if board is None or (run != self._run and kind != messages.GOODBYE):
            return []
        message = Message(board, kind, fields, tail, destination == frames.EVERYONE)
        if kind == messages.REPLY:
            self._boots.note_reply(source, boot, fields.ticket, self._serial)
        if boot == board.boot:
            board.mark(online=kind != messages.GOODBYE)
            self.expected.discard(source)
            return [message]
        if kind != messages.REPLY or not self._boots.is_newest(source, boot):
            return []
        refusals = [message] if fields.status == messages.REBOOTED else []
        if (hello := self._unproved.pop(source, None)) and hello.boot == boot:
            return self._note_hello(hello) + refusals
        self.ask_for_hello(board)  # The HELLO that it sent when it restarted has been lost.
        return refusals

    def _read_hello(self, hello: _Hello) -> list[Message]:
        """Believe a HELLO, or else ask its board to show that it is neither recorded nor late."""
        source, known = hello.source, self.roster.by_address.get(hello.source)
        if self._signer.has_key and hello.run != self._run:
            # It may be a recording, so the board must repeat it within our run, if it is news.
            # A board answers a late DISCOVER with such a HELLO, so asking always could never end.
            if not hello.run and not (known and known.online and known.boot == hello.boot):
                self._challenged.add(source)
                self.expected.add(source)
                self._send(source, 0, messages.DISCOVER, (0, 0), b"")
            return []
        if known and not self._boots.is_newest(source, hello.boot):
            self._unproved[source] = hello
            self.expected.add(source)
            self._ask_for_reply(source)
            return []
        return self._note_hello(hello)

    def _note_hello(self, hello: _Hello) -> list[Message]:
        """Update the roster from a HELLO, and return it as a message if the tasks should see it."""
        source, run, boot, fields, tail = hello
        known = self.roster.by_address.get(source)
        has_restarted = known is not None and known.boot != boot
        was_asked = bool(run) and source not in self._challenged
        is_routine = was_asked and known is not None and known.online and not has_restarted
        self._challenged.discard(source)
        self.expected.discard(source)
        board = self.roster.note_hello(source, boot, fields, tail)
        if board is None or (is_routine and run != self._run):
            return []  # It is a gateway, or it answers another program, such as `watch`.
        if known is None:
            self._boots.add(source, boot, self._serial)
        if has_restarted and "relay" in board.roles:
            self.ask_for_hello(None)  # The answers teach the relay which boards are far.
        return [Message(board, messages.HELLO, fields, tail, False, is_routine)]
