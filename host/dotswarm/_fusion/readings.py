"""Adapts a model that was fitted on a table of readings to windows of one sample."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._nn.layers import Layer
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.sampling import Sampling
from dotswarm_protocol import sensing

from .fitted import Fitted, FittedDetector, FittedViews
from .limits import Limits
from .scales import Scale
from .tables import as_labels_again

DEFAULT_RATE = 1.0
_State = TypeVar("_State", Fitted, FittedDetector)


def has_readings(fitted: FittedViews) -> bool:
    """Say whether every view's columns have names, and are few enough to be a board's channels."""
    return all(
        names and len(names) <= sensing.MAX_CHANNELS and all(type(one) is str for one in names)
        for names in map(as_labels_again, fitted.columns)
    )


def for_sensors(fitted: _State, rate: float | None) -> _State:
    """Return a model whose inputs are the features of the boards' windows, or raise InputError.

    A window of one sample has that sample as its mean. The model ignores its RMS and its peak.
    """
    if fitted.sampling is not None:
        if rate is not None:
            raise InputError(
                f"The model samples as its recordings did ({fitted.sampling}). Give no rate."
            )
        return fitted
    if not has_readings(fitted):
        raise InputError(
            "The model was not trained on recordings. Use `dotswarm train`, or fit it on a data "
            f"frame with a named column for each channel, and up to {sensing.MAX_CHANNELS} a board."
        )
    fitted = replace(
        fitted,
        sampling=Sampling(DEFAULT_RATE if rate is None else rate, 1, 0),
        channels=fitted.columns,
        scales=[
            Scale(_widened(one.centre, 0), _widened(one.unit, np.inf)) for one in fitted.scales
        ],
    )
    if isinstance(fitted, FittedDetector):
        return fitted
    encoders = [
        [Layer(_widened(first.weights, 0), first.bias), *others]
        for first, *others in fitted.network.encoders
    ]
    limits = fitted.limits and [
        Limits(_widened(one.low, -np.inf), _widened(one.high, np.inf), one.patience)
        for one in fitted.limits
    ]
    return replace(fitted, network=replace(fitted.network, encoders=encoders), limits=limits)


def _widened(values: Array, filler: float) -> Array:
    """Follow each value on the last axis with a filler for each of a window's other statistics."""
    wide = np.full(
        (*values.shape[:-1], sensing.STATISTICS * values.shape[-1]), filler, values.dtype
    )
    wide[..., :: sensing.STATISTICS] = values
    return wide
