"""`Fleet.straggle`: faults that the boards apply to themselves, on any kind of fleet."""

from typing import Any

import numpy as np

from dotswarm._common.arguments import check_whole
from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.requests import Instruct, Request
from dotswarm._core.roster import check_board, check_role
from dotswarm._core.session import Session
from dotswarm._numeric.arrays import as_finite
from dotswarm._numeric.names import by_name, row_names
from dotswarm_protocol import faults, frames, messages

_IF_OLD = (messages.UNSUPPORTED,)
_NO_FAULTS = {"chance": 0, "speed": 0, "unfinished": 0}


def straggle(session: Session, boards: Any, seed: int, delays: list[int], **shares: Any) -> None:
    """Do the work of `Fleet.straggle`: tell some boards how to straggle, and the rest not to.

    `delays` is a table for DELAY, or empty. `shares` are the user's `chance`, `speed` and
    `unfinished`.
    """
    known = session.master.roster.boards
    if boards is None:
        boards = range(len(known))
    numbers = [check_board(n, len(known)) for n in (boards if np.iterable(boards) else [boards])]
    check_whole("seed", seed, 0)
    names = [board.info.name for board in known]
    columns = {name: _in_fixed_point(name, value, numbers, names) for name, value in shares.items()}
    seeds = np.random.default_rng(seed).integers(frames.ID_MASK // 2, size=len(known)).tolist()
    orders = {board: _NO_FAULTS for board in known if board.online and "faults" in board.roles}
    for index, number in enumerate(numbers):
        check_role(known[number], "faults")
        orders[known[number]] = {name: column[index] for name, column in columns.items()}
    serial = session.master.serial()
    requests = {
        board: [Request(faults.STRAGGLE, request=serial, seed=seeds[board.number], **order)]
        for board, order in orders.items()
    }
    for number in numbers if delays else []:
        requests[known[number]].append(
            Request(faults.DELAY, messages.pack_words(delays), _IF_OLD, request=serial)
        )
    task = Instruct(session.master, requests)
    session.run(task)
    for board, own in requests.items():
        if own[-1].status == messages.UNSUPPORTED:
            raise BoardError(f"Board {board} has a firmware without delays; flash it again.")
    if failed := [
        f"board {b} {cause}" for b, cause in task.failures.items() if b.number in numbers
    ]:
        raise BoardError(
            f"Not every straggler has its orders: {listed(failed)}. Check or omit them."
        )


def _in_fixed_point(name: str, value: Any, numbers: list[int], names: list[str]) -> list[int]:
    """Check a fraction, or one for each board, and return each board's scaled by `faults.ONE`."""
    shares, boards = as_finite(value, name), len(numbers)
    if set(own := row_names(value) or []) == set(numbers) or not set(own).isdisjoint(names):
        wanted = [names[n] for n in numbers] if set(own) & set(names) else numbers
        shares = by_name(shares, own or None, wanted, name, "the stragglers")
    if shares.shape not in ((), (boards,)) or ((shares < 0) | (shares > 1)).any():
        raise InputError(
            f"{name} takes a number from 0 to 1, or one for each of {counted(boards, 'board')}; "
            f"got {value!r}."
        )
    return list(np.broadcast_to(np.ceil(shares * float(faults.ONE)).astype(int), boards).tolist())
