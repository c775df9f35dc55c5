"""Multi-task learning on a fleet a task, beside the same solver in floats."""

import sys
from contextlib import ExitStack
from typing import Any

import numpy as np

import dotswarm
from dotswarm.numeric.arrays import Array

from . import datasets
from .targets import Targets

ROUNDS, BOARDS, STRAGGLERS = 100, 15, 8
SCHEMES = {
    "coded, with partial sums": ("mds:blocks=10", "lmmse"),
    "MDS": ("mds:blocks=10", "minimum-norm"),
    "uncoded": ("uncoded", "minimum-norm"),
    "uncoded, with partial sums": ("uncoded", "lmmse"),
}


def objective(W: Array, Xs: list[Array], ys: list[Array], alpha: float) -> float:
    """With the best covariance for W, the penalty is the square of its trace norm."""
    losses = [np.maximum(0, 1 - y * (X @ w)).mean() for X, y, w in zip(Xs, ys, W, strict=True)]
    return float(sum(losses) + alpha / 2 * np.linalg.norm(W, "nuc") ** 2)


def fitted(options: str, straggles: bool, **params: Any) -> dotswarm.MultiTaskClassifier:
    (Xs, ys), rng = datasets.tasks(), np.random.default_rng(0)
    with ExitStack() as stack:
        fleets = [
            stack.enter_context(dotswarm.connect(f"emulator://?{options}&seed={task}"))
            for task in range(len(Xs))
        ]
        for task, fleet in enumerate(fleets * straggles):
            fleet.straggle(rng.permutation(BOARDS)[:STRAGGLERS], unfinished=0.5, seed=task)
        return dotswarm.MultiTaskClassifier(rounds=ROUNDS, **params).fit(Xs, ys, fleets)


def main(links: list[str]) -> None:
    targets, data = Targets(), datasets.tasks()
    floats = dotswarm.MultiTaskClassifier(rounds=ROUNDS).fit(*data, None)
    goal = objective(floats.coef_, *data, floats.alpha)
    if not links:
        model = fitted("boards=8&dead=5&speeds=1,0.2", False)
        apart = abs(objective(model.coef_, *data, model.alpha) / goal - 1)
        print(f"One dead and one slow: {apart:.2%} from {goal:.2f} {targets.at_most(apart, 0.01)}")
    for link in links:
        print(f"link={link}: rounds and virtual ms to within 1% of {goal:.2f}; the last objective")
        for name, (code, decoder) in SCHEMES.items():
            # On Wi-Fi a round lasts this long; on the ideal link, until the boards are done.
            wishes = {"code": code, "decoder": decoder, "deadline": 0.03}
            model = fitted(f"boards={BOARDS}&link={link}", True, **wishes)
            values = [objective(W, *data, model.alpha) for _, W in model.history_]
            first = next((n for n, value in enumerate(values) if value <= 1.01 * goal), None)
            reached = (
                "never" if first is None else f"{first + 1} {1e3 * model.history_[first][0]:.4g}"
            )
            print(f"{name:<28}{reached:>12}{values[-1]:8.2f}", flush=True)
    targets.exit()


if __name__ == "__main__":
    with datasets.optional():
        main(sys.argv[1:])
