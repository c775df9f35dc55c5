"""Relays that combine results, and boards that choose their own coefficients, on the emulator."""

import struct
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse

import dotswarm
from dotswarm._core.requests import Requests
from dotswarm_protocol import choosing, combining, frames, messages, mixing
from rig.emulator import node, repeat_frames_late
from rig.losses import filter_frames, lose_results_of

RNG = np.random.default_rng(0)
X, W = RNG.choice([-128, 127], (128, 40)), RNG.integers(-9999, 9999, 40)
RELAYED = "emulator://?boards=4&far=1,2,3&link=espnow&roles=all,combiner"


@pytest.mark.parametrize("key", ["on", "off"])
@pytest.mark.parametrize("matrix", [X, X[:5], X * 250, scipy.sparse.csr_array(X * (X[::-1] > 0))])
def test_a_lost_result_is_recovered_without_asking_again(matrix, key):
    with dotswarm.connect(f"{RELAYED}&key={key}&latency=0.002") as fleet:
        A = fleet.load(matrix, "uncoded", repair=False)
        before = fleet.traffic.frames_sent
        A @ W
        usual = fleet.traffic.frames_sent - before
        fleet.rest(0.1)
        lose_results_of(fleet, "b1")
        before = fleet.traffic.frames_sent
        np.testing.assert_array_equal(A @ W, matrix @ W)
        assert fleet.traffic.frames_sent - before <= usual + 1  # It may have to stop the job.
        assert fleet.traffic.frames_recovered
        assert not fleet.traffic.bad_frames


def test_a_result_is_recovered_even_after_later_frames_of_its_board():
    small, two, seen = X[:6], np.stack([W, -W], axis=1), []

    def lose_the_first(frame):
        if frame[frames.KIND_AT] == messages.RESULT and frames.source_of(frame) == address:
            seen.append(frame)
        return None if seen == [frame] else frame

    with dotswarm.connect("emulator://?boards=2&far=1&link=espnow&roles=all,combiner&key=on") as f:
        A, address = f.load(small, "layered"), node(f, 1).address
        filter_frames(f, lose_the_first)
        np.testing.assert_array_equal(A @ two, small @ two)
        f.rest(0.3)
        assert len(seen) > 1
        assert (f.traffic.frames_recovered, f.traffic.bad_frames) == (1, 0)


def test_a_relay_that_holds_no_rows_and_was_never_claimed_still_combines():
    with dotswarm.connect(f"{RELAYED}&key=on") as fleet:
        relay = node(fleet, 0)
        del relay.roles[2:]
        assert fleet.survey()[0].roles == ("relay", "combiner")
        A = fleet.load(X, "uncoded", repair=False)
        lose_results_of(fleet, "b2")
        np.testing.assert_array_equal(A @ W, X @ W)
        assert set(A.board_bytes) == {1, 2, 3}


def test_a_sum_does_not_wait_for_a_dead_board():
    with dotswarm.connect(f"{RELAYED}&dead=3") as fleet:
        A = fleet.load(X, "replication", repair=False)
        lose_results_of(fleet, "b1", "b0")
        assert A.compute(W, deadline=1).exact.any()
        assert fleet.traffic.frames_recovered


def test_products_stay_exact_through_losses_late_copies_and_a_restart_of_the_relay():
    with dotswarm.connect(f"{RELAYED}&key=on&loss=0.1&jumble=0.05") as fleet:
        A = fleet.load(X)
        for turn, w in enumerate(RNG.integers(-9999, 9999, (30, 40, 3))):
            if turn == 15:
                fleet.faults.restart(0)
            np.testing.assert_array_equal(A @ w, X @ w)
        assert fleet.traffic.frames_recovered
        assert all(board.trusted for board in fleet.boards)


def test_a_restarted_relay_serves_its_far_boards_even_if_the_host_never_hears_of_the_restart():
    with dotswarm.connect("emulator://?boards=4&far=1,2,3&link=espnow", timeout=2) as fleet:
        A = fleet.load(X, "mds:stragglers=1", repair=False)
        relay = node(fleet, 0).address
        filter_frames(fleet, lambda frame: None if frames.source_of(frame) == relay else frame)
        fleet.faults.restart(0)
        np.testing.assert_array_equal(A @ W, X @ W)


def test_results_too_long_for_a_sum_are_passed_on_without_one():
    tall, w = np.tile(X * 255, (12, 1))[:, :2], np.array([[16000], [-16000]])
    with dotswarm.connect("emulator://?boards=2&far=1&link=espnow&roles=all,combiner") as fleet:
        lengths = []
        filter_frames(fleet, lambda frame: lengths.append(len(frame)) or frame)
        np.testing.assert_array_equal(fleet.load(tall, "uncoded") @ w, tall @ w)
        assert max(lengths) > 1400


@pytest.mark.parametrize("at", [1, 2, 20, 45, -1])
def test_a_relay_whose_sums_are_wrong_changes_no_answer_and_gets_no_board_blamed(at):
    lost = []

    def spoil(frame):
        if frame[frames.KIND_AT] == combining.COMBINATION:
            frame = bytearray(frame)
            memoryview(frame)[frames.HEADER_BYTES : -frames.CHECKSUM_BYTES][at] ^= 1
            frames.seal(memoryview(frame), len(frame) - frames.CHECKSUM_BYTES)
        elif frames.source_of(frame) == node(fleet, 2).address and not lost:
            return lost.append(frame)
        return bytes(frame)

    with dotswarm.connect(f"{RELAYED}&latency=0.002") as fleet:
        A = fleet.load(X, "uncoded")
        filter_frames(fleet, spoil)
        np.testing.assert_array_equal(A @ W, X @ W)
        assert lost
        assert not fleet.traffic.frames_recovered
        assert all(board.trusted for board in fleet.boards)


