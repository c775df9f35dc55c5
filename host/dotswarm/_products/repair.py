"""Keeps a matrix on whichever boards there are, as they come, go and restart."""

import logging
import math
from contextlib import suppress

from dotswarm._coding.code import Code
from dotswarm._coding.layered import Layered
from dotswarm._coding.uncoded import Uncoded
from dotswarm._common.errors import BoardError, CapacityError, InputError
from dotswarm._common.wording import counted
from dotswarm._core.backend import Backend
from dotswarm._core.roster import BoardState

from .loading import Free, Loader, can_multiply
from .placement import Placement, ShardAssignment
from .shuffling import Shuffler

_log = logging.getLogger(__name__)
_RESTS = 10  # After an upload, products go on so many times as long before another.


class PlacementRepairer:
    def __init__(self, backend: Backend, loader: Loader, placement: Placement) -> None:
        self.placement = placement
        self.shuffler: Shuffler | None = None
        self._backend = backend
        self._loader = loader
        self._asked_at = -math.inf  # When the last product began.
        self._silent_since: dict[BoardState, float] = {}
        self._settled = self._fleet()  # As it was when we last did what could be done.
        self._rest_until = self._refill_at = -math.inf

    def repair_if_needed(self) -> None:
        """Before a product: use boards that have come, and replace those that are long gone."""
        now, timeout = self._backend.now(), self._backend.master.timeout
        self._silent_since = {
            board: self._silent_since.get(board, now)
            for board in self.placement.boards
            if board.heard_at < self._asked_at or not board.online
        }
        self._asked_at = now
        overdue = {b for b, since in self._silent_since.items() if now - since >= timeout}
        # A board that has only just gone may be back soon.
        fleet = self._fleet(frozenset(self._silent_since), frozenset(overdue))
        if fleet != self._settled and now >= self._rest_until:
            try:
                self._restore(self._loader.survey(), recover=False)
            except (BoardError, CapacityError, InputError) as error:
                _log.info("The matrix stays as it is: %s", error)
            self._silent_since = {b: t for b, t in self._silent_since.items() if not b.online}
            self._settle(now)
        elif fleet != self._settled and now >= self._refill_at and self._has_restarted():
            with suppress(BoardError):
                self._refill(self._loader.survey())
            self._refill_at = now + (1 + _RESTS) * (self._backend.now() - now)

    def recover(self, failure: BoardError) -> None:
        """After a product has failed: put the rows on the boards that are left, or raise."""
        now = self._backend.now()
        try:
            free = self._loader.survey()
            if all(
                assignment.is_filled() and assignment.board in free
                for assignment in self.placement.assignments.values()
            ):
                raise failure
            self._restore(free, recover=True)
        except CapacityError as error:
            cause = str(failure).partition(". ")[0]
            raise BoardError(f"{cause}. The others cannot hold their rows. {error}") from None
        except BoardError:
            raise failure from None
        self._settle(now)

    def rebalance(self) -> None:
        now = self._backend.now()
        self._replace(self._loader.survey(), None)
        self._settle(now)

    def shuffle(self, seed: int | None) -> None:
        if self.shuffler is None:
            Shuffler.check(self.placement)
            if not Shuffler.has_room(self.placement):
                self._loader.mixable = True
                try:
                    self.rebalance()
                except CapacityError as error:
                    raise CapacityError(f"A shuffle needs all rows in RAM. {error}") from None
                finally:
                    self._loader.mixable = False  # A repair may use flash.
            self.shuffler = Shuffler(self._backend, self.placement)
        self.shuffler.shuffle(seed)

    def _fleet(
        self, silent: frozenset[BoardState] = frozenset(), gone: frozenset[BoardState] = frozenset()
    ) -> set[tuple[BoardState, int]]:
        """Return the boards that could hold rows, with their boots: negative for an empty seat."""
        assignments = {
            assignment.board: assignment for assignment in self.placement.assignments.values()
        }
        return {
            (
                board,
                board.boot
                if board not in assignments or assignments[board].is_filled()
                else -board.boot,
            )
            for board in self._backend.master.roster.boards
            if can_multiply(board) and board not in gone and (board.online or board in silent)
        }

    def _has_restarted(self) -> bool:
        return any(
            assignment.board.online
            and can_multiply(assignment.board)
            and not assignment.is_filled()
            for assignment in self.placement.assignments.values()
        )

    def _settle(self, began_at: float) -> None:
        now = self._backend.now()
        self._settled, self._rest_until = self._fleet(), now + _RESTS * (now - began_at)
        self._asked_at = -math.inf
        # Those that are known to be gone must not count as only just gone.
        self._silent_since = {b: -math.inf for b in self.placement.boards if not b.online}

    def _restore(self, free: Free, recover: bool) -> None:
        if self._refill(free):
            return
        free = self._loader.survey()
        codes: list[Code | None] = [None, Layered(), Uncoded()] if recover else [None]
        for code in codes:
            try:
                self._replace(free, code)
                return
            except (CapacityError, InputError):
                if code is codes[-1]:
                    raise

    def _refill(self, free: Free) -> bool:
        """Give each empty seat back to its board or to a new one, if that takes all the boards."""
        placement = self.placement
        empty = {
            n: s
            for n, s in placement.assignments.items()
            if not (s.is_filled() and s.board in free)
        }
        spare = [b for b in free if b not in placement.boards and b not in placement.idle]
        orphans = [slot for slot, assignment in empty.items() if assignment.board not in free]
        if len(spare) != len(orphans):
            return False
        takers = {slot: assignment.board for slot, assignment in empty.items()} | dict(
            zip(orphans, spare, strict=True)
        )
        for slot, board in takers.items():
            shard, roles = empty[slot].shard, empty[slot].board.roles
            fits = free[board] >= (shard.window or shard.size) and set(roles) <= set(board.roles)
            if not fits or (shard.window and board.free_flash() < len(shard.data)):
                return False
        if not takers:
            return True
        handle = self._loader.upload({board: empty[n].shard for n, board in takers.items()})
        if handle is None:
            return False
        for slot, board in takers.items():
            self._backend.release(empty[slot].handle.shard, empty[slot].board)
            placement.assignments[slot] = ShardAssignment(board, empty[slot].shard, handle)
        if self.shuffler is not None:
            self.shuffler.recode()
        _log.info("Gave %s their rows.", counted(len(takers), "board"))
        return True

    def _replace(self, free: Free, code: Code | None) -> None:
        old = self.placement
        self.placement, self.shuffler = (
            self._loader.place_quantized(old.quantized, free, old, code),
            None,
        )
        _log.info(
            "Coded the matrix anew for %s.", counted(len(self.placement.assignments), "board")
        )
