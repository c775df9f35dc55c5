"""Ridge regression by gradient codes, beside copies in the same memory: `[DRAWS]` sets of speeds.

Every code stores each sample three times, on six boards. A fit's time is the fleet's, without the
upload, until `history_` is within 0.1% of its last objective.
"""

import sys
from itertools import combinations

import numpy as np
from sklearn import linear_model

import dotswarm
from dotswarm._numeric.arrays import Floats

from .targets import Targets

BOARDS, FEATURES = 6, 20
CODES = "fractional", "cyclic", "diagonal:stragglers=2", "replication:redundancy=3"
FLEET = f"emulator://?key=on&boards={BOARDS}&link=wifi&ram=200000"


def samples(count: int) -> tuple[Floats, Floats]:
    """Draw correlated features, and targets with noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, FEATURES)) + rng.normal(size=(count, 1))
    return X, X @ rng.normal(size=FEATURES) + rng.normal(size=count)


def fit(code: str, count: int, options: str) -> tuple[float, float]:
    """Return a fit's seconds, and the relative distance of its weights from scikit-learn's."""
    X, y = samples(count)
    ours = dotswarm.Ridge(code=code, fleet=f"{FLEET}&{options}", progress=False).fit(X, y)
    theirs = linear_model.Ridge().fit(X, y).coef_
    seconds = next(time for time, loss in ours.history_ if loss <= 1.001 * ours.history_[-1][1])
    return seconds, float(np.linalg.norm(ours.coef_ - theirs) / np.linalg.norm(theirs))


def main(draws: int) -> None:
    """Print each code's mean time in each kind of trouble, and check its weights."""
    rng, targets = np.random.default_rng(0), Targets()
    pairs = rng.permutation(list(combinations(range(BOARDS), 2)))[:draws]
    troubles = {
        "none": [f"seed={seed}" for seed in range(draws)],
        "two slow": [
            "speeds=" + ",".join("0.2" if board in pair else "1" for board in range(BOARDS))
            for pair in pairs
        ],
        "two dead": [f"dead={first},{second}" for first, second in pairs],
    }
    print(f"Emulated ms, the mean of {draws} draws: {', '.join(troubles)}")
    for count in (300, 3000):
        for code in CODES:
            found = np.array([[fit(code, count, one) for one in own] for own in troubles.values()])
            times = "".join(f"{1000 * time:7.0f}" for time in found[..., 0].mean(axis=1))
            apart = found[..., 1].max()
            verdict = f"weights {apart:.4%} apart {targets.at_most(apart, 0.001)}"
            print(f"{count:>5} samples, {code:<25}{times}  {verdict}")
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
