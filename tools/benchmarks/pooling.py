"""The air that each pooling mode takes, on independent 8-bit values."""

import numpy as np

import dotswarm

from .targets import Targets

MODES = ("gather", "overhear", "bitwise", "auto")
DRAWS = 3

# Link, boards, features, the roll call, and the target for overhear over gather.
CASES = [
    ("espnow", 4, 64, True, None),
    ("espnow", 16, 1024, True, 0.5),
    ("espnow", 64, 1024, True, 0.3),
    ("espnow", 256, 64, False, 0.25),
    ("wifi", 16, 1024, True, None),
    ("slotted", 4, 64, True, None),
    ("slotted", 64, 1024, True, None),
    ("slotted", 256, 64, False, None),
]


def air_bytes(link: str, boards: int, features: int, confirm: bool) -> dict[str, float]:
    """Return each mode's mean air bytes for one pooling round."""
    totals = dict.fromkeys(MODES, 0.0)
    for seed in range(DRAWS):
        values = np.random.default_rng(seed).integers(-128, 128, (boards, features), np.int8)
        key = "off" if link == "slotted" else "on"  # The paper's channel has no signatures.
        url = f"emulator://?link={link}&key={key}&boards={boards}&ram=256&seed={seed}"
        for mode in MODES:
            with dotswarm.connect(url) as fleet:
                pooled = fleet.pool(values, mode, confirm)
            if confirm and not np.array_equal(pooled.max, values.max(axis=0)):
                raise AssertionError("the maximum differs from NumPy's")
            totals[mode] += pooled.air_bytes / DRAWS
    return totals


def main() -> None:
    """Check overhearing's air against gathering's, and that `auto` is near the best mode."""
    targets = Targets()
    print(f"Emulated air bytes of pooling, headers included, mean of {DRAWS} draws")
    print("link    boards features confirm   gather  bitwise/gather  overhear/gather, auto/best")
    for link, boards, features, confirm, target in CASES:
        air = air_bytes(link, boards, features, confirm)
        ratio, auto = air["overhear"] / air["gather"], air["auto"] / min(air.values())
        print(
            f"{link:<7} {boards:>6} {features:>8} {confirm!s:>7} {air['gather']:>8,.0f} "
            f"{air['bitwise'] / air['gather']:>15.2f}  {ratio:.2f}"
            f"{f' {targets.at_most(ratio, target)}' if target else ''}, "
            f"{auto:.2f} {targets.at_most(auto, 1.1)}"
        )
    targets.exit()


if __name__ == "__main__":
    main()
