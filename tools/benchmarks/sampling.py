"""Whether boards sample without gaps, and in step: `python -m benchmarks.sampling [SECONDS]`.

On rv32://, two boards infer from a model of a fast sensor for so many seconds. On the emulator, two
boards with unequal clocks sample for as many times 24 minutes, so that 60 gives a day.
"""

import argparse
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._sensing.sampler import Sampler, sensing_group
from dotswarm._sensing.sampling import Sampling
from dotswarm._simulation.emulator import board, costs
from dotswarm_protocol import frames
from rig.emulator import emulator_of
from rig.rv32 import require_rv32

from .targets import Targets

# A sensor with a clock of its own, which hands over whole chunks, and fails if its queue overflows.
_SENSOR = """\
import os, time
FORMAT = {format!r}
noise = memoryview(os.urandom(512))
at = held = 0
is_served = False

def start(rate):
    global at
    at = time.ticks_us()

def readinto(block):
    global at, held, is_served
    print()  # The emulator counts a turn as work only if it has input or output.
    chunks = time.ticks_diff(time.ticks_us(), at) // {chunk_us}
    at, held = time.ticks_add(at, chunks * {chunk_us}), held + chunks * {chunk_bytes}
    if held > {most_bytes}:
        held = 0
        if is_served:
            raise OSError("overflow")
    size = min(held, len(block))
    block[:size] = noise[:size]
    held, is_served = held - size, True
    time.sleep_us({byte_us} * (size + 8))
    return size
"""
# The queues are those of examples/sensors/, and the accelerometer's bus runs at 400 kHz.
_ACCELEROMETER = {"format": ">3h", "chunk_us": 1000, "chunk_bytes": 6, "most_bytes": 1020}
_MICROPHONE = {"format": "<h", "chunk_us": 16_000, "chunk_bytes": 512, "most_bytes": 2560}
_CASES = {
    "3 channels at 1 kHz": (_ACCELEROMETER | {"byte_us": 23}, 3, Sampling(1000, 1000, 8, 500), 64),
    "A microphone at 16 kHz": (
        _MICROPHONE | {"byte_us": 0},
        1,
        Sampling(16_000, 16_000, 16, 8000, frames=10),
        32,
    ),
}
_SKEWS = {"b0": 25e-6, "b1": -25e-6}


def _gaps(name: str, seconds: int, targets: Targets) -> None:
    sensor, channels, sampling, hidden = _CASES[name]
    rng, count = np.random.default_rng(0), round((seconds - 1) / sampling.hop_seconds) + 1
    views = {n: rng.normal(size=(20, channels * sampling.features)) for n in ("b0", "b1")}
    model = dotswarm.FusionClassifier(hidden=(hidden,), steps=2).fit(views, ["a", "b"] * 10)
    model.sampling_ = sampling
    samplers, create = [], Sampler.__init__

    def watched(sampler: Sampler, *arguments: Any, **options: Any) -> None:
        samplers.append(sampler)
        create(sampler, *arguments, **options)

    with tempfile.TemporaryDirectory() as folder, patch.object(Sampler, "__init__", watched):
        (path := Path(folder, "sensor.py")).write_text(_SENSOR.format(**sensor), "utf-8")
        with dotswarm.connect(f"rv32://?boards=2&link=espnow&roles=encoder&sensor={path}") as fleet:
            stream, now = model.infer(fleet), emulator_of(fleet).now
            found = [next(stream)]
            start, before = now(), np.array(fleet.instructions)
            found += islice(stream, count - 1)
            work = (fleet.instructions - before).max() / (now() - start)
            stream.close()
    busy = 100 * work * costs.CYCLES_PER_INSTRUCTION / costs.CLOCK_HERTZ
    lost, lacking = samplers[0].lost.total(), sum(bool(one.missing) for one in found)
    lacking += round((found[-1].time - found[0].time) / sampling.hop_seconds) + 1 - count
    print(f"{name}, {count} windows of {sampling}:")
    print(f"  {lost} samples lost {targets.at_most(lost, 0)}")
    print(f"  {lacking} windows skipped, or without a board {targets.at_most(lacking, 0)}")
    print(f"  busy for {busy:.0f}% of the time {targets.at_most(busy, 50)}")


def _drift(hours: float, targets: Targets) -> None:
    sampling, reads = Sampling(0.2, 12, 0, 6), list[list[float]]()
    count = round(hours * 3600 / sampling.hop_seconds)

    class Sensor:
        def __init__(self, signal: Any, work: costs.WorkLog) -> None:
            self._work, self._times = work, list[float]()
            reads.append(self._times)

        def read(self) -> float:
            self._times.append(now() + self._work.seconds)
            return self._times[-1] % 1

    def micros(self: board.VirtualBoard) -> int:
        seconds = (self._clock.now + self.work.seconds) * (1 + skews[self.address])
        return round(seconds * 1e6) & frames.ID_MASK

    skews = {frames.address_of(name): skew for name, skew in _SKEWS.items()}
    now: Callable[[], float] = float  # Until there is a fleet.
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(board, "Replay", Sensor),
        patch.object(board.VirtualBoard, "micros", micros),
    ):
        np.save(path := Path(folder, "signal.npy"), np.zeros((1, 2)))
        url = f"emulator://?boards=2&link=espnow&loss=0.02&replay={path}"
        with dotswarm.connect(url) as fleet, sensing_group(session_of(fleet)) as group:
            now, sampler = emulator_of(fleet).now, Sampler(group, [0, 1], sampling)
            for times in reads:
                times.clear()
            whole = sum(islice(sampler.windows(lambda window: len(window.ready) == 2), count))
    # A board that slipped by a sample would be a whole period apart.
    first, second = (np.array(times[: count * sampling.hop : sampling.hop]) for times in reads)
    apart = 1000 * np.abs(first - second)
    print(f"Clocks 50 ppm apart for {hours:g} h, {whole} of {count} windows of {sampling} whole:")
    print(f"  the last starts {apart[-1]:.2f} ms apart {targets.at_most(apart[-1], 5)}")
    print(f"  the worst {apart.max():.2f} ms {targets.at_most(apart.max(), 5)}")


def main() -> None:
    """Print what each sensor loses and costs, and how far windows drift apart."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=int, default=60)
    seconds, targets = parser.parse_args().seconds, Targets()
    if seconds < 2:
        parser.error("seconds takes 2 or more")
    require_rv32()
    for name in _CASES:
        _gaps(name, seconds, targets)
    _drift(24 * seconds / 60, targets)
    targets.exit()


if __name__ == "__main__":
    main()
