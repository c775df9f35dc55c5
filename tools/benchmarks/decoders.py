"""The default decoder's targets, on more trials than `dotswarm reproduce edge-rates` takes."""

import sys

import numpy as np

import dotswarm
from dotswarm._experiments.reproduce.unfinished import FLEET, MDS, OURS, PAPERS, trial

from .targets import Targets

CHANCES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def main(trials: int) -> None:
    """Check LMMSE's mean error against the multistage and minimum-norm decoders'."""
    targets, rng = Targets(), np.random.default_rng(0)
    with dotswarm.connect(FLEET) as fleet:
        errors = [trial(fleet, [OURS, PAPERS, MDS], CHANCES, 10, 8, rng) for _ in range(trials)]
    print(f"Mean 2-norm of the error at (15, 10), {trials:,} trials")
    print("p    default  multistage  minimum-norm  default over each")
    for chance, (ours, theirs, least) in zip(CHANCES, np.mean(errors, axis=0), strict=True):
        print(
            f"{chance:<4}{ours:>8.2f}{theirs:>12.2f}{least:>14.2f} ",
            f"{ours / theirs:.2f} {targets.at_most(ours / theirs, 0.8)}",
            f"{ours / least:.2f} {targets.at_most(ours / least, 0.75)}",
        )
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
