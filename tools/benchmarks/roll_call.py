"""Pooling under loss and deaths: `python -m benchmarks.roll_call [ROUNDS]`."""

import sys
from dataclasses import dataclass

import numpy as np

import dotswarm
from rig.emulator import (
    kill_later,
)

from .targets import Targets

LOSSES = 0.0, 0.1, 0.2, 0.3


@dataclass(frozen=True)
class Outcome:
    """The conditions and the result of one pooling round."""

    loss: float
    with_deaths: bool
    confirmed: bool
    right: bool  # It is the maximum over the boards that it does not name as missing.


def play(seed: int) -> Outcome:
    """Run one pooling round on a random fleet, and compare its result with NumPy's."""
    rng = np.random.default_rng(seed)
    boards, features = int(rng.integers(2, 9)), int(rng.integers(1, 25))
    loss, mode = LOSSES[seed % 4], ("gather", "overhear", "bitwise")[seed % 3]
    link = rng.choice(["espnow", "espnow", "wifi", "slotted"])
    # Few distinct values make ties.
    values = rng.integers(-3, 3, (boards, features)) * rng.choice([1, 40, 9000])
    values = values.astype(np.float32) / 8 if rng.random() < 0.2 else values
    with_deaths = rng.random() < 0.3
    with dotswarm.connect(
        f"emulator://?link={link}&boards={boards}&loss={loss}&seed={seed}&ram=256"
    ) as fleet:
        if with_deaths:
            # Within the time that an undisturbed round takes, from the next one's start.
            length = fleet.pool(values, mode).elapsed
            for board in rng.choice(boards, rng.integers(1, boards), replace=False).tolist():
                kill_later(fleet, board, rng.uniform(0, length))
        pooled = fleet.pool(values, mode)
    present = np.delete(np.arange(boards), pooled.missing)
    right = np.array_equal(pooled.max, values[present].max(axis=0))
    right &= np.array_equal(pooled.winners, present[values[present].argmax(axis=0)])
    return Outcome(
        loss, with_deaths, pooled.confirmed, right and pooled.confirmed != bool(pooled.missing)
    )


def main(rounds: int) -> None:
    """Check that no round is wrong, and that few go unconfirmed at 10% loss."""
    outcomes, targets = [play(seed) for seed in range(rounds)], Targets()
    wrong = sum(not outcome.right for outcome in outcomes)
    struck = [outcome for outcome in outcomes if outcome.with_deaths]
    print(f"{rounds:,} emulated pooling rounds; in {len(struck):,}, boards die mid-round")
    print(f"wrong, confirmed or not: {wrong} {targets.at_most(wrong, 0)}")
    print(f"rounds with deaths that name a board: {sum(not o.confirmed for o in struck):,}")
    for loss in LOSSES:
        calm = [o.confirmed for o in outcomes if o.loss == loss and not o.with_deaths]
        percent = 100 * (1 - float(np.mean(calm)))
        verdict = targets.at_most(percent, 1) if loss == 0.1 else ""
        print(
            f"{loss:.0%} loss, {len(calm):,} without deaths: {percent:.2f}% unconfirmed {verdict}"
        )
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1200)
