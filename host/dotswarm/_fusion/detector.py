"""AnomalyDetector: an alarm from healthy data alone, as the maximum of the boards' surprises."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import OutlierMixin

from dotswarm._algorithms import estimator
from dotswarm._algorithms.outliers import REMOVE_THEM, name_columns, warn_of_outliers
from dotswarm._common.callers import outside_level
from dotswarm._common.errors import InputError, MissingBoardsWarning
from dotswarm._common.exports import public
from dotswarm._common.wording import counted
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.watch import split_key
from dotswarm._numeric.arrays import Floats, Ints
from dotswarm._numeric.names import Names
from dotswarm._pooling.board_group import BoardGroup
from dotswarm_protocol import encoders, watches

from .base import SensingModel
from .fitted import SURPRISE_STEPS, FittedDetector
from .fleet_encoding import EncoderInput, encode_on_fleet
from .limits import patience_of
from .scales import Scale, fences

_GLITCH_REACH = 5  # A healthy value is a glitch this many ranges beyond the others.
_MOST_CORRELATION = 0.99
_ENOUGH_MEANS = 20  # That do not overlap.
_LEAST_SPREAD = 1e-5  # As a share of a feature's size, well above float32's rounding.
_LEAST_UNIT = 1e-9
_HIGHEST_THRESHOLD = 0.9 * encoders.MAX_INPUT / SURPRISE_STEPS  # Scores must be able to pass it.


@public
@dataclass(eq=False, repr=False)
class AnomalyDetector(OutlierMixin, SensingModel[FittedDetector]):
    """An alarm for anything unlike some healthy data, on any of several boards.

    Each board scores how far the moving mean of each of its columns lies from the healthy mean, in
    units of its healthy spread. The fleet pools the highest score, whose winner names the board and
    the column. Rows are in the order of time, and each call starts its moving means afresh.

    Args:
        false_alarms: The share of healthy rows that may raise the alarm. It sets the threshold.
        smoothing: How many rows the moving mean takes, from 1 to 64.
        views: Each board's columns, if the model gets one table: a dict by board name, or a list
            by board number. A column is a name or a position. By default, a table is one view.
        fleet: The fleet or the URL that the methods use if they get none. By default, they run on
            the host. A pickle holds only the URL, and a model's file nothing of it.
    """

    false_alarms: float = 0.001
    smoothing: int = 5
    _: KW_ONLY
    views: Any = None
    fleet: Fleet | str | None = None

    def fit(self, views: Any, y: Any = None) -> Self:
        """Learn each column's healthy mean and spread, and the threshold, on the host.

        Args:
            views: An array for each board, with a row for each healthy sample: in a list by board
                number, or in a dict by board name. Or one table, which the parameter `views` cuts.
            y: It is ignored.

        Returns:
            The model itself.

        Raises:
            InputError: A parameter is invalid, or there are too few samples.
        """
        self._check_params()
        given, names, table = self._training_views(views)
        whole, length = given.for_training(), int(self.smoothing)
        arrays = [view[there] for view, there in zip(whole, given.presence(), strict=True)]
        if (rows := min(map(len, arrays))) < 2 * length:
            raise InputError(
                f"A smoothing of {length} needs {2 * length} healthy samples from each board, and "
                f"there is one with {counted(rows, 'sample')}. Give more."
            )
        arrays = [
            _without_glitches(view, given.columns[n], repr(names[n]) if names else str(n))
            for n, view in enumerate(arrays)
        ]
        fitted = FittedDetector(
            scales=[_scale(view, length) for view in arrays],
            names=names,
            columns=given.columns,
            table=table,
            smoothing=length,
            threshold=0,
            patience=[patience_of(view, 1) for view in arrays],
        )
        # Normal columns would pass the first bound so rarely. The second allows for other tails.
        columns = max(1, sum(np.count_nonzero(np.ptp(view, axis=0)) for view in arrays))
        normal = -special.stdtrit(max(2, rows // 2), self.false_alarms / (2 * columns))
        keys = np.zeros(len(whole[0]), np.int64)
        for number, there in enumerate(given.presence()):
            own = fitted.watch(number).keys(arrays[number]).max(axis=1)
            keys[there] = np.maximum(keys[there], own)
        seen = np.quantile(split_key(keys)[0], 1 - self.false_alarms, method="higher")
        threshold = min(max(normal, (seen + 0.5) / fitted.steps), _HIGHEST_THRESHOLD)
        self.fitted_ = replace(fitted, threshold=float(threshold))
        return self

    @property
    def offset_(self) -> float:
        """The value of `score_samples` below which a sample is an anomaly: minus the threshold."""
        return -self._fitted().threshold

    def score_samples(
        self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto"
    ) -> Floats:
        """Score each sample. As in scikit-learn, lower is more abnormal.

        Args:
            views: As for `fit`. A view that is None or absent counts as a missing board.
            fleet: The boards that score their views. Without one, the host computes the same.
            mode: How the boards pool, as for `Fleet.pool`.

        Returns:
            Minus the highest score of any column, in units of that column's healthy spread.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: The views differ from those of `fit`.
        """
        surprises, _ = split_key(self._keys(views, fleet, mode).max(axis=0))
        return -surprises / self._fitted().steps

    def decision_function(
        self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto"
    ) -> Floats:
        """Return `score_samples` less `offset_`, which is negative for an anomaly."""
        return self.score_samples(views, fleet, mode) - self.offset_

    def predict(self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto") -> Ints:
        """Return -1 for each anomaly, and 1 for other samples. See `score_samples`."""
        return np.where(self.decision_function(views, fleet, mode) < 0, -1, 1)

    def winners(
        self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto"
    ) -> list[tuple[str | int, str | int]]:
        """Return the board and the channel with each sample's highest score, by name or number."""
        keys, fitted = self._keys(views, fleet, mode), self._fitted()
        channels = split_key(keys.max(axis=0))[1] // fitted.features_per_channel
        pairs = zip(keys.argmax(axis=0).tolist(), channels.tolist(), strict=True)
        return [(fitted.boards[view], fitted.channel(view, channel)) for view, channel in pairs]

    def _keys(self, views: Any, fleet: Fleet | str | None, mode: str) -> Ints:
        """Return views × samples of keys: -1 for a missing view, and maybe 0 for a beaten one."""
        given, fitted = self._known_views(views), self._fitted()
        known, present = self._in_order(given), given.presence()
        own = {number: fitted.watch(number) for number in known}
        keys = np.full(present.shape, -1)
        if (fleet := self._chosen(fleet, mode)) is None:
            for number, view in known.items():
                keys[number, present[number]] = own[number].keys(view[present[number]]).max(axis=1)
            return keys
        inputs = {
            number: EncoderInput(watch.for_samples(), watch.to_integers(known[number]))
            for number, watch in own.items()
        }
        with estimator.connected(fleet) as boards:
            group = BoardGroup(session_of(boards), fitted.boards, mode)
            pooled, present = encode_on_fleet(group, inputs, "alarms", 1, watches.KEY_BYTES)
        if missing := [fitted.boards[n] for n in inputs if not present[n].all()]:
            warnings.warn(MissingBoardsWarning(missing), stacklevel=outside_level())
        return np.where(present, pooled[:, :, 0], keys)

    def _check_params(self) -> None:
        if not (isinstance(self.false_alarms, Real) and 0 < self.false_alarms < 1):
            raise InputError(
                f"false_alarms must be between 0 and 1, as 0.001; got {self.false_alarms!r}."
            )
        if not (isinstance(self.smoothing, Integral) and 0 < self.smoothing <= watches.MAX_LENGTH):
            raise InputError(
                f"smoothing must be from 1 to {watches.MAX_LENGTH} rows; got {self.smoothing!r}."
            )


