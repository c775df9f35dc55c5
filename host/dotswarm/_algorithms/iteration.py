"""Runs a long iteration with a progress bar, and stops it cleanly on Ctrl-C."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dotswarm._common.callers import outside_level
from dotswarm._common.errors import UnfinishedWarning
from dotswarm._common.progress import progress
from dotswarm._common.wording import counted


@dataclass
class Iteration:
    """An iterable of up to `most` steps, which records how many were taken and why they ended."""

    most: int
    advance: Callable[[int], None]
    steps: int = 0
    stop: str = "converged"  # Or "max_iter", or "interrupted".

    def __iter__(self) -> Iterator[int]:
        """Yield the step numbers. Leaving the loop early counts as convergence."""
        for step in range(self.most):
            self.steps += 1
            yield step
            self.advance(1)
        self.stop = "max_iter"


@contextmanager
def iterating(label: str, most: int, show: bool, loops: int = 1) -> Iterator[Iteration]:
    """Yield an `Iteration` with a progress bar, and warn afterwards if it did not converge.

    The bar covers `loops` loops of up to `most` steps each.

    Ctrl-C ends the block without an exception, so the caller goes on with what it has.
    """
    with progress(label, most * loops, show) as advance:
        iteration = Iteration(most, advance)
        try:
            yield iteration
        except KeyboardInterrupt:
            iteration.stop = "interrupted"
    if iteration.stop != "converged":
        cause = "was interrupted in" if iteration.stop == "interrupted" else "did not converge in"
        text = f"{label} {cause} {counted(iteration.steps, 'step')}; this is its result so far."
        if iteration.stop == "max_iter":
            text += " Raise max_iter for a better one."
        warnings.warn(UnfinishedWarning(text), stacklevel=outside_level())
