"""Products of two coded matrices, against NumPy's 64-bit product and the papers' thresholds."""

from itertools import combinations

import numpy as np
import pandas
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import dotswarm

RNG = np.random.default_rng(0)
X, Y = RNG.integers(-128, 128, (31, 50)), RNG.integers(-128, 128, (50, 9))


def connect(boards, dead=(), options="link=ideal"):
    dead = ",".join(map(str, dead))
    return dotswarm.connect(f"emulator://?boards={boards}&dead={dead}&{options}", timeout=0.5)


@settings(max_examples=30)
@given(
    blocks=st.tuples(st.integers(1, 4), st.integers(1, 4)) | st.integers(1, 9),
    stragglers=st.integers(0, 3),
    shape=st.tuples(st.integers(1, 12), st.sampled_from([1, 5, 40, 2100]), st.integers(1, 6)),
    halves=st.tuples(st.sampled_from([1, 128, 2**15]), st.sampled_from([1, 128, 2**15, 2**33])),
    seed=st.integers(0, 2**16),
)
@pytest.mark.slow
def test_the_published_threshold_gives_the_product_and_one_board_fewer_an_error(
    blocks, stragglers, shape, halves, seed
):
    rng = np.random.default_rng(seed)
    left = rng.choice([-halves[0], halves[0] - 1, 0], shape[:2])
    right = rng.choice([-halves[1], halves[1] - 1, 0], shape[1:])
    if isinstance(blocks, int):
        code, threshold = f"matdot:p={blocks}", 2 * blocks - 1
    else:
        code, threshold = "polynomial:m={},n={}".format(*blocks), blocks[0] * blocks[1]
    boards = threshold + stragglers
    dead = rng.permutation(boards)[: stragglers + 1]
    with connect(boards, dead[1:]) as fleet:
        np.testing.assert_array_equal(fleet.matmul(left, right, code), left @ right, strict=True)
    cause = rf"\(b{dead[0]}\).*needs {threshold} of its {boards} boards"
    with connect(boards, dead) as fleet, pytest.raises(dotswarm.BoardsLostError, match=cause):
        fleet.matmul(left, right, code)


@pytest.mark.parametrize(("code", "threshold"), [("polynomial:m=2,n=2", 4), ("matdot:p=2", 3)])
def test_every_set_of_survivors_will_do(code, threshold):
    with connect(6) as fleet:
        for silent in combinations(range(6), 6 - threshold):
            fleet.straggle(silent, speed=0)
            np.testing.assert_array_equal(fleet.matmul(X, Y, code), X @ Y)


@pytest.mark.parametrize(
    ("code", "left_parts", "right_parts"), [("polynomial:m=3,n=2", 3, 2), ("matdot:p=4", 4, 4)]
)
def test_a_board_gets_only_its_part_of_each_matrix(code, left_parts, right_parts):
    left, right = RNG.integers(-8, 8, (12, 1024)), RNG.integers(-8, 8, (1024, 32))
    with connect(8) as fleet:
        np.testing.assert_array_equal(fleet.matmul(left, right, code), left @ right)
        traffic = fleet.traffic
        assert not any(board.used for board in fleet.survey())
    assert traffic.shard_bytes_sent == 8 * 2 * left.size / left_parts
    vectors = traffic.bytes_sent - traffic.shard_bytes_sent
    # An entry takes a byte or two, and a job may go to no more boards than it needs.
    assert 6 < vectors / (right.size / right_parts) < 8 * 2.2


@pytest.mark.parametrize("code", ["polynomial", "matdot", "matdot:stragglers=2"])
@pytest.mark.parametrize("options", ["loss=0.1", "link=espnow&loss=0.1", "link=uart", "ram=512"])
def test_lossy_links_and_boards_that_stream_from_flash(code, options):
    with dotswarm.connect(f"emulator://?boards=7&dead=1,5&{options}") as fleet:
        np.testing.assert_array_equal(fleet.matmul(X, Y, code), X @ Y)


