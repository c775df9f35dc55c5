"""The accelerometer of an MPU-6050 on I2C, read through its FIFO. For `flash --sensor`.

Record with, say, `--rate 1000 --window 1000 --hop 500`. A value of 1 is 2 g.
"""

from machine import I2C, Pin

FORMAT = ">3h"

_ADDRESS = 0x68
_DIVIDER, _FILTER, _RANGE, _FIFO_SOURCES = 0x19, 0x1A, 0x1C, 0x23
_CONTROL, _POWER, _FIFO_COUNT, _FIFO = 0x6A, 0x6B, 0x72, 0x74
_SAMPLE_BYTES, _FIFO_BYTES = 6, 1024  # So it holds 170 ms at 1 kHz.
_FILTER_HERTZ = 184, 94, 44, 21, 10  # For the settings from 1 on. Setting 6 passes 5 Hz.

_bus = I2C(0, sda=Pin(4), scl=Pin(5), freq=400_000)
_count = bytearray(2)


def _write(register: int, value: int) -> None:
    _bus.writeto_mem(_ADDRESS, register, bytes([value]))


def _empty() -> None:
    for control in (0, 0x04, 0x40):  # The FIFO can be reset only while it is off.
        _write(_CONTROL, control)


def start(rate: int) -> None:
    """Have the sensor put `rate` samples a second into its FIFO."""
    if rate < 4 or 1000 % rate:
        raise ValueError("the rate must divide 1000, and be 4 or more")
    _write(_POWER, 1)
    _write(_FILTER, 1 + sum(2 * hertz > rate for hertz in _FILTER_HERTZ))
    _write(_DIVIDER, 1000 // rate - 1)
    _write(_RANGE, 0)
    _write(_FIFO_SOURCES, 0x08)  # Only the accelerometer.
    _empty()


def readinto(block: memoryview) -> int:
    """Move the waiting samples into `block`, and return their bytes."""
    _bus.readfrom_mem_into(_ADDRESS, _FIFO_COUNT, _count)
    held = _count[0] << 8 | _count[1]
    if held >= _FIFO_BYTES:  # It has overflowed, and no longer starts with a whole sample.
        _empty()
        return 0
    size = min(held, len(block)) // _SAMPLE_BYTES * _SAMPLE_BYTES
    if size:
        _bus.readfrom_mem_into(_ADDRESS, _FIFO, block[:size])
    return size


_write(_POWER, 1)  # Wake up, on the gyroscope's clock. This also lets `flash` check the wiring.
