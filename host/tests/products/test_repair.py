"""Churn, wrong answers and shards in flash, on the emulator."""

import gc
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import dotswarm
from dotswarm._coding import lt
from dotswarm._coding.checker import Checker
from rig.emulator import (
    emulator_of,
    later,
)

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (960, 128)), RNG.integers(-999, 999, 128)


def connect(options=""):
    return dotswarm.connect(f"emulator://?{options}")


def exact(A, matrix=X):
    np.testing.assert_array_equal(A @ W, matrix @ W)


def uploads(fleet, action):
    before = fleet.traffic.shard_bytes_sent
    action()
    return fleet.traffic.shard_bytes_sent - before


@pytest.mark.parametrize("code", ["auto", "uncoded", "diagonal:blocks=6,stragglers=2"])
def test_with_more_dead_than_the_code_absorbs_the_survivors_take_the_rows(code):
    with connect("dead=0,2,3,7") as fleet:
        A = fleet.load(X, code)
        exact(A)
        assert set(A.board_bytes) == {1, 4, 5, 6}
        assert uploads(fleet, lambda: exact(A)) == 0


def test_survivors_that_lack_room_drop_the_redundancy_or_say_that_they_cannot():
    with connect("ram=40000&flash=0&dead=0,2,3,7") as fleet:
        A = fleet.load(X)
        exact(A)
        assert A.code == "uncoded"
        fleet.faults.kill(1)
        with pytest.raises(dotswarm.BoardError, match=r"\(b1\).*cannot hold.*120 kB free"):
            A @ W
        for board in (0, 1, 2, 3, 7):
            fleet.faults.restart(board)
        exact(A)
        fleet.rest(60)
        exact(A)
        assert (A.code, A.survives) == ("layered", 2)


def test_a_board_that_joins_gets_work_and_one_that_replaces_another_gets_just_its_share():
    with connect("boards=4") as fleet:
        A, heard = fleet.load(X), set()
        fleet.faults.join()
        exact(A)  # Its hello is heard during this one.
        for _ in range(10):  # Any one product may end without its last board.
            A.compute(W, on_rows=lambda arrival: heard.add(arrival.board))
        assert heard == set(A.board_bytes) == {0, 1, 2, 3, 4}
        share = A.board_bytes[1]
        fleet.faults.kill(1)
        fleet.faults.join()
        fleet.rest(60)
        assert uploads(fleet, lambda: exact(A)) == share == A.board_bytes[5]


def test_a_board_that_joins_beside_idle_ones_costs_no_upload():
    with connect("boards=6&flash=0") as fleet:
        A = fleet.load(X[:4], "uncoded")
        fleet.faults.join()
        fleet.rest(1)
        assert uploads(fleet, lambda: exact(A, X[:4])) == 0


def test_a_late_replacement_brings_back_the_layout_that_the_others_have_in_flash():
    with connect("boards=4&ram=131072") as fleet:
        A = fleet.load(X, "uncoded")
        shares = A.board_bytes
        fleet.faults.kill(1)
        exact(A)
        fleet.faults.join()
        fleet.rest(100)
        assert uploads(fleet, lambda: exact(A)) == shares[1] == A.board_bytes[4]


@pytest.mark.parametrize("millis", range(1000, 1500, 100))
def test_a_replacement_that_restarts_as_it_gets_its_rows_costs_the_others_no_upload(millis):
    with connect("boards=4&ram=131072&flash=0") as fleet:
        A = fleet.load(X, "uncoded")
        fleet.faults.kill(1)
        fleet.faults.join()
        fleet.rest(1)
        later(fleet, millis / 1000, partial(fleet.faults.restart, 4))
        assert uploads(fleet, lambda: exact(A)) < 2.5 * A.board_bytes[4]


def test_a_silent_boards_share_is_rebuilt_but_not_at_once():
    with connect("boards=4&dead=2&flash=0&ram=131072") as fleet:
        A = fleet.load(X)
        assert uploads(fleet, lambda: [exact(A) for _ in range(5)]) == 0
        fleet.rest(11)
        exact(A)
        fleet.faults.kill(0)
        assert uploads(fleet, lambda: exact(A)) == 0


