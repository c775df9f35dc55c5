"""The time of a load and of a product over serial lines of each speed, on rv32:// and emulated.

On rv32://, the host's own flow control drives each line, and the gateway runs its firmware.
Without arguments only the row with a target runs; `all` gives the whole table.
"""

import sys

import numpy as np

import dotswarm
from rig.emulator import emulator_of
from rig.rv32 import require_rv32

from .targets import Targets

_BOARDS, _ROWS, _COLUMNS, _PRODUCTS = 8, 960, 128, 15
_TARGET_ROW, _TARGET_SECONDS = ("espnow", "usb"), 8
_ALL_ROWS = [(link, baud) for link in ("espnow", "uart") for baud in ("115200", "921600", "usb")]


def seconds(url: str) -> tuple[float, float]:
    """Return the virtual time of a first load, and the median of some exact products."""
    rng = np.random.default_rng(0)
    X = rng.integers(-128, 128, (_ROWS, _COLUMNS))
    with dotswarm.connect(url) as fleet:
        now = emulator_of(fleet).now
        start = now()
        A = fleet.load(X, progress=False)
        load, times = now() - start, []
        for w in rng.integers(-128, 128, (_PRODUCTS, _COLUMNS)):
            fleet.rest(0.3)
            product = A.compute(w)
            np.testing.assert_array_equal(product.y, X @ w)
            times.append(product.elapsed)
    return load, float(np.median(times))


def main() -> None:
    """Print each row's times, and hold the load through a gateway on its own USB to its target."""
    require_rv32()
    targets = Targets()
    print(f"Virtual seconds: {_BOARDS} boards with a key, {_ROWS}x{_COLUMNS}")
    print("link    baud     rv32: load  product   emulator: load  product")
    for link, baud in _ALL_ROWS if sys.argv[1:] == ["all"] else [_TARGET_ROW]:
        options = f"boards={_BOARDS}&link={link}&baud={baud}&key=on"
        counted, emulated = seconds(f"rv32://?{options}"), seconds(f"emulator://?{options}")
        has_target = (link, baud) == _TARGET_ROW
        verdict = targets.at_most(counted[0], _TARGET_SECONDS) if has_target else ""
        print(f"{link:<8}{baud:<8}{counted[0]:>11.2f}{counted[1]:>9.3f}", end="")
        print(f"{emulated[0]:>17.2f}{emulated[1]:>9.3f} {verdict}", flush=True)
    targets.exit()


if __name__ == "__main__":
    main()
