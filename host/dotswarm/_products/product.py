"""One product: a job for each band of columns and each batch of vectors, and their sum."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dotswarm._coding.decoder import Decoder, Evidence
from dotswarm._coding.estimates import estimate
from dotswarm._common.errors import Error
from dotswarm._common.exports import public
from dotswarm._common.progress import progress
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._numeric import limbs
from dotswarm._numeric.arrays import Array, Floats, Ints, Mask
from dotswarm_protocol import messages, slices

from .band_assignment import BandAssignment
from .feeds import DenseFeed, SparseFeed, vector_entries
from .job import Arrival, Job, JobOptions, Snapshot
from .options import ORDERS, ProductOptions
from .pipeline.task import Finished, Pipeline
from .repair import PlacementRepairer
from .stealing import ROUND_TRIPS_TO_STEAL

_Part = tuple[Ints, Mask, Floats]  # Of one job: values, which rows are exact, standard errors.


@public
@dataclass(frozen=True, eq=False)
class Result:
    """A product, and how good each of its values is. The arrays all have one shape.

    Attributes:
        y: The product.
        exact: Whether each value is what it would be had every board answered. Without a
            deadline, all are.
        stderr: Each value's standard error from work that is missing; 0 where it is exact.
        bound: The most that quantization can have moved each value.
        elapsed: Seconds from the first request to the last result that was needed. In the emulator
            they are virtual.
        air_bytes: The bytes on the link during the call, with its headers and any repair. Frames
            that stragglers send after the call are not among them.
    """

    y: Array
    exact: Mask
    stderr: Floats
    bound: Floats
    elapsed: float
    air_bytes: int = 0


@dataclass
class Timing:
    """The start, end and deadline of one product call, on the fleet's clock, over all attempts."""

    stop_at: float = math.inf
    began_at: float | None = None
    ended_at: float = 0.0
    results: int = 0  # How many results the caller has been given.
    air_bytes_before: int = 0  # What the link had carried when the call began.

    @property
    def elapsed(self) -> float:
        """The seconds from the call's first request to its last result."""
        return 0.0 if self.began_at is None else self.ended_at - self.began_at


