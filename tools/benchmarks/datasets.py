"""Public data for tests and benchmarks, from the folder that DOTSWARM_DATA names."""

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy.io import wavfile

from dotswarm._experiments.reproduce.data import FILES, Data
from dotswarm._numeric.arrays import Array

FOLDER = Path(os.environ.get("DOTSWARM_DATA") or Path(__file__).parents[3] / "shared" / "data")


class AbsentError(Exception):
    """The data are not on this machine, so whatever needs them is skipped."""


@contextmanager
def optional() -> Iterator[None]:
    """Skip a block whose data are absent, and say so."""
    try:
        yield
    except AbsentError as error:
        print(f"Skipped: {error}")


def mfeat(view: str) -> Array:
    """Return one view of UCI's Multiple Features digits, without the label column."""
    return np.loadtxt(find(f"mfeat/mfeat-{view}.csv"), delimiter=",", skiprows=1)[:, :-1]


def mnist() -> Array:
    """Return 5,000 MNIST digits, 784 pixels a row."""
    return published("mnist").digits()[0].reshape(-1, 784)


def basic_motions(part: str) -> Path:
    """Return the file of the TRAIN or TEST part of the UEA archive's smart-watch recordings."""
    return find(f"basic_motions/BasicMotions_{part}.ts")


def suitesparse(name: str) -> Any:
    """Return a matrix of the SuiteSparse collection."""
    return scipy.io.mmread(find(f"suitesparse/{name}.mtx")).tocsr()


def tasks() -> tuple[list[Array], list[Array]]:
    """Return the samples and the labels of each task of MOCHA's small data set."""
    return published("mocha").tasks()


def series() -> dict[str, Array]:
    """Return two temperatures of the Numenta Anomaly Benchmark, and the SZ team's test fields."""
    found = {
        f"nab {name}": np.loadtxt(
            find(f"nab/{name}_temperature_system_failure.csv"),
            delimiter=",",
            skiprows=1,
            usecols=1,
        )
        for name in ("machine", "ambient")
    }
    for name in ("float_8_8_128", "double_8_8_128", "double_8_8_8_128"):
        found[name] = np.fromfile(
            find(f"sz_flash/test{name}.dat"), "<f4" if "float" in name else "<f8"
        )
    return found


def labels(name: str, header_lines: int) -> Array:
    """Return the last column of a CSV file, as integers."""
    return np.loadtxt(find(name), delimiter=",", skiprows=header_lines, usecols=-1).astype(int)


def published(*keys: str) -> Data:
    """Return the data reader of `dotswarm reproduce`; raise AbsentError if it lacks these files."""
    for key in keys:
        find(f"{FILES[key].folder}/{FILES[key].name}")
    return Data(FOLDER)


def find(name: str) -> Path:
    """Return the path of a file in the data folder, or raise AbsentError."""
    if not (FOLDER / name).exists():
        raise AbsentError(f"{name} is not in the data folder (set DOTSWARM_DATA)")
    return FOLDER / name


def spoken_digits() -> Iterator[tuple[str, bool, Array]]:
    """Yield each word of the Free Spoken Digit Dataset: its digit, if it is a test, its sound."""
    with zipfile.ZipFile(find("spoken_digits/recordings.zip")) as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".wav")):
            digit, _, index = Path(name).stem.split("_")
            yield digit, int(index) < 5, wavfile.read(io.BytesIO(archive.read(name)))[1]
