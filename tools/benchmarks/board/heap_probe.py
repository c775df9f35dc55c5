"""Runs under MicroPython: boots a board, and counts what its code and its job loop allocate."""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dotswarm_node.board import Board

_MODULES = (
    "board",
    "quick_mount",
    "crash_log",
    "startup",
    "roles.store",
    "roles.products",
    "links.mqtt",
    "links.wifi",
    "kernels.selftest",
    "kernels.viper",
)


def allocated() -> int:
    """Return the heap's bytes in use, after collecting garbage."""
    gc.collect()
    return gc.mem_alloc()


def load_code() -> None:
    """Import what a board imports as it boots, and unload what it unloads.

    The names in an unloaded module stay interned, so even that leaves something on the heap.
    """
    for module in _MODULES:
        __import__("dotswarm_node." + module)
    sys.modules["dotswarm_node.startup"]._forget("dotswarm_node.crash_log")
    sys.modules["dotswarm_node.startup"].unload()


def watch_job(board: "Board") -> None:
    """Serve the host, and count the bytes allocated by each turn that does a step of a job."""
    step, receive = board.node.step, board.node.receive
    steps, before, spent = [0], [0], 0

    def counted_step() -> int:
        size = step()
        steps[0] += size > 0
        return size

    def uncounted_receive(frame: memoryview) -> int:
        size = receive(frame)
        before[0] = gc.mem_alloc()  # A job's first step may share the turn of its request.
        return size

    board.node.step = counted_step  # type: ignore[method-assign]
    board.node.receive = uncounted_receive  # type: ignore[method-assign]
    while not steps[0] or board.node.memory.shards:
        gc.collect()
        before[0], count = gc.mem_alloc(), steps[0]
        if not board.turn():
            board.link.wait()
        if steps[0] > count:
            spent += gc.mem_alloc() - before[0]
    print("steps", steps[0])
    print("allocated", spent)


def main() -> None:
    """Print the heap taken by code and by buffers, and then watch a job."""
    before = allocated()
    load_code()  # In a function of its own, whose stack would keep the unloaded modules alive.
    print("code", allocated() - before)
    from dotswarm_node.board import Board, read_config

    backup = memoryview(bytearray(2048))  # On a chip, this is not on the heap.
    before = allocated()
    board = Board(read_config(sys.argv[1]), backup)
    print("buffers", allocated() - before - len(board.node.memory.arena))
    watch_job(board)


main()
