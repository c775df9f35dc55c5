"""Array type aliases, and checks on the arrays that users pass."""

import math
import warnings
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.floating[Any]]  # float32, which trains twice as fast.
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

# Scales are multiplied and squared in float64, and must not overflow.
MAX_MAGNITUDE = 1e100


def is_sparse(value: object) -> bool:
    """Say whether a value is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(value, "toarray") and hasattr(value, "nnz")


def as_matrix(value: Any) -> Any:
    """Return a 2-D array, or a sparse matrix as it is. `as_finite` checks the entries."""
    matrix = value if is_sparse(value) else as_numbers(value, "matrix")
    if len(matrix.shape) != 2:
        raise InputError(
            f"The matrix must have two dimensions; its shape is {matrix.shape}. "
            "For a single row, use reshape(1, -1)."
        )
    if 0 in matrix.shape:
        raise InputError(f"The matrix is empty: its shape is {matrix.shape}. Give it some data.")
    return matrix


def as_vectors(value: Any, columns: int) -> Array:
    """Return a checked vector of `columns` entries, or a matrix whose columns are such vectors."""
    vectors = as_finite(value, "vector")
    if vectors.ndim not in (1, 2) or len(vectors) != columns:
        turned = vectors.ndim == 2 and vectors.shape[1] == columns
        raise InputError(
            f"The matrix has {columns} columns, but the vector's shape is {vectors.shape}. "
            + (
                "Transpose it, so that each vector is a column."
                if turned
                else f"Give it the shape ({columns},), or ({columns}, k) for k vectors."
            )
        )
    return vectors


def as_finite(value: Any, what: str) -> Array:
    """Return a dense array of integers or of float64, with every entry in range."""
    check_copies(getattr(value, "shape", ()), f"The {what}")
    array = as_numbers(value.toarray() if is_sparse(value) else value, what)
    if array.dtype.kind != "f":
        return array.astype(np.uint8) if array.dtype.kind == "b" else array
    with np.errstate(over="ignore"):
        array = array.astype(np.float64, copy=False)
    bad = ~(np.abs(array) <= MAX_MAGNITUDE)
    if bad.any():
        index = [int(i) for i in np.unravel_index(bad.argmax(), array.shape)]
        entry = array[tuple(index)]
        remedy = (
            f"Rescale it to below {MAX_MAGNITUDE:g}."
            if np.isfinite(entry)
            else "Remove or fill in such entries, with numpy.nan_to_num for one."
        )
        name = "NaN" if np.isnan(entry) else f"{entry:g}"
        raise InputError(f"The {what} has {name} at index {index}. {remedy}")
    return array


def check_copies(shape: tuple[int, ...], what: str) -> None:
    """Raise InputError unless memory holds the few float64 copies that work on an array takes."""
    check_memory(4 * 8 * math.prod(shape), f"{what} of the shape {shape}", "work on it in parts")


def is_whole(array: Array) -> bool:
    """Say whether every entry is a whole number."""
    return array.dtype.kind != "f" or bool((np.rint(array) == array).all())


def as_numbers(value: Any, what: str) -> Array:
    """Return an array of real numbers, or raise an InputError that calls the value `what`."""
    if isinstance(value, str | PathLike):
        raise InputError(f"The {what} must be an array, not a file's name. Read the file first.")
    if np.ma.is_masked(value):
        raise InputError(f"The {what} has masked entries. Fill them in first, with its filled().")
    if isinstance(value, range):
        check_copies((len(value),), f"The {what}")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            # Mixed pandas columns arrive as objects; NumPy can tell their common type.
            with warnings.catch_warnings(action="error"):
                array = np.array(array.tolist())
    except InputError:
        raise
    except (ValueError, TypeError, Warning):
        raise InputError(
            f"The {what} is not rectangular. Give every row the same number of entries."
        ) from None
    if array.dtype.kind == "c":
        raise InputError(
            f"The {what} is complex. Multiply its real and imaginary parts separately."
        )
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"The {what} must hold real numbers of at most 64 bits, but its type is "
            f"{array.dtype}. Convert it with astype(float)."
        )
    return array
