"""Lossy compression of floats within an error bound. docs/compression.md has the format."""

import math
import zlib
from numbers import Real
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import listed
from dotswarm._numeric.arrays import Array, as_numbers
from dotswarm_protocol import bitzip, floats, rice, varints

from . import grid

MAGIC, VERSION = 0xD5, 1
MAX_VALUES = 2**31
CODECS = ("auto", "rice", "bitzip", "raw")
_DOUBLE, _TRANSPOSED = 0x40, 0x80  # Flags in the byte that counts the dimensions.
_SAMPLE = 64
_WORK_BYTES = 28  # For each value, while it is coded or decoded.


@public
def compress(x: Any, error: float, *, relative: bool = False, codec: str = "auto") -> bytes:
    """Compress an array so that `decompress` returns every value within an error bound.

    NaN and infinities are always kept.

    Args:
        x: Real numbers in any shape, up to 2³¹ of them. float32 and float16 come back as float32,
            and all other types as float64.
        error: The most that a value may change. At 0, every bit is kept.
        relative: Whether `error` is a fraction of the range of the finite values.
        codec: `"rice"` codes differences on a grid. `"bitzip"` is the codec of Hu and Koibuchi, in
            plain Python and slow. `"raw"` stores the values as they are. `"auto"` is `"rice"`, or
            `"raw"` if that is smaller.

    Returns:
        The compressed bytes, which include the shape and a checksum.

    Raises:
        InputError: The values are too many or do not fit float64, the error is negative or not
            finite, or the codec is unknown.
    """
    array = _as_floats(x)
    if not isinstance(codec, str) or codec not in CODECS:
        raise InputError(f"There is no codec {codec!r}. The codecs are {listed(CODECS)}.")
    bound = check_error(error)
    if relative and len(finite := array[np.isfinite(array)]):
        bound = min(2 * bound * (float(finite.max()) / 2 - float(finite.min()) / 2), 1e308)
    transposed = _is_smoother_down(array)
    flags = array.ndim | (_DOUBLE if array.itemsize == 8 else 0)
    flags |= _TRANSPOSED if transposed else 0
    head = bytes([MAGIC, VERSION, flags]) + b"".join(map(varints.varint, array.shape))
    payload = payload_of((array.T if transposed else array).ravel(), bound, codec)
    return b"".join([head, payload, zlib.crc32(payload, zlib.crc32(head)).to_bytes(4, "little")])


@public
def decompress(blob: bytes) -> Array:
    """Restore an array from the bytes that `compress` returned.

    Args:
        blob: The compressed bytes.

    Returns:
        An array of the original shape, as float32 or float64.

    Raises:
        InputError: The bytes are damaged, cut short, not from `compress`, or from a later version
            of the format.
    """
    if not isinstance(blob, bytes | bytearray | memoryview):
        raise InputError(f"decompress takes the bytes from compress; got a {type(blob).__name__}.")
    data = memoryview(bytes(blob))
    if not data or data[0] != MAGIC:
        raise InputError("These are not dotswarm's compressed floats. Give what compress returned.")
    try:
        if len(data) < 8 or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
            raise floats.DamageError("bad checksum")
        if data[1] != VERSION:
            raise InputError(
                f"The data are of version {data[1]}, from a later dotswarm; upgrade this one."
            )
        shape, at = [], 3
        for _ in range(data[2] % _DOUBLE):
            length, at = rice.read_varint(data, at)
            shape.append(length)
        if math.prod(filter(None, shape)) > MAX_VALUES:
            raise floats.DamageError("too many values")
        count = math.prod(shape)
        if count <= rice.BLOCK * len(data):  # Any more is damage, which decoding finds at once.
            check_memory(
                _WORK_BYTES * count, f"Restoring {count:,} values", "use a larger computer"
            )
        values = values_of(data[at:-4], count, 8 if data[2] & _DOUBLE else 4)
    except floats.DamageError as error:
        raise InputError(
            f"The compressed data are damaged or cut short ({error}). Get them again."
        ) from None
    shaped = values.reshape(shape, order="F" if data[2] & _TRANSPOSED else "C")
    return np.require(shaped, requirements=["C", "W"])


def check_error(error: float) -> float:
    """Return an error bound as a float, or raise InputError if it is negative or not finite."""
    if isinstance(error, bool) or not (isinstance(error, Real) and 0 <= error < 1e308):
        raise InputError(f"The error must be a finite number from 0; got {error!r}.")
    return float(error)


def payload_of(values: Array, bound: float, codec: str) -> bytes:
    """Encode a flat array as a codec's number and that codec's data, with no shape or checksum."""
    raw_bytes = 1 + values.nbytes
    if codec == "bitzip" and (whole := _whole_bound(bound, values.itemsize)):
        bits = values.view(f"<u{values.itemsize}").tolist()
        return bytes([floats.BITZIP]) + bitzip.encode(bits, values.itemsize, whole)
    if codec in ("auto", "rice") and len(values):
        payload = bytes([floats.RICE]) + grid.encode(values, bound)
        if codec == "rice" or len(payload) < raw_bytes:
            return payload
        del payload  # It is as large as the values.
    return bytes([floats.RAW]) + np.ascontiguousarray(values).data


def values_of(payload: memoryview, count: int, width: int) -> Array:
    """Decode a payload into `count` floats of `width` bytes each."""
    if payload[:1] == bytes([floats.RICE]):
        return grid.decode(payload[1:], count, width)
    return np.frombuffer(floats.decode(payload, count, width), f"<f{width}")


def _as_floats(x: Any) -> Array:
    array = as_numbers(x, "array")
    if array.size > MAX_VALUES or array.ndim >= _DOUBLE:
        raise InputError(f"An array may have {MAX_VALUES:,} values. Compress it in parts.")
    check_memory(_WORK_BYTES * array.size, f"Compressing {array.size:,} values", "do it in parts")
    inexact = (
        array.dtype.kind in "iu"
        and max(-int(array.min(initial=0)), int(array.max(initial=0))) > 2**53
    )
    if inexact or array.itemsize > 8:
        raise InputError(
            f"These {array.dtype} values do not fit float64. Convert them with astype."
        )
    return array.astype(
        "<f4" if array.dtype.kind == "f" and array.itemsize <= 4 else "<f8", copy=False
    )


def _is_smoother_down(array: Array) -> bool:
    """Say whether neighbours differ less along the first axis, as a table's channels do."""
    if array.ndim < 2 or array.shape[0] < 2 or not array.size:
        return False
    corner = array[(slice(_SAMPLE), *[slice(2)] * (array.ndim - 2), slice(_SAMPLE))]
    with np.errstate(all="ignore"):
        down, across = (np.sort(np.abs(np.diff(corner, axis=axis)), axis=None) for axis in (0, -1))
    return not len(across) or bool(down[len(down) // 2] < across[len(across) // 2])


def _whole_bound(bound: float, width: int) -> int:
    """Return the error bound as a whole multiple of the least positive float, rounded down."""
    numerator, denominator = bound.as_integer_ratio()
    return (numerator << -floats.least_exponent(width)) // denominator
