"""The firmware's use of the heap under real MicroPython, on a real broker."""

import json
import re
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np

import dotswarm
from dotswarm._provision import programs
from dotswarm._provision.broker import Broker
from dotswarm._provision.compiler import compile_firmware
from dotswarm._provision.process_group import ProcessGroup

from .targets import Targets

_PROBE = Path(__file__).with_name("board") / "heap_probe.py"


def measure() -> dict[str, int]:
    """Run two products on a probed board, and return the probe's counts by name."""
    with closing(ProcessGroup()) as group:
        account, micropython = Broker(group).account, programs.micropython()
        compile_firmware(group.folder, micropython.arch)
        # No Wi-Fi is configured, as its stand-in would allocate where the real driver does not.
        (group.folder / "network.py").touch()
        config = group.folder / "config.json"
        settings = {"version": 1, "name": "b0", "roles": ["store", "products"]}
        config.write_text(json.dumps({**settings, "link": "mqtt", "mqtt": asdict(account)}))
        probe = group.spawn([micropython.path, _PROBE, config], {"MICROPYPATH": str(group.folder)})
        rng = np.random.default_rng(0)
        w = rng.integers(-128, 128, (64, 32))
        with dotswarm.connect(f"{account.url}?boards=1") as fleet:
            # Uncoded, so that the board must compute all its rows, of 8 bits and of 16.
            matrices = [rng.integers(-half, half, (300, 64)) for half in (128, 2048)]
            for X, A in [(X, fleet.load(X, "uncoded")) for X in matrices]:
                if not np.array_equal(A @ w, X @ w):
                    raise AssertionError("the answer differs from NumPy's")
        probe.process.wait(10)
        return {
            name: int(count) for name, count in re.findall(r"(?m)^(\w+) (\d+)$", probe.output())
        }


def main() -> None:
    """Print the counts beside their targets, and exit with a failure if one is missed."""
    counts, targets = measure(), Targets()
    print("Heap bytes under MicroPython's unix port")
    verdict = targets.at_most(counts["code"], 42_000)
    print(f"core, Wi-Fi, MQTT and products: {counts['code']:,} {verdict}")
    print(f"buffers beside the shards: {counts['buffers']:,}")
    verdict = targets.at_most(counts["allocated"], 0)
    print(f"allocated in {counts['steps']} steps of a job, with sending: ", end="")
    print(f"{counts['allocated']} {verdict}")
    targets.exit()


if __name__ == "__main__":
    main()
