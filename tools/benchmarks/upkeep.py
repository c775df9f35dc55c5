"""What flash, repair and shuffles save, and whether `infer` lasts a month, all emulated."""

import gc
import tempfile
import tracemalloc
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import dotswarm
from dotswarm._coding import CODES
from dotswarm._sensing.sampling import Sampling
from rig.emulator import emulator_of

from .targets import Targets

_DAY = 86400


def air(fleet: dotswarm.Fleet) -> int:
    """Return the bytes that the fleet has put on the air so far."""
    return emulator_of(fleet).air_use()[1]


def flash(targets: Targets) -> None:
    """Check that loading a matrix again sends little."""
    X = np.random.default_rng(0).integers(-128, 128, (960, 128))
    with dotswarm.connect("emulator://?boards=8&key=on") as fleet:
        fleet.load(X)
        before = fleet.traffic.bytes_sent
        fleet.load(X)
        share = 100 * (fleet.traffic.bytes_sent - before) / X.size
        print(f"Reloading 960x128 sends {share:.2f}% of its bytes {targets.at_most(share, 2)}")


def replacement(targets: Targets, seed: int = 0) -> None:
    """Check the bytes that are uploaded once one of 8 boards is replaced, over that one's share.

    The new board comes at once, or after the matrix has been coded anew for the other seven. A
    private code is left out, since it must give every board new masks.
    """
    rng = np.random.default_rng(0)
    X, w = rng.integers(-128, 128, (960, 128)), rng.integers(-128, 128, 128)
    url = f"emulator://?boards=8&link=wifi&key=on&ram=1000000&seed={seed}"
    print("One of 8 boards is replaced, at once or late. Over its share: the bytes uploaded, with")
    print("repeats, and in brackets all that the host sends for the repair and a product")
    for code in ["auto", *(name for name in CODES if name != "lagrange")]:
        print(f"  {code:<12}", end="")
        for is_late in (False, True):
            with dotswarm.connect(url) as fleet:
                A = fleet.load(X, code)
                share, holders = A.board_bytes[2], len(A.board_bytes)
                fleet.faults.kill(2)
                for _ in range(3 * is_late):
                    A @ w
                    fleet.rest(20)
                before = fleet.traffic
                fleet.faults.join()
                fleet.rest(60 if is_late else 1)
                is_right = np.array_equal(A @ w, X @ w)
                if not is_right or len(A.board_bytes.keys() - {2}) != holders:
                    raise AssertionError("the matrix was not repaired")
                ratio = (fleet.traffic.shard_bytes_sent - before.shard_bytes_sent) / share
                sent = (fleet.traffic.bytes_sent - before.bytes_sent) / share
            print(f" {ratio:.2f} [{sent:.2f}] {targets.at_most(ratio, 1.3)}", end="")
        print()


def shuffle(targets: Targets) -> None:
    """Check a shuffle's air bytes against those of uploading new parity rows."""
    X = np.random.default_rng(0).integers(-128, 128, (960, 128))
    with dotswarm.connect("emulator://?key=on&boards=8&link=espnow&flash=0") as fleet:
        A, costs = fleet.load(X), []
        for _ in range(2):
            before = air(fleet)
            A.shuffle()
            costs.append(air(fleet) - before)
        # The rival is a plain upload of as many 16-bit rows as the parity has.
        before = air(fleet)
        fleet.load(X[:480] * 100, "uncoded")
        rival = air(fleet) - before
    for name, cost in zip(("The first shuffle", "A later one"), costs, strict=True):
        print(f"{name} on espnow: {cost:,} air bytes, {cost / rival:.2f} of sending", end=" ")
        print(f"each board its parity {targets.at_most(cost / rival, 0.5)}")


def month(targets: Targets) -> None:
    """Check that 30 days of `infer`, with daily restarts, miss few boards and leak no memory."""
    sampling, rng = Sampling(0.01, 8, 0), np.random.default_rng(0)
    daily = round(_DAY * sampling.rate / sampling.window)
    views = {name: rng.normal(size=(20, 3)) for name in ("b0", "b1")}
    model = dotswarm.FusionClassifier(4, hidden=(4,), steps=5).fit(views, ["a", "b"] * 10)
    model.fitted_ = replace(model.fitted_, sampling=sampling)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "signal.npy"), rng.normal(size=(30 * daily * sampling.window, 2)))
        fleet = dotswarm.connect(
            f"emulator://?boards=2&key=on&loss=0.02&replay={folder}/signal.npy"
        )
    with fleet:
        predictions, sizes, whole, times = model.infer(fleet), [], 0, [0.0, 0.0]
        tracemalloc.start()
        for day in range(30):
            for prediction in islice(predictions, daily):
                whole += not prediction.missing
                times = [times[0] or prediction.time, prediction.time]
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
            fleet.faults.restart(day % 2)
        tracemalloc.stop()
        predictions.close()
    lacking, growth = 100 - 100 * whole / (30 * daily), sizes[-1] - sizes[5]
    print(
        f"infer for {(times[1] - times[0]) / _DAY:.1f} days, with a restart each day and 2% loss:"
    )
    print(f"  {lacking:.1f}% of predictions lack a board {targets.at_most(lacking, 3)}")
    print(f"  memory grew by {growth:,} bytes from day 6 on {targets.at_most(growth, 20_000)}")


def main() -> None:
    """Run the four checks."""
    targets = Targets()
    for part in (flash, replacement, shuffle, month):
        part(targets)
    targets.exit()


if __name__ == "__main__":
    main()
