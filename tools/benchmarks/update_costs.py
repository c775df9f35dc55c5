"""What updates cost a board on rv32://, in heap, instructions and virtual time.

Run it as `python -m benchmarks.update_costs`.
"""

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._updating.procedure import flash_needed
from dotswarm_protocol import updating
from rig import updates
from rig.rv32 import require_rv32, rv32_of

from .chip_work import signal_file

_LINKS = "link=wifi", "link=wifi&loss=0.1", "link=espnow", "link=uart"


def _room(has_sensor: bool) -> None:
    """Print a board's room without and with updates, and what its system keeps during one."""
    with signal_file(16, 1) as path:
        url = "rv32://?boards=1&free=100000" + (f"&replay={path}" if has_sensor else "")
        with dotswarm.connect(url) as fleet:
            without = fleet.boards[0].capacity
            updates.allow_updates(fleet, 0)
            room = fleet.boards[0].capacity
            update = updates.prepared(fleet)
            update.exchange.switch()
            before, frames = fleet.instructions[0], fleet.traffic.frames_sent
            update.exchange.send(update.files, lambda count: None)
            spent, frames = fleet.instructions[0] - before, fleet.traffic.frames_sent - frames
            kept = rv32_of(fleet).least_system_free()[0]
            update.exchange.conclude(updating.TRY)
            kept = min(kept, rv32_of(fleet).least_system_free()[0])
    total = sum(map(len, update.files.values()))
    print(f"With {'sensors' if has_sensor else 'the default roles'}:")
    print(f"  Room for a matrix: {without:,} bytes; with updates allowed, {room:,}")
    print(f"  The system keeps {kept:,} bytes during an update")
    print(f"  {len(update.files)} files of {total:,} bytes need {flash_needed(update.files):,}")
    print(f"  Receiving them: {spent / 1000:,.0f}k instructions in {frames} frames")


def _seconds(options: str) -> float:
    with dotswarm.connect(f"rv32://?boards=1&{options}") as fleet:
        updates.allow_updates(fleet, 0)
        backend = session_of(fleet).backend
        start = backend.now()
        updates.update(fleet)
        return backend.now() - start


def main() -> None:
    """Print the figures of docs/performance.md."""
    require_rv32()
    with updates.own_settings():
        _room(has_sensor=False)
        _room(has_sensor=True)
        for options in _LINKS:
            print(f"An update with {options}, without its boots: {_seconds(options):.1f} s")


if __name__ == "__main__":
    main()
