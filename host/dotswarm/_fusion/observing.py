"""Follows every board's sensor, with a model or without, for a program that shows them live."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial

from dotswarm._core.session import Session
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.sampler import Sampler, Window, boards_with_sensors, sensing_group
from dotswarm._sensing.sampling import Sampling

from .live import Outcome, Predictor


@dataclass(frozen=True)
class Observation:
    """All that the host has learnt of one window."""

    window: Window
    outcome: Outcome | None  # None without a model.
    features: dict[str, Array] | None  # By board name, if they were wanted.


def observations(
    session: Session,
    sampling: Sampling,
    predictor: Predictor | None,
    mode: str,
    wants_features: Callable[[float], bool],
) -> Generator[Observation, None, None]:
    """Yield an observation of each window, until a replayed file ends or a new board joins.

    Boards that the model does not use sample too, and every board reports every window. Features
    cost air time, so they are fetched only if `wants_features` says so, given the window's time.
    """
    names = boards_with_sensors(session)
    group = predictor.group(session, mode, names) if predictor else sensing_group(session)

    def observe(window: Window) -> Observation:
        outcome = predictor.predict(group, window) if predictor else None
        if not wants_features(window.time):
            return Observation(window, outcome, None)
        # A board that has died during the pooling is not waited for again.
        rows = sampler.features(replace(window, ready=[b for b in window.ready if b.online]))
        named = {board.name: rows[board] for board in session.master.roster.boards if board in rows}
        return Observation(window, outcome, named)

    with group:
        shards = partial(predictor.shards, group) if predictor else None
        sampler = Sampler(group, range(len(group.names)), sampling, shards)
        for observation in sampler.windows(observe):
            yield observation
            if set(boards_with_sensors(session)) - {*group.names}:
                return
