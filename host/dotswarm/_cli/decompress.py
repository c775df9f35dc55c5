"""`dotswarm decompress` restores the numbers in a compressed file."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import InputError
from dotswarm._compression import MAGIC, decompress
from dotswarm._files import writing
from dotswarm._files.reading import read_bytes

from .options import AsJson
from .output import deliver


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `compress`.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here: .npy or CSV.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Restore the numbers that `compress` wrote."""
    if output is not None:
        writing.check_output(output, [file])
    blob = read_bytes(file, bytes([MAGIC]))
    try:
        array = decompress(blob)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if output is not None and output.suffix.lower() == ".npy":
        writing.write_file(output, writing.as_npy(array))
        return
    if as_json:  # JSON has no NaN or infinity, so those are written as strings.
        values = np.where(np.isfinite(array), array.astype(object), array.astype(str))
        text = json.dumps(values.tolist()) + "\n"
    elif array.ndim > 2:
        raise InputError(f"CSV cannot hold the shape {array.shape}. Give -o FILE.npy.")
    else:
        text = writing.as_csv(np.atleast_1d(array)) if array.size else ""
    deliver(text, output)
