"""Every code, against NumPy's rank and product, and the papers' worked examples."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dotswarm
from dotswarm import codes
from dotswarm._coding import CODES, make_code
from dotswarm._coding.solver import GeneratorSolver
from dotswarm._coding.tolerance import tolerance

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (37, 9)), RNG.integers(-999, 999, (9, 2))
WITHOUT_REDUNDANCY = "uncoded", "balanced"


def generator(code, blocks, stragglers):
    return np.array(code.generator(blocks, stragglers, np.random.default_rng(0)))


def full_rank(matrix, dead):
    return np.linalg.matrix_rank(np.delete(matrix, dead, axis=0)) == matrix.shape[1]


@pytest.mark.parametrize("boards", [2, 5, 6])
@pytest.mark.parametrize("code", CODES)
@pytest.mark.slow
def test_every_set_of_survivors_is_exact_up_to_the_tolerance_and_no_further(code, boards):
    boards += CODES[code].private  # A mask takes a board.
    with dotswarm.connect(f"emulator://?boards={boards}&link=ideal", timeout=0.001) as fleet:
        A = fleet.load(X, code, repair=False)
        uploaded, refused = fleet.traffic.shard_bytes_sent, []
        assert A.survives >= (code not in WITHOUT_REDUNDANCY)
        for count in range(A.survives + 2):
            for dead in combinations(range(boards), count):
                for board in dead:
                    fleet.faults.pause(board)
                try:
                    np.testing.assert_array_equal(A @ W, X @ W)
                except dotswarm.BoardError:
                    refused.append(count)
                for board in dead:
                    fleet.faults.resume(board)
        assert set(refused) == {A.survives + 1}
        assert fleet.traffic.shard_bytes_sent == uploaded


@settings(max_examples=80)
@given(
    code=st.sampled_from(list(CODES)),
    shape=st.tuples(st.integers(1, 90), st.integers(1, 30)),
    boards=st.integers(1, 40),
    half=st.sampled_from([1, 128, 300, 32768]),
    seed=st.integers(0, 2**16),
)
@pytest.mark.slow
def test_any_shape_on_any_fleet_survives_a_death(code, shape, boards, half, seed):
    rng = np.random.default_rng(seed)
    matrix, w = rng.choice([-half, half - 1, 0], shape), rng.integers(-9999, 9999, shape[1])
    dead = seed % boards if boards > 1 and code not in WITHOUT_REDUNDANCY else ""
    boards += CODES[code].private  # A mask takes a board.
    with dotswarm.connect(f"emulator://?boards={boards}&dead={dead}&link=ideal") as fleet:
        np.testing.assert_array_equal(fleet.load(matrix, code) @ w, matrix @ w)


@pytest.mark.parametrize("code", [codes.Mds(), codes.Diagonal(), codes.Polynomial()])
@pytest.mark.parametrize(("blocks", "stragglers"), [(1, 3), (4, 1), (5, 3), (3, 5)])
def test_the_codes_that_claim_to_be_mds_are(code, blocks, stragglers):
    matrix = generator(code, blocks, stragglers)
    assert all(full_rank(matrix, dead) for dead in combinations(range(len(matrix)), stragglers))


def test_the_papers_fifteen_by_ten_codes():
    mds, binary = (generator(code, 10, 5) for code in (codes.Mds(), codes.Binary()))
    assert np.abs(mds).max() <= 8
    assert all(full_rank(mds, dead) for dead in combinations(range(15), 5))
    words = (np.arange(1, 1024)[:, None] >> np.arange(10) & 1) @ binary.T % 2
    assert words.sum(axis=1).min() == 4


def test_examples_1_2_and_4_of_the_linear_transform_paper():
    matrix = generator(codes.Diagonal(), 4, 1)
    assert matrix.tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
    # Without board 1, the first block is y2 - y3 + y4 - y5.
    weights = (
        GeneratorSolver(matrix, peels=True)
        .solution(np.arange(5) > 0)
        .solve(np.eye(5, dtype=int)[None])
    )
    assert weights[0, 0].tolist() == [0, 1, -1, 1, -1]
    matrix[1, 0] = 0
    assert [GeneratorSolver(matrix).decodes(np.arange(5) != dead) for dead in range(5)] == [
        False
    ] + [True] * 4


@pytest.mark.parametrize(("blocks", "stragglers"), [(12, 2), (8, 4)])
def test_the_diagonal_code_has_the_least_load_and_takes_at_most_s_roots(blocks, stragglers):
    matrix = generator(codes.Diagonal(), blocks, stragglers)
    solver, boards = GeneratorSolver(matrix, peels=True), np.arange(len(matrix))
    assert np.count_nonzero(matrix) == blocks * (stragglers + 1)
    roots = [
        len(solver.solution(~np.isin(boards, d)).roots) for d in combinations(boards, stragglers)
    ]
    assert 0 < max(roots) <= stragglers


@given(st.integers(1, 9), st.integers(1, 12), st.booleans(), st.integers(0, 2**16))
def test_a_value_is_known_just_when_it_lies_in_the_span(size, length, peels, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.choice([0, 0, 0, 0, 1, 1, -2, 3], (length, size))
    arrived, y = rng.random(length) < 0.8, rng.integers(-(2**30) + 1, 2**30, (2, size, 3))
    solution = GeneratorSolver(matrix, peels).solution(arrived)
    heard = matrix * arrived[:, None]
    spans = [np.linalg.matrix_rank(np.vstack([heard, unit])) for unit in np.eye(size)]
    assert solution.known.tolist() == [rank == np.linalg.matrix_rank(heard) for rank in spans]
    np.testing.assert_array_equal(solution.solve(heard @ y), y * solution.known[:, None])


@pytest.mark.parametrize("name", ["cross", "bernoulli", "sparse-mds"])
def test_a_random_code_is_drawn_until_it_survives_its_stragglers(name):
    code = make_code(name, None)
    draws = [code.draw(12, 2, RNG) for _ in range(10)]
    assert min(tolerance(GeneratorSolver(draw), np.arange(14)) for draw in draws) < 2
    matrix = generator(code, 12, 2)
    assert all(full_rank(matrix, dead) for dead in combinations(range(14), 2))


def test_a_code_reports_its_bytes_load_and_tolerance():
    with dotswarm.connect("emulator://?boards=7") as fleet:
        A = fleet.load(X[:35, :8], "diagonal:stragglers=2")
        assert (A.code, A.survives, A.computation_load) == ("diagonal", 2, 3)
        assert A.board_bytes == {board.number: board.used for board in fleet.survey()}
        assert A.stored_bytes == 7 * 8 * (2 * 1 + 5 * 2)


def test_idle_boards_steal_a_slow_boards_rows():
    matrix, w = RNG.integers(-128, 128, (800, 32)), RNG.integers(-128, 128, 32)
    with dotswarm.connect("emulator://?boards=4&link=ideal&speeds=1,1,1,0.1") as fleet:
        rows = np.zeros(4, int)
        fleet.load(matrix, "replication").compute(
            w, on_rows=lambda a: np.add.at(rows, a.board, a.rows)
        )
    np.testing.assert_allclose(rows, 800 * np.array([1, 1, 1, 0.1]) / 3.1, atol=12)


class Faulty(codes.BlockCode):
    def generator(self, blocks, stragglers, rng):
        return self.make(blocks + stragglers, blocks)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("lagrange:private=12", "private=12 and 0 stragglers takes 13 boards"),
        ("lagrange:private=0.5", "whole number from 0"),
        ("mds:blocks=11,stragglers=2", "takes 13 boards, and 12 are online"),
        ("mds:blocks=0", "whole number from 1"),
        ("mds:blocks=4,redundancy=2", "not both"),
        ("mds:k=4", "no parameter 'k'"),
        ("mds:blocks", "are numbers"),
        ("bernoulli:density=0.01", "never survived"),
        (codes.BlockCode, "must define generator"),
        (7, "no code 7"),
        (lambda *shape: np.ones(shape), "without full rank"),
        (lambda *shape: np.eye(*shape) / 2, "whole numbers"),
        (lambda *shape: np.full(shape, np.inf), "whole numbers"),
        (lambda *shape: np.eye(3), r"Give it \(12, 8\)"),
    ],
)
def test_a_code_that_cannot_work_says_why_at_load(code, cause, monkeypatch):
    if callable(code) and not isinstance(code, type):
        monkeypatch.setattr(Faulty, "make", staticmethod(code), raising=False)
        code = Faulty
    with dotswarm.connect("emulator://?boards=12") as fleet:
        with pytest.raises(dotswarm.InputError, match=cause):
            fleet.load(X, code)
        assert fleet.traffic.shard_bytes_sent == 0
