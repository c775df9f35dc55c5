"""The parameters of sensor sampling: rate, windows, and the kind of features."""

import math
from dataclasses import dataclass
from typing import Any

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm_protocol import sensing

DEFAULT_RATE, DEFAULT_WINDOW, DEFAULT_BANDS = 100.0, 100, 8
MAX_FRAMES = 128
_MEL_CORNER = 700  # In Hz. The mel scale is about linear below it, and logarithmic above.


@dataclass(frozen=True)
class Sampling:
    """A checked sampling rate, length and spacing of windows, and kind of features.

    A channel's features are its mean, RMS and peak, and then the power in `bands` equal bands. With
    `frames`, the window is cut into so many equal frames, and each has those features in turn, with
    bands on the mel scale.
    """

    rate: float  # Samples a second.
    window: int  # Samples.
    bands: int
    hop: int = 0  # Samples from one window's start to the next. 0 becomes the whole window.
    frames: int = 0

    def __post_init__(self) -> None:
        low, high = sensing.MIN_RATE / 1000, sensing.MAX_RATE / 1000
        if not low <= self.rate <= high:
            raise InputError(
                f"--rate takes {low:g} to {high:,g} samples a second; got {self.rate}."
            )
        if type(self.window) is not int or not 1 <= self.window <= sensing.MAX_WINDOW:
            raise InputError(
                f"--window takes 1 to {sensing.MAX_WINDOW:,} samples; got {self.window}."
            )
        frames = self.frames
        if type(frames) is not int or not 0 <= frames <= MAX_FRAMES or self.window % (frames or 1):
            raise InputError(
                f"--frames takes 0 to {MAX_FRAMES}, and must divide the window of "
                f"{counted(self.window, 'sample')} equally; got {frames}."
            )
        if type(self.hop) is not int or not 0 <= self.hop <= self.window:
            raise InputError(
                f"--hop takes 1 to {self.window:,} samples, the window; got {self.hop}."
            )
        object.__setattr__(self, "hop", self.hop or self.window)
        if frames and self.hop % self.frame:
            raise InputError(
                f"--hop takes whole frames, so a multiple of {self.frame} samples; got {self.hop}."
            )
        if type(self.bands) is not int or not 0 <= self.bands <= most_bands(self.frame):
            raise InputError(
                f"--bands takes 0 to {most_bands(self.frame)} for a "
                f"{'frame' if frames else 'window'} of {counted(self.frame, 'sample')}; "
                f"got {self.bands}."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"hop": state["window"]} | state)  # Version 0.1.0 had no hop.

    def __str__(self) -> str:
        text = f"--rate {self.rate:g} --window {self.window} --bands {self.bands}"
        if self.hop != self.window:
            text += f" --hop {self.hop}"
        return f"{text} --frames {self.frames}" if self.frames else text

    @property
    def frame(self) -> int:
        """The samples in a frame. Without frames, the window counts as one."""
        return self.window // (self.frames or 1)

    @property
    def hop_seconds(self) -> float:
        """The time from one window's start to the next."""
        return self.hop / self.rate

    @property
    def mel_edges(self) -> list[int]:
        """Where each mel band ends, counted in the narrowest equal bands. Empty without frames."""
        if not self.frames:
            return []
        narrow, top, edges = most_bands(self.frame), self.rate / 2, [0]
        for band in range(1, self.bands + 1):
            hertz = _MEL_CORNER * math.expm1(math.log1p(top / _MEL_CORNER) * band / self.bands)
            edges.append(max(edges[-1] + 1, round(narrow * hertz / top)))
        return edges[1:]

    @property
    def seconds(self) -> float:
        """The duration of a window."""
        return self.window / self.rate

    @property
    def features(self) -> int:
        """The number of features that each channel gives in a window."""
        return (sensing.STATISTICS + self.bands) * (self.frames or 1)

    def windows_in(self, seconds: float) -> int:
        """Return the fewest windows, and at least one, that cover so much signal."""
        overlap = self.seconds - self.hop_seconds
        return max(1, math.ceil(round((seconds - overlap) / self.hop_seconds, 6)))

    def seconds_of(self, windows: int) -> float:
        """Return how much signal some windows in a row cover."""
        return windows and self.seconds + (windows - 1) * self.hop_seconds


def choose_sampling(
    usual: Sampling | None,
    rate: float | None,
    window: int | None,
    bands: int | None,
    hop: int | None,
    frames: int | None,
) -> Sampling:
    """Return a sampling with the options given, and otherwise the `usual` ones or the defaults."""
    usual = usual or Sampling(DEFAULT_RATE, DEFAULT_WINDOW, DEFAULT_BANDS)
    window = usual.window if window is None else window
    if window == usual.window:
        hop, frames = hop or usual.hop, usual.frames if frames is None else frames
    bands = min(usual.bands, most_bands(window // (frames or 1))) if bands is None else bands
    return Sampling(usual.rate if rate is None else rate, window, bands, hop or 0, frames or 0)


def most_bands(window: int) -> int:
    """Return the most frequency bands that a window of this many samples allows."""
    return min(sensing.MAX_BANDS, sensing.segment_of(max(window, 1)) // 2)
