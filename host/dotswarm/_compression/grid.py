"""The `rice` codec: rounds floats to a grid, and Rice-codes the resulting integers."""

import math
import struct

import numpy as np

from dotswarm._numeric.arrays import Array, Ints
from dotswarm_protocol import floats, rice, varints

from . import blocks, periods

_PART = 2**16  # Values at a time, so that temporary arrays stay small.
_SAMPLE = 64


def grid_for(bound: float, width: int) -> tuple[int, int]:
    """Return the widest grid step that keeps the bound, as a multiplier and an exponent of two.

    The multiplier is from 8 to 15. Both are 0 if the bound is too small for any grid.
    """
    fraction, exponent = math.frexp(min(bound, float(np.finfo(f"f{width}").max) / 4))
    is_fine = bound and exponent - 3 >= floats.least_exponent(width)
    return (int(fraction * 16), exponent - 3) if is_fine else (0, 0)


def encode(values: Array, bound: float) -> bytes:
    """Encode floats within `bound`. Values that miss the grid are stored as they are."""
    multiplier, exponent = grid_for(bound, values.itemsize)
    # The fallbacks: a step that is a power of two reaches larger values, and coding the floats'
    # own bits works for any.
    grids = [(multiplier, exponent), (1, exponent + 3)] if multiplier else []
    if not multiplier and _starts_whole(values):  # Counts, as from an ADC, are on a grid already.
        grids = [(1, 0)]
    found = []
    for step in grids:
        wholes, off_grid = _quantize(values, bound, *step)
        if len(off_grid) <= len(values) // 2:
            found.append(_payload(step, values, wholes, off_grid))
        # No grid holds NaN or an infinity. With few other misses, no fallback is tried.
        not_finite = np.count_nonzero(~np.isfinite(values[off_grid]))
        if found and len(off_grid) - not_finite <= len(values) // 128:
            return min(found, key=len)
    ordered = values.view(f"<i{values.itemsize}").astype(np.int64)
    # A negative float's bits, but for its sign, are inverted.
    np.bitwise_xor(ordered, (1 << 8 * values.itemsize - 1) - 1, out=ordered, where=ordered < 0)
    return min([*found, _payload((0, 0), values, ordered, np.zeros(0, np.int64))], key=len)


def decode(data: memoryview, count: int, width: int) -> Array:
    """Decode `count` floats of `width` bytes each, or raise DamageError."""
    listed, at = rice.read_varint(data, rice.HEADER_BYTES)
    multiplier, exponent = struct.unpack_from(rice.HEADER, data)
    entry = np.dtype([("index", "<u4"), ("bits", f"<u{width}")])
    start = at + listed * entry.itemsize
    if multiplier & rice.PERIODIC:
        multiplier ^= rice.PERIODIC
        period, first, start = rice.read_period(data, start, count)
        wholes = periods.restore(blocks.unpack(data[start:], count), period, first)
    else:
        wholes = blocks.unpack(data[start:], count)
    if multiplier:
        values = _restore(wholes, multiplier, exponent, np.dtype(f"<f{width}"))
    else:
        bits = np.where(wholes < 0, ~wholes | -(1 << 8 * width - 1), wholes)
        values = bits.astype(f"<i{width}").view(f"<f{width}")
    off_grid = np.frombuffer(data, entry, listed, at)
    if (off_grid["index"] >= count).any():
        raise floats.DamageError("index out of range")
    values.view(f"<u{width}")[off_grid["index"]] = off_grid["bits"]
    return values


def _starts_whole(values: Array) -> bool:
    with np.errstate(invalid="ignore"):
        return not (np.floor(values[:_SAMPLE]) < values[:_SAMPLE]).any()


def _quantize(values: Array, bound: float, multiplier: int, exponent: int) -> tuple[Array, Ints]:
    """Return the values in grid steps, and the indices of the values that miss the grid."""
    step = math.ldexp(multiplier, exponent)
    # Half the memory will do for most data. Their differences must fit it too.
    is_narrow = len(values) > _PART and _peak(values) < step * 2**29
    wholes, missed = np.empty(len(values), np.int32 if is_narrow else np.int64), []
    with np.errstate(all="ignore"):
        for at in range(0, len(values), _PART):
            wide = values[at : at + _PART].astype(np.float64, copy=False)
            rounded = np.rint(wide / step)
            restored = rounded * step
            fits = (np.abs(restored - wide) <= bound) & (np.abs(rounded) < 2**53 // multiplier)
            if not bound:  # Every bit is kept, and the grid has no -0.
                fits &= (wide != 0) | ~np.signbit(wide)
            if values.itemsize == 4:
                fits &= restored.astype(np.float32) == restored
            wholes[at : at + _PART] = rounded
            missed.append(at + np.flatnonzero(~fits))
    if len(off_grid := np.concatenate(missed)):
        # Each takes the last value on the grid before it, or else the first after.
        wholes[off_grid] = 0
        is_first = np.diff(off_grid, prepend=-2) > 1
        before = np.maximum.accumulate(np.where(is_first, off_grid - 1, -1))
        wholes[off_grid] = wholes[np.where(before < 0, np.sum(before < 0) % len(wholes), before)]
    return wholes, off_grid


def _peak(values: Array) -> float:
    """Return the largest magnitude, passing over NaN."""
    return max(-float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))


def _restore(wholes: Ints, multiplier: int, exponent: int, dtype: np.dtype[np.generic]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(wholes * np.ldexp(float(multiplier), exponent)).astype(dtype, copy=False)


def _payload(step: tuple[int, int], values: Array, wholes: Ints, off_grid: Ints) -> bytes:
    listed = np.rec.fromarrays(
        [off_grid.astype("<u4"), values.view(f"<u{values.itemsize}")[off_grid]]
    )
    packed, flag = blocks.pack_in_parts(wholes), 0
    if period := periods.find(wholes):
        other = [varints.varint(period), varints.varint(varints.fold(int(wholes[0])))]
        other += blocks.pack_in_parts(periods.remove(wholes, period))
        if sum(map(len, other)) < sum(map(len, packed)):
            packed, flag = other, rice.PERIODIC
        del other  # It may be as large as the values.
    head = struct.pack(rice.HEADER, step[0] | flag, step[1]) + varints.varint(len(off_grid))
    return b"".join([head, listed.tobytes(), *packed])
