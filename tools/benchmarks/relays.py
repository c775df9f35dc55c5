"""A combining relay beside plain forwarding, and shuffles with the boards' own coefficients.

`python -m benchmarks.relays N` times N products for each entry of the manual's table. Without N,
it runs a few for one of its rows. Either way, it counts both roles' costs on rv32://.
"""

import sys
import time
from typing import NamedTuple

import numpy as np

import dotswarm
from dotswarm_protocol import choosing, combining, frames, messages
from rig.emulator import emulator_of, node
from rig.rv32 import require_rv32, rv32_of

from .chip_work import outside_collector, sent
from .targets import Targets

_RELAYED = "boards=4&far=1,2,3&link=espnow&key=on&flash=0"
_COLUMNS = 64
# Each way of relaying gets the code that suits it best.
_CODES = "uncoded", "layered", "layered:redundancy=2", "replication"
_WAYS = "plain", "twice", "combining"


class Cost(NamedTuple):
    """The mean cost of a product. Frames are all those on the radio, on either hop."""

    ms: float
    ms_error: float  # The standard error.
    frames: float
    code: str

    def __str__(self) -> str:
        return f"{self.ms:6.0f} ±{self.ms_error:3.0f} ms {self.frames:5.1f} frames, {self.code:<20}"


def _forward_results_twice(fleet: dotswarm.Fleet) -> None:
    """Make the relay the simplest rival that also hides a loss on its own hop."""
    relay = node(fleet, 0)
    forward = relay.forward
    assert forward is not None

    def twice(frame: memoryview, destination: int) -> None:
        for _ in range(2 if frame[frames.KIND_AT] == messages.RESULT else 1):
            forward(frame, destination)

    relay.forward = twice


def product_cost(way: str, code: str, rows: int, link: str, products: int) -> Cost:
    """Run products one after another, so that each pays for what the last left on the link."""
    rng = np.random.default_rng(0)
    X = rng.integers(-128, 128, (rows, _COLUMNS))
    roles = "products,combiner" if way == "combining" else "products"
    with dotswarm.connect(f"emulator://?{_RELAYED}&{link}&roles={roles}", timeout=60) as fleet:
        if way == "twice":
            _forward_results_twice(fleet)
        A = fleet.load(X, code, repair=False, progress=False)
        while len(A.board_bytes) < len(fleet.boards):  # A board has missed the roll call.
            fleet.survey()
            A.rebalance()
        before, times = emulator_of(fleet).air_use()[0], []
        for w in rng.integers(-128, 128, (products, _COLUMNS)):
            result = A.compute(w)
            np.testing.assert_array_equal(result.y, X @ w)
            times.append(1000 * result.elapsed)
        count = emulator_of(fleet).air_use()[0] - before
    return Cost(float(np.mean(times)), np.std(times) / products**0.5, count / products, code)


def race(rows: int, link: str, products: int) -> None:
    """Print the cost of each way of relaying, with its fastest code."""
    print(f"{rows} x {_COLUMNS}, {link}")
    for way in _WAYS:
        best = min(product_cost(way, code, rows, link, products) for code in _CODES)
        print(f"  {way:<10}", best, flush=True)


def _heap_taken(options: str, role: str) -> int:
    """Return the bytes of board 0's heap that one more role takes."""
    left = []
    for roles in (options, f"{options},{role}"):
        with dotswarm.connect(f"rv32://?{roles}&ram=1000000", timeout=60) as fleet:
            left.append(fleet.boards[0].capacity + fleet.boards[0].free_heap)
    return int(left[0] - left[1])


def _instructions(options: str, role: str, kind: int) -> float:
    """Count board 0's instructions in a role, for each frame of a kind that it sends or answers.

    The turns that send such a frame count whole. Collections are left out.
    """
    rng = np.random.default_rng(0)
    X, w = rng.integers(-128, 128, (256, _COLUMNS)), rng.integers(-128, 128, _COLUMNS)
    with dotswarm.connect(f"rv32://?{options},{role}", timeout=60) as fleet:
        A = fleet.load(X, "layered", progress=False)
        turns = rv32_of(fleet).tallies[0].record()
        if role == "chooser":
            A.shuffle()
        for _ in range(3):
            np.testing.assert_array_equal(A @ w, X @ w)
            fleet.rest(0.3)
    total = count = 0
    for turn in turns:
        assert turn.profile
        sends = sent(turn, kind) or sent(turn, messages.REPLY, kind)
        count += sends
        for stack, instructions in turn.profile.by_stack.items():
            is_own = any(function.file.endswith(f"{role}.py") for function in stack)
            total += instructions if (sends or is_own) and outside_collector(stack) else 0
    return total / count


def chip_costs(targets: Targets) -> None:
    """Print the heap that each role takes, and its instructions."""
    print("\nOn rv32://, with 256 x 64 bytes on 4 boards")
    relayed, direct = f"{_RELAYED}&roles=products", "boards=4&key=on&flash=0&roles=mixer"
    for role, options, kind, work, most_bytes, most in (
        ("combiner", relayed, combining.COMBINATION, "a sum of three results", 5120, 220_000),
        ("chooser", direct, choosing.CHOOSE, "choosing 32 coefficients", 3072, 300_000),
    ):
        taken, counted = _heap_taken(options, role), _instructions(options, role, kind)
        print(f"  {role}: {taken:,} bytes of heap {targets.at_most(taken, most_bytes)}")
        print(f"    {counted:,.0f} instructions for {work} {targets.at_most(counted, most)}")


def shuffle_costs() -> None:
    """Print the host's time for a shuffle, and how many leave the code proof against two deaths."""
    print("\n20 shuffles of 960 x 128 on 8 boards")
    X = np.random.default_rng(0).integers(-128, 128, (960, 128))
    for who, roles in (("the host's", "mixer"), ("the boards'", "chooser")):
        with dotswarm.connect(f"emulator://?link=ideal&flash=0&roles={roles}") as fleet:
            A, seconds, safe = fleet.load(X, "layered", progress=False), 0.0, 0
            for _ in range(20):
                began = time.process_time()
                A.shuffle()
                seconds += time.process_time() - began
                safe += A.survives >= 2
        print(f"  {who} coefficients: {seconds / 20:.2f} s each; {safe} survive any two deaths")


def main(products: int | None) -> None:
    """Print the tables, and hold both roles to their costs on a chip."""
    print(f"Emulated; three boards behind one relay; mean of {products or 8} products")
    if products is None:
        race(64, "loss=0.15", 8)
    else:
        for rows in (64, 960):
            for loss in (0, 0.05, 0.15):
                race(rows, f"loss={loss}", products if loss else products // 5)
        race(960, "loss=0.15&baud=usb", products)
        shuffle_costs()
    require_rv32()
    targets = Targets()
    chip_costs(targets)
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None)
