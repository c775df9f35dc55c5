"""Opens a board's sensor: anything with a `read()`, or a block source. See docs/sensors.md."""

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


def form_of(source: "Any") -> int:
    """Return the form of a block source's values, as the kernel `spread` takes it, or else -1."""
    if not (hasattr(source, "readinto") and hasattr(source, "FORMAT")):
        return -1
    form = "<h>h<f".find(source.FORMAT[0] + source.FORMAT[-1])
    if form & 1 or source.FORMAT[1:-1].strip("0123456789"):
        raise ValueError("FORMAT must be like <h, >3h or <2f")
    return form // 2


def describe(error: Exception) -> bytes:
    """Return an error of the user's code as text for the host."""
    return f"{type(error).__name__}: {error}".encode()[:160]


def first_sample(source: "Any") -> "list[float]":
    """Read one sample, and raise unless it is 1 to MAX_CHANNELS numbers. A block source's are 0."""
    if form_of(source) < 0:
        values = list(as_channels(source.read()))
    else:
        values = [0] * int(source.FORMAT[1:-1] or 1)
    if not 0 < len(values) <= MAX_CHANNELS or not all(
        type(x) in (bool, int, float) for x in values
    ):
        raise ValueError(f"read() must return 1 to {MAX_CHANNELS} numbers")
    return values
