"""Reads WAV files."""

import io
import struct
import warnings
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._numeric.arrays import Floats

from .reading import read_bytes

WAV = b"RIFF", b"RIFX", b"RF64"


def read_wav(path: Path) -> tuple[Floats, int]:
    """Return a WAV file's samples × channels, with a full scale of 1, and its samples a second."""
    from scipy.io import wavfile  # It is slow to import.

    data = read_bytes(path, WAV)
    try:
        with warnings.catch_warnings(action="ignore"):  # Of chunks that hold tags, and no sound.
            rate, samples = wavfile.read(io.BytesIO(data))
    except (ValueError, TypeError, ArithmeticError, NameError, struct.error):
        rate, samples = 0, np.zeros(0)
    if not (rate and samples.size and np.isfinite(samples).all()):
        raise InputError(f"{path} has no sound in PCM or floats. Save it as a 16-bit WAV file.")
    check_memory(8 * samples.size, f"Reading {path}", "split it")
    values = samples.reshape(len(samples), -1).astype(np.float64)
    if samples.dtype.kind != "f":
        values /= 2 ** (8 * samples.itemsize - 1)
        values -= samples.dtype.kind == "u"
    return values, rate
