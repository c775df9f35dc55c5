from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dotswarm._coding import make_code, modular
from dotswarm._coding.code import Group, NoRoomError, Room
from dotswarm._coding.decoder import Decoder
from dotswarm._coding.layered import Layered
from dotswarm._coding.plan import Plan


def layered(rows, free, redundancy=None, seed=0):
    room = Room(np.array(free), plain_row=1, coded_row=2)
    return make_code("layered", redundancy).groups(rows, room, np.random.default_rng(seed))


def survives(groups, dead):
    return all(
        np.linalg.matrix_rank(group.generator[~np.isin(group.boards, dead)]) == len(group.sources)
        for group in groups
    )


@pytest.mark.parametrize("boards", [2, 3, 4, 5, 7, 8, 13, 50])
@pytest.mark.parametrize("rows", [1, 2, 3, 5, 8, 17, 32, 33, 100, 333])
def test_by_default_any_one_board_may_die(rows, boards):
    groups = layered(rows, [10**6] * boards)
    assert np.array_equal(np.concatenate([group.sources for group in groups]), np.arange(rows))
    assert all(survives(groups, [board]) for board in range(boards))


@pytest.mark.parametrize("rows", [8, 16, 32, 200, 960])
def test_any_two_of_eight_boards_may_die(rows):
    groups = layered(rows, [10**6] * 8)
    assert all(survives(groups, pair) for pair in combinations(range(8), 2))


def test_eight_boards_each_do_eight_plain_layers_then_four_of_parity():
    plan = Plan(Layered(), layered(320, [10**6] * 8), 320, 8)
    for order in plan.orders:
        assert (order % 96 < 64).tolist() == [True] * 40 + [False] * 20
        assert (np.sort(plan.group_of[order].reshape(12, 5)) == np.arange(5)).all()


@given(st.integers(1, 300), st.lists(st.integers(0, 200), min_size=1, max_size=12))
def test_shares_respect_each_board_and_waste_little(rows, free):
    try:
        groups = layered(rows, free, redundancy=1.5)
    except NoRoomError as error:
        needed = error.needed
    else:
        used = np.zeros(len(free), int)
        for group in groups:
            np.add.at(used, group.boards, 1 + (np.arange(len(group.boards)) >= len(group.sources)))
        assert (used <= free).all()
        return
    assert needed > sum(free) - len(free)


@given(st.integers(1, 120), st.integers(0, 2**16))
def test_the_decoder_finishes_exactly_at_full_rank(rows, seed):
    rng = np.random.default_rng(seed)
    groups = layered(rows, [10**6] * 5, seed=seed)
    plan = Plan(Layered(), groups, rows, 5)
    y = rng.choice([-(2**30) + 1, 2**30 - 1, 0, 12345], (rows, 2))
    coded = np.vstack([group.generator @ y[group.sources] for group in groups])
    decoder, order = Decoder(plan, 2), rng.permutation(plan.coded_rows)
    count = 0
    while not decoder.complete():
        decoder.add(order[count : count + 1], coded[order[count : count + 1]])
        count += 1
    np.testing.assert_array_equal(decoder.evidence().solve()[0], y)
    last = plan.group_of[order[count - 1]]
    before = [row for row in order[: count - 1] if plan.group_of[row] == last]
    generator = groups[last].generator[np.array(before, int) - np.argmax(plan.group_of == last)]
    assert not before or np.linalg.matrix_rank(generator) < generator.shape[1]


def test_enough_rows_of_too_low_a_rank_are_not_decoded():
    generator = np.array([[1, 2], [2, 4], [1, -1]])
    decoder = Decoder(
        Plan(Layered(), [Group(np.arange(2), generator, np.arange(3), np.zeros(3))], 2, 3), 1
    )
    products = generator @ [[5], [-7]]
    assert decoder.add(np.array([0, 1]), products[:2]) == 2
    assert decoder.add(np.array([1]), products[1:2]) == 0
    assert not decoder.complete()
    assert decoder.wanted(np.arange(3)).tolist() == [False, False, True]
    decoder.add(np.array([2]), products[2:])
    assert decoder.complete()
    assert decoder.evidence().solve()[0].tolist() == [[5], [-7]]


def test_a_left_inverse_checks_out_in_python_integers():
    matrix = np.random.default_rng(0).integers(-3, 4, (20, 16))
    product = (
        modular.eliminate(matrix).transform.astype(object) @ matrix.astype(object) % modular.PRIME
    )
    np.testing.assert_array_equal(product, np.eye(16))
