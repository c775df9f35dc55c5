"""The order in which a board's main loop handles frames and does steps."""

from types import SimpleNamespace

from dotswarm_node import board, startup


def turns(monkeypatch, waiting, count, can_tell=True, unbroken=False, **methods):
    """Return what a node is asked to do in each turn, if these frames have come."""
    calls = []
    link = SimpleNamespace(
        receive=lambda: waiting.pop(0) if waiting else None, ready=lambda: True, connections=0
    )
    vars(link).update(methods)
    if can_tell:
        link.is_drained = lambda: not waiting
    node = SimpleNamespace(
        receive=lambda frame: calls[-1].append(frame) or 0,
        step=lambda: calls[-1].append("step") or 0,
        steps_first=unbroken,
    )
    monkeypatch.setattr(board, "Machine", lambda _: SimpleNamespace(measure_heap=lambda: None))
    monkeypatch.setattr(board, "gc", SimpleNamespace(mem_alloc=lambda: 0))
    monkeypatch.setattr(startup, "boot", lambda config, platform: (link, node, [], 0))
    looping = board.Board({}, None)
    for _ in range(count):
        calls.append([])
        looping.turn()
    return calls


def test_a_step_follows_the_last_waiting_frame_at_once_but_no_earlier_one(monkeypatch):
    assert turns(monkeypatch, ["run", "stop"], 3) == [["run"], ["stop", "step"], ["step"]]


def test_a_link_that_cannot_tell_is_asked_again_before_a_step(monkeypatch):
    assert turns(monkeypatch, ["run"], 2, can_tell=False) == [["run"], ["step"]]


def test_an_unbroken_job_leaves_frames_waiting_even_while_its_last_one_is_written(monkeypatch):
    assert turns(monkeypatch, ["run"], 2, unbroken=True) == [["step"], ["step"]]
    writing = {"ready": lambda: False, "flush": lambda: True}
    assert turns(monkeypatch, ["run"], 2, unbroken=True, **writing) == [[], []]


def test_an_unbroken_job_does_not_keep_a_link_from_reconnecting(monkeypatch):
    down = {"ready": lambda: False, "flush": lambda: False}
    assert turns(monkeypatch, ["run"], 1, False, unbroken=True, **down) == [["run"]]
