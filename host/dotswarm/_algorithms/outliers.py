"""Loads samples with enough bits for their outliers, and warns where outliers spoil a model."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from dotswarm._common.callers import outside_level
from dotswarm._common.errors import CapacityError, OutlierWarning
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, Mask
from dotswarm._numeric.names import Names
from dotswarm._products.matrix import CodedMatrix

from .bulk import Bulk

REMOVE_THEM = "Remove those values, or take a logarithm"


def load_samples(
    fleet: Fleet, X: Floats, bulk: Bulk, code: Any, bits: int | None, names: Names, **options: Any
) -> CodedMatrix:
    """Load samples with `bits`, or else enough to resolve the `bulk` of each column.

    If those are too few, or the boards have room only for 8, a warning names the column.
    """
    loaded = None
    if bits is None and bulk.too_wide_for(8).any():
        with suppress(CapacityError):
            loaded = fleet.load(X, code, 32 if bulk.too_wide_for(16).any() else 16, **options)
    loaded = loaded or fleet.load(X, code, 8 if bits is None else bits, **options)
    if loaded.bits and (blurred := bulk.span > 2 ** max(5, loaded.bits - 4)).any():
        remedy = REMOVE_THEM if loaded.bits == 32 else "Give bits=32, and room for them"
        warn_of_outliers(
            name_columns(blurred, names), f"{loaded.bits} bits blur the others", remedy
        )
    return loaded


def name_columns(chosen: Mask, names: Names) -> list[str]:
    """Return the chosen columns as messages call them: by name, or else by index."""
    return [
        f"column {names[index]!r}" if names else f"the column at index {index}"
        for index in np.flatnonzero(chosen)
    ]


def warn_of_outliers(places: list[str], effect: str, remedy: str) -> None:
    """Give an OutlierWarning about the columns or targets in `places`."""
    text = f"Some values in {listed(places)} lie far from most, and {effect}. {remedy}."
    warnings.warn(OutlierWarning(text), stacklevel=outside_level())
