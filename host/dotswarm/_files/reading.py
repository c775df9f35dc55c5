"""Reads a matrix from a file of any known format, whatever the file is called."""

import gzip
import io
import math
import os
import zlib
from dataclasses import replace
from pathlib import Path

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import size
from dotswarm._numeric.arrays import is_sparse

from . import binary, libsvm, market
from .hints import Hints
from .notes import Notes
from .sheets import read_sheet
from .splitting import split_table
from .tables import Table, read_table
from .text import clean_lines, decode
from .wide import read_wide

MAX_TEXT_BYTES = 64_000_000

_BINARY = binary.NPY, binary.ZIP, binary.MAT
_GZIP, _BEST_GZIP_RATIO = b"\x1f\x8b", 1032
_PART_BYTES = 2**20
_TEXT_GROWTH = 10  # Bytes of memory for each byte of a table, at most about.
_OTHER_FORMATS = {
    b"BZh9": "bzip2-compressed. Unpack it",
    b"\xfd7zXZ": "xz-compressed. Unpack it",
    b"\x89HDF": "an HDF5 file. Save its numbers as CSV or .npy",
    b"PAR1": "a Parquet file. Save its numbers as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an .xls workbook. Save it as CSV",
}


def read_file(given: Path, hints: Hints, with_labels: bool = False) -> Table:
    """Read a table from a file of any known format, and log a note on whatever was left out.

    `FILE:NAME` picks an array of a .npz or .mat. `with_labels` also reads the names of the rows.
    """
    notes = Notes(str(given))
    table = read_content(given, notes)
    if isinstance(table, str) and libsvm.is_libsvm(table):
        table = libsvm.read(table, given)
        if hints.target is None:
            notes.skipped.append("the labels")
    elif isinstance(table, str) and (values := read_wide(table, hints, notes)) is not None:
        table = Table(values)
    elif isinstance(table, str):
        split = split_table(table, hints, notes)
        del table  # The cells are a copy of the text.
        table = read_table(read_sheet(split, hints, notes), hints, notes, with_labels)
    notes.tell()
    return table


def read_dense(path: Path, hints: Hints, with_labels: bool = False) -> Table:
    """Read a table as `read_file` does, and make its values dense if they are sparse."""
    return as_dense(read_file(path, hints, with_labels), path)


def as_dense(table: Table, path: Path) -> Table:
    """Return a table, read from `path`, with its values dense."""
    if not is_sparse(table.values):
        return table
    shape = table.values.shape
    if 8 * math.prod(shape) > binary.MAX_BYTES:
        raise InputError(f"{path} has the shape {shape}, too large to make dense.")
    check_memory(8 * math.prod(shape), f"As a dense {shape} array, {path}", "split it")
    return replace(table, values=table.values.toarray())


def read_content(given: Path, notes: Notes) -> Table | str:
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
    text = clean_lines(decode(data), notes)
    return market.read(text, path) if market.is_market(text) else text


def read_text(path: Path, notes: Notes) -> str:
    """Return the text of a file, which may be gzipped."""
    return clean_lines(decode(read_bytes(path)), notes)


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
            expected = _unpacked_size(file) if is_packed else os.fstat(file.fileno()).st_size
            stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if is_packed else file
            parts = [stream.read(8)]
            is_binary, count = parts[0].startswith(large), 0
            _check_size(path, expected, is_binary)
            # A pipe has no size, and gzip's may be wrong, so the count is checked as it grows.
            while part := stream.read(_PART_BYTES):
                parts.append(part)
                if (count := count + len(part)) > expected:
                    _check_size(path, count, is_binary)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged gzip file. Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return b"".join(parts)


def _unpacked_size(file: io.BufferedReader) -> int:
    """Return the size that a gzip file declares in its last bytes, or 0 if it has none to trust."""
    if not file.seekable() or (packed := file.seek(0, os.SEEK_END)) < 4:
        return 0
    file.seek(-4, os.SEEK_END)
    declared = int.from_bytes(file.read(4), "little")
    file.seek(0)
    return declared if declared <= _BEST_GZIP_RATIO * packed else 0


def _check_size(path: Path, count: int, is_binary: bool) -> None:
    if count > (binary.MAX_BYTES if is_binary else MAX_TEXT_BYTES):
        raise InputError(
            f"{path} is over the limit of {size(MAX_TEXT_BYTES)} for text and "
            f"{size(binary.MAX_BYTES)} for binary files; split it, or load it from Python."
        )
    check_memory(count * (2 if is_binary else _TEXT_GROWTH), f"Reading {path}", "split it")
