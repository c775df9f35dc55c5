import threading

import numpy as np
import pytest

import dotswarm


def test_boards_describe_themselves(fleet):
    boards = fleet.survey()
    assert [board.number for board in boards] == list(range(len(boards)))
    for board in boards:
        assert board.online
        assert board.firmware == dotswarm.__version__
        assert board.kernel != "portable", "the fast kernel failed its self-test, or did not load"
        assert board.capacity >= 16384
        assert board.speed > 0


@pytest.mark.parametrize("code", ["layered", "uncoded"])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (np.int8, (1, 1)),
        (np.int8, (3, 23)),
        (np.int8, (70, 67)),
        (np.uint8, (40, 100)),
        (np.int16, (33, 45)),
        (np.uint16, (2, 700)),
        (np.int8, (2, 2500)),
    ],
)
def test_extreme_integers_multiply_exactly(fleet, rng, code, dtype, shape):
    limits = np.iinfo(dtype)
    X = rng.choice([limits.min, limits.max, 1], shape).astype(dtype)
    w = rng.choice([-32768, 32767, 3], (shape[1], 3))
    np.testing.assert_array_equal(fleet.load(X, code) @ w, X.astype(np.int64) @ w)


@pytest.mark.parametrize(("rows", "columns", "vectors"), [(20, 30, 70), (4, 1400, 5)])
def test_a_batch_wider_than_one_job_is_exact(fleet, rng, rows, columns, vectors):
    X, w = rng.integers(-128, 128, (rows, columns)), rng.integers(-128, 128, (columns, vectors))
    np.testing.assert_array_equal(fleet.load(X) @ w, X @ w)


def test_a_matrix_that_nearly_fills_the_boards_is_exact(fleet, rng):
    room = min(65536, *(board.capacity for board in fleet.boards)) * len(fleet.boards)
    X, w = rng.integers(-128, 128, (room // 256, 256)), rng.integers(-128, 128, 256)
    X = X[: len(X) * 9 // 10]
    np.testing.assert_array_equal(fleet.load(X, "uncoded") @ w, X @ w)


def test_floats_stay_within_their_bound(fleet, rng):
    X, w = rng.normal(size=(100, 20)) * 10.0 ** rng.integers(-3, 4, 20), rng.normal(size=20)
    result = fleet.load(X).compute(w)
    assert (np.abs(result.y - X @ w) <= result.bound).all()
    assert np.linalg.norm(result.bound) < 0.2 * np.linalg.norm(X @ w)


def test_closing_a_matrix_frees_its_memory_and_spares_the_others(fleet, rng):
    matrices = [rng.integers(-128, 128, (30, 21)) for _ in range(3)]
    first, second, third = (fleet.load(X) for X in matrices)
    second.close()
    del first
    assert sum(board.used for board in fleet.survey()) == third.stored_bytes
    w = rng.integers(-128, 128, 21)
    np.testing.assert_array_equal(third @ w, matrices[2] @ w)


def test_a_matrix_too_large_is_refused_and_the_fleet_goes_on(fleet):
    room = sum(max(board.capacity, board.flash) for board in fleet.boards)
    with pytest.raises(dotswarm.CapacityError, match="Add boards"):
        fleet.load(np.zeros((room // 64 + 1, 64), np.int8))
    assert (fleet.load([[1, 2]]) @ [3, 4]).tolist() == [11]


def test_threads_share_a_fleet(fleet, rng):
    matrices, w = rng.integers(-128, 128, (3, 20, 16)), rng.integers(-128, 128, 16)
    answers = {}

    def work(number):
        A = fleet.load(matrices[number])
        answers[number] = [A @ w for _ in range(3)]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, X in enumerate(matrices):
        np.testing.assert_array_equal(answers[number], [X @ w] * 3)


def test_an_interrupted_product_leaves_the_fleet_usable(fleet, rng):
    X, w = rng.integers(-128, 128, (100, 32)), rng.integers(-128, 128, (32, 8))
    A = fleet.load(X)

    def interrupt(arrival):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        A.compute(-w, on_rows=interrupt)
    np.testing.assert_array_equal(A @ w, X @ w)
