"""`dotswarm boards --check`."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import dotswarm
from dotswarm._core.health import Health
from dotswarm._core.profiles import WIFI
from dotswarm._fleet.checkup import BoardReport, run_checkup
from dotswarm._fleet.pings import Ping
from dotswarm._fleet.remedies import find_problems
from rig.emulator import later


def check(cli, url, *options):
    status, output, _ = cli("boards", "--check", "--json", "--fleet", url, *options)
    return status, json.loads(output)


@pytest.mark.parametrize("link", ["wifi", "espnow", "uart"])
def test_a_healthy_fleet_passes_without_advice(cli, link):
    status, output, _ = cli(
        "boards", "--check", "--fleet", f"emulator://?boards=3&link={link}&key=on"
    )
    assert (status, output.count("passed"), output.count(" 0%")) == (0, 2, 3)
    assert output.endswith("No board has a poor figure.\n")


def test_loss_and_round_trips_are_those_of_the_link_and_are_saved(cli):
    status, found = check(cli, "emulator://?boards=6&loss=0.1&latency=0.03", "-o", "trips.csv")
    trips = pd.read_csv("trips.csv")["round_trip_s"]
    assert (status, len(trips)) == (0, 600)
    assert trips.isna().mean() == pytest.approx(1 - 0.9**2, abs=0.04)
    assert sum(board["loss"] for board in found["boards"]) == pytest.approx(
        trips.isna().sum() / 100
    )
    assert trips.between(0.06, 0.064).sum() == trips.count()
    (lossy,) = found["problems"]
    assert "b0, b1, b2, b3, b4 and b5: Over 5%" in lossy
    with dotswarm.connect("emulator://?boards=1&link=ideal&delay=trips.csv") as fleet:
        assert 0.06 < fleet.load([[1]]).compute([1]).elapsed < 0.064


@pytest.mark.parametrize(
    ("fault", "words"), [("dead", "stopped answering"), ("wrong", "gave wrong")]
)
def test_a_faulty_board_fails_the_check_and_is_named(cli, fault, words):
    status, found = check(cli, f"emulator://?boards=3&{fault}=1")
    (problem,) = found["problems"]
    assert (status, problem[:3], found["trials"][0]["passed"]) == (1, "b1:", False)
    assert words in problem


def test_a_restart_during_the_check_is_blamed_on_the_supply():
    with dotswarm.connect("emulator://?boards=2") as fleet:
        later(fleet, 3, lambda: fleet.faults.restart(1))
        (problem,) = find_problems(run_checkup(fleet)[0], WIFI)
    assert problem.startswith("b1: It restarted")


@pytest.mark.parametrize(
    ("changes", "health", "remedy"),
    [
        ({}, Health(signal=-82), "nearer the access point"),
        ({}, Health(least_system_free=6000), "smaller --ram"),
        ({"capacity": 8000}, Health(), "fewer --roles"),
        ({"chip": "ESP32C3", "kernel": "viper"}, Health(), "slow viper kernel"),
        ({"firmware": "0.0.1"}, Health(), "dotswarm flash"),
    ],
)
def test_each_poor_figure_gets_its_remedy(changes, health, remedy):
    with dotswarm.connect("emulator://?boards=1") as fleet:
        board = replace(fleet.boards[0], **changes)
    report = BoardReport(board, health, [Ping(None, 0, 0.01)], False, 0)
    (problem,) = find_problems([report], WIFI)
    assert remedy in problem


def test_round_trips_of_50_ms_on_wifi_are_blamed_on_the_broker():
    with dotswarm.connect("emulator://?boards=1") as fleet:
        report = BoardReport(fleet.boards[0], Health(), [Ping(None, 0, 0.05)], False, 0)
    assert "set_tcp_nodelay" in find_problems([report], WIFI)[0]


def test_boards_on_the_32_bit_fleet_report_their_signal_and_their_systems_memory(cli, rv32):
    status, found = check(cli, "rv32://?boards=2")
    assert (status, found["problems"]) == (0, [])
    assert [(b["signal_dbm"], b["least_system_free"] > 10_000) for b in found["boards"]] == [
        (-50, True)
    ] * 2
