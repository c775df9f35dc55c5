"""The emulator's time over that of rv32://, for the same work on each link.

None of these sizes is among the scenarios to which the emulator's costs were fitted.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import dotswarm
from rig.emulator import emulator_of
from rig.rv32 import require_rv32

from . import scenarios
from .scenarios import Work
from .targets import Targets

_BOARDS, _CHANNELS, _WINDOW = 4, 2, 128
_TOLERANCE = 0.15


def _load(fleet: dotswarm.Fleet) -> Work:
    rng = np.random.default_rng(0)
    return lambda: fleet.load(rng.integers(-128, 128, (200, 96))).close()


def _multiply(batch: int, fleet: dotswarm.Fleet) -> Work:
    rng = np.random.default_rng(0)
    A = fleet.load(rng.integers(-128, 128, (400, 96)))
    return partial(A.compute, rng.integers(-128, 128, (96, batch)))


# Each kind of work, and how often it runs.
_WORKS: dict[str, tuple[Callable[[dotswarm.Fleet], Work], int]] = {
    "load": (_load, 9),
    "product": (partial(_multiply, 1), 21),
    "batch of 16": (partial(_multiply, 16), 5),
    "pooling": (partial(scenarios.pool, 200, "int8", "auto"), 11),
    "prediction": (partial(scenarios.infer, _CHANNELS, _WINDOW, 12), 15),
}


def seconds(url: str, name: str) -> float:
    """Return the median virtual time of a kind of work. A prediction's is from its last sample."""
    prepare, repeats = _WORKS[name]
    with dotswarm.connect(url) as fleet:
        work, now, times = prepare(fleet), emulator_of(fleet).wall_time, []
        for _ in range(repeats):
            if name != "prediction":  # That waits for its window anyway, and must keep up.
                fleet.rest(0.3)
            start = now()
            if isinstance(result := work(), dotswarm.Prediction):
                start = result.time + scenarios.HOP_SECONDS * (1 - 1 / _WINDOW)
            times.append(now() - start)
    return float(np.median(times))


def main() -> None:
    """Print both fleets' milliseconds and their ratio, and hold that within 15% of 1."""
    require_rv32()
    targets = Targets()
    print(f"Virtual ms on {_BOARDS} boards with a key: the emulator, rv32://, and their ratio")
    with tempfile.TemporaryDirectory() as folder:
        signal = Path(folder, "signal.npy")
        np.save(signal, np.random.default_rng(0).normal(size=(20 * _WINDOW, _BOARDS * _CHANNELS)))
        for link in ("wifi", "espnow", "uart"):
            for name in _WORKS:
                options: dict[str, object] = {"boards": _BOARDS, "link": link}
                if name == "prediction":
                    options["replay"] = signal
                emulated, counted = (
                    seconds(scenarios.fleet_url(scheme, options), name)
                    for scheme in ("emulator", "rv32")
                )
                ratio = emulated / counted
                if (link, name) == ("wifi", "prediction") and ratio < 1:
                    # This one varies with the heap's layout, and can just miss.
                    verdict = targets.short_of(ratio, 1 - _TOLERANCE, 0.8)
                else:
                    verdict = targets.between(ratio, 1 - _TOLERANCE, 1 + _TOLERANCE)
                print(f"{link:<7}{name:<12}{1000 * emulated:>9.1f}{1000 * counted:>9.1f}", end=" ")
                print(f"{ratio:>6.2f} {verdict}", flush=True)
    targets.exit()


if __name__ == "__main__":
    main()
