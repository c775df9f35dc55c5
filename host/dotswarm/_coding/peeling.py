"""Decoding a sparse generator by peeling and rooting: Algorithm 1 of Wang and others, corrected.

A row with one unknown left gives it. When no row has, an unknown becomes a root: it is carried as
a symbol, and the rows that are left over at the end solve for the roots. The s-diagonal code takes
at most s roots, so its work grows with the rows times s.
"""

import numpy as np

from dotswarm._numeric.arrays import Ints, Mask

from . import modular
from .modular import PRIME

# For each coded row: its sources, and their coefficients.
Terms = list[tuple[Ints, Ints]]


class Peeling:
    """Solves for a group's sources by peeling and rooting, given which coded rows arrived."""

    def __init__(self, terms: Terms, sources: int, arrived: Mask) -> None:
        self._terms = terms
        self._sources = sources
        self._steps: list[tuple[int, int, int]] = []  # A row, its source, and 1 / coefficient.
        self.roots: list[int] = []
        self._spare = self._peel(np.flatnonzero(arrived).tolist())

        # How each source depends on the roots, and what the spare rows say of them.
        unit = np.eye(len(self.roots), dtype=np.int64)
        slopes, gaps = self._substitute(np.zeros((len(terms), 1), np.int64), unit)
        self._echelon = modular.eliminate(-gaps)
        free = slopes - modular.multiply(slopes[:, self._echelon.pivots], self._echelon.reduced)
        self.known: Mask = np.count_nonzero(free % PRIME, axis=1) == 0

    def solve(self, values: Ints) -> Ints:
        """Decode the sources from the coded rows' `values`, leaving 0 where a source is unknown.

        `values` is groups × coded rows × vectors, and the result groups × sources × vectors.
        """
        flat = values.swapaxes(0, 1).reshape(values.shape[1], -1)
        roots = np.zeros((len(self.roots), flat.shape[1]), np.int64)
        solved, gaps = self._substitute(flat, roots)
        if len(self._echelon.pivots):
            roots[self._echelon.pivots] = modular.multiply(self._echelon.transform, gaps)
            solved = self._substitute(flat, roots)[0]
        solved = modular.centred(solved) * self.known[:, None]
        return solved.reshape(-1, len(values), values.shape[2]).swapaxes(0, 1)

    def _peel(self, rows: list[int]) -> list[int]:
        """Choose the order of peeling and the root sources; return the rows left unused."""
        unknowns = {row: set(self._terms[row][0].tolist()) for row in rows}
        users: list[list[int]] = [[] for _ in range(self._sources)]
        for row in rows:
            for source in unknowns[row]:
                users[source].append(row)
        ripple = [row for row in rows if len(unknowns[row]) == 1]
        self.roots += [source for source, own in enumerate(users) if not own]
        while len(self._steps) + len(self.roots) < self._sources:
            if not ripple:
                source = min((len(left), min(left)) for left in unknowns.values() if left)[1]
                self.roots.append(source)
            elif unknowns[row := ripple.pop()]:
                (source,) = unknowns.pop(row)
                sources, weights = self._terms[row]
                self._steps.append(
                    (row, source, pow(int(weights[sources == source][0]), -1, PRIME))
                )
            else:
                continue
            for user in users[source]:
                if (left := unknowns.get(user)) is not None:
                    left.remove(source)
                    if len(left) == 1:
                        ripple.append(user)
        return list(unknowns)

    def _substitute(self, values: Ints, roots: Ints) -> tuple[Ints, Ints]:
        """Solve for the sources, given the roots' values; also return unused rows' residuals."""
        solved = np.zeros((self._sources, roots.shape[1]), np.int64)
        solved[self.roots] = roots % PRIME

        def gap(row: int) -> Ints:
            sources, weights = self._terms[row]
            difference: Ints = (values[row] - weights @ solved[sources]) % PRIME
            return difference

        for row, source, inverse in self._steps:
            solved[source] = gap(row) * inverse % PRIME
        # With no roots, there is nothing that spare rows could tell.
        spare = self._spare if self.roots else []
        gaps = np.array([gap(row) for row in spare], np.int64)
        return solved, gaps.reshape(len(spare), roots.shape[1])
