"""Reads an array from a .npy file or a text table, whatever the file is called."""

import io
import math
import warnings
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..numeric.arrays import Array
from ..wording import size
from .tables import Hints, read_table
from .text import decode, split_rows

MAX_TEXT_BYTES = 64_000_000
MAX_NPY_BYTES = 1_000_000_000

_NPY = b"\x93NUMPY"
_OTHER_FORMATS = {
    b"PK\3\4": "a zip archive, such as .xlsx or .npz",
    b"\x1f\x8b": "gzip-compressed",
    b"%%MatrixMarket": "a Matrix Market file",
}


def read_array(path: Path, hints: Hints) -> tuple[Array, list[str]]:
    """Return the array, and a description of each part of the file that was skipped."""
    data = read_bytes(path)
    if data.startswith(_NPY):
        return read_npy(data, path), []
    for magic, kind in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{path} is {kind}. Save its numbers as CSV or .npy.")
    rows, separator = split_rows(decode(data, str(path)), str(path), hints.decimal)
    return read_table(rows, separator, str(path), hints)


def read_bytes(path: Path, binary: bytes = _NPY) -> bytes:
    """A file that starts with `binary` may be larger than text."""
    try:
        with path.open("rb") as file:
            start = file.read(len(_NPY))
            limit = MAX_NPY_BYTES if start.startswith(binary) else MAX_TEXT_BYTES
            # A pipe has no size, so the read has a limit of its own.
            data = start + file.read(limit) if path.stat().st_size <= limit else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if data is None or len(data) > limit:
        raise InputError(
            f"{path} is over the limit of {size(MAX_TEXT_BYTES)} for text and "
            f"{size(MAX_NPY_BYTES)} for binary files. Split it, or load it from Python."
        )
    return data


def read_npy(data: bytes, path: Path) -> Array:
    stream, npy = io.BytesIO(data), np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            old = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
    except Exception:  # NumPy's header parser raises many kinds.
        raise InputError(f"{path} is not a valid .npy file. Save it again.") from None
    if dtype.hasobject:
        raise InputError(f"{path} holds Python objects. Save it as an array of numbers.")
    # Checked here, as NumPy would first allocate whatever the header claims.
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > len(data) - stream.tell():
        raise InputError(f"{path} is shorter than its shape {shape} needs. Save or copy it again.")
    array: Array = np.load(io.BytesIO(data), allow_pickle=False)
    return array
