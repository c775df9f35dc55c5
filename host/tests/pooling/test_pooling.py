from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._pooling.keys import as_poolable, from_keys, to_keys
from dotswarm_protocol import frames, offers
from rig.emulator import (
    Tape,
    later,
    repeat_frames_late,
)

TYPES = st.sampled_from(["i1", "u1", ">i2", "u2", "i4", "u4", "f4", "f2", "?"])


def draw(boards, features, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, (boards, features), np.int8)


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
@pytest.mark.parametrize(
    ("index", "numbers"),
    [
        (["b2", "b0", "b1"], [2, 0, 1]),
        (["b4", "b1", "b3"], [4, 1, 3]),
        ([2, 0, 1], [2, 0, 1]),
        (["hall", "shed", "attic"], [0, 1, 2]),
    ],
)
def test_an_index_says_which_board_gets_each_row(mode, index, numbers):
    frame = pd.DataFrame([[9, 1, 2], [3, 8, 4], [5, 6, 7]], index)
    with dotswarm.connect("emulator://?boards=5&link=espnow") as fleet:
        pooled = fleet.pool(frame, mode)
        assert (pooled.max.tolist(), pooled.winners.tolist()) == ([9, 8, 7], numbers)
        assert pooled.confirmed
        assert fleet.pool(frame[1], mode).winners == numbers[1]


def test_series_are_matched_by_their_labels_and_odd_labels_are_refused():
    rows = [pd.Series({"heat": 1, "damp": 50}), pd.Series({"damp": 40, "heat": 2})]
    with dotswarm.connect("emulator://?boards=2") as fleet:
        assert fleet.pool(rows).max.tolist() == [2, 50]
        with pytest.raises(dotswarm.InputError, match="'dmap'"):
            fleet.pool([rows[0], pd.Series({"heat": 1, "dmap": 2})])
        with pytest.raises(dotswarm.InputError, match="'B1'"):
            fleet.pool(pd.Series({"b0": 1, "B1": 2}))


@given(arrays.arrays(TYPES, 6).filter(lambda values: not np.isnan(values).any()))
def test_keys_sort_as_their_values_and_lead_back_to_them(values):
    poolable = as_poolable(values)
    keys = to_keys(poolable)
    np.testing.assert_array_equal(keys[:, None] < keys, values[:, None] < values)
    np.testing.assert_array_equal(from_keys(keys.astype(np.int64), poolable.dtype), values)


@pytest.mark.parametrize("boards", [4, 16, 64, 256])
@pytest.mark.parametrize("confirm", [True, False])
def test_on_the_papers_channel_bitwise_sends_one_value_a_feature(boards, confirm):
    values = draw(boards, 64) // 16  # With many ties.
    with dotswarm.connect(f"emulator://?link=slotted&boards={boards}&ram=256") as fleet:
        pooled = fleet.pool(values, "bitwise", confirm)
    assert pooled.values_sent == 64
    np.testing.assert_array_equal(pooled.max, values.max(axis=0))
    np.testing.assert_array_equal(pooled.winners, values.argmax(axis=0))


@pytest.mark.parametrize("link", ["slotted", "espnow", "ideal"])
@pytest.mark.parametrize("confirm", [True, False])
def test_a_board_that_signals_alone_has_won_and_the_other_bits_are_skipped(link, confirm):
    # Two boards share the first bit of the first feature, and the second bit tells them apart.
    values = np.array([[0xBF, 0x01], [0xFF, 0x02], [0x7F, 0xFF]], np.uint8)
    with dotswarm.connect(f"emulator://?link={link}&boards=3&seed=1") as fleet:
        with session_of(fleet).listening(tape := Tape()):
            pooled = fleet.pool(values, "bitwise", confirm)
        tied = fleet.pool(values[[1, 1, 2]], "bitwise", confirm)
    heard = [frames.parse(memoryview(frame)) for frame in tape.up]
    assert {body[4] for kind, *_, body in heard if kind == offers.BLOCK} == {0, 1}
    assert (pooled.max.tolist(), pooled.winners.tolist()) == ([255, 255], [1, 2])
    assert (tied.max.tolist(), tied.winners.tolist()) == ([255, 255], [0, 2])
    assert pooled.values_sent == 2
    assert pooled.elapsed < tied.elapsed or not (confirm or link == "slotted")


