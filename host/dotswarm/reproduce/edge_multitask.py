"""Figure 4 of Coded Edge Computing: multi-task learning, with a fleet for each task."""

from contextlib import ExitStack
from itertools import product

import numpy as np

from ..connection import connect
from ..learn.multitask import MultiTaskClassifier
from ..numeric.arrays import Array
from ..wording import duration
from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Row, Setting, column, tracked
from .unfinished import BOARDS, DEADLINE, MDS, OURS, PAPERS, SCHEMES, STRAGGLERS, UNCODED

TITLE = "Coded Edge Computing, Figure 4: multi-task learning at (15, 10) (emulated boards)"
_LINKS = "wifi", "ideal"
_CALM = "uncoded, no stragglers"
_NAMES = PAPERS, OURS, MDS, UNCODED, _CALM
_BLOCKS, _BITS, _CHANCE = 10, 5, 0.5
_NEAR = 0.05  # Of the optimum.


def prepare(data: Data) -> tuple[list[Array], list[Array]]:
    return data.tasks()


def objective(W: Array, Xs: list[Array], ys: list[Array], alpha: float) -> float:
    """With the best covariance for W, the penalty is the square of its trace norm."""
    losses = [np.maximum(0, 1 - y * (X @ w)).mean() for X, y, w in zip(Xs, ys, W, strict=True)]
    return float(sum(losses) + alpha / 2 * np.linalg.norm(W, "nuc") ** 2)


def run(setting: Setting) -> Outcome:
    tasks, rounds = (2, 4) if setting.quick else (17, 100)
    Xs, ys = (part[:tasks] for part in prepare(setting.data))
    floats = MultiTaskClassifier(rounds=500 if setting.quick else 5000).fit(Xs, ys, None)
    optimum = min(objective(W, Xs, ys, floats.alpha) for _, W in floats.history_)
    rows: list[Row] = []
    for link, name in tracked("Schemes", list(product(_LINKS, _NAMES))):
        model = _fitted(setting, Xs, ys, link, name, rounds)
        for number, (seconds, W) in enumerate(model.history_, 1):
            gap = objective(W, Xs, ys, model.alpha) - optimum
            rows.append(
                {"link": link, "scheme": name, "round": number, "seconds": seconds}
                | {"suboptimality": gap, "optimum": optimum}
            )

    figure, (table,) = panels(TITLE, 1, len(_LINKS), sharey=True)
    findings = [f"The optimum, from the same solver in floats: {optimum:.3f}."]
    for axes, link in zip(table, _LINKS, strict=True):
        for name in _NAMES:
            times, gaps = (
                column(rows, one, link=link, scheme=name) for one in ("seconds", "suboptimality")
            )
            axes.semilogy(1000 * times, gaps, label=name)
            near = np.flatnonzero(gaps <= _NEAR * optimum)
            when = (
                f"in round {near[0] + 1}, at {duration(times[near[0]])}" if len(near) else "never"
            )
            findings.append(
                f"{link}, {name}: within {_NEAR:.0%} of the optimum {when}; suboptimality "
                f"{gaps[rounds // 4]:.3f} after {rounds // 4 + 1} rounds, {gaps[-1]:.3f} at last."
            )
        axes.set(title=f"link={link}", xlabel="Virtual ms")
    table[0].set_ylabel("Primal suboptimality")
    legend_below(figure, 3)
    return Outcome(rows, figure, findings)


def _fitted(
    setting: Setting, Xs: list[Array], ys: list[Array], link: str, name: str, rounds: int
) -> MultiTaskClassifier:
    scheme, rng = SCHEMES[UNCODED if name == _CALM else name], setting.rng()
    model = MultiTaskClassifier(
        rounds=rounds,
        deadline=DEADLINE,
        code=scheme.code_with(_BLOCKS),
        bits=_BITS,
        quantizer="uniform",
        decoder=scheme.decoder,
        progress=False,
    )
    with ExitStack() as stack:
        fleets = []
        for seed in rng.integers(2**31, size=len(Xs)).tolist():
            url = f"emulator://?boards={BOARDS}&link={link}&seed={seed}"
            fleets.append(fleet := stack.enter_context(connect(url)))
            if name != _CALM:
                fleet.straggle(rng.permutation(BOARDS)[:STRAGGLERS], unfinished=_CHANCE, seed=seed)
        return model.fit(Xs, ys, fleets)
