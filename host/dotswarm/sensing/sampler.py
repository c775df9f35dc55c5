"""Has a crew sample one window after another."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from dotswarm_protocol import messages, sensing

from ..errors import BoardError
from ..learn.crew import Crew, padded
from ..loading import Lease
from ..master.capture import Capture, Probe
from ..master.roster import Member
from ..numeric.arrays import Array
from ..wording import listed
from .sampling import Sampling

_log = logging.getLogger(__name__)
_SEARCH_SECONDS = 5
_LATE_SHARE = 0.1

# From a board and its channels to its encoder's shard and its scales', for inference.
Outfit = Callable[[Member, int], tuple[bytes, ...]]


@dataclass(frozen=True)
class Window:
    time: float  # Of its start, in seconds since 1970.
    data: int  # The number by which the boards know it.
    ready: list[Member]


class Sampler:
    def __init__(self, crew: Crew, sampling: Sampling, outfit: Outfit | None = None) -> None:
        """Set the crew's boards up, or raise if one has a faulty sensor."""
        self.channels: dict[Member, int] = {}
        self._crew = crew
        self._sampling = sampling
        self._outfit = outfit
        self._leases: list[Lease] = []
        self._tried: set[tuple[Member, int]] = set()  # With the boot.
        self._told: set[tuple[Member, str]] = set()
        self._searched_at = crew.backend.wall_time()
        if faults := self._set_up():
            told = listed(f"board {member} {cause}" for member, cause in faults.items())
            raise BoardError(
                f"Cannot sample: {told}. Check the wiring, and what `flash` was given."
            )
        crew.backend.loaded()

    def windows(self) -> Iterator[Window]:
        """End when a recorded file does. Meanwhile, the crew's missing boards are the window's."""
        crew, sampling = self._crew, self._sampling
        expected = sampling.seconds
        for number in count():
            self._welcome_back()
            buffer, *others = (lease.shard for lease in self._leases)
            members = [member for member in crew.views if buffer in member.held]
            window = number, round(1000 * sampling.rate), sampling.window, sampling.bands
            capture = Capture(
                crew.backend.master, members, window, (buffer, *others, 0, 0)[:3], expected
            )
            time = crew.backend.wall_time()
            crew.backend.run(capture)
            if capture.taken:
                raise BoardError(
                    f"Another program has taken board {capture.taken[0]} over. Run one at a time."
                )
            if capture.ended:
                return
            expected = max(sampling.seconds, min(capture.took, 2 * expected))
            crew.pooler.missing = {m: "is not ready" for m in crew.views if m not in capture.late}
            self._tell(capture)
            yield Window(time, capture.data, list(capture.late))

    def features(self, window: Window) -> dict[Member, Array]:
        """Fetch a window's features from those boards that are still there."""
        sizes = {m: 4 * self.channels[m] * self._sampling.features for m in window.ready}
        fetched = self._crew.fetch(self._leases[0], sizes) if sizes else {}
        return {member: np.frombuffer(data, "<f4") for member, data in fetched.items()}

    def _set_up(self) -> dict[Member, str]:
        crew, sampling = self._crew, self._sampling
        for lease in self._leases:
            lease.close()
        crew.muster(range(len(crew.boards)), "sensors")
        self._tried = {(member, member.boot) for member in crew.views}
        probe = Probe(crew.backend.master, list(crew.views))
        crew.backend.run(probe)
        self.channels, crew.pooler.missing = probe.channels, dict(probe.failures)
        buffers, outfits = {}, {}
        for member, channels in self.channels.items():
            buffers[member] = sensing.buffer_bytes(channels, sampling.window, sampling.bands)
            outfits[member] = self._outfit(member, channels) if self._outfit else ()
            needed = buffers[member] + sum(padded(len(shard)) for shard in outfits[member])
            what = "A window with its encoder" if self._outfit else "A window"
            crew.room(
                member,
                needed,
                what,
                "Choose a shorter --window" + ", a smaller model" * bool(self._outfit),
            )
        if self.channels:
            self._leases = [crew.place(buffers)]
            for shards in zip(*outfits.values(), strict=True):
                self._leases.append(crew.place(dict(zip(outfits, shards, strict=True))))
        return probe.failures

    def _welcome_back(self) -> None:
        """Look for missing boards now and then, and set all up again if one has come."""
        crew, master = self._crew, self._crew.backend.master
        wanted = [
            m for m in master.roster.members if m.board.name in crew.boards and m.board.online
        ]
        if any((member, member.boot) not in self._tried for member in wanted):
            try:
                faults = self._set_up()
            except BoardError as error:
                _log.warning("%s", error)
                self._tried |= {(member, member.boot) for member in wanted}
                return
            for member, cause in faults.items():
                self._tell_once(member, cause)
        now = crew.backend.wall_time()
        lacking = [m for m in wanted if self._leases[0].shard not in m.held]
        if abs(now - self._searched_at) >= _SEARCH_SECONDS and len(wanted) - len(lacking) < len(
            crew.boards
        ):
            self._searched_at = now
            self._tried -= {(member, member.boot) for member in lacking}
            excused = messages.pack_words([m.address for m in wanted[: messages.MAX_EXCUSED]])
            crew.backend.post(lambda: master.send(None, messages.DISCOVER, (0, 0), excused))

    def _tell(self, capture: Capture) -> None:
        for member, cause in capture.failures.items():
            self._tell_once(member, cause)
        for member, late in capture.late.items():
            if late > _LATE_SHARE * self._sampling.window:
                self._tell_once(member, "takes samples late, which blurs its bands. Lower --rate")

    def _tell_once(self, member: Member, cause: str) -> None:
        if (member, cause) not in self._told:
            self._told.add((member, cause))
            _log.warning("Board %s %s.", member, cause)
