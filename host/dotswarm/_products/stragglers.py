"""`Fleet.straggle`: faults that the boards apply to themselves, on any kind of fleet."""

from numbers import Integral
from typing import Any

import numpy as np

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.backend import Backend
from dotswarm._core.requests import Ask, Request
from dotswarm._core.roster import check_board, check_role
from dotswarm._numeric.arrays import Array, as_finite
from dotswarm_protocol import faults, frames, messages


def straggle(
    backend: Backend, boards: Any, speed: Any, chance: Any, unfinished: Any, seed: int
) -> None:
    known = backend.master.roster.boards
    if boards is not None and not np.iterable(boards):
        boards = [boards]
    numbers = [
        check_board(n, len(known)) for n in (range(len(known)) if boards is None else boards)
    ]
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0; got {seed!r}.")
    given = {"chance": chance, "speed": speed, "unfinished": unfinished}
    shares = np.column_stack([_shares(name, value, len(numbers)) for name, value in given.items()])
    seeds = np.random.default_rng(seed).integers(frames.ID_MASK // 2, size=len(known)).tolist()
    # Every board hears of it, so that earlier faults end.
    orders = {b: (0, 0, 0, 0) for b in known if b.online and "faults" in b.roles}
    for number, own in zip(numbers, shares.tolist(), strict=True):
        check_role(known[number], "faults")
        orders[known[number]] = seeds[number], *own
    serial = backend.master.serial()
    task = Ask(
        backend.master,
        {
            board: [Request(messages.CLAIM), Request(faults.STRAGGLE, (serial, *order))]
            for board, order in orders.items()
        },
    )
    backend.run(task)
    if failed := [
        f"board {b} {cause}" for b, cause in task.failures.items() if b.number in numbers
    ]:
        raise BoardError(
            f"Not every straggler has its orders: {listed(failed)}. Check or omit them."
        )


def _shares(name: str, value: Any, boards: int) -> Array:
    shares = as_finite(value, name)
    if shares.shape not in ((), (boards,)) or ((shares < 0) | (shares > 1)).any():
        raise InputError(
            f"{name} takes a number from 0 to 1, or one for each of {counted(boards, 'board')}; "
            f"got {value!r}."
        )
    return np.broadcast_to(np.ceil(shares * float(faults.ONE)).astype(int), boards)
