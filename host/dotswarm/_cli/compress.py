"""`dotswarm compress` compresses a file's numbers within an error bound."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed, size
from dotswarm._compression import CODECS, compress
from dotswarm._files import writing
from dotswarm._files.hints import Hints
from dotswarm._files.reading import read_dense

from .options import AsJson, Decimal, Header
from .output import note


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .npy or CSV file.")],
    error: Annotated[float, typer.Option(help="The most that a value may move; 0 is lossless.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here (FILE.dsz).")
    ] = None,
    relative: Annotated[
        bool, typer.Option("--relative", help="The error is a share of the values' range.")
    ] = False,
    codec: Annotated[str, typer.Option(help=f"One of {listed(CODECS)}.")] = "auto",
    header: Header = None,
    decimal: Decimal = None,
    as_json: AsJson = False,
) -> None:
    """Compress a file's numbers, each within an error bound."""
    output = output or Path(f"{file}.dsz")
    writing.check_output(output, [file])
    table = read_dense(file, Hints(header, decimal, gaps=True))
    if table.rounded and error == 0:
        raise InputError(
            f"{file}: {table.rounded[0]} has integers that a float cannot hold, so --error 0 "
            "cannot be kept. Subtract its first value, remove it, or allow an error."
        )
    array = table.values
    blob = compress(array, error, relative=relative, codec=codec)
    writing.write_file(output, blob)
    bits = 8 * len(blob) / max(1, np.size(array))
    note(
        f"Wrote {output}: {counted(array.size, 'value')} in {size(len(blob))}, "
        f"{bits:.2f} bits each."
    )
    if as_json:
        print(json.dumps({"file": str(output), "shape": array.shape, "bytes": len(blob)}))
