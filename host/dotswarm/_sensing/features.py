"""The features that a board would give for an array of samples, computed on the host.

This follows the firmware's `roles/features.py` and its kernels in integers, for many frames at
once. So the bands are a board's bit for bit, and the statistics to float32's last place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dotswarm._numeric.arrays import Array, Ints, Singles
from dotswarm_protocol import sensing
from dotswarm_protocol.sensing import DECIBELS_A_DOUBLING, MERGE_BITS, POWER_SCALE, hann_table

from .sampling import Sampling, most_bands

_SAMPLES_AT_ONCE = 1 << 15  # So that the work stays in the processor's cache.
_HANN = np.array(hann_table(), np.int64)


def features_of(samples: Array, sampling: Sampling) -> Singles:
    """Return a row of features for each whole window of some samples × channels.

    Window n starts at sample `n × hop`. A row has one channel's features, then the next's. They are
    NaN for a frame with a sample that is not finite, where a board would fail the window.
    """
    signal = np.asarray(samples, np.float32).reshape(len(samples), -1)
    channels, length = signal.shape[1], sampling.frame
    if len(signal) < sampling.window:
        return np.empty((0, channels * sampling.features), np.float32)
    stride = length if sampling.frames else sampling.hop
    frames = sliding_window_view(signal, length, axis=0)[::stride]
    found = np.empty((len(frames), channels, sensing.STATISTICS + sampling.bands), np.float32)
    at_once = max(1, _SAMPLES_AT_ONCE // (channels * length))
    for first in range(0, len(frames), at_once):
        rows = frames[first : first + at_once].reshape(-1, length).astype(np.float64)
        found[first : first + at_once] = _of_frames(rows, sampling).reshape(-1, *found.shape[1:])
    windows = sliding_window_view(found, sampling.frames or 1, axis=0)[:: sampling.hop // stride]
    return windows.transpose(0, 1, 3, 2).copy().reshape(len(windows), -1)


def _of_frames(rows: Array, sampling: Sampling) -> Array:
    """Return the statistics and bands of each row of samples."""
    with np.errstate(invalid="ignore"):
        is_finite = np.ptp(rows, axis=1) < 3e38
    rows = np.where(is_finite[:, None], rows, 0)
    least, span, length = rows.min(axis=1), np.ptp(rows, axis=1), rows.shape[1]
    exponent = np.frexp(np.where(span, span, least))[1] - 28
    origin = np.ldexp(least, -exponent).astype(np.int64) - 1
    values = np.floor(np.ldexp(rows, -exponent[:, None])).astype(np.int64) - origin[:, None]
    mean, upper = values.sum(axis=1) // length, values >> 9
    spread = (upper**2).sum(axis=1).astype(object) * length - upper.sum(axis=1).astype(object) ** 2
    top = np.ldexp(span, -exponent).astype(np.int64) + 1
    columns = [
        np.ldexp(origin + mean, exponent),
        np.ldexp(np.sqrt(spread.astype(float)) / length, exponent + 9),
        np.ldexp(np.maximum(mean - 1, top - mean), exponent),
    ]
    if sampling.bands:
        columns.append(_bands(values - mean[:, None], exponent.astype(np.int64), sampling))
    return np.where(is_finite[:, None], np.column_stack(columns), np.nan)


def _bands(centred: Ints, exponent: Ints, sampling: Sampling) -> Array:
    """Return each row's band powers in dB, by Welch's method. Its unit is 2^exponent."""
    length, edges = centred.shape[1], sampling.mel_edges
    size, bands = sensing.segment_of(length), most_bands(length) if edges else sampling.bands
    segments = (2 * length - 1) // size
    starts = np.arange(segments) * (length - size) // (segments - 1 or 1)
    weights = _HANN[128 - abs(np.arange(-128, 128, 256 // size))]
    tapered = _rounded(_coarse(centred[:, starts[:, None] + np.arange(size)], weights))
    if segments % 2:
        tapered = np.concatenate([tapered, np.zeros_like(tapered[:, :1])], axis=1)
    squares, shifts = _spectra(
        tapered[:, ::2].reshape(-1, size), tapered[:, 1::2].reshape(-1, size)
    )
    powers = np.add.reduceat(squares, -(np.arange(bands) * size // (-2 * bands)), axis=1)
    powers, scales = (
        powers.reshape(len(centred), -1, bands),
        2 * shifts.reshape(len(centred), -1, 1),
    )
    totals = before = np.zeros((len(centred), bands), np.int64)
    for power, scale in zip(powers.swapaxes(0, 1), scales.swapaxes(0, 1), strict=True):
        now = np.maximum(before, scale + _bit_lengths(power >> 23))
        totals, before = (totals >> now - before) + (power >> now - scale), now
    if edges:
        firsts = [0, *edges[:-1]]
        merged = np.maximum.reduceat(before, firsts, axis=1) + MERGE_BITS
        parts = totals >> np.repeat(merged, np.diff([0, *edges]), axis=1) - before
        totals, before = np.add.reduceat(parts, firsts, axis=1), merged
    unit = 2 * (exponent[:, None] + 1 - size.bit_length()) + 14
    return _decibels(totals, before + unit, POWER_SCALE // segments)


def _spectra(real: Ints, imaginary: Ints) -> tuple[Ints, Ints]:
    """Return each row's power at the frequencies from 1 up, and the halvings of its transform."""
    size = real.shape[1]
    bits = size.bit_length() - 1
    order = [int(f"{i:0{bits}b}"[::-1], 2) for i in range(size)]
    parts = np.stack([real.T[order], imaginary.T[order]])  # Rows last, for long inner loops.
    shifts = np.maximum(0, _bit_lengths((parts ^ parts >> 63).max(axis=(0, 1))) + bits - 29)
    cosines = (1 << 28) - 2 * _HANN
    for stage in range(bits):
        angles = np.arange(0, 128, 128 >> stage)[:, None]
        pairs = parts.reshape(2, -1, 2, 1 << stage, len(real))
        low, high = pairs[:, :, 0], pairs[:, :, 1]
        turned, across = _coarse(high, cosines[angles]), _coarse(high, cosines[abs(angles - 64)])
        turned[0] += across[1]
        turned[1] -= across[0]
        turned = _rounded(turned)
        high[:] = low - turned
        low += turned
        parts >>= stage >= bits - shifts
    squares = (parts**2).sum(axis=0)
    squares[1 : size // 2] += squares[: size // 2 : -1]
    return squares[1 : size // 2 + 1].T, shifts


def _decibels(totals: Ints, exponents: Ints, scale: int) -> Array:
    """Return `10 log10(1 + total × scale × 2^exponent) - 120`, as `to_decibels` does."""
    spare = 30 - _bit_lengths(totals)
    value, power = _rounded(_coarse(totals << spare, scale)), exponents + 28 - spare
    is_faint = (value == 0) | (power < -29)
    value, power = value >> np.clip(-29 - power, 0, 63), np.where(is_faint, -29, power)
    value += np.where(power > 0, 0, 1 << np.maximum(0, -power))
    spare = 29 - _bit_lengths(value)
    value, logarithm = value << np.maximum(0, spare) >> np.maximum(0, -spare), power - spare + 28
    for _ in range(18):
        value = _rounded(_coarse(value, value))
        value, logarithm = value >> (value >> 29), 2 * logarithm + (value >> 29)
    level = _rounded(_coarse(logarithm, DECIBELS_A_DOUBLING)) - (120 << 18)
    lost = np.maximum(0, _bit_lengths(abs(level)) - 24)
    decibels: Array = np.sign(level) * (abs(level) >> lost << lost) / (1 << 18)
    return decibels


def _bit_lengths(values: Ints) -> Ints:
    return np.frexp(values)[1].astype(np.int64)


def _coarse(x: Ints, a: Ints | int) -> Ints:
    """Return `x × a / 2^14`, without the product of their lowest 14 bits, as a board does."""
    return x * (a >> 14) + (x >> 14) * (a & 0x3FFF)


def _rounded(coarse: Ints) -> Ints:
    return coarse + 0x2000 >> 14
