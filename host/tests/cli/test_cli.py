import json
from pathlib import Path

import numpy as np
import pytest

X = np.arange(1, 13).reshape(4, 3)
W = np.array([1, -2, 5])


@pytest.fixture
def files(cli):
    np.savetxt("X.csv", X, "%d", ",", header="a,b,c", comments="")
    np.save("w.npy", W)


def test_the_demo_shows_coding_beat_a_slow_and_a_dead_board(cli):
    status, output, _ = cli("demo")
    assert status == 0
    assert "b5    0 rows" in output
    assert output.count("equal to NumPy's answer") == 2
    runs = json.loads(cli("demo", "--json")[1])
    assert runs["uncoded"]["elapsed"] is None
    assert runs["coded"]["elapsed"] < runs["uncoded, none dead"]["elapsed"]


@pytest.mark.parametrize("boards", [1, 2, 3, 20])
def test_the_demo_fits_other_fleets(cli, boards):
    status, output, _ = cli("demo", "--fleet", f"emulator://?boards={boards}&ram=20000")
    assert (status, output.count("equal to NumPy's answer")) == (0, 2)


def test_matvec_keeps_results_and_notes_apart(cli, files):
    status, output, notes = cli("matvec", "X.csv", "w.npy")
    assert (status, output) == (0, "12\n24\n36\n48\n")
    assert "skipped line 1 ('a,b,c')" in notes
    assert "8 emulated boards" in notes


def test_matvec_writes_each_format(cli, files):
    np.savetxt("batch.txt", np.c_[W, 0.1 * W])
    for name in ("y.npy", "y.csv", "y.json"):
        assert cli("matvec", "X.csv", "batch.txt", "-o", name)[:2] == (0, "")
    result = json.loads(Path("y.json").read_text())
    assert np.load("y.npy").tolist() == np.loadtxt("y.csv", delimiter=",").tolist() == result["y"]
    assert (np.abs(result["y"] - X @ np.c_[W, 0.1 * W]) <= result["bound"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "w.npy"], "Cannot read absent.csv"),
        (["w.npy", "w.npy"], "two dimensions"),
        (["X.csv", "X.csv"], "has 3 columns"),
        (["X.csv", "w.npy", "-o", "X.csv"], "also an input"),
        (["X.csv", "w.npy", "-o", "absent/y.csv"], "a folder that exists"),
        (["X.csv", "w.npy", "--fleet", "emulator://?boards=2&dead=0,1"], "Too few boards"),
    ],
)
def test_a_mistake_gets_a_sentence_and_no_output(cli, files, arguments, message):
    status, output, notes = cli("matvec", *arguments)
    assert (status, output) == (1, "")
    assert message in notes.splitlines()[-1]


def test_boards_lists_the_fleet_that_the_environment_names(cli, monkeypatch):
    monkeypatch.setenv("DOTSWARM_FLEET", "emulator://?boards=2&ram=4096")
    assert [line.split()[1] for line in cli("boards")[1].splitlines()] == ["name", "b0", "b1"]
    assert [board["capacity"] for board in json.loads(cli("boards", "--json")[1])] == [4096] * 2


def test_weights_with_the_columns_names_are_matched_by_name(cli, tmp_path):
    (tmp_path / "x.csv").write_text("area,rooms,price\n100,3,7\n50,1,2\n")
    (tmp_path / "w.csv").write_text("price,area,rooms\n1000,1,0\n")
    assert cli("matvec", tmp_path / "x.csv", tmp_path / "w.csv")[1].split() == ["7100", "2050"]
