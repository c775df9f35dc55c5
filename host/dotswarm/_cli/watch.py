"""`dotswarm watch`: shows a fleet on a broker live, as a table or as lines of JSON."""

import json
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from dotswarm._common.board import Board
from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, duration, size
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout
from dotswarm._links.account import Account
from dotswarm._monitor.traffic import Activity
from dotswarm._monitor.watching import Status, watch
from dotswarm._settings import records
from dotswarm._settings.keys import known_key

from .options import AsJson, Timeout
from .output import as_table


def command(
    fleet: Annotated[
        str | None,
        typer.Option(
            envvar="DOTSWARM_FLEET", metavar="URL", help="mqtt://HOST/NAME (the last set up)."
        ),
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="End after so many views, one a second.")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Show a fleet's boards and jobs live, beside any program that uses it, until Ctrl-C."""
    url = fleet or records.read().last_fleet or ""
    if not url.startswith(("mqtt://", "mqtts://")):
        raise InputError(
            "watch listens on a broker, so give --fleet mqtt://HOST/NAME. Other fleets belong to "
            "one program: run that with --trace FILE."
        )
    account = Account.parse(url)
    statuses = watch(account, known_key(account.key_name) or "", check_timeout(timeout))
    console = Console()
    with closing(statuses), suppress(KeyboardInterrupt):
        views = islice(statuses, count)
        if as_json or not console.is_terminal:
            for view in views:
                if as_json:
                    print(_as_json(view), flush=True)
                else:
                    Console(width=400).print(_screen(view), "")
        else:
            with Live(Text("Listening..."), console=console, auto_refresh=False) as live:
                for view in views:
                    live.update(_screen(view), refresh=True)


def _as_json(view: Status) -> str:
    facts = dict(vars(view))
    facts["boards"] = [asdict(board) | asdict(activity) for board, activity in view.boards]
    return json.dumps({"place": facts.pop("location"), **facts})


def _screen(view: Status) -> Group:
    online = sum(board.online and not activity.silent for board, activity in view.boards)
    facts = [
        f"{counted(view.jobs, 'job')} ({view.jobs_a_second:.0f} a second)",
        f"the last {duration(view.last_job_seconds)}" if view.last_job_seconds else "",
        counted(view.pooling_rounds, "pooling round") if view.pooling_rounds else "",
        f"{size(view.bytes_a_second)}/s",
    ]
    state = view.trouble or f"{online} of {counted(len(view.boards), 'board')} online"
    lines = Text(f"{view.location}: {state}"), Text(", ".join(filter(None, facts)))
    rows = [_cells(*pair) for pair in view.boards]
    return Group(*lines, *([as_table(rows)] if rows else []))


def _cells(board: Board, activity: Activity) -> dict[str, str]:
    return {
        "name": board.name,
        "state": "gone" if not board.online else "silent" if activity.silent else "online",
        "MMAC/s": f"{board.speed / 1e6:.1f}",
        "used": size(board.used),
        "free": size(board.capacity - board.used),
        "heap": size(board.free_heap) if board.chip != "emulated" else "",
        "jobs": f"{activity.jobs:,}",
        "loss": "" if activity.loss is None else f"{activity.loss:.0%}",
        "errors": str(board.bad_frames + board.refusals + board.reconnects),
    }
