"""Keeps programs on the boards, as those come, go and restart."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from dotswarm._common.errors import BoardError, CapacityError, Error
from dotswarm._common.wording import listed, size
from dotswarm._core import refusals
from dotswarm._core.requests import Failures
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.upload import Shards, upload
from dotswarm._pooling.attendance import Attendance, RestartError
from dotswarm_protocol import messages, storing

from .evaluation import Installed
from .program import Program

_SIGNS_OF_OLD_FIRMWARE = {*map(refusals.reason, (messages.MALFORMED, messages.UNSUPPORTED))}


class Installer:
    """Puts a program on each board that should have one. Its caller must have the turn."""

    def __init__(
        self, session: Session, program_of: Callable[[BoardState], Program | None], progress: bool
    ) -> None:
        self._session = session
        self._program_of = program_of
        self._progress = progress
        self._installed: dict[BoardState, Installed] = {}
        self._unfit: dict[BoardState, Error] = {}  # The boards that lack the role or the room.
        self._failures: Failures = {}  # The last of each board, since it last got its program.
        self._refused: dict[BoardState, int] = {}  # The boot in which a board refused the upload.
        self._is_closed = False

    def check_open(self) -> None:
        """Raise if the programs have been taken off the boards."""
        if self._is_closed:
            raise Error("The network is no longer on the boards. Deploy it again.")

    def ready(self, afresh: bool = False) -> list[Installed]:
        """Give their programs to the online boards that lack them, and return all that have them.

        With `afresh`, or if there is none, hold a roll call first and try every board.
        """
        self.check_open()
        if afresh:
            self._session.run(RollCall(self._session.master))
            self._refused.clear()
        online = [board for board in self._session.master.roster.boards if board.online]
        self._installed = {board: own for board, own in self._installed.items() if own.is_held}
        self._install(self._fitting([board for board in online if board not in self._installed]))
        ready = [own for b in online if b.online and (own := self._installed.get(b))]
        if not ready and afresh:
            raise self.error()
        return ready or self.ready(afresh=True)

    def require(self, board: BoardState) -> None:
        """Give boards their programs as `ready` does, and raise if this one cannot take its own."""
        self.ready()
        if board in self._unfit:
            raise self._unfit[board]
        if self._refused.get(board) == board.boot:
            raise BoardError(f"Board {board} {self._failures[board]}.")

    def call_absent(self) -> list[BoardState]:
        """Ask the boards that fell silent whether they are back, and return them without waiting.

        Only one that has restarted or reconnected would say so by itself.
        """
        master = self._session.master
        absent = [b for b in master.roster.boards if not b.online and self._program_of(b)]
        for board in absent:
            self._session.backend.post(partial(master.ask_for_hello, board))
        return absent

    def note(self, failures: Failures) -> None:
        """Take the program off the boards that refused their work, so that they get it anew."""
        self._failures |= failures
        for board in failures:
            if board.online and (own := self._installed.pop(board, None)):
                self._session.release(own.handle.shard, board)

    def error(self) -> Error:
        """Return the error that says why no board can do the work."""
        errors = sorted(self._unfit.values(), key=lambda one: not isinstance(one, CapacityError))
        if errors and not self._failures:
            return errors[0]
        causes = listed(f"board {board} {cause}" for board, cause in self._failures.items())
        remedy = "Check their power and link, and that no other program uses them"
        if _SIGNS_OF_OLD_FIRMWARE.intersection(self._failures.values()):
            remedy = "If their firmware is older than this dotswarm, run `dotswarm flash`"
        return self._session.backend.diagnose() or BoardError(
            f"No board is left to run the network: {causes or 'none answers'}. {remedy}."
        )

    def close(self) -> None:
        """Free the boards' memory. Their flash keeps the programs."""
        self._is_closed = True
        for own in self._installed.values():
            own.handle.close()

    def _fitting(self, boards: list[BoardState]) -> dict[BoardState, Program]:
        """Return the programs of those boards that can take theirs, and note why others cannot."""
        programs, self._unfit = {}, {}
        for board in boards:
            if (program := self._program_of(board)) and self._refused.get(board) != board.boot:
                try:
                    check_fit(board, program)
                    programs[board] = program
                except (BoardError, CapacityError) as error:
                    self._unfit[board] = error.with_traceback(None)
        return programs

    def _install(self, programs: dict[BoardState, Program]) -> None:
        """Upload programs. A board that restarts meanwhile goes on from what its flash has."""
        attendance = Attendance(programs, Counter())

        def plan(failures: Failures) -> list[Shards]:
            try:
                attendance.leave_out(failures)
            except RestartError:
                self._session.run(RollCall(self._session.master))  # It tells the new boot.
            shards = {b: one.shard for b, one in programs.items() if b not in attendance.missing}
            return [shards] if shards else []

        for handle in upload(self._session, plan, show_progress=self._progress):
            for board in attendance.present():
                self._installed[board] = Installed(board, programs[board], handle)
                self._failures.pop(board, None)
        self._failures |= attendance.missing
        self._refused |= {board: board.boot for board in attendance.missing if board.online}


def check_fit(board: BoardState, program: Program) -> None:
    """Raise if a board cannot take a program, and say what takes the room."""
    check_role(board, "network")
    if program.ram > (free := board.free_ram()):
        cost = max(program.layers, key=lambda cost: cost.ram)
        layer = cost.layer
        remedy = (
            f"Its {layer} needs the most, {size(cost.ram)}, to turn {layer.input.shape} into "
            f"{layer.output.shape}. Use a smaller input or fewer channels there, or a board with "
            "more memory (ram)."
        )
        raise _shortage(board, "RAM", program.ram, free, board.info.capacity, remedy)
    if program.flash > (free := board.free_flash()):
        cost = max(program.layers, key=lambda cost: cost.flash)
        remedy = (
            f"Its {cost.layer} needs the most, {size(cost.flash)}. Use fewer weights, or a board "
            "with more room (flash)."
        )
        whole = storing.largest(board.info.flash)
        raise _shortage(board, "flash", program.flash, free, whole, remedy)


def _shortage(
    board: BoardState, memory: str, needed: int, free: int, whole: int, remedy: str
) -> CapacityError:
    """Return the error for too little memory. `remedy` is for when an empty board would not do."""
    if needed <= whole:
        remedy = "Close some of the matrices and networks that it holds."
    return CapacityError(
        f"The network needs {size(needed)} of {memory}, and board {board} has {size(free)} free. "
        + remedy
    )
