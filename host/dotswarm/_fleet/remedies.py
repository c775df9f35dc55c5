"""What is poor in the reports of `dotswarm boards --check`, and the remedy for each."""

from collections.abc import Iterator
from importlib.metadata import version

from dotswarm._common.wording import duration, listed, size
from dotswarm._core.profiles import LinkProfile, Peers

from .checkup import BoardReport

_WEAK_DBM = -75
_MOST_LOSS = 0.05  # Of round trips, so about 2.5% of frames.
_SLOW_SECONDS, _SLOW_FACTOR = 0.035, 2.5  # A median over both this, and so many usual round trips.
_LATE_SECONDS = 0.25  # At the 95th percentile.
_LEAST_CAPACITY, _LEAST_SYSTEM_FREE = 16_384, 10_000

# For each kind of link, by how its boards reach each other: the remedies for loss, and for delay.
_LINK_REMEDIES = {
    Peers.NONE: (
        "Try a shorter cable, and a powered hub.",
        "Plug it into the computer itself, and close other programs that use USB.",
    ),
    Peers.RELAYED: (
        "Move it nearer the access point, or put that on a quieter channel.",
        "Give Mosquitto `set_tcp_nodelay true`, and wire the broker's computer to the router.",
    ),
    Peers.DIRECT: (
        "Move it nearer the gateway, add a relay, or flash all with another --channel.",
        "Flash all with a quieter --channel, and use a gateway with USB of its own.",
    ),
}


def find_problems(reports: list[BoardReport], link: LinkProfile) -> list[str]:
    """Return a line for each thing that is poor, with the boards that it concerns and a remedy."""
    boards: dict[str, list[str]] = {}
    for report in reports:
        for problem in _problems(report, link):
            boards.setdefault(problem, []).append(report.board.name)
    return [f"{listed(names)}: {problem}" for problem, names in boards.items()]


def _problems(report: BoardReport, link: LinkProfile) -> Iterator[str]:
    board, health = report.board, report.health
    for_loss, for_delay = _LINK_REMEDIES.get(link.peers, _LINK_REMEDIES[Peers.RELAYED])
    if not board.online:
        yield "It has stopped answering. Check its power, and watch its console for a crash."
    elif not report.pings:
        yield "It could not be claimed. Close any other program that uses the fleet."
    if report.has_restarted:
        yield "It restarted. A radio draws 350 mA in bursts: try a better supply or cable."
    if not board.trusted:
        yield "It gave wrong results. Check its power supply, and flash it again."
    if board.firmware != version("dotswarm"):
        yield f"Its firmware is {board.firmware}, unlike this host. Run `dotswarm flash` on it."
    if board.kernel == "portable" or (board.kernel == "viper" and board.chip.startswith("ESP32")):
        yield (
            f"It multiplies with the slow {board.kernel} kernel. Cut its power once; if that does "
            "not help, please report what its console prints at boot."
        )
    if board.capacity < _LEAST_CAPACITY:
        yield (
            f"It has under {size(_LEAST_CAPACITY)} for matrices. "
            "Flash it with fewer --roles, or a larger --ram."
        )
    if health.least_system_free is not None and health.least_system_free < _LEAST_SYSTEM_FREE:
        yield (
            f"Its system had under {size(_LEAST_SYSTEM_FREE)} free, so the radio may drop frames. "
            "Flash it with fewer --roles, or a smaller --ram."
        )
    if health.signal is not None and health.signal < _WEAK_DBM:
        yield f"Its signal is weaker than {_WEAK_DBM} dBm. {for_loss}"
    if report.reconnects:
        yield f"It lost its link, and connected again. {for_loss}"
    if board.online and (report.loss or 0) > _MOST_LOSS:
        yield f"Over {_MOST_LOSS:.0%} of its round trips were lost. {for_loss}"
    if (report.round_trip(50) or 0) > (slow := max(_SLOW_SECONDS, _SLOW_FACTOR * link.round_trip)):
        yield f"Most of its round trips take over {duration(slow)}. {for_delay}"
    elif (report.round_trip(95) or 0) > _LATE_SECONDS:
        yield f"One round trip in twenty takes over {duration(_LATE_SECONDS)}. {for_loss}"
