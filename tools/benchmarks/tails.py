"""The tail of a product's time on lossy Wi-Fi. An argument sets the number of fleets."""

import sys

import numpy as np

import dotswarm
from dotswarm._numeric.arrays import Floats
from rig.emulator import (
    emulator_of,
    rest,
)

from .targets import Targets

BOARDS, ROWS, COLUMNS, LOSS = 8, 960, 128, 0.02
CODES = "uncoded", "replication", "auto"
_PRODUCTS = 50  # On each fleet, at rest and then back to back.
_REST = 0.2  # Longer than any frame is late.


def times(code: str, seed: int) -> tuple[Floats, int]:
    """Return the seconds of products at rest and back to back, and a product's air bytes."""
    rng = np.random.default_rng(seed)
    speeds = ",".join(map(str, 1 / (1 + rng.exponential(size=BOARDS))))
    X, found = rng.integers(-128, 128, (ROWS, COLUMNS)), []
    url = f"emulator://?key=on&boards={BOARDS}&link=wifi&loss={LOSS}&speeds={speeds}&seed={seed}&flash=0"
    with dotswarm.connect(url) as fleet:
        A = fleet.load(X, code, repair=False)
        backend = emulator_of(fleet)
        before = backend.air_use()[1]
        for pause in [_REST] * _PRODUCTS + [0] * _PRODUCTS:
            rest(fleet, pause)
            result = A.compute(w := rng.integers(-128, 128, COLUMNS))
            if not np.array_equal(result.y, X @ w):
                raise AssertionError("the answer differs from NumPy's")
            found.append(result.elapsed)
        return np.reshape(found, (2, -1)), (backend.air_use()[1] - before) // len(found)


def main(fleets: int = 200) -> None:
    """Check the default code's 99th percentile against those of uncoded and of replication."""
    print(f"Emulated ms: {BOARDS} boards, {ROWS}x{COLUMNS}, link=wifi, loss={LOSS},")
    print(f"speeds 1/(1+Exp(1)), {_PRODUCTS} products of each kind on each of {fleets} fleets")
    print(f"{'':12}{'at rest':>16}{'back to back':>16}\n{'':12}{'  median     p99' * 2}  air bytes")
    tails, targets = {}, Targets()
    for code in CODES:
        seconds, air = zip(*(times(code, seed) for seed in range(fleets)), strict=True)
        figures = np.percentile(1000 * np.hstack(seconds), [50, 99], axis=1)
        tails[code] = figures[1]
        print(f"{code:<12}{''.join(f'{x:8.1f}' for x in figures.T.flat)}{np.mean(air):11,.0f}")
    for rival, target in (("uncoded", 0.5), ("replication", 1)):
        for kind, ratio in zip(
            ("at rest", "back to back"), tails["auto"] / tails[rival], strict=True
        ):
            print(f"p99 of auto over {rival}, {kind}: {ratio:.2f} {targets.at_most(ratio, target)}")
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
