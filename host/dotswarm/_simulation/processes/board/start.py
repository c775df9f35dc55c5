"""Runs under MicroPython: boots the firmware as one board, which may be slow or wrong."""

import time

import machine
from world import world

from dotswarm_node.board import CONFIG_FILE, Board, read_config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from dotswarm_node.node import Node

_CRASH_LOG = "dotswarm_node.crash_log"  # It is imported for each use, so that it can be unloaded.


class SlowKernels:
    """Kernels that make a board slow or wrong.

    They replace the real ones after the self-test, so the board still reports its full speed.
    """

    def __init__(self, node: "Node", speed: float) -> None:
        self._kernels = node.kernels
        self._micros_each = (1 / speed - 1) * 1000 / node.speed

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._kernels, name)

    def multiply(self, *arguments: "Any") -> None:
        """Multiply, corrupt the first product if the board is wrong, and then sleep."""
        self._kernels.multiply(*arguments)
        out_at, rows, columns, _, batch = arguments[6:]
        arguments[2][out_at] ^= world.get("wrong", 0)
        time.sleep_us(int(rows * columns * batch * self._micros_each))


class SlowSparseKernels:
    """The sparse kernel of a board that is slow or wrong."""

    def __init__(self, kernels: "Any", speed: float) -> None:
        self._kernels, self._stretch = kernels, 1 / speed - 1

    def multiply(self, *arguments: "Any") -> None:
        """Multiply, corrupt the first product if the board is wrong, and then sleep."""
        start = time.ticks_us()
        self._kernels.multiply(*arguments)
        arguments[1][arguments[6]] ^= world.get("wrong", 0)
        time.sleep_us(int((1 + time.ticks_diff(time.ticks_us(), start)) * self._stretch))


class WrongGradientKernels:
    """The gradient kernel of a board that may be wrong."""

    def __init__(self, kernels: "Any") -> None:
        self._kernels = kernels

    def accumulate(self, *arguments: "Any") -> None:
        """Add samples' gradients to a sum, and corrupt its first value if the board is wrong."""
        self._kernels.accumulate(*arguments)
        arguments[1][arguments[4] + arguments[7]] += world.get("wrong", 0)


def main(speed: float) -> None:
    """Boot the firmware and serve for ever, at this fraction of full speed.

    A crash is logged as on a chip, but then ends the process, so that the host can tell of it.
    """
    backup = __import__(_CRASH_LOG).crash_log.begin(machine, False, "")
    try:
        _serve(Board(read_config(CONFIG_FILE), backup), speed)
    except Exception as error:
        __import__(_CRASH_LOG).crash_log.report(backup, error)
        raise


def _serve(board: Board, speed: float) -> None:
    if speed < 1 or world.get("wrong"):
        board.node.kernels = SlowKernels(board.node, speed)
        for role in board.node.roles:
            if role.name == "sparse":
                sparse = board.node.role(role.name)
                sparse.kernels = SlowSparseKernels(sparse.kernels, speed)
            elif role.name == "gradients":
                gradients = board.node.role(role.name)
                gradients.kernels = WrongGradientKernels(gradients.kernels)
    board.serve()
