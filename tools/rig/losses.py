"""Loses chosen frames on their last hop to the host, on any kind of fleet."""

from collections.abc import Callable

from dotswarm import Fleet
from dotswarm._fleet.fleet import session_of
from dotswarm_protocol import frames, messages


def filter_frames(fleet: Fleet, change: Callable[[bytes], bytes | None]) -> None:
    """Pass each frame for the host through `change`, which returns None to lose it."""
    master = session_of(fleet).master
    receive = master.receive

    def filtered(frame: bytes, now: float) -> None:
        if (changed := change(frame)) is not None:
            receive(changed, now)

    master.receive = filtered  # type: ignore[method-assign]


def lose_results_of(fleet: Fleet, *names: str) -> None:
    """From now on, lose every RESULT of the boards with these names."""
    sources = {frames.address_of(name) for name in names}

    def lose(frame: bytes) -> bytes | None:
        is_lost = frame[frames.KIND_AT] == messages.RESULT and frames.source_of(frame) in sources
        return None if is_lost else frame

    filter_frames(fleet, lose)
