"""Each mistake gets a dotswarm.Error that names the cause and the remedy."""

import socket

import numpy as np
import pytest
import scipy.sparse

import dotswarm
from dotswarm._core.master import Master
from dotswarm_protocol import frames


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?boards=4&flash=0") as fleet:
        yield fleet


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 2], [3, np.nan]], {}, r"NaN at index \[1, 1\]\. Remove or fill"),
        ([[np.inf]], {}, "inf at index"),
        ([[1e200]], {}, "Rescale"),
        ([1, 2, 3], {}, r"two dimensions.*reshape"),
        (np.empty((0, 3)), {}, "empty"),
        ([[1, 2], [3]], {}, "not rectangular"),
        ([[1j]], {}, "complex"),
        ([["1"]], {}, "real numbers"),
        ([[None]], {}, "real numbers"),
        (np.ma.masked_equal([[1, 2]], 2), {}, "masked"),
        ([[1]], {"bits": 33}, "from 2 to 32"),
        ([[1]], {"code": "raptor"}, "The codes are auto, layered"),
        ([[1]], {"redundancy": 0.5}, "from 1 to 16"),
        ([[1]], {"redundancy": float("nan")}, "from 1 to 16"),
        ([[1]], {"code": "uncoded", "redundancy": 2}, "Leave the redundancy out"),
    ],
)
def test_a_bad_load(fleet, X, options, message):
    with pytest.raises(dotswarm.InputError, match=message):
        fleet.load(X, **options)


@pytest.mark.parametrize(
    ("w", "message"),
    [
        (np.ones(4), r"3 columns.*shape is \(4,\)\. Give it the shape \(3,\)"),
        (np.ones((2, 3)), "Transpose"),
        (5, r"shape is \(\)"),
        ([1, np.nan, 2], r"vector has NaN at index \[1\]"),
    ],
)
def test_a_bad_vector(fleet, w, message):
    with pytest.raises(dotswarm.InputError, match=message):
        fleet.load(np.ones((2, 3))) @ w


def test_a_matrix_too_large_gets_both_sizes(fleet):
    X = np.random.default_rng(0).integers(-128, 128, (3200, 64))
    message = "needs 410 kB with redundancy 1.5; the 4 boards online have 262 kB free. Add boards"
    with pytest.raises(dotswarm.CapacityError, match=message):
        fleet.load(X)
    held = fleet.load(X, redundancy=1.1)
    with pytest.raises(dotswarm.CapacityError, match="close other matrices"):
        fleet.load(X, "uncoded")
    held.close()
    assert fleet.load(X, "uncoded").stored_bytes == X.size


def test_two_boards_are_told_what_surviving_one_of_them_takes():
    X = np.random.default_rng(0).integers(-128, 128, (640, 100))
    message = "needs 192 kB with redundancy 2;"
    with (
        dotswarm.connect("emulator://?boards=2&flash=0") as fleet,
        pytest.raises(dotswarm.CapacityError, match=message),
    ):
        fleet.load(X)


def test_a_block_code_names_the_board_that_is_too_small():
    with (
        dotswarm.connect("emulator://?boards=3&ram=65536,300,65536&flash=0") as fleet,
        pytest.raises(dotswarm.CapacityError, match=r"board 1 \(b1\).*layered"),
    ):
        fleet.load(np.arange(2400).reshape(100, 24) % 99, "diagonal")


def test_the_default_code_never_quietly_drops_its_redundancy():
    X = np.random.default_rng(0).integers(-128, 128, (100, 300))
    with dotswarm.connect("emulator://?boards=2&ram=65536,256&flash=0") as fleet:
        with pytest.raises(dotswarm.CapacityError, match="set a lower redundancy"):
            fleet.load(X)
        assert fleet.load(X, redundancy=1).stored_bytes >= X.size


def test_a_huge_sparse_matrix_is_refused_before_it_is_made_dense(fleet):
    with pytest.raises(dotswarm.CapacityError, match=r"at least 4\.0 MB"):
        fleet.load(scipy.sparse.coo_array((10**6, 10**6)))


