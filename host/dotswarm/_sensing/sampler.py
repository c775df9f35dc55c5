"""Has a crew sample one window after another."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from dotswarm._common.errors import BoardError, Error
from dotswarm._common.wording import counted
from dotswarm._compression import check_error, values_of
from dotswarm._compression.grid import grid_for
from dotswarm._core.backend import Backend
from dotswarm._core.roster import Member, check_role
from dotswarm._core.shards import Lease
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.board_group import Crew, padded
from dotswarm_protocol import messages, sensing

from .capture import Capture, Piece, Probe
from .sampling import Sampling

_log = logging.getLogger(__name__)
_SEARCH_SECONDS = 5
_LATE_SHARE = 0.1
_MOST_NOTES = 1000

# From a board and its channels to its encoder's shard and its scales', for inference.
Outfit = Callable[[Member, int], tuple[bytes, ...]]


@dataclass(frozen=True)
class Window:
    time: float  # Of its start, in seconds since 1970.
    data: int  # The number by which the boards know it.
    ready: list[Member]
    pieces: dict[Member, list[Piece]]


class Sampler:
    def __init__(
        self, crew: Crew, views: Sequence[int], sampling: Sampling, outfit: Outfit | None = None
    ) -> None:
        """Set these views' boards up, or raise if one has a faulty sensor."""
        self.channels: dict[Member, int] = {}
        self._crew = crew
        self._views = views
        self._sampling = sampling
        self._outfit = outfit
        self._leases: list[Lease] = []
        self._tried: set[tuple[Member, int]] = set()  # With the boot.
        self._told: set[str] = set()
        self._searched_at = crew.backend.wall_time()
        crew.muster(views, "sensors")
        if faults := self._set_up():
            raise faults[0]
        crew.backend.loaded()

    def windows(self, error: float | None = None, samples: bool = False) -> Iterator[Window]:
        """End when a recorded file does. Meanwhile, the crew's missing boards are the window's.

        With an `error`, the boards send their features compressed, or else their `samples`.
        """
        what = sensing.ITS_SAMPLES if samples else sensing.ITS_FEATURES
        sending = (
            (sensing.NOTHING, 0, 0) if error is None else (what, *grid_for(check_error(error), 4))
        )
        crew, sampling = self._crew, self._sampling
        expected = sampling.seconds
        for number in count():
            self._welcome_back()
            buffer, *others = (lease.shard for lease in self._leases)
            members = [member for member in crew.views if buffer in member.held]
            window = number, round(1000 * sampling.rate), sampling.window, sampling.bands
            capture = Capture(
                crew.backend.master,
                members,
                window,
                (*(buffer, *others, 0, 0)[:3], *sending),
                expected,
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
            yield Window(time, capture.data, list(capture.late), capture.pieces)

    def features(self, window: Window) -> dict[Member, Array]:
        """Return a window's features. Those that have not come are fetched, if they can be."""
        sent = {m: self.received(window, m, self._sampling.features) for m in window.ready}
        sizes = {member: row.nbytes for member, row in sent.items() if np.isnan(row).any()}
        fetched = self._crew.fetch(self._leases[0], sizes) if sizes else {}
        whole = {member: row for member, row in sent.items() if member not in sizes}
        return whole | {member: np.frombuffer(data, "<f4") for member, data in fetched.items()}

    def received(self, window: Window, member: Member, each: int) -> Array:
        """Return the floats that a board sent, `each` a channel, and NaN for those lost."""
        values = np.full(self.channels[member] * each, np.nan, np.float32)
        for first, length, payload in window.pieces.get(member, ()):
            with suppress(ValueError):  # It is damaged, or does not fit.
                values[first : first + length] = values_of(payload, length, 4)
        return values

    def _set_up(self) -> list[Error]:
        """Equip every board that can be; return what is wrong with the others."""
        crew = self._crew
        for lease in self._leases:
            lease.close()
        self._tried = {(member, member.boot) for member in crew.views}
        probe = Probe(crew.backend.master, list(crew.views))
        crew.backend.run(probe)
        faults, contents = [], {}
        for member in crew.views:
            try:
                contents[member] = self._contents(member, probe)
            except Error as fault:
                faults.append(fault)
        self.channels = {member: probe.channels[member] for member in contents}
        crew.pooler.missing = {m: "cannot sample" for m in crew.views if m not in contents}
        try:
            if contents:
                shards = zip(*contents.values(), strict=True)
                self._leases = [crew.place(dict(zip(contents, own, strict=True))) for own in shards]
        except BoardError as fault:
            faults.append(fault)
        return faults

    def _contents(self, member: Member, probe: Probe) -> tuple[int | bytes, ...]:
        """Return the size of a board's buffer, and then its outfit."""
        check_role(member, "sensors")
        if member in probe.failures:
            raise BoardError(
                f"Board {member} {probe.failures[member]}. Check its wiring, and what `flash` "
                "was given."
            )
        channels, sampling = probe.channels[member], self._sampling
        buffer = sensing.buffer_bytes(channels, sampling.window, sampling.bands)
        outfit = self._outfit(member, channels) if self._outfit else ()
        what, remedy = "A window", "Choose a shorter --window"
        if outfit:
            what, remedy = "A window with its encoder", "Train with smaller --hidden sizes"
        self._crew.room(member, buffer + sum(padded(len(shard)) for shard in outfit), what, remedy)
        return buffer, *outfit

    def _welcome_back(self) -> None:
        """Look for missing boards now and then, and set all up again if one has come."""
        crew, master = self._crew, self._crew.backend.master
        names = {crew.boards[view] for view in self._views}
        online = [m for m in master.roster.members if m.board.name in names and m.board.online]
        if any((member, member.boot) not in self._tried for member in online):
            crew.find(self._views)
            for fault in self._set_up():
                self._tell_once(str(fault))
        now = crew.backend.wall_time()
        working = [member for member in online if self._leases[0].shard in member.held]
        if abs(now - self._searched_at) >= _SEARCH_SECONDS and len(working) < len(names):
            self._searched_at = now
            # A board that failed an upload gets another try, but not one that cannot sample.
            self._tried -= {(m, m.boot) for m in self.channels if m not in working}
            excused = messages.pack_words([m.address for m in online[: messages.MAX_EXCUSED]])
            crew.backend.post(lambda: master.send(None, messages.DISCOVER, (0, 0), excused))

    def _tell(self, capture: Capture) -> None:
        if not capture.late and (cause := self._crew.backend.diagnose()):
            self._tell_once(str(cause))
        for member, failure in capture.failures.items():
            self._tell_once(f"Board {member} {failure}.")
        for member, late in capture.late.items():
            if late > _LATE_SHARE * self._sampling.window:
                self._tell_once(
                    f"Board {member} samples late, which blurs its bands. Lower --rate."
                )

    def _tell_once(self, text: str) -> None:
        if text not in self._told and len(self._told) < _MOST_NOTES:
            self._told.add(text)
            _log.warning("%s", text)


def sensing_boards(backend: Backend) -> list[str]:
    boards = [member.board for member in backend.master.roster.members]
    if names := [board.name for board in boards if "sensors" in board.roles]:
        return names
    raise BoardError(
        f"None of the {counted(len(boards), 'board')} on {backend.place} has a sensor. Flash them "
        "with --adc or --sensor, or give a simulated fleet a file: emulator://?replay=signal.csv."
    )
