"""What a finite field costs a product, and `matmul` beside coding the left matrix alone.

With the argument `all`, it runs every row of the manual's tables; otherwise only the first few.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._numeric.arrays import Array

from .targets import Targets

ROWS, COLUMNS, PRODUCTS = 960, 128, 20
# Each code follows an MDS code in 16 bits that survives as many dead boards, on as many.
CODES = [
    (21, "mds:blocks=16,stragglers=5"),
    (21, "polynomial:blocks=16,stragglers=5"),
    (8, "mds:blocks=6,stragglers=2"),
    (8, "lagrange:blocks=5,stragglers=2,private=1"),
    (8, "lagrange:blocks=4,stragglers=2,private=2"),
    (64, "mds:blocks=28,stragglers=4"),
    (64, "mds:blocks=60,stragglers=4"),
]
SHAPES = [(8, 4096, 64), (64, 2048, 64), (128, 128, 128), (512, 64, 8)]
# By the dead boards of 8 that each must survive: the codes for `matmul`, and that for `load`.
RIVALS = {
    2: (["polynomial:m=3,n=2", "polynomial:m=2,n=3", "matdot:p=3"], "auto"),
    5: (["polynomial:m=3,n=1", "polynomial:m=1,n=3", "matdot:p=2"], "mds:stragglers=5"),
}


def connect(boards: int, link: str) -> dotswarm.Fleet:
    """Open an emulated fleet with a key, ample RAM and no flash."""
    return dotswarm.connect(f"emulator://?boards={boards}&link={link}&key=on&ram=1000000&flash=0")


def product_costs(boards: int, code: str) -> list[float]:
    """Return the stored bytes over the matrix's, the ms on two links, and the kB of Wi-Fi's air."""
    rng = np.random.default_rng(0)
    X, vectors = (
        rng.integers(-128, 128, (ROWS, COLUMNS)),
        rng.integers(-128, 128, (PRODUCTS, COLUMNS)),
    )
    times = []
    for link in ("ideal", "wifi"):
        with connect(boards, link) as fleet:
            A, seconds = fleet.load(X, code, progress=False), []
            before = session_of(fleet).backend.air_use()[1]
            for w in vectors:
                result = A.compute(w)
                np.testing.assert_array_equal(result.y, X @ w)
                seconds.append(result.elapsed)
                fleet.rest(0.2)
            air = (session_of(fleet).backend.air_use()[1] - before) / PRODUCTS
        times.append(1000 * float(np.median(seconds)))
    return [A.stored_bytes / X.size, *times, air / 1000]


def whole_call(link: str, multiply: Callable[..., Array], X: Array, Y: Array, code: str) -> float:
    """Return the virtual seconds of one product on 8 boards, with its upload."""
    with connect(8, link) as fleet:
        now = session_of(fleet).backend.now
        began = now()
        np.testing.assert_array_equal(multiply(fleet, X, Y, code), X @ Y)
        return now() - began


def _load_left(fleet: dotswarm.Fleet, X: Array, Y: Array, code: str) -> Array:
    return fleet.load(X, code, progress=False) @ Y


def _load_right(fleet: dotswarm.Fleet, X: Array, Y: Array, code: str) -> Array:
    return _load_left(fleet, Y.T, X.T, code).T


def main(everything: bool) -> None:
    """Print both tables, and hold the field to twice the bytes of 16-bit rows."""
    targets = Targets()
    print(f"Emulated; {ROWS} x {COLUMNS} bytes; median of {PRODUCTS} products")
    print(f"boards {'code':<42}  bytes  ideal ms   wifi ms   wifi kB")
    for boards, code in CODES if everything else CODES[:2]:
        costs = product_costs(boards, code)
        blocks = int(code.partition("blocks=")[2].partition(",")[0])
        verdict = targets.at_most(costs[0], round(4 * boards / blocks, 2))
        print(f"{boards:>6} {code:<42}{costs[0]:7.2f}", *(f"{x:9.2f}" for x in costs[1:]), verdict)

    print("\nEmulated; seconds for bytes times bytes on 8 boards, with the upload")
    print("shape            link    survives  polynomial    matdot   load(X) load(Y.T)")
    rng, matmul = np.random.default_rng(0), partial(dotswarm.Fleet.matmul, progress=False)
    for shape in SHAPES if everything else SHAPES[-1:]:
        X, Y = rng.integers(-128, 128, shape[:2]), rng.integers(-128, 128, shape[1:])
        for link, dead in [("wifi", 2), ("wifi", 5), ("espnow", 2)]:
            codes, rival = RIVALS[dead]
            *polynomials, matdot = (whole_call(link, matmul, X, Y, code) for code in codes)
            loads = [whole_call(link, way, X, Y, rival) for way in (_load_left, _load_right)]
            print(
                f"{' x '.join(map(str, shape)):<17}{link:<8}{dead:>8}  ",
                *(f"{seconds:9.3f}" for seconds in (min(polynomials), matdot, *loads)),
            )
    targets.exit()


if __name__ == "__main__":
    main(sys.argv[1:] == ["all"])
