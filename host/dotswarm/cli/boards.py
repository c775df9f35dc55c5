"""`dotswarm boards`."""

import json
from dataclasses import asdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .. import records
from ..connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect
from ..master.roster import Board
from ..wording import size
from .options import AsJson, FleetUrl, Timeout, note


def command(
    fleet: FleetUrl = "", timeout: Timeout = DEFAULT_TIMEOUT, as_json: AsJson = False
) -> None:
    """List a fleet's boards; by default, the fleet that flash or broker last set up."""
    if not fleet:
        fleet = records.read().last_fleet or DEFAULT_URL
        note(f"Using --fleet {fleet}")
    with connect(fleet, timeout=timeout) as connected:
        boards = connected.boards
    if as_json:
        print(json.dumps([asdict(board) for board in boards], indent=2))
        return
    rows = [_cells(board) for board in boards]
    table = Table(*rows[0], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row.values()))  # As Text, brackets in a name are not markup.
    # No column is cut to fit a narrow terminal.
    Console(width=400).print(table)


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
