"""Figure 4 of Hu and Koibuchi: what compressing, checking and correcting cost, in real time."""

import timeit
from binascii import crc32
from collections.abc import Callable
from functools import partial

import numpy as np

from dotswarm._common.errors import Error
from dotswarm._compression import compress
from dotswarm._numeric.arrays import Array
from dotswarm_protocol import hamming

from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Row, Setting, column, distinct, tracked

TITLE = "Lossy compression, Figure 4: time cost (CPython on this computer, not the firmware)"
_BOUND = 1e-6
_BITZIP = "bit-zip (Python)"


def prepare(data: Data) -> Array:
    """Read the simulation field that is compressed."""
    return data.field()


def run(setting: Setting) -> Outcome:
    """Time each codec, the CRC and the Hamming code on arrays of growing size."""
    field, rng = prepare(setting.data), setting.rng()
    powers, repeats = ((8, 10, 12), 2) if setting.quick else ((10, 12, 14, 16, 18, 20), 5)
    rows: list[Row] = []
    for power in tracked("Sizes", powers):
        values = np.resize(field, 2**power)
        blob = compress(values, _BOUND, codec="bitzip")
        steps: dict[str, Callable[[], object]] = {
            _BITZIP: partial(compress, values, _BOUND, codec="bitzip"),
            "Rice (NumPy)": partial(compress, values, _BOUND, codec="rice"),
            "CRC-32 at both ends (C)": partial(_check, blob),
            "Hamming at both ends (Python)": partial(_mend, blob, int(rng.integers(8 * len(blob)))),
        }
        for name, step in steps.items():
            seconds = min(timeit.repeat(step, number=1, repeat=repeats))
            rows.append(
                {"values": len(values), "bitzip_bytes": len(blob), "step": name, "seconds": seconds}
            )

    figure, ((axes,),) = panels(TITLE, 1, 1)
    findings = []
    for name in distinct(rows, "step"):
        times = column(rows, "seconds", step=name)
        axes.loglog(distinct(rows, "values"), times, marker=".", label=name)
        shares = times / column(rows, "seconds", step=_BITZIP)
        beside = ""
        if name != _BITZIP:
            beside = f"; {shares.min():.2g} to {shares.max():.2g} of bit-zip's time"
        findings.append(f"{name}: {times[-1]:.2g} s for {2 ** powers[-1]:,} values{beside}.")
    axes.set(xlabel=f"Doubles, within {_BOUND:g}", ylabel=f"Seconds, the least of {repeats}")
    legend_below(figure, 2)
    return Outcome(rows, figure, findings)


def _check(blob: bytes) -> bool:
    return crc32(blob) == crc32(blob)


def _mend(blob: bytes, flip: int) -> None:
    """Hamming-encode each 8 bytes of `blob`, flip the bit numbered `flip`, and correct it."""
    for at in range(0, len(blob), 8):
        word = bytearray(data := blob[at : at + 8].ljust(8))
        word.append(hamming.check_of(word))
        if at == flip // 64 * 8:
            word[flip // 8 % 8] ^= 1 << flip % 8
        hamming.correct(word)
        if word[:8] != data:
            raise Error("The Hamming code did not mend a flip; please report it.")
