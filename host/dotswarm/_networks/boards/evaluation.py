"""The requests that have a board run a program on one input, and the base of their tasks."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

from dotswarm._core.master import Master
from dotswarm._core.requests import Request, Requests
from dotswarm._core.resending import LONGEST_BACKOFF
from dotswarm._core.roster import BoardState
from dotswarm._core.shards import ShardHandle
from dotswarm._core.tasks import Message
from dotswarm_protocol import messages, networks

from .program import Program

_LATE = 1.25  # An answer is asked for again after so many times the expected work.


@dataclass(frozen=True, eq=False)
class Installed:
    """A program on one board. Its methods run in the master's thread."""

    board: BoardState
    program: Program
    handle: ShardHandle

    @property
    def is_held(self) -> bool:
        """Whether the board still has it. One that has restarted has it only in flash."""
        return self.handle.shard in self.board.held

    def feed(self, master: Master, job: int, data: bytes) -> Iterator[Request]:
        """Yield the requests that carry an input, each sized to the line as it is then."""
        sent = 0
        while sent < len(data):
            room = messages.tail_room(networks.FEED, master.frame_bytes([self.board]))
            piece, offset = data[sent : sent + room], self.program.input_at + sent
            request = Request(networks.FEED, piece, job=job, shard=self.handle.shard, offset=offset)
            request.is_bulky = True
            yield request
            sent += room

    def feed_from(self, job: int, source: ShardHandle) -> Request:
        """Return the request that takes the input from the start of another shard on the board."""
        place = {"shard": self.handle.shard, "offset": self.program.input_at}
        count = self.program.graph.input.size
        return Request(networks.FEED_FROM, job=job, source=source.shard, count=count, **place)

    def evaluate(self, job: int, frame_bytes: int, rank: int = networks.NO_RANK) -> Request:
        """Return the request that runs the program. The board answers a repeat at once."""
        request = Request(networks.EVALUATE, job=job, rank=rank, frame_bytes=frame_bytes)
        request.work_seconds = min(_LATE * self.program.seconds, LONGEST_BACKOFF)
        request.is_long = True
        return request

    def output(self, master: Master, job: int) -> Generator[Iterable[Request], None, bytes]:
        """Yield the stages that run the program on a job's input, and return the output."""
        frame_bytes = master.frame_bytes([self.board])
        yield [evaluation := self.evaluate(job, frame_bytes)]
        room = messages.tail_room(messages.REPLY, frame_bytes)
        start, shard = self.program.output_at, self.handle.shard
        end = start + self.program.graph.output.size
        rest = [
            Request(messages.READ, shard=shard, offset=offset, count=min(room, end - offset))
            for offset in range(start + len(evaluation.answer), end, room)
        ]
        yield rest
        return b"".join(request.answer for request in (evaluation, *rest))

    def interrupt(self, master: Master) -> None:
        """End any job, by beginning an empty one. If this is lost, the job only runs to its end."""
        job, shard = master.serial(), self.handle.shard
        master.send(self.board, networks.FEED, ticket=job, job=job, shard=shard, offset=0)


class Evaluations(Requests):
    """The base of tasks that send boards inputs to compute on.

    A shared link serves only a few boards at once. Those that compute do not count among them.
    """

    needs_turn = True

    def __init__(self, master: Master, installed: list[Installed]) -> None:
        self._installed = {own.board: own for own in installed}
        super().__init__(master, self._installed)
        self._feeding: set[BoardState] = set()

    def receive(self, message: Message, now: float) -> None:
        feeding = len(self._feeding)
        super().receive(message, now)
        if len(self._feeding) < feeding:
            self._start_boards(now)

    def _feed(self, board: BoardState, requests: Iterable[Request]) -> Iterator[Iterable[Request]]:
        """Yield the stage that carries a board's input."""
        self._feeding.add(board)
        yield requests
        self._feeding.discard(board)

    def _assign(self, board: BoardState, now: float) -> bool:
        """Find work for an idle board, and say whether there is any."""
        return True

    def _finish_board(self, board: BoardState, now: float) -> None:
        self._feeding.discard(board)
        super()._finish_board(board, now)

    def _start_boards(self, now: float) -> None:
        idle = self._unstarted
        while idle and len(self._feeding) < self._boards_at_once and self._assign(idle[0], now):
            self._start_board(idle.popleft(), now)
        self.done = not self._queues


class Encoding(Evaluations):
    """A task that has each board turn its own input into the keys numbered `job`."""

    def __init__(
        self,
        master: Master,
        installed: list[Installed],
        feed: Callable[[Installed, int], Iterable[Request]],
    ) -> None:
        """`feed` makes the requests that give a board the input of a job."""
        super().__init__(master, installed)
        self._requests_for = feed
        self.job = 0

    def start(self, now: float) -> None:
        self.job = self.master.serial()
        super().start(now)

    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]:
        own = self._installed[board]
        yield from self._feed(board, self._requests_for(own, self.job))
        yield [own.evaluate(self.job, self.master.frame_bytes(list(self._installed)), board.number)]
