"""Catches wrong answers: Freivalds' test of a whole result, and a search for the wrong rows."""

from typing import Any

import numpy as np

from dotswarm._numeric.arrays import Ints, Mask
from dotswarm_protocol.slices import slice_start

from .decoder import Evidence
from .modular import PRIME

_ROWS_AT_ONCE = 4096


class Checker:
    """Checks the products of one band against a secret random projection of its rows."""

    def __init__(self, entries: Any, stored: Any = None) -> None:
        """Draw the secret projection of `entries`, a dense or sparse band of at most 17 bits.

        A plan over the field also gives its `stored` rows, which are not linear in the entries.
        """
        self.entries = entries
        self._stored = stored
        # From the system's entropy: boards must not be able to predict the secret.
        self._secret = np.random.default_rng().integers(PRIME, size=entries.shape[0])
        self._projection = np.zeros(entries.shape[1], np.int64)
        for first in range(0, len(self._secret), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            self._projection = (self._projection + self._secret[rows] @ entries[rows]) % PRIME

    def passes(self, products: Ints, vectors: Ints) -> bool:
        """Say whether `products` is the band times `vectors`.

        A wrong result passes one time in 2^31. The work is linear in rows plus columns.
        """
        ours = (self._projection[:, None] * vectors % PRIME).sum(axis=0)
        theirs = (self._secret[:, None] * products % PRIME).sum(axis=0)
        return bool((np.abs(products) <= PRIME // 2).all() and not ((ours - theirs) % PRIME).any())

    def wrong_rows(self, evidence: Evidence, vectors: Ints, slices: int) -> Mask:
        """Recompute a job's coded sums on the host, and return a mask of the rows that were wrong.

        This costs as much as a whole product.
        """
        done, slices = evidence.coarsest(slices)
        expected = np.zeros_like(evidence.values)
        rows = self.entries if self._stored is None else self._stored
        for number in range(slices * bool(done.any())):
            cut = slice(*(slice_start(len(vectors), slices, n) for n in (number, number + 1)))
            part = rows[:, cut] if slices > 1 else rows
            is_dense = isinstance(part, np.ndarray)
            sums = np.einsum("ij,jv->iv", part, vectors[cut]) if is_dense else part @ vectors
            coded = evidence.plan.encode(sums) if self._stored is None else sums
            expected += coded * (done[:, None] >> number & 1)
        return np.asarray((expected != evidence.values).any(axis=1))
