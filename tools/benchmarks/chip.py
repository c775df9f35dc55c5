"""What the firmware's work costs on a 32-bit chip: `python -m benchmarks.chip [ROW ...]`.

The figures are counts of instructions on rv32://, with a key. Collections are left out of all but
the features, and have a row of their own. Some rows still miss their targets. Each of
those is held to a limit a little beyond today's figure, which varies with the heap's layout.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial

from rig.rv32 import require_rv32

from . import chip_memory
from .chip_work import WORKS, many_products, outside_collector
from .targets import Targets

_SERIAL_FRAME_BYTES = 508
_FREE = 100_000
_LIMITS = {"product": 210, "upload": 165, "espnow": 170, "pool-32": 200}
_LIMITS |= {"sample": 28, "scaling": 28, "features-300": 700}  # In thousands.


@cache
def _instructions(name: str) -> float:
    return WORKS[name].measure().instructions


def _work(name: str, target: float, targets: Targets) -> None:
    thousands = _instructions(name) / 1000
    if name in _LIMITS:
        verdict = targets.short_of(thousands, target, _LIMITS[name])
    else:
        verdict = targets.at_most(thousands, target)
    print(f"{WORKS[name].title}: {thousands:,.0f}k {verdict}")


def _serial(targets: Targets) -> None:
    print(f"{WORKS['serial'].title}: {_instructions('serial') / 1000:,.0f}k")
    each = (_instructions("serial") - _instructions("upload")) / _SERIAL_FRAME_BYTES
    print(f"A byte of it, beyond a frame on Wi-Fi: {each:,.0f} {targets.at_most(each, 1000)}")


def _byte(name: str, target: float, targets: Targets) -> None:
    each = _instructions(name)
    print(f"{WORKS[name].title}: {each:,.0f} {targets.at_most(each, target)}")


def _collector(count: int, targets: Targets) -> None:
    by_stack = many_products(count).by_stack
    collecting = sum(n for stack, n in by_stack.items() if not outside_collector(stack))
    share = 100 * collecting / by_stack.total()
    verdict = targets.short_of(share, 5, limit=11)
    print(f"The collector's share over {count:,} products: {share:.1f}% {verdict}")


def _room(targets: Targets) -> None:
    for roles, sensors, target, limit in (
        ("default roles", False, 48, 35),
        ("sensors", True, 32, 15),
    ):
        room, system = (count / 1000 for count in chip_memory.measure(_FREE, sensors))
        verdict = targets.short_of(room, target, limit)
        print(f"Room for a matrix at free={_FREE}, with {roles}: {room:.1f} kB {verdict}")
        print(f"  The system keeps {system:.1f} kB {targets.at_least(system, 40)}")


def main() -> None:
    """Print the rows that the command line names, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    rows: dict[str, Callable[[Targets], None]] = {
        "product": partial(_work, "product", 120),
        "upload": partial(_work, "upload", 80),
        "serial": _serial,
        "serial-out": partial(_byte, "serial-out", 200),
        "coded-in": partial(_byte, "coded-in", 1000),
        "coded-out": partial(_byte, "coded-out", 300),
        "espnow": partial(_work, "espnow", 80),
        "pool-32": partial(_work, "pool-32", 130),
        "pool-1024": partial(_work, "pool-1024", 450),
        "overhear": partial(_work, "overhear", 450),
        "encoder": partial(_work, "encoder", 120),
        "features-300": partial(_work, "features-300", 500),
        "features-1024": partial(_work, "features-1024", 1500),
        "sample": partial(_work, "sample", 10),
        "scaling": partial(_work, "scaling", 20),
        "health": partial(_work, "health", 200),
        "log": partial(_work, "log", 200),
        "collector": lambda targets: _collector(arguments.products, targets),
        "room": _room,
    }
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of {', '.join(rows)}")
    parser.add_argument("--products", type=int, default=1000, help="for the collector's row")
    arguments, targets = parser.parse_args(), Targets()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()!r}; the rows are {', '.join(rows)}")
    if arguments.products < 1:
        parser.error("--products takes 1 or more")
    require_rv32()
    print("Instructions on an emulated RV32IMC, with a key")
    for name in arguments.rows or rows:
        rows[name](targets)
    targets.exit()


if __name__ == "__main__":
    main()
