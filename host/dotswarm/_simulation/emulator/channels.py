"""The emulator's models of the links between host and boards. docs/fleets.md has their figures."""

import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from dotswarm._core.profiles import ESPNOW, IDEAL, SLOTTED, UART, WIFI, LinkProfile
from dotswarm_protocol import air, frames, line, offers

from .clock import Clock
from .costs import seconds_of

Deliver: TypeAlias = Callable[[bytes], None]

_RADIO = LinkProfile(air.FRAME_BYTES, 0, ESPNOW.header_bytes * 8e-6, byte_time=8e-6)
_SLOT_TIME = 3e-6
_SIGNALS_AT = frames.HEADER_BYTES + 5  # In a BLOCK, after its round and its bit.
_JUMBLE_TIME = 0.05
# Flow control takes a round trip on USB, of 2 ms, for each ringful of the line's bytes.
_ECHO_BYTE_TIME = 0.002 / (line.CHUNKS * line.CHUNK_BYTES) * 8 / 7
_RADIO_QUEUE_OVERHEAD = 14 + air.TAG_BYTES


class LineSpeed(NamedTuple):
    """How fast a serial line is. A chip's own USB runs at the rate of the UART that copies it."""

    baud: int = line.BAUD
    is_usb: bool = False

    def seconds(self, frame: bytes) -> float:
        """Return how long a frame occupies the line."""
        return UART.air_time(1, len(frame)) * (line.BAUD / self.baud)

    def seconds_to_board(self, frame: bytes) -> float:
        """Return the same for the host's frame, which on a fast bridge also waits for echoes."""
        waits = self.baud > line.BAUD and not self.is_usb
        return self.seconds(frame) + (len(frame) * _ECHO_BYTE_TIME if waits else 0)


_FIRST_SPEED = LineSpeed()


class _Medium:
    """A wire or a radio channel, which carries one frame at a time, first come first served."""

    def __init__(self, costs: LinkProfile, clock: Clock) -> None:
        self.free_at = 0.0
        self._costs = costs
        self._clock = clock

    def take(self, frame: bytes) -> tuple[float, float]:
        """Reserve the medium for a frame; return when its transmission starts and ends."""
        return self.hold(self._costs.air_time(1, len(frame)))

    def hold(self, seconds: float) -> tuple[float, float]:
        """Reserve the medium for some time; return when that starts and ends."""
        start = max(self._clock.now, self.free_at)
        self.free_at = start + seconds
        return start, self.free_at


class Channel(ABC):
    """The base of link models: carries frames in virtual time, and counts them.

    `loss` is the chance that a frame is lost, and `jumble` the chance of a late, out-of-order copy.
    """

    link: LinkProfile
    name: str  # In a URL, and in the table of costs.
    is_ideal = False  # If so, only a board's arithmetic takes time.
    _usual_delay = 0.006  # The part of each way in `link.round_trip` that `_delay` stands for.
    _latency: float | None = None  # If set, it replaces `_delay`.

    def __init__(
        self, clock: Clock, rng: random.Random, loss: float = 0, jumble: float = 0
    ) -> None:
        self.far: set[int] = set()  # The addresses that are out of the gateway's reach.
        self.listeners: dict[int, Deliver] = {}  # Every board, by its address.
        self.frames = self.air_bytes = 0
        self._loss = loss
        self._jumble = jumble
        self._clock = clock
        self._rng = rng
        self._last_arrival: dict[tuple[int, int], float] = {}
        self._media: dict[object, _Medium] = defaultdict(lambda: _Medium(self.link, clock))

    @abstractmethod
    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        """Carry a board's frame to the host; return the time at which the board can go on."""

    @abstractmethod
    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        """Carry one frame from the host to these boards, which are keyed by address."""

    def set_latency(self, seconds: float) -> None:
        """Give every frame this delay after its air time, in place of the link's random one."""
        self._latency, change = seconds, 2 * (seconds - self._usual_delay)
        self.link = replace(self.link, round_trip=self.link.round_trip + change)

    def frame_bytes(self, address: int) -> int:
        """Return the largest frame that the host should send to a board."""
        return self.link.frame_bytes

    def name_for(self, address: int) -> str:
        """Return the name under which the table of costs has this board's frames now."""
        return self.name

    def counts(self, address: int) -> list[int]:
        """Return how many flips a board has corrected, and how many frames it could not repair."""
        return [0, 0]

    def _count(self, frame: bytes) -> None:
        self.frames += 1
        self.air_bytes += len(frame) + self.link.header_bytes

    def _spread(self, source: int, sent: float, frame: bytes) -> None:
        """Let the other boards overhear a frame, if it is for them."""
        if frames.is_for_everyone(frame) or frame[1] & frames.FLAG_RELAYED:
            for address, deliver in self.listeners.items():
                if address != source:
                    self._arrive((source, address), sent, frame, deliver)

    def _delay(self) -> float:
        rng = self._rng
        return rng.uniform(0.05, 0.1) if rng.random() < 0.01 else rng.uniform(0.005, 0.007)

    def _arrive(self, pair: tuple[int, int], sent: float, frame: bytes, deliver: Deliver) -> None:
        """Schedule a frame's delivery, or lose it. Without jumble, a pair's frames keep order."""
        if self._jumble and self._rng.random() < self._jumble:
            self._clock.at(sent + self._rng.expovariate(1 / _JUMBLE_TIME), deliver, frame)
            if self._rng.random() < 0.5:
                return  # It is late, and not repeated.
        if not self._loss or self._rng.random() >= self._loss:
            delay = self._delay() if self._latency is None else self._latency
            arrival = max(sent + delay, self._last_arrival.get(pair, 0.0))
            self._last_arrival[pair] = arrival
            self._clock.at(arrival, deliver, frame)


