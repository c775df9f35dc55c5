"""Keeps a matrix on whichever boards there are, as they come, go and restart."""

import logging
import math
from collections.abc import Container
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from dotswarm._coding import stand_ins
from dotswarm._coding.code import Code
from dotswarm._common.errors import (
    BoardError,
    BoardsLostError,
    CapacityError,
    InputError,
)
from dotswarm._common.wording import counted
from dotswarm._core.recovery import TOO_FEW_BOARDS, Repairer
from dotswarm._core.requests import MOST_RESTARTS
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.upload import upload

from .loading import Loader
from .placement import Placement, ShardAssignment
from .shuffling import Shuffler
from .uploader import FreeRam, can_multiply

_log = logging.getLogger(__name__)

# After a repair, products run this many times as long as it took before the next may start.
_WORK_BETWEEN_REPAIRS = 10


class _UsableBoard(NamedTuple):
    """A board that could hold rows, as it is now."""

    board: BoardState
    boot: int
    is_emptied: bool  # It was given a shard, and has lost it.


class PlacementRepairer(Repairer):
    """Owns a matrix's placement, and makes every change to it.

    Its caller must have the session's turn.
    """

    def __init__(self, session: Session, loader: Loader, placement: Placement) -> None:
        self.placement = placement
        self.is_enabled = True  # If not, a product uses the boards as they are, or fails.
        self._shuffler: Shuffler | None = None
        self._had_parity = Shuffler.has_parity(placement)  # As it was loaded.
        self._session = session
        self._now = session.backend.now
        self._loader = loader
        self._asked_at = -math.inf  # When the last product began.
        self._silent_since: dict[BoardState, float] = {}
        # The fleet as the last repair left it. A board that restarted meanwhile is still to mend.
        self._repaired_for = {state for state in self._usable_boards() if not state.is_emptied}
        self._called: set[tuple[BoardState, int]] = set()  # Boards and boots at the last roll call.
        # The order in which boards get their slots, with the boards that are gone.
        self._order = sorted([*placement.boards, *placement.idle], key=lambda board: board.number)
        self._repair_at = self._refill_at = -math.inf  # Neither is tried again before then.

    def recovery_seconds(self) -> float:
        """Return the air time of uploading the whole matrix, or infinity if repair is off."""
        if not self.is_enabled:
            return math.inf
        sizes = [len(own.shard.data) for own in self.placement.assignments.values()]
        return self._session.master.link.upload_time(sum(sizes), len(sizes))

    def repair_if_needed(self) -> None:
        """Before a product: use boards that have come, and replace those that are long gone."""
        if self.placement.is_closed:  # As when Ctrl-C came while the matrix was being coded anew.
            began_at = self._now()
            self._restore(self._claim(), any_code=self.is_enabled)
            self._note_repair(began_at)
            return
        if not self.is_enabled:
            return
        now, timeout = self._now(), self._session.master.timeout
        self._silent_since = {
            board: self._silent_since.get(board, now)
            for board in self.placement.boards
            if board.heard_at < self._asked_at or not board.online
        }
        self._asked_at = now
        gone = {board for board, since in self._silent_since.items() if now - since >= timeout}
        # A board that has only just fallen silent may be back soon.
        if self._usable_boards(self._silent_since, gone) == self._repaired_for:
            return
        if now >= self._repair_at:
            try:
                self._restore(self._claim(), any_code=False)
            except TOO_FEW_BOARDS as error:
                _log.info("The matrix stays as it is: %s", error)
            self._note_repair(now)
        elif now >= self._refill_at and self._has_restarted_board():
            with suppress(BoardError):
                self._refill(self._claim())
            self._refill_at = now + (1 + _WORK_BETWEEN_REPAIRS) * (self._now() - now)

    def recover(self, failure: BoardsLostError) -> bool:
        """After a failed product, put the rows on the boards that are left, if that can help."""
        if not self.is_enabled:
            return False
        began_at = self._now()
        try:
            free = self._claim()
            if not self._empty_slots(free):
                return False
            self._restore(free, any_code=True)
        except (CapacityError, InputError) as error:
            cause = str(failure).partition(". ")[0]
            raise BoardError(f"{cause}. The others cannot hold their rows. {error}") from None
        except BoardError:
            return False
        self._note_repair(began_at)
        return True

    def rebalance(self) -> None:
        """Code the matrix anew for the boards that are online."""
        began_at = self._now()
        self._recode(self._claim(), None)
        self._note_repair(began_at)

    def shuffle(self, seed: int | None) -> None:
        """Change every parity row. The first shuffle may lay the matrix out anew, to make room."""
        Shuffler.check(self.placement)
        if not (self._had_parity or Shuffler.has_parity(self.placement)):
            raise InputError(
                "A shuffle changes dense parity rows. Load an array, with a code that has some."
            )
        self.call(partial(self._try_to_shuffle, seed))

    def adopt_shuffle_ids(self, shuffle_ids: dict[int, int]) -> None:
        """Record, by slot, which shuffle each board's rows come from.

        If the host does not know that shuffle, the board's shard is freed.
        """
        for slot, shuffle_id in shuffle_ids.items():
            assignment = self.placement.assignments[slot]
            if self._shuffler is not None and self._shuffler.knows(shuffle_id):
                assignment.shuffle_id = shuffle_id
                self._shuffler.update_layout()
            else:
                self._session.release(assignment.handle.shard, assignment.board)

    def close(self) -> None:
        """Free all that the matrix has on the boards."""
        self.placement.close()
        self._shuffler = None  # Its tables are freed with it.

    def _try_to_shuffle(self, seed: int | None) -> None:
        """Shuffle once. If so few boards are left that there is no parity, nothing changes."""
        if self._shuffler is None and Shuffler.has_parity(self.placement):
            for board in self.placement.boards:
                check_role(board, "mixer")
            if not Shuffler.has_room(self.placement):
                self._make_room_to_shuffle()
            if Shuffler.has_parity(self.placement):
                self._shuffler = Shuffler(self._session, self.placement)
        if self._shuffler is not None:
            self._shuffler.shuffle(seed)

    def _make_room_to_shuffle(self) -> None:
        self._loader.leaves_room_to_shuffle = True
        try:
            self.rebalance()
        except CapacityError as error:
            raise CapacityError(f"A shuffle needs all rows in RAM. {error}") from None
        finally:
            self._loader.leaves_room_to_shuffle = False  # A repair may use flash.

    def _claim(self) -> FreeRam:
        free = self._loader.claim_boards()
        self._called = {(board, board.boot) for board in self._session.master.roster.boards}
        return free

    def _usable_boards(
        self, silent: Container[BoardState] = (), gone: Container[BoardState] = ()
    ) -> set[_UsableBoard]:
        """Return the boards that could hold rows. A repair is worth trying only if they change."""
        emptied = {own.board for own in self.placement.assignments.values() if not own.is_usable()}
        return {
            _UsableBoard(board, board.boot, board in emptied)
            for board in self._session.master.roster.boards
            if can_multiply(board) and board not in gone and (board.online or board in silent)
        }

    def _has_restarted_board(self) -> bool:
        return any(
            own.board.online and can_multiply(own.board) and not own.is_usable()
            for own in self.placement.assignments.values()
        )

    def _empty_slots(self, free: FreeRam) -> dict[int, ShardAssignment]:
        """Return the assignments whose boards are gone, or have lost their shards."""
        return {
            slot: own
            for slot, own in self.placement.assignments.items()
            if not (own.is_usable() and own.board in free)
        }

    def _note_repair(self, began_at: float) -> None:
        now = self._now()
        # A board that joined or restarted during the repair may need another.
        holders = {own.board for own in self.placement.assignments.values() if own.is_usable()}
        self._repaired_for = {
            own
            for own in self._usable_boards()
            if (own.board, own.boot) in self._called or own.board in holders
        }
        self._repair_at = now + _WORK_BETWEEN_REPAIRS * (now - began_at)
        self._asked_at = -math.inf
        # Boards that are known to be gone must not count as having only just fallen silent.
        self._silent_since = {b: -math.inf for b in self.placement.boards if not b.online}

    def _restore(self, free: FreeRam, any_code: bool) -> None:
        """Refill the empty slots, or else code the matrix anew: if need be, with a lighter code."""
        for _ in range(1 + MOST_RESTARTS):
            if self._refill(free):
                return
            before, free = self._called, self._claim()
            if self._called == before:  # Or else a board has restarted, and may now take its rows.
                break
        codes: list[Code | None] = [None, *stand_ins(self._loader.code)] if any_code else [None]
        for code in codes:
            try:
                self._recode(free, code)
                return
            except (CapacityError, InputError):
                if code is codes[-1]:
                    raise

    def _refill(self, free: FreeRam) -> bool:
        """Give each empty slot's shard back to its board, or to a new one. Say if that was done.

        Idle boards stand in where new ones are too few. Nothing is done if that still leaves a slot
        empty, or if a new board that might be of use would be left over.
        """
        placement, empty = self.placement, self._empty_slots(free)
        new = [b for b in free if b not in placement.boards and b not in placement.idle]
        orphans = [slot for slot, own in empty.items() if own.board not in free]
        idle = sorted((b for b in free if b in placement.idle), key=lambda b: -free[b])
        # The code has no more use for a new board than for an idle one with as much memory.
        if idle and all(free[board] <= free[idle[0]] for board in new[len(orphans) :]):
            placement.idle.update(new[len(orphans) :])
            del new[len(orphans) :]
        new += idle[: max(0, len(orphans) - len(new))]
        if len(new) != len(orphans):
            return False
        # A new board may once have held another slot, and two under the same masks count double.
        if orphans and self._loader.code.private:
            return False
        takers = {slot: own.board for slot, own in empty.items()}
        takers |= dict(zip(orphans, new, strict=True))
        if not all(_can_take(board, free[board], empty[slot]) for slot, board in takers.items()):
            return False
        if not takers:
            return True
        shards = {board: empty[slot].shard for slot, board in takers.items()}
        handles = upload(
            self._session,
            lambda failures: [] if failures else [shards],
            cache=True,
            show_progress=self._loader.shows_progress,
        )
        if not handles:
            return False
        self._pass_on_places({empty[slot].board: board for slot, board in takers.items()})
        for slot, board in takers.items():
            self._session.release(empty[slot].handle.shard, empty[slot].board)
            placement.assignments[slot] = ShardAssignment(board, empty[slot].shard, handles[0])
            placement.idle.discard(board)
        if self._shuffler is not None:
            self._shuffler.update_layout()
        _log.info("Gave %s their rows.", counted(len(takers), "board"))
        return True

    def _pass_on_places(self, successors: dict[BoardState, BoardState]) -> None:
        """Give each successor the place, and so the share, of its board in later layouts."""
        self._order = list(dict.fromkeys(successors.get(own, own) for own in self._order))
        speeds = self._loader.pilot_speeds
        speeds |= {new: speeds[old] for old, new in successors.items() if old in speeds}

    def _recode(self, free: FreeRam, code: Code | None) -> None:
        # New boards stand where those that are gone stood. So a fleet that is back at an earlier
        # size gets that layout again, and its old boards find their shards in flash.
        known = set(self._order)
        new = [board for board in free if board not in known]
        gone = [board for board in self._order if board not in free]
        self._pass_on_places(dict(zip(gone, new, strict=False)))
        self._order = list(dict.fromkeys(self._order + new))
        free = {board: free[board] for board in self._order if board in free}
        self.placement = self._loader.place(self.placement.quantized, free, self.placement, code)
        self._shuffler = None
        _log.info("Coded the matrix anew for %s.", counted(len(self.placement.boards), "board"))


def _can_take(board: BoardState, free_ram: int, assignment: ShardAssignment) -> bool:
    """Say whether a board has the memory and the roles to take over an assignment."""
    shard = assignment.shard
    return (
        free_ram >= (shard.window or shard.size)
        and set(assignment.board.roles) <= set(board.roles)
        and (not shard.window or board.free_flash() >= len(shard.data))
    )
