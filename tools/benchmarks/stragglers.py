"""Time to the exact answer over the ideal time, which is the work over the sum of live speeds."""

import math

import numpy as np

import dotswarm
from dotswarm.emulator.kernels import PRODUCT_TIME
from dotswarm.numeric.arrays import Floats

from .targets import Targets

BOARDS, ROWS, COLUMNS, DRAWS = 8, 3840, 64, 100


def ratio(code: str, speeds: Floats, dead: int | None, seed: int, ram: int = 65536) -> float:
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
    return float(result.elapsed / (X.size * PRODUCT_TIME / live))


def main() -> None:
    rng, targets = np.random.default_rng(0), Targets()
    draws = 1 / (1 + rng.exponential(size=(DRAWS, BOARDS)))
    victims = rng.integers(BOARDS, size=DRAWS).tolist()
    print(f"Emulated time over the ideal: {BOARDS} boards, {ROWS}x{COLUMNS}, link=ideal,")
    print(f"speeds 1/(1+Exp(1)), mean of {DRAWS} draws\n           uncoded  layered")
    for label, dead, target in (("all alive", [None] * DRAWS, 1.12), ("one dead", victims, 1.18)):
        uncoded, layered = (
            float(np.mean([ratio(code, draws[n], dead[n], n) for n in range(DRAWS)]))
            for code in ("uncoded", "layered")
        )
        rival = "never" if math.isinf(uncoded) else f"{uncoded:.3f}"
        print(f"{label:<10} {rival:>7}  {layered:>7.3f}  {targets.at_most(layered, target)}")
    targets.exit()


if __name__ == "__main__":
    main()
