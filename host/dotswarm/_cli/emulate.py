"""`dotswarm emulate` puts virtual boards on a broker."""

import json
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout
from dotswarm._links.account import Account
from dotswarm._settings import records
from dotswarm._simulation import scenario
from dotswarm._simulation.emulator.live import LiveBoards
from dotswarm_protocol import frames

from .options import AsJson, Timeout
from .output import note

_MAX_BOARDS = 1000


def command(
    fleet: Annotated[
        str | None,
        typer.Option(
            envvar="DOTSWARM_FLEET", metavar="URL", help="The broker (that of `dotswarm broker`)."
        ),
    ] = None,
    boards: Annotated[int, typer.Option(min=1, max=_MAX_BOARDS, help="How many boards.")] = 4,
    name: Annotated[str, typer.Option(help="The start of each board's name.")] = "virtual",
    speed: Annotated[float, typer.Option(help="Below 1 for stragglers.")] = 1,
    ram: Annotated[
        int, typer.Option(min=scenario.MIN_RAM, max=scenario.MAX_RAM, help="Bytes of matrix each.")
    ] = scenario.DEFAULT_RAM,
    replay: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Give the boards sensors that play this, or one each."),
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Put virtual boards on a broker, in real time, until Ctrl-C."""
    account = Account.parse(fleet or records.read().broker)
    names = [f"{name}{number}" for number in range(boards)]
    if not name.isprintable() or len(names[-1].encode()) > frames.MAX_NAME_BYTES:
        raise InputError(
            f"With its number, a name is at most {frames.MAX_NAME_BYTES} bytes of text."
        )
    if not scenario.MIN_SPEED <= speed <= 1:
        raise InputError(f"--speed takes a number from {scenario.MIN_SPEED} to 1; got {speed}.")
    check_memory(boards * ram, f"A fleet of {boards:,} virtual boards", "lower --boards or --ram")
    signals = scenario.read_replays([str(path) for path in replay or ()], None, boards)
    specs = [
        scenario.BoardSpec(one, ram, speed, dies=False, signal=signal)
        for one, signal in zip(names, signals, strict=True)
    ]
    with closing(LiveBoards(account, specs, check_timeout(timeout))) as live:
        if as_json:
            print(json.dumps({"boards": names}), flush=True)
        note(f"{counted(boards, 'virtual board')} on {account.location}. Ctrl-C ends them.")
        with suppress(KeyboardInterrupt):
            live.serve()
