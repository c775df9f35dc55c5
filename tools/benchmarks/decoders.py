"""Section IV-A of Coded Edge Computing at (15, 10), with partial sums from the firmware."""

import sys

import numpy as np

import dotswarm
from dotswarm.numeric.arrays import Floats

from .targets import Targets

BOARDS, BLOCKS, STRAGGLERS, COLUMNS = 15, 10, 8, 9
CHANCES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
SCHEMES = (("mds", "lmmse"), ("binary", "multistage"), ("mds", "minimum-norm"))


def trial(fleet: dotswarm.Fleet, seed: int) -> Floats:
    """Return the error's 2-norm for each chance and scheme. All meet the same unfinished terms."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(10 * BLOCKS, COLUMNS)), rng.choice([-1, 1], COLUMNS)
    stragglers = rng.permutation(BOARDS)[:STRAGGLERS]
    matrices = {
        code: fleet.load(X, f"{code}:blocks={BLOCKS}", bits=(8, 2), quantizer="uniform")
        for code in ("mds", "binary")
    }
    errors = np.zeros((len(CHANCES), len(SCHEMES)))
    for row, chance in enumerate(CHANCES):
        for column, (code, decoder) in enumerate(SCHEMES):
            fleet.straggle(stragglers, unfinished=chance, seed=len(CHANCES) * seed + row)
            # A board's whole work takes 6.5 µs, so every board has said all that it will.
            result = matrices[code].compute(w, deadline=8e-6, decoder=decoder)
            errors[row, column] = np.linalg.norm(result.y - X @ w)
    return errors


def main(trials: int) -> None:
    targets = Targets()
    with dotswarm.connect(f"emulator://?boards={BOARDS}&link=ideal") as fleet:
        means = np.mean([trial(fleet, seed) for seed in range(trials)], axis=0)
    print(f"Mean 2-norm of the error, {trials:,} trials")
    print("p    default  multistage  minimum-norm  default over each")
    for chance, (ours, theirs, least) in zip(CHANCES, means, strict=True):
        print(
            f"{chance:<4}{ours:>8.2f}{theirs:>12.2f}{least:>14.2f} ",
            f"{ours / theirs:.2f} {targets.at_most(ours / theirs, 0.8)}",
            f"{ours / least:.2f} {targets.at_most(ours / least, 0.75)}",
        )
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