def test_a_frame_in_a_signed_sum_still_needs_its_own_signature():
    with dotswarm.connect(f"{RELAYED}&key=on") as fleet:
        A, relay = fleet.load(X, "uncoded"), node(fleet, 0)
        add = relay.role("relay").on_repeat

        def add_altered(size, far_boards):
            """Alter b1's result as a relay with bad memory might: before its new checksum."""
            if frames.source_of(relay.buffer) == node(fleet, 1).address:
                relay.buffer[messages.RESULT_VALUES_AT] ^= 1
                frames.seal(relay.buffer, size - frames.CHECKSUM_BYTES)
            add(size, far_boards)

        relay.role("relay").on_repeat = add_altered
        lose_results_of(fleet, "b1")
        assert not A.compute(W, deadline=0.3).exact.all()
        assert fleet.traffic.bad_frames
        assert not fleet.traffic.frames_recovered


def test_only_a_relay_combines_and_only_if_asked_to():
    with dotswarm.connect(RELAYED) as fleet:
        assert ["combiner" in board.roles for board in fleet.boards] == [True, False, False, False]
    with dotswarm.connect(RELAYED.removesuffix(",combiner")) as fleet:
        assert not {"combiner", "chooser"} & set(fleet.boards[0].roles)
    with pytest.raises(dotswarm.InputError, match="far="):
        dotswarm.connect("emulator://?roles=combiner")


def table_weights(fleet, board):
    """Read the weights of a shuffle table from a virtual board's own memory."""
    memory = node(fleet, board).memory
    (table,) = [shard for shard in memory.shards.values() if not shard.wide_rows]
    data = memory.arena[table.at :][: table.size // mixing.ENTRY_BYTES * mixing.ENTRY_BYTES]
    return [weight for *_, weight in struct.iter_unpack(mixing.ENTRY, data)]


def test_a_board_draws_its_own_coefficients_and_others_after_a_restart():
    tall, drawn = np.tile(X, (8, 1))[:, :8], []
    for roles in ("mixer", "chooser"):
        with dotswarm.connect(f"emulator://?boards=2&link=ideal&roles={roles}") as fleet:
            A = fleet.load(tall, "layered")
            for _ in range(2):
                A.shuffle(1)
                drawn.append(table_weights(fleet, 1))
                fleet.faults.restart(1)
                fleet.rest(1)
                np.testing.assert_array_equal(A @ W[:8], tall @ W[:8])
            A.shuffle()
            A.repair = False
            fleet.faults.kill(0)
            np.testing.assert_array_equal(A @ W[:8], tall @ W[:8])
    hosts, hosts_again, own, own_again = drawn
    assert len(own) > choosing.MAX_WEIGHTS
    assert set(own) == {-1, 1}
    assert hosts == hosts_again != own != own_again


def test_with_the_boards_coefficients_any_two_may_die_after_losses_and_late_requests():
    with dotswarm.connect("emulator://?link=espnow&loss=0.05&roles=all,chooser") as fleet:
        A = fleet.load(np.tile(X, 2), "layered", repair=False)
        repeat_frames_late(fleet, 0.5)
        for _ in range(3):
            A.shuffle()
        for pair in combinations(range(8), 2):
            fleet.straggle(pair, speed=0)
            np.testing.assert_array_equal(A @ np.tile(W, 2), 2 * X @ W)


def misreport(monkeypatch, change):
    """Have board 1's answers to CHOOSE reach the host changed."""
    receive = Requests.receive

    def changed(self, message, now):
        if message.fields[1:2] == (choosing.CHOOSE,) and message.sender.number == 1:
            weights = change(np.frombuffer(message.tail, np.int8))
            message = replace(message, tail=memoryview(weights.tobytes()))
        receive(self, message, now)

    monkeypatch.setattr(Requests, "receive", changed)


def test_a_board_that_uses_other_coefficients_than_it_told_is_caught(monkeypatch):
    with dotswarm.connect("emulator://?boards=4&link=ideal&roles=chooser") as fleet:
        A = fleet.load(X, "layered")
        misreport(monkeypatch, np.negative)
        A.shuffle()
        fleet.faults.kill(0)
        with pytest.warns(dotswarm.WrongAnswerWarning, match="b1"):
            np.testing.assert_array_equal(A @ W, X @ W)


@pytest.mark.parametrize("change", [lambda weights: 2 * weights, lambda weights: weights[1:]])
def test_a_board_whose_coefficients_are_unusable_sits_the_shuffle_out(monkeypatch, change):
    with dotswarm.connect("emulator://?boards=4&link=ideal&roles=chooser") as fleet:
        A = fleet.load(X, "layered", repair=False)
        misreport(monkeypatch, change)
        A.shuffle()
        fleet.rest(0.1)
        assert [s.shuffle_id for s in node(fleet, 1).memory.shards.values()] == [0]
        fleet.faults.kill(0)
        np.testing.assert_array_equal(A @ W, X @ W)


def test_boards_that_choose_and_boards_that_do_not_share_a_matrix():
    with dotswarm.connect("emulator://?boards=4&link=ideal&roles=chooser") as fleet:
        for board in (1, 2):
            node(fleet, board).roles.remove(node(fleet, board).role("chooser"))
        A = fleet.load(X, "layered", repair=False)
        assert ["chooser" in board.roles for board in fleet.survey()] == [True, False, False, True]
        A.shuffle()
        fleet.faults.kill(0)
        np.testing.assert_array_equal(A @ W, X @ W)
