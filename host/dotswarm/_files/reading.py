"""Reads a matrix from a file of any known format, whatever the file is called."""

import gzip
import io
import os
import zlib
from dataclasses import replace
from pathlib import Path

from dotswarm._common.errors import InputError
from dotswarm._common.wording import size
from dotswarm._numeric.arrays import Array, is_sparse

from . import binary, libsvm, market
from .tables import Hints, Table, read_table
from .text import decode, split_rows

MAX_TEXT_BYTES = 64_000_000
MAX_NPY_BYTES = binary.MAX_BYTES

_BINARY = binary.NPY, binary.ZIP, binary.MAT
_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"BZh9": "bzip2-compressed. Unpack it",
    b"\xfd7zXZ": "xz-compressed. Unpack it",
    b"\x89HDF": "an HDF5 file. Save its numbers as CSV or .npy",
    b"PAR1": "a Parquet file. Save its numbers as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an .xls workbook. Save it as CSV",
}


def read_file(given: Path, hints: Hints) -> Table:
    """Read a table from a file of any known format.

    `FILE:NAME` picks an array of a .npz or .mat.
    """
    content = read_content(given)
    if not isinstance(content, str):
        return content
    if libsvm.is_libsvm(content):
        table = libsvm.read(content, given)
        return replace(table, skipped=["the labels"]) if hints.target is None else table
    rows, separator = split_rows(content, str(given), hints.decimal)
    return read_table(rows, separator, str(given), hints)


def read_array(path: Path, hints: Hints) -> tuple[Array, list[str]]:
    """Return a dense array, and a description of each part of the file that was skipped."""
    table = read_dense(path, hints)
    return table.values, table.skipped


def read_dense(path: Path, hints: Hints) -> Table:
    """Read a table, and make its values dense if they are sparse."""
    table = read_file(path, hints)
    if not is_sparse(table.values):
        return table
    if 8 * table.values.shape[0] * table.values.shape[-1] > MAX_NPY_BYTES:
        raise InputError(f"{path} has the shape {table.values.shape}, too large to make dense.")
    return replace(table, values=table.values.toarray())


def read_content(given: Path) -> Table | str:
    """Read a .npy, .npz, .mat or Matrix Market file as a table; return any other file's text."""
    path, name = split_name(given)
    data = read_bytes(path)
    if data.startswith(binary.ZIP):
        return Table(binary.read_npz(data, path, name))
    if data.startswith(binary.MAT) and data[126:128] in (b"IM", b"MI"):
        return Table(binary.read_mat(data, path, name))
    if name is not None:
        raise InputError(f"{path} is not a .npz or .mat file. Leave out :{name}.")
    if data.startswith(binary.NPY):
        return Table(binary.read_npy(data, path))
    for magic, advice in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{path} is {advice}.")
    text = decode(data, str(path))
    return market.read(text, path) if market.is_market(text) else text


def split_name(given: Path) -> tuple[Path, str | None]:
    """Split `FILE:NAME` into the file and the name, which is None for a plain path."""
    file, _, name = str(given).rpartition(":")
    return (
        (Path(file), name) if os.path.isfile(file) and not os.path.exists(given) else (given, None)
    )


def read_bytes(path: Path, large: bytes | tuple[bytes, ...] = _BINARY) -> bytes:
    """Return a file's bytes, unpacking any gzip, or raise InputError if they are too many.

    A file that starts with one of the prefixes in `large` gets the higher limit of binary files.
    """
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(_GZIP)
            stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if is_packed else file
            start = stream.read(8)
            limit = MAX_NPY_BYTES if start.startswith(large) else MAX_TEXT_BYTES
            # A pipe has no size, so the read has a limit of its own.
            data = start + stream.read(limit) if path.stat().st_size <= limit else None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged gzip file. Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if data is None or len(data) > limit:
        raise InputError(
            f"{path} is over the limit of {size(MAX_TEXT_BYTES)} for text and "
            f"{size(MAX_NPY_BYTES)} for binary files. Split it, or load it from Python."
        )
    return data
