"""Coded shuffling (Section III-C of Coded Edge Computing): one multicast changes all parity."""

import struct
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from dotswarm._coding.checker import DenseSumChecker
from dotswarm._coding.code import too_wide_to_shuffle
from dotswarm._coding.shuffles import BandShuffles, mixing_peak, mixing_terms
from dotswarm._common.errors import BoardsLostError, CapacityError, InputError
from dotswarm._common.wording import size
from dotswarm._core.multicast import Multicast
from dotswarm._core.requests import Ask, Failures, Request
from dotswarm._core.rollcall import RollCall
from dotswarm._core.session import Session
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._core.upload import Shards, upload
from dotswarm._numeric.arrays import Ints
from dotswarm_protocol import messages, mixing

from .choices import chosen_weights
from .layout import ENTRY_LIMIT
from .placement import Placement, ShardAssignment
from .uploader import FreeRam

_RESENDS = 40  # Of lost parts. A shuffle with many parts gets more.


class _Entry(NamedTuple):
    """An entry of a board's table: a parity row, and the multicast row that is added to it."""

    multicast_row: int
    wide_row: int  # The parity row's place in the shard.
    band: int
    coded_row: int  # Its place in that band's plan.


class Shuffler:
    """Runs the shuffles of one placement, and keeps its layout true to what the boards hold.

    Each shuffle has an id. A board that misses one keeps its older id, and its rows stay usable.
    """

    def __init__(self, session: Session, placement: Placement) -> None:
        if not self.has_room(placement):
            raise too_wide_to_shuffle(placement.layout.code)
        self._session = session
        self._placement = placement
        self._base = placement.layout
        self._rng = np.random.default_rng(0)
        self._bands = [BandShuffles(band.plan, self._rng) for band in self._base.bands]
        self._reaches = {0: 0}  # By shuffle id: the largest absolute sum of a mixing row.
        self._numbers = (n % (mixing.TORN - 1) + 1 for n in count())
        # Each board's table of the mixing rows that it adds, with the count of its entries.
        self._tables: dict[ShardAssignment, tuple[ShardHandle, int]] = {}

    @staticmethod
    def check(placement: Placement) -> None:
        """Raise if the parity rows of this matrix's code cannot be shuffled."""
        plan = placement.layout.bands[0].plan
        if plan.code.private:
            raise InputError(
                "A shuffle would send every board unmasked sums of the matrix's rows. "
                "Call `rebalance()`, which gives each board new rows under new masks."
            )
        if plan.is_over_field:
            raise too_wide_to_shuffle(plan.code)

    @staticmethod
    def has_parity(placement: Placement) -> bool:
        """Say whether a matrix has dense parity rows, which are what a shuffle changes."""
        layout = placement.layout
        return not (layout.is_sparse or all(band.plan.is_plain().all() for band in layout.bands))

    @staticmethod
    def has_room(placement: Placement) -> bool:
        """Say whether a matrix can shuffle: its parity is in RAM, with headroom in 16 bits."""
        for band in placement.layout.bands:
            peak = int(np.abs(band.checker.entries, dtype=np.int32).max())
            is_plain = band.plan.is_plain()
            if band.plan.is_over_field or any(
                not is_plain[share.rows[: share.narrow]].all() for share in band.shares.values()
            ):
                return False
            for batch in band.plan.group_batches:
                mixed = mixing_peak(batch.sources.shape[1]) * mixing_terms(batch.sources.shape[1])
                original = np.abs(batch.solver.generator).sum(axis=1).max()
                # The difference of two mixing rows is sent, and a parity row plus one is stored.
                if peak * (mixed + max(mixed, original)) > ENTRY_LIMIT:
                    return False
        return not any(assignment.shard.window for assignment in placement.assignments.values())

    def shuffle(self, seed: int | None) -> None:
        """Draw new mixing rows, and have every board that answers add them to its parity rows."""
        call = RollCall(self._session.master)
        self._session.run(call)
        assignments = {
            n: own
            for n, own in self._placement.assignments.items()
            if own.is_usable() and own.board in call.free
        }
        if not assignments:
            raise BoardsLostError(
                "No board that holds the matrix answered. Check their power and link."
            )
        self._upload_tables(assignments, call.free)
        in_use = {0} | {own.shuffle_id for own in self._placement.assignments.values()}
        new = next(number for number in self._numbers if number not in in_use)
        rng = self._rng if seed is None else np.random.default_rng(seed)
        for band in self._bands:
            band.mixes = {shuffle_id: band.mixes[shuffle_id] for shuffle_id in sorted(in_use)}
            band.draw(new, rng)
        rows = self._mixing_rows(new)
        self._reaches = {n: self._reaches[n] for n in in_use}
        self._reaches[new] = int(np.abs(rows).sum(axis=1).max())
        try:
            # Boards that missed earlier shuffles need another difference.
            for old in sorted({assignment.shuffle_id for assignment in assignments.values()}):
                alike = [own for own in assignments.values() if own.shuffle_id == old]
                change = (rows - self._mixing_rows(old)).astype("<i2").tobytes()
                self._exchange([own for own in alike if own in self._tables], old, new, change)
        finally:
            self.update_layout()

    def knows(self, shuffle_id: int) -> bool:
        """Say whether the host still has the mixing rows of this shuffle."""
        return shuffle_id in self._reaches

    def update_layout(self) -> None:
        """Rebuild the layout's generators from the shuffle id of each board.

        Rows of different shuffles may lack full rank. Then they are freed, to be uploaded again.
        """
        base, assignments = self._base, self._placement.assignments
        shuffle_ids = np.zeros(len(base.bands[0].plan.orders), np.int64)
        shuffle_ids[list(assignments)] = [own.shuffle_id for own in assignments.values()]
        bands = []
        for band, own in zip(base.bands, self._bands, strict=True):
            try:
                plan = own.plan(shuffle_ids)
            except InputError:
                self._placement.close()
                return
            shares = {n: replace(share, rows=plan.orders[n]) for n, share in band.shares.items()}
            sum_checker = DenseSumChecker(plan, plan.encode(band.checker.entries))
            bands.append(replace(band, plan=plan, shares=shares, sum_checker=sum_checker))
        self._placement.layout = replace(
            base, bands=bands, reach=base.reach + max(self._reaches.values())
        )

    def _mixing_rows(self, shuffle_id: int) -> Ints:
        pairs = zip(self._bands, self._base.bands, strict=True)
        return np.vstack([own.mixing_rows(shuffle_id, band.checker.entries) for own, band in pairs])

    def _upload_tables(self, assignments: dict[int, ShardAssignment], free: FreeRam) -> None:
        """Upload a shuffle table to each board that lacks one. A board that fails is left out."""
        self._tables = {
            own: table
            for own, table in self._tables.items()
            if own in self._placement.assignments.values()
        }
        entries = {
            assignment: self._entries(slot, assignment)
            for slot, assignment in assignments.items()
            if assignment not in self._tables
        }
        tables = {assignment: self._table(own) for assignment, own in entries.items() if own}
        for assignment, table in tables.items():
            if len(table) + 3 > free[assignment.board]:
                raise CapacityError(
                    f"A shuffle needs {size(len(table))} more on board {assignment.board}, which "
                    f"has {size(free[assignment.board])} free. Close another matrix, or add boards."
                )

        def plan(failures: Failures) -> list[Shards]:
            for assignment in [own for own in tables if own.board in failures]:
                del tables[assignment]
            shards = {own.board: Shard.of_bytes(table) for own, table in tables.items()}
            return [shards] if shards else []

        for handle in upload(self._session, plan):
            self._adopt_tables(handle, {assignment: entries[assignment] for assignment in tables})

    def _adopt_tables(
        self, handle: ShardHandle, tables: dict[ShardAssignment, list[_Entry]]
    ) -> None:
        """Record tables that were just uploaded, with the weights of boards that choose their own.

        Such a board is left out unless it tells them. All these boards still have shuffle id 0, so
        new weights change none of the rows that they hold.
        """
        sizes = {own.board: len(tables[own]) for own in tables if "chooser" in own.board.roles}
        chosen = chosen_weights(self._session, handle.shard, sizes)
        for assignment, entries in tables.items():
            if assignment.board in chosen:
                for entry, weight in zip(entries, chosen[assignment.board], strict=True):
                    self._bands[entry.band].weights[entry.coded_row] = weight
            elif assignment.board in sizes:
                self._session.release(handle.shard, assignment.board)
                continue
            self._tables[assignment] = handle, len(entries)

    def _entries(self, slot: int, assignment: ShardAssignment) -> list[_Entry]:
        """Return the entries of a board's table, in their order."""
        entries, first = [], 0
        for number, (band, own) in enumerate(zip(self._base.bands, self._bands, strict=True)):
            rows, total = own.uses()
            if share := band.shares.get(slot):
                wide = enumerate(
                    share.rows[share.narrow :], share.wide_at - assignment.shard.narrow_rows
                )
                entries += [
                    _Entry(first + rows[row], at, number, row)
                    for at, row in wide
                    if own.weights[row]
                ]
            first += total
        return sorted(entries)

    def _table(self, entries: list[_Entry]) -> bytes:
        """Return a board's table as the board stores it, with the weight of each entry."""
        return b"".join(
            struct.pack(mixing.ENTRY, multicast_row, wide_row, self._bands[band].weights[row])
            for multicast_row, wide_row, band, row in entries
        )

    def _exchange(
        self, assignments: list[ShardAssignment], old: int, new: int, data: bytes
    ) -> None:
        """Multicast the difference between two shuffles, until these boards have all of it."""
        session, master = self._session, self._session.master
        by_board = {assignment.board: assignment for assignment in assignments}
        if not assignments:
            return
        room = messages.tail_room(mixing.MIX, master.frame_bytes(list(by_board))) & ~1
        parts = [data[at : at + room] for at in range(0, len(data), room)]
        if len(parts) > mixing.MAX_PARTS:
            raise CapacityError(
                f"A shuffle sends {size(room * mixing.MAX_PARTS)} at most on this link, and "
                f"this one takes {size(len(data))}. Load the matrix in parts."
            )
        exchange = master.serial()
        requests = {}
        for board, assignment in by_board.items():
            table, entries = self._tables[assignment]
            request = Request(
                mixing.SHUFFLE,
                b"",
                (messages.DAMAGED,),  # This refusal is dealt with below.
                exchange=exchange,
                shard=assignment.handle.shard,
                table=table.shard,
                table_entries=entries,
                old_id=old,
                new_id=new,
                parts=len(parts),
                part_entries=room // 2,
            )
            requests[board] = [request]
        start = Ask(master, requests)
        session.run(start)
        waiting = [b for b, (request,) in requests.items() if request.status == messages.OK]
        for board, (request,) in requests.items():
            if request.status == messages.DAMAGED:  # An earlier shuffle was cut short.
                session.release(by_board[board].handle.shard, board)

        lacking = set(range(len(parts)))
        for _ in range(_RESENDS + len(parts) // 16):
            if not waiting:
                return
            bodies = [({"exchange": exchange, "part": n}, parts[n]) for n in sorted(lacking)]
            session.run(Multicast(master, mixing.MIX, bodies))
            polls = {board: Request(mixing.SETTLE, exchange=exchange) for board in waiting}
            session.run(Ask(master, {board: [poll] for board, poll in polls.items()}))
            polls = {board: poll for board, poll in polls.items() if poll.status == messages.OK}
            waiting = [board for board, poll in polls.items() if poll.answer]
            for board in polls.keys() - waiting:
                by_board[board].shuffle_id = new
            answers = b"".join(poll.answer for poll in polls.values())
            lacking = {n for (n,) in struct.iter_unpack("<H", answers) if n < len(parts)}
