"""How `code="auto"` spreads a matrix where each board needs its own copy of a frame."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import dotswarm
from dotswarm._core.link_probe import measured_link
from dotswarm._core.profiles import WIFI
from dotswarm._fleet.fleet import session_of
from rig.emulator import emulator_of

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (40, 2048)), RNG.integers(-128, 128, (2048, 3))


def connect(options="", **more):
    return dotswarm.connect(f"emulator://?ram=1000000&flash=0&{options}", **more)


def test_a_wide_matrix_goes_to_teams_that_each_get_a_part_of_the_vector():
    with connect() as fleet:
        sent = {}
        for code in ("auto", "layered"):
            A, before = fleet.load(X, code), fleet.traffic.bytes_sent
            np.testing.assert_array_equal(A @ W[:, 0], X @ W[:, 0])
            sent[code] = fleet.traffic.bytes_sent - before
    assert sent["auto"] < 0.55 * sent["layered"]


def test_a_tiled_matrix_needs_no_repair_whichever_two_of_eight_boards_are_silent():
    with connect() as fleet:
        A = fleet.load(X, repair=False)
        for pair in combinations(range(8), 2):
            fleet.straggle(pair, speed=0)
            result = A.compute(W)
            np.testing.assert_array_equal(result.y, X @ W)
            assert result.elapsed < 0.25


@pytest.mark.parametrize(("boards", "survives"), [(3, 1), (5, 1), (8, 2), (13, 2), (40, 2)])
@pytest.mark.parametrize("shape", [(3, 3000), (67, 1001), (650, 128)])
@pytest.mark.parametrize("top", [128, 30000])
def test_every_tiling_is_exact_and_keeps_the_promised_tolerance(boards, survives, shape, top):
    matrix, vectors = RNG.integers(-top, top, shape), RNG.integers(-top, top, (shape[1], 2))
    with connect(f"boards={boards}") as fleet:
        A = fleet.load(matrix)
        assert A.survives >= survives
        np.testing.assert_array_equal(A @ vectors, matrix @ vectors)


def test_a_small_matrix_leaves_most_of_a_large_fleet_alone_and_the_next_takes_other_boards():
    with connect("boards=32") as fleet:
        A, B = fleet.load(X[:, :64]), fleet.load(X[:, 64:128])
        assert len(A.board_bytes) <= 8
        assert not A.board_bytes.keys() & B.board_bytes.keys()
        frames, _ = emulator_of(fleet).air_use()
        np.testing.assert_array_equal(A @ W[:64, 0], X[:, :64] @ W[:64, 0])
        assert emulator_of(fleet).air_use()[0] - frames <= 3 * len(A.board_bytes)


@pytest.mark.parametrize("link", ["ideal", "uart", "espnow"])
def test_where_copies_cost_nothing_every_board_gets_rows(link):
    with connect(f"boards=16&link={link}") as fleet:
        assert len(fleet.load(X[:, :16]).board_bytes) == 16


def test_a_tiling_spends_no_memory_that_is_scarce_or_that_the_user_has_not_allowed():
    with dotswarm.connect("emulator://?ram=45000&flash=0") as fleet:
        matrices = [fleet.load(X), fleet.load(X)]
        assert [A.stored_bytes for A in matrices] == [2 * X.size] * 2
    with connect("boards=32") as fleet:
        A = fleet.load(X, redundancy=1.5)
        assert (A.stored_bytes, A.survives >= 2) == (2 * X.size, True)
        assert len(A.board_bytes) < 32


def test_a_tiled_matrix_refines_shuffles_and_outlives_a_whole_team():
    with connect(timeout=1) as fleet:
        A = fleet.load(X)
        np.testing.assert_array_equal(list(A.refine(W))[-1].y, X @ W)
        A.shuffle()
        np.testing.assert_array_equal(A @ W, X @ W)
        for board in range(4):
            fleet.faults.kill(board)
        np.testing.assert_array_equal(A @ W, X @ W)
        assert (min(A.board_bytes), A.survives > 0) == (4, True)


def test_an_idle_board_takes_over_from_a_dead_one_and_nothing_else_is_uploaded():
    with connect("boards=12", timeout=1) as fleet:
        A = fleet.load(X)
        before, uploaded = A.board_bytes, fleet.traffic.shard_bytes_sent
        fleet.faults.kill(0)
        for _ in range(4):
            np.testing.assert_array_equal(A @ W, X @ W)
            fleet.rest(1)
        assert (0 in A.board_bytes, len(A.board_bytes)) == (False, len(before))
        assert before[0] <= fleet.traffic.shard_bytes_sent - uploaded < 1.3 * before[0]


@pytest.mark.parametrize("error", [1 / 4, 1, 8])
def test_the_link_is_measured_whatever_the_host_assumed_of_it(error):
    with connect("loss=0.02") as fleet:
        fleet.load(X[:, :8])
        fleet.rest(0.2)
        session = session_of(fleet)
        session.master.link = replace(
            WIFI, frame_time=error * WIFI.frame_time, byte_time=error * WIFI.byte_time
        )
        with session.turn():
            assert measured_link(session, session.master.roster.boards, 10**6) == WIFI


def test_a_link_with_a_bandwidth_and_no_delay_can_be_measured():
    tall = RNG.integers(-128, 128, (300, 500))
    with connect("boards=12&link=ideal&bandwidth=2e6") as fleet:
        np.testing.assert_array_equal(fleet.load(tall) @ W[:500], tall @ W[:500])
        assert session_of(fleet).master.measured_link.round_trip == 0
