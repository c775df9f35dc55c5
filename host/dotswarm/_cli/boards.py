"""`dotswarm boards` lists a fleet's boards, or tests them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.board import Board
from dotswarm._common.wording import size
from dotswarm._files.writing import check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect
from dotswarm._settings import records

from .boards_check import run_check
from .options import AsJson, FleetUrl, Timeout, TraceFile
from .output import note, show_table


def command(
    fleet: FleetUrl = "",
    check: Annotated[
        bool,
        typer.Option("--check", help="Test memory, link and work for a minute, and give remedies."),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the check's round trips as CSV."),
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """List a fleet's boards; by default, the fleet that flash or broker last set up."""
    if output is not None:
        if not check:
            raise typer.BadParameter("Only --check has round trips to save.", param_hint="-o")
        check_output(output, [])
    fleet = fleet_or_last(fleet)
    with connect(fleet, timeout=timeout, trace=trace) as connected:
        if check:
            run_check(connected, fleet.partition(":")[0], output, as_json)
            return
        boards = connected.boards
    if as_json:
        print(json.dumps([asdict(board) for board in boards], indent=2))
        return
    show_table([_cells(board) for board in boards])


def fleet_or_last(url: str) -> str:
    """Return the URL given, or else that of the fleet last set up, or else the emulator's."""
    if not url:
        url = records.read().last_fleet or DEFAULT_URL
        note(f"Using --fleet {url}")
    return url


def _cells(board: Board) -> dict[str, str]:
    return {
        "#": str(board.number),
        "name": board.name,
        "chip": board.chip,
        "runtime": board.runtime,
        "firmware": board.firmware,
        "kernel": board.kernel,
        "MMAC/s": f"{board.speed / 1e6:.1f}",
        "free": size(board.capacity - board.used),
        "shards": str(board.shards),
        "errors": str(board.bad_frames + board.refusals + board.reconnects),
        "corrected": str(board.corrected),
        "resent": str(board.resent),
    }
