"""The rivals that use no arithmetic code, and the tools for comparing codes."""

from collections import Counter

import numpy as np
import pytest

import dotswarm
from rig.emulator import Tape, emulator_of

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (800, 32)), RNG.integers(-128, 128, 32)


def test_balanced_shares_follow_the_speeds_of_a_pilot_product():
    speeds = np.array([1, 0.7, 0.4, 0.1])
    with dotswarm.connect("emulator://?boards=4&link=ideal&speeds=1,0.7,0.4,0.1") as fleet:
        A = fleet.load(X, "balanced")
        np.testing.assert_array_equal(A @ W, X @ W)
        assert sum(board.used for board in fleet.survey()) == X.size
    np.testing.assert_allclose(list(A.board_bytes.values()), X.size * speeds / 2.2, rtol=0.02)


@pytest.mark.parametrize(("link", "is_mirrored"), [("wifi", True), ("ideal", False)])
def test_replication_mirrors_where_the_link_is_slower_than_the_arithmetic(link, is_mirrored):
    with dotswarm.connect(f"emulator://?boards=4&link={link}&dead=0,2", timeout=1) as fleet:
        A = fleet.load(X, "replication", repair=False)
        result = A.compute(W, deadline=0.5)
    assert (A.code, result.exact.all()) == ("replication", is_mirrored)


@pytest.mark.parametrize(("boards", "copies"), [(2, 2), (5, 2), (8, 3), (3, 3)])
def test_mirrors_survive_all_but_one_copy_on_any_number_of_boards(boards, copies):
    code = dotswarm.codes.Replication(copies, mirrored=True)
    room = dotswarm.codes.Room(np.full(boards, 10**6), 1, 1)
    (group,) = code.groups(120, room, RNG)
    assert {len(set(holders)) for holders in group.boards.tolist()} == {copies}
    assert set(Counter(group.boards.flat).values()) == {120 * copies // boards}


def test_the_seed_chooses_a_random_codes_draw_and_is_0_by_default():
    def uploaded(**options):
        with dotswarm.connect("emulator://?flash=0") as fleet:
            emulator_of(fleet).master.add_listener(tape := Tape())
            np.testing.assert_array_equal(fleet.load(X, "cross", **options) @ W, X @ W)
            return tape.down

    assert uploaded() == uploaded(seed=0) != uploaded(seed=3) == uploaded(seed=3)


def test_a_products_air_bytes_are_its_frames_with_the_links_headers():
    with dotswarm.connect("emulator://?boards=1") as fleet:
        A = fleet.load(X)
        fleet.rest(1)
        emulator_of(fleet).master.add_listener(tape := Tape())
        result = A.compute(W)
    assert result.air_bytes == sum(len(frame) + 60 for frame in tape.down + tape.up) > len(X)


def test_a_rest_lets_late_frames_arrive():
    with dotswarm.connect("emulator://?boards=4&speeds=0.1") as fleet:
        fleet.load(X).compute(W)
        before, began = fleet.traffic.frames_received, emulator_of(fleet).now()
        fleet.rest(0.2)
        assert emulator_of(fleet).now() == pytest.approx(began + 0.2)
        assert fleet.traffic.frames_received > before
        with pytest.raises(dotswarm.InputError, match="seconds must be a number from 0"):
            fleet.rest(-1)
