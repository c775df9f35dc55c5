"""`dotswarm demo --pool` shows, bit by bit, how boards contend to find a maximum."""

import json

import numpy as np

from dotswarm._common.errors import Error
from dotswarm._common.wording import counted
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._pooling.pooler import Pooler
from dotswarm._pooling.round import Signal

FLEET = "emulator://?boards=6&link=slotted"
_MOST_BOARDS, _FEATURES, _BITS = 8, 3, 8


def run(fleet: Fleet, as_json: bool) -> None:
    """Max-pool a few random bytes in "bitwise" mode, and print each board's bits, or JSON."""
    signals = np.zeros((_FEATURES, _BITS), bool)

    def hear(signal: Signal) -> None:
        signals[:, signal.bit] |= signal.features

    with fleet, session_of(fleet).turn():
        names = [board.name for board in fleet.boards][:_MOST_BOARDS]
        values = np.random.default_rng(4).integers(0, 256, (len(names), _FEATURES), np.uint8)
        values[-1, -1] = values[:, -1].max()  # A tie.
        pooled = Pooler(session_of(fleet), "bitwise", True, on_signal=hear).pool(values)
    present = [board for board in range(len(names)) if board not in pooled.missing]
    right = np.array_equal(pooled.max, values[present].max(axis=0))
    if as_json:
        report = {
            "values": values,
            "signals": signals,
            "max": pooled.max,
            "winners": pooled.winners,
        }
        fields = {name: array.tolist() for name, array in report.items()}
        print(json.dumps({**fields, "values_sent": pooled.values_sent, "equals_numpy": right}))
    else:
        print(f"{counted(len(names), 'board')} contend for the maximum of {_FEATURES} features.")
        print("In each slot, boards with a 1 signal. Those with a 0 that hear it drop out (x).")
        print("A board that signals alone has won, and signals no more.\n")
        width = max(map(len, [*names, "signal"]))
        _row("", width, [f"feature {feature}" for feature in range(_FEATURES)])
        for board in present:
            won = pooled.winners == board
            _row(names[board], width, list(map(_course, values[board].tolist(), signals, won)))
        _row("signal", width, ["     " + " ".join(np.where(heard, "#", ".")) for heard in signals])
        print(f"\nMaxima {pooled.max.tolist()}, {'equal to' if right else 'NOT'} NumPy's.", end=" ")
        print("The lowest number wins a tie.")
        print(f"The boards sent {pooled.values_sent} of their {values.size} values.")
    if not right:
        raise Error("An answer differs from NumPy's. Please report this, with `dotswarm boards`.")


def _course(value: int, signals: np.ndarray, won: bool) -> str:
    """Format a board's value and its bits, up to an x where another's signal made it drop out."""
    marks = []
    for bit, signalled in zip(f"{value:0{_BITS}b}", signals, strict=True):
        marks.append("x" if signalled and bit == "0" else bit)
        if marks[-1] == "x":
            break
    return f"{value:>3}  {' '.join(marks)}{' wins' * int(won)}"


def _row(name: str, width: int, cells: list[str]) -> None:
    print(f"{name:<{width}}  {''.join(f'{cell:<28}' for cell in cells)}".rstrip())
