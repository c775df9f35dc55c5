"""Formats results, and writes files atomically, so that none is left half written."""

import csv
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Array

from .reading import split_name

_FORMULA = re.compile(r"(?![+-][0-9.]+\Z)(\s*[=+\-@]|[\t\r])")


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that is sure to fail or to destroy an input."""
    if os.path.isdir(path) or not os.path.isdir(path.absolute().parent):
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    files = [split_name(one)[0] for one in inputs]
    if os.path.isfile(path) and any(os.path.exists(one) and path.samefile(one) for one in files):
        raise InputError(f"{path} is also an input. Name another file for the output.")


def as_csv(array: Array) -> str:
    """Format an array as CSV, each value with the fewest digits that read back the same."""
    return "".join(
        ",".join(map(repr, row)) + "\n" for row in array.reshape(len(array), -1).tolist()
    )


def as_named_csv(header: list[str], names: list[str], array: Array) -> str:
    """Format an array as CSV, with a header and a name at the start of each row."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    for name, row in zip(names, array.reshape(len(names), -1).tolist(), strict=True):
        writer.writerow([_as_text(name), *row])
    return stream.getvalue()


def as_csv_of_records(records: Sequence[Mapping[str, object]]) -> str:
    """Format dictionaries with the same keys as CSV, with an empty cell for None."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    for cells in [*records[:1], *(record.values() for record in records)]:
        writer.writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return stream.getvalue()


def _as_text(name: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def as_npy(array: Array) -> bytes:
    """Return the bytes of an array's .npy file."""
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def write_file(path: Path, data: bytes, private: bool = False) -> None:
    """Write a file atomically. A new `private` file can be read by its owner alone."""
    with replacing(path, private) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file to write, which replaces `path` only if the block ends without an error."""
    try:
        # A pipe or a device must not be replaced.
        is_special = path.exists() and not path.is_file()
        with path.open("wb") if is_special else _scratch(path.resolve(), private) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


@contextmanager
def _scratch(path: Path, private: bool) -> Iterator[BinaryIO]:
    scratch = path.with_name(f".dotswarm-{secrets.token_hex(4)}")
    try:
        scratch.touch(0o600 if private else 0o666, exist_ok=False)
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def append_file(path: Path, text: str) -> None:
    """Append whole lines, and flush them to the disk.

    A last line that was cut short is ended first.
    """
    try:
        regular = path.is_file()
        with path.open("a+b" if regular else "ab") as file:
            if regular and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    text = "\n" + text
            file.write(text.encode())
            file.flush()
            if path.is_file():
                os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. What it held is kept.") from None
