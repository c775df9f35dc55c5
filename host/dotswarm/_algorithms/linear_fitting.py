"""Chooses how the boards fit a linear model: by coded gradients, or by coded products."""

from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dotswarm._coding import is_auto, make_code
from dotswarm._common.errors import CapacityError
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, is_sparse
from dotswarm._numeric.names import Names

from .bulk import Bulk
from .collinearity import hidden_columns, warn_of_collinearity
from .gradients.assignment import for_products
from .gradients.fitting import GradientFit
from .inputs import as_samples
from .iteration import Iteration
from .objective import History, Objective
from .outliers import REMOVE_THEM, name_columns, warn_of_outliers
from .product_fitting import ProductFit

_MOST_FEATURES = 1023  # Of a coded gradient: a board's vectors hold the model and one sum.
# Below this, sparse rows and their transpose take less memory than a gradient's dense rows.
_LEAST_DENSITY = 0.1


class LinearFit:
    """One fit of linear models to an objective, with the `models` so far and their `history`.

    Coded gradients are the first choice, since a board then sends one value for each feature, and
    none for each sample. But they are dense, unweighted, and have 16 bits over a column's range.
    """

    def __init__(self, objective: Objective, names: Names, count: int) -> None:
        X, self._names = objective.X, names
        self._width, self._kept = X.shape[1], np.arange(0 if is_sparse(X) else X.shape[1])
        if is_sparse(X):  # A column without entries has a weight of 0, and needs no room.
            self._kept = np.union1d(X.indices, [0])
            parts = X.data, np.searchsorted(self._kept, X.indices), X.indptr
            objective = replace(objective, X=csr_array(parts, (X.shape[0], len(self._kept))))
        self._objective, self._bulk = objective, Bulk.of(objective.X)
        self._solver: GradientFit | ProductFit
        self.models = np.zeros((count, len(self._kept) + 1))
        self.history = History(objective)

    def loaded(
        self, fleet: Fleet, code: Any, bits: int | None, progress: bool
    ) -> AbstractContextManager[GradientFit | ProductFit]:
        """Put the samples on the boards; return the solver, in a context that frees them again."""
        objective, X = self._objective, self._objective.X
        outliers = self._with_outliers(bits or 16)
        is_wide = is_sparse(X) and X.shape[1] > _MOST_FEATURES
        needs_products = is_wide or np.ptp(objective.shares) > 0
        is_thin = (
            is_sparse(X)
            and X.nnz < _LEAST_DENSITY * X.shape[0] * X.shape[1]
            and all("sparse" in board.roles for board in fleet.boards)
        )
        if needs_products or is_thin or (outliers and bits is None):
            boards = len(fleet.boards)
            chosen = code if is_auto(code) else for_products(make_code(code, None), boards)
            try:
                self._solver = ProductFit(
                    fleet, objective, self._bulk, bool(outliers), chosen, progress
                )
                return closing(self._solver)
            except CapacityError:
                if needs_products:
                    raise
        dense = replace(objective, X=as_samples(X))
        self._solver = GradientFit(fleet, dense, self._bulk.width > 0, code, bits, progress)
        if outliers:
            remedy = "Leave out bits" if bits else "Add boards, to make room for 32 bits"
            warn_of_outliers(outliers, f"{bits or 16} bits blur the others", remedy)
        return closing(self._solver)

    def warn_if_blurred(self, iteration: Iteration) -> None:
        """Name the columns that kept the fit from its optimum: by outliers, or by collinearity."""
        is_short = isinstance(self._solver, ProductFit) and (
            self._solver.is_blurred or iteration.stop == "max_iter"
        )
        if is_short and (outliers := self._with_outliers(16)):
            warn_of_outliers(outliers, "the fit fell short of its tolerance", REMOVE_THEM)
        elif iteration.stop == "converged":
            hidden = hidden_columns(self._objective, self.models, self._bulk.width > 0)
            if hidden.any():
                warn_of_collinearity(name_columns(hidden, self._names))

    def all_weights(self) -> Floats:
        """Return the models, with a weight for each of the user's columns."""
        weights = np.zeros((len(self.models), self._width + 1))
        weights[:, [*self._kept, -1]] = self.models
        return weights

    def _with_outliers(self, bits: int) -> list[str]:
        """Return the columns, and the targets, whose bulk this many bits would blur."""
        too_wide = np.zeros(self._width, bool)
        too_wide[self._kept] = self._bulk.too_wide_for(bits)
        places, objective = name_columns(too_wide, self._names), self._objective
        if not objective.is_logistic and Bulk.of(objective.targets[:, None]).too_wide_for(16).any():
            places.append("the targets")
        return places
