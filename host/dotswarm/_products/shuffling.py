"""Coded shuffling (Section III-C of Coded Edge Computing): one multicast changes all parity."""

import struct
from dataclasses import replace
from itertools import count

import numpy as np

from dotswarm._coding.code import too_wide
from dotswarm._coding.shuffles import Recipes, gain
from dotswarm._common.errors import BoardError, CapacityError, InputError
from dotswarm._common.wording import size
from dotswarm._core.backend import Backend
from dotswarm._core.multicast import Multicast
from dotswarm._core.requests import Ask, Request
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import check_role
from dotswarm._core.shards import Lease, Shard
from dotswarm._core.upload import Upload
from dotswarm._numeric.arrays import Ints
from dotswarm_protocol import messages, mixing

from .layout import ENTRY_LIMIT
from .loading import Free
from .placement import Placement, Seat

_ROUNDS = 40  # Of sending lost parts again, beside those that their number takes.


class Shuffler:
    def __init__(self, backend: Backend, placement: Placement) -> None:
        if not self.has_room(placement):
            raise too_wide(placement.layout.bands[0].plan.code)
        self._backend = backend
        self._placement = placement
        self._base = placement.layout
        self._rng = np.random.default_rng(0)
        self._bands = [Recipes(band.plan, self._rng) for band in self._base.bands]
        self._reaches = {0: 0}  # Of each recipe's mixing rows.
        self._numbers = (n % (mixing.TORN - 1) + 1 for n in count())
        self._tables: dict[Seat, tuple[Lease, int]] = {}  # With the count of its entries.

    @staticmethod
    def check(placement: Placement) -> None:
        kins = placement.layout.bands[0].plan.kins
        if placement.layout.is_sparse or all(kin.family.is_plain.all() for kin in kins):
            raise InputError(
                "A shuffle changes dense parity rows. Load an array, with a code that has some."
            )
        for member in placement.members:
            check_role(member, "mixer")

    @staticmethod
    def has_room(placement: Placement) -> bool:
        """Say whether every parity row is in RAM, in 16 bits that no recipe can overflow."""
        for band in placement.layout.bands:
            peak = int(np.abs(band.checker.entries, dtype=np.int32).max())
            is_plain = band.plan.is_plain()
            if any(
                not is_plain[share.rows[: share.narrow]].all() for share in band.shares.values()
            ):
                return False
            for kin in band.plan.kins:
                mixed = gain(kin.sources.shape[1]) * kin.sources.shape[1]
                if (
                    peak * max(2 * mixed, mixed + np.abs(kin.family.generator).sum(axis=1).max())
                    > ENTRY_LIMIT
                ):
                    return False
        return not any(seat.shard.window for seat in placement.seats.values())

    def shuffle(self, seed: int | None) -> None:
        call = RollCall(self._backend.master)
        self._backend.run(call)
        seats = {
            n: s
            for n, s in self._placement.seats.items()
            if s.is_filled() and s.member in call.free
        }
        if not seats:
            raise BoardError("No board that holds the matrix answered; check their power and link.")
        self._place_tables(seats, call.free)
        in_use = {0} | {seat.recipe for seat in self._placement.seats.values()}
        new = next(number for number in self._numbers if number not in in_use)
        rng = self._rng if seed is None else np.random.default_rng(seed)
        for band in self._bands:
            band.mixes = {recipe: band.mixes[recipe] for recipe in sorted(in_use)}
            band.draw(new, rng)
        rows = self._mixing_rows(new)
        self._reaches = {n: self._reaches[n] for n in in_use} | {
            new: int(np.abs(rows).sum(axis=1).max())
        }
        try:
            # Boards that missed earlier shuffles need another difference.
            for old in sorted({seat.recipe for seat in seats.values()}):
                alike = [
                    seat for seat in seats.values() if seat.recipe == old and seat in self._tables
                ]
                self._exchange(
                    alike, old, new, (rows - self._mixing_rows(old)).astype("<i2").tobytes()
                )
        finally:
            self.recode()

    def knows(self, recipe: int) -> bool:
        return recipe in self._reaches

    def recode(self) -> None:
        """Rebuild the generators from the recipes that the boards have."""
        base, seats = self._base, self._placement.seats
        recipes = np.zeros(len(base.bands[0].plan.orders), np.int64)
        recipes[list(seats)] = [seat.recipe for seat in seats.values()]
        bands = []
        for band, own in zip(base.bands, self._bands, strict=True):
            plan = own.plan(recipes)
            shares = {n: replace(share, rows=plan.orders[n]) for n, share in band.shares.items()}
            bands.append(replace(band, plan=plan, shares=shares))
        self._placement.layout = replace(
            base, bands=bands, reach=base.reach + max(self._reaches.values())
        )

    def _mixing_rows(self, recipe: int) -> Ints:
        pairs = zip(self._bands, self._base.bands, strict=True)
        return np.vstack([own.mixing_rows(recipe, band.checker.entries) for own, band in pairs])

    def _place_tables(self, seats: dict[int, Seat], free: Free) -> None:
        self._tables = {
            s: own for s, own in self._tables.items() if s in self._placement.seats.values()
        }
        tables = {
            seat: self._table(place, seat)
            for place, seat in seats.items()
            if seat not in self._tables
        }
        tables = {seat: table for seat, table in tables.items() if table}
        for seat, table in tables.items():
            if len(table) + 3 > free[seat.member]:
                raise CapacityError(
                    f"A shuffle needs {size(len(table))} more on board {seat.member}, which has "
                    f"{size(free[seat.member])} free. Close another matrix, or add boards."
                )
        while tables:
            lease = Lease(self._backend)
            shards = {seat.member: Shard.of_bytes(table) for seat, table in tables.items()}
            upload = Upload(self._backend.master, lease.shard, shards)
            self._backend.run(upload)
            if not upload.failures:
                self._tables |= {
                    s: (lease, len(table) // mixing.ENTRY_BYTES) for s, table in tables.items()
                }
                return
            tables = {s: table for s, table in tables.items() if s.member not in upload.failures}

    def _table(self, place: int, seat: Seat) -> bytes:
        entries, first = [], 0
        for band, own in zip(self._base.bands, self._bands, strict=True):
            rows, weights, total = own.uses()
            if share := band.shares.get(place):
                wide = enumerate(share.rows[share.narrow :], share.wide_at - seat.shard.narrow_rows)
                entries += [
                    (first + rows[row], at, weights[row]) for at, row in wide if weights[row]
                ]
            first += total
        return b"".join(struct.pack(mixing.ENTRY, *entry) for entry in sorted(entries))

    def _exchange(self, seats: list[Seat], old: int, new: int, data: bytes) -> None:
        backend, master = self._backend, self._backend.master
        by_member = {seat.member: seat for seat in seats}
        if not seats:
            return
        room = messages.tail_room(mixing.MIX, master.frame_bytes(list(by_member))) & ~1
        parts = [data[at : at + room] for at in range(0, len(data), room)]
        if len(parts) > mixing.MAX_PARTS:
            raise CapacityError(
                f"A shuffle sends {size(room * mixing.MAX_PARTS)} at most on this link, and "
                f"this one takes {size(len(data))}. Load the matrix in parts."
            )
        exchange = master.serial()
        requests = {}
        for member, seat in by_member.items():
            table, entries = self._tables[seat]
            fields = (
                exchange,
                seat.lease.shard,
                table.shard,
                entries,
                old,
                new,
                len(parts),
                room // 2,
            )
            requests[member] = [Request(mixing.SHUFFLE, fields, excused=(messages.DAMAGED,))]
        start = Ask(master, requests)
        backend.run(start)
        waiting = [m for m, (request,) in requests.items() if request.status == messages.OK]
        for member, (request,) in requests.items():
            if request.status == messages.DAMAGED:  # An earlier shuffle was cut short.
                backend.release(by_member[member].lease.shard, member)

        lacking = set(range(len(parts)))
        for _ in range(_ROUNDS + len(parts) // 16):
            if not waiting:
                return
            backend.run(
                Multicast(master, mixing.MIX, (((exchange, n), parts[n]) for n in sorted(lacking)))
            )
            polls = {member: Request(mixing.SETTLE, (exchange,)) for member in waiting}
            backend.run(Ask(master, {member: [poll] for member, poll in polls.items()}))
            polls = {member: poll for member, poll in polls.items() if poll.status == messages.OK}
            waiting = [member for member, poll in polls.items() if poll.answer]
            for member in polls.keys() - waiting:
                by_member[member].recipe = new
            answers = b"".join(poll.answer for poll in polls.values())
            lacking = {n for (n,) in struct.iter_unpack("<H", answers) if n < len(parts)}
