"""`dotswarm bench` compares codes on one fleet."""

import json
import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import counted, duration, printable, size
from dotswarm._experiments.bench import race, report
from dotswarm._experiments.bench.budget import SLACK, Scheme
from dotswarm._files import writing
from dotswarm._files.plots import check_plot
from dotswarm._files.reading import read_file
from dotswarm._files.tables import Hints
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
from .output import boards_of, deliver, note, note_skipped, show_table
from .own_code import code_files, read_code

_DEFAULT_CODES = ["auto", "replication", "uncoded"]
_MOST_ROUNDS = 1_000_000


def command(
    code: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A code to compare; repeat it. As mds, diagonal:stragglers=2 or mine.py:MyCode "
            f"({', '.join(_DEFAULT_CODES)}).",
        ),
    ] = None,
    matrix: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file as for matvec (random bytes).")
    ] = None,
    repeat: Annotated[
        int, typer.Option(min=1, max=_MOST_ROUNDS, metavar="N", help="Products with each code.")
    ] = 200,
    storage: Annotated[
        float, typer.Option(min=1, max=8, help="What each code may store, over the matrix's bytes.")
    ] = 2,
    straggle: Annotated[
        bool, typer.Option("--straggle", help="Draw the boards' speeds anew for each round.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seeds vectors, turns and stragglers.")] = 0,
    output: Output = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw here: .png, .svg or .pdf.")
    ] = None,
    fleet: FleetUrl = DEFAULT_URL,
    header: Header = None,
    decimal: Decimal = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare codes on one fleet, at equal stored bytes and under the same stragglers."""
    if math.isnan(storage):
        raise typer.BadParameter("nan is not a number.", param_hint="--storage")
    names = list(dict.fromkeys(code or _DEFAULT_CODES))
    for path in filter(None, (output, plot)):
        writing.check_output(path, [*filter(None, [matrix]), *code_files(*names)])
    if plot is not None:
        check_plot(plot)
    schemes = [Scheme(printable(name), read_code(name)) for name in names]
    rng, X = np.random.default_rng(seed), None
    if matrix is not None:
        table = read_file(matrix, Hints(header, decimal))
        note_skipped(matrix, table.skipped)
        X = as_matrix(table.values)
    with connect(fleet, timeout=timeout, trace=trace) as connected:
        if X is None:
            records = race.load_sample(connected, schemes, storage, rng)
        else:
            records = race.load_all(connected, X, schemes, storage)
        rounds = race.race(connected, records, repeat, straggle, rng)
        rows, columns = records[0].matrix.shape
        title = f"{rows}x{columns} on {boards_of(connected)}, {counted(rounds, 'round')}"
    _write(records, output, as_json)
    if plot is not None:
        report.draw(records, title, plot)
    note(f"{title}. Below 100 rounds, p99 is the slowest." if rounds < 100 else f"{title}.")
    for record in records:
        if record.storage > storage * SLACK:
            note(f"{record.name} stores more than --storage {storage:g}, so it has an advantage.")
    if rounds < repeat:
        raise typer.Exit(INTERRUPTED)
    if not any(record.air_bytes for record in records):
        raise BoardError("No code gave an answer. Check `dotswarm boards`.")


def _write(records: list[race.Record], output: Path | None, as_json: bool) -> None:
    """Write the results as JSON or CSV if asked, and print a table unless JSON was printed."""
    rows = [report.summary(record) for record in records]
    if wants_json(as_json, output):
        listing = [
            {"code": record.name}
            | {key: _finite(value) for key, value in row.items()}
            | {"seconds": list(map(_finite, record.seconds))}
            for record, row in zip(records, rows, strict=True)
        ]
        deliver(json.dumps(listing) + "\n", output)
    elif output is not None:
        values = np.array([list(row.values()) for row in rows], object)
        deliver(writing.as_named_csv(["code", *rows[0]], [r.name for r in records], values), output)
    if output is not None or not as_json:
        show_table([_cells(record.name, row) for record, row in zip(records, rows, strict=True)])


def _finite(value: float) -> float | None:
    """Return None for NaN or infinity, which JSON cannot hold."""
    return value if math.isfinite(value) else None


def _cells(name: str, row: dict[str, float]) -> dict[str, str]:
    median, p99 = (
        duration(t) if t < math.inf else "never" for t in (row["median_s"], row["p99_s"])
    )
    return {
        "code": name,
        "median": median,
        "p99": p99,
        "air": "" if math.isnan(row["air_bytes"]) else size(row["air_bytes"]),
        "stored": f"{size(row['stored_bytes'])} ({row['storage']:.2f}x)",
        "survives": str(row["survives"]),
        "failed": str(row["failed"]),
    }
