"""What ten times the rows, or ten times the boards, cost the host.

The time is the processor's, less what the emulated boards and their channel take.
"""

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

import dotswarm
from dotswarm._simulation.emulator.backend import Emulator
from dotswarm._simulation.emulator.clock import Clock

from .targets import Targets

_COLUMNS, _PRODUCTS, _TRIES = 32, 5, 3
# Boards and rows. A larger fleet gets a larger matrix, so that each board has as much to do.
_CASES = {"rows": ((8, 9600), (8, 96000)), "boards": ((100, 9600), (1000, 96000))}


class _Stopwatch:
    """Counts processor time only while the host's code runs, and not the emulator's."""

    def __init__(self) -> None:
        self.seconds, self._sign, self._since = 0.0, 1, time.process_time()

    def switch(self, sign: int) -> int:
        """Start counting (1) or stop (0); return the previous state."""
        now, old = time.process_time(), self._sign
        self.seconds += (now - self._since) * old
        self._sign, self._since = sign, now
        return old

    def during(self, method: Callable[..., None], sign: int) -> Callable[..., None]:
        """Wrap a method so that its time is counted (1) or left out (0)."""

        def timed(*arguments: Any) -> None:
            old = self.switch(sign)
            method(*arguments)
            self.switch(old)

        return timed


def measure(boards: int, rows: int, tracing: bool) -> list[float]:
    """Return the seconds of a load and of a product, or the peak bytes of both."""
    rng, watch = np.random.default_rng(0), _Stopwatch()
    X = rng.integers(-128, 128, (rows, _COLUMNS))
    speeds = ",".join(map(str, 1 / (1 + rng.exponential(size=boards))))
    ram = 4 * X.size // boards
    url = f"emulator://?key=on&boards={boards}&ram={ram}&flash=0&speeds={speeds}&dead=5"
    with (
        patch.object(Clock, "step", watch.during(Clock.step, 0)),
        patch.object(Emulator, "_transmit", watch.during(Emulator._transmit, 0)),
        patch.object(Emulator, "_to_host", watch.during(Emulator._to_host, 1)),
        dotswarm.connect(url) as fleet,
    ):
        gc.collect()
        gc.freeze()  # Or the collector would walk the emulated boards on the host's time.
        if tracing:
            tracemalloc.start()
        watch.switch(1)
        marks, A = [watch.seconds], fleet.load(X, repair=False)
        watch.switch(1)
        marks.append(watch.seconds)
        vectors = rng.integers(-128, 128, (1 if tracing else _PRODUCTS, _COLUMNS))
        products = [A @ w for w in vectors]
        watch.switch(1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        gc.unfreeze()
    if not np.array_equal(products, vectors @ X.T):
        raise AssertionError("the answer differs from NumPy's")
    return [peak] if tracing else [marks[1] - marks[0], (watch.seconds - marks[1]) / _PRODUCTS]


def main() -> None:
    """Check that ten times the size costs at most twelve times the time and memory."""
    targets = Targets()
    print("The host's cost on link=wifi, with unequal speeds and one board dead")
    for name, cases in _CASES.items():
        tries = [[measure(*case, False) for case in cases] for _ in range(_TRIES)]
        peaks = [measure(*case, True) for case in cases]
        small, large = np.hstack([1000 * np.min(tries, axis=0), np.divide(peaks, 1e6)])
        print(f"Ten times the {name}, from {cases[0][0]} boards and {cases[0][1]:,} rows")
        for label, a, b in zip(("load, ms", "product, ms", "peak, MB"), small, large, strict=True):
            print(f"  {label:<12}{a:8.1f}{b:9.1f}{b / a:6.1f} times {targets.at_most(b / a, 12)}")
    targets.exit()


if __name__ == "__main__":
    main()
