"""The error of 8-bit quantization on real tables whose columns differ in units."""

import numpy as np

import dotswarm

from . import datasets
from .targets import Targets

VECTORS = 20


def measure(view: str, targets: Targets) -> None:
    """Print one table's relative error, and how much of its error bound it uses."""
    X = datasets.mfeat(view)
    w = np.random.default_rng(0).normal(size=(X.shape[1], VECTORS)) / X.std(axis=0)[:, None]
    with dotswarm.connect("emulator://?key=on&boards=8&dead=5") as fleet:
        result = fleet.load(X, bits=8).compute(w)
    errors = result.y - X @ w
    percent = 100 * np.mean(np.linalg.norm(errors, axis=0) / np.linalg.norm(X @ w, axis=0))
    used = np.max(np.abs(errors) / result.bound)
    print(
        f"mfeat-{view}: {percent:.2f}% {targets.at_most(percent, 0.5)}; "
        f"worst error over its bound {used:.2f} {targets.at_most(used, 1)}"
    )


def main() -> None:
    """Check the error on two of the mfeat tables."""
    targets = Targets()
    print(f"Relative 2-norm error at 8 bits, mean of {VECTORS} vectors w = normal / column std")
    for view in ("zer", "mor"):
        with datasets.optional():
            measure(view, targets)
    targets.exit()


if __name__ == "__main__":
    main()
