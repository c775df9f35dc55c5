"""The parameters of sensor sampling: rate, window length and frequency bands."""

from dataclasses import dataclass

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm_protocol import sensing

DEFAULT_RATE, DEFAULT_WINDOW, DEFAULT_BANDS = 100.0, 100, 8


@dataclass(frozen=True)
class Sampling:
    """A checked sampling rate, window length and number of frequency bands."""

    rate: float  # Samples a second.
    window: int  # Samples.
    bands: int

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
        if type(self.bands) is not int or not 0 <= self.bands <= most_bands(self.window):
            raise InputError(
                f"--bands takes 0 to {most_bands(self.window)} for a window of "
                f"{counted(self.window, 'sample')}; got {self.bands}."
            )

    def __str__(self) -> str:
        return f"--rate {self.rate:g} --window {self.window} --bands {self.bands}"

    @property
    def seconds(self) -> float:
        """The duration of a window."""
        return self.window / self.rate

    @property
    def features(self) -> int:
        """The number of features that each channel gives in a window."""
        return sensing.STATISTICS + self.bands


def most_bands(window: int) -> int:
    """Return the most frequency bands that a window of this many samples allows."""
    return min(sensing.MAX_BANDS, sensing.segment_of(max(window, 1)) // 2)