class Product:
    """One attempt at a product: it cuts the work into jobs, runs them, and adds their results.

    Vectors too wide for a board are split into digits, which count as more vectors.
    """

    def __init__(
        self,
        session: Session,
        repairer: PlacementRepairer,
        vectors: Array,
        options: ProductOptions,
        timing: Timing,
    ) -> None:
        self._session = session
        self._now = session.backend.now
        self._repairer = repairer
        self._placement = placement = repairer.placement
        self._options = options
        self._timing = timing
        self._shape = placement.quantized.shape[0], *vectors.shape[1:]
        layout, vectors = placement.layout, vectors.reshape(len(vectors), -1)
        self._limit = layout.limb_limit
        self._operand = placement.quantized.operand(vectors, self._limit)
        self._digits = limbs.split_vectors(self._operand.integers, self._limit)
        most, digits = 1, self._digits
        if not layout.is_sparse:
            entries = vector_entries(session.master, placement.boards)
            most = min(messages.MAX_BATCH, entries // layout.width)
            if padding := -len(digits) % layout.width:
                digits = np.pad(digits, ((0, padding), (0, 0)))
        self._jobs = [
            (band, slice(first, first + most), digits[at : at + layout.width, first : first + most])
            for first in range(0, digits.shape[1], most)
            for band, at in enumerate(range(0, len(digits), layout.width))
        ]
        self._slices = 1 if layout.is_sparse else slices.slice_count(layout.width)
        self._parts: dict[int, _Part] = {}  # Of the jobs that are over.

    def results(self, show: bool) -> Iterator[Result]:
        """Run the product's jobs, and yield any interim results and then the final one.

        `show` allows a progress bar.
        """
        with progress("Multiplying", len(self._jobs), show and self._options.steps == 1) as advance:
            begun = self._run_pipeline(advance) if self._can_overlap() else {}
            for number in self._unfinished():
                decoder = begun.pop(number, None) or self._decoder(number)
                self._parts[number] = yield from self._run_job(number, decoder)
                advance(1)
                if number + 1 < len(self._jobs) and self._work_until_result(number + 1) <= 0:
                    yield self._result(None, number + 1)
        yield self._result(None, len(self._jobs))

    def _unfinished(self) -> list[int]:
        return [number for number in range(len(self._jobs)) if number not in self._parts]

    def _can_overlap(self) -> bool:
        """Say whether the jobs should run side by side, and not one after another.

        A pipeline gives each board its own copy of the vectors, which would waste a link that can
        broadcast. It deals only in whole dense rows, and has no interim results. And in a long job,
        work stealing shares out a slow board's rows more finely than a pipeline does.
        """
        options, master, layout = self._options, self._session.master, self._placement.layout
        is_plain = options.order == "rows" and options.steps == 1 and not layout.is_sparse
        if len(self._jobs) == 1 or master.link.broadcasts or not is_plain:
            return False
        speed = sum(own.info.speed for own in self._placement.boards)
        seconds = layout.bands[0].plan.source_rows * self._jobs[0][2].size / speed
        return not layout.code.steals or seconds < ROUND_TRIPS_TO_STEAL * master.round_trip

    def _run_pipeline(self, advance: Callable[[int], None]) -> dict[int, Decoder]:
        """Run the jobs side by side. Return the decoders of those that began, and are not over.

        Those were cut short by the deadline, or lost the rows of a board that got one wrong.
        """
        begun: dict[int, Decoder] = {}
        while self._now() < self._timing.stop_at:
            pipeline = Pipeline(
                self._session.master, self._jobs_by_band(), self._prepare, self._job_options()
            )
            with closing(self._events(pipeline)) as events:
                for event in events:
                    assert isinstance(event, Finished)
                    number = event.index
                    evidence, solved = self._decode_checked(number, event.decoder.evidence())
                    if solved[1].all():
                        self._parts[number] = self._estimate(number, evidence, solved)
                        advance(1)
                    else:
                        begun[number] = self._decoder(number, evidence)
            if not pipeline.unexpected_shuffle_ids:
                return begun | {index: job.decoder for index, job in pipeline.open_jobs.items()}
            self._repairer.adopt_shuffle_ids(pipeline.unexpected_shuffle_ids)
            begun.clear()
        return begun

    def _jobs_by_band(self) -> list[tuple[list[BoardState], list[int]]]:
        """Return each band's boards, and the numbers of its unfinished jobs."""
        bands: list[tuple[list[BoardState], list[int]]] = [
            ([self._placement.assignments[slot].board for slot in band.shares], [])
            for band in self._placement.layout.bands
        ]
        for number in self._unfinished():
            bands[self._jobs[number][0]][1].append(number)
        return bands

    def _prepare(self, number: int) -> tuple[Decoder, DenseFeed]:
        band, _, vectors = self._jobs[number]
        feed = DenseFeed(self._session.master, self._assignments(band), vectors)
        return self._decoder(number), feed

    def _work_until_result(self, jobs_done: float) -> float:
        """Return how many jobs' worth of work is left until the next interim result is due."""
        return (self._timing.results + 1) / self._options.steps * len(self._jobs) - jobs_done - 1e-9

    def _run_job(self, number: int, decoder: Decoder) -> Generator[Result, None, _Part]:
        """Run and decode a job, and again if a board's rows are wrong or from another shuffle."""
        while True:
            if self._now() < self._timing.stop_at:
                job = self._make_job(number, decoder)
                yield from self._watch(number, job)
                if job.unexpected_shuffle_ids:
                    self._repairer.adopt_shuffle_ids(job.unexpected_shuffle_ids)
                    decoder = self._decoder(number)
                    continue
            evidence, solved = self._decode_checked(number, decoder.evidence())
            if solved[1].all() or not decoder.complete() or self._now() >= self._timing.stop_at:
                return self._estimate(number, evidence, solved)
            decoder = self._decoder(number, evidence)

    def _snapshot_at(self, number: int) -> float:
        """Return the fraction of job `number` after which the next interim result is due."""
        is_wanted = self._timing.results + 1 < self._options.steps
        return self._work_until_result(number) if is_wanted else math.inf

    def _watch(self, number: int, job: Job) -> Iterator[Result]:
        """Run a job, and yield its estimates."""
        with closing(self._events(job)) as events:
            for event in events:
                assert isinstance(event, Snapshot)
                self._timing.ended_at = self._now()
                yield self._result(event.evidence, number + event.progress)
                self._session.backend.call(partial(job.request_snapshot, self._snapshot_at(number)))

    def _events(self, task: Job | Pipeline) -> Generator[object, None, None]:
        """Run and time a task. Pass its arrivals to the caller's callback, and yield the rest."""
        timing, on_rows = self._timing, self._options.on_rows
        try:
            with closing(self._session.watch(task)) as events:
                for event in events:
                    if timing.began_at is None:
                        timing.began_at = task.started_at
                    if not isinstance(event, Arrival):
                        yield event
                    elif on_rows is not None:
                        on_rows(replace(event, time=task.started_at - timing.began_at + event.time))
        finally:
            if timing.began_at is None:
                timing.began_at = task.started_at
            timing.ended_at = task.ended_at

    def _decoder(self, number: int, evidence: Evidence | None = None) -> Decoder:
        band, _, vectors = self._jobs[number]
        decoder = Decoder(self._placement.layout.bands[band].plan, vectors.shape[1], self._slices)
        if evidence is not None:
            decoder.add_evidence(evidence)
        return decoder

    def _make_job(self, number: int, decoder: Decoder) -> Job:
        master, (band, _, vectors) = self._session.master, self._jobs[number]
        kind = SparseFeed if self._placement.layout.is_sparse else DenseFeed
        options = replace(self._job_options(), snapshot_at=self._snapshot_at(number))
        return Job(master, decoder, kind(master, self._assignments(band), vectors), options)

    def _assignments(self, band: int) -> list[BandAssignment]:
        layout, assignments = self._placement.layout, []
        for slot, share in layout.bands[band].shares.items():
            own = self._placement.assignments[slot]
            assignments.append(
                BandAssignment(
                    own.board,
                    slot,
                    share,
                    own.handle.shard,
                    own.shuffle_id,
                    is_whole_shard=len(share.rows) == own.shard.narrow_rows + own.shard.wide_rows,
                    is_streamed=own.shard.window > 0,
                )
            )
        return assignments

    def _job_options(self) -> JobOptions:
        return JobOptions(
            order=ORDERS[self._options.order],
            slices=self._slices,
            stop_at=self._timing.stop_at,
            tells_arrivals=self._options.on_rows is not None,
            patience=self._repairer.patience if self._options.deadline is None else math.inf,
        )

    def _decode_checked(
        self, number: int, evidence: Evidence
    ) -> tuple[Evidence, tuple[Ints, Mask]]:
        """Decode and check a job, leaving out all rows of any board that got one wrong."""
        band, _, vectors = self._jobs[number]
        laid, plan = self._placement.layout.bands[band], evidence.plan
        values, exact = evidence.solve()
        if exact.all() and laid.checker.passes(values, vectors):
            return evidence, (values, exact)
        slots = laid.sum_checker.wrong_slots(evidence, vectors, self._slices)
        if not slots:
            if exact.all():
                raise Error("Right results were decoded wrongly. Please report this.")
            return evidence, (values, exact)
        self._session.distrust(self._placement.assignments[slot].board for slot in slots)
        kept = ~np.isin(plan.holders, slots)
        evidence = self._decoder(number, evidence.of_rows(kept)).evidence()
        return evidence, evidence.solve()

    def _estimate(self, number: int, evidence: Evidence, solved: tuple[Ints, Mask]) -> _Part:
        """Fill in the values of a job that are not exact."""
        band, _, vectors = self._jobs[number]
        moments_for = partial(self._placement.layout.bands[band].prior.moments, vectors)
        return estimate(evidence, *solved, moments_for, self._slices, self._options.decoder)

    def _result(self, running: Evidence | None, jobs_done: float) -> Result:
        """Build a `Result` from the finished jobs, the `running` one, and estimates of the rest."""
        layout, digits = self._placement.layout, self._digits
        shape = layout.bands[0].plan.source_rows, digits.shape[1]
        values, guesses, stderr = np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape)
        for number, (_, batch, _) in enumerate(self._jobs):
            if number in self._parts:
                own, exact, errors = self._parts[number]
            else:
                evidence, running = running or self._decoder(number).evidence(), None
                own, exact, errors = self._estimate(number, *self._decode_checked(number, evidence))
            values[:, batch] += own
            guesses[:, batch] += ~exact[:, None]
            # The pieces of a value may err alike, so their errors are added, not their squares.
            stderr[:, batch] += errors

        def join(pieces: Array, offset: int) -> Array:
            if layout.limb_offset is not None:
                pieces = limbs.join_matrix(pieces) + offset * digits.sum(axis=0)
            joined = limbs.join_vectors(pieces, self._operand.integers.shape[1], self._limit)
            return self._placement.quantized.merge(joined)

        y, bound, unit = self._operand.restore(join(values, layout.limb_offset or 0))
        if guesses.any():
            fields = y, join(guesses, 0) == 0, join(stderr, 0) * unit, bound
        else:
            fields = y, np.ones(y.shape, bool), np.zeros(y.shape), bound
        y, exact, stderr, bound = (field.reshape(self._shape) for field in fields)
        steps = int(jobs_done / len(self._jobs) * self._options.steps + 1e-6)
        self._timing.results = max(self._timing.results + 1, steps)
        air_bytes = self._session.backend.air_use()[1] - self._timing.air_bytes_before
        return Result(y, exact, stderr, bound, self._timing.elapsed, air_bytes)
