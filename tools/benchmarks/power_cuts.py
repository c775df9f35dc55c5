"""Cuts an rv32:// board's power at each write to its flash: `python -m benchmarks.power_cuts`.

The board starts with the files that release 0.1.0 left. So the writes are of every kind: it makes
its folders, deletes files, writes and flushes new ones, and saves their order.
"""

import warnings
from contextlib import suppress
from hashlib import sha256

import numpy as np

import dotswarm
from dotswarm._provision.deploy import CONFIG_FILE
from dotswarm._simulation.rv32.firmware import firmware
from dotswarm._simulation.rv32.flash import Flash
from dotswarm._simulation.rv32.processor import CrashError, shared_processor
from dotswarm_node.roles.shard_cache import FOLDER, SUBFOLDERS
from dotswarm_protocol import storing
from rig.rv32 import flashes_of, require_rv32

_QUOTA = 5 * storing.BLOCK_BYTES  # For all the matrices but one.
_EVICTED, _KEPT, _LARGE, _SMALL = (
    np.random.default_rng(seed).integers(-128, 128, (rows, 64))
    for seed, rows in enumerate((32, 32, 140, 20))
)
_DATA = [(X + 128).astype("u1").tobytes() for X in (_EVICTED, _KEPT, _LARGE, _SMALL)]
_NAMES = [sha256(data).digest()[: storing.DIGEST_BYTES].hex() for data in _DATA]


class _FailingFlash(Flash):
    """A flash whose power fails halfway through one write, which is numbered from 0."""

    def __init__(self, cut: int) -> None:
        super().__init__(shared_processor().littlefs, _QUOTA)
        self._cut = cut

    def program(self, at: int, data: bytes) -> float:
        if self.writes == self._cut:
            super().program(at, data[: len(data) // 2])
            self._lose_power()
        return super().program(at, data)

    def erase(self, at: int) -> float:
        if self.writes == self._cut:
            half = slice(at + storing.BLOCK_BYTES // 2, at + storing.BLOCK_BYTES)
            unerased = self.bytes[half]
            super().erase(at)
            self.bytes[half] = unerased
            self._lose_power()
        return super().erase(at)

    def _lose_power(self) -> None:
        """Check that each file is absent, whole, or a beginning from which an upload can resume."""
        for name, data in zip(_NAMES, _DATA, strict=True):
            for folder in (FOLDER, f"{FOLDER}/{int(name[0], 16) % SUBFOLDERS}"):
                with suppress(FileNotFoundError):
                    assert data.startswith(self.read_file(f"{folder}/{name}")), "a file is torn"
        raise CrashError("its power was cut")


def survive(cut: int) -> int:
    """Cut the power at one write, or with -1 at none, and check the board. Return its writes."""
    with dotswarm.connect(f"rv32://?boards=1&flash={_QUOTA}") as fleet, warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.filterwarnings("ignore", ".*its power was cut")
        flashes, flash = flashes_of(fleet), _FailingFlash(cut)
        released = {
            f"{FOLDER}/{_NAMES[0]}": _DATA[0],
            f"{FOLDER}/{_NAMES[1]}": _DATA[1],
            f"{FOLDER}/{'0' * len(_NAMES[0])}.part": bytes(500),
            f"{FOLDER}/order": " ".join(_NAMES[:2]).encode(),
        }
        flash.install({CONFIG_FILE: flashes[0].read_file(CONFIG_FILE)} | firmware() | released)
        flashes[0] = flash
        try:
            fleet.faults.restart(0)
        except dotswarm.BoardError as error:
            if "its power was cut" not in str(error):
                raise
            fleet.faults.restart(0)
        for X in (_LARGE, _SMALL):
            _check_product(fleet, X)
        fleet.rest(3)
        writes, sent = flash.writes, fleet.traffic.shard_bytes_sent
        assert writes > cut, "the power was not cut"
        for X in (_KEPT, _LARGE, _SMALL):
            _check_product(fleet, X)
        assert fleet.traffic.shard_bytes_sent == sent, "a whole file was lost"
        return writes


def _check_product(fleet: dotswarm.Fleet, X: np.ndarray) -> None:
    with fleet.load(X, "uncoded") as A:
        np.testing.assert_array_equal(A @ X[0], X @ X[0])


def main() -> None:
    """Cut the power at every write in turn. A board that does not recover raises an error."""
    require_rv32()
    writes = survive(-1)
    for cut in range(writes):
        survive(cut)
    print(f"After a cut at each of {writes} writes, the board booted, and every product was exact")


if __name__ == "__main__":
    main()
