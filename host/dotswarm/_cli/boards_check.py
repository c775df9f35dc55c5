"""Prints and saves what `dotswarm boards --check` finds."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from dotswarm._common.wording import counted, duration, size
from dotswarm._files.delays import ROUND_TRIP_COLUMN
from dotswarm._files.writing import as_csv_of_records
from dotswarm._fleet.checkup import BoardReport, run_checkup
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._fleet.remedies import find_problems

from .output import boards_of, deliver, note, show_table

_CSV_VERSION = 1


def run_check(fleet: Fleet, kind: str, output: Path | None, as_json: bool) -> None:
    """Check a fleet whose URL has the scheme `kind`. Exit with status 1 if its work fails."""
    note(f"Checking {boards_of(fleet)}. This takes up to a minute.")
    reports, trials = run_checkup(fleet)
    problems = find_problems(reports, session_of(fleet).master.link)
    if as_json:
        boards = [asdict(one.board) | _measurements(one) for one in reports]
        found = {"boards": boards, "trials": list(map(asdict, trials)), "problems": problems}
        print(json.dumps(found, indent=2))
    else:
        show_table([_cells(report) for report in reports])
        print()
        for trial in trials:
            print(f"{trial.name}: {'passed' if trial.passed else 'FAILED'}. {trial.outcome}")
        print("", *problems or ["No board has a poor figure."], sep="\n")
    if output is not None:
        records = [record for report in reports for record in _round_trips(report, kind)]
        deliver(as_csv_of_records(records), output)
        note(f"Saved {counted(len(records), 'round trip')} in {output}.")
    if not all(trial.passed for trial in trials):
        raise typer.Exit(1)


def _measurements(report: BoardReport) -> dict[str, float | None]:
    return {
        "signal_dbm": report.health.signal,
        "least_system_free": report.health.least_system_free,
        "round_trip_median_s": report.round_trip(50),
        "round_trip_p95_s": report.round_trip(95),
        "loss": report.loss,
    }


def _cells(report: BoardReport) -> dict[str, str]:
    board, health = report.board, report.health
    median, late = report.round_trip(50), report.round_trip(95)
    return {
        "#": str(board.number),
        "name": board.name,
        "chip": board.chip,
        "kernel": board.kernel,
        "matrix": size(board.capacity),
        "system": "-" if health.least_system_free is None else size(health.least_system_free),
        "signal": "-" if health.signal is None else f"{health.signal} dBm",
        "round trip": "-" if median is None else duration(median),
        "p95": "-" if late is None else duration(late),
        "loss": "-" if report.loss is None else f"{report.loss:.0%}",
    }


def _round_trips(report: BoardReport, kind: str) -> list[dict[str, object]]:
    """Return a record for each ping. It has no name or address, so that it can be passed on."""
    return [
        {
            "version": _CSV_VERSION,
            "link": kind,
            "board": report.board.number,
            "chip": report.board.chip,
            "signal_dbm": report.health.signal,
            "sent_s": round(ping.sent_at, 6),
            ROUND_TRIP_COLUMN: None if ping.seconds is None else round(ping.seconds, 6),
        }
        for ping in report.pings
    ]
