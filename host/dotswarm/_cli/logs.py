"""`dotswarm logs` shows each board's uptime and health, and its last crashes and restarts."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from dotswarm._common.board import Board
from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed, size
from dotswarm._core.health import Health, read_health
from dotswarm._core.logs import LogEntry, read_logs
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._fleet.fleet import session_of

from .boards import fleet_or_last
from .options import AsJson, FleetUrl, Timeout
from .output import deliver, show_table

_UNITS = ("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[BOARD]...", help="Only the boards so named.")
    ] = None,
    fleet: FleetUrl = "",
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Show each board's uptime, signal and memory, and its last crashes and restarts."""
    with connect(fleet_or_last(fleet), timeout=timeout) as connected:
        known = [board.name for board in connected.boards]
        if unknown := [repr(name) for name in names or () if name not in known]:
            raise InputError(
                f"No board named {listed(unknown)} answers. Those that do: {listed(known, 20)}."
            )
        healths, logs = read_health(session_of(connected)), read_logs(session_of(connected))
    reports = [(b.info, healths[b], logs[b]) for b in healths if not names or b.name in names]
    if as_json:
        deliver(json.dumps([_as_json(*report) for report in reports], indent=2) + "\n", None)
        return
    show_table([_cells(board, health) for board, health, _ in reports])
    deliver("".join(f"\n{_history(board, entries)}\n" for board, _, entries in reports), None)


def _as_json(board: Board, health: Health, entries: list[LogEntry] | None) -> dict[str, object]:
    return {
        "name": board.name,
        "online": board.online,
        "firmware": board.firmware,
        "uptime": health.uptime,
        "reset_cause": health.reset_cause,
        "signal_dbm": health.signal,
        "least_system_free": health.least_system_free,
        "free_heap": board.free_heap,
        "reconnects": board.reconnects,
        "log": None if entries is None else [asdict(entry) for entry in entries],
    }


def _cells(board: Board, health: Health) -> dict[str, str]:
    return {
        "name": board.name,
        "firmware": board.firmware,
        "uptime": "-" if health.uptime is None else _span(health.uptime),
        "last restart": health.reset_cause or "-",
        "signal": "-" if health.signal is None else f"{health.signal} dBm",
        "lowest memory": "-" if (free := health.least_system_free) is None else size(free),
        "reconnects": str(board.reconnects),
    }


def _history(board: Board, entries: list[LogEntry] | None) -> str:
    if not board.online:
        return f"{board.name} has stopped answering."
    if entries is None:
        return f"{board.name} has older firmware, which keeps no log. Flash it again by USB."
    if not entries:
        return f"{board.name} has a damaged log. Does its driver write to the RTC's memory?"
    lines = [f"{board.name}, newest first:"]
    for entry in entries:
        facts = [entry.cause]
        if entry.count > 1:
            facts.append(f"{entry.count:,} times in a row")
        if entry.uptime is not None:
            facts.append(f"{'the last ' if entry.count > 1 else ''}after {_span(entry.uptime)}")
        if entry.least_system_free is not None:
            facts.append(f"lowest memory {size(entry.least_system_free)}")
        lines += ["  " + ", ".join(facts), *(f"    {line}" for line in entry.text.splitlines())]
    return "\n".join(lines)


def _span(seconds: int) -> str:
    """Format a time in its largest unit and the next, as in "3 d 4 h"."""
    parts: list[str] = []
    for unit, length in _UNITS:
        count, seconds = divmod(seconds, length)
        if parts or count or length == 1:
            parts.append(f"{count} {unit}")
    return " ".join(parts[:2])
