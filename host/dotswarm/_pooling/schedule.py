"""The timetable of a pooling round, and which mode costs the least air."""

import math
import struct
from dataclasses import dataclass

from dotswarm._core.profiles import LinkProfile, Peers
from dotswarm_protocol import frames, messages, offer_tails, offers

MODES = {"gather": offers.GATHER, "overhear": offers.OVERHEAR, "bitwise": offers.BITWISE}

_FRAME_BYTES = frames.HEADER_BYTES + frames.CHECKSUM_BYTES
_OFFER_BYTES = _FRAME_BYTES + struct.calcsize(messages.FIELDS[offers.OFFER])
_LEAST_STEP = 1e-5
# Of overhearing, where only some boards have a maximum. With a roll call all speak anyway.
_PASSES_WITH_CALL, _PASSES = 5, 16
_LONGEST_ROUND = 500.0  # A board counts its microseconds in 30 bits.


@dataclass(frozen=True)
class RoundSpec:
    """The size of a pooling round: its boards, its features, and the `width` of a key in bytes."""

    boards: int
    features: int
    width: int
    confirm: bool

    def report_bytes(self, share: float = 1) -> int:
        """Return the bytes of a board's report with keys for the fraction `share` of features."""
        count = round(share * self.features)
        return _OFFER_BYTES + offer_tails.shortest(self.features, count, self.width)[0]

    def overheard_bytes(self) -> int:
        """Return the bytes that all boards together are expected to send in "overhear" mode."""
        # Of independent values, the board that speaks r-th holds the best so far one time in r.
        return sum(self.report_bytes(1 / r) for r in range(1, self.boards + 1))

    def signal_bytes(self, bitmaps: int = 1) -> int:
        """Return the size of a frame for one bit of a bitwise round. A merged one has two maps."""
        return _FRAME_BYTES + 5 + bitmaps * math.ceil(self.features / 8)


@dataclass(frozen=True)
class Schedule:
    """The timetable of a round, in seconds: passes of blocking signals, then passes of offers.

    A signal carries one bit of a board's keys, and silences boards with smaller keys. An offer
    carries whole keys. In each pass, board r speaks r steps after its start. `guard` is the pause
    after a pass, in which its last frame arrives.
    """

    signal_passes: int
    offer_passes: int
    signal_step: float
    step: float
    guard: float

    def length(self, boards: int) -> float:
        """Return the seconds that the round's timetable takes with `boards` boards."""
        signals = self.signal_passes * (boards * self.signal_step + self.guard)
        return signals + self.offer_passes * (boards * self.step + self.guard)


def plan(mode: str, spec: RoundSpec, link: LinkProfile, round_trip: float) -> Schedule:
    """Work out the timetable of a round on a link."""
    boards, bits = spec.boards, 8 * spec.width
    if mode == "gather":
        # Turns only keep a queue from overflowing.
        step = link.air_time(1, spec.report_bytes()) if link.in_flight else 0
        return Schedule(0, 1, 0, step, round_trip)

    copies = 1 + link.copies(boards) if link.peers is Peers.RELAYED else 1
    delay = round_trip if link.peers is Peers.RELAYED else round_trip / 2
    air = copies * link.air_time(1, spec.overheard_bytes() / boards)
    # A turn should hear the last board that spoke. With fewer features than boards, few speak.
    talkers = min(1, spec.features / boards)
    step = max(_LEAST_STEP, talkers * (delay + air), air * spec.confirm)
    guard = max(_LEAST_STEP, round_trip + copies * link.air_time(1, spec.report_bytes()))
    if mode == "overhear":
        passes = 2 if talkers == 1 else _PASSES_WITH_CALL if spec.confirm else _PASSES
        # More passes have fewer speakers each, so their turns can be shorter.
        step = max(_LEAST_STEP, step * min(1, _PASSES_WITH_CALL / passes))
        schedule = Schedule(0, passes, 0, step, guard)
    else:
        signal = talkers * (delay + copies * link.air_time(1, spec.signal_bytes(2)))
        schedule = Schedule(bits, 1 + spec.confirm, signal, step, guard)
    # A schedule that is too tight costs air, and never a wrong answer.
    scale = min(1, _LONGEST_ROUND / schedule.length(boards))
    times = (scale * time for time in (schedule.signal_step, schedule.step, schedule.guard))
    return Schedule(schedule.signal_passes, schedule.offer_passes, *times)


def cheapest(spec: RoundSpec, link: LinkProfile) -> str:
    """Return the mode that takes the fewest air bytes, for values that are independent."""
    if link.peers in (Peers.NONE, Peers.RELAYED):
        return "gather"  # A relayed frame crosses the air once more for every board.
    if link.peers is Peers.DIRECT:
        return "overhear"  # No board sends more than in gather, and a signal costs a whole frame.
    boards, features = spec.boards, spec.features
    talkers = [1 - (1 - 1 / rank) ** features for rank in range(1, boards + 1)]
    silent = 0 if spec.confirm else boards - sum(talkers)
    winners = boards * (1 - (1 - 1 / boards) ** features)
    # The contention ends early, about when the bits so far tell all values apart.
    bits = min(8 * spec.width, 8 + math.log2(boards * features))
    bitwise = round(bits * spec.signal_bytes(2))
    bitwise += round(winners * spec.report_bytes(1 / winners))
    bitwise += spec.confirm * boards * _OFFER_BYTES
    return "bitwise" if bitwise < spec.overheard_bytes() - silent * _OFFER_BYTES else "overhear"
