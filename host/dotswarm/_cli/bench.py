"""`dotswarm bench` compares codes on one fleet or several."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from dotswarm._common.errors import BoardError, CapacityError
from dotswarm._common.wording import counted, duration, printable, size
from dotswarm._experiments.bench import figures, sample, sweep
from dotswarm._experiments.bench.budget import SLACK, Scheme
from dotswarm._experiments.bench.entrants import Record
from dotswarm._experiments.bench.race import Draws
from dotswarm._experiments.bench.rows import Row, rows_of
from dotswarm._files import writing
from dotswarm._files.delays import read_delays
from dotswarm._files.hints import Hints
from dotswarm._files.plots import check_plot
from dotswarm._files.reading import read_file
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect
from dotswarm._numeric.arrays import as_matrix

from .options import (
    INTERRUPTED,
    AsJson,
    Decimal,
    FleetUrl,
    Header,
    Output,
    Timeout,
    TraceFile,
    wants_json,
)
from .output import deliver, note, show_table
from .own_code import code_files, read_code


def command(
    code: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A code to compare; repeat it. As mds, diagonal:stragglers=2 or mine.py:MyCode "
            f"({', '.join(sweep.DEFAULT_CODES)}).",
        ),
    ] = None,
    matrix: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file as for matvec (random bytes).")
    ] = None,
    repeat: Annotated[
        int,
        typer.Option(min=1, max=sweep.MOST_ROUNDS, metavar="N", help="Products with each code."),
    ] = 200,
    storage: Annotated[
        float,
        typer.Option(
            min=1, max=sweep.MOST_STORAGE, help="What each code may store, over the matrix's bytes."
        ),
    ] = 2,
    straggle: Annotated[
        bool, typer.Option("--straggle", help="Draw the boards' speeds anew for each round.")
    ] = False,
    delay: Annotated[
        str | None,
        typer.Option(
            metavar="LAW", help="Each board's added delay: exp:MEAN, pareto:SCALE:SHAPE or a CSV."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds vectors, stragglers and codes.")] = 0,
    output: Output = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw here: .png, .svg or .pdf.")
    ] = None,
    fleet: FleetUrl = DEFAULT_URL,
    also: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="One more fleet; repeat it.")
    ] = None,
    jobs: Annotated[
        int, typer.Option(metavar="N", help="Processes for emulated fleets; -1 for every core.")
    ] = 1,
    header: Header = None,
    decimal: Decimal = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare codes on fleets, at equal stored bytes and under the same stragglers."""
    if math.isnan(storage):
        raise typer.BadParameter("nan is not a number.", param_hint="--storage")
    names = list(dict.fromkeys(code or sweep.DEFAULT_CODES))
    fleets = sweep.label_fleets(list(dict.fromkeys([fleet, *(also or [])])))
    if trace is not None and len(fleets) > 1:
        raise typer.BadParameter("A trace is of one fleet.", param_hint="--trace")
    sweep.check_jobs(jobs)
    inputs = [*filter(None, [matrix, Path(delay) if delay else None]), *code_files(*names)]
    for path in filter(None, (output, plot)):
        writing.check_output(path, inputs)
    if plot is not None:
        check_plot(plot)
    schemes = [Scheme(printable(name), read_code(name)) for name in names]
    draws = Draws(seed, straggle, [] if delay is None else read_delays(delay))
    plan = sweep.Sweep(None, schemes, fleets, repeat, storage, draws, timeout, trace)
    if matrix is None:
        matrices: Iterable[Any] = sample.samples(_sample_rows(plan), seed)
    else:
        matrices = [as_matrix(read_file(matrix, Hints(header, decimal)).values)]
    X, results, was_interrupted = _run_first_that_fits(plan, matrices, jobs)
    rows = rows_of(results)
    _write(results, rows, output, as_json)
    if plot is not None:
        figures.draw(results, rows, plot)
    _note_setting(X, rows, plan)
    if was_interrupted:
        raise typer.Exit(INTERRUPTED)
    if all(row["failed"] == row["rounds"] for row in rows):
        raise BoardError("No code gave an answer. Check `dotswarm boards`.")


def _sample_rows(plan: sweep.Sweep) -> int:
    counts = []
    for url in plan.fleets.values():
        with connect(url, timeout=plan.timeout) as fleet:
            counts.append(sample.sample_rows(fleet.boards, len(plan.schemes), plan.storage))
    return min(counts)


def _run_first_that_fits(
    plan: sweep.Sweep, matrices: Iterable[Any], jobs: int
) -> tuple[Any, dict[str, list[Record]], bool]:
    for X in matrices:
        try:
            return X, *replace(plan, matrix=X).run(jobs, shows_progress=True)
        except CapacityError as error:
            failure = error
    raise failure


def _note_setting(X: Any, rows: list[Row], plan: sweep.Sweep) -> None:
    """Say what was run, and name what makes the comparison unequal."""
    rounds, urls = min(row["rounds"] for row in rows), plan.fleets.values()
    kind = "emulated " if all(url.startswith(sweep.VIRTUAL) for url in urls) else ""
    where = counted(len(urls), f"{kind}fleet")
    if len(urls) == 1:
        where = counted(rows[0]["boards"], f"{kind}board")
    note(f"{X.shape[0]}x{X.shape[1]} on {where}, {counted(rounds, 'round')}.")
    if rounds < 100:
        note("Below 100 rounds, p99 is the slowest.")
    for name in dict.fromkeys(row["code"] for row in rows if row["storage"] > plan.storage * SLACK):
        note(f"{name} stores more than --storage {plan.storage:g}, so it has an advantage.")
    for name in dict.fromkeys(row["code"] for row in rows if row["from_flash"]):
        note(f"{name} does not fit the boards' RAM, and streams from their flash.")


def _write(
    results: dict[str, list[Record]], rows: list[Row], output: Path | None, as_json: bool
) -> None:
    """Write the results as JSON or CSV if asked, and print a table unless JSON was printed."""
    if wants_json(as_json, output):
        records = [record for own in results.values() for record in own]
        listing = [
            {key: _finite(value) for key, value in row.items()}
            | {"seconds": list(map(_finite, record.seconds))}
            for record, row in zip(records, rows, strict=True)
        ]
        deliver(json.dumps(listing) + "\n", output)
    elif output is not None:
        deliver(writing.as_csv_of_records(rows), output)
    if output is not None or not as_json:
        several = len(results) > 1
        show_table(
            [({"fleet": printable(r["fleet"])} if several else {}) | _cells(r) for r in rows]
        )


def _finite(value: Any) -> Any:
    """Return None for NaN or infinity, which JSON cannot hold."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cells(row: Row) -> dict[str, str]:
    median, p99 = (
        duration(t) if t < math.inf else "never" for t in (row["median_s"], row["p99_s"])
    )
    ratio = "{ratio:.2f} ({ratio_low:.2f} to {ratio_high:.2f})".format(**row)
    return {
        "code": row["code"],
        "median": median,
        "p99": p99,
        "mean over first": "" if math.isnan(row["ratio_low"]) else ratio,
        "air": "" if math.isnan(row["air_bytes"]) else size(row["air_bytes"]),
        "stored": f"{size(row['stored_bytes'])} ({row['storage']:.2f}x)",
        "survives": str(row["survives"]),
        "failed": str(row["failed"]),
    }
