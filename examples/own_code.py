"""Write a code with a parameter of its own, and race it when one board is slow."""

from dataclasses import dataclass

import numpy as np

import dotswarm


@dataclass
class LocalParity(dotswarm.codes.BlockCode):
    """The plain blocks, then one parity for each run of `width` neighbouring blocks."""

    width: int = 3

    def generator(self, blocks, stragglers, rng):
        parities = np.arange(blocks) // self.width == np.arange(stragglers)[:, None]
        return np.vstack([np.eye(blocks), parities])


rng = np.random.default_rng(0)
X, w = rng.integers(-128, 128, (1200, 64)), rng.integers(-128, 128, 64)
codes = {
    "uncoded": "uncoded",
    "local parity": LocalParity(blocks=6, stragglers=2, width=3),
    "mds": dotswarm.codes.Mds(blocks=6, stragglers=2),
}

seconds = {}
print("code          stored bytes  dead boards survived  emulated ms")
for name, code in codes.items():
    with dotswarm.connect("emulator://?boards=8&link=ideal") as fleet:
        A = fleet.load(X, code)
        fleet.straggle([1], speed=0.1)
        result = A.compute(w)
        seconds[name] = result.elapsed
        print(f"{name:12}  {A.stored_bytes:12,}  {A.survives:20}  {1000 * result.elapsed:11.2f}")
        assert (result.y == X @ w).all()

assert seconds["local parity"] < seconds["uncoded"] / 2
