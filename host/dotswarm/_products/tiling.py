"""How `code="auto"` spreads a dense matrix on a link that sends each board its own copy of a frame.

There, every further board costs air: a copy of the vectors, and its own frames of results. So a
matrix may go on only some of the boards, and its columns may be shared among teams of them, each of
which gets only its part of a vector. Each team has a layered code of its own.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from dotswarm._coding.code import DEFAULT_REDUNDANCY
from dotswarm._coding.layered import Layered, LayeredForDeaths
from dotswarm._core.profiles import LinkProfile
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Ints
from dotswarm._numeric.quantize import Quantized
from dotswarm_protocol import messages

from .pacing import USUAL_VALUE_BYTES

_BATCH = 64  # A tiling is judged by its time for one vector, and for so many.
# What a board spends on a signed frame, and on each of its bytes, in multiply-accumulates.
_FRAME_WORK, _BYTE_WORK = 20_000, 10
_FRAME_OVERHEAD = 50  # Bytes of header, fields, trailer and checksum.
_MOST_REDUNDANCY = 2
_LEAST_GAIN = 0.03  # Of the batch's time. For less, all boards share the matrix.
_MEMORY_WEIGHT = 0.1  # Half as much memory again must save 4% of the time.


@dataclass(frozen=True)
class Tiling:
    """A number of equal teams of boards, each with its own columns, and their redundancy."""

    teams: int
    size: int  # The boards in a team.
    redundancy: float

    @property
    def boards(self) -> int:
        """How many boards get rows."""
        return self.teams * self.size


@dataclass(frozen=True)
class Workload:
    """What the time of a product depends on, other than the tiling and the link."""

    rows: int
    columns: int
    entry_bytes: int  # Of a plain row's entry.
    vector_bytes: int  # Of a vector's entry, as far as the matrix lets one foresee.
    vector_entries: int  # The most in one job.
    speed: float  # A board's multiply-accumulates a second.

    @classmethod
    def of(cls, quantized: Quantized, boards: list[BoardState], vector_entries: int) -> Self:
        """Describe the products of a dense matrix on these boards."""
        entries = quantized.entries
        is_narrow = entries.min() >= -128 and entries.max() < 128
        # A rounded matrix has its vectors scaled to 16 bits, but whole numbers often fit a byte.
        takes_bytes = quantized.bits is None and all(board.knows_job_flags for board in boards)
        # In coarse steps, so that noise in the timing at boot rarely changes the layout.
        speed = 2 ** (round(4 * math.log2(np.median([board.info.speed for board in boards]))) / 4)
        rows, columns = entries.shape
        return cls(
            rows, columns, 1 if is_narrow else 2, 1 if takes_bytes else 2, vector_entries, speed
        )

    def stored_bytes(self, tiling: Tiling) -> float:
        """Return the bytes on all boards together."""
        return self.rows * self.columns * (self.entry_bytes + 2 * (tiling.redundancy - 1))

    def seconds(self, tiling: Tiling, link: LinkProfile, vectors: int) -> float:
        """Estimate the time of a product with so many vectors, if all boards are well."""
        bands = math.ceil(self.columns / tiling.teams / self.vector_entries)
        width = math.ceil(self.columns / tiling.teams / bands)
        batch = min(vectors, messages.MAX_BATCH, self.vector_entries // width)
        jobs, room = bands * math.ceil(vectors / batch), link.frame_bytes - _FRAME_OVERHEAD
        bytes_in = width * batch * self.vector_bytes
        frames_in = 1 if bytes_in < room else 1 + math.ceil(bytes_in / room)
        # As in a pipeline: where vectors cost more than results, the fewest boards are asked.
        asked, rows = tiling.size, self.rows / tiling.size
        frames_out = math.ceil(4 * rows * batch / room)
        if bytes_in > 4 * rows * tiling.redundancy * batch:
            asked = math.ceil(tiling.size / tiling.redundancy - 1e-9)
            rows = self.rows / asked
            frames_out = math.ceil(4 * rows * batch / room) + (batch * bands > 1)
        count = frames_in + frames_out
        size = count * _FRAME_OVERHEAD + bytes_in + USUAL_VALUE_BYTES * rows * batch
        air = tiling.teams * jobs * asked * link.air_time(count, size)
        request = (count * _FRAME_WORK + size * _BYTE_WORK + rows * width * batch) / self.speed
        first = request / frames_out  # Until a board's first result, the link cannot carry any.
        busy = max(1, jobs * asked / tiling.size) * request - first
        # Then the link and the boards work side by side, but where they are even, each also waits.
        return link.round_trip + first + math.cbrt(air**3 + busy**3)


def choose(
    work: Workload,
    ram: Ints,
    redundancy: float | None,
    measure_link: Callable[[float], LinkProfile],
) -> tuple[Tiling, Layered] | None:
    """Return the fastest tiling and its teams' code, or None if one team of all boards will do.

    `ram` has the boards' free bytes, in the order in which they would be taken. `redundancy` is the
    user's, if any. `measure_link` gets the bytes to upload, and is called only if need be.
    """
    usual = Tiling(1, len(ram), redundancy or DEFAULT_REDUNDANCY)
    dead = min(2, len(ram) // 3)  # As the layered code on all boards, up to its promise.
    others = [
        one
        for one in _tilings(len(ram), work.columns, redundancy, dead)
        if one != usual
        and work.stored_bytes(one) / one.boards <= allowance(work, ram, one.boards, redundancy)
    ]
    if not others:
        return None
    link = measure_link(work.stored_bytes(usual))

    def cost(one: Tiling) -> float:
        time = math.sqrt(work.seconds(one, link, 1) * work.seconds(one, link, _BATCH))
        return float(time * work.stored_bytes(one) ** _MEMORY_WEIGHT)

    best = min(others, key=cost)
    before, after = (work.seconds(one, link, _BATCH) for one in (usual, best))
    if cost(best) >= cost(usual) or before - after < max(link.round_trip / 2, _LEAST_GAIN * before):
        return None
    if redundancy is not None:
        return best, Layered(redundancy)
    if best.redundancy > DEFAULT_REDUNDANCY:  # It pays only if so few boards are always enough.
        dead = best.size - round(best.size / best.redundancy)
    return best, LayeredForDeaths(best.redundancy, dead)


def allowance(work: Workload, ram: Ints, boards: int, redundancy: float | None) -> float:
    """Return the most bytes that a tiling may put on each of the first `boards` boards.

    That is half of the free RAM, so that other matrices still fit, or else the usual share.
    """
    least = int(ram[:boards].min())
    usual = work.stored_bytes(Tiling(1, len(ram), redundancy or DEFAULT_REDUNDANCY)) / len(ram)
    return min(least, max(least / 2, usual))


def _tilings(boards: int, columns: int, redundancy: float | None, dead: int) -> Iterator[Tiling]:
    """Yield tilings whose every team has the spare rows to do without `dead` boards."""
    for teams in _counts(1, min(boards // 3, columns)):
        # Several pairs would beat any tiling of a larger fleet, which must survive two boards.
        for size in _counts(2 if teams == 1 else 3, boards // teams):
            if redundancy is not None:
                # The user's redundancy cannot be raised, so half a board is left for rounding.
                spare = 1 - 1 / redundancy
                if size * spare >= min(dead + 0.5, boards * spare):
                    yield Tiling(teams, size, redundancy)
            elif size >= 3 * dead:
                yield Tiling(teams, size, DEFAULT_REDUNDANCY)
            if redundancy is None and size <= 3 * max(dead, 2):
                # More spare rows let fewer boards answer, and so need fewer copies of the vectors.
                for needed in range(math.ceil(size / _MOST_REDUNDANCY), size - dead + 1):
                    if size / needed > DEFAULT_REDUNDANCY:
                        yield Tiling(teams, size, size / needed)


def _counts(least: int, most: int) -> list[int]:
    """Return numbers from `least` to `most`: all the small ones, and a sample of the large."""
    if most < least:
        return []
    sample = np.geomspace(least, most, 24).round().astype(int).tolist()
    return sorted({*range(least, min(most, 16) + 1), *sample})
