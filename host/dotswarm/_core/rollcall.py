"""Finding the boards at first, and later asking who is still there."""

from dotswarm._common.board import Board
from dotswarm._common.errors import BoardError
from dotswarm._common.wording import counted, duration, listed
from dotswarm_protocol import frames, messages

from .master import Master
from .resending import LEAST_POLL_WAIT, ResendTimer
from .roster import BoardState
from .tasks import Message, Task

_HELLO_BYTES = 120
_SETTLE_ROUNDS, _SETTLE_SECONDS = 3, 0.5
_ATTEMPTS = 19  # After the first call, which goes to all boards.
_FETCH_KEY = "set DOTSWARM_KEY, or run `dotswarm flash` on it here"
_KEY_FAULTS = {
    "signed": f"has a key that this computer lacks; {_FETCH_KEY}",
    "another key": f"has another key than this computer; {_FETCH_KEY}",
    "unsigned": "lacks its fleet's key; run `dotswarm flash` on it, or set DOTSWARM_KEY=none",
}
_LONGEST_WAIT, _LEAST_CALLS = 0.5, 20  # However it backs off, a timeout has room for so many.
_BOARDS_A_CALL = 36  # On average, where their answers can overflow a queue.


class _Call(Task):
    """The base of tasks that ask boards to describe themselves (HELLO) until enough have."""

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self._answered: set[BoardState] = set()
        self._give_up_at = 0.0

    def _interval(self, boards: int) -> float:
        link = self.master.link
        air = link.sharers(max(1, boards)) * link.air_time(2, _HELLO_BYTES)
        return max(LEAST_POLL_WAIT, 2 * (self.master.round_trip + air))

    def _backed_off(self, interval: float, silences: int) -> float:
        """Double an interval for each silence. A board that is only slow answers every copy."""
        longest = min(_LONGEST_WAIT, self.master.timeout / _LEAST_CALLS)
        return max(interval, min(interval * 2.0 ** min(silences, 16), longest))

    def _hear(self, now: float) -> None:
        """Note a new answer: put off both the timeout and the next request for HELLOs."""
        self._give_up_at = now + self.master.timeout
        self.wake_at = min(now + self._interval(_BOARDS_A_CALL // 4), self._give_up_at)

    def _conclude(self) -> None:
        if clash := self.master.roster.clash:
            self.master.roster.clash = None
            raise BoardError(
                f"Two boards, named {clash[0]!r} and {clash[1]!r}, have one address; "
                "rename one, with --name of `dotswarm flash` or `dotswarm emulate`."
            )
        self.done = True


class Discovery(_Call):
    """The first task of a connection: it finds the boards, and numbers them by name.

    It waits for `expected` boards, or without that number until no more turn up.
    """

    def __init__(self, master: Master, expected: int | None, location: str) -> None:
        super().__init__(master)
        self._expected = expected
        self._location = location
        self._quiet_rounds = 0
        self._found_at = 0.0

    def start(self, now: float) -> None:
        self._give_up_at = now + self.master.timeout
        # A board that has just come up may have said hello already.
        self._answered, self._found_at = set(self.master.roster.boards), now
        if self._expected and len(self._answered) >= self._expected:
            self._conclude()
        else:
            self._call(now)

    def receive(self, message: Message, now: float) -> None:
        if message.kind == messages.HELLO and message.sender not in self._answered:
            self._answered.add(message.sender)
            self._quiet_rounds, self._found_at = 0, now
            self._hear(now)
            if len(self._answered) == self._expected:
                self._conclude()

    def tick(self, now: float) -> None:
        self._quiet_rounds += 1
        late = now >= self._give_up_at
        settled = self._quiet_rounds > _SETTLE_ROUNDS and now >= self._found_at + _SETTLE_SECONDS
        if self._answered and not self._expected and (late or settled):
            self._conclude()
        elif late:
            raise BoardError(self._shortfall())
        else:
            self._call(now)

    def _call(self, now: float) -> None:
        # Asking fewer makes room for more rounds. Without a count to reach, all answer again in
        # three of the last rounds, which shows two boards of one name.
        asks_all = not self._expected and 2 <= self._quiet_rounds < 5
        found = [] if asks_all else self.master.roster.boards
        # Where answers can overflow a queue, the boards are asked in as many lots as it takes
        # to excuse nearly all that are known.
        lots = 1 << (len(found) // _BOARDS_A_CALL).bit_length() if self.master.link.in_flight else 1
        excused = 0
        for bits in range(lots):
            known = [b.address for b in found if b.address % lots == bits][: messages.MAX_EXCUSED]
            self.master.send(
                None, messages.DISCOVER, messages.pack_words(known), mask=lots - 1, bits=bits
            )
            excused += len(known)
        interval = self._interval((self._expected or len(self._answered)) - excused + lots)
        if self._expected or not self._answered:  # Otherwise, the rounds end soon anyway.
            interval = self._backed_off(interval, self._quiet_rounds)
        self.wake_at = min(now + interval, self._give_up_at)

    def _conclude(self) -> None:
        self.master.roster.renumber()
        super()._conclude()

    def _shortfall(self) -> str:
        """Explain why too few boards answered."""
        waited = f"{self._location} within {duration(self.master.timeout)}"
        if (version := self.master.foreign_version) is not None:
            return (
                f"A board on {self._location} speaks protocol {version}, and this host protocol "
                f"{frames.VERSION}; run `dotswarm flash` on it from this host."
            )
        if fault := self.master.foreign_key:
            return f"A board on {self._location} {_KEY_FAULTS[fault]}."
        if not self._answered and (gateway := self.master.roster.gateway):
            return (
                f"The gateway {gateway.name} heard no board on {waited}. Check that the boards "
                "have power, and were flashed with its fleet name and channel. Some C3 boards are "
                "heard only if flashed with --txpower 8.5."
            )
        if not self._answered:
            return (
                f"No board answered on {waited}. "
                "Check that the boards have power, and are set up for this link and fleet name. "
                + self.master.silence_advice
            ).rstrip()
        names = listed(sorted(board.name for board in self._answered))
        return (
            f"Only {len(self._answered)} of {counted(self._expected or 0, 'board')} answered on "
            f"{waited}: {names}. Check the others, or lower boards= in the fleet's URL."
        )


class RollCall(_Call):
    """A task that refreshes every board's description, and marks silent boards as offline."""

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self._timer = ResendTimer(_ATTEMPTS)
        self.boards: list[Board] = []
        self.free: dict[BoardState, int] = {}  # The bytes that each online board can still take.

    def start(self, now: float) -> None:
        boards = self.master.roster.boards
        # Boards that are known to be gone are waited for only when no other is left.
        self._awaited = {board for board in boards if board.online} or set(boards)
        self._give_up_at = now + self.master.timeout
        self.master.ask_for_hello(None)
        self.wake_at = min(now + self._interval(len(boards)), self._give_up_at)

    def receive(self, message: Message, now: float) -> None:
        if message.kind == messages.HELLO:
            if message.sender not in self._answered:
                self._hear(now)
            self._answered.add(message.sender)
            self._awaited.discard(message.sender)
        if not (self._awaited or self.master.expected):
            self._conclude()

    def tick(self, now: float) -> None:
        self._timer.note_silence()
        if now >= self._give_up_at or (self._answered and self._timer.is_exhausted):
            self._conclude()
            return
        interval = self._interval(len(self._awaited))
        if self._answered:  # The rest are taken for lost or dead, and not for slow.
            if self.master.expected:  # A board has just come up.
                known = sorted(board.address for board in self._awaited | self._answered)
                self.master.ask_for_hello(None, known)
            for board in self.master.roster.boards:
                if board in self._awaited:
                    self.master.ask_for_hello(board)
        else:  # The only board left may be one that seemed gone.
            self.master.ask_for_hello(None)
            interval = self._backed_off(interval, self._timer.silences)
        self.wake_at = min(now + interval, self._give_up_at)

    def _conclude(self) -> None:
        self.master.expected.clear()
        for board in self._awaited:
            board.mark(online=False)
        for board in self.master.roster.boards:
            self.boards.append(board.info)
            if board.online:
                self.free[board] = board.free_ram()
        super()._conclude()
