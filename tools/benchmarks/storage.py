"""What flash and a slow collector cost a board on rv32://: `python -m benchmarks.storage [LOADS]`.

Times are virtual. Reads are those that littlefs makes of the board's block device.
"""

import sys
from typing import NamedTuple

import numpy as np

import dotswarm
from dotswarm._simulation.rv32.flash import Flash
from rig.emulator import emulator_of
from rig.rv32 import flashes_of, require_rv32

from .targets import Targets

MOST_BOOT_READS = 45_203 // 4  # A quarter of what release 0.1.0 took.
_SHAPE = 32, 64


class Load(NamedTuple):
    """The cost of one load."""

    seconds: float
    reads: int

    def __str__(self) -> str:
        return f"{1000 * self.seconds:,.0f} ms, {self.reads:,} reads"


def load_many(fleet: dotswarm.Fleet, count: int) -> list[Load]:
    """Load so many different matrices of 2 kB on a fleet's one board, and free each again."""
    rng, emulator, flash = np.random.default_rng(0), emulator_of(fleet), flashes_of(fleet)[0]
    loads = []
    for _ in range(count):
        start, reads = emulator.now(), flash.reads
        fleet.load(rng.integers(-128, 128, _SHAPE), "uncoded").close()
        loads.append(Load(emulator.now() - start, flash.reads - reads))
    return loads


def reads_of_restart(fleet: dotswarm.Fleet) -> int:
    """Restart a fleet's first board, and return the reads that its boot took."""
    flash: Flash = flashes_of(fleet)[0]
    before = flash.reads
    fleet.faults.restart(0)
    return flash.reads - before


def first_load_seconds(link: str, gc_pause: float) -> float:
    """Return the time from the start of `connect` to the end of a first load."""
    with dotswarm.connect(f"rv32://?boards=1&link={link}&gc_pause={gc_pause}") as fleet:
        load_many(fleet, 1)
        return emulator_of(fleet).now()


def main(count: int) -> None:
    """Print the figures beside their targets, and exit with a failure if one is missed."""
    require_rv32()
    targets = Targets()
    with dotswarm.connect("rv32://?boards=1") as fleet:
        new = flashes_of(fleet)[0].reads
        loads = load_many(fleet, max(count, 48))
        fleet.rest(3)
        full = reads_of_restart(fleet)
    print(f"Reads of a boot, with no shard: {new:,} {targets.at_most(new, MOST_BOOT_READS)}")
    print(f"With 48 shards: {full:,} {targets.at_most(full, MOST_BOOT_READS)}")
    print(f"Loads of 2 kB. 1st: {loads[0]}; 2nd: {loads[1]}; 40th: {loads[39]}")
    # The first also finds the free blocks, so the second is the harder one to match.
    for name, earlier in (("1st", loads[0]), ("2nd", loads[1])):
        ratio = loads[39].seconds / earlier.seconds
        print(f"The 40th over the {name}: {ratio:.2f} {targets.at_most(ratio, 1.5)}")
    ranked = sorted(loads)
    print(f"Of {len(loads)}, the median: {ranked[len(ranked) // 2]}; the slowest: {ranked[-1]}")
    for link in ("wifi", "uart", "espnow"):
        seconds = first_load_seconds(link, gc_pause=0.5)
        verdict = targets.at_most(seconds, 2)
        print(f"Connecting and loading on {link}, with pauses of 500 ms: {seconds:.2f} s {verdict}")
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)
