"""What the models on several boards' views share: their inputs, their files, and `infer`."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from dotswarm._algorithms import estimator
from dotswarm._algorithms.estimator import FleetMixin
from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Floats
from dotswarm._pooling.schedule import MODES
from dotswarm._sensing.sampling import Sampling

from . import model_files
from .fitted import Fitted, FittedDetector
from .live import Predictor, predictor_for
from .predictions import Prediction
from .tables import TableLayout, as_labels_again, is_table
from .views import Views, as_table, board_names

_State = TypeVar("_State", Fitted, FittedDetector)


class ViewsModel(FleetMixin, BaseEstimator, Generic[_State]):
    """An estimator whose input is a view for each board, or one table that is cut into those."""

    views: Any
    fleet: Fleet | str | None
    fitted_: _State

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a zip file, which `load_model` reads.

        Args:
            path: The file. An existing one is replaced only once the new one is whole.
        """
        model_files.write(Path(path), type(self).__name__, self.get_params(), self._fitted())

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the table that `fit` got, or in all its views together."""
        fitted = self._fitted()
        return fitted.table.width if fitted.table else sum(len(one.unit) for one in fitted.scales)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if `fit` got one table whose columns are named by text."""
        table = self._fitted().table
        names = as_labels_again(table.names) if table else None
        if not (names and all(isinstance(name, str) for name in names)):
            raise AttributeError("The model was not fitted on one table with named columns.")
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> _State:
        if not hasattr(self, "fitted_"):
            raise estimator.UnfittedError
        return self.fitted_

    def _chosen(self, fleet: Fleet | str | None, mode: str) -> Fleet | str | None:
        """Return the fleet that a call was given, or else the model's own."""
        if mode not in ("auto", *MODES):
            raise InputError(f"mode is one of {listed(['auto', *MODES])}; got {mode!r}.")
        return self.fleet if fleet is None else fleet

    def _training_views(self, views: Any) -> tuple[Views, list[str] | None, TableLayout | None]:
        """Return what `fit` got as views, with their boards' names and any table's layout."""
        if not is_table(views):
            names = board_names(views)
            return Views.of_list(views, names, len(views)), names, None
        table = as_table(views)
        layout = TableLayout.of(views, table.shape[1], self.views)
        return Views.of_table(table, layout.views), board_names(self.views), layout

    def _known_views(self, views: Any) -> Views:
        """Return what a fitted model got as views, in the model's order."""
        fitted = self._fitted()
        if not is_table(views):
            return Views.of_list(views, fitted.names, len(fitted.scales))
        if fitted.table is None:
            raise InputError(
                "The model was fitted on separate views. Give a list of arrays, one for each "
                "board, or a dict of them by board name."
            )
        table = as_table(views)
        if (indices := fitted.table.find(views, table.shape[1])) is None:
            estimator.check_width(self, table.shape[1])
        return replace(Views.of_table(table, indices or []), columns=fitted.columns)

    def _in_order(self, given: Views) -> dict[int, Floats]:
        """Return each view that was given, by its number, with its columns as in training."""
        fitted = self._fitted()
        views = {
            number: given.in_order(number, fitted.columns[number], len(scale.unit))
            for number, scale in enumerate(fitted.scales)
        }
        return {number: view for number, view in views.items() if view is not None}


class SensingModel(ViewsModel[_State]):
    """A model that can also run on the boards' own sensors."""

    @property
    def sampling_(self) -> Sampling | None:
        """How the windows were sampled if `dotswarm train` made the model, or else None."""
        return self._fitted().sampling

    @sampling_.setter
    def sampling_(self, sampling: Sampling) -> None:
        self.fitted_ = self._fitted().with_sampling(sampling)

    def infer(
        self,
        fleet: Fleet | str | None = None,
        mode: str = "auto",
        min_boards: int = 1,
        min_confidence: float = 0,
        *,
        rate: float | None = None,
        stand_ins: Mapping[str, str] | None = None,
    ) -> Generator[Prediction, None, None]:
        """Predict from the boards' own sensors, a window at a time.

        The model comes from `dotswarm train`, or was fitted on named columns. In that case, a
        board's channels are its view's columns, in their order, and each reading is a window.

        Args:
            fleet: The boards, with the names that they had in training.
            mode: How the boards pool, as for `Fleet.pool`.
            min_boards: With fewer working boards in a window, its label is `"unknown"`.
            min_confidence: Below this probability, a classifier's label is `"unknown"`.
            rate: The readings a second, for a model fitted on named columns. By default, 1.
            stand_ins: For any of the model's boards, the name of the board that takes its place.

        Yields:
            A prediction for each window, until a replayed file ends. Windows that only repeat a
            short event are left out.

        Raises:
            InputError: The model has neither recordings nor named columns behind it, or is a
                detector and was given a `min_confidence`.
            BoardError: None of its boards is online, or none has the sensor that it had.
        """
        fitted = self._fitted()
        if not isinstance(fleet := self._chosen(fleet, mode), Fleet | str):
            raise InputError("Give infer a fleet: a URL, or one from dotswarm.connect.")
        predictor = predictor_for(fitted, min_boards, min_confidence, rate, stand_ins or {})
        return _predictions(predictor, fleet, mode)


def _predictions(
    predictor: Predictor, fleet: Fleet | str, mode: str
) -> Generator[Prediction, None, None]:
    with estimator.connected(fleet) as boards:
        yield from predictor.predictions(boards, mode)
