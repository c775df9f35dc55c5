"""Time to the exact answer over the ideal time, which is the work over the sum of live speeds."""

import math
import sys

import numpy as np

import dotswarm
from dotswarm._numeric.arrays import Floats
from dotswarm._simulation.emulator import costs
from rig.emulator import set_speeds

from .targets import Targets

BOARDS, ROWS, COLUMNS = 8, 3840, 64
CODES = "uncoded", "balanced", "replication", "layered"
CASES = "constant speeds", "changing speeds", "one dead"


def draw(count: int) -> list[tuple[Floats, Floats, int]]:
    """Return draws of the speeds at the load, the speeds that they change to, and a dead board."""
    rng = np.random.default_rng(0)
    speeds = 1 / (1 + rng.exponential(size=(count, BOARDS)))
    victims = rng.integers(BOARDS, size=count).tolist()
    return list(zip(speeds, np.roll(speeds, 1, axis=0), victims, strict=True))


def ratios(code: str, speeds: Floats, later: Floats, dead: int, ram: int = 65536) -> list[float]:
    """Return a product's time over the ideal in each of CASES, or infinity for no answer."""
    rng, found = np.random.default_rng(dead), []
    X, w = rng.integers(-128, 128, (ROWS, COLUMNS)), rng.integers(-128, 128, COLUMNS)
    with dotswarm.connect(f"emulator://?boards={BOARDS}&link=ideal&ram={ram}", timeout=1) as fleet:
        set_speeds(fleet, speeds)
        A = fleet.load(X, code, repair=False)
        uploaded = fleet.traffic.shard_bytes_sent
        for now, is_dead in ((speeds, False), (later, False), (speeds, True)):
            fleet.rest(1)
            set_speeds(fleet, now)
            if is_dead:
                fleet.faults.kill(dead)
            try:
                result = A.compute(w)
            except dotswarm.BoardError:
                found.append(math.inf)
                continue
            if not np.array_equal(result.y, X @ w) or fleet.traffic.shard_bytes_sent != uploaded:
                raise AssertionError("a wrong answer, or an upload after the load")
            live = now.sum() - is_dead * now[dead]
            found.append(float(result.elapsed / (X.size * costs.seconds_of(costs.ENTRY) / live)))
    return found


def bound(speeds: Floats, dead: int | None) -> float:
    """Return the ratio of a perfect code, with which any ROWS of the stored rows would do."""
    live, held = np.sort(speeds if dead is None else np.delete(speeds, dead)), 1.5 * ROWS / BOARDS
    # The answer comes when the slowest `n` have done what the others' stores leave over.
    times = [(ROWS - (len(live) - n) * held) / live[:n].sum() for n in range(1, len(live) + 1)]
    return float(max(times) * live.sum() / ROWS)


def main(count: int = 200) -> None:
    """Check the layered code's mean ratio over `count` draws of speeds.

    With under 1,000 draws, the target moves by as much as their bound differs from its usual mean.
    """
    draws, targets = draw(count), Targets()
    means = {code: np.mean([ratios(code, *one) for one in draws], axis=0) for code in CODES}
    bounds = [
        [bound(now, None), bound(later, None), bound(now, dead)] for now, later, dead in draws
    ]
    print(
        f"Emulated time over the ideal: {BOARDS} boards, {ROWS}x{COLUMNS}, link=ideal, no repair,"
    )
    print(f"speeds 1/(1+Exp(1)), mean of {count} draws")
    print(f"{'':16}{'bound':>7}", *(f"{code:>12}" for code in CODES))
    limits = (1.05, 1.017), (1.05, 1.017), (1.11, 1.069)  # Each target, and the usual bound.
    for index, (least, (target, usual)) in enumerate(zip(np.mean(bounds, 0), limits, strict=True)):
        target = round(target + (least - usual) * (count < 1000), 3)
        print(
            f"{CASES[index]:<16}{least:>7.3f}",
            *(f"{means[code][index]:>12.3f}" for code in CODES),
            targets.at_most(means["layered"][index], target),
        )
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