def test_faster_boards_get_more():
    with connect("link=ideal&boards=4&speeds=1,1,0.1,0.1&ram=200000") as fleet:
        A = fleet.load(X, "uncoded")
        before = [A.compute(W).elapsed for _ in range(5)][-1]
        A.rebalance()
        assert A.board_bytes[0] == 4 * A.board_bytes[3]
        assert A.compute(W).elapsed < before / 2


@pytest.mark.parametrize("matrix", [X, scipy.sparse.csr_array(X * (RNG.random(X.shape) < 0.05))])
@pytest.mark.parametrize("code", ["auto", "uncoded", "mds"])
def test_a_wrong_board_is_found_named_and_left_out_until_it_restarts(matrix, code):
    with connect("wrong=3&dead=5") as fleet:
        A = fleet.load(matrix, code)
        with pytest.warns(dotswarm.WrongAnswerWarning, match=r"3 \(b3\)") as caught:
            exact(A, matrix)
        exact(A, matrix)
        assert (len(caught), 3 in A.board_bytes) == (1, False)
        assert [board.trusted for board in fleet.survey()] == [n != 3 for n in range(8)]
        fleet.faults.restart(3)
        fleet.rest(300)
        exact(A, matrix)
        assert 3 in A.board_bytes


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_a_wrong_board_spoils_no_estimate(order):
    with connect("link=ideal&wrong=3") as fleet:
        A = fleet.load(X)
        with pytest.warns(dotswarm.WrongAnswerWarning):
            result = A.compute(W, deadline=5e-4, order=order)
        np.testing.assert_array_equal(result.y[result.exact], (X @ W)[result.exact])


def test_the_check_catches_errors_that_cancel_or_vanish_modulo_its_prime():
    checker, y = Checker(X.astype(np.int16)), (X @ W)[:, None]
    assert checker.passes(y, W[:, None])
    for errors in ([1, -1], [2**31 - 1, 0]):
        assert not checker.passes(y + np.pad(errors, (0, len(y) - 2))[:, None], W[:, None])


def test_a_reload_or_a_reboot_needs_no_upload():
    with connect("link=espnow") as fleet:
        stored = fleet.load(X).stored_bytes
        before = fleet.traffic.bytes_sent
        A = fleet.load(X)
        assert fleet.traffic.bytes_sent - before < 0.02 * X.size < stored
        for board in range(8):
            fleet.faults.restart(board)
        assert uploads(fleet, lambda: exact(A)) == 0


def test_an_upload_that_a_power_cut_interrupts_resumes():
    with connect("boards=1&ram=131072") as fleet:
        later(fleet, 0.9, lambda: fleet.faults.restart(0))
        assert X.size < uploads(fleet, lambda: exact(fleet.load(X))) < 1.25 * X.size


@pytest.mark.parametrize("options", ["boards=1", "boards=1&key=on&link=uart", "boards=3"])
def test_a_board_that_restarts_at_any_moment_of_a_load_takes_its_rows(options):
    for millis in range(0, 60, 3):
        with connect(options) as fleet:
            later(fleet, millis / 1000, partial(fleet.faults.restart, 0))
            A = fleet.load(X[:24])
            assert 0 in A.board_bytes
            exact(A, X[:24])


def test_a_file_that_has_rotted_is_sent_again():
    with connect("boards=2&ram=131072&link=ideal") as fleet:
        fleet.load(X, "uncoded")
        files = emulator_of(fleet).files[1].contents
        files[max(files, key=lambda name: len(files[name]))][5000] ^= 1
        assert uploads(fleet, lambda: exact(fleet.load(X, "uncoded"))) == X.size / 2


@pytest.mark.parametrize("order", ["rows", "random"])
def test_a_matrix_larger_than_ram_streams_from_flash(order):
    with connect("boards=4&ram=3000&dead=1&loss=0.05") as fleet:
        A = fleet.load(X[:300])
        np.testing.assert_array_equal(A.compute(W, order=order).y, X[:300] @ W)
        assert min(A.board_bytes.values()) > 5 * 3000


