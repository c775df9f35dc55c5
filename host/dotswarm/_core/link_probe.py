"""Measures how fast a shared link really is."""

import math
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from dotswarm_protocol import messages

from .master import Master
from .profiles import LinkProfile
from .requests import Ask, Request
from .roster import BoardState
from .session import Session
from .tasks import Message

_BOARDS = 8
_TRAIN_FRAMES = 16
_LEAST_FRAMES = 10 * _TRAIN_FRAMES  # Of the upload that follows, for the train to be worth its air.
_MOST_FACTOR = 64  # Either way. Beyond it, the timing says more of this computer than of the link.


def measured_link(session: Session, boards: list[BoardState], upload_bytes: float) -> LinkProfile:
    """Return the link's profile with measured times, which are found once for each connection.

    The `boards` must be claimed. A short request is timed twice: alone, and behind a train of full
    frames. The profile's own times are scaled by powers of two, so that noise rarely changes them.
    They stay as they are if `upload_bytes`, the size of the work at hand, is small.
    """
    master, boards = session.master, boards[:_BOARDS]
    if upload_bytes < _LEAST_FRAMES * master.link.frame_bytes:
        return master.link
    if master.measured_link is None:
        link, size = master.link, master.frame_bytes(boards)
        alone = _fastest_answer(session, boards)
        session.backend.call(partial(_send_train, master, boards, size))
        train = _fastest_answer(session, boards) - alone
        if not math.isfinite(train):  # No board answered.
            return link
        slowness = _power_of_two(train / link.air_time(_TRAIN_FRAMES, _TRAIN_FRAMES * size))
        lateness = _power_of_two(alone / link.round_trip) if link.round_trip else 1
        master.measured_link = replace(link.slowed(slowness), round_trip=link.round_trip * lateness)
    return master.measured_link


class _FirstAnswer(Ask):
    """Sends requests, and ends with the first answer, so that no late board is waited for."""

    def receive(self, message: Message, now: float) -> None:
        super().receive(message, now)
        self.done |= self.fastest_round_trip < math.inf


def _fastest_answer(session: Session, boards: list[BoardState]) -> float:
    task = _FirstAnswer(session.master, {board: [Request(messages.CLAIM)] for board in boards})
    session.run(task)
    return task.fastest_round_trip


def _send_train(master: Master, boards: list[BoardState], frame_bytes: int) -> None:
    """Send the boards full frames that need no answer. A KEEP's tail is ignored."""
    padding = bytes(messages.tail_room(messages.KEEP, frame_bytes))
    for board in islice(cycle(boards), _TRAIN_FRAMES):
        master.send(board, messages.KEEP, padding, wanted=1)


def _power_of_two(factor: float) -> float:
    return 2.0 ** round(math.log2(min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR)))
