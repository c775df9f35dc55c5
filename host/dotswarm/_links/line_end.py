"""The host's end of a serial line, without I/O: framing, flow control, and the line's rate."""

import math
import random
import struct
from collections import deque
from collections.abc import Generator, Iterator, Sequence

from dotswarm_protocol import air, frames, line, packing

from .flow_control import FlowControl
from .meter import Meter

BRIDGE_RATES = 921_600, 460_800  # To try on a USB-to-UART bridge, in this order.
TICK_SECONDS = 0.05  # `take` must be called at least this often.

_SWITCH_SECONDS = 0.03  # A board lets its UART drain, and then changes the rate.
_LAPSE_SECONDS = 0.8 * line.SILENCE_MS / 1000  # After this, a board may have given a rate up.
_BUSY_SECONDS = 5.0  # For so long, a silent board is taken to be busy.
_WRITE_SECONDS = 0.25  # A board's write of a frame ends sooner.
_RENEW_SECONDS = 2.0
_TEST_FRAMES, _TEST_PADDING_BYTES = 8, 220  # Every board takes frames of this size.
_WORST_ERROR_RATE = 1e-4  # Flips a bit, at which a raised rate is given up.
_MOST_HELD_FRAMES = 64
_LINE_CHARACTERS = 200


class LineEnd:
    """Turns frames into a line's bytes and back, at the highest rate that the line bears.

    Each time that the board starts to answer, the line is tried at each of `rates` in turn. One
    that fails its test, or later flips too many bits, is not tried again.

    A chip's own USB has no rate. But the chip copies its output to its UART, and waits for that.
    So with `is_usb`, only the board's UART is sped up.

    Attributes:
        board_baud: The rate that the board's UART is believed to have.
        has_answered: The board has echoed a marker at some time, so it runs our firmware.
        is_ready: The rate is settled, and frames flow.
        last_text: The last line of text that the board printed.
    """

    def __init__(self, is_usb: bool, rates: Sequence[int] = BRIDGE_RATES) -> None:
        self.has_answered = self.is_ready = False
        self.last_text = self._text = ""
        self._is_usb = is_usb
        self._rates = [line.MAX_BAUD] if is_usb else list(rates)
        self._is_leaving = False
        self._garbled_at = math.inf  # Since when no read has ended as a board's writes do.
        self._unpacker = line.Unpacker(air.FRAME_BYTES)
        self._held: deque[bytes] = deque(maxlen=_MOST_HELD_FRAMES)  # Until the rate is settled.
        self._returned: list[bytes] = []  # The rate frames that the board has sent back.
        self._now = self._wrote_at = 0.0
        self.restart()

    @property
    def port_baud(self) -> int:
        """The rate to which the host's port must be set, before the bytes of `take` are written."""
        return line.BAUD if self._is_usb else self.board_baud

    @property
    def has_left(self) -> bool:
        """Whether `leave` is done: the rate is the first, and no byte waits for the board."""
        is_settled = self.is_ready or self._flow.stalled
        return is_settled and self._flow.idle() and self.board_baud == line.BAUD

    def restart(self) -> None:
        """Start afresh at the first rate, as the port has been closed."""
        self.is_ready = False
        self._set_baud(line.BAUD)
        self._steps = self._keep_rate()

    def leave(self) -> None:
        """Return to the first rate once the queued frames have left, for the port's next user."""
        self._is_leaving = True

    def send(self, frame: bytes) -> None:
        """Queue a frame for the board."""
        if self.is_ready:
            self._queue(frame)
        else:
            self._held.append(frame)

    def take(self, now: float) -> bytes:
        """Return the bytes that may be written now."""
        self._now = now
        next(self._steps)
        if data := self._flow.take(now):
            self._wrote_at = now
        return data

    def receive(self, data: bytes, now: float) -> list[bytes]:
        """Sort bytes from the board into echoed markers, text and frames. Return the frames."""
        flips = data.count(line.FLIP) - sum(self._unpacker.counts)
        for byte in data:
            if 0 <= byte - line.FIRST_MARKER < line.MARKERS:
                self._flow.echo(byte, now)
                self.has_answered = self.has_answered or not self._flow.stalled
            elif byte == ord("\n"):
                self.last_text, self._text = self._text.strip() or self.last_text, ""
            elif 32 <= byte < 127 and len(self._text) < _LINE_CHARACTERS:
                self._text += chr(byte)
        if data:
            is_whole = line.FLIP <= data[-1] < line.FIRST_MARKER + line.MARKERS
            self._garbled_at = math.inf if is_whole else min(self._garbled_at, now)
        found = packing.unpacked(self._unpacker, data)
        self.meter.note(len(data), flips + sum(self._unpacker.counts))
        if not self.is_ready:
            self._returned += [frame for frame in found if not frame[0]]
        return [frame for frame in found if frame[0]]

    def _keep_rate(self) -> Iterator[None]:
        """Raise the rate whenever the board answers, and lower it when it must. It never ends."""
        while True:
            while self._flow.stalled:
                self._held.clear()
                yield
            baud = self._rates[0] if self._rates and not self._is_leaving else line.BAUD
            if baud != line.BAUD and (yield from self._exchange([_rate_frame(baud)])):
                yield from self._serve_raised(baud)
            else:
                self._become_ready()
                while not self._flow.stalled:
                    yield
                self.is_ready = False

    def _serve_raised(self, baud: int) -> Iterator[None]:
        """Follow the board to a higher rate, test that, and use it for as long as it holds."""
        yield from self._pause(_SWITCH_SECONDS)
        self._set_baud(baud)
        give_up_at = self._now + _LAPSE_SECONDS
        while self._flow.stalled and self._now < give_up_at:
            yield
        rng = random.Random(baud)
        tests = [_rate_frame(baud, rng.randbytes(_TEST_PADDING_BYTES)) for _ in range(_TEST_FRAMES)]
        self.meter = Meter()  # Bytes at the wrong rate are no flips, and must not start the code.
        if holds := (yield from self._exchange(tests)):
            self.meter = Meter()
            self.meter.note(2 * sum(map(len, tests)), 0)
            self._become_ready()
        asked_at = self._now
        while holds and self._is_in_touch() and not self._is_leaving:
            if self._is_usb and self._now >= asked_at + _RENEW_SECONDS:
                asked_at = self._now  # USB shows no sign of a board that has restarted quickly.
                self._queue(_rate_frame(baud))
            yield
            holds = self.meter.rate < _WORST_ERROR_RATE
        self.is_ready = False
        if not holds:
            self._rates.remove(baud)
        # A board that misses this request lowers its rate when it hears no more markers.
        if self._is_in_touch() and (yield from self._exchange([_rate_frame(line.BAUD)])):
            yield from self._pause(_SWITCH_SECONDS)
        self._set_baud(line.BAUD)

    def _is_in_touch(self) -> bool:
        """Say whether the board can be taken to have the raised rate still."""
        if self._now >= self._wrote_at + _LAPSE_SECONDS:  # This program has been held up.
            return False
        # A board that has restarted prints at the first rate. One that is busy prints nothing, and
        # its answer would be lost if the rate were lowered. On USB, nothing would be.
        lost_at = min(self._garbled_at + _WRITE_SECONDS, self._flow.echoed_at + _BUSY_SECONDS)
        return not self._flow.stalled or (self._now < lost_at and not self._is_usb)

    def _exchange(self, rate_frames: list[bytes]) -> Generator[None, None, bool]:
        """Send rate frames on an idle line, and say whether the board sent them all back."""
        while not self._flow.idle():
            yield
        self._returned = []
        for frame in rate_frames:
            self._queue(frame)
        while not self._flow.idle():  # A board answers a frame before the marker that follows it.
            yield
        return self._returned == rate_frames

    def _pause(self, seconds: float) -> Iterator[None]:
        until = self._now + seconds
        while self._now < until:
            yield

    def _set_baud(self, baud: int) -> None:
        self.board_baud, self.meter = baud, Meter()
        self._flow: FlowControl = FlowControl(baud != line.BAUD, self._is_usb)

    def _become_ready(self) -> None:
        self.is_ready = True
        while self._held:
            self._queue(self._held.popleft())

    def _queue(self, frame: bytes) -> None:
        data = packing.packed(frame, self.meter.coded)
        self.meter.note(len(data), 0)
        self._flow.add(data)


def _rate_frame(baud: int, padding: bytes = b"") -> bytes:
    body = struct.pack(line.RATE_FRAME, 0, line.RATE_VERSION, baud) + padding
    frame = memoryview(bytearray(body + bytes(frames.CHECKSUM_BYTES)))
    frames.seal(frame, len(body))
    return bytes(frame)
