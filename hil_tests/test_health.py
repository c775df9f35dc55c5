"""Boards report their signal, their system's memory, their uptime and their log."""

from dotswarm._core.health import read_health
from dotswarm._core.logs import read_logs
from dotswarm._fleet.fleet import session_of


def test_each_board_gives_a_plausible_signal_and_memory_without_an_error(fleet):
    refusals = [board.refusals for board in fleet.survey()]
    healths = read_health(session_of(fleet))
    assert len(healths) == len(fleet.boards)
    for health in healths.values():
        assert health.signal is None or -100 < health.signal < 0
        assert health.least_system_free is None or health.least_system_free > 8000
    assert [board.refusals for board in fleet.survey()] == refusals


def test_each_board_has_logged_why_it_last_started(fleet):
    healths, logs = read_health(session_of(fleet)), read_logs(session_of(fleet))
    for board, health in healths.items():
        restarts = [entry.cause for entry in logs[board] if entry.cause != "note"]
        assert restarts[0] == health.reset_cause
