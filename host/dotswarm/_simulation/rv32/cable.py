"""A USB cable on rv32://, byte by byte: the host's own `LineEnd` speaks to a board's firmware.

So the rate is raised and tested as on a real line, and flow control takes its real round trips.
"""

import math

from dotswarm._links.line_end import TICK_SECONDS, LineEnd
from dotswarm._simulation.emulator.channels import Deliver, LineSpeed
from dotswarm._simulation.emulator.clock import Clock
from dotswarm_protocol import line

_LATENCY = 0.001  # Each way: one frame of full-speed USB.
_USB_PACKET_BYTES = 64
# As ports/esp32/uart.c sets the UART up: it hands on its input at this many bytes, or at a pause.
_RX_THRESHOLD_BYTES = 120
_TX_FIFO_BYTES = 128
_RTOS_TICK = 0.01  # A write that fills the FIFO sleeps until the next one.
_PIECE_BYTES = 30  # A bridge's bytes arrive in pieces of this size, and not in an event each.


class Cable:
    """The line to one board. It outlasts the board's restarts.

    A bridge garbles everything while its two ends have different rates.
    """

    def __init__(self, clock: Clock, speed: LineSpeed) -> None:
        self.host = LineEnd(speed.is_usb, [speed.baud] if speed.baud > line.BAUD else [])
        self._clock, self._is_usb = clock, speed.is_usb
        self._down_free_at = self._up_free_at = 0.0
        self.plug(lambda data: None, lambda frame: None)
        self._tick()

    def plug(self, to_board: Deliver, to_host: Deliver) -> None:
        """Connect a board that has just booted, which takes bytes. The host takes frames."""
        self._to_board, self._to_host = to_board, to_host
        self.board_baud = line.BAUD
        self._rx_fifo = b""

    def send(self, frame: bytes) -> None:
        """Send a frame from the host."""
        self.host.send(frame)
        self._feed()

    def write(self, data: bytes) -> float:
        """Send bytes from the board, and return how long its write blocks."""
        now, byte_time = self._clock.now, 10 / self.board_baud
        returned_at, left = now, len(data)
        while True:
            queued = math.ceil(max(0, self._up_free_at - returned_at) / byte_time)
            count = min(left, max(0, _TX_FIFO_BYTES - queued))
            self._up_free_at = max(self._up_free_at, returned_at) + count * byte_time
            left -= count
            if not left:
                break
            returned_at = (round(returned_at / _RTOS_TICK, 6) // 1 + 1) * _RTOS_TICK
        self._clock.at(self._up_free_at + _LATENCY, self._reach_host, data, self.board_baud)
        return returned_at - now

    def _tick(self) -> None:
        self._feed()
        self._clock.at(self._clock.now + TICK_SECONDS, self._tick)

    def _feed(self) -> None:
        data = self.host.take(self._clock.now)
        baud = line.MAX_BAUD if self._is_usb else self.host.port_baud
        size = _USB_PACKET_BYTES if self._is_usb else _PIECE_BYTES
        for at in range(0, len(data), size):
            piece = data[at : at + size]
            start = max(self._down_free_at, self._clock.now + _LATENCY)
            self._down_free_at = start + len(piece) * 10 / baud
            self._clock.at(self._down_free_at, self._reach_board, piece, baud)

    def _reach_board(self, data: bytes, baud: int) -> None:
        if not self._is_usb and baud != self.board_baud:
            return
        self._rx_fifo += data
        is_pause = self._clock.now >= self._down_free_at
        if self._is_usb or is_pause or len(self._rx_fifo) >= _RX_THRESHOLD_BYTES:
            self._to_board(self._rx_fifo)
            self._rx_fifo = b""

    def _reach_host(self, data: bytes, baud: int) -> None:
        if not self._is_usb and baud != self.host.port_baud:
            data = bytes(len(data))
        for frame in self.host.receive(data, self._clock.now):
            self._to_host(frame)
        self._feed()
