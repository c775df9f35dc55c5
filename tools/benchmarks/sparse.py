"""Sparse matrices on emulated boards: real ones, the codes' storage, and a very large one."""

import tracemalloc
from typing import Any

import numpy as np
import scipy.sparse

import dotswarm
from dotswarm._common.wording import size

from . import datasets
from .targets import Targets

REAL = (
    *("GD98_a", "Ragusa16", "ash219", "bcspwr10", "bcsstk13", "cryg2500"),
    *("karate", "lp_afiro", "lp_e226", "olm1000", "west0067"),
)


def checked(url: str, X: Any, w: Any, code: str = "auto") -> tuple[dotswarm.CodedMatrix, float]:
    """Load and multiply, checking the bound; return the closed matrix and the relative error."""
    with dotswarm.connect(url) as fleet:
        A = fleet.load(X, code)
        uploaded = fleet.traffic.shard_bytes_sent
        result, truth = A.compute(w), X @ w
        if (
            np.abs(result.y - truth) > result.bound
        ).any() or fleet.traffic.shard_bytes_sent > uploaded:
            raise AssertionError("an answer beyond its bound, or an upload after the load")
    return A, float(np.linalg.norm(result.y - truth) / np.linalg.norm(truth))


def real_matrices(targets: Targets) -> None:
    """Multiply SuiteSparse matrices, and check the sparse codes' storage against MDS's."""
    rng = np.random.default_rng(0)
    print("16 boards, one dead, code=auto; each is within its bound")
    for number, name in enumerate(REAL):
        X = datasets.suitesparse(name)
        A, error = checked(
            f"emulator://?key=on&boards=16&dead={number}", X, rng.normal(size=X.shape[1])
        )
        print(
            f"  {name:<9} error {error:.1e}, {A!r}, survives {A.survives}, {size(A.stored_bytes)}"
        )

    print("bcspwr10 with 12 blocks and 2 stragglers: bytes on the fullest board, and on all")
    X, fullest = datasets.suitesparse("bcspwr10"), {}
    for code, most in (("mds", 1), ("diagonal", 0.4), ("cross", 0.6), ("replication", None)):
        settings = "redundancy=3" if most is None else "blocks=12,stragglers=2"
        url, w = (
            "emulator://?key=on&boards=14&ram=131072&dead=0,5",
            rng.integers(-99, 99, X.shape[1]),
        )
        A, _ = checked(url, X, w, f"{code}:{settings}")
        fullest[code] = max(A.board_bytes.values())
        share = fullest[code] / fullest["mds"]
        verdict = targets.at_most(share, most) if most else ""
        print(f"  {code:<12}{fullest[code]:>7,} {A.stored_bytes:>8,}  {share:.2f} {verdict}")


def banded(targets: Targets, rows: int = 100_000) -> None:
    """Check that a very large banded matrix is multiplied exactly, and never made dense."""
    rng = np.random.default_rng(0)
    bands = [rng.integers(1, 128, rows - abs(offset)) for offset in range(-2, 3)]
    X, w = (
        scipy.sparse.diags_array(bands, offsets=range(-2, 3), dtype=int),
        rng.integers(-128, 128, rows),
    )
    tracemalloc.start()
    A, error = checked("emulator://?key=on&boards=256&dead=100,101", X, w)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"{A!r} on 256 boards, two neighbours dead: error {error:g} {targets.at_most(error, 0)}")
    print(f"  peak memory with the boards' own {size(peak)}", end=", ")
    print(f"or {peak / rows**2:.3f} of a byte an entry {targets.at_most(peak / rows**2, 0.05)}")


def main() -> None:
    """Check the real matrices, if the data are there, and the banded one."""
    targets = Targets()
    with datasets.optional():
        real_matrices(targets)
    banded(targets)
    targets.exit()


if __name__ == "__main__":
    main()
