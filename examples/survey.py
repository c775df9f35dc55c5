"""Watch the boards from a second thread, as a status page would, while the first one computes."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np

import dotswarm

rng = np.random.default_rng(0)
X = rng.integers(-128, 128, (400, 32))
finished = Event()


def watch(fleet):
    """Print who is online whenever that changes, and return the last list."""
    shown = None
    while True:
        is_last = finished.wait(0.01)
        online = [board.name for board in fleet.survey() if board.online]
        if online != shown:
            print("Online:", *online)
            shown = online
        if is_last:
            return online


with dotswarm.connect("emulator://?boards=4") as fleet, ThreadPoolExecutor() as threads:
    A = fleet.load(X)
    watcher = threads.submit(watch, fleet)
    try:
        for step in range(100):
            if step == 50:
                fleet.faults.kill(2)
            w = rng.integers(-128, 128, 32)
            assert (A @ w == X @ w).all()
    finally:
        finished.set()
    assert watcher.result() == ["b0", "b1", "b3"]
print("All 100 products were exact.")
