"""A simulated pump with four emulated boards, for those who have no boards yet."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed
from dotswarm._fleet.connection import DEFAULT_TIMEOUT
from dotswarm._fleet.fleet import Fleet
from dotswarm._fusion.detector import AnomalyDetector
from dotswarm._fusion.evaluation import Evaluation, train_and_evaluate
from dotswarm._fusion.models import FusionClassifier
from dotswarm._numeric.arrays import Floats
from dotswarm._sensing import holdout
from dotswarm._sensing.features import features_of
from dotswarm._sensing.recordings import Recording
from dotswarm._sensing.sampling import Sampling
from dotswarm._simulation.emulator.backend import Emulator
from dotswarm._simulation.emulator.channels import Wifi
from dotswarm._simulation.scenario import DEFAULT_RAM, BoardSpec

_RATE = 1024
SAMPLING = Sampling(_RATE, 512, 16)

# The pump has five causes of vibration: three tones, in Hz, and two bands of noise.
_TONES = np.array([24.6, 100, 172.2])  # The shaft, the motor's hum, and the impeller's vanes.
_NOISES = (350, 35), (420, 130)  # The centre and width of a bearing's ringing, and of bubbles.
# How strongly each board feels each cause, and how strong each cause is in each condition.
BOARDS = {
    "bearing": (0.4, 0.1, 0.1, 1, 0.1),
    "motor": (0.5, 0.4, 0.03, 0.15, 0.03),
    "pipe": (0.1, 0.02, 0.2, 0.03, 1),
    "pump": (0.3, 0.05, 0.5, 0.12, 0.6),
}
CONDITIONS = {
    "healthy": (1, 1, 1, 0.02, 0.02),
    "unbalanced": (3, 1, 1, 0.02, 0.02),
    "worn bearing": (1, 1, 1, 0.4, 0.02),
    "cavitation": (1, 1, 0.6, 0.02, 0.5),
    "stopped": (0, 0, 0, 0, 0),
}
_SENSOR_NOISE = 0.04
_LOAD_SWING, _LOAD_SECONDS = 0.1, 13  # The load drifts, and all vibration with it.
_NOISE_SAMPLES = 30_000  # After which a band of noise repeats.
_EXAMPLE_WINDOWS, _EXAMPLE_STEPS = 80, 250


class Machine:
    """The simulated pump: its condition, its vibration, and the fleet that feels it."""

    def __init__(self, sampling: Sampling = SAMPLING) -> None:
        """At another `sampling` rate the boards get the same samples, only sooner or later."""
        self.sampling = sampling
        self.condition = "healthy"
        self._rng = np.random.default_rng(0)
        self._noises = np.column_stack([self._band_of_noise(*band) for band in _NOISES])
        self._dead: set[str] = set()
        specs = [
            BoardSpec(name, DEFAULT_RAM, 1, dies=False, source=_Sensor(self, name))
            for name in BOARDS
        ]
        self._fleet = Fleet(Emulator(specs, Wifi, (0, 0), "", 0, DEFAULT_TIMEOUT))

    def connect(self) -> AbstractContextManager[Fleet]:
        """Return the fleet, for a `with` block that it outlasts, as real boards would."""
        return nullcontext(self._fleet)

    def set_condition(self, condition: str) -> None:
        """Put the pump in one of the `CONDITIONS`."""
        if condition not in CONDITIONS:
            raise InputError(f"The conditions are {listed(CONDITIONS)}; got {condition!r}.")
        self.condition = condition

    def set_power(self, board: str, is_on: bool) -> None:
        """Cut a board's power, or give it back, which boots the board afresh."""
        if board not in BOARDS:
            raise InputError(f"The boards are {listed(BOARDS)}; got {board!r}.")
        number = list(BOARDS).index(board)
        if not is_on:
            self._fleet.faults.kill(number)
            self._dead = self._dead | {board}
        elif board in self._dead:
            self._fleet.faults.restart(number)
            self._dead = self._dead - {board}

    def status(self) -> dict[str, Any]:
        """Return the machine's part of /api/status."""
        return {
            "condition": self.condition,
            "conditions": list(CONDITIONS),
            "dead": sorted(self._dead),
        }

    def vibration(self, board: str, condition: str, first: int, count: int) -> Floats:
        """Return some of the samples that a board feels, from the one with index `first` on."""
        indices = np.arange(first, first + count)
        turns = 2 * np.pi * indices / _RATE
        causes = np.hstack(
            [np.sin(turns[:, None] * _TONES), self._noises[indices % _NOISE_SAMPLES]]
        )
        load = 1 + _LOAD_SWING * np.sin(turns / _LOAD_SECONDS)
        felt: Floats = load * (causes @ np.multiply(BOARDS[board], CONDITIONS[condition]))
        return felt + self._rng.normal(0, _SENSOR_NOISE, count)

    def examples(self) -> Iterator[tuple[str, FusionClassifier | AnomalyDetector, Evaluation]]:
        """Train an alarm, and a classifier of every condition. Yield each with its name."""
        recordings = [self._recording(condition) for condition in CONDITIONS]
        for name, model, taught in (
            ("example-alarm", AnomalyDetector(false_alarms=1e-5, smoothing=2), recordings[:1]),
            (
                "example-classifier",
                FusionClassifier(hidden=(32,), steps=_EXAMPLE_STEPS),
                recordings,
            ),
        ):
            yield name, model, train_and_evaluate(model, holdout.split(taught), None, "auto")

    def _recording(self, condition: str) -> Recording:
        """Return what the boards would record in a condition, computed on the host."""
        sampling = self.sampling
        count = sampling.window + (_EXAMPLE_WINDOWS - 1) * sampling.hop
        views = [features_of(self.vibration(b, condition, 0, count), sampling) for b in BOARDS]
        windows = [dict(zip(BOARDS, rows, strict=True)) for rows in zip(*views, strict=True)]
        return Recording(condition, sampling, dict.fromkeys(BOARDS, 1), windows)

    def _band_of_noise(self, centre: float, width: float) -> Floats:
        hertz = np.fft.rfftfreq(_NOISE_SAMPLES, 1 / _RATE)
        white = np.fft.rfft(self._rng.normal(size=_NOISE_SAMPLES))
        noise = np.fft.irfft(white * np.exp(-(((hertz - centre) / width) ** 2)))
        scaled: Floats = noise / noise.std()
        return scaled


class _Sensor:
    """A board's accelerometer on the machine, as a block source."""

    FORMAT = "<f"

    def __init__(self, machine: Machine, board: str) -> None:
        self._machine, self._board = machine, board
        self._next = 0

    def begin(self, index: int) -> None:
        """Move to the sample with this index."""
        self._next = index

    def readinto(self, block: memoryview) -> int:
        """Fill a block with the next samples, and return their bytes."""
        machine, count = self._machine, len(block) // 4
        samples = machine.vibration(self._board, machine.condition, self._next, count)
        self._next += count
        block[: 4 * count] = samples.astype("<f4").tobytes()
        return 4 * count
