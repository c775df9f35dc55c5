"""Pooling on values as they really come: `python -m benchmarks.pooling_values [DRAWS [STEPS]]`.

The back-off was tuned on other seeds than these. With STEPS, a fusion model is trained for that
many steps, and its embeddings are pooled too; 300 take about 20 s.
"""

import sys
from collections.abc import Callable

import numpy as np

import dotswarm
from dotswarm._numeric.arrays import Array

from . import datasets
from .targets import Targets

BOARDS, FEATURES = 256, 64
_PATCH = 7  # Each board sees a square of this many pixels a side.

Draw = Callable[[int], Array]  # From a seed to boards × features.


def normal(seed: int) -> Array:
    """Draw independent standard normal values, as float32."""
    return np.random.default_rng(seed).standard_normal((BOARDS, FEATURES), np.float32)


def as_bytes(values: Array) -> Array:
    """Round values to int8, with the largest at full scale."""
    rounded: Array = np.rint(values * 127 / np.abs(values).max()).astype(np.int8)
    return rounded


def embeddings(steps: int) -> Draw:
    """Train a classifier on 256 patches of MNIST digits; a draw embeds a held-out digit."""
    pixels, labels = datasets.published("mnist").digits()
    images = pixels.reshape(-1, 28, 28).astype(float)
    corners = np.linspace(0, 28 - _PATCH, 16).round().astype(int)
    views = [
        images[:, row : row + _PATCH, column : column + _PATCH].reshape(len(images), -1)
        for row in corners
        for column in corners
    ]
    model = dotswarm.FusionClassifier(FEATURES, hidden=(), steps=steps)
    fitted = model.fit([view[1::2] for view in views], labels[1::2]).fitted_

    def draw(seed: int) -> Array:
        sample = 2 * np.random.default_rng(seed).integers(len(images) // 2, size=1)
        inputs = {n: fitted.scales[n].to_integers(view[sample]) for n, view in enumerate(views)}
        return fitted.encode(inputs)[:, 0].astype(np.uint8)

    return draw


def overhear_over_gather(draw: Draw, draws: int) -> tuple[list[float], int]:
    """Return each draw's ratio of air bytes, and how many maxima were wrong in all."""
    ratios, wrong, gathered = [], 0, 0
    for seed in range(draws):
        values = draw(seed)
        url = f"emulator://?link=espnow&key=on&boards={BOARDS}&ram=256&seed={seed}"
        with dotswarm.connect(url) as fleet:
            # Gathering takes the same bytes whatever the values are.
            gathered = gathered or fleet.pool(values, "gather", confirm=False).air_bytes
            pooled = fleet.pool(values, "overhear", confirm=False)
        ratios.append(pooled.air_bytes / gathered)
        wrong += int(np.count_nonzero(pooled.max != values.max(axis=0)))
    return ratios, wrong


def main(draws: int = 2, steps: int = 0) -> None:
    """Check overhearing's air against gathering's, for each kind of values."""
    targets = Targets()
    kinds: dict[str, Draw] = {"normal int8": lambda seed: as_bytes(normal(seed))}
    if steps:
        kinds["normal float32"] = normal
        with datasets.optional():
            kinds["trained embeddings"] = embeddings(steps)
    print(f"Emulated air bytes of overhear over gather, espnow, {BOARDS}x{FEATURES}, {draws} draws")
    for name, draw in kinds.items():
        ratios, wrong = overhear_over_gather(draw, draws)
        mean, worst = np.mean(ratios), max(ratios)
        print(
            f"{name}: mean {mean:.3f}, worst {worst:.3f} {targets.at_most(worst, 0.25)},", end=" "
        )
        print(f"{wrong} wrong {targets.at_most(wrong, 0)}")
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