@pytest.mark.parametrize("code", ["polynomial", "matdot"])
@pytest.mark.parametrize("boards", [1, 2, 40])
def test_the_defaults_suit_any_fleet_and_a_vector(code, boards):
    with connect(boards, range(boards // 3)) as fleet:
        np.testing.assert_array_equal(fleet.matmul(X, Y[:, 0], code), X @ Y[:, 0], strict=True)


@pytest.mark.parametrize("code", ["polynomial", "matdot", "polynomial:m=4,n=4"])
def test_a_wrong_board_is_named_and_left_out(code):
    with connect(18, [0], "link=ideal&wrong=3") as fleet:
        with pytest.warns(dotswarm.WrongAnswerWarning, match=r"3 \(b3\)") as caught:
            np.testing.assert_array_equal(fleet.matmul(X, Y, code), X @ Y)
        assert len(caught) == 1


def test_with_too_many_dead_it_codes_anew_for_the_boards_that_are_left():
    with connect(8, range(5)) as fleet:
        np.testing.assert_array_equal(fleet.matmul(X, Y), X @ Y)


@pytest.mark.parametrize("code", ["polynomial", "matdot"])
@pytest.mark.parametrize(("bits", "error"), [(None, 0.01), (16, 1e-4), (24, 1e-6)])
def test_floats_are_rounded_to_the_bits_asked_for(code, bits, error):
    left, right = RNG.normal(size=(20, 30)), RNG.normal(size=(30, 4))
    with connect(8, [2]) as fleet:
        found = fleet.matmul(left, right, code, bits)
    assert np.linalg.norm(found - left @ right) < error * np.linalg.norm(left @ right)


def test_integers_that_had_to_be_rounded_give_a_warning():
    with connect(4) as fleet, pytest.warns(dotswarm.RoundingWarning, match="over 16 bits"):
        found = fleet.matmul(X * 10**4, Y)
    assert 0 < np.linalg.norm(found / 10**4 - X @ Y) < 0.01 * np.linalg.norm(X @ Y)


def test_sparse_labelled_and_empty_operands():
    names = [f"x{n}" for n in range(50)]
    table, backwards = pandas.DataFrame(X, columns=names), pandas.DataFrame(Y, names)[::-1]
    with connect(4) as fleet:
        sparse = scipy.sparse.csr_array(X), scipy.sparse.csr_array(Y)
        np.testing.assert_array_equal(fleet.matmul(*sparse), X @ Y)
        np.testing.assert_array_equal(fleet.matmul(table, backwards), X @ Y)
        assert fleet.matmul(X, Y[:, :0]).shape == (31, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X, Y, "mds"), r"no code 'mds' for two matrices.*load\(X, code\)"),
        ((X, Y, dotswarm.codes.Polynomial(4)), "by name"),
        ((X, Y, "matdot:m=2"), "no parameter 'm'. It takes stragglers and p"),
        ((X, Y, "matdot:p=0"), "whole number from 1"),
        ((X, Y, "matdot:p=5"), "takes 9 boards for these blocks, but 8 are online"),
        ((X, Y, "polynomial:m=3,n=2,stragglers=3"), "6 boards .* and 3 stragglers"),
        ((X, Y.T), "has 50 columns"),
        ((X, Y * np.nan), "NaN"),
        ((np.ones((10**6, 1)), np.ones((1, 10**6))), "multiply Y in parts"),
        ((scipy.sparse.eye_array(10**5), np.ones(10**5)), "on each board.*Add boards"),
    ],
)
def test_what_cannot_work_says_why_before_any_upload(arguments, cause):
    with connect(8) as fleet:
        with pytest.raises((dotswarm.InputError, dotswarm.CapacityError), match=cause):
            fleet.matmul(*arguments)
        assert fleet.traffic.shard_bytes_sent == 0
