"""Coded shuffling and relays, on the emulator."""

from itertools import combinations

import numpy as np
import pytest

import dotswarm
from dotswarm._core.requests import Requests
from dotswarm_protocol import mixing
from rig.emulator import (
    node,
)

RNG = np.random.default_rng(0)
X, W = RNG.choice([-128, 127], (128, 40)), RNG.integers(-9999, 9999, 40)


def wide_rows(fleet, board):
    """Read a virtual board's own memory."""
    memory = node(fleet, board).memory
    (shard,) = [shard for shard in memory.shards.values() if shard.wide_rows]
    count = shard.wide_rows * shard.columns
    return np.frombuffer(memory.arena, "<i2", count, shard.at).reshape(-1, shard.columns) * 1.0


def test_after_twenty_shuffles_with_churn_any_two_boards_may_die_with_no_upload():
    with dotswarm.connect("emulator://?link=espnow&loss=0.05", timeout=2) as fleet:
        A = fleet.load(X)
        for turn in range(20):
            absent = turn % 8
            if turn % 3 == 1:
                fleet.faults.pause(absent)
            A.shuffle()
            if turn % 3 == 1:
                fleet.faults.resume(absent)
            elif turn % 6 == 2:
                fleet.faults.restart(absent)
            np.testing.assert_array_equal(A @ W, X @ W)
            assert (
                max(np.abs(wide_rows(fleet, board)).max() for board in ([1], [0])[absent > 0])
                < 160 * 128
            )
        A.shuffle()
        A.repair, uploaded = False, fleet.traffic.shard_bytes_sent
        for pair in combinations(range(8), 2):
            fleet.straggle(pair, speed=0)
            np.testing.assert_array_equal(A @ W, X @ W)
        assert (A.survives, fleet.traffic.shard_bytes_sent) == (2, uploaded)


def test_a_shuffle_changes_every_parity_row_by_four_fresh_rows_a_group():
    with dotswarm.connect("emulator://") as fleet:
        A = fleet.load(X, "layered")
        for _ in range(3):
            before = np.vstack([wide_rows(fleet, board) for board in range(8)])
            A.shuffle()
            change = np.vstack([wide_rows(fleet, board) for board in range(8)]) - before
            assert change.any(axis=1).all()
            assert np.linalg.matrix_rank(change) == 4 * 2


@pytest.mark.parametrize("matrix", [X > 0, X * 200, X[:3], np.tile(X[:20], 80)])
@pytest.mark.parametrize("code", ["layered", "mds", "diagonal", "short-dot"])
def test_any_data_and_code_with_parity_can_be_shuffled(matrix, code):
    w = RNG.integers(-9999, 9999, matrix.shape[1])
    with dotswarm.connect("emulator://?boards=4&link=ideal&ram=200000") as fleet:
        A = fleet.load(matrix, code, repair=False)
        A.shuffle(1)
        A.shuffle(2)
        fleet.faults.kill(1)
        np.testing.assert_array_equal(A @ w, matrix @ w)


def test_results_name_their_shuffle_so_a_lost_acknowledgement_does_no_harm(monkeypatch):
    receive = Requests.receive

    def deaf(self, message, now):
        if message.fields[1:2] != (mixing.SETTLE,) or message.sender.number > 3:
            receive(self, message, now)

    with dotswarm.connect("emulator://?link=ideal", timeout=0.5) as fleet:
        A = fleet.load(X, repair=False)
        monkeypatch.setattr(Requests, "receive", deaf)
        A.shuffle()
        fleet.straggle([6, 7], speed=0)
        np.testing.assert_array_equal(A @ W, X @ W)


def test_a_shuffle_that_is_cut_short_leaves_no_torn_rows_in_use(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with dotswarm.connect("emulator://?dead=7") as fleet:
        A = fleet.load(X)
        with monkeypatch.context() as patch:
            patch.setattr("dotswarm._products.shuffling.Multicast", interrupt)
            with pytest.raises(KeyboardInterrupt):
                A.shuffle()
        np.testing.assert_array_equal(A @ W, X @ W)


@pytest.mark.parametrize("peak", [2, 128])
def test_a_shuffle_keeps_a_large_sparse_generator_sparse(peak):
    matrix = RNG.integers(-peak, peak, (400, 20))
    with dotswarm.connect("emulator://") as fleet:
        A = fleet.load(matrix, "lt", repair=False)
        load = A.computation_load
        A.shuffle()
        assert load < A.computation_load <= load + 2 * 2  # Two more terms in twice as many rows.
        fleet.faults.kill(3)
        np.testing.assert_array_equal(A @ W[:20], matrix @ W[:20])


@pytest.mark.parametrize("has_shuffled", [False, True])
@pytest.mark.parametrize("faults", ["rrrr", "kkk-", "kkkr", "kkkkj", "k-r-j"])
def test_a_shuffle_goes_on_after_deaths_restarts_and_joins(faults, has_shuffled):
    with dotswarm.connect("emulator://?boards=4") as fleet:
        A = fleet.load(X // 64)
        if has_shuffled:
            A.shuffle()
        for board, fault in enumerate(faults):
            if fault == "j":
                fleet.faults.join()
            elif fault != "-":
                (fleet.faults.kill if fault == "k" else fleet.faults.restart)(board)
        for _ in range(2):
            A.shuffle()
            np.testing.assert_array_equal(A @ W, X // 64 @ W)


def test_a_code_without_parity_has_nothing_to_shuffle():
    with dotswarm.connect() as fleet, pytest.raises(dotswarm.InputError, match="parity"):
        fleet.load(X, "replication").shuffle()
