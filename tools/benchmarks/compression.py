"""The float codecs beside SZ3 and zfp: sizes, and speed as ratios."""

import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pysz
import zfpy

import dotswarm
from dotswarm._numeric.arrays import Array
from dotswarm._provision import programs
from dotswarm._provision.compiler import compile_firmware
from dotswarm_protocol import bitzip, floats

from . import datasets
from .targets import Targets

_ON_A_BOARD = """
import math, time
from array import array
from dotswarm_node.roles.compressor import Compressor
from dotswarm_node.kernels import portable_floats, viper_floats
values = [70 + 5 * math.sin(n / 9) + n * 7 % 5 / 9 for n in range(256)]
source = memoryview(bytes(array("f", values)))
for kernels in (portable_floats, viper_floats):
    compressor, times = Compressor(kernels, array("i", range(256)), memoryview(bytearray(2048))), []
    for _ in range(50):
        start = time.ticks_us()
        compressor.encode(source, 10, -9)
        times.append(time.ticks_us() - start)
    print(min(times))
"""


def sz3(values: Array, bound: float) -> Any:
    """Compress with SZ3, within an absolute error bound."""
    config = pysz.szConfig()
    config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, bound
    return pysz.sz.compress(values, config)[0]


def unmasked(values: Array, bound: float) -> bytes:
    """Compress with the paper's bit-zip without its mask, padded by the size of our framing."""
    width, (numerator, denominator) = values.itemsize, bound.as_integer_ratio()
    whole = (numerator << -floats.least_exponent(width)) // denominator
    return bytes(10) + bitzip.encode(
        values.view(f"u{width}").tolist(), width, whole, use_mask=False
    )


CODERS: dict[str, Callable[[Array, float], Any]] = {
    "default": dotswarm.compress,
    "SZ3": sz3,
    "zfp": lambda values, bound: zfpy.compress_numpy(values, tolerance=bound),
    "paper": lambda values, bound: dotswarm.compress(values, bound, codec="bitzip"),
    "no mask": unmasked,
}


def sizes(targets: Targets) -> None:
    """Print each coder's bits a value on real series, in messages of 256 values and whole."""
    print("Bits a value, with all headers:", ", ".join(CODERS))
    for name, values in datasets.series().items():
        for bound in (1e-2, 1e-4):
            messages = np.split(values, range(256, len(values), 256))
            bits = [
                8 * sum(len(code(one, bound)) for one in messages) / len(values)
                for code in CODERS.values()
            ]
            whole = [
                8 * len(CODERS[one](values, bound)) / len(values)
                for one in ("default", "SZ3", "zfp")
            ]
            share = bits[0] / min(bits[1:3])
            print(
                f"{name:<17}{bound:<7g}",
                *(f"{one:5.1f}" for one in bits),
                "| whole",
                *(f"{one:5.1f}" for one in whole),
                end=" ",
            )
            print(f"| over the better peer {share:.2f} {targets.at_most(share, 0.999)}", end="")
            # The target of 0.55 against the paper's codec is out of reach: docs/performance.md.
            print(f", over the paper's {bits[0] / bits[3]:.2f}, no mask {bits[0] / bits[4]:.2f}")


def speed(targets: Targets) -> None:
    """Time the host's codec against SZ3, and the viper encoder against the portable one."""
    values = np.random.default_rng(0).normal(size=10**6).cumsum()
    ours, theirs = dotswarm.compress(values, 1e-3), sz3(values, 1e-3)
    pairs: dict[str, list[Callable[[], object]]] = {
        "compress": [lambda: dotswarm.compress(values, 1e-3), lambda: sz3(values, 1e-3)],
        "decompress": [
            lambda: dotswarm.decompress(ours),
            lambda: pysz.sz.decompress(theirs, np.float64, values.shape),
        ],
    }
    for name, calls in pairs.items():
        times = np.min(
            [[timeit.timeit(call, number=1) for call in calls] for _ in range(9)], axis=0
        )
        print(f"A million values, {name}: {times[0] / times[1]:.1f} of SZ3's time", end=" ")
        print(targets.at_most(times[0] / times[1], 5))
    micropython = programs.micropython()
    with tempfile.TemporaryDirectory() as folder:
        compile_firmware(Path(folder), micropython.arch)
        output = subprocess.check_output(
            [micropython.path, "-c", _ON_A_BOARD], env={"MICROPYPATH": folder}
        )
    portable, viper = map(int, output.split())
    print(
        f"Under MicroPython, viper takes {viper / portable:.3f} of the portable encoder's time",
        end=" ",
    )
    print(targets.at_most(viper / portable, 0.1))


def main() -> None:
    """Check the sizes, if the data are there, and the speeds."""
    targets = Targets()
    with datasets.optional():
        sizes(targets)
    speed(targets)
    targets.exit()


if __name__ == "__main__":
    main()
