"""Codes over the finite field, against NumPy's 64-bit product."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import dotswarm
from dotswarm import codes

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (240, 40)), RNG.integers(-999, 999, (40, 2))


@dataclass
class Powers(codes.BlockCode):
    """A user's own Vandermonde matrix, whose entries pass even the range of floats."""

    first: int = 10**90

    def generator(self, blocks, stragglers, rng):
        points = range(self.first, self.first + blocks + stragglers)
        return [[point**power for power in range(blocks)] for point in points]


def connect(boards, options="link=ideal"):
    return dotswarm.connect(f"emulator://?boards={boards}&{options}", timeout=0.05)


@settings(max_examples=40)
@given(
    kind=st.sampled_from(["polynomial", "lagrange", "own", "own, sparse"]),
    blocks=st.integers(1, 12),
    stragglers=st.integers(0, 3),
    private=st.integers(0, 3),
    columns=st.sampled_from([1, 7, 300]),
    half=st.sampled_from([1, 128, 32768]),
    seed=st.integers(0, 2**16),
)
def test_any_boards_up_to_the_threshold_give_the_product_and_one_fewer_an_error(
    kind, blocks, stragglers, private, columns, half, seed
):
    rng = np.random.default_rng(seed)
    matrix = rng.choice([-half, half - 1, 0], (blocks + rng.integers(20), columns))
    w = rng.integers(-(10**6), 10**6, (columns, 2))
    code = {
        "polynomial": codes.Polynomial(blocks, stragglers),
        "lagrange": codes.Lagrange(blocks, stragglers, private=private),
    }.get(kind, Powers(blocks, stragglers))
    if kind == "own, sparse":
        matrix = scipy.sparse.csr_array(matrix * (rng.random(matrix.shape) < 0.1))
    threshold = blocks + private * (kind == "lagrange")
    with connect(threshold + stragglers) as fleet:
        A = fleet.load(matrix, code, repair=False)
        assert A.survives == stragglers
        last, *dead = rng.permutation(threshold + stragglers)[: stragglers + 1].tolist()
        for board in dead:
            fleet.faults.kill(board)
        np.testing.assert_array_equal(A @ w, matrix @ w, strict=True)
        fleet.faults.kill(last)
        with pytest.raises(dotswarm.BoardsLostError, match=rf"Too few boards.*\(b{last}\)"):
            A @ w


@pytest.mark.parametrize(
    ("code", "dead"),
    [
        (codes.Polynomial(blocks=16, stragglers=5), "0,1,7,12,20"),
        (codes.Mds(blocks=60, stragglers=4), "0,17,59,61"),
        (codes.Diagonal(blocks=4, stragglers=20), ",".join(map(str, range(2, 22)))),
    ],
)
def test_large_codes_load_and_survive_their_stragglers(code, dead):
    matrix = np.where(X > -100, 127, -128)  # Nearly the most that a code can widen.
    with connect(code.blocks + code.stragglers, f"link=ideal&dead={dead}") as fleet:
        A = fleet.load(matrix, code, repair=False)
        assert A.survives == code.stragglers
        np.testing.assert_array_equal(A @ W, matrix @ W)


def test_only_rows_that_outgrow_16_bits_take_four_bytes_an_entry():
    with connect(21) as fleet:
        A = fleet.load(X, codes.Polynomial(blocks=16, stragglers=5))
    # The points are ∞ and 0, which give plain blocks; ±1, which give sums; and ±2 to ±10.
    assert [count / (X.size / 16) for count in A.board_bytes.values()] == [1, 1, 2, 2] + [4] * 17
    assert A.computation_load == (2 + 19 * 16) / 16


def test_a_random_code_that_is_singular_only_by_its_large_entries_is_seen_to_be():
    class Twins(codes.RandomCode):
        def draw(self, blocks, stragglers, rng):
            return [[3**40, 5**40], [7 * 3**40, 7 * 5**40], [1, 0], [0, 1]]

    with connect(4) as fleet:
        assert fleet.load(X, Twins(2, 2)).survives == 1


@pytest.mark.parametrize("code", [Powers(4, 2), codes.Lagrange(3, 2)])
def test_every_set_of_dead_boards_leaves_floats_within_their_bound(code):
    matrix, w = RNG.normal(size=(30, 9)) * 10.0 ** RNG.integers(-2, 2, 9), RNG.normal(size=9)
    with connect(6) as fleet:
        A = fleet.load(matrix, code, bits=16, repair=False)
        for dead in combinations(range(6), 2):
            fleet.straggle(dead, speed=0)
            result = A.compute(w)
            assert (np.abs(result.y - matrix @ w) <= result.bound).all()
            assert result.bound.max() < 1e-3 * np.abs(matrix @ w).max()


