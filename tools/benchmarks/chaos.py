"""Products on an emulated fleet in which everything goes wrong: `chaos [JOBS [FIRST SEED]]`.

Each run of 50 jobs follows from its seed, so `chaos 50 SEED` replays a failure.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import dotswarm
from dotswarm._simulation.emulator.backend import Emulator
from rig.emulator import (
    corrupt,
    emulator_of,
    later,
    rest,
)

from .targets import Targets

RUN = 50
_LONGEST_SECONDS = 600  # Of one job, in virtual time, with all its repairs.
_ODDS = {
    "death": 0.1,
    "reboot": 0.15,
    "lie": 0.04,
    "join": 0.03,
    "rest": 0.1,
    "shuffle": 0.08,
    "none": 0.5,
}


def run(seed: int) -> Counter[str]:
    """Run RUN jobs on one random fleet with random faults; return counts of faults and outcomes."""
    rng, counts = np.random.default_rng(seed), Counter[str]()
    link, key = rng.choice(["wifi", "espnow", "uart"]), rng.choice(["on", "off"])
    url = f"emulator://?boards=6&link={link}&key={key}&seed={seed}&ram={rng.choice([1500, 65536])}"
    code = str(rng.choice(["auto", "auto", "mds", "diagonal", "replication", "uncoded"]))
    dense = rng.integers(-128, 128, (160, 40))
    is_sparse = rng.random() < 0.2 and url.endswith("65536")
    X = scipy.sparse.csr_array(dense * (rng.random(dense.shape) < 0.1)) if is_sparse else dense
    with dotswarm.connect(f"{url}&loss={rng.uniform(0, 0.15)}&jumble=0.05") as fleet:
        emulator, A = emulator_of(fleet), fleet.load(X, code)
        boards, working = 6, set(range(6))
        for _ in range(RUN):
            board, fault = (
                int(rng.integers(boards)),
                rng.choice(list(_ODDS), p=list(_ODDS.values())),
            )
            strike: Callable[[int], None] | None = None
            if fault in ("death", "lie") and len(working) > 3:
                working.discard(board)
                strike = fleet.faults.kill if fault == "death" else partial(corrupt, fleet)
            elif fault == "reboot":
                working.add(board)
                strike = fleet.faults.restart
            elif fault == "join" and boards < 10:
                working.add(boards)
                boards += 1
                fleet.faults.join()
            elif fault == "rest":
                rest(fleet, rng.exponential(30))
            if strike is not None:
                later(fleet, rng.exponential(0.02), partial(strike, board))
            counts[fault] += strike is not None or fault in ("join", "rest")
            can_mix = url.endswith("65536") and A.code in ("layered", "mds") and not A.sparse
            if fault == "shuffle" and can_mix:
                A.shuffle()
                counts[fault] += 1
            counts += _job(A, X, emulator, rng)
    return counts


def _job(
    A: dotswarm.CodedMatrix, X: Any, emulator: Emulator, rng: np.random.Generator
) -> Counter[str]:
    w, began_at = rng.integers(-999, 999, (A.shape[1], 2)), emulator.now()
    deadline = rng.exponential(0.05) if rng.random() < 0.15 else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", dotswarm.WrongAnswerWarning)
        try:
            result = A.compute(w, deadline)
        except dotswarm.BoardError:
            return Counter(jobs=1, refused=1)
    wrong = (result.y != X @ w)[result.exact].any() or not (deadline or result.exact.all())
    hung = emulator.now() - began_at > _LONGEST_SECONDS
    return Counter(jobs=1, wrong=int(wrong), hung=int(hung), caught=len(caught))


def main(jobs: int = 2000, first: int = 0) -> None:
    """Check that no job is wrong, hangs or is refused."""
    totals, targets = Counter[str](), Targets()
    for seed in range(first, first + jobs // RUN):
        try:
            counts = run(seed)
        except BaseException as error:
            error.add_note(f"In the run of seed {seed}")
            raise
        if counts["wrong"] or counts["hung"] or counts["refused"]:
            print(f"Seed {seed}: {dict(counts)}")
        totals += counts
    print("Emulated chaos:", ", ".join(f"{name} {count:,}" for name, count in totals.items()))
    for name in ("wrong", "hung", "refused"):
        print(f"{name}: {totals[name]} {targets.at_most(totals[name], 0)}")
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
