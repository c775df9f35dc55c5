"""The host asks a silent fleet for HELLOs ever more rarely, as a slow board answers every copy."""

import pytest

import dotswarm
from dotswarm._simulation.emulator.board import VirtualBoard
from dotswarm_node.node import Node
from dotswarm_protocol import frames, messages
from rig.emulator import Tape, emulator_of, later


def test_a_board_that_takes_half_a_second_over_each_hello_can_be_used(monkeypatch):
    """Release 0.1.0 collects garbage for each HELLO, which takes that long with PSRAM."""
    hello = Node.hello

    def slow_hello(node, run=0):
        assert isinstance(node.platform, VirtualBoard)
        node.platform.pause(500_000)
        return hello(node, run)

    monkeypatch.setattr(Node, "hello", slow_hello)
    with dotswarm.connect("emulator://?boards=1") as fleet:
        assert (fleet.load([[1, 2], [3, 4]]) @ [1, 1]).tolist() == [3, 7]
        assert emulator_of(fleet).now() < 6


@pytest.mark.parametrize(("seconds", "most"), [(0.4, 5), (8, 20)])
def test_a_survey_of_a_silent_fleet_backs_off(seconds, most):
    with dotswarm.connect("emulator://?boards=1") as fleet:
        emulator, tape = emulator_of(fleet), Tape()
        emulator.master.add_listener(tape)
        fleet.faults.pause(0)
        later(fleet, seconds, emulator.boards[0].thaw)
        assert fleet.survey()[0].online
        assert 2 < sum(frame[frames.KIND_AT] == messages.DISCOVER for frame in tape.down) <= most
