import csv
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dotswarm
from dotswarm._experiments.bench import race, sample
from dotswarm._experiments.bench.budget import Scheme
from dotswarm._experiments.bench.entrants import load_all
from rig.emulator import (
    later,
)

OWN_CODES = """
import numpy as np
import dotswarm

class Sum(dotswarm.codes.BlockCode):
    def generator(self, blocks, stragglers, rng):
        return np.vstack([np.eye(blocks), np.vander(range(blocks), stragglers, True).T])

class Broken(Sum):
    def generator(self, blocks, stragglers, rng):
        return blocks / 0

class Needy(Sum):
    def __init__(self, depth): ...

class Short(Sum):
    def generator(self, blocks): ...
"""


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("mine.py").write_text(OWN_CODES)


def figures(cli, *arguments):
    status, output, _ = cli("bench", "--json", "--repeat", 6, *arguments)
    assert status == 0
    return {row["code"]: row for row in json.loads(output)}


def test_codes_get_equal_bytes_unless_their_parameters_are_given(cli):
    codes = "auto", "replication", "mds", "diagonal:stragglers=1", "uncoded"
    found = figures(cli, "--storage", 3, *(word for code in codes for word in ("--code", code)))
    storage = {code: row["storage"] for code, row in found.items()}
    assert [storage[code] for code in codes[:3]] == pytest.approx([3, 3, 3], rel=0.03)
    assert (found[codes[3]]["survives"], storage["uncoded"]) == (1, 1)


def test_each_round_has_the_same_stragglers_for_every_code(cli):
    twins = "--code", "mds:stragglers=2", "--code", "mds:blocks=6"
    first, second = figures(cli, "--straggle", "--fleet", "emulator://?link=ideal", *twins).values()
    assert first["seconds"] == pytest.approx(second["seconds"], rel=0.02)
    assert max(first["seconds"]) > 1.2 * min(first["seconds"])


def test_a_dead_board_is_dead_for_every_code(cli):
    found = figures(cli, "--fleet", "emulator://?dead=2", "--timeout", 1)
    assert [row["failed"] for row in found.values()] == [0, 0, 6]
    assert found["uncoded"]["median_s"] is None


def test_a_board_that_dies_between_draws_does_not_end_the_race():
    rng = np.random.default_rng(0)
    with dotswarm.connect("emulator://?boards=4", timeout=1) as fleet:
        entrants = load_all(fleet, rng.integers(-99, 99, (32, 8)), [Scheme("", "mds")], 2, 0)
        later(fleet, 0.2, lambda: fleet.faults.kill(3))
        race.race(entrants, 4, race.Draws(0, True, []), lambda _: None)
        assert [board.online for board in fleet.boards] == [True, True, True, False]
    assert np.isfinite(entrants[0].record.seconds).tolist() == [True] * 4


def test_what_a_dead_program_left_on_the_boards_does_not_shrink_the_matrix():
    fleets = ([SimpleNamespace(capacity=65536, used=n)] for n in (0, 65000))
    empty, full = (sample.sample_rows(boards, 3, 2) for boards in fleets)
    assert full == empty


def test_ones_own_code_and_matrix_give_a_table_a_csv_and_a_plot(cli):
    np.savetxt("x.csv", np.random.default_rng(0).normal(size=(90, 7)), delimiter=",")
    files = "--matrix", "x.csv", "-o", "out.csv", "--plot", "out.png"
    status, table, _ = cli(
        "bench", "--code", "mine.py:Sum", "--code", "auto", "--repeat", 3, *files
    )
    assert (status, table.splitlines()[1].split()[0]) == (0, "mine.py:Sum")
    own, auto = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert 0.01 < float(own["median_s"]) <= float(own["p99_s"])
    assert int(auto["air_bytes"]) > 90
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_the_sample_matrix_shrinks_to_suit_a_code_that_is_over_its_budget(cli):
    found = figures(cli, "--code", "mds:stragglers=6", "--code", "auto", "--trace", "one.json")
    assert found["mds:stragglers=6"]["storage"] > 4


def test_ctrl_c_keeps_the_rounds_that_are_done(cli, monkeypatch):
    run, calls = race._run, iter(range(99))

    def interrupted(*arguments):
        if next(calls) == 7:
            raise KeyboardInterrupt
        run(*arguments)

    monkeypatch.setattr(race, "_run", interrupted)
    status, output, _ = cli("bench", "--json")
    assert (status, [len(row["seconds"]) for row in json.loads(output)]) == (130, [2, 2, 2])


@pytest.mark.slow
def test_several_fleets_and_ones_own_code_run_in_other_processes(cli):
    fleets = "--fleet", "emulator://?boards=3", "--also", "emulator://?boards=5"
    arguments = "bench", "--json", "--repeat", 3, "--code", "mine.py:Sum", *fleets
    serial, parallel = (json.loads(cli(*arguments, "--jobs", jobs)[1]) for jobs in (1, 2))
    assert [row["boards"] for row in parallel] == [3, 5]
    assert [row["seconds"] for row in parallel] == [row["seconds"] for row in serial]


def test_it_runs_on_real_micropython(cli, micropython):
    found = figures(cli, "--fleet", "micropython://?boards=3", "--straggle", "--repeat", 2)
    assert [(row["failed"], row["air_bytes"] > 0) for row in found.values()] == [(0, True)] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--code", "mine.py:Some"], "mine.py defines Sum, Broken, Needy and Short"),
        (["--code", "mine.py"], "--code mine.py:Sum"),
        (["--code", "absent.py:Sum"], "Cannot read absent.py"),
        (["--code", "mine.py:Broken"], "mine.py, line 11: ZeroDivisionError"),
        (["--code", "mine.py:Sum:depth=2"], "no parameter 'depth'"),
        (["--code", "mine.py:Needy"], "missing a required argument: 'depth'"),
        (["--code", "mine.py:Short"], "must define generator(self, blocks, stragglers, rng)"),
        (["--code", "raptor"], "There is no code 'raptor'"),
        (["--code", "mine.py:Sum", "-o", "mine.py"], "also an input"),
        (["-o", "out.png", "--plot", "./out.png"], "Two outputs name one file"),
        (["--plot", "out.gif"], "End its name in"),
        (["--matrix", "large.npy", "--trace", "one.json"], "must lie in RAM together"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, cause):
    np.save("large.npy", np.arange(200_000).reshape(-1, 100) % 251)
    status, output, error = cli("bench", *arguments)
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert cause in error


@pytest.mark.parametrize("command", ["matvec x.csv w.csv", "fit x.csv", "pagerank x.csv"])
def test_no_command_writes_over_ones_own_code(cli, command):
    assert "also an input" in cli(*command.split(), "--code", "mine.py:Sum", "-o", "mine.py")[2]