@pytest.mark.parametrize("link", ["slotted", "slotted&key=on", "espnow"])
@pytest.mark.parametrize("mode", ["overhear", "bitwise"])
def test_without_loss_the_maxima_of_floats_are_right_without_a_roll_call(link, mode):
    values = np.random.default_rng(0).standard_normal((12, 5), np.float32)
    with dotswarm.connect(f"emulator://?link={link}&boards=12") as fleet:
        pooled = fleet.pool(values, mode, confirm=False)
    np.testing.assert_array_equal(pooled.max, values.max(axis=0))
    np.testing.assert_array_equal(pooled.winners, values.argmax(axis=0))


@pytest.mark.parametrize(("boards", "mode"), [(1, "gather"), (3, "overhear")])
def test_a_board_that_restarts_at_any_moment_of_a_round_is_asked_again(boards, mode):
    values = draw(boards, 8)
    for millis in range(0, 90, 3):
        with dotswarm.connect(f"emulator://?boards={boards}") as fleet:
            later(fleet, millis / 1000, partial(fleet.faults.restart, 0))
            pooled = fleet.pool(values, mode)
        assert pooled.confirmed
        np.testing.assert_array_equal(pooled.max, values.max(axis=0))


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
@pytest.mark.parametrize("link", ["espnow", "wifi", "slotted"])
def test_when_the_winner_dies_on_a_lossy_link_the_maximum_is_that_of_the_others(mode, link):
    values = draw(5, 12) // 32  # With ties.
    values[4] = 100
    with dotswarm.connect(f"emulator://?link={link}&boards=5&loss=0.2&dead=4") as fleet:
        pooled = fleet.pool(values, mode)
    assert (pooled.missing, pooled.confirmed) == ([4], False)
    np.testing.assert_array_equal(pooled.max, values[:4].max(axis=0))
    np.testing.assert_array_equal(pooled.winners, values[:4].argmax(axis=0))


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
@pytest.mark.parametrize("link", ["espnow", "wifi"])
def test_late_copies_of_earlier_rounds_do_no_harm(mode, link):
    with dotswarm.connect(f"emulator://?link={link}&boards=5&loss=0.1") as fleet:
        repeat_frames_late(fleet, 0.5)
        for seed in range(20):
            values = draw(5, 10 + seed % 3, seed)
            pooled = fleet.pool(values, mode)
            assert pooled.confirmed
            np.testing.assert_array_equal(pooled.max, values.max(axis=0))


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
def test_without_a_roll_call_each_value_is_still_some_boards_own(mode):
    values = draw(12, 30)
    with dotswarm.connect("emulator://?link=espnow&boards=12&loss=0.3") as fleet:
        for _ in range(10):
            pooled = fleet.pool(values, mode, confirm=False)
            np.testing.assert_array_equal(pooled.max, values[pooled.winners, np.arange(30)])
            assert not pooled.confirmed or np.array_equal(pooled.max, values.max(axis=0))


def test_values_keep_their_shape_and_leave_a_matrix_alone():
    with dotswarm.connect() as fleet:
        A = fleet.load([[1, 2]])
        assert fleet.pool([3, 9, -4]).max.tolist() == 9
        assert fleet.pool(np.arange(12).reshape(2, 2, 3)).max.tolist() == [[6, 7, 8], [9, 10, 11]]
        assert fleet.pool([[-0.0], [0.0]]).winners.tolist() == [0]
        assert (A @ [1, 1]).tolist() == [3]


def test_handing_the_values_out_is_not_counted():
    with dotswarm.connect("emulator://?link=espnow&boards=4") as fleet:
        pooled = fleet.pool(draw(4, 100), "gather")
    # One POOL and four OFFERs, each with 21 bytes of frame and 71 of the radio's.
    assert (pooled.frames, pooled.air_bytes) == (5, 5 * (21 + 71) + 25 + 4 * (13 + 100))


@pytest.mark.parametrize(
    ("values", "mode", "message"),
    [
        ([[1.0], [np.nan]], "auto", "NaN"),
        ([[1e300]], "auto", "beyond float32"),
        ([[2**32]], "auto", "past 32 bits"),
        (np.ones((3, 1)), "auto", "2 boards at most"),
        (np.ones((2, 0)), "auto", "a row of values for each board"),
        ([[1]], "shout", "The modes are auto, gather"),
        ([[1]], "overhear", "cannot hear each other"),
    ],
)
def test_a_mistake_is_named(values, mode, message):
    with (
        dotswarm.connect("emulator://?boards=2&link=uart") as fleet,
        pytest.raises(dotswarm.InputError, match=message),
    ):
        fleet.pool(values, mode)


def test_no_board_left_is_an_error():
    with (
        dotswarm.connect("emulator://?boards=2&dead=0,1") as fleet,
        pytest.raises(dotswarm.BoardError, match=r"No board is left.*roll call"),
    ):
        fleet.pool([1, 2])
