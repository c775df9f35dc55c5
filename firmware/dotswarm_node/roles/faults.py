"""The faults role: slows or delays the board, or leaves rows unfinished, by a seed that repeats.

A request holds until the next one, or until another run claims the board. A simulated
board can also have a table of delays in its settings, which holds wherever a request gives none.
"""

from dotswarm_protocol import faults, frames, messages
from dotswarm_protocol.faults import ONE, draw

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from ..interfaces import Handler
    from ..node import Node

_MACHINE_CODE_GAIN = 3  # Over viper, as counted on RV32.


class Faults:
    """Serves STRAGGLE and DELAY. The products and slices roles must be listed before it."""

    name = "faults"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._products: Any = node.role("products")
        node.role("slices").slice_filter = self._slice_filter
        self.handlers: dict[int, Handler] = {
            faults.STRAGGLE: self._straggle,
            faults.DELAY: self._delay,
        }
        self.reset()

    def reset(self) -> None:
        """Stop straggling."""
        self._request = self._job = self._since = -1
        self._chance = self._speed = self._unfinished = self._jobs = self._late_by = 0
        self._is_straggling = False
        self._seed: int = self._node.config.get("delay_seed", 0)
        self._usual_delays: Sequence[int] = self._node.config.get("delays", ())
        self._delays = self._usual_delays  # In the jobs in which it straggles.
        self._products.gate = self._gate if self._delays else None

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _straggle(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, request, seed, chance, speed, unfinished = fields
        if frames.is_newer(request, self._request):
            self.reset()
            self._request, self._seed, self._chance = request, seed, chance
            self._speed, self._unfinished = speed, unfinished
            if chance:
                self._products.gate = self._gate
        return True

    def _delay(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, request = fields
        if len(tail) != 4 * faults.DELAY_POINTS:
            raise RefusalError(messages.MALFORMED, 0)
        if request == self._request:
            self._delays = messages.unpack_words(tail)
        return True

    def _straggles(self) -> bool:
        """Say whether the board straggles in this job: one seeded draw for each job."""
        if self._job != self._products.job:
            self._job, self._jobs, self._since = self._products.job, self._jobs + 1, -1
            self._is_straggling = draw(self._seed, self._jobs) < self._chance
            table = self._delays if self._is_straggling else self._usual_delays
            self._late_by = (
                faults.delay_for(table, draw(self._seed + 3, self._jobs)) if table else 0
            )
        return self._is_straggling

    def _gate(self, work: int, in_viper: bool) -> bool:
        """Say whether `work` multiply-accumulates may be done yet, by the delay and the speed."""
        speed = self._speed if self._straggles() else ONE
        if not speed:
            return False
        if speed >= ONE and not self._late_by:
            return True
        if in_viper and self._node.kernels.NAME in ("machine", "numpy"):
            work *= _MACHINE_CODE_GAIN  # The board's speed is that of its dense kernel.
        now = self._node.platform.micros()
        self._since = now if self._since < 0 else self._since
        delay = self._late_by + work * 1000 * (ONE - speed) // (speed * self._node.speed)
        wait = min(delay, faults.LONGEST_WAIT_US) - (now - self._since & frames.ID_MASK)
        if wait > 0:
            self._node.wake_in = wait
        else:
            self._since, self._late_by = -1, 0
        return wait <= 0

    def _slice_filter(self) -> "Callable[[int, int], int] | None":
        return self._finished if self._unfinished and self._straggles() else None

    def _finished(self, row: int, count: int) -> int:
        """Return a bit for each of a row's `count` slices that the board finishes.

        As in Coded Edge Computing, an unfinished row lacks from one to all of its slices.
        """
        seed = draw(self._seed + 1, self._jobs) << 15 | draw(self._seed + 2, self._jobs)
        left = list(range(count))
        if draw(seed, 16 * row) < self._unfinished:
            for n in range(1 + draw(seed, 16 * row + 1) % count):
                left.pop(draw(seed, 16 * row + 2 + n) % len(left))
        return sum(1 << number for number in left)
