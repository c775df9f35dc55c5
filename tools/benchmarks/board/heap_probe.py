"""Runs under MicroPython: boots a board, and counts what its code and its job loop allocate."""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dotswarm_node.board import Board


def allocated() -> int:
    gc.collect()
    return gc.mem_alloc()


def load_code() -> int:
    before = allocated()
    for module in ("board", "kernels.viper", "store", "products", "links.mqtt", "links.wifi"):
        __import__("dotswarm_node." + module)
    return allocated() - before


def watch_job(board: "Board") -> None:
    """Serve the host, and count the bytes allocated by each turn that does a step of a job."""
    step, steps, spent = board.node.step, [0], 0

    def counted_step() -> int:
        size = step()
        steps[0] += size > 0
        return size

    board.node.step = counted_step  # type: ignore[method-assign]
    while not steps[0] or board.node.memory.shards:
        gc.collect()
        before, count = gc.mem_alloc(), steps[0]
        if not board.turn():
            board.link.wait()
        if steps[0] > count:
            spent += gc.mem_alloc() - before
    print("steps", steps[0])
    print("allocated", spent)


def main() -> None:
    print("code", load_code())
    from dotswarm_node.board import Board, read_config

    before = allocated()
    board = Board(read_config(sys.argv[1]))
    print("buffers", allocated() - before - len(board.node.memory.arena))
    watch_job(board)


main()