@pytest.mark.parametrize(
    ("code", "matrix"),
    [
        (Powers(4, 2), X),
        (Powers(4, 2), scipy.sparse.csr_array(X * (RNG.random(X.shape) < 0.1))),
        (codes.Lagrange(3, 2), X),
    ],
)
@pytest.mark.parametrize("deadline", [None, 1])
def test_a_wrong_board_is_caught_and_named(code, matrix, deadline):
    with connect(6, "link=ideal&wrong=2&dead=4") as fleet:
        A = fleet.load(matrix, code, repair=False)
        with pytest.warns(dotswarm.WrongAnswerWarning, match=r"2 \(b2\)") as caught:
            np.testing.assert_array_equal(A.compute(W, deadline).y, matrix @ W)
        assert len(caught) == 1


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_a_wrong_board_spoils_no_value_at_a_deadline(order):
    with connect(6, "link=ideal&wrong=2") as fleet:
        A = fleet.load(X, codes.Lagrange(3, 2))
        fleet.straggle([0, 1, 3], speed=0)
        with pytest.warns(dotswarm.WrongAnswerWarning, match=r"2 \(b2\)"):
            result = A.compute(W, 0.01, order=order)
    assert not result.exact.any()
    assert np.mean(np.abs(result.y - X @ W) <= 2 * result.stderr) > 0.9


@pytest.mark.parametrize("code", [Powers(4, 2), codes.Lagrange(3, 2)])
@pytest.mark.parametrize("decoder", ["lmmse", "minimum-norm"])
def test_a_deadline_gives_the_groups_that_are_whole_and_honest_errors_for_the_rest(code, decoder):
    w = W[:, 0] // 8
    with connect(6) as fleet:
        A = fleet.load(X, code)
        result = A.compute(w, 0.82 * A.compute(w).elapsed, decoder=decoder)
        shares = [step.exact.mean() for step in A.refine(w, steps=4)]
    errors = np.abs(result.y - X @ w)
    assert 0 < result.exact.mean() < 1
    assert not errors[result.exact].any()
    assert 0.6 < np.mean(np.square(errors[~result.exact] / result.stderr[~result.exact])) < 1.4
    assert (len(shares), shares[-1]) == (4, 1)


@pytest.mark.parametrize("code", [Powers(stragglers=1), codes.Lagrange(stragglers=1)])
def test_rows_stream_from_flash_and_are_repaired(code):
    with dotswarm.connect("emulator://?boards=6&ram=4096&dead=1,4&loss=0.05") as fleet:
        A = fleet.load(X, code)
        assert min(A.board_bytes.values()) > 4096
        np.testing.assert_array_equal(A @ W, X @ W)
        assert (A.code, set(A.board_bytes)) == (code.name, {0, 2, 3, 5})


def test_what_cannot_work_over_the_field_says_so():
    with connect(6) as fleet:
        A = fleet.load(X, Powers(4, 2))
        with pytest.raises(dotswarm.InputError, match="A shuffle adds to rows of 16 bits"):
            A.shuffle()
        with pytest.raises(dotswarm.InputError, match="multistage decoder needs"):
            A.compute(W, 1, decoder="multistage")
        np.testing.assert_array_equal(A @ W, X @ W)


def test_a_shuffle_is_refused_if_its_own_repair_takes_the_code_over_the_field():
    with connect(6) as fleet:
        A = fleet.load(X, codes.Polynomial(stragglers=1))
        for _ in range(8):
            fleet.faults.join()
        fleet.rest(60)
        with pytest.raises(dotswarm.InputError, match="A shuffle adds to rows of 16 bits"):
            A.shuffle()
        np.testing.assert_array_equal(A @ W, X @ W)
        assert len(A.board_bytes) == 14


def test_gradients_take_a_wide_generator():
    samples = RNG.normal(size=(200, 4))
    targets = samples @ [1, -2, 3, 0.5] + RNG.normal(size=200)
    with connect(14, "link=ideal&dead=2,9") as fleet:
        model = dotswarm.LinearRegression(code="polynomial:blocks=12,stragglers=2")
        model.fit(samples, targets, fleet)
    best = np.linalg.lstsq(np.column_stack([samples, np.ones(200)]), targets)[0]
    np.testing.assert_allclose(model.coef_, best[:4], atol=0.01)
