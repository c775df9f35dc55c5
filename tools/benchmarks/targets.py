"""Holds figures to their targets."""

import sys


class Targets:
    """Counts the targets that a benchmark misses, and turns that into its exit status."""

    def __init__(self) -> None:
        self._missed = 0

    def at_most(self, figure: float, target: float) -> str:
        """Check a figure against an upper limit; return the verdict to print after it."""
        return self._verdict(figure <= target, f"{target:,g}")

    def at_least(self, figure: float, target: float) -> str:
        """Check a figure against a lower limit; return the verdict to print after it."""
        return self._verdict(figure >= target, f"{target:,g} or more")

    def short_of(self, figure: float, target: float, limit: float) -> str:
        """Check a figure that is known to miss its target. It fails only beyond `limit`."""
        sign = 1 if limit > target else -1
        if sign * figure <= sign * target:
            return f"(target {target:,g})"
        is_held = sign * figure <= sign * limit
        self._missed += not is_held
        return f"(target {target:,g}: missed, {'within' if is_held else 'and BEYOND'} {limit:,g})"

    def between(self, figure: float, low: float, high: float) -> str:
        """Check that a figure is within a range; return the verdict to print after it."""
        return self._verdict(low <= figure <= high, f"{low:,g} to {high:,g}")

    def exit(self) -> None:
        """End the program, with status 1 if any target was missed."""
        print()
        sys.exit(1 if self._missed else 0)

    def _verdict(self, met: bool, target: str) -> str:
        self._missed += not met
        return f"(target {target}{'' if met else ': MISSED'})"
