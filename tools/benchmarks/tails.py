"""The tail of a product's time on lossy Wi-Fi. An argument sets the number of fleets."""

import sys

import numpy as np

import dotswarm
from dotswarm._numeric.arrays import Floats
from rig.emulator import emulator_of, set_speeds

from .targets import Targets

BOARDS, ROWS, COLUMNS, LOSS = 8, 960, 128, 0.02
RIVALS = "uncoded", "balanced", "replication:mirrored=0", "replication:mirrored=1"
_REDUNDANCY = 1.5  # Of auto. Parity takes two bytes an entry, so this is the memory of two copies.
_PRODUCTS = 50  # On each fleet, at rest and then back to back.
_REST = 0.2  # Longer than any frame is late.


def times(code: str, seed: int) -> tuple[Floats, int, float]:
    """Return the seconds of products at rest and back to back, their air bytes, and the memory."""
    rng = np.random.default_rng(seed)
    X, found = rng.integers(-128, 128, (ROWS, COLUMNS)), []
    url = f"emulator://?key=on&boards={BOARDS}&link=wifi&loss={LOSS}&seed={seed}&flash=0"
    url += "&ram=1000000"
    with dotswarm.connect(url) as fleet:
        set_speeds(fleet, 1 / (1 + rng.exponential(size=BOARDS)))
        A = fleet.load(X, code, redundancy=_REDUNDANCY if code == "auto" else None, repair=False)
        backend = emulator_of(fleet)
        before = backend.air_use()[1]
        for pause in [_REST] * _PRODUCTS + [0] * _PRODUCTS:
            fleet.rest(pause)
            set_speeds(fleet, 1 / (1 + rng.exponential(size=BOARDS)))
            result = A.compute(w := rng.integers(-128, 128, COLUMNS))
            if not np.array_equal(result.y, X @ w):
                raise AssertionError("the answer differs from NumPy's")
            found.append(result.elapsed)
        air = (backend.air_use()[1] - before) // len(found)
        return np.reshape(found, (2, -1)), air, A.stored_bytes / X.size


def main(fleets: int = 100) -> None:
    """Check the default code's 99th percentile against uncoded's, and the best rival's."""
    print(
        f"Emulated ms: {BOARDS} boards, {ROWS}x{COLUMNS}, link=wifi, loss={LOSS}, new speeds from"
    )
    print(f"1/(1+Exp(1)) for each of {_PRODUCTS} products of each kind, on each of {fleets} fleets")
    print(f"{'':24}{'at rest':>16}{'back to back':>16}")
    print(f"{'':24}{'  median     p99' * 2}  air bytes  memory")
    tails, targets = {}, Targets()
    for code in (*RIVALS, "auto"):
        seconds, air, memory = zip(*(times(code, seed) for seed in range(fleets)), strict=True)
        figures = np.percentile(1000 * np.hstack(seconds), [50, 99], axis=1)
        tails[code] = figures[1]
        cells = "".join(f"{x:8.1f}" for x in figures.T.flat)
        print(f"{code:<24}{cells}{np.mean(air):11,.0f}{np.mean(memory):8.2f}")
    plain = max(tails["auto"] / tails["uncoded"])
    print(f"p99 of auto over uncoded's: {plain:.2f} {targets.at_most(plain, 0.5)}")
    # Little over 1% of the mirrors' products are late, so in a small sample their p99 is either
    # half or twice as long, by chance.
    if fleets >= 100:
        rested, hurried = tails["auto"] / np.min([tails[rival] for rival in RIVALS], axis=0)
        print(f"Over the best rival's, at rest: {rested:.2f} {targets.at_most(rested, 0.6)}")
        print(f"The same back to back: {hurried:.2f} {targets.short_of(hurried, 0.6, 1.05)}")
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
