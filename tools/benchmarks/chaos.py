"""Every operation on an emulated fleet in which everything goes wrong: `chaos [RUNS [FIRST SEED]]`.

Each 50 runs of the state machine follow from one seed, so `chaos 50 SEED` replays a failure. It is
shrunk, and printed as the calls that lead to it.
"""

import logging
import math
import sys

from rig.state_machine import FleetMachine, run_machine

_RUNS_A_SEED = 50


def main(runs: int = 2000, first: int = 0) -> None:
    """Check that no run has a wrong value, an error, or a call that outlasts its timeout."""
    logging.getLogger("dotswarm").setLevel(logging.ERROR)  # Sensing tells of every lost board.
    for seed in range(first, first + math.ceil(runs / _RUNS_A_SEED)):
        try:
            run_machine(seed, min(runs, _RUNS_A_SEED))
        except BaseException as error:
            error.add_note(f"In the runs of seed {seed}")
            raise
    counts = ", ".join(f"{name} {count:,}" for name, count in FleetMachine.counts.most_common())
    print(f"Emulated chaos, with no failure (target: none): {counts}\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
