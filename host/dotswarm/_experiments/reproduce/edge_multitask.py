"""Figure 4 of Coded Edge Computing: multi-task learning, with a fleet for each task."""

from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from dotswarm._algorithms.multitask import MultiTaskClassifier
from dotswarm._common.wording import duration
from dotswarm._fleet.connection import connect
from dotswarm._numeric.arrays import Array

from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Row, Setting, column, tracked
from .unfinished import BOARDS, MDS, OURS, PAPERS, SCHEMES, STRAGGLERS, UNCODED

TITLE = "Coded Edge Computing, Figure 4: multi-task learning at (15, 10) (emulated boards)"
# Each case is a link and the solver's `doubt`. The paper does not discount estimates.
_CASES = ("wifi", 0), ("wifi", 1), ("ideal", 1)
_CALM = "uncoded, no stragglers"
_NAMES = PAPERS, OURS, MDS, UNCODED, _CALM
_BLOCKS, _BITS, _CHANCE = 10, 5, 0.5
_DEADLINE = 0.05  # Only a frame that Wi-Fi holds up misses it, and no board's own work.


def prepare(data: Data) -> tuple[list[Array], list[Array]]:
    """Read the samples and the labels of each task."""
    return data.tasks()


def objective(W: Array, Xs: list[Array], ys: list[Array], alpha: float) -> float:
    """Return the multi-task primal objective of the weights W, under their optimal covariance.

    That is the tasks' hinge losses, plus a penalty on the square of W's trace norm.
    """
    losses = [np.maximum(0, 1 - y * (X @ w)).mean() for X, y, w in zip(Xs, ys, W, strict=True)]
    return float(sum(losses) + alpha / 2 * np.linalg.norm(W, "nuc") ** 2)


def run(setting: Setting) -> Outcome:
    """Measure each scheme's suboptimality against virtual time."""
    tasks, rounds = (2, 2) if setting.quick else (17, 60)
    Xs, ys = (part[:tasks] for part in prepare(setting.data))
    floats = MultiTaskClassifier(rounds=500 if setting.quick else 5000).fit(Xs, ys, None)
    optimum = min(objective(W, Xs, ys, floats.alpha) for _, W in floats.history_)
    rows: list[Row] = []
    for (link, doubt), name in tracked("Schemes", list(product(_CASES, _NAMES))):
        model = _fitted(setting, Xs, ys, link, name, rounds=rounds, doubt=doubt)
        for number, (seconds, W) in enumerate(model.history_, 1):
            gap = objective(W, Xs, ys, model.alpha) - optimum
            rows.append(
                {"link": link, "doubt": doubt, "scheme": name, "round": number}
                | {"seconds": seconds, "suboptimality": gap}
            )

    figure, (table,) = panels(TITLE, 1, len(_CASES), sharey=True)
    findings = [f"The optimum, from the same solver in floats: {optimum:.3f}."]
    for axes, (link, doubt) in zip(table, _CASES, strict=True):
        own = partial(column, rows, link=link, doubt=doubt)
        title = f"link={link}, estimates {'discounted' if doubt else 'trusted'}"
        end = own("seconds", round=rounds).min()
        for name in _NAMES:
            times, gaps = own("seconds", scheme=name), own("suboptimality", scheme=name)
            axes.semilogy(1000 * times, gaps, "--" if name == _CALM else "-", label=name)
            gap = np.interp(end, times, gaps)
            findings.append(f"{title}, {name}: suboptimality {gap:.3f} at {duration(end)}.")
        axes.set(title=title, xlabel="Virtual ms")
    table[0].set_ylabel("Primal suboptimality")
    table[0].yaxis.set_major_formatter("{x:g}")
    table[0].yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in "2346" else "")
    legend_below(figure, len(_NAMES))
    return Outcome(rows, figure, findings)


def _fitted(
    setting: Setting, Xs: list[Array], ys: list[Array], link: str, name: str, **solver: Any
) -> MultiTaskClassifier:
    scheme, rng = SCHEMES[UNCODED if name == _CALM else name], setting.rng()
    model = MultiTaskClassifier(
        **solver,
        deadline=_DEADLINE,
        code=scheme.code_with(_BLOCKS),
        bits=_BITS,
        quantizer="uniform",
        decoder=scheme.decoder,
        progress=False,
    )
    with ExitStack() as stack:
        fleets = []
        for seed in rng.integers(2**31, size=len(Xs)).tolist():
            url = f"emulator://?key=on&boards={BOARDS}&link={link}&seed={seed}"
            fleets.append(fleet := stack.enter_context(connect(url)))
            if name != _CALM:
                fleet.straggle(rng.permutation(BOARDS)[:STRAGGLERS], unfinished=_CHANCE, seed=seed)
        return model.fit(Xs, ys, fleets)
