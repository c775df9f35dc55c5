"""Estimates at a deadline on real tables, and how late the call returns in real time."""

import sys
import time
from collections.abc import Callable

import numpy as np

import dotswarm
from dotswarm._numeric.arrays import Array

from . import datasets
from .targets import Targets

SHARES, VECTORS = (0.3, 0.6, 0.85), 20
TABLES: dict[str, Callable[[], Array]] = {
    "mfeat-zer": lambda: datasets.mfeat("zer"),
    "mfeat-kar": lambda: datasets.mfeat("kar"),
    "mnist_5k": datasets.mnist,
}


def quality(X: Array, order: str, targets: Targets) -> None:
    """Check that estimates improve with time, and that their standard errors are calibrated."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(VECTORS, X.shape[1]))
    with dotswarm.connect("emulator://?boards=8&link=ideal&ram=1100000") as fleet:
        A = fleet.load(X)
        uploaded, last = fleet.traffic.shard_bytes_sent, np.inf
        fulls = [A.compute(w, order=order) for w in vectors]
        truth = np.array([full.y for full in fulls])
        for share in SHARES:
            results = [
                A.compute(w, share * full.elapsed, order=order)
                for w, full in zip(vectors, fulls, strict=True)
            ]
            y, exact, stderr = (
                np.array([getattr(r, k) for r in results]) for k in ("y", "exact", "stderr")
            )
            error = np.mean(np.linalg.norm(y - truth, axis=1) / np.linalg.norm(truth, axis=1))
            if (
                error >= last
                or (y != truth)[exact].any()
                or fleet.traffic.shard_bytes_sent > uploaded
            ):
                raise AssertionError(
                    "the error did not fall, an exact value is wrong, or an upload"
                )
            inside, last = 100 * np.mean((np.abs(y - truth) <= 2 * stderr)[~exact]), error
            print(
                f"  {order} at {share:.0%}: error {error:.3f}, {exact.mean():.0%} exact,",
                f"{inside:.1f}% within two standard errors {targets.between(inside, 90, 99)}",
            )


def lateness(order: str) -> Array:
    """Return how many ms after its deadline each call came back, from slowed-down processes."""
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(2000, 64)), rng.normal(size=64)
    late = []
    with dotswarm.connect("micropython://?boards=8") as fleet:
        A = fleet.load(X)
        fleet.straggle(speed=3e6 / max(board.speed for board in fleet.boards) / 60)
        full = A.compute(w, order=order).elapsed
        for deadline in np.linspace(0.03, 0.6, 30) * full:
            start = time.perf_counter()
            if A.compute(w, deadline, order=order).exact.all():
                raise AssertionError("the boards finished before the deadline")
            late.append(1000 * (time.perf_counter() - start - deadline))
    return np.array(late)


def main(orders: list[str]) -> None:
    """Check the estimates and the lateness for each order of work."""
    targets = Targets()
    print(f"Relative error of estimates at shares of the full time: emulated, {VECTORS} vectors")
    for name, load in TABLES.items():
        with datasets.optional():
            X = load()
            print(name)
            for order in orders:
                quality(X, order, targets)
    for order in orders:
        late = lateness(order)
        # A busy computer can hold any one call up.
        median, worst = float(np.median(late)), late.max()
        print(f"ms past the deadline in real time, by {order}: median {median:.1f}", end=" ")
        print(f"{targets.at_most(median, 20)}, worst {worst:.1f}")
    targets.exit()


if __name__ == "__main__":
    main(sys.argv[1:] or ["rows"])
