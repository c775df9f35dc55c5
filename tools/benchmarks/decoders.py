"""The default decoder against others on the same code, in more trials than `edge-rates` takes."""

import sys

import numpy as np

import dotswarm
from dotswarm._experiments.reproduce.unfinished import FLEET, MDS, OURS, PAPERS, SAME_CODE, trial

from .targets import Targets

CHANCES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def main(trials: int) -> None:
    """Compare LMMSE's mean error with the multistage and minimum-norm decoders', code by code."""
    targets, rng, names = Targets(), np.random.default_rng(0), [PAPERS, SAME_CODE, MDS, OURS]
    with dotswarm.connect(FLEET) as fleet:
        errors = [trial(fleet, names, CHANCES, 10, 8, rng) for _ in range(trials)]
    print(f"Mean 2-norm of the error at (15, 10), {trials:,} trials")
    print("p    binary: multistage   lmmse  ratio   mds: minimum-norm   lmmse  ratio")
    for chance, (theirs, same, least, ours) in zip(CHANCES, np.mean(errors, axis=0), strict=True):
        print(
            f"{chance:<4}{theirs:>19.2f}{same:>8.2f}{same / theirs:>7.2f}",
            f"{least:>19.2f}{ours:>8.2f}{ours / least:>7.2f}",
            targets.at_most(max(same / theirs, ours / least), 1),
        )
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
