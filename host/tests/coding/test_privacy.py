"""What the boards of a private Lagrange code hold and are told."""

import secrets
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
import scipy.sparse

import dotswarm
from dotswarm import codes
from dotswarm._coding import field, modular
from dotswarm._fleet.fleet import session_of
from dotswarm._products.layout import dense
from dotswarm_protocol import messages, storing
from rig.emulator import emulator_of

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (60, 30)), RNG.integers(-999, 999, 30)


def supply(monkeypatch, words):
    """Have the system's generator give these 32-bit words, in turn."""
    words = iter(words)
    monkeypatch.setattr(
        secrets,
        "token_bytes",
        lambda count: np.array([next(words) for _ in range(count // 4)], "<u4").tobytes(),
    )


@pytest.mark.parametrize(
    ("prime", "blocks", "private", "stragglers", "shape"),
    [(7, 2, 1, 1, (2, 2)), (7, 2, 1, 1, (3, 1)), (11, 2, 2, 1, (2, 1))],
)
def test_over_every_mask_t_boards_hold_the_same_for_any_matrix_and_one_more_do_not(
    monkeypatch, prime, blocks, private, stragglers, shape
):
    monkeypatch.setattr(modular, "PRIME", prime)
    code, boards = (
        codes.Lagrange(blocks, stragglers, private=private),
        blocks + private + stragglers,
    )
    room = codes.Room(np.full(boards, 4096), 0, 0)
    count = -(-shape[0] // blocks) * shape[1] * private

    def holdings(matrix):
        held = []
        for masks in product(range(prime), repeat=count):
            supply(monkeypatch, masks)
            _, shards = dense.lay_out(matrix.astype(np.int16), code, room, 64, RNG, False)
            held.append(shards)
        return held

    def distribution(held, stolen):
        return Counter(tuple(shards[board] for board in stolen) for shards in held)

    first = holdings(np.zeros(shape))
    for other in map(holdings, [np.ones(shape), RNG.integers(1, prime, shape)]):
        for stolen in combinations(range(boards), private):
            assert distribution(first, stolen) == distribution(other, stolen)
            assert set(distribution(other, stolen).values()) == {1}  # It is uniform, too.
        more = combinations(range(boards), private + 1)
        assert any(distribution(first, stolen) != distribution(other, stolen) for stolen in more)


@pytest.mark.parametrize(("blocks", "private", "stragglers"), [(4, 1, 3), (5, 3, 2), (1, 4, 4)])
def test_in_the_real_field_the_masks_span_what_any_t_boards_hold(blocks, private, stragglers):
    rows = np.array(codes.Lagrange(private=private).generator(blocks, stragglers, RNG))
    for stolen in combinations(rows[:, blocks:], private):
        assert len(modular.eliminate(np.array(stolen)).pivots) == private


def test_the_generator_evaluates_the_polynomial_through_the_blocks_and_masks():
    curve = np.polynomial.Polynomial([5, -3, 2, 7])
    rows = np.array(codes.Lagrange(private=1).generator(3, 2, RNG))
    values = modular.multiply(rows, curve(np.arange(4)).astype(np.int64))
    assert values.tolist() == curve(np.arange(4, 10)).tolist()


def test_a_draw_past_the_field_is_made_again(monkeypatch):
    supply(monkeypatch, [2**31 + 5, 2**31 - 1, 2**32 - 1, 2**31 - 2, 0])
    assert field.draw_masks((3,)).tolist() == [5, 2**31 - 2, 0]


def told(matrix, vectors, **options):
    """Return every message of a load and its products, without the masked rows or their hashes."""
    log = []
    with dotswarm.connect("emulator://?boards=4&link=ideal") as fleet:
        master = session_of(fleet).master
        send = master.send

        def record(board, kind, tail=b"", /, **fields):
            is_masked = kind in (messages.WRITE, storing.OPEN, storing.APPEND, storing.ATTACH)
            shown = len(tail) if is_masked else bytes(tail)
            log.append((board and board.number, kind, shown, fields | {"checksum": 0}))
            send(board, kind, tail, **fields)

        master.send = record
        A = fleet.load(matrix, codes.Lagrange(2, 1), **options)
        for w in vectors:
            result, floats = A.compute(w), w.astype(float)
            slack = 1e-12 * (abs(matrix) @ abs(floats))  # NumPy's own rounding.
            assert (np.abs(result.y - matrix @ floats) <= result.bound + slack).all()
        A.matvec(vectors[-1])
    return log


@pytest.mark.filterwarnings("ignore::dotswarm.RoundingWarning")
@pytest.mark.parametrize("options", [{}, {"bits": 8}, {"bits": 20}, {"quantizer": "uniform"}])
def test_all_else_that_boards_are_told_is_the_same_for_any_matrix_of_one_shape(options):
    shape = 7, 300
    matrices = [
        np.zeros(shape, int),
        RNG.integers(-128, 128, shape),
        RNG.choice([0, 65535], shape) * 1.0,
        RNG.integers(0, 9, shape) + 2**50,
        RNG.normal(size=shape) * 10.0 ** RNG.integers(-3, 3, 300),
        scipy.sparse.random_array(shape, density=0.01, rng=RNG),
    ]
    vectors = [np.ones(300, int), RNG.integers(-(2**33), 2**33, 300), RNG.normal(size=300)]
    first, *others = (told(matrix, vectors, **options) for matrix in matrices)
    assert any(kind == messages.RUN for _, kind, *_ in first)
    assert all(other == first for other in others)


def flash_of(fleet, board):
    contents = emulator_of(fleet).files[board].contents
    return {bytes(data) for name, data in contents.items() if name != "order"}


def test_every_load_and_rebalance_has_new_masks_whatever_the_seed():
    with dotswarm.connect("emulator://?boards=4") as fleet:
        for _ in range(2):
            A = fleet.load(X, codes.Lagrange(2, 1), seed=3)
        A.rebalance()
        np.testing.assert_array_equal(A @ W, X @ W)
        entries = [np.frombuffer(data, "<i2") for data in flash_of(fleet, 0)]
    assert len(entries) == 3
    assert all(np.mean(one == other) < 0.01 for one, other in combinations(entries, 2))


def test_no_shard_ever_reaches_a_second_board_so_none_holds_two_under_the_same_masks():
    with dotswarm.connect("emulator://?boards=4") as fleet:
        A = fleet.load(X, codes.Lagrange(2, 1))

        def settle():
            for _ in range(3):
                fleet.rest(60)
                np.testing.assert_array_equal(A @ W, X @ W)

        fleet.faults.kill(0)
        fleet.faults.join()
        settle()
        assert set(A.board_bytes) == {1, 2, 3, 4}
        fleet.faults.kill(1)
        fleet.faults.restart(0)  # It comes back, to a slot that was not its own.
        settle()
        assert set(A.board_bytes) == {0, 2, 3, 4}
        before = fleet.traffic.shard_bytes_sent
        fleet.faults.restart(2)  # This one only needs its own rows, which are in its flash.
        settle()
        assert fleet.traffic.shard_bytes_sent == before
        for one, other in combinations(range(5), 2):
            assert not flash_of(fleet, one) & flash_of(fleet, other)


def test_a_repair_falls_back_only_on_codes_that_are_as_private():
    with dotswarm.connect("emulator://?boards=8&dead=0,1,2,3") as fleet:
        A = fleet.load(X, codes.Lagrange(blocks=4, stragglers=2, private=2))
        np.testing.assert_array_equal(A @ W, X @ W)
        assert (A.code, A.survives, len(A.board_bytes)) == ("lagrange", 1, 4)
        fleet.faults.kill(4)
        fleet.faults.kill(5)
        before = fleet.traffic.shard_bytes_sent
        with pytest.raises(dotswarm.BoardError, match=r"Too few boards.*private=2.*takes 3 boards"):
            A @ W
        assert fleet.traffic.shard_bytes_sent == before


def test_the_transpose_is_private_too():
    with dotswarm.connect("emulator://?boards=4") as fleet:
        A = fleet.load(np.zeros((60, 30), int), "lagrange")
        assert not (np.ones(60, int) @ A).any()
        assert [np.frombuffer(data, "<i2").std() > 9000 for data in flash_of(fleet, 0)] == [
            True
        ] * 2


def test_work_that_would_show_boards_the_data_is_refused():
    with dotswarm.connect("emulator://?boards=4") as fleet:
        A = fleet.load(X, "lagrange")
        before = fleet.traffic.shard_bytes_sent
        with pytest.raises(dotswarm.InputError, match=r"unmasked sums.*rebalance"):
            A.shuffle()
        with pytest.raises(dotswarm.InputError, match="would hide nothing"):
            dotswarm.Ridge(code="lagrange").fit(X, X @ W, fleet)
        assert fleet.traffic.shard_bytes_sent == before