class Wifi(Channel):
    """Wi-Fi through a broker: all share the air, and each board gets its own copy of a frame."""

    name, link = "wifi", WIFI

    def set_bandwidth(self, bits_a_second: float) -> None:
        """Change the shared medium's rate. A frame's fixed time stays, but for its headers'."""
        byte_time, link = 8 / bits_a_second, self.link
        frame_time = link.frame_time + link.header_bytes * (byte_time - link.byte_time)
        self.link = replace(link, frame_time=frame_time, byte_time=byte_time)

    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        self._count(frame)
        start, end = self._media["air"].take(frame)
        self._arrive((source, frames.HOST), end, frame, deliver)
        return start  # A board computes its next frame while this one is on the air.

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        for address, deliver in boards.items():  # A broker sends each its own copy.
            self._count(frame)
            self._arrive((frames.HOST, address), self._media["air"].take(frame)[1], frame, deliver)


class Ideal(Wifi):
    """A link without delays, on which only a board's arithmetic takes time."""

    name, link = "ideal", IDEAL
    is_ideal = True
    _usual_delay = 0

    def _delay(self) -> float:
        return 0


class Slotted(Ideal):
    """The channel of FedOCS: everyone hears everything at once, and blocking signals merge."""

    name, link = "slotted", SLOTTED

    def __init__(self, clock: Clock, rng: random.Random, *odds: float) -> None:
        super().__init__(clock, rng, *odds)
        self._signals: list[bytes] = []

    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        # Signed signals cannot merge, since each has a signature of its own.
        if (
            frames.parse(memoryview(frame))[0] != offers.BLOCK
            or frame[1] & frames.FLAG_AUTHENTICATED
        ):
            self._spread(source, self._clock.now, frame)
            return super().to_host(source, frame, deliver)
        if not self._signals:
            self._clock.at(self._clock.now + _SLOT_TIME, self._end_slot, deliver)
        self._signals.append(frame)
        return self._clock.now

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        self._count(frame)
        for address, deliver in boards.items():
            self._arrive((frames.HOST, address), self._clock.now, frame, deliver)

    def _end_slot(self, to_host: Deliver) -> None:
        """Merge a slot's signals, and add the features in which they collided, as the ACK."""
        first, once, twice = self._signals[0], 0, 0
        tail = slice(_SIGNALS_AT, -frames.CHECKSUM_BYTES)
        for signal in self._signals:
            features = int.from_bytes(signal[tail][: len(first[tail])], "little")
            once, twice = once | features, twice | once & features
        maps = b"".join(own.to_bytes(len(first[tail]), "little") for own in (once, twice))
        merged = memoryview(bytearray(first[:_SIGNALS_AT] + maps + first[tail.stop :]))
        frames.seal(merged, len(merged) - frames.CHECKSUM_BYTES)
        self._signals.clear()
        self._count(bytes(merged))
        self._spread(frames.HOST, self._clock.now, bytes(merged))
        self._arrive((frames.EVERYONE, frames.HOST), self._clock.now, bytes(merged), to_host)