def _without_glitches(view: Floats, columns: Names, name: str) -> Floats:
    """Put a column's median in place of its wild values, which would deafen the alarm, and warn."""
    low, high = fences(view, _GLITCH_REACH)
    if not (is_wild := (view < low) | (view > high)).any():
        return view
    places = [
        f"{column} of view {name}" for column in name_columns(is_wild.sum(axis=0) > 0, columns)
    ]
    warn_of_outliers(places, "were not taken as healthy", REMOVE_THEM)
    return np.where(is_wild, np.median(view, axis=0), view)


def _scale(view: Floats, length: int) -> Scale:
    """Return each column's mean, and the spread that its moving mean may have while healthy.

    A column that wanders has not shown its whole range yet. Its spread is widened by the square
    root of (1 + r) / (1 - r), where r is the moving mean's correlation with the next one.
    """
    centre = view.mean(axis=0)
    totals = np.cumsum(np.vstack([0 * centre, view - centre]), axis=0)
    means = (totals[length:] - totals[:-length]) / length
    # A few moving means may lie close together by chance, and then the rows say more.
    doubt = min(1, _ENOUGH_MEANS * length / len(view))
    variance = np.maximum(means.var(axis=0), doubt * view.var(axis=0) / length)
    covariance = (means[length:] * means[:-length]).mean(axis=0)
    r = np.clip(covariance / np.where(variance > 0, variance, 1), 0, _MOST_CORRELATION)
    least = np.maximum(_LEAST_SPREAD * np.abs(centre), _LEAST_UNIT)
    return Scale(centre, np.maximum(np.sqrt(variance * (1 + r) / (1 - r)), least))
