"""Whether `dotswarm serve` lasts a month on the simulated machine: its memory, and its history.

python -m benchmarks.service [SECONDS BETWEEN WINDOWS [BYTES OF HISTORY]]
"""

import gc
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from itertools import cycle
from pathlib import Path

from dotswarm._sensing.sampling import Sampling
from dotswarm._service.history import LEAST_BYTES
from dotswarm._service.live import Pace
from dotswarm._service.machine import BOARDS, CONDITIONS, Machine
from dotswarm._service.metrics import as_metrics
from dotswarm._service.plan import Settings
from dotswarm._service.service import Service

from .targets import Targets

_DAY, _DAYS, _SETTLED = 86400, 30, 10
_SAMPLES = 128  # In a window.
_WINDOWS_A_POLL = 10


def resident_bytes() -> int:
    """Return the memory that this process holds, which includes SQLite's."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main(seconds: int = 300, limit: int = LEAST_BYTES) -> None:
    """Run 30 days, in which a board loses its power once a day, and the model changes weekly.

    The machine's condition changes at every window, so that the history grows as fast as it can.
    """
    targets, daily = Targets(), _DAY // seconds
    machine = Machine(Sampling(_SAMPLES / seconds, _SAMPLES, 4))
    conditions, blocks, resident, largest, lacking = cycle(CONDITIONS), [], [], 0, 0
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), Path(name, "history.sqlite")
        service = Service(folder, machine, Settings(), None, limit, pace=Pace.FREE)
        with closing(service), closing(service.live.windows()) as windows:
            began = service.live.now()
            for day, board in zip(range(_DAYS), cycle(BOARDS)):
                service.use("example-alarm" if day % 7 == 6 else "example-classifier")
                for window in range(daily):
                    machine.set_condition(next(conditions))
                    machine.set_power(board, window != daily // 2)
                    next(windows)
                    lacking += any(one.state == "missing" for one in service.live.boards.reports)
                    if window % _WINDOWS_A_POLL == 0:
                        as_metrics(service.status())
                        service.history.save()
                        largest = max(largest, file.stat().st_size)
                service.history.timeline(began, service.live.now())
                if day + 1 in (_SETTLED, _DAYS):
                    gc.collect()
                    blocks.append(sys.getallocatedblocks())
                    resident.append(resident_bytes())
            status = service.status()
        with closing(sqlite3.connect(file)) as database:
            kept, written = database.execute("SELECT count(*), max(id) FROM spans").fetchone()

    restarts, lost = sum(board["restarts"] for board in status["boards"]), status["lost_windows"]
    objects, memory = (one[-1] - one[0] for one in (blocks, resident))
    days, dropped = (status["time"] - began) / _DAY, written - kept
    print(f"serve for {days:.1f} days: {status['windows']:,} windows, one every {seconds} s")
    for figure, verdict in (
        (f"{restarts} restarts of a board", targets.at_least(restarts, _DAYS)),
        (f"{lost} windows lost", targets.at_most(lost, 0)),
        (f"{lacking} windows lack a board", targets.at_most(lacking, 2 * _DAYS)),
        (f"{objects:+,} Python objects from day {_SETTLED} on", targets.at_most(objects, 500)),
        (f"{memory:+,} of {resident[-1]:,} resident bytes", targets.at_most(memory, 2_000_000)),
        (f"{largest:,} bytes of history at most", targets.at_most(largest, limit)),
        (f"{dropped:,} of its {written:,} spans dropped", targets.at_least(dropped, 1)),
    ):
        print(f"  {figure} {verdict}")
    targets.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
