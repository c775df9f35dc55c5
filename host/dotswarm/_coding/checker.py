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

    def __init__(self, entries: Any) -> None:
        """Draw the secret projection of `entries`, a dense or sparse band of at most 17 bits."""
        self.entries = entries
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
        for number in range(slices * bool(done.any())):
            cut = slice(*(slice_start(len(vectors), slices, n) for n in (number, number + 1)))
            part = self.entries[:, cut] if slices > 1 else self.entries
            is_dense = isinstance(part, np.ndarray)
            sums = np.einsum("ij,jv->iv", part, vectors[cut]) if is_dense else part @ vectors
            expected += evidence.plan.encode(sums) * (done[:, None] >> number & 1)
        return np.asarray((expected != evidence.values).any(axis=1))
