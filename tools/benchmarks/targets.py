"""Holds figures to their targets."""

import sys


class Targets:
    def __init__(self) -> None:
        self._missed = 0

    def at_most(self, figure: float, target: float) -> str:
        """Return the words to print after a figure."""
        met = figure <= target
        self._missed += not met
        return f"(target {target:,g}{'' if met else ': MISSED'})"

    def between(self, figure: float, low: float, high: float) -> str:
        met = low <= figure <= high
        self._missed += not met
        return f"(target {low:,g} to {high:,g}{'' if met else ': MISSED'})"

    def exit(self) -> None:
        print()
        sys.exit(1 if self._missed else 0)
