"""How jobs use the air, seen from the frames that pass the host."""

from collections import Counter

import numpy as np
import pytest

import dotswarm
from dotswarm_protocol import frames, messages
from rig.emulator import (
    Tape,
    emulator_of,
)

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (480, 32)), RNG.integers(-128, 128, 32)


def product(options, w=W, code="auto"):
    """Return the time, the host's frames of each kind, the rows that came, and their bytes."""
    with dotswarm.connect(f"emulator://?{options}") as fleet, fleet.load(X, code) as A:
        tape, rows, before = Tape(), [], fleet.traffic.bytes_received
        backend = emulator_of(fleet)
        backend.master.add_listener(tape)
        result = A.compute(w, on_rows=lambda arrival: rows.append(arrival.rows))
        np.testing.assert_array_equal(result.y, X @ w)
        kinds = Counter(frames.parse(memoryview(frame))[0] for frame in tape.down)
        return result.elapsed, kinds, sum(rows), fleet.traffic.bytes_received - before


def test_on_wifi_a_short_job_takes_one_frame_from_the_host_even_with_a_board_dead():
    _, kinds, *_ = product("dead=3")
    assert kinds[messages.RUN] == 1
    assert not kinds[messages.VECTOR]
    assert not kinds[messages.STOP]


def test_long_vectors_are_sent_once_for_all_boards():
    _, kinds, *_ = product("link=espnow", np.tile(W, (8, 1)).T)
    assert kinds[messages.VECTOR] == 1
    assert kinds[messages.RUN] >= 8


def test_small_results_take_fewer_bytes():
    small, large = (product("link=uart", w, "uncoded")[3] for w in (np.sign(W), 255 * W))
    assert small < 0.65 * large


def test_on_a_slow_shared_link_no_spare_row_is_sent_while_all_boards_answer():
    assert product("link=espnow")[2] == len(X)


@pytest.mark.parametrize("fault", ["dead=3", "speeds=1,1,0.0001"])
def test_there_spare_rows_stand_in_for_a_board_soon_after_the_link_falls_idle(fault):
    assert product(f"link=espnow&{fault}")[0] < product("link=espnow")[0] + 0.15


@pytest.mark.parametrize(("round_trip", "frame_rows"), [(0.01, 60), (0.0005, 90)])
def test_on_a_quick_link_plain_and_parity_rows_share_a_frame(round_trip, frame_rows):
    with dotswarm.connect("emulator://?dead=1,6") as fleet:
        A, rows = fleet.load(X), []
        backend = emulator_of(fleet)
        backend.master.best_round_trip = round_trip
        result = A.compute(W, on_rows=lambda arrival: rows.append(arrival.rows))
    np.testing.assert_array_equal(result.y, X @ W)
    assert max(rows) == frame_rows
