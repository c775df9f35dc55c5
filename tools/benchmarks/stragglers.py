"""Time to the exact answer over the ideal time, which is the work over the sum of live speeds."""

import math
import sys

import numpy as np

import dotswarm
from dotswarm._numeric.arrays import Floats
from dotswarm._simulation.emulator import costs

from .targets import Targets

BOARDS, ROWS, COLUMNS = 8, 3840, 64


def ratio(code: str, speeds: Floats, dead: int | None, seed: int, ram: int = 65536) -> float:
    """Return one product's time over the ideal time, or infinity if it gives no answer."""
    rng = np.random.default_rng(seed)
    X, w = rng.integers(-128, 128, (ROWS, COLUMNS)), rng.integers(-128, 128, COLUMNS)
    url = f"emulator://?boards={BOARDS}&link=ideal&ram={ram}&speeds={','.join(map(str, speeds))}"
    with dotswarm.connect(url if dead is None else f"{url}&dead={dead}", timeout=1) as fleet:
        A = fleet.load(X, code, repair=False)
        uploaded = fleet.traffic.shard_bytes_sent
        try:
            result = A.compute(w)
        except dotswarm.BoardError:
            return math.inf
        if not np.array_equal(result.y, X @ w) or fleet.traffic.shard_bytes_sent != uploaded:
            raise AssertionError("a wrong answer, or an upload after the load")
    live = speeds.sum() - (0 if dead is None else speeds[dead])
    return float(result.elapsed / (X.size * costs.seconds_of(costs.ENTRY) / live))


def bound(speeds: Floats, dead: int | None) -> float:
    """Return the ratio of a perfect code, with which any ROWS of the stored rows would do."""
    live, held = np.sort(speeds if dead is None else np.delete(speeds, dead)), 1.5 * ROWS / BOARDS
    # The answer comes when the slowest `n` have done what the others' stores leave over.
    times = [(ROWS - (len(live) - n) * held) / live[:n].sum() for n in range(1, len(live) + 1)]
    return float(max(times) * live.sum() / ROWS)


def main(count: int = 1000) -> None:
    """Check the layered code's mean ratio over `count` draws of speeds.

    With under 1,000 draws, the target moves by as much as their bound differs from its usual mean.
    """
    rng, targets = np.random.default_rng(0), Targets()
    draws = 1 / (1 + rng.exponential(size=(count, BOARDS)))
    victims = rng.integers(BOARDS, size=count).tolist()
    print(f"Emulated time over the ideal: {BOARDS} boards, {ROWS}x{COLUMNS}, link=ideal,")
    print(f"speeds 1/(1+Exp(1)), mean of {count} draws\n           uncoded    bound  layered")
    cases = ("all alive", [None] * count, 1.05, 1.017), ("one dead", victims, 1.11, 1.069)
    for label, dead, target, usual_bound in cases:
        uncoded, layered = (
            float(np.mean([ratio(code, draws[n], dead[n], n) for n in range(count)]))
            for code in ("uncoded", "layered")
        )
        least = float(np.mean(list(map(bound, draws, dead))))
        rival = "never" if math.isinf(uncoded) else f"{uncoded:.3f}"
        verdict = targets.at_most(
            layered, round(target + (least - usual_bound) * (count < 1000), 3)
        )
        print(f"{label:<10} {rival:>7}  {least:>7.3f}  {layered:>7.3f}  {verdict}", flush=True)
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
