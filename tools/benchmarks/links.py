"""The time of one matrix's load, and of a product, on each emulated link."""

import numpy as np

import dotswarm
from rig.emulator import (
    emulator_of,
)

BOARDS, ROWS, COLUMNS, PRODUCTS = 8, 960, 128, 50


def main() -> None:
    """Print the two times for each link."""
    rng = np.random.default_rng(0)
    X = rng.integers(-128, 128, (ROWS, COLUMNS))
    print(f"Emulated seconds: {BOARDS} boards, {ROWS}x{COLUMNS}, median of {PRODUCTS} products")
    print("link       load  product")
    for link in ("wifi", "uart", "espnow"):
        with dotswarm.connect(f"emulator://?key=on&boards={BOARDS}&link={link}") as fleet:
            emulator = emulator_of(fleet)
            start = emulator.now()
            A = fleet.load(X, progress=False)
            load = emulator.now() - start
            times = [A.compute(w).elapsed for w in rng.integers(-128, 128, (PRODUCTS, COLUMNS))]
        print(f"{link:<7} {load:>7.2f} {np.median(times):>8.3f}")
    print()


if __name__ == "__main__":
    main()
