"""Decoding by elimination: plain rows are taken as they are, and the others solved for."""

import numpy as np

from dotswarm._numeric.arrays import Ints, Mask

from . import modular


class Elimination:
    """Solves for a group's sources by Gaussian elimination, given which coded rows arrived."""

    def __init__(self, generator: Ints, is_plain: Mask, arrived: Mask, is_wide: bool) -> None:
        self._multiply = modular.multiply if is_wide else np.matmul  # Slower, but never overflows.
        plain = np.flatnonzero(arrived & is_plain)
        self._given, first = np.unique(generator[plain].argmax(axis=1), return_index=True)
        self._plain, self._parity = plain[first], np.flatnonzero(arrived & ~is_plain)
        self._weights = generator[self._parity][:, self._given]
        self.known = np.zeros(generator.shape[1], bool)
        self.known[self._given] = True
        missing = np.flatnonzero(~self.known)
        echelon = modular.eliminate(generator[self._parity][:, missing])
        alone = np.count_nonzero(echelon.reduced, axis=1) == 1
        self._found, self._inverse = missing[echelon.pivots[alone]], echelon.transform[alone]
        self.known[self._found] = True

    def solve(self, values: Ints) -> Ints:
        """Decode the sources from the coded rows' `values`, leaving 0 where a source is unknown.

        `values` is groups × coded rows × vectors, and the result groups × sources × vectors.
        """
        solved = np.zeros((len(values), len(self.known), values.shape[2]), np.int64)
        given = solved[:, self._given] = values[:, self._plain]
        if len(self._found):
            rest = values[:, self._parity] - self._multiply(self._weights, given)
            solved[:, self._found] = modular.multiply(self._inverse, rest)
        return solved
