"""Goodput of an upload over an emulated serial line that flips bits, beside each fixed setting."""

import sys
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import dotswarm
from dotswarm._links.meter import Meter
from rig.emulator import (
    emulator_of,
)

from .targets import Targets

FIXED = [(coded, size) for coded in (False, True) for size in (250, 360, 512)]


def goodput(rate: float, setting: tuple[bool, int] | None, seed: int) -> float:
    """Return an upload's bytes a second, at a bit error rate.

    `setting` fixes whether frames are Hamming-coded, and their size. With None, the host adapts
    both.
    """

    class Fixed(Meter):
        def note(self, line_bytes: int, flips: int) -> None:
            self.coded = bool(setting and setting[0])

        def frame_bytes(self) -> int:
            return setting[1] if setting else 0

    X = np.random.default_rng(0).integers(-128, 128, (480, 128))
    url = f"emulator://?key=on&boards=1&link=uart&flash=0&ber={rate}&seed={seed}"
    with (
        patch("dotswarm._simulation.emulator.noisy.Meter", Fixed) if setting else nullcontext(),
        dotswarm.connect(url, timeout=600) as fleet,
    ):
        backend = emulator_of(fleet)
        start = backend.now()
        fleet.load(X)
        return X.size / (backend.now() - start)


def main(seeds: int = 8) -> None:
    """Check that adapting comes close to the best fixed setting at every error rate."""
    targets = Targets()
    print(f"Emulated goodput in kB/s, mean of {seeds} uploads of 61 kB")
    print("ber    adaptive | plain 250, 360, 512 | coded 250, 360, 512")
    for rate in (1e-6, 1e-5, 1e-4, 1e-3):
        # Large plain frames hardly ever cross the noisiest line.
        settings = [s for s in FIXED if rate < 1e-3 or s[0] or s[1] == 250]
        found = {
            s: np.mean([goodput(rate, s, seed) for seed in range(seeds)]) / 1000
            for s in (None, *settings)
        }
        shortfall = float(1 - found[None] / max(found[s] for s in settings))
        print(
            f"{rate:<7g}",
            *(f"{found[s]:6.2f}" if s in found else "     -" for s in (None, *FIXED)),
            end=" ",
        )
        print(f" short of the best by {shortfall:.3f} {targets.at_most(shortfall, 0.1)}")
    share = float(found[False, 250] / found[None])
    print(
        f"At 1e-3, plain frames of 250 bytes reach {share:.2f} of it {targets.at_most(share, 0.5)}"
    )
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
