"""The boards of a simulated fleet, as its URL describes them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import SplitResult

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.roles import ROLES, USUAL_ROLES, roles_for
from dotswarm._common.url import Options
from dotswarm._common.wording import counted
from dotswarm._files.delays import read_delays
from dotswarm._files.signals import read_signals
from dotswarm._numeric.arrays import Array
from dotswarm._provision import sensors
from dotswarm_protocol import sensing, storing

from .noise import Noise

OPTIONS = (
    "boards",
    "speeds",
    "delay",
    "dead",
    "wrong",
    "far",
    "ram",
    "flash",
    "roles",
    "key",
    "ber",
    "burst",
    "replay",
    "case",
)
REPEATABLE = ("replay", "sensor")
DEFAULT_RAM = 65536
MIN_RAM, MAX_RAM = 256, 32 * 2**20
MAX_FLASH = 2**30
MIN_SPEED = 1e-6
_BOARD_OVERHEAD = 30_000  # The host's bytes for a board, beside its RAM.


@dataclass(frozen=True, eq=False)
class BoardSpec:
    """One simulated board: its memory, speed and sensor, and the faults that it is to have."""

    name: str
    ram: int
    speed: float  # Relative to what the board reports.
    dies: bool  # It dies once the first load is done.
    signal: Array | None = None  # What its sensor plays back.
    flash: int = storing.DEFAULT_BYTES
    wrong: bool = False  # Its products are wrong once the first load is done.
    far: bool = False  # It is out of the gateway's reach.
    relays: bool = False
    wanted_roles: tuple[str, ...] = USUAL_ROLES
    delays: tuple[int, ...] = ()  # The table from which it draws each job's delay, if any.
    seed: int = 0  # The fleet's.
    sensor: bytes | None = None  # The user's Python file, which is its sensor in place of a signal.
    source: object = None  # Or on the emulator, a block source that makes its own samples.

    @property
    def sensor_settings(self) -> dict[str, object]:
        """The settings that name the module of its sensor, on a board that runs MicroPython."""
        if self.sensor is not None:
            return {"sensors": {"module": sensors.MODULE}}
        return {} if self.signal is None else {"sensors": {"module": "replay"}}

    @property
    def sensor_files(self) -> dict[str, bytes]:
        """The file of the user's sensor, if any, as `flash` would put it on the board."""
        return {} if self.sensor is None else {sensors.FILE: self.sensor}

    @property
    def delay_settings(self) -> dict[str, object]:
        """The settings with which the board's faults role delays every job."""
        seed = random.Random(f"{self.seed} {self.name}").getrandbits(29)
        return {"delays": list(self.delays), "delay_seed": seed} if self.delays else {}

    @property
    def roles(self) -> list[str]:
        """The roles asked for, with `sensors`, `relay` and `storage` adjusted to suit the board."""
        has = {"sensors": bool(self.sensor_settings or self.source), "storage": self.flash > 0}
        has["network"] = has["storage"]
        has["relay"] = has["combiner"] = self.relays
        needed = [role for role in ("sensors", "relay") if has[role]]
        return roles_for(role for role in (*self.wanted_roles, *needed) if has.get(role, True))

    def successor(self, number: int) -> "BoardSpec":
        """Return the spec of a healthy board that joins, with this one's memory and sensor."""
        return replace(
            self, name=f"b{number}", speed=1, dies=False, wrong=False, far=False, relays=False
        )


