"""A long iteration: its progress bar, and a clean stop on Ctrl-C."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dotswarm._common.errors import UnfinishedWarning
from dotswarm._common.progress import progress
from dotswarm._common.wording import counted


@dataclass
class Run:
    most: int
    advance: Callable[[int], None]
    steps: int = 0
    stop: str = "converged"  # Or "max_iter", or "interrupted".

    def __iter__(self) -> Iterator[int]:
        """Count the steps. Leaving the loop early means that it has converged."""
        for step in range(self.most):
            self.steps += 1
            yield step
            self.advance(1)
        self.stop = "max_iter"


@contextmanager
def running(label: str, most: int, show: bool, loops: int = 1) -> Iterator[Run]:
    """Ctrl-C ends the block, with a warning. The caller goes on with what it has."""
    with progress(label, most * loops, show) as advance:
        run = Run(most, advance)
        try:
            yield run
        except KeyboardInterrupt:
            run.stop = "interrupted"
    if run.stop != "converged":
        cause = "was interrupted in" if run.stop == "interrupted" else "did not converge in"
        remedy = "Raise max_iter for a better one." * (run.stop == "max_iter")
        text = f"{label} {cause} {counted(run.steps, 'step')}; this is its result so far. {remedy}"
        warnings.warn(UnfinishedWarning(text.strip()), stacklevel=4)
