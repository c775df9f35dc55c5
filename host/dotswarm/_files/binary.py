"""Reads NumPy's and MATLAB's files. Sizes are checked before unpacking, and no pickle is run."""

import io
import math
import struct
import subprocess
import sys
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import listed, printable, size
from dotswarm._numeric.arrays import Array

MAX_BYTES = 1_000_000_000
MAX_SIDE = 10_000_000  # The most rows or columns that a sparse matrix may declare.

NPY, ZIP, MAT = b"\x93NUMPY", b"PK\3\4", b"MATLAB "

_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15
_MAT_OTHERS = ("cell", "struct", "object", "char", "function", "opaque", "unknown")


def check_sides(shape: tuple[int, ...], path: Path) -> None:
    """Raise InputError if a file declares more than MAX_SIDE rows or columns."""
    if max(shape) > MAX_SIDE:
        raise InputError(
            f"{path} declares the shape {shape}, and {MAX_SIDE:,} rows or columns are the most; "
            "split it, or load it from Python."
        )


def check_unpacked(count: int, path: Path) -> None:
    """Raise InputError if an archive unpacks to more bytes than the limit, or than memory holds."""
    if count > MAX_BYTES:
        raise InputError(
            f"{path} unpacks to over {size(MAX_BYTES)}; split it, or load it from Python."
        )
    check_memory(2 * count, f"Unpacking {path}", "split it")


def read_npy(data: bytes, path: Path) -> Array:
    """Return the array in the bytes of a .npy file. `path` is only for messages."""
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


def read_npz(data: bytes, path: Path, name: str | None) -> Any:
    """Return a .npz file's sparse matrix, or its array called `name`, or its only array."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        names = [one.removesuffix(".npy") for one in archive.namelist() if one.endswith(".npy")]
        if not names:
            raise InputError(f"{path} is a zip archive, such as .xlsx. Save its numbers as CSV.")
        check_unpacked(sum(one.file_size for one in archive.infolist()), path)
        is_sparse = {"format", "shape", "data"}.issubset(names)
        arrays = {
            one: read_npy(archive.read(f"{one}.npy"), path)
            for one in (names if is_sparse else [_choose(names, name, path)])
        }
        if not is_sparse:
            return arrays.popitem()[1]
        from scipy import sparse  # SciPy is slow to import.

        check_sides(tuple(arrays["shape"].tolist()), path)
        return _checked(sparse.load_npz(io.BytesIO(data)))
    except InputError:
        raise
    except Exception:  # The readers raise many kinds.
        raise InputError(
            f"{path} is a damaged zip archive or .npz file. Save or copy it again."
        ) from None


def read_mat(data: bytes, path: Path, name: str | None) -> Any:
    """Return a .mat file's variable called `name`, or its only numeric one."""
    from scipy import io as matlab  # SciPy is slow to import.

    if data.startswith(MAT + b"7.3"):
        raise InputError(f"{path} is MATLAB's version 7.3, which is HDF5. Save it with -v7.")
    try:
        check_unpacked(_unpacked_bytes(data), path)
        found = {one: (shape, kind) for one, shape, kind in matlab.whosmat(io.BytesIO(data))}
        name = _choose([one for one in found if found[one][1] not in _MAT_OTHERS], name, path)
        shape, kind = found[name]
        check_sides(shape if kind == "sparse" else (0,), path)
        if kind not in ("sparse", "logical"):
            check_unpacked(8 * math.prod(shape), path)
        child = [sys.executable, "-P", str(Path(__file__).with_name("mat_child.py")), name]
        packed = subprocess.run(child, input=data, capture_output=True, check=True).stdout
        return read_npz(packed, path, None)
    except InputError:
        raise
    except Exception:  # The reader raises many kinds.
        raise InputError(f"{path} is not a valid .mat file. Save or copy it again.") from None


def _unpacked_bytes(data: bytes) -> int:
    """Add up the sizes that a .mat file's variables declare."""
    order = "<" if data[_MAT_HEADER_BYTES - 2 : _MAT_HEADER_BYTES] == b"IM" else ">"
    at, total = _MAT_HEADER_BYTES, 0
    while at + 8 <= len(data):
        kind, length = own = struct.unpack_from(order + "II", data, at)
        if kind == _MAT_COMPRESSED:
            start = zlib.decompressobj().decompress(data[at + 8 : at + 1024], 8)
            own = struct.unpack(order + "II", start)
        at, total = at + 8 + length, total + own[1]
    return total


def _checked(matrix: Any) -> Any:
    """Return a sparse matrix after checking its indices, which SciPy otherwise trusts."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _choose(names: list[str], name: str | None, path: Path) -> str:
    if not names:
        raise InputError(f"{path} holds no plain array. Save one alone, not in a cell or struct.")
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    shown = [printable(one) for one in names]
    raise InputError(f"{path} holds {listed(shown)}. Name one, as in {path}:{shown[0]}.")