def read_boards(
    url: SplitResult, options: Options, default: int, most: int, roles: Sequence[str] = USUAL_ROLES
) -> list[BoardSpec]:
    """Return the boards that a URL describes.

    Their count is `default` unless given, up to `most`. They have `roles` unless others are given.
    """
    if url.netloc or url.path.strip("/") or url.fragment:
        raise InputError(
            f"{url.scheme}:// takes only options, after a question mark: {url.scheme}://?boards=4."
        )
    files, drivers = options.texts("replay"), options.texts("sensor")
    if files and drivers:
        raise InputError("A board has one sensor. Give replay= or sensor=, but not both.")
    count = options.number("boards", len(files or drivers) or default, 1, most)
    speeds = options.numbers("speeds", float, MIN_SPEED, 1)
    dead = options.numbers("dead", int, 0, count - 1)
    wrong, far = (options.numbers(name, int, 0, count - 1) for name in ("wrong", "far"))
    relay = min(set(range(count)) - set(far), default=None) if far else None
    if far and (relay is None or options.texts("link") != ["espnow"]):
        raise InputError("far= needs link=espnow, and one board in reach to be the relay.")
    flash = options.number("flash", storing.DEFAULT_BYTES, 0, MAX_FLASH)
    ram = options.numbers("ram", int, MIN_RAM, MAX_RAM) or [DEFAULT_RAM]
    if len(speeds) > count or len(ram) not in (1, count):
        name, values = ("speeds", speeds) if len(speeds) > count else ("ram", ram)
        raise InputError(
            f"The fleet's URL has {len(values)} values of {name} for {counted(count, 'board')}. "
            "Give one for each board."
        )
    check_memory(
        sum(ram) * (count // len(ram)) + count * _BOARD_OVERHEAD,
        f"A fleet of {counted(count, 'simulated board')}",
        "lower boards= or ram=",
    )
    speeds += [1.0] * (count - len(speeds))
    sources = _read_sensors(drivers, count)
    signals = read_replays(files, next(iter(options.texts("case")), None), count)
    wanted_roles = _read_roles(options) or tuple(roles)
    if "combiner" in wanted_roles and not far:
        raise InputError("The combiner role is for a relay. Give far=, with link=espnow.")
    delays = tuple(point for law in options.texts("delay") for point in read_delays(law))
    if delays:
        wanted_roles += ("faults",)
    seed = options.number("seed", 0, 0, float("inf"))
    return [
        BoardSpec(
            name=f"b{n}",
            ram=ram[n % len(ram)],
            speed=speeds[n],
            dies=n in dead,
            signal=signals[n],
            flash=flash,
            wrong=n in wrong,
            far=n in far,
            relays=n == relay,
            wanted_roles=wanted_roles,
            delays=delays,
            seed=seed,
            sensor=sources[n],
        )
        for n in range(count)
    ]


def _read_roles(options: Options) -> tuple[str, ...]:
    names = [name for text in options.texts("roles") for name in text.split(",")]
    if unknown := [name for name in names if name not in (*ROLES, "all")]:
        raise InputError(
            f"In the fleet's URL, roles takes all, or some of {', '.join(ROLES)}; "
            f"got {unknown[0]!r}."
        )
    return tuple(role for name in names for role in (USUAL_ROLES if name == "all" else [name]))


def _read_sensors(files: list[str], count: int) -> Sequence[bytes | None]:
    """Read the Python file of each board's sensor: its own, or one for all."""
    if len(files) not in (0, 1, count):
        raise InputError(
            f"The fleet's URL has {len(files)} values of sensor for {counted(count, 'board')}. "
            "Give one for each board, or one for all."
        )
    sources = [sensors.read_source(Path(file).expanduser()) for file in files]
    return [sources[n % len(sources)] if sources else None for n in range(count)]


def read_replays(files: list[str], case: str | None, count: int) -> Sequence[Array | None]:
    """Read the signal that each board replays: its own file, or a share of one's channels."""
    signals = read_signals([Path(file).expanduser() for file in files], case)
    if len(files) == 1 and signals[0].shape[1] % count == 0:
        signals = np.hsplit(signals[0], count)
    if files and len(signals) != count:
        given = (
            counted(len(files), "file") if files[1:] else counted(signals[0].shape[1], "channel")
        )
        raise InputError(
            f"Cannot replay {given} on {counted(count, 'board')}. Give a file to replay for each "
            "board, or one whose channels they can share equally."
        )
    if (widest := max((signal.shape[1] for signal in signals), default=0)) > sensing.MAX_CHANNELS:
        raise InputError(
            f"A board takes {sensing.MAX_CHANNELS} channels at most, and would get {widest:,}. "
            "Give the file a row for each sample, and a column for each channel."
        )
    return signals or [None] * count


def read_noise(options: Options, link: str) -> Callable[[], Noise] | None:
    """Return a factory for each line's Noise, or None if the URL has no `ber=`."""
    rate, burst = options.number("ber", 0.0, 0, 0.1), options.number("burst", 1.0, 1, 1000)
    if rate and options.texts("link") != [link]:
        raise InputError(f"ber= needs link={link}: the other links drop damaged frames. Use loss=.")
    rng = random.Random(options.number("seed", 0, 0, float("inf")))
    return (lambda: Noise(rate, burst, random.Random(rng.random()))) if rate else None
