"""`dotswarm matvec` multiplies a matrix file by a vector file."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files import writing
from dotswarm._files.hints import Hints
from dotswarm._files.reading import read_file
from dotswarm._files.vectors import read_vectors
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, DEFAULT_URL, connect
from dotswarm._numeric.arrays import as_matrix
from dotswarm._products.product import Result

from .options import AsJson, CodeName, Decimal, FleetUrl, Header, Timeout, TraceFile, wants_json
from .output import deliver, note, time_on
from .own_code import code_files, read_code


def command(
    matrix: Annotated[
        Path, typer.Argument(metavar="MATRIX", help="CSV, .npy, .npz, .mat, .mtx or LIBSVM.")
    ],
    vector: Annotated[
        Path,
        typer.Argument(metavar="VECTOR", help="A row or a column, or a column for each vector."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here: .npy, .json or CSV."),
    ] = None,
    fleet: FleetUrl = DEFAULT_URL,
    code: CodeName = "auto",
    deadline: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop then, and estimate the rest.")
    ] = None,
    order: Annotated[
        str, typer.Option(help="The order of the boards' work: rows, columns or random.")
    ] = "rows",
    bits: Annotated[
        int | None, typer.Option(help="Round data that are not whole to 2 to 32 bits (8).")
    ] = None,
    redundancy: Annotated[
        float | None, typer.Option(help="Stored rows over the matrix's rows (1.5).")
    ] = None,
    by_position: Annotated[
        bool, typer.Option("--by-position", help="Ignore the names of the vector's entries.")
    ] = False,
    header: Header = None,
    decimal: Decimal = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Multiply a matrix by a vector on the boards."""
    if output is not None:
        writing.check_output(output, [matrix, vector, *code_files(code)])
        if as_json and output.suffix.lower() == ".npy":
            raise InputError("--json cannot go to a .npy file. Drop one or the other.")
    table = read_file(matrix, Hints(header, decimal))
    X = as_matrix(table.values)
    w = read_vectors(vector, X.shape[1], None if by_position else table.names, decimal)
    with connect(fleet, timeout=timeout, trace=trace) as connected:
        A = connected.load(X, read_code(code), bits, redundancy)
        result = A.compute(w, deadline, order=order)
        where = time_on(connected, result.elapsed)
    _write(result, output, as_json)

    worst = result.bound.max(initial=0)
    quality = f"quantized, each value within {worst:.3g}" if worst else "exact"
    if worst and bits is None:
        quality += f" (--bits {2 * (A.bits or 8)} is closer)"
    if guesses := np.count_nonzero(~result.exact):
        quality = (
            f"{guesses:,} of {counted(result.y.size, 'value')} estimated, with standard errors up "
            f"to {result.stderr.max():.3g} (--json gives each); the others {quality}"
        )
    note(
        f"{X.shape[0]}x{X.shape[1]} times {counted(w.size // len(w), 'vector')} {where}: {quality}."
    )


def _write(result: Result, output: Path | None, as_json: bool) -> None:
    if output and output.suffix.lower() == ".npy":
        writing.write_file(output, writing.as_npy(result.y))
        return
    if wants_json(as_json, output):
        fields = {
            name: getattr(result, name).tolist() for name in ("y", "exact", "stderr", "bound")
        }
        text = json.dumps({**fields, "elapsed": result.elapsed}) + "\n"
    else:
        text = writing.as_csv(result.y)
    deliver(text, output)
