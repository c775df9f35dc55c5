"""A microphone on I2S, such as an INMP441 with its L/R pin grounded. For `flash --sensor`.

Record with, say, `--rate 16000 --window 16000 --hop 8000 --frames 10 --bands 16`.
"""

import select

from machine import I2S, Pin

FORMAT = "<h"  # The top 16 bits of the left channel.

# The driver queues 8 bytes a sample, in pieces of 256 samples, and fills one piece at a time. So
# this holds 80 ms at 16 kHz. It comes from the system's memory, and not from Python's heap.
_QUEUE_BYTES = 12288
_PINS = {"sck": Pin(4), "ws": Pin(5), "sd": Pin(6)}
_bus = None


def start(rate: int) -> None:
    """Start the microphone's clock, for `rate` samples a second."""
    global _bus
    _bus = I2S(0, mode=I2S.RX, bits=16, format=I2S.MONO, rate=rate, ibuf=_QUEUE_BYTES, **_PINS)
    # Once it has been polled, the bus reads only what it has, and never waits.
    poller = select.poll()
    poller.register(_bus, select.POLLIN)
    poller.poll(0)


def readinto(block: memoryview) -> int:
    """Move the waiting samples into `block`, and return their bytes."""
    return _bus.readinto(block)
