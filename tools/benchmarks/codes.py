"""Every code with its defaults: what it stores, what it survives, and its time over the ideal."""

import sys

import numpy as np

import dotswarm
from dotswarm._coding import CODES

from .stragglers import BOARDS, COLUMNS, ROWS, draw, ratios


def main(draws: int) -> None:
    """Print a row for each code, with its times averaged over `draws` sets of speeds."""
    X = np.random.default_rng(0).integers(-128, 128, (ROWS, COLUMNS))
    print(f"Emulated, as for stragglers; mean of {draws} draws")
    print("code         bytes   load  survives   constant  changing  one dead")
    for code in CODES:
        with dotswarm.connect(f"emulator://?boards={BOARDS}&link=ideal&ram={4 * 65536}") as fleet:
            A = fleet.load(X, code)
        times = np.mean([ratios(code, *one, ram=4 * 65536) for one in draw(draws)], axis=0)
        print(
            f"{code:<12}{A.stored_bytes / X.size:>6.2f}{A.computation_load:>7.1f}{A.survives:>10}",
            *(f"{time:>9.2f}" for time in times),
        )
    print()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