def test_the_shard_that_was_used_longest_ago_is_evicted_and_never_one_that_streams():
    with connect("boards=1&ram=30000&flash=90000") as fleet:
        streamed = fleet.load(X[:250])
        matrices = [X[n : n + 150] for n in range(3)]
        sent = [uploads(fleet, lambda n=n: fleet.load(matrices[n])) > 0 for n in (0, 1, 0, 2, 0, 1)]
        assert sent == [True, True, False, True, False, True]
        assert sum(emulator_of(fleet).files[0].found.values()) <= 90000
        assert uploads(fleet, lambda: exact(streamed, X[:250])) == 0


def test_a_refused_shuffle_leaves_a_streamed_matrix_its_repair():
    with connect("boards=4&ram=4096") as fleet:
        A = fleet.load(X)
        with pytest.raises(dotswarm.CapacityError, match="in RAM") as refusal:
            A.shuffle()
        assert "flash" not in str(refusal.value)
        for board in range(3):
            fleet.faults.kill(board)
        exact(A)


def test_a_shuffle_with_no_board_says_so():
    with connect("boards=4") as fleet:
        A = fleet.load(X[:200])
        A.shuffle()
        for board in range(4):
            fleet.faults.kill(board)
        with pytest.raises(dotswarm.BoardError):
            A.shuffle()


def test_a_relay_that_restarts_learns_its_far_boards_again():
    with connect("boards=6&link=espnow&far=2,3,4,5") as fleet:
        values = np.eye(6, dtype=int)
        fleet.pool(values)
        fleet.faults.restart(0)
        fleet.rest(3)
        assert not fleet.pool(values).missing


def test_the_repair_of_a_streamed_matrix_leaves_room_for_another():
    with connect("boards=4&ram=8192") as fleet:
        B, A = fleet.load(X[:30]), fleet.load(X)
        for board in range(4):
            fleet.faults.restart(board)
        fleet.faults.kill(3)
        exact(A)
        exact(B, X[:30])


def test_a_board_that_restarts_soon_after_a_repair_gets_its_rows_back():
    with connect("boards=4&link=espnow") as fleet:
        A = fleet.load(X[:300])
        fleet.faults.join()
        fleet.rest(1)
        exact(A, X[:300])
        fleet.faults.restart(1)
        fleet.rest(1)
        exact(A, X[:300])
        assert len(A.board_bytes) == 5
        assert all(board.shards for board in fleet.survey())


def test_a_matrix_without_repair_outlives_ctrl_c_in_a_rebalance(ctrl_c):
    with connect("boards=4&flash=0") as fleet:
        A = fleet.load(X, repair=False)
        later(fleet, 0.1, ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            A.rebalance()
        fleet.rest(1)
        assert not any(board.used for board in fleet.survey())  # The old rows had made way.
        exact(A)


def test_lt_draws_nothing_for_ram_that_cannot_survive_a_death(monkeypatch):
    draws, draw = [], lt._generator
    monkeypatch.setattr(lt, "_generator", lambda *given: draws.append(given) or draw(*given))
    with connect("boards=2&ram=1024,65536") as fleet:
        fleet.load(X[:100, :8], "lt")
    assert max(count for count, *_ in draws) < 400


def test_without_repair_lost_rows_call_for_a_rebalance_and_not_for_power():
    with connect("boards=2&flash=0") as fleet:
        A = fleet.load(X[:50], "uncoded", repair=False)
        fleet.faults.restart(0)
        fleet.rest(1)
        with pytest.raises(dotswarm.BoardError, match=r"Call `rebalance\(\)`"):
            A @ W
        A.rebalance()
        exact(A, X[:50])


@pytest.mark.parametrize("repair", [True, False])
def test_a_matrix_that_is_dropped_after_a_failed_product_is_freed_without_the_collector(repair):
    gc.disable()
    try:
        with connect("boards=4&dead=1") as fleet:
            A = fleet.load(X[:8], "uncoded", repair=repair)
            with suppress(dotswarm.BoardsLostError):
                A @ W
            del A
            assert [board.used for board in fleet.survey() if board.online] == [0, 0, 0]
    finally:
        gc.enable()
