"""Room for a matrix on rv32://, by `free`: `python -m benchmarks.chip_memory`.

Each figure is taken after the boards have used every role, in turn and with their arenas full.
"""

import itertools
import warnings
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._sensing.sampler import Sampler, sensing_group
from dotswarm._sensing.sampling import Sampling
from rig.rv32 import rv32_of

from .chip_work import signal_file

_COLUMNS = 64
_SPARE_BYTES = 2048  # Of the arena, for an encoder or a window of samples.


class Room(NamedTuple):
    """A board's memory, in bytes."""

    capacity: int
    system: int  # The least that the system has had free since the board booted.


def measure(free: int, sensors: bool, shards: int = 8, rounds: int = 2) -> Room:
    """Fill two boards with so many shards, and then use each role `rounds` times, in any order."""
    rng = np.random.default_rng(free)
    with signal_file(4096, 2) as path, warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # That of a board that has crashed.
        options = {
            "boards": 2,
            "free": free,
            "ram": 1 << 20,
            **({"replay": path} if sensors else {}),
        }
        with dotswarm.connect(f"rv32://?{urlencode(options)}", timeout=60) as fleet:
            capacity = min(board.capacity for board in fleet.boards)
            rows = (capacity - _SPARE_BYTES) // (_COLUMNS * shards) or 1
            matrices = rng.integers(-128, 128, (shards, 2 * rows, _COLUMNS))
            loaded = [(X, fleet.load(X, "uncoded")) for X in matrices]
            uses = [_stream, _pool, _encode, *([_sense] if sensors else [])] * rounds
            for index in rng.permutation(len(uses)):
                uses[index](fleet, rng)
                for X, A in loaded:
                    w = rng.integers(-128, 128, _COLUMNS)
                    np.testing.assert_array_equal(A @ w, X @ w)
            return Room(capacity, min(rv32_of(fleet).least_system_free()))


def _stream(fleet: dotswarm.Fleet, rng: np.random.Generator) -> None:
    X, W = rng.integers(-128, 128, (256, _COLUMNS)), rng.integers(-128, 128, (_COLUMNS, 32))
    with fleet.load(X, "uncoded") as A:
        np.testing.assert_array_equal(A @ W, X @ W)


def _pool(fleet: dotswarm.Fleet, rng: np.random.Generator) -> None:
    values = rng.integers(-(2**31), 2**31, (2, 1024), np.int32)
    for mode in ("gather", "overhear", "bitwise"):
        np.testing.assert_array_equal(fleet.pool(values, mode).max, values.max(axis=0))


def _encode(fleet: dotswarm.Fleet, rng: np.random.Generator) -> None:
    views = list(rng.normal(size=(2, 10, 8)))
    model = dotswarm.FusionClassifier(16, hidden=(16,), steps=2).fit(views, np.arange(10) % 2)
    np.testing.assert_array_equal(model.transform(views, fleet), model.transform(views))


def _sense(fleet: dotswarm.Fleet, rng: np.random.Generator) -> None:
    samples = dotswarm.telemetry(fleet, rate=500, window=256, error=0.01)
    if len(list(itertools.islice(samples, 2))) < 2:
        raise AssertionError("the boards sent no samples")
    samples.close()
    with sensing_group(session_of(fleet)) as group:
        sampler = Sampler(group, [0, 1], Sampling(500, 128, 32))
        if not next(iter(sampler.windows(sampler.features))):
            raise AssertionError("the boards gave no features")
    detector = dotswarm.AnomalyDetector().fit(
        {name: rng.normal(size=(20, 11)) for name in group.names}
    )
    detector.sampling_ = Sampling(500, 64, 8)
    with closing(detector.infer(fleet)) as predictions:
        if next(predictions).missing:
            raise AssertionError("the boards gave no verdict")


def main() -> None:
    """Print the table of docs/memory.md."""
    print("free: room and the system's least free bytes, with the default roles; with sensors")
    for free in (70_000, 80_000, 90_000, 100_000, 110_000, 130_000, 160_000):
        print(f"{free:7,}:", *(f"{n:7,}" for on in (False, True) for n in measure(free, on)))


if __name__ == "__main__":
    main()
