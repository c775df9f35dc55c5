"""Instructions a multiply-accumulate of the viper kernel, as RV32 machine code."""

import numpy as np

from .rv32 import Rv32Kernels
from .targets import Targets

_ENTRIES = 4096  # In one call: about a third of a millisecond of a board's time.
_SHORT_ROWS, _ROWS = (6, 47), (64, 256, 784, 2048)


def instructions(kernels: Rv32Kernels, columns: int, width: int) -> float:
    rng, rows, half = np.random.default_rng(0), _ENTRIES // columns, 1 << 8 * width - 1
    matrix = rng.integers(-half, half, (rows, columns))
    vector = rng.integers(-128, 128, columns)
    out = bytearray(4 * rows)
    entries = (matrix + half).astype(f"<u{width}").tobytes()
    buffers = entries, vector.astype("<i4").tobytes(), out
    count = kernels.call("multiply", *buffers, 0, 0, 0, rows, columns, width, int(vector.sum()))
    if not np.array_equal(np.frombuffer(out, "<i4"), matrix @ vector):
        raise AssertionError("the kernel's answer differs from NumPy's")
    return count / matrix.size


def main() -> None:
    kernels, targets = Rv32Kernels(), Targets()
    print("RV32 instructions a multiply-accumulate, viper\ncolumns    int8   int16")
    for columns in _SHORT_ROWS + _ROWS:
        narrow, wide = (instructions(kernels, columns, width) for width in (1, 2))
        verdict = targets.at_most(max(narrow, wide), 13) if columns in _ROWS else ""
        print(f"{columns:>7} {narrow:>7.2f} {wide:>7.2f}  {verdict}")
    targets.exit()


if __name__ == "__main__":
    main()
