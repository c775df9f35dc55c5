"""The host's side of an update's signed messages, which `dotswarm_protocol.updating` lays out."""

import hmac
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import duration, printable
from dotswarm._core.master import Master
from dotswarm._core.pause import Pause
from dotswarm._core.requests import Instruct, Request, Requests
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._core.tasks import Message
from dotswarm_protocol import messages, updating

# A firmware may boot, wait for the watchdog, and leave the old one to boot and connect.
RETURN_SECONDS = updating.PATIENCE_SECONDS + 90
_POLL_SECONDS = 0.25
_WORK_SECONDS = 0.5  # For a step, which may close a file, make another and erase a block.
_REFUSALS = {
    messages.DAMAGED: "refused a step that its update key had not signed",
    messages.NO_FLASH: "could not write to its flash",
}


class NotAllowedError(BoardError):
    """A board does not serve updates."""


class WrongKeyError(BoardError):
    """A board's status was not signed with the key that the host holds for it."""


@dataclass(frozen=True)
class Status:
    """What a board has said, and signed, of its firmware and of any update under way."""

    phase: int
    has_driver: bool
    mpy: int
    free: int  # Bytes of flash, known only while it is receiving.
    build: bytes
    nonce: bytes
    cause: str  # Why its last update was rolled back, if it was.


class Exchange:
    """Asks one board for its status, and has it take steps, all under its update key."""

    status: Status  # As `refresh` last fetched it.

    def __init__(self, session: Session, board: BoardState, key: bytes) -> None:
        self.board = board
        self._session, self._key = session, key
        self._boot = board.boot
        self._nonce = self._last_tag = b""
        self._next_step = 0

    def ask(self, request: Request) -> bytes:
        """Claim the board, and return the tail of its answer to a request; or raise BoardError."""
        task = Instruct(self._session.master, {self.board: [request]})
        self._session.run(task)
        if task.failures:
            raise BoardError(f"{self.board.name} {task.failures[self.board]}")
        return request.answer

    def refresh(self) -> Status:
        """Fetch the board's status, and check that the board has signed it."""
        request = Request(updating.UPDATE, b"", (messages.UNSUPPORTED,))
        answer = self.ask(request)
        if request.status == messages.UNSUPPORTED:
            raise NotAllowedError(f"{self.board.name} does not allow updates")
        if answer[:1] != bytes([updating.VERSION]):
            raise BoardError(f"{self.board.name} takes updates only from a later dotswarm")
        body, tag = answer[: -updating.TAG_BYTES], answer[-updating.TAG_BYTES :]
        if not hmac.compare_digest(tag, self._tag(messages.REPLY, body)):
            raise WrongKeyError(f"{self.board.name} has another update key than this computer")
        _, phase, has_driver, mpy, free, build, nonce = struct.unpack_from(updating.STATUS, body)
        cause = printable(body[struct.calcsize(updating.STATUS) :].decode(errors="replace"))
        self.status = Status(phase, bool(has_driver), mpy, free, build, nonce, cause)
        self._boot = self.board.boot
        if nonce != self._nonce:
            self._nonce, self._last_tag, self._next_step = nonce, nonce, 0
        return self.status

    def switch(self) -> Status:
        """Restart the board into an update, or out of the one under way; return its new status."""
        tag = self._tag(updating.UPDATE, self._nonce)
        return self._restart(Request(updating.UPDATE, tag))

    def send(self, files: dict[str, bytes], advance: Callable[[int], None]) -> None:
        """Send files to a board that is receiving, and call `advance` with each count of bytes."""
        if failure := self._take(self._steps_for(files), advance):
            raise BoardError(f"{self.board.name} {failure}")

    def conclude(self, action: int, data: bytes = b"") -> Status:
        """Take the step that ends the board's phase, and return its status after the restart."""
        return self._restart(self._sign(action, data))

    def _restart(self, request: Request) -> Status:
        """Send a request until the board has restarted, and return its status once it is back."""
        request.work_seconds = _WORK_SECONDS
        board, backend, master = self.board, self._session.backend, self._session.master
        deadline = backend.now() + RETURN_SECONDS
        while backend.now() < deadline:
            if board.online and board.boot == self._boot:
                failure = self._take([request])
                if request.status is not None:  # A board that restarts does not answer.
                    raise BoardError(f"{board.name} {failure or _REFUSALS[messages.DAMAGED]}")
            elif board.online:
                with suppress(BoardError):  # A new firmware may fail at this, and be rolled back.
                    return self.refresh()
            backend.call(partial(master.ask_for_hello, board))
            self._session.run(Pause(master, _POLL_SECONDS))
        raise BoardError(
            f"{self.board.name} was not back {duration(RETURN_SECONDS)} after it was to restart"
        )

    def _take(self, steps: Iterable[Request], advance: Callable[[int], None] | None = None) -> str:
        """Send steps, and return why the board did not take them all, or nothing if it did."""
        task = _Steps(self._session.master, self.board, steps)
        self._session.run(task, advance)
        return task.failures.get(self.board, "")

    def _steps_for(self, files: dict[str, bytes]) -> Iterator[Request]:
        """Yield the steps that write files. Each is sized when it is sent, as the line requires."""
        folders = {str(folder) for path in files for folder in PurePosixPath(path).parents[:-1]}
        for folder in sorted(folders):
            yield self._sign(updating.CREATE, f"{folder}/".encode())
        for path, data in files.items():
            yield self._sign(updating.CREATE, path.encode())
            while data:
                frame_bytes = self._session.master.frame_bytes([self.board])
                room = messages.tail_room(updating.UPDATE_STEP, frame_bytes) - updating.TAG_BYTES
                yield self._sign(updating.APPEND, data[:room])
                data = data[room:]

    def _sign(self, action: int, data: bytes) -> Request:
        """Make the request for the next step."""
        tag = self._tag(updating.UPDATE_STEP, self._last_tag + bytes([action]) + data)
        request = Request(
            updating.UPDATE_STEP, tag + data, tuple(_REFUSALS), step=self._next_step, action=action
        )
        request.work_seconds = _WORK_SECONDS
        self._last_tag, self._next_step = tag, self._next_step + 1
        return request

    def _tag(self, kind: int, data: bytes) -> bytes:
        return hmac.digest(self._key, bytes([kind]) + data, "sha256")[: updating.TAG_BYTES]


class _Steps(Requests):
    """A task that sends one board its steps, in order. Its events count the bytes of files."""

    def __init__(self, master: Master, board: BoardState, steps: Iterable[Request]) -> None:
        super().__init__(master, [board])
        self._steps = steps

    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]:
        yield self._steps

    def _acknowledged(self, request: Request, reply: Message) -> None:
        if request.status in _REFUSALS:
            self.failures[reply.sender], self.done = _REFUSALS[request.status], True
        elif request.fields.get("action") == updating.APPEND:
            self.events.append(len(request.tail) - updating.TAG_BYTES)

    def _seconds_at_stake(self) -> float:
        return self.master.timeout  # No other board can stand in, so this one gets all its time.
