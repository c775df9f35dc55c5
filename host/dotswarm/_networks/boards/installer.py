"""Keeps programs on the boards, as those come, go and restart."""

from collections.abc import Callable

from dotswarm._common.errors import BoardError, CapacityError, Error
from dotswarm._common.wording import listed, size
from dotswarm._core.requests import Failures
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.upload import Shards, upload

from .evaluation import Installed
from .program import Program


class Installer:
    """Puts a program on each board that should have one. Its caller must have the turn."""

    def __init__(
        self, session: Session, program_of: Callable[[BoardState], Program | None], progress: bool
    ) -> None:
        self._session = session
        self._program_of = program_of
        self._progress = progress
        self._installed: dict[BoardState, Installed] = {}
        # Why a board is not used, and its boot then. It is tried again once it has restarted.
        self._unfit: dict[BoardState, tuple[int, Error]] = {}
        self._failures: Failures = {}
        self._is_closed = False

    def ready(self, afresh: bool = False) -> list[Installed]:
        """Give their programs to the online boards that lack them, and return all that have them.

        With `afresh`, or if there is none, hold a roll call first and try every board.
        """
        if self._is_closed:
            raise Error("The network is no longer on the boards. Deploy it again.")
        if afresh:
            self._session.run(RollCall(self._session.master))
            self._unfit.clear()
        online = [board for board in self._session.master.roster.boards if board.online]
        self._installed = {board: own for board, own in self._installed.items() if own.is_held}
        self._install([board for board in online if board not in self._installed])
        ready = [self._installed[b] for b in online if b.online and b in self._installed]
        if not ready and afresh:
            raise self.error()
        return ready or self.ready(afresh=True)

    def require(self, board: BoardState) -> None:
        """Give boards their programs as `ready` does, and raise if this one cannot take its own."""
        self.ready()
        if board in self._unfit and board not in self._installed:
            raise self._unfit[board][1]

    def note(self, failures: Failures) -> None:
        """Take the program off the boards that refused their work, so that they get it anew."""
        self._failures |= failures
        for board in failures:
            if board.online and (own := self._installed.pop(board, None)):
                self._session.release(own.handle.shard, board)

    def error(self) -> Error:
        """Return the error that says why no board can do the work."""
        errors = [error for _, error in self._unfit.values()]
        if errors and not self._failures:
            return next((one for one in errors if isinstance(one, CapacityError)), errors[0])
        causes = listed(f"board {board} {cause}" for board, cause in self._failures.items())
        remedy = "Check their power and link"
        if self._failures and all(board.online for board in self._failures):
            remedy = "If their firmware is older than this dotswarm, run `dotswarm flash`"
        return BoardError(
            f"No board is left to run the network: {causes or 'none answers'}. {remedy}."
        )

    def close(self) -> None:
        """Free the boards' memory. Their flash keeps the programs."""
        self._is_closed = True
        for own in self._installed.values():
            own.handle.close()

    def _install(self, boards: list[BoardState]) -> None:
        programs = {
            board: program
            for board in boards
            if (program := self._program_of(board)) and self._is_fit(board, program)
        }

        def plan(failures: Failures) -> list[Shards]:
            self._failures |= failures
            for board, cause in failures.items():
                del programs[board]
                if board.online:
                    self._unfit[board] = boots[board], BoardError(f"Board {board} {cause}.")
            return [{board: one.shard for board, one in programs.items()}] if programs else []

        boots = {board: board.boot for board in programs}
        for handle in upload(self._session, plan, show_progress=self._progress):
            self._installed |= {b: Installed(b, one, handle) for b, one in programs.items()}

    def _is_fit(self, board: BoardState, program: Program) -> bool:
        if board in self._unfit and self._unfit[board][0] == board.boot:
            return False
        try:
            check_board(board, program)
        except (BoardError, CapacityError) as error:
            self._unfit[board] = board.boot, error.with_traceback(None)
            return False
        return True


def check_board(board: BoardState, program: Program) -> None:
    """Raise if a board cannot take a program, and say which layer is the largest."""
    check_role(board, "network")
    if program.ram > board.free_ram():
        cost = max(program.layers, key=lambda cost: cost.ram)
        layer = cost.layer
        raise CapacityError(
            f"The network needs {size(program.ram)} of RAM, and board {board} has "
            f"{size(board.free_ram())} free. Its {layer} needs the most, {size(cost.ram)}, to turn "
            f"{layer.input.shape} into {layer.output.shape}. Use a smaller input or fewer channels "
            "there, or a board with more memory (ram)."
        )
    if program.flash > board.free_flash():
        cost = max(program.layers, key=lambda cost: cost.flash)
        raise CapacityError(
            f"The network needs {size(program.flash)} of flash, and board {board} has "
            f"{size(board.free_flash())} free. Its {cost.layer} needs the most, "
            f"{size(cost.flash)}. Use fewer weights, or a board with more room (flash)."
        )
