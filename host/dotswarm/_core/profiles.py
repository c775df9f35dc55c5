"""What the master assumes of each kind of link, to size its frames and its waits."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from dotswarm_protocol import air, line, topics

# A board takes about 8 µs to read a byte, and a gateway's radio as long to send it. The first rate
# hides that, and the work for each frame. A higher one does not.
_BOARD_BYTE_TIME, _BOARD_FRAME_TIME = 8e-6, 2e-3


class Peers(Enum):
    """How a board's frame can reach the other boards."""

    NONE = auto()
    RELAYED = auto()  # The host repeats it.
    DIRECT = auto()
    MERGED = auto()  # Directly, and blocking signals that meet become one.


@dataclass(frozen=True)
class LinkProfile:
    """The frame size, speed and sharing of one kind of link. Times are in seconds."""

    frame_bytes: int
    round_trip: float
    frame_time: float  # The air time of a frame, beside that of its bytes.
    byte_time: float
    shared: bool = True  # All boards take turns on one medium.
    broadcasts: bool = False  # A frame to all boards crosses it once.
    in_flight: int | None = None  # The most bytes to ask for at once, where a queue can overflow.
    peers: Peers = Peers.RELAYED
    header_bytes: int = 0  # What the link adds to a frame on the air.
    boards_at_once: int = 8  # On a shared medium, serving more boards at once would only queue.

    def air_time(self, frame_count: float, byte_count: float) -> float:
        """Return the seconds to send `frame_count` frames, of `byte_count` bytes in all."""
        return frame_count * self.frame_time + byte_count * self.byte_time

    def upload_time(self, byte_count: int, boards: int) -> float:
        """Return the least seconds that it takes to give `boards` boards this many bytes in all."""
        time = self.air_time(2 * byte_count / self.frame_bytes, byte_count)
        return time if self.shared else time / boards

    def sharers(self, boards: int) -> int:
        """Return how many boards compete for one medium: `boards` if it is shared, or else 1."""
        return boards if self.shared else 1

    def copies(self, boards: int) -> int:
        """Return the transmissions on one medium that a frame to all `boards` boards takes."""
        return 1 if self.broadcasts else self.sharers(boards)

    def at_baud(self, baud: int) -> "LinkProfile":
        """Return this profile, of a serial line at its first rate, for that line at `baud`."""
        if baud == line.BAUD:
            return self
        byte_time = self.byte_time * line.BAUD / baud + _BOARD_BYTE_TIME
        # A second board keeps a fast line busy while the first writes to its flash.
        boards = max(2, self.boards_at_once)
        return replace(
            self, frame_time=_BOARD_FRAME_TIME, byte_time=byte_time, boards_at_once=boards
        )

    def slowed(self, factor: float) -> "LinkProfile":
        """Return this profile with every frame's air time multiplied by `factor`."""
        return replace(self, frame_time=self.frame_time * factor, byte_time=self.byte_time * factor)

    def on_loopback(self) -> "LinkProfile":
        """Return this profile with the far shorter times of a link between local processes."""
        return replace(self, round_trip=0.005, frame_time=1e-4, byte_time=self.byte_time / 100)


# One 10 Mbit/s medium, where a frame costs 0.1 ms and 60 bytes of headers.
WIFI = LinkProfile(
    topics.FRAME_BYTES, 0.014, frame_time=1e-4 + 60 * 8 / 10e6, byte_time=8 / 10e6, header_bytes=60
)

# A line to each board. A byte takes ten bits of it, and carries seven.
LINE_BYTE_TIME = 10 / line.BAUD
UART = LinkProfile(
    line.FRAME_BYTES,
    0.02,
    frame_time=3 * LINE_BYTE_TIME,
    byte_time=LINE_BYTE_TIME * 8 / 7,
    shared=False,
    peers=Peers.NONE,
    header_bytes=2,
)

# The gateway's line is the slowest part, and all boards share it.
ESPNOW = replace(
    UART,
    frame_bytes=air.FRAME_BYTES,
    round_trip=0.035,
    shared=True,
    broadcasts=True,
    in_flight=4096,
    boards_at_once=1,
    peers=Peers.DIRECT,
    header_bytes=24 + 43 + air.TAG_BYTES,  # The preamble takes as long as 24 bytes.
)

IDEAL = LinkProfile(topics.FRAME_BYTES, 0, frame_time=0, byte_time=0)
SLOTTED = replace(IDEAL, broadcasts=True, peers=Peers.MERGED)
