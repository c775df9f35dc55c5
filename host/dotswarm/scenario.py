"""The boards of a simulated fleet, as its URL describes them."""

from dataclasses import dataclass
from numbers import Integral
from urllib.parse import SplitResult

from .errors import InputError
from .url import Options
from .wording import counted

OPTIONS = ("boards", "speeds", "dead", "ram")
DEFAULT_RAM = 65536
MIN_RAM, MAX_RAM = 256, 32 * 2**20
MIN_SPEED = 1e-6


@dataclass(frozen=True)
class BoardSpec:
    name: str
    ram: int
    speed: float  # Relative to what the board reports.
    doomed: bool  # It dies once the first load is done.


def read_boards(url: SplitResult, options: Options, default: int, most: int) -> list[BoardSpec]:
    if url.netloc or url.path.strip("/") or url.fragment:
        raise InputError(
            f"{url.scheme}:// takes only options, after a question mark: {url.scheme}://?boards=4."
        )
    count = options.number("boards", default, 1, most)
    speeds = options.numbers("speeds", float, MIN_SPEED, 1)
    dead = options.numbers("dead", int, 0, count - 1)
    ram = options.numbers("ram", int, MIN_RAM, MAX_RAM) or [DEFAULT_RAM]
    if len(speeds) > count or len(ram) not in (1, count):
        name, values = ("speeds", speeds) if len(speeds) > count else ("ram", ram)
        raise InputError(
            f"The fleet's URL has {len(values)} values of {name} for {counted(count, 'board')}. "
            "Give one for each board."
        )
    speeds += [1.0] * (count - len(speeds))
    return [BoardSpec(f"b{n}", ram[n % len(ram)], speeds[n], n in dead) for n in range(count)]


def check_board(board: int, count: int) -> int:
    if not isinstance(board, Integral) or board not in range(count):
        raise InputError(f"There is no board {board!r}. The boards are numbered 0 to {count - 1}.")
    return board
