"""`read_health` gives what each board's drivers say, and None for what they do not."""

import pytest

import dotswarm
from dotswarm._core.health import Health, read_health
from dotswarm._fleet.fleet import session_of


def healths(fleet):
    return list(read_health(session_of(fleet)).values())


@pytest.mark.parametrize(("link", "signal"), [("wifi", -50), ("espnow", -50), ("uart", None)])
def test_a_chip_reports_its_radios_signal_and_its_systems_memory(rv32, link, signal):
    with dotswarm.connect(f"rv32://?boards=1&link={link}") as fleet:
        (free,) = session_of(fleet).backend.least_system_free()
        assert healths(fleet) == [Health(signal, free, pytest.approx(1, abs=1), "by hand")]


@pytest.mark.parametrize("link", ["mqtt", "espnow"])
def test_a_process_reports_its_stand_ins_signal(micropython, link):
    with dotswarm.connect(f"micropython://?boards=1&link={link}", timeout=30) as fleet:
        assert healths(fleet)[0].signal == -50


def test_an_emulated_board_gives_its_uptime_and_a_dead_one_nothing():
    with dotswarm.connect("emulator://?boards=2&key=on") as fleet:
        fleet.faults.kill(1)
        fleet.rest(90)
        assert healths(fleet) == [Health(uptime=90, reset_cause="by hand"), Health()]
        assert [board.online for board in fleet.boards] == [True, False]
