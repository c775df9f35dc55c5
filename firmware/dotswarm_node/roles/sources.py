"""Opens and reads a board's sensor: anything with a `read()`, and perhaps a `begin(index)`."""

from dotswarm_protocol.sensing import MAX_CHANNELS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Pins:
    """A sensor whose channels are analogue pins."""

    def __init__(self, pins: "list[int]") -> None:
        import machine

        self._converters = [machine.ADC(pin) for pin in pins]

    def read(self) -> "list[int]":
        """Return each pin's reading, from 0 to 65,535."""
        return [converter.read_u16() for converter in self._converters]


def open_source(settings: "dict[str, Any]") -> "Any":
    """Return the sensor that the settings name: analogue pins, or the user's module."""
    if settings.get("adc"):
        return _Pins(settings["adc"])
    # Only the emulator sets "source", to a sensor object of its own.
    return settings.get("source") or __import__(settings["module"])


def as_channels(values: "Any") -> "Any":
    """Return what a sensor's `read()` gave, as a number for each channel."""
    if values is None or isinstance(values, (str, dict)):
        raise TypeError("read() must return a number, or a tuple of them")
    return (values,) if isinstance(values, (bool, int, float)) else values


def first_sample(source: "Any") -> "list[float]":
    """Read one sample, and raise unless it is 1 to MAX_CHANNELS numbers."""
    values = list(as_channels(source.read()))
    if not 0 < len(values) <= MAX_CHANNELS or not all(
        type(x) in (bool, int, float) for x in values
    ):
        raise ValueError(f"read() must return 1 to {MAX_CHANNELS} numbers")
    return values
