"""A product's time against the number of boards, on emulated Wi-Fi.

Without arguments, a few fleets are timed. With a count of batches and an image's path, all are,
beside the layered code on every board, and drawn: `fleet_size 30 docs/fleet_size.png`.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.ticker import LogLocator

import dotswarm
from dotswarm._files.plots import new_figure, save_figure
from dotswarm._numeric.arrays import Floats

from .targets import Targets

SHAPES, VECTORS = ((960, 128), (120, 2048)), (1, 64)
_ALL_FLEETS = 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64
_FEW_FLEETS, _RIVAL_FLEETS = (2, 4, 8, 64), (2, 3, 4, 6, 8, 16, 32, 64)
_AMPLE = "ram=4000000&flash=0"
_SINGLES = 21  # Products of one vector, on each fleet.
_REST = 0.2  # Longer than any frame is late.

Times = dict[int, Floats]  # By the size of the fleet: the seconds for each count of vectors.


def timed(
    shape: tuple[int, int], options: str, code: str, products: dict[int, int]
) -> tuple[list[Floats], dotswarm.CodedMatrix]:
    """Return the seconds of so many `products` for each count of vectors, and the closed matrix."""
    rng = np.random.default_rng(0)
    X, found = rng.integers(-128, 128, shape), []
    with dotswarm.connect(f"emulator://?key=on&link=wifi&{options}") as fleet:
        A = fleet.load(X, code, progress=False)
        for vectors, count in products.items():
            found.append(np.zeros(count))
            for number in range(count):
                fleet.rest(_REST)
                result = A.compute(W := rng.integers(-128, 128, (shape[1], vectors)))
                if not np.array_equal(result.y, X @ W.astype(float)):
                    raise AssertionError("the answer differs from NumPy's")
                found[-1][number] = result.elapsed
    return found, A


def curve(shape: tuple[int, int], code: str, fleets: tuple[int, ...], batches: int) -> Times:
    """Time and print each fleet: the median for one vector, and the mean for a batch.

    A late frame holds up few single products, but most batches, whose median is thus unsteady.
    """
    print(f"{shape[0]}x{shape[1]}, {code}\n  boards  used  bytes  survives  ms for 1  for 64")
    times = {}
    for boards in fleets:
        products = dict(zip(VECTORS, (_SINGLES, batches), strict=True))
        (single, batch), A = timed(shape, f"boards={boards}&{_AMPLE}", code, products)
        one, many = times[boards] = np.array([np.median(single), batch.mean()])
        survives = A.survives if code == "auto" else ""
        print(
            f"{boards:8}{len(A.board_bytes):6}{A.stored_bytes / np.prod(shape):7.2f}{survives:>10}"
            f"{1000 * one:10.1f}{1000 * many:8.0f}"
        )
    return times


def worst_slowdown(times: Times) -> Floats:
    """Return the most that any fleet's time is over a smaller one's, for each count of vectors."""
    table = np.array(list(times.values()))
    worst: Floats = (table[1:] / np.minimum.accumulate(table)[:-1]).max(axis=0)
    return worst


def gain_from_flash(products: int) -> float:
    """Return how many times as fast 16 boards are as 2, with a matrix that streams from flash."""
    two, sixteen = (
        timed((4096, 1024), f"boards={boards}&flash=16000000", "auto", {1: products})[0][0].mean()
        for boards in (2, 16)
    )
    print(f"4096x1024 from flash: {two:.2f} s on 2 boards, and {sixteen:.3f} s on 16")
    return float(two / sixteen)


def draw(curves: dict[tuple[int, int], dict[str, Times]], path: Path) -> None:
    """Draw a panel for each shape and count of vectors, with a line for each code."""
    figure = new_figure(7.5, 5)
    panels = figure.subplots(len(SHAPES), len(VECTORS), sharex=True)
    for row, ((rows, columns), codes) in zip(panels, curves.items(), strict=True):
        for index, (axes, vectors) in enumerate(zip(row, VECTORS, strict=True)):
            for (label, times), style in zip(codes.items(), ("o-", "s--"), strict=True):
                ms = [1000 * own[index] for own in times.values()]
                axes.plot(list(times), ms, style, ms=4, label=label)
            axes.set_xscale("log", base=2)
            axes.set_xticks(ticks := [2, 4, 8, 16, 32, 64], map(str, ticks))
            title = f"{rows}×{columns}, {vectors} vector{'s' if vectors > 1 else ''}"
            axes.set(title=title, ylabel="ms", yscale="log")
            least, most = axes.get_ylim()
            axes.set_ylim(least / 1.3, most * 1.2)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.minorticks_off()
            axes.grid(alpha=0.3)
    for axes in panels[-1]:
        axes.set_xlabel("boards in the fleet")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    save_figure(figure, path)


def main(batches: int = 10, image: Path | None = None) -> None:
    """Check that no fleet is much slower than a smaller one, and that large work gains."""
    targets, curves = Targets(), {}
    for shape in SHAPES:
        # The wide batch is the longer, so fewer of them give as steady a mean.
        count = batches if shape == SHAPES[0] else max(1, batches // 2)
        times = curve(shape, "auto", _ALL_FLEETS if image else _FEW_FLEETS, count)
        for vectors, ratio in zip(VECTORS, worst_slowdown(times), strict=True):
            print(f"Slowest over a smaller fleet, for {vectors}: {ratio:.2f}", end=" ")
            print(targets.at_most(ratio, 1.1))
        curves[shape] = {"auto": times}
        if image:
            rival = curve(shape, "layered", _RIVAL_FLEETS, max(1, count // 3))
            curves[shape]["layered, on every board"] = rival
    seconds = curves[SHAPES[1]]["auto"][8][1]
    print(f"The wide batch on 8 boards: {seconds:.2f} s {targets.at_most(seconds, 1.1)}")
    gain = gain_from_flash(max(1, batches // 3))
    print(f"That is {gain:.1f} times as fast {targets.at_least(gain, 6)}")
    if image:
        draw(curves, image)
    targets.exit()


if __name__ == "__main__":
    main(*(read(text) for read, text in zip((int, Path), sys.argv[1:], strict=False)))
