"""Turns users' arrays, tables and images into a batch for a network, and says how it did."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._files import images
from dotswarm._files.hints import Hints
from dotswarm._files.reading import read_dense
from dotswarm._numeric.arrays import Array, as_finite, is_whole

from .fixed_point import dequantize, quantize
from .graph import Int8, Tensor

NUMBERS = "real", "int8", "pixels"

# The real numbers that training commonly gives to black and to white.
_CONVENTIONS = (0, 1), (-1, 1), (0, 255), (-128, 127), (-0.5, 0.5)
# Calibration may have met no black or white, so each end of a range may fall short by this share.
_SHORTFALL = 0.15


@dataclass(frozen=True)
class InputOptions:
    """What the user has said about the files.

    Attributes:
        numbers: What the numbers of arrays and tables are: one of `NUMBERS`, or None to infer it.
        pixels: The real numbers for black and white, or None to infer them.
        crop: Whether an image of other proportions is cropped, and not stretched.
    """

    numbers: str | None = None
    pixels: tuple[float, float] | None = None
    crop: bool = False
    hints: Hints = field(default_factory=Hints)

    def __post_init__(self) -> None:
        if self.numbers not in (None, *NUMBERS):
            raise InputError(f"--numbers takes real, int8 or pixels; got {self.numbers!r}.")


@dataclass(frozen=True)
class Inputs:
    """A batch, with a name for each of its inputs, and sentences on how it was made."""

    batch: Int8
    names: list[str]
    notes: list[str]


def read_inputs(paths: Sequence[Path], tensor: Tensor, options: InputOptions) -> Inputs:
    """Read files, in their order, as one batch for the network whose input is `tensor`."""
    reader = _Reader(tensor, options)
    batches = [reader.read(path) for path in paths]
    names = [
        str(path) if len(batch) == 1 else f"{path}[{row}]"
        for path, batch in zip(paths, batches, strict=True)
        for row in range(len(batch))
    ]
    return Inputs(np.concatenate(batches), names, reader.notes())


def real_range(tensor: Tensor) -> tuple[float, float]:
    """Return the least and the greatest real number that a tensor can hold."""
    low, high = dequantize(np.array([-128, 127]), tensor).tolist()
    return low, high


class _Reader:
    """Reads files for one network, and counts what it does to them."""

    def __init__(self, tensor: Tensor, options: InputOptions) -> None:
        self._tensor, self._options = tensor, options
        self._low, self._high = real_range(tensor)
        self._range = f"the model's input runs from {self._low:.3g} to {self._high:.3g}"
        self._changes: Counter[str] = Counter()
        self._remarks: list[str] = []
        self._clipped = self._count = 0

    def read(self, path: Path) -> Int8:
        """Return the inputs in one file."""
        if images.is_image(path):
            pixels, changes = images.read_image(path, self._image_shape(path), self._options.crop)
            self._changes.update(changes)
            return self._from_pixels(pixels).reshape(1, *self._tensor.shape)
        table = read_dense(path, self._options.hints)
        values = self._as_batch(as_finite(table.values, f"file {path}"), path)
        if table.names and len(table.names) > 1:  # A model has no names to match them with.
            self._remarks.append(f"Took the columns in the order {listed(table.names)}.")
        numbers = self._options.numbers or self._infer_numbers(values, path)
        if numbers == "real":
            return self._from_reals(values)
        low, high = (-128, 127) if numbers == "int8" else (0, 255)
        if not _lies_in(values, low, high) or (numbers == "int8" and not is_whole(values)):
            raise InputError(
                f"{path} has numbers from {values.min():g} to {values.max():g}, and {numbers} "
                f"means whole ones from {low} to {high}. Try --numbers real."
            )
        return values.astype(np.int8) if numbers == "int8" else self._from_pixels(values)

    def notes(self) -> list[str]:
        """Return what the user should know about the files so far."""
        notes = list(dict.fromkeys(self._remarks))
        if self._changes:
            done = (f"{counted(n, 'image')} {change}" for change, n in self._changes.items())
            notes.append(f"{listed(done)}.")
        if self._clipped:
            notes.append(
                f"Clipped {self._clipped:,} of {counted(self._count, 'value')}, since "
                f"{self._range}. Scale the inputs as they were for training."
            )
        return notes

    def _image_shape(self, path: Path) -> tuple[int, int, int]:
        shape = self._tensor.shape
        if len(shape) == 2:
            return shape[0], shape[1], 1
        if len(shape) == 3 and shape[2] in images.MODES:
            return shape[0], shape[1], shape[2]
        raise InputError(
            f"{path} is an image, and the model takes the shape {shape}, not (height, width, "
            "channels) with 1, 3 or 4 channels. Give it .npy or CSV."
        )

    def _as_batch(self, values: Array, path: Path) -> Array:
        """Return an array as a batch. Axes of length 1 do not count, and none are ever swapped."""
        if not values.size:
            raise InputError(f"{path} is empty: its shape is {values.shape}. Give it some inputs.")
        shape, size = self._tensor.shape, self._tensor.size
        given, wanted = _long_sides(values.shape), _long_sides(shape)
        if {given, _long_sides(values.shape[1:])} & {wanted, _long_sides((size,))}:
            return values.reshape(-1, *shape)
        remedy = f"Give it one such input, a stack of them, or a row of {size:,} numbers for each."
        if values.ndim <= 2 and len(wanted) in (1, 2):  # It may be a log, with a row for each time.
            rows, channels = (*wanted, 1)[:2]
            columns = values.size // len(values)
            if columns == channels and len(values) % rows == 0:
                self._remarks.append(f"Took each {rows:,} rows of {path} as one input.")
                return values.reshape(-1, *shape)
            if columns == channels:
                remedy += f" As a log, it needs a multiple of {rows:,} rows."
            elif len(shape) > 1 and len(values) >= rows:
                remedy += f" As a log, it needs {counted(channels, 'column')}, with no time."
        raise InputError(
            f"{path} has the shape {values.shape}, and the model takes {shape}. {remedy}"
        )

    def _infer_numbers(self, values: Array, path: Path) -> str:
        """Say what a file's numbers are, or raise InputError if that is in doubt."""
        if values.dtype == np.int8:
            return "int8"
        if not is_whole(values):
            return "real"
        if self._options.pixels and _lies_in(values, 0, 255):
            return "pixels"
        others = [
            f"--numbers {name} if they are {meaning}"
            for name, meaning, low, high in (
                ("int8", "already quantized", -128, 127),
                ("pixels", "pixels", 0, 255),
            )
            if _lies_in(values, low, high)
        ]
        if others and self._outside(values):
            raise InputError(
                f"{path} has whole numbers from {values.min():g} to {values.max():g}, and "
                f"{self._range}. Give {', '.join(others)}, or --numbers real to clip them."
            )
        if _lies_in(values, -128, 127):
            self._remarks.append(
                "Took whole numbers as real values. If they are quantized, give --numbers int8."
            )
        return "real"

    def _from_pixels(self, pixels: Array) -> Int8:
        black, white = self._options.pixels or self._infer_pixels()
        return self._from_reals(black + pixels * float(white - black) / 255)

    def _infer_pixels(self) -> tuple[float, float]:
        """Return the convention for black and white that the input's range fits."""
        for black, white in _CONVENTIONS:
            gaps = self._low - black, white - self._high
            if all(-self._tensor.scale <= gap <= _SHORTFALL * (white - black) for gap in gaps):
                self._remarks.append(
                    f"Took black as {black:g} and white as {white:g}, since {self._range}. "
                    "If training differed, give --pixels BLACK,WHITE."
                )
                return black, white
        raise InputError(
            f"Cannot tell how training scaled the pixels, since {self._range}. Give the numbers "
            "for black and white, as in --pixels 0,1. If each channel has its own, give .npy."
        )

    def _from_reals(self, values: Array) -> Int8:
        self._clipped += self._outside(values)
        self._count += values.size
        return quantize(values, self._tensor)

    def _outside(self, values: Array) -> int:
        """Count the values that lie more than a step beyond the input's range."""
        step = self._tensor.scale
        return int(np.count_nonzero((values < self._low - step) | (values > self._high + step)))


def parse_pixels(text: str | None) -> tuple[float, float] | None:
    """Parse the option `--pixels BLACK,WHITE`."""
    if text is None:
        return None
    try:
        black, white = map(float, text.split(","))
    except ValueError:
        black = white = math.nan
    if not 0 < abs(white - black) < 1e30:
        raise InputError(f"--pixels takes two different numbers, as in 0,1 or -1,1; got {text!r}.")
    return black, white


def _long_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side for side in shape if side != 1)


def _lies_in(values: Array, low: int, high: int) -> bool:
    return low <= float(values.min()) and float(values.max()) <= high
