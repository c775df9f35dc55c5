"""What a board's work costs in the emulator: instructions on an ESP32-C3, for each item of work.

`costs.json` has the table. `python tools/calibrate.py` fits it to counts on rv32://. An item such
as "sparse: entry" is work inside those kernels, and "link: ..." is work in the link's code. The
others are the node's and the roles' own.
"""

import json
from collections import Counter
from pathlib import Path

CLOCK_HERTZ = 160e6
CYCLES_PER_INSTRUCTION = 2.0
TABLE_FILE = Path(__file__).with_name("costs.json")

# The items that are the arithmetic itself. Only they take longer on a slow board, and on an ideal
# link nothing else takes time.
ENTRY, BATCHED_ENTRY = "multiply: entry", "multiply: entry in a batch"
SPARSE_ENTRY, GRADIENT_ENTRY, WEIGHT = "sparse: entry", "gradients: entry", "training: weight"
NETWORK_INSTRUCTION = "network: estimated instruction"  # By `Operation.instructions`.
_ARITHMETIC = ENTRY, BATCHED_ENTRY, SPARSE_ENTRY, GRADIENT_ENTRY, WEIGHT, NETWORK_INSTRUCTION

INSTRUCTIONS: dict[str, float] = json.loads(TABLE_FILE.read_bytes())


def seconds_of(item: str) -> float:
    """Return the time of one unit of an item. An item that is not in the table takes none."""
    return INSTRUCTIONS.get(item, 0) * CYCLES_PER_INSTRUCTION / CLOCK_HERTZ


class WorkLog:
    """Counts one virtual board's work by item, and adds up the time of its current turn."""

    def __init__(self) -> None:
        self.units = Counter[str]()
        self.seconds = 0.0  # Of the current turn of its main loop, at full speed.
        self.arithmetic_seconds = 0.0  # The part of them that takes longer on a slow board.
        self.is_busy = False  # Whether the turn has done anything, even if that took no time.
        self._prices = {item: seconds_of(item) for item in _ARITHMETIC}

    def time_all_work(self) -> None:
        """Let every item take time from now on. At first, only the arithmetic does."""
        self._prices = {item: seconds_of(item) for item in INSTRUCTIONS}

    def start_turn(self) -> None:
        """Start the time from zero."""
        self.seconds = self.arithmetic_seconds = 0.0
        self.is_busy = False

    def turn_seconds(self, speed: float) -> float:
        """Return the time of the turn on a board that does its arithmetic at this speed."""
        return self.seconds + self.arithmetic_seconds * (1 / speed - 1)

    def charge(self, item: str, units: int = 1) -> None:
        """Count some units of an item."""
        self.units[item] += units
        seconds = self._prices.get(item, 0) * units
        self.seconds += seconds
        if item in _ARITHMETIC:
            self.arithmetic_seconds += seconds
        self.is_busy = True

    def wait(self, seconds: float) -> None:
        """Count time in which the board runs no instructions, as when it waits for its flash."""
        self.seconds += seconds
        self.is_busy = True
