"""The check of coded sums, on any part of them."""

import numpy as np
import pytest
import scipy.sparse

from dotswarm._coding.checker import DenseSumChecker, SparseSumChecker
from dotswarm._coding.code import Room
from dotswarm._coding.decoder import Evidence
from dotswarm._coding.layered import Layered
from dotswarm._coding.plan import Plan

BOARDS, ROWS, COLUMNS, SLICES = 7, 3000, 32, 8
RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (ROWS, COLUMNS)), RNG.integers(-999, 999, (COLUMNS, 2))
PLAN = Plan(
    Layered(), Layered().groups(ROWS, Room(np.full(BOARDS, 10**6), 1, 2), RNG), ROWS, BOARDS
)
CODED = PLAN.encode(X)
CHECKERS = DenseSumChecker(PLAN, CODED), SparseSumChecker(PLAN, scipy.sparse.csr_array(CODED))


def evidence_of(done):
    """Return the right sums over the slices whose bits are set in `done`."""
    is_summed = done[:, None] >> np.arange(COLUMNS) * SLICES // COLUMNS & 1
    return Evidence(PLAN, (CODED * is_summed) @ W, done, done == 255)


@pytest.mark.parametrize("checker", CHECKERS, ids=["dense", "sparse"])
@pytest.mark.parametrize("masks", [[255], [0, 255], range(256)], ids=["all", "rows", "slices"])
@pytest.mark.parametrize("errors", [[1, 0], [1, -1], [2**31 - 1, 0]])
def test_exactly_the_boards_with_a_wrong_sum_are_found(checker, masks, errors):
    evidence = evidence_of(RNG.choice(masks, PLAN.coded_rows))
    assert checker.wrong_slots(evidence, W, SLICES) == []
    for slot in (2, 6):
        rows = np.flatnonzero((PLAN.holders == slot) & (evidence.slices > 0))
        evidence.values[RNG.choice(rows, 2, replace=False), 1] += errors
    assert checker.wrong_slots(evidence, W, SLICES) == [2, 6]


@pytest.mark.parametrize("checker", CHECKERS, ids=["dense", "sparse"])
def test_no_sums_show_no_wrong_board(checker):
    assert checker.wrong_slots(evidence_of(np.zeros(PLAN.coded_rows, int)), W, SLICES) == []