class _SerialChannel(Channel):
    """The base of the channels that have a serial line, of a given `speed`."""

    def __init__(
        self, clock: Clock, rng: random.Random, *odds: float, speed: LineSpeed = _FIRST_SPEED
    ) -> None:
        super().__init__(clock, rng, *odds)
        self.speed = speed
        self.link = self.link.at_baud(speed.baud)


class Uart(_SerialChannel):
    """A separate serial line to each board, and another back."""

    name, link = "uart", UART
    _usual_delay = 0.0055

    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        return self._cross((source, frames.HOST), frame, deliver)  # A write blocks.

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        for address, deliver in boards.items():
            self._cross((frames.HOST, address), frame, deliver)

    def _cross(self, pair: tuple[int, int], frame: bytes, deliver: Deliver) -> float:
        self._count(frame)
        timed = self.speed.seconds_to_board if pair[0] == frames.HOST else self.speed.seconds
        end = self._media[pair].hold(timed(frame))[1]
        self._arrive(pair, end, frame, deliver)
        return end

    def _delay(self) -> float:
        return self._rng.uniform(0.001, 0.01)


class EspNow(_SerialChannel):
    """ESP-NOW: a serial line from the host to a gateway board, then a shared radio channel.

    One transmission carries a frame to all the boards that it is for. At the line's first rate,
    the gateway works while bytes cross the line. At a higher one, its own time counts too.
    """

    name, link = "espnow", ESPNOW

    def __init__(
        self, clock: Clock, rng: random.Random, *odds: float, speed: LineSpeed = _FIRST_SPEED
    ) -> None:
        super().__init__(clock, rng, *odds, speed=speed)
        self._air = _Medium(_RADIO, clock)
        self._routes: dict[int | None, int] = {}  # The last sender of each board's frames.
        self._queued = 0  # Bytes in the gateway, waiting for its line.

    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        self._count(frame)
        end = self._air.take(frame)[1]
        self._spread(source, end, frame)
        if source not in self.far and not frame[1] & frames.FLAG_RELAYED:
            self._routes[frames.source_of(frame)] = source
            self._arrive((source, frames.HOST), end, frame, lambda _: self._enqueue(frame, deliver))
        return end  # A send waits for its acknowledgement.

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        seconds, sending = self.speed.seconds_to_board(frame), 0.0
        if self.speed.baud > line.BAUD:  # The gateway reads nothing while its radio sends.
            seconds = max(seconds, _gateway_seconds(frame, "in"))
            sending = _RADIO.air_time(1, len(frame))
        end = self._media["down"].hold(seconds + sending)[1]
        self._clock.at(end - sending, self._transmit, boards, frame)

    def _transmit(self, boards: dict[int, Deliver], frame: bytes) -> None:
        self._count(frame)
        end = self._air.take(frame)[1]
        if len(boards) == 1 and (address := next(iter(boards))) in self.far:
            relay = self._routes.get(address)
            boards = self.listeners if relay is None else {relay: self.listeners[relay]}
        for address, deliver in boards.items():
            if address not in self.far:
                self._arrive((frames.HOST, address), end, frame, deliver)

    def _enqueue(self, frame: bytes, deliver: Deliver) -> None:
        size = len(frame) + _RADIO_QUEUE_OVERHEAD
        if self._queued + size < air.GATEWAY_QUEUE_BYTES:
            self._queued += size
            work = _gateway_seconds(frame, "out") if self.speed.baud > line.BAUD else 0
            start, end = self._media["up"].hold(self.speed.seconds(frame) + work)
            self._clock.at(start, self._dequeue, size)
            self._clock.at(end, deliver, frame)

    def _dequeue(self, size: int) -> None:
        self._queued -= size


def _gateway_seconds(frame: bytes, way: str) -> float:
    """Return the gateway's time for a frame that comes "in" from its line, or goes "out" to it."""
    radio_way = "out" if way == "in" else "in"
    layers = [("link: uart", way), ("any", way), ("link: espnow", radio_way)]
    if way == "in" and len(frame) > 1 and frame[1] & frames.FLAG_AUTHENTICATED:
        layers.append(("signed", way))  # It checks the host's frames, and not the boards'.
    return sum(
        seconds_of(f"{layer} frame {to}") + len(frame) * seconds_of(f"{layer} byte {to}")
        for layer, to in layers
    )


# The first is the default.
CHANNELS: dict[str, type[Channel]] = {
    channel.name: channel for channel in (Wifi, Ideal, EspNow, Uart, Slotted)
}
