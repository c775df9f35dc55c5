"""Instructions a multiply-accumulate, on both kinds of chip. `all` adds the baselines."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import build_kernels
from dotswarm._provision.compiler import machine_code, sources
from rig import chips

from .targets import Targets

_BOARD = Path(__file__).with_name("board")
# Columns, vectors, and entries in the call. A board does all its rows of one width in one call, if
# their products fit a frame. The first two cases are the baselines' too.
_HELD = [(256, 1, 32768), (256, 8, 10240), (784, 1, 32768), (2048, 1, 32768)]
_OTHERS = [(64, 1, 16384), (256, 1, 4096)]
# For 8 bits, for 16, and for batches of either.
_TARGETS = {"rv32imc": (3.6, 3.6, 2.8), "xtensawin": (2.4, 1.2, 2.4)}
_VIPER_TARGET = 13


def instructions(arch: str, code: bytes, width: int, columns: int, batch: int, size: int) -> float:
    """Run and check a kernel on `size` entries; return its instructions a multiply-accumulate."""
    rng, rows, half = np.random.default_rng(0), size // columns, 1 << 8 * width - 1
    matrix = rng.integers(-half, half, (rows, columns))
    vectors = rng.integers(-128, 128, (batch, columns), "<i4")
    entries = (matrix + 128).astype("u1") if width == 1 else matrix.astype("<i2")
    buffers = entries, vectors, bytes(4 * rows * batch), vectors.sum(axis=1, dtype="<i4")
    call = code, *buffers, 0, 0, 0, rows, columns, width, batch
    ((_, _, out, _),), count = chips.run(arch, [call], count=True)
    if out != (vectors @ matrix.T).astype("<i4").tobytes():
        raise AssertionError("the kernel's answer differs from NumPy's")
    return count / (matrix.size * batch)


def kernels(arch: str) -> dict[str, bytes]:
    """Return the machine code of each kernel to measure, by name."""
    viper = sources()["dotswarm_node/kernels/viper.py"]
    found = {
        "machine": machine_code(arch)["multiply"],
        "viper": chips.compile_viper(viper, arch)[0],
    }
    if "all" in sys.argv:
        (found["plain viper"],) = chips.compile_viper(_BOARD / "plain_viper.py", arch)
        build = partial(build_kernels.build, _BOARD / "plain.c", arch, ".text", "-O3")
        found["C -O3"] = build()
        if arch == "rv32imc":  # What LLVM 22 makes of this for Xtensa crashes.
            found["C unrolled"] = build("-mllvm", "-unroll-runtime")
    return found


def main() -> None:
    """Print the counts for each architecture, and check the shipped kernels' targets."""
    targets, cases = Targets(), _HELD + _OTHERS
    print("Instructions a multiply-accumulate, 8-bit / 16-bit, by columns, vectors and entries")
    print(" " * 22 + "".join(f"{','.join(map(str, case)):>15}" for case in cases))
    for arch in chips.ARCHITECTURES[: 2 if chips.QEMU else 1]:
        for name, code in kernels(arch).items():
            chosen = cases if name == "machine" else cases[: 1 + ("all" in sys.argv)]
            counts = [[instructions(arch, code, w, *case) for w in (1, 2)] for case in chosen]
            cells = "".join(f"{f'{a:.2f} / {b:.2f}':>15}" for a, b in counts)
            verdict = ""
            if name == "machine":
                narrow, wide = np.max([counts[0], *counts[2 : len(_HELD)]], axis=0)
                figures = narrow, wide, max(counts[1])
                verdict = " ".join(map(targets.at_most, figures, _TARGETS[arch]))
            elif name == "viper":
                verdict = targets.at_most(max(counts[0]), _VIPER_TARGET)
            print(f"{arch:<10}{name:<12}{cells}  {verdict}", flush=True)
    targets.exit()


if __name__ == "__main__":
    main()
