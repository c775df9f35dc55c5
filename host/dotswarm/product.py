"""One product: a job for each band of columns and each batch of vectors, and their sum."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from dotswarm_protocol import messages, slices

from .anytime import DECODERS, estimate, multistage
from .backend import Backend
from .coding.code import Ints, Mask
from .coding.decoder import Decoder, Evidence
from .errors import InputError
from .layout import Band
from .loading import Placement
from .master.feeds import DenseFeed, SparseFeed, vector_entries
from .master.job import Arrival, Job, Terms
from .master.roster import check_role
from .numeric import limbs
from .numeric.arrays import Array, Floats
from .wording import listed

ORDERS = {"rows": slices.BY_ROWS, "columns": slices.BY_COLUMNS, "random": slices.AT_RANDOM}

_Part = tuple[Ints, Mask, Floats]  # Of one job: values, which rows are exact, standard errors.


@dataclass(frozen=True, eq=False)
class Result:
    """A product. `exact`, `stderr` and `bound` have the shape of `y`."""

    y: Array
    exact: Mask  # The value is what it would be had every board answered.
    stderr: Floats  # The uncertainty from missing work; zero where exact.
    bound: Floats  # The most that quantization can have moved the value.
    elapsed: float  # Seconds on the fleet's clock, which in the emulator is virtual.


@dataclass(frozen=True)
class Wishes:
    deadline: float | None
    order: str
    decoder: str
    steps: int = 1  # How many results to give.

    def check(self, placement: Placement) -> None:
        if self.deadline is not None and not (
            isinstance(self.deadline, Real) and self.deadline >= 0
        ):
            raise InputError(f"The deadline is in seconds, from 0; got {self.deadline!r}.")
        if not (isinstance(self.steps, Integral) and self.steps > 0):
            raise InputError(f"steps must be a positive whole number; got {self.steps!r}.")
        for name, known in (("order", ORDERS), ("decoder", DECODERS)):
            if not isinstance(value := getattr(self, name), str) or value not in known:
                raise InputError(f"There is no {name} {value!r}. The {name}s are {listed(known)}.")
        if self.order != "rows":
            if placement.layout.is_sparse:
                raise InputError("Sparse rows are done whole. Use order='rows', or a dense array.")
            for member in placement.members:
                check_role(member, "slices")
        if self.decoder == "multistage":
            for kin in placement.layout.bands[0].plan.kins:
                multistage.check(kin.family.generator)


class Product:
    def __init__(
        self, backend: Backend, placement: Placement, vectors: Array, wishes: Wishes
    ) -> None:
        self.finishing_time = 0.0  # Of the last result, on the host.
        self._backend = backend
        self._placement = placement
        self._wishes = wishes
        self._called_at = backend.now()
        self._shape = placement.quantized.entries.shape[0], *vectors.shape[1:]
        layout, vectors = placement.layout, vectors.reshape(len(vectors), -1)
        self._operand = placement.quantized.operand(vectors, layout.limb_limit)
        self._digits = limbs.split_vectors(self._operand.integers, layout.limb_limit)
        most, digits = 1, self._digits
        if not layout.is_sparse:
            entries = vector_entries(backend.master, placement.members)
            most = min(messages.MAX_BATCH, entries // layout.width)
            digits = np.pad(digits, ((0, -len(digits) % layout.width), (0, 0)))
        self._jobs = [
            (band, slice(first, first + most), digits[at : at + layout.width, first : first + most])
            for band, at in zip(layout.bands, range(0, len(digits), layout.width), strict=True)
            for first in range(0, digits.shape[1], most)
        ]
        self._slices = 1 if layout.is_sparse else slices.slice_count(layout.width)
        self._parts: list[_Part] = []

    def results(
        self, on_rows: Callable[[Arrival], None] | None, reserve: float
    ) -> Iterator[Result]:
        """The boards stop `reserve` seconds before the deadline, to leave time for decoding."""
        backend, wishes, count = self._backend, self._wishes, len(self._jobs)
        deadline = math.inf if wishes.deadline is None else float(wishes.deadline)
        stop_at = self._called_at + deadline - min(reserve, deadline / 2)
        began_at, given = None, 0
        for number, (band, _, vectors) in enumerate(self._jobs):
            # Each job gets an equal part of the time that is left.
            now = backend.now()
            job = self._job(band, vectors, now + (stop_at - now) / (count - number))
            job.show_at = (given + 1) / wishes.steps * count - number
            if now < stop_at:
                with closing(backend.watch(job)) as events:
                    for event in events:
                        began_at = job.started_at if began_at is None else began_at
                        if isinstance(event, Arrival) and on_rows is not None:
                            on_rows(replace(event, time=job.started_at - began_at + event.time))
                        elif isinstance(event, Evidence):
                            yield self._result([event], backend.now() - began_at)
                            given = int(
                                (number + job.decoder.progress) / count * wishes.steps + 1e-9
                            )
                            job.show_at = (given + 1) / wishes.steps * count - number
                began_at = job.started_at if began_at is None else began_at
                elapsed = job.ended_at - began_at
            elif began_at is None:
                elapsed = 0.0
            finishing_at = backend.now()
            self._parts.append(self._settle(number, job.decoder.evidence()))
            if number + 1 < count and (number + 1) * wishes.steps >= (given + 1) * count:
                given = (number + 1) * wishes.steps // count
                yield self._result([], elapsed)
        result = self._result([], elapsed)
        self.finishing_time = backend.now() - finishing_at
        yield result

    def _job(self, band: Band, vectors: Ints, stop_at: float) -> Job:
        placement, master = self._placement, self._backend.master
        shares = {placement.members[place]: share for place, share in band.shares.items()}
        feed = SparseFeed if placement.layout.is_sparse else DenseFeed
        terms = Terms(ORDERS[self._wishes.order], self._slices, stop_at)
        return Job(master, band, feed(master, placement.lease.shard, shares, vectors), terms)

    def _settle(self, number: int, evidence: Evidence | None) -> _Part:
        band, _, vectors = self._jobs[number]
        evidence = evidence or Decoder(band.plan, vectors.shape[1]).evidence()
        believe = partial(band.prior.believe, vectors)
        return estimate(evidence, believe, self._slices, self._wishes.decoder)

    def _result(self, running: list[Evidence], elapsed: float) -> Result:
        layout, digits = self._placement.layout, self._digits
        shape = layout.bands[0].plan.source_rows, digits.shape[1]
        values, guesses, stderr = (
            np.zeros(shape, np.int64),
            np.zeros(shape, np.int64),
            np.zeros(shape),
        )
        for number, (_, batch, _) in enumerate(self._jobs):
            if number < len(self._parts):
                own, exact, errors = self._parts[number]
            else:
                own, exact, errors = self._settle(number, running.pop() if running else None)
            values[:, batch] += own
            guesses[:, batch] += ~exact[:, None]
            # The pieces of a value may err alike, so their errors are added, not their squares.
            stderr[:, batch] += errors

        def join(pieces: Array, offset: int) -> Array:
            if layout.limb_offset is not None:
                pieces = limbs.join_matrix(pieces) + offset * digits.sum(axis=0)
            return limbs.join_vectors(pieces, self._operand.integers.shape[1], layout.limb_limit)

        y, bound, unit = self._operand.restore(join(values, layout.limb_offset or 0))
        fields = y, join(guesses * 1.0, 0) == 0, join(stderr, 0) * unit, bound
        y, exact, stderr, bound = (field.reshape(self._shape) for field in fields)
        return Result(y, exact, stderr, bound, elapsed)
