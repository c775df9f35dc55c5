"""The order in which a board's main loop handles frames and does steps."""

from types import SimpleNamespace

from dotswarm_node import board, startup


def turns(monkeypatch, waiting, count, can_tell=True):
    """Return what a node is asked to do in each turn, if these frames have come."""
    calls = []
    link = SimpleNamespace(
        receive=lambda: waiting.pop(0) if waiting else None, ready=lambda: True, connections=0
    )
    if can_tell:
        link.is_drained = lambda: not waiting
    node = SimpleNamespace(
        receive=lambda frame: calls[-1].append(frame) or 0,
        step=lambda: calls[-1].append("step") or 0,
    )
    monkeypatch.setattr(board, "Machine", SimpleNamespace)
    monkeypatch.setattr(startup, "boot", lambda config, platform: (link, node, [], 0))
    looping = board.Board({})
    for _ in range(count):
        calls.append([])
        looping.turn()
    return calls


def test_a_step_follows_the_last_waiting_frame_at_once_but_no_earlier_one(monkeypatch):
    assert turns(monkeypatch, ["run", "stop"], 3) == [["run"], ["stop", "step"], ["step"]]


def test_a_link_that_cannot_tell_is_asked_again_before_a_step(monkeypatch):
    assert turns(monkeypatch, ["run"], 2, can_tell=False) == [["run"], ["step"]]
