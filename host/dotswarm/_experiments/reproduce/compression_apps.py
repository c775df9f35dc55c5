"""Figure 5 of Hu and Koibuchi: applications whose messages cross a line that flips bits.

Boards do not compute on compressed floats. So the arithmetic is the host's, on each message as it
decompresses, and the time is that of uploading the messages to an emulated board.
"""

from collections.abc import Callable
from itertools import product
from typing import TypeAlias

import numpy as np

from dotswarm._compression import compress, decompress
from dotswarm._fleet.connection import connect
from dotswarm._fleet.fleet import session_of
from dotswarm._numeric.arrays import Array

from .data import Data
from .drawing import bars, legend_below, panels
from .experiment import Outcome, Row, Setting, column, distinct, tracked

TITLE = "Lossy compression, Figure 5: messages on an emulated serial line (arithmetic on the host)"
_CODECS = {"bit-zip": "bitzip", "Rice": "rice"}
_RAW = "raw"
_PANEL, _CLUSTERS, _ROUNDS = 16, 8, 10
_ROW_BYTES = 32

Send: TypeAlias = Callable[[Array], Array]


def prepare(data: Data) -> None:
    """Read nothing: this experiment's data are synthetic."""


def _multiply(side: int, rng: np.random.Generator, send: Send) -> Array:
    return send(send(rng.random((side, side))) @ send(rng.random((side, side))))


def _factor(side: int, rng: np.random.Generator, send: Send) -> Array:
    """Factor a random matrix by blocked LU, passing each panel of L and of U through `send`.

    The matrix has a dominant diagonal, so it needs no pivoting.
    """
    work = send(rng.random((side, side)) + side * np.eye(side))
    for start in range(0, side, _PANEL):
        end = start + _PANEL
        for k in range(start, end):
            work[k + 1 :, k] /= work[k, k]
            work[k + 1 :, k + 1 : end] -= np.outer(work[k + 1 :, k], work[k, k + 1 : end])
            work[k + 1 : end, end:] -= np.outer(work[k + 1 : end, k], work[k, end:])
        if end < side:
            work[end:, end:] -= send(work[end:, start:end]) @ send(work[start:end, end:])
    return work


def _cluster(side: int, rng: np.random.Generator, send: Send) -> Array:
    samples = send(rng.random((side * side // 8, 8)))
    centres = samples[:_CLUSTERS]
    for _ in range(_ROUNDS):
        labels = np.square(samples[:, None] - centres).sum(axis=2).argmin(axis=1)
        boards = [samples[labels == n] for n in range(_CLUSTERS)]
        means = [own.mean(0) if len(own) else centres[n] for n, own in enumerate(boards)]
        centres = send(np.array(means))
    return centres


_APPS = {"matrix product": _multiply, "LU": _factor, "k-means": _cluster}


def run(setting: Setting) -> Outcome:
    """Time each application's messages on a noisy line, with each codec."""
    side, bounds, rates, repeats = (
        (32, [1e-2], [0, 1e-4], 2)
        if setting.quick
        else (64, [1e-6, 1e-4, 1e-2], [0, 1e-6, 1e-5, 1e-4], 5)
    )
    ways = [(_RAW, 0.0), *product(_CODECS, bounds)]
    rows: list[Row] = []
    for app, (codec, bound) in tracked("Runs", list(product(_APPS, ways))):
        messages, error = _messages(setting, app, side, codec, bound)
        for rate in rates:
            seeds = setting.rng().integers(2**31, size=repeats).tolist()
            times = [_seconds(messages, rate, seed) for seed in seeds]
            rows.append(
                {"app": app, "codec": codec, "bound": bound, "ber": rate}
                | {"seconds": np.mean(times), "stderr": np.std(times, ddof=1) / repeats**0.5}
                | {"bytes": sum(map(len, messages)), "relative_error": error}
            )

    figure, (table,) = panels(TITLE, 1, len(_APPS))
    names = [codec if codec == _RAW else f"{codec}\n{bound:.0e}" for codec, bound in ways]
    for axes, app in zip(table, _APPS, strict=True):
        own = [row for row in rows if row["app"] == app]
        series = {
            f"bit error rate {rate:.0e}" if rate else "no flips": (
                column(own, "seconds", ber=rate),
                column(own, "stderr", ber=rate),
            )
            for rate in rates
        }
        bars(axes, names, series)
        axes.set(title=app, xlabel="Codec and error bound")
    table[0].set_ylabel("Virtual seconds, ± standard error")
    legend_below(figure, len(rates))
    return Outcome(rows, figure, _findings(rows))


def _messages(
    setting: Setting, app: str, side: int, codec: str, bound: float
) -> tuple[list[bytes], float]:
    """Run an application with compressed messages; return them, and its relative error."""
    messages = []

    def send(values: Array) -> Array:
        messages.append(compress(values, bound, codec=_CODECS.get(codec, _RAW)))
        return decompress(messages[-1])

    found, truth = (_APPS[app](side, setting.rng(), carry) for carry in (send, np.copy))
    return messages, float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def _seconds(messages: list[bytes], rate: float, seed: int) -> float:
    # At a rate of 0, the emulator would take a short cut around the line's own bytes.
    url = f"emulator://?key=on&boards=1&link=uart&flash=0&ber={rate or 1e-15}&seed={seed}"
    with connect(url, timeout=600) as fleet:
        backend = session_of(fleet).backend
        start = backend.now()
        for message in messages:
            padded = message + bytes(-len(message) % _ROW_BYTES)
            matrix = np.frombuffer(padded, np.int8).reshape(-1, _ROW_BYTES)
            fleet.load(matrix, "uncoded", progress=False).close()
        return backend.now() - start


def _findings(rows: list[Row]) -> list[str]:
    findings, clean = [], [row for row in rows if not row["ber"]]
    for row in clean:
        if row["codec"] != _RAW:
            (raw,) = column(clean, "seconds", app=row["app"], codec=_RAW)
            findings.append(
                f"{row['app']}, {row['codec']} within {row['bound']:g}: {raw / row['seconds']:.2f} "
                f"times as fast as raw, with a relative error of {row['relative_error']:.1g}."
            )
    for rate in distinct(rows, "ber")[1:]:
        costs = column(rows, "seconds", ber=rate) / column(clean, "seconds") - 1
        findings.append(
            f"A bit error rate of {rate:g} adds {costs.min():.1%} to {costs.max():.1%}."
        )
    return findings
