"""Figure 4 of Computation Efficient Coded Linear Transform: least squares by coded gradients."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from dotswarm._algorithms.gradients.coded import CodedGradient
from dotswarm._algorithms.gradients.samples import FixedPointSamples
from dotswarm._coding import GRADIENT_CODES
from dotswarm._fleet.connection import connect
from dotswarm._numeric.arrays import Array

from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Row, Setting, column, distinct, tracked
from .rivals import CROSS, SHAPES, codes, draw_speeds, fleet_url

TITLE = "Coded Linear Transform, Figure 4: gradient descent (emulated boards on Wi-Fi)"
_STEPS_A_DRAW = 5  # The stragglers are drawn anew after this many steps.


def prepare(data: Data) -> tuple[Array, Array]:
    """Read the samples and the labels of the mushroom data set."""
    return data.mushrooms()


def run(setting: Setting) -> Outcome:
    """Measure the gradient's norm against virtual time, for each code and size of fleet."""
    (X, y), shapes, steps = prepare(setting.data), SHAPES, 30
    if setting.quick:
        X, y, shapes, steps = X[::20, :30], y[::20], SHAPES[:1], 3
    rows: list[Row] = [
        {"blocks": shape[0], "stragglers": shape[1], "code": name}
        | {"step": step, "seconds": seconds, "scaled_gradient": norm}
        for shape in tracked("Fleets", shapes)
        for name, code in (codes(*shape) | _gradient_codes(shape[1])).items()
        for step, (seconds, norm) in enumerate(_descend(setting, X, y, shape, code, steps), 1)
    ]

    side = 1 if setting.quick else 2
    figure, table = panels(TITLE, side, side, sharey=True)
    findings = []
    for axes, (blocks, stragglers) in zip(table.flat, shapes, strict=True):
        own = [row for row in rows if (row["blocks"], row["stragglers"]) == (blocks, stragglers)]
        ends = {}
        for name in distinct(own, "code"):
            times = column(own, "seconds", code=name)
            style = "--" if name.endswith(" repetition") else "-"
            axes.loglog(times, column(own, "scaled_gradient", code=name), style, label=name)
            ends[name] = times[-1]
        title = f"n = {blocks}, s = {stragglers}"
        axes.set(title=title, xlabel="Virtual seconds", ylabel="‖η Aᵀ(Ax − b)‖")
        shares = ", ".join(f"{name} {end / ends[CROSS]:.2f}" for name, end in ends.items())
        findings.append(
            f"{title}: a step of {CROSS} takes {1000 * ends[CROSS] / steps:.0f} ms; "
            f"over that: {shares}."
        )
    legend_below(figure, 4)
    return Outcome(rows, figure, findings)


def _gradient_codes(stragglers: int) -> dict[str, str]:
    """Return the codes that give only the gradients' sum, which the paper does not run."""
    return {f"{name} repetition": f"{name}:stragglers={stragglers}" for name in GRADIENT_CODES}


def _descend(
    setting: Setting, X: Array, y: Array, shape: tuple[int, int], code: str, steps: int
) -> Iterator[tuple[float, float]]:
    """Run gradient descent on an emulated fleet; yield each step's elapsed time and length."""
    rng, w = setting.rng(*shape), np.zeros(X.shape[1] + 1)
    with_ones = np.column_stack([X, np.ones(len(X))])
    rate = len(X) / np.linalg.eigvalsh(with_ones.T @ with_ones)[-1]
    samples = FixedPointSamples(X, y, False, None)
    with (
        connect(fleet_url(*shape, "wifi", setting.seed)) as fleet,
        closing(CodedGradient(fleet, samples, code, False)) as gradient,
    ):
        for step in range(steps):
            if step % _STEPS_A_DRAW == 0:
                fleet.straggle(speed=draw_speeds(*shape, rng))
            move = rate * gradient(w, 0)
            w -= move
            yield gradient.elapsed, float(np.linalg.norm(move))
