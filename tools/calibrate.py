"""Fits the emulator's table of costs to the firmware's instructions: `python tools/calibrate.py`.

Run it after a change that makes the firmware faster or slower. It takes a minute on rv32://.

Each scenario of `benchmarks.scenarios` runs twice. On the emulator it gives the units of each item
of work, and on rv32:// the instructions in each part of the firmware. Each part's costs are a
non-negative least-squares fit of the one to the other. A board's speed bears on how the host paces
it, so the emulator's side is repeated with each new table.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

import dotswarm
from benchmarks.scenarios import Scenario, scenarios
from dotswarm._simulation.emulator import costs
from dotswarm._simulation.emulator.backend import Emulator
from dotswarm._simulation.emulator.board import VirtualBoard
from dotswarm._simulation.emulator.metering import FAMILIES
from dotswarm._simulation.rv32.backend import Rv32Emulator
from dotswarm._simulation.rv32.profile import Stack
from dotswarm._simulation.rv32.tally import Turn
from rig.emulator import emulator_of

_PASSES = 3
_SETTLE_SECONDS = 0.3  # For late frames, so that each run's work falls inside its own count.
_MOST_FRAME_MISMATCH = 0.05  # Beyond this, the two fleets did not do the same work.
_RIDGE = 1e-3  # It shares a cost evenly among items that always come together.


@dataclass(frozen=True)
class _Run:
    """What the boards did in one scenario."""

    work: Counter[str]  # On the emulator, units by item. On rv32://, instructions by part.
    frames: int


def _part_of_item(item: str) -> str:
    part, colon, _ = item.partition(":")
    return part if colon else "rest"


def _part_of_stack(stack: Stack) -> str:
    """Return which part of the firmware was running: some kernels, the link or the rest."""
    if any("/links/" in function.file for function in stack):
        return "link"
    if stack and stack[-1].native:
        family = Path(stack[-1].file).stem.partition("_")[2]
        if family in FAMILIES:
            return family
        if stack[-1].is_product_kernel:
            return "multiply"
    return "rest"


def _run(scheme: str, scenario: Scenario) -> _Run:
    with dotswarm.connect(scenario.url(scheme), timeout=60) as fleet:
        work = scenario.prepare(fleet)
        work()  # A role's first use costs more.
        fleet.rest(_SETTLE_SECONDS)
        before, counted = fleet.traffic, _start_counting(emulator_of(fleet))
        for _ in range(scenario.repeats):
            work()
        fleet.rest(_SETTLE_SECONDS)
        frames = fleet.traffic.frames_sent + fleet.traffic.frames_received
        return _Run(counted(), frames - before.frames_sent - before.frames_received)


def _start_counting(emulator: Emulator) -> Callable[[], Counter[str]]:
    """Return a function that gives all boards' work from now on."""
    if isinstance(emulator, Rv32Emulator):
        return partial(_by_part, [tally.record() for tally in emulator.tallies.values()])
    logs = [board.work for board in emulator.boards if isinstance(board, VirtualBoard)]
    for log in logs:
        log.units.clear()
    return lambda: sum((log.units for log in logs), Counter[str]())


def _by_part(recordings: list[list[Turn]]) -> Counter[str]:
    parts = Counter[str]()
    for turn in chain(*recordings):
        for stack, count in turn.profile.by_stack.items() if turn.profile else ():
            parts[_part_of_stack(stack)] += count
    return parts


def _fit(pairs: list[tuple[_Run, _Run]], part: str) -> dict[str, float]:
    """Return the costs of one part's items. An error counts as a share of its scenario's total."""
    items = sorted({item for run, _ in pairs for item in run.work if _part_of_item(item) == part})
    totals = np.array([counted.work.total() for _, counted in pairs])
    units = np.array([[run.work[item] for item in items] for run, _ in pairs]) / totals[:, None]
    shares = np.array([counted.work[part] for _, counted in pairs]) / totals
    scales = units.max(axis=0)
    system = np.vstack([units / scales, _RIDGE**0.5 * np.eye(len(items))])
    prices = nnls(system, np.pad(shares, (0, len(items))), maxiter=100 * len(items))[0] / scales
    return {item: float(f"{price:.3g}") for item, price in zip(items, prices, strict=True)}


def _error(emulated: _Run, counted: _Run, table: dict[str, float]) -> float:
    fitted = sum(table[item] * units for item, units in emulated.work.items())
    return fitted / counted.work.total() - 1


def main() -> None:
    """Write the table, and print the scenarios that it fits worst."""
    with scenarios() as every:
        counted = {scenario.name: _run("rv32", scenario) for scenario in every}
        for _ in range(_PASSES):
            pairs = {one.name: (_run("emulator", one), counted[one.name]) for one in every}
            alike = {
                name: (emulated, real)
                for name, (emulated, real) in pairs.items()
                if abs(emulated.frames / real.frames - 1) <= _MOST_FRAME_MISMATCH
            }
            parts = {_part_of_item(item) for run, _ in alike.values() for item in run.work}
            table: dict[str, float] = {}
            for part in sorted(parts):
                table |= _fit(list(alike.values()), part)
            costs.INSTRUCTIONS.clear()
            costs.INSTRUCTIONS.update(table)
    costs.TABLE_FILE.write_text(json.dumps(table, indent=2) + "\n", encoding="utf-8")
    errors = {name: _error(*pair, table) for name, pair in alike.items()}
    sizes = np.abs(list(errors.values()))
    print(f"Wrote {len(table)} costs, from {len(alike)} of {len(every)} scenarios.")
    print(f"Their instructions are off by a median of {np.median(sizes):.1%}, and most in these:")
    for name in sorted(errors, key=lambda name: -abs(errors[name]))[:8]:
        print(f"{errors[name]:+7.1%}  {name}")
    if unpriced := {item for run, _ in pairs.values() for item in run.work} - set(table):
        print(f"No scenario that was used has these: {', '.join(sorted(unpriced))}.")


if __name__ == "__main__":
    main()
