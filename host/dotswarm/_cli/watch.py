"""`dotswarm watch`."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated

import typer
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from dotswarm._common.board import Board
from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, duration, size
from dotswarm._core.roster import natural_order
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout
from dotswarm._links.account import Account
from dotswarm._links.driver import Driver
from dotswarm._links.mqtt import MqttLink
from dotswarm._monitor.traffic import Activity, TrafficMonitor
from dotswarm._settings import records
from dotswarm._settings.keys import known_key
from dotswarm_protocol import messages

from .options import AsJson, Timeout
from .output import as_table

_REFRESH_SECONDS = 1.0
_PROBE_SECONDS = 3.0


@dataclass(frozen=True)
class _View:
    location: str
    trouble: str | None
    jobs: int
    pooling_rounds: int
    jobs_a_second: float
    bytes_a_second: float
    last_job_seconds: float | None
    boards: list[tuple[Board, Activity]]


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
    link, key = MqttLink(account, addresses=None), known_key(account.key_name) or ""
    console = Console()
    with (
        closing(Driver(link, None, check_timeout(timeout), key)) as driver,
        suppress(KeyboardInterrupt),
    ):
        views = _views(driver, count or math.inf)
        if as_json or not console.is_terminal:
            for view in views:
                if as_json:
                    boards = [asdict(board) | asdict(activity) for board, activity in view.boards]
                    print(
                        json.dumps(
                            {"place": view.location}
                            | {k: v for k, v in vars(view).items() if k != "location"}
                            | {"boards": boards}
                        ),
                        flush=True,
                    )
                else:
                    Console(width=400).print(_screen(view), "")
        else:
            with Live(Text("Listening..."), console=console, auto_refresh=False) as live:
                for view in views:
                    live.update(_screen(view), refresh=True)


def _views(driver: Driver, count: float) -> Iterator[_View]:
    """It never claims a board. While a master works, it probes only to learn new names."""
    master, probe_at = driver.master, 0.0
    monitor = master.observer = TrafficMonitor(driver.now)
    while (count := count - 1) >= 0:
        start, jobs, traffic = driver.now(), monitor.jobs, monitor.bytes
        strangers = monitor.speakers() - master.roster.by_address.keys()
        if start >= probe_at and (monitor.is_quiet or strangers) and not driver.diagnose():
            driver.post(partial(master.send, None, messages.DISCOVER, (0, 0)))
            probe_at = start + _PROBE_SECONDS
        time.sleep(_REFRESH_SECONDS)
        boards = sorted(master.roster.boards, key=lambda board: natural_order(board.name))
        seconds, trouble = driver.now() - start, driver.diagnose()
        yield _View(
            driver.location,
            str(trouble) if trouble else _mismatch(driver),
            monitor.jobs,
            monitor.rounds,
            (monitor.jobs - jobs) / seconds,
            (monitor.bytes - traffic) / seconds,
            monitor.last_job_seconds(),
            [
                (replace(b.info, number=n), monitor.activity(b.address))
                for n, b in enumerate(boards)
            ],
        )


def _mismatch(driver: Driver) -> str | None:
    master = driver.master
    if master.roster.boards:
        return None
    if master.foreign_key or master.foreign_version is not None:
        return "The boards have another key or protocol; `dotswarm boards` says more."
    return "No board has answered yet."


def _screen(view: _View) -> Group:
    online = sum(board.online and not activity.silent for board, activity in view.boards)
    facts = [
        f"{counted(view.jobs, 'job')} ({view.jobs_a_second:.0f} a second)",
        f"the last {duration(view.last_job_seconds)}" if view.last_job_seconds else "",
        counted(view.pooling_rounds, "pooling round") * bool(view.pooling_rounds),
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
