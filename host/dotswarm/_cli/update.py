"""`dotswarm update` sends new firmware, or a sensor's driver, over the fleet's link."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._fleet.fleet import session_of
from dotswarm._provision import sensors
from dotswarm._settings import records, update_keys
from dotswarm._updating.procedure import UnfitError, install, prepare

from .options import AsJson, Timeout
from .output import note

_SIMULATED = "emulator:", "micropython:", "rv32:"


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[BOARD]...", help="Only the boards so named.")
    ] = None,
    fleet: Annotated[
        str | None,
        typer.Option(
            envvar="DOTSWARM_FLEET",
            metavar="URL",
            help="The boards (by default, the fleet last set up).",
        ),
    ] = None,
    sensor: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Send this sensor's driver, and not the firmware."),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Give that driver to every board with a sensor.")
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
) -> None:
    """Send this computer's firmware to boards that allow it, over their link, one at a time."""
    if names and every:
        raise InputError("Name boards or give --all, not both.")
    driver = sensors.read_source(sensor) if sensor else None
    keys = update_keys.read()
    if not (url := fleet or records.read().last_fleet):
        raise InputError("No fleet is set up; run `dotswarm flash --updates`, or give --fleet.")
    if url.lower().startswith(_SIMULATED):
        raise InputError(
            "Simulated boards start with this computer's firmware, and need no update."
        )
    if not fleet:
        note(f"Using --fleet {url}")
    with connect(url, timeout=timeout) as connected:
        session = session_of(connected)
        present = session.master.roster.boards
        boards = _choose(present, names or [], driver is not None, every)
        flashed = {key.name for key in keys.values() if _bare(key.fleet) == _bare(url)}
        if not names and (absent := flashed - {board.name for board in present}):
            note(f"Flashed for this fleet, but not answering: {listed(sorted(absent))}.")
        results = dict.fromkeys((board.name for board in boards), "not tried")
        try:
            _update(session, boards, driver, results, as_json)
        finally:
            if as_json:
                print(json.dumps([{"name": n, "result": r} for n, r in results.items()], indent=2))
        if (gateway := session.master.roster.gateway) and driver is None:
            note(f"The gateway {gateway.name} is on USB; `dotswarm flash` updates it.")
    if unfit := [name for name, result in results.items() if result == "needs flash"]:
        raise BoardError(
            f"{counted(len(unfit), 'board')} could not be updated, as said above: {listed(unfit)}."
        )


def _bare(url: str) -> str:
    """Return a fleet's URL without its user, password and options."""
    return re.sub(r"[^/]*@|\?.*", "", url)


def _choose(
    present: list[BoardState], names: list[str], for_driver: bool, every: bool
) -> list[BoardState]:
    """Return the boards that are named, in that order, or else all that the update is for."""
    by_name = {board.name: board for board in present}
    if unknown := [repr(name) for name in names if name not in by_name]:
        raise InputError(f"No board named {listed(unknown)} answered; {listed(by_name)} did.")
    if names or not for_driver:
        return [by_name[name] for name in dict.fromkeys(names or by_name)]
    boards = [board for board in present if "sensors" in board.roles]
    if not boards:
        raise InputError("No board has a sensor; flash one by USB, with --sensor.")
    if len(boards) > 1 and not every:
        raise InputError(
            f"{listed(board.name for board in boards)} have sensors, perhaps of different kinds; "
            "name those that this driver is for, or give --all."
        )
    return boards


def _update(
    session: Session,
    boards: list[BoardState],
    driver: bytes | None,
    results: dict[str, str],
    is_quiet: bool,
) -> None:
    """Check every board, and then update each in turn. Note in `results` how each has fared."""
    updates = {}
    for board in boards:
        try:
            updates[board.name] = prepare(session, board, driver)
        except UnfitError as error:
            note(str(error))
            results[board.name] = "needs flash"
    for name, update in updates.items():
        if update.is_needed:
            results[name] = "failed"
            try:
                install(update, note)
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt):
                    note(
                        f"{name}: stopped. Unless it had passed its trial, it goes back by itself."
                    )
                if rest := [other for other in updates if results[other] == "not tried"]:
                    note(f"Stopping, with {listed(rest)} untouched.")
                raise
            results[name] = "updated"
        else:
            results[name] = "up to date"
        if not is_quiet:
            print(f"{name} is {results[name]}.", flush=True)
