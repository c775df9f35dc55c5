"""Interrupts an rv32:// board's update everywhere: `python -m benchmarks.update_cuts [EVERY]`.

Its power is cut halfway through each write to its flash, and the host dies after each frame. The
board is then left alone. It must come to run the old files or the new, whole, with its settings and
its shards. The whole run takes about 25 minutes, and the tests take a sample.

Most writes and frames only bring more of the new files. With EVERY, the board is booted after one
in so many of those. After each of the other writes, littlefs must still show the old files whole.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

import dotswarm
from dotswarm._core.tasks import Listener
from dotswarm._fleet.fleet import session_of
from dotswarm._provision import layout, sensors
from dotswarm._provision.deploy import CONFIG_FILE
from dotswarm._simulation.rv32.flash import Flash
from dotswarm._simulation.rv32.processor import shared_processor
from dotswarm._updating.procedure import install
from dotswarm_protocol import frames, storing, updating
from rig import updates
from rig.rv32 import require_rv32

from .chip_work import signal_file

_END_FRAMES = 10  # At each end of an update, these cover all that brings no file.
_X = np.random.default_rng(0).integers(-128, 128, (20, 64))
_OLD_DRIVER = b"def read():\n    return 1\n"
_NEW_DRIVER = b"def read():\n    return 1, 2\n" + b"# Long enough for a block of its own.\n" * 8


class _RecordingFlash(Flash):
    """A flash that lists its writes: each is a place, and the bytes that it left there."""

    def __init__(self) -> None:
        super().__init__(shared_processor().littlefs, storing.DEFAULT_BYTES)
        self.journal: list[tuple[int, bytes]] = []

    def program(self, at: int, data: bytes) -> float:
        seconds = super().program(at, data)
        self.journal.append((at, self.bytes[at : at + len(data)]))
        return seconds

    def erase(self, at: int) -> float:
        self.journal.append((at, b"\xff" * storing.BLOCK_BYTES))
        return super().erase(at)


class _HostDeath(BaseException):
    """Ends the host's update where it is, since nothing there catches it."""


class _FrameCounter(Listener):
    """Counts the update's frames from the host, and has the host die after frame `last`."""

    def __init__(self, last: int) -> None:
        self.count, self._last = 0, last

    def sent(self, frame: bytes) -> None:
        if frame[frames.KIND_AT] in (updating.UPDATE, updating.UPDATE_STEP):
            self.count += 1
            if self.count - 1 == self._last:
                raise _HostDeath


class Trial:
    """A board with a shard in its flash, and the record of one whole update of it."""

    def __init__(self, fleet: dotswarm.Fleet, of_driver: bool) -> None:
        self._fleet, self._driver = fleet, _NEW_DRIVER if of_driver else None
        self._flash = flash = _RecordingFlash()
        updates.allow_updates(fleet, 0, flash, _OLD_DRIVER if of_driver else None)
        self._multiply()
        fleet.rest(2)
        settings = {CONFIG_FILE: flash.read_file(CONFIG_FILE)}
        self._old = settings | updates.old_firmware()
        self._new = settings | layout.board_files(updates.ARCH, is_updatable=True)
        if of_driver:
            self._new = self._old | {sensors.FILE: _NEW_DRIVER}
            self._old[sensors.FILE] = _OLD_DRIVER
        self._start, flash.journal = flash.bytes[:], []
        self.frames = self._update(last_frame=-1)
        self._journal = flash.journal
        self.writes = len(self._journal)
        flash.journal = []
        assert self._outcome() == "new"

    def cut_power(self, write: int) -> str:
        """Cut the power halfway through a write, from 0. Return "old" or "new"."""
        self._boot_from(self._torn(write))
        return self._outcome()

    def is_receiving(self, write: int) -> bool:
        """Say whether a cut in this write leaves the old files whole, and new ones to delete."""
        flash = self._flash
        flash.bytes[:] = self._torn(write)
        return updates.holds(flash, {layout.STATE_FILE: b"receiving"} | self._old)

    def _torn(self, write: int) -> bytes:
        image = bytearray(self._start)
        for at, after in self._journal[:write]:
            image[at : at + len(after)] = after
        at, after = self._journal[write]
        image[at : at + len(after) // 2] = after[: len(after) // 2]
        return bytes(image)

    def kill_host(self, frame: int) -> str:
        """Have the host die after one of the update's frames, from 0. Return "old" or "new"."""
        self._boot_from(self._start)
        self._update(frame)
        return self._outcome()

    def _boot_from(self, image: bytes) -> None:
        self._flash.bytes[:], self._flash.journal = image, []
        updates.restart(self._fleet, 0)

    def _update(self, last_frame: int) -> int:
        counter = _FrameCounter(last_frame)
        with session_of(self._fleet).listening(counter), suppress(_HostDeath):
            install(updates.prepared(self._fleet, 0, self._driver), lambda text: None)
        return counter.count

    def _outcome(self) -> str:
        fleet, flash = self._fleet, self._flash
        fleet.rest(2)
        if flash.has_file(layout.STATE_FILE):
            fleet.rest(updating.PATIENCE_SECONDS + 5)
        sent = fleet.traffic.shard_bytes_sent
        self._multiply()
        assert fleet.traffic.shard_bytes_sent == sent, "the shard was lost"
        status = updates.prepared(fleet).exchange.status
        assert status.phase == updating.RUNNING, "the update is still under way"
        for outcome, files in (("old", self._old), ("new", self._new)):
            if updates.holds(flash, files):
                assert status.build == files[layout.BUILD_FILE], "it runs another firmware"
                return outcome
        raise AssertionError("the files are neither the old nor the new")

    def _multiply(self) -> None:
        with self._fleet.load(_X, "uncoded") as A:
            np.testing.assert_array_equal(A @ _X[0], _X @ _X[0])


@contextmanager
def trial(of_driver: bool) -> Iterator[Trial]:
    """Start a board, and record an update of its sensor's driver, or else of its firmware."""
    with signal_file(16, 1) as path:
        url = f"rv32://?boards=1&replay={path}" if of_driver else "rv32://?boards=1"
        with dotswarm.connect(url) as fleet:
            yield Trial(fleet, of_driver)


def _report(what: str, total: int, outcomes: Iterable[str]) -> None:
    counts = Counter(outcomes)
    print(
        f"  {counts.total()} of {total} {what}: {counts['old']} ended with the old files, "
        f"and {counts['new']} with the new",
        flush=True,
    )


def _interrupt(one: Trial, every: int) -> None:
    cuts = [n for n in range(one.writes) if n % every == 0 or not one.is_receiving(n)]
    _report("power cuts", one.writes, map(one.cut_power, cuts))
    middle = range(_END_FRAMES, one.frames - _END_FRAMES)
    deaths = [n for n in range(one.frames) if n % every == 0 or n not in middle]
    _report("deaths of the host", one.frames, map(one.kill_host, deaths))


def main() -> None:
    """Interrupt both kinds of update. A board that does not recover raises an error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("every", nargs="?", type=int, default=1, metavar="EVERY")
    if (every := parser.parse_args().every) < 1:
        parser.error("EVERY takes 1 or more")
    require_rv32()
    with updates.own_settings():
        print("An update of a driver")
        with trial(of_driver=True) as one:
            _interrupt(one, 1)
        print("An update of the firmware")
        with trial(of_driver=False) as one:
            _interrupt(one, every)


if __name__ == "__main__":
    main()
