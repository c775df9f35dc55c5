"""What the log of crashes and restarts costs an rv32:// board: `python -m benchmarks.crash_log`.

The board times its own work, which includes waits for the flash. Two runs at different cycles an
instruction tell the instructions from those waits.
"""

import json
from unittest.mock import patch

import dotswarm
from dotswarm._simulation.emulator.costs import CLOCK_HERTZ
from dotswarm._simulation.rv32 import board, firmware
from rig.rv32 import flashes_of, require_rv32

from .targets import Targets

# In `board.main`, the log's work lies between mounting the files and reading the settings.
_MAIN = b"""
import gc, json, machine, time
from dotswarm_node import board, quick_mount
mount, read_config = quick_mount.begin, board.read_config
heap = start = 0

def mount_and_start():
    global heap, start
    folder = mount()
    gc.collect()
    heap, start = gc.mem_alloc(), time.ticks_us()
    return folder

def stop_and_read_config(path):
    boot, kept = time.ticks_us() - start, gc.mem_alloc() - heap
    try:
        read_config("absent")
    except OSError as error:
        crash = time.ticks_us()
        from dotswarm_node import crash_log
        crash_log.report(machine.mem_backup(), error)
        crash = time.ticks_us() - crash
    with open("figures", "w") as file:
        json.dump([kept, boot, crash], file)
    return read_config(path)

quick_mount.begin, board.read_config = mount_and_start, stop_and_read_config
board.main()
"""


def _measure(cpi: int) -> list[int]:
    """Return the bytes of heap that a power-on leaves, its microseconds, and those of a crash."""
    files = firmware.firmware() | {"main.py": _MAIN}
    with (
        patch.object(board, "firmware", lambda: files),
        dotswarm.connect(f"rv32://?boards=1&cpi={cpi}") as fleet,
    ):
        fleet.faults.restart(0)
        figures: list[int] = json.loads(flashes_of(fleet)[0].read_file("figures"))
    return figures


def main() -> None:
    """Print the cost of a power-on and of a crash, each with the copy to flash."""
    require_rv32()
    targets, (kept, *usual), (_, *slower) = Targets(), _measure(2), _measure(3)
    for event, micros, more in zip(("a power-on", "a crash"), usual, slower, strict=True):
        thousands = (more - micros) * CLOCK_HERTZ / 1e9
        print(f"Logging {event}: {thousands:,.0f}k instructions; {micros / 1000:.0f} ms in all")
    print(f"Heap that stays taken: {kept} bytes {targets.at_most(kept, 500)}")
    targets.exit()


if __name__ == "__main__":
    main()
