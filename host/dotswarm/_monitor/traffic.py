"""Counts the jobs, bytes and losses in other programs' frames, for `dotswarm watch`."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from dotswarm._core.tasks import Listener
from dotswarm_protocol import frames, messages, offers

from .headers import JOB_REQUESTS, JOB_RESULTS, read_header

_RECENT = 100  # How many jobs and probes count towards a board's loss.
_QUIET_SECONDS = 2.0
_GRACE_SECONDS = 0.5  # An answer is not missed before it is so late.


@dataclass
class _Call:
    """A job or a probe for HELLOs, and the addresses that have answered it."""

    at: float
    expected: set[int]
    answered: set[int] = field(default_factory=set)
    last_at: float | None = None


@dataclass(frozen=True)
class Activity:
    """What one board has been seen to do."""

    jobs: int  # The jobs that it has answered.
    sent_bytes: int
    loss: float | None  # The share of recent jobs and probes that got nothing from it.
    silent: bool  # It has missed the last few, and sent nothing for a while.


class TrafficMonitor(Listener):
    """A listener that follows every program's jobs on a broker, without taking part.

    The frames that its own master sends are probes, which show whether idle boards still answer.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self.jobs = self.rounds = self.bytes = 0
        self._now = now
        self._lock = threading.Lock()
        self._busy_at = -math.inf
        self._own_run = 0
        self._last_round = 0, 0  # With its run: every program counts its rounds from the start.
        self._calls: dict[tuple[int, int], _Call] = {}  # By run and job.
        self._probes: deque[_Call] = deque(maxlen=_RECENT)
        self._workers: dict[int, set[int]] = {}  # Who has given results to the latest run.
        self._heard_at: dict[int, float] = {}
        self._jobs_of: dict[int, int] = defaultdict(int)
        self._bytes_of: dict[int, int] = defaultdict(int)

    @property
    def is_quiet(self) -> bool:
        """Whether no other program has used the boards recently."""
        return self._now() - self._busy_at > _QUIET_SECONDS

    def speakers(self) -> set[int]:
        """Return the address of every board that has been heard."""
        with self._lock:
            return set(self._bytes_of)

    def last_job_seconds(self) -> float | None:
        """Return how long the last finished job took, from its first request to its last result."""
        with self._lock:
            calls = list(self._calls.values())[: None if self.is_quiet else -1]
        return next((call.last_at - call.at for call in reversed(calls) if call.last_at), None)

    def activity(self, address: int) -> Activity:
        """Sum up what the board at this address has done, and missed."""
        with self._lock:
            calls = [
                call
                for call in (*self._calls.values(), *self._probes)
                if (address in call.expected or address in call.answered)
                and self._now() - call.at > _GRACE_SECONDS
            ]
            misses = [
                address not in call.answered
                for call in sorted(calls, key=lambda c: -c.at)[:_RECENT]
            ]
            loss = sum(misses) / len(misses) if misses else None
            is_mute = self._now() - self._heard_at.get(address, -math.inf) > _QUIET_SECONDS
            silent = is_mute and misses[:2] == [True, True]
            jobs, sent_bytes = self._jobs_of.get(address, 0), self._bytes_of.get(address, 0)
            return Activity(jobs, sent_bytes, loss, silent)

    def sent(self, frame: bytes) -> None:
        if (header := read_header(frame)) is not None:
            with self._lock:
                self._own_run, everyone = header.run, header.destination == frames.EVERYONE
                self._probes.append(
                    _Call(self._now(), set(self._bytes_of) if everyone else {header.destination})
                )

    def received(self, frame: bytes) -> None:
        if (header := read_header(frame)) is None:
            return
        with self._lock:
            now, source = self._now(), header.source
            self.bytes += len(frame)
            if source:
                self._bytes_of[source] += len(frame)
                self._heard_at[source] = now
            if header.run == self._own_run:
                for probe in list(self._probes)[-8:] if source else ():
                    if now - probe.at < _QUIET_SECONDS / 2:
                        probe.answered.add(source)
            elif header.kind not in (messages.KEEP, messages.HELLO, messages.GOODBYE):
                self._busy_at = now
            if header.kind in JOB_REQUESTS:
                self._request(header.run, header.fields.job, header.destination, now)
            elif header.kind in JOB_RESULTS and (
                call := self._calls.get((header.run, header.fields.job))
            ):
                self._jobs_of[source] += source not in call.answered
                self._workers.get(header.run, set()).add(source)
                call.answered.add(source)
                call.last_at = now
            elif header.kind == offers.POOL:
                self.rounds += (header.run, header.fields.round) != self._last_round
                self._last_round = header.run, header.fields.round

    def _request(self, run: int, job: int, destination: int, now: float) -> None:
        if (run, job) not in self._calls:
            self._workers = {run: self._workers.get(run, set())}
            self._calls[run, job] = _Call(now, set())
            self.jobs += 1
            # The newest are too young to judge, so more are kept than are counted.
            if len(self._calls) > 10 * _RECENT:
                del self._calls[next(iter(self._calls))]
        everyone = destination == frames.EVERYONE
        self._calls[run, job].expected |= (
            self._workers.get(run, set()) if everyone else {destination}
        )