def test_the_49th_matrix_is_refused(fleet):
    held = [fleet.load(np.eye(4)) for _ in range(48)]
    with pytest.raises(dotswarm.CapacityError, match="holds 48 matrices at most"):
        fleet.load(np.eye(4))
    assert (held[0] @ np.ones(4)).tolist() == [1] * 4


def test_closed_things_say_so(fleet):
    first, second = fleet.load([[1]]), fleet.load([[1]])
    first.close()
    with pytest.raises(dotswarm.Error, match="matrix is closed"):
        first @ [1]
    with pytest.raises(dotswarm.Error, match="callback"):
        second.compute([1], on_rows=lambda arrival: second @ [1])
    fleet.close()
    with pytest.raises(dotswarm.Error, match="fleet is closed"):
        second @ [1]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("localhost:1883", "not a fleet's URL"),
        (None, "not a fleet's URL"),
        ("emulator://boards=8", "after a question mark"),
        ("emulator://?bords=8", "no option 'bords'. Its options are boards"),
        ("emulator://?boards=0", "from 1 to 4,096"),
        ("emulator://?boards=", "one number"),
        ("emulator://?dead=8", "from 0 to 7"),
        ("emulator://?dead=1&dead=2", "twice"),
        ("emulator://?speeds=nan", "speeds takes numbers"),
        ("emulator://?boards=1&speeds=1,1", "2 values of speeds for 1 board"),
        ("emulator://?link=pigeon", "one of wifi, ideal"),
        ("mqtt:///lab", "needs a broker's address"),
        ("mqtt://127.0.0.1:port/lab", "a port from 1"),
        ("mqtt://user:12/secret@127.0.0.1/a", "In a password, write"),
        ("mqtt://127.0.0.1/a/+", "fleet's name"),
    ],
)
def test_a_bad_url(url, message):
    with pytest.raises(dotswarm.InputError, match=message):
        dotswarm.connect(url)


def test_no_broker():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"mqtt://127.0.0.1:{unused.getsockname()[1]}/lab"
        with pytest.raises(dotswarm.LinkError, match=r"Cannot reach a broker.*Start one"):
            dotswarm.connect(url)
        unused.listen()
        with pytest.raises(dotswarm.LinkError, match="did not answer as an MQTT broker"):
            dotswarm.connect(url, timeout=0.2)


def test_no_boards(broker):
    with pytest.raises(dotswarm.BoardError, match=r"No board answered.*have power") as caught:
        dotswarm.connect(broker.account.url, timeout=1)
    assert broker.account.password not in str(caught.value)


def test_a_wrong_password(broker):
    with pytest.raises(dotswarm.LinkError, match=r"refused the connection.*password") as caught:
        dotswarm.connect(broker.account.url.replace(broker.account.password, "hunter2"))
    assert "hunter2" not in str(caught.value)


def test_boards_of_another_protocol_version_are_named(monkeypatch):
    receive = Master.receive

    def receive_as_version_2(self, frame, now):
        frame = memoryview(bytearray(b"\2" + frame[1:]))
        frames.seal(frame, len(frame) - frames.CHECKSUM_BYTES)
        receive(self, bytes(frame), now)

    monkeypatch.setattr(Master, "receive", receive_as_version_2)
    with pytest.raises(dotswarm.BoardError, match="speaks protocol 2, and this host protocol 1"):
        dotswarm.connect()


@pytest.mark.parametrize(
    ("category", "work"),
    [
        (dotswarm.WrongAnswerWarning, lambda fleet, X: fleet.load(X) @ X),
        (dotswarm.WrongAnswerWarning, lambda fleet, X: fleet.matmul(X, X)),
        (dotswarm.UnfinishedWarning, lambda fleet, X: dotswarm.pagerank(X, fleet, max_iter=1)),
    ],
)
def test_a_warning_names_the_line_of_the_caller(category, work):
    X = np.random.default_rng(0).integers(1, 100, (40, 40))
    url = "emulator://?boards=4&wrong=0&link=ideal"
    with dotswarm.connect(url) as fleet, pytest.warns() as caught:
        work(fleet, X)
    assert category in [warning.category for warning in caught]
    assert {warning.filename for warning in caught} == {__file__}
