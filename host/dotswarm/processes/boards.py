"""MicroPython processes that run the compiled firmware, each as one board."""

import json
import signal
from pathlib import Path
from typing import Any

from ..backend import Faults
from ..errors import LinkError
from ..provision.compiler import compile_firmware
from ..scenario import BoardSpec, check_board
from . import programs
from .group import Child, ProcessGroup

# The heap that a process gets beside its shards: for code, buffers and passing objects.
WORKING_HEAP = 72 * 1024
_START = Path(__file__).with_name("board") / "start.py"


class BoardProcesses(Faults):
    def __init__(self, group: ProcessGroup, specs: list[BoardSpec], link: dict[str, Any]) -> None:
        """`link` is the part of a board's configuration that tells it how to reach the host."""
        self.specs = specs
        self._group = group
        self._link = link
        self._program = programs.micropython()
        self._library = group.folder / "lib"
        compile_firmware(self._library, self._program.arch)
        self.children = [self._start(spec) for spec in specs]

    def kill(self, board: int) -> None:
        self._find(board).kill()

    def restart(self, board: int) -> None:
        self.kill(board)
        self.children[board] = self._start(self.specs[board])

    def pause(self, board: int) -> None:
        self._find(board).process.send_signal(signal.SIGSTOP)

    def resume(self, board: int) -> None:
        self._find(board).process.send_signal(signal.SIGCONT)

    def crash(self) -> LinkError | None:
        for spec, child in zip(self.specs, self.children, strict=True):
            if cause := child.crash():
                return LinkError(f"The MicroPython process of board {spec.name} ended: {cause}")
        return None

    def _find(self, board: int) -> Child:
        return self.children[check_board(board, len(self.children))]

    def _start(self, spec: BoardSpec) -> Child:
        config = self._group.folder / f"{spec.name}.json"
        settings = {"version": 1, "name": spec.name, "ram": spec.ram, **self._link}
        config.write_text(json.dumps(settings))
        # The collector's own tables take a part of the heap that grows with it.
        heap = WORKING_HEAP + spec.ram + spec.ram // 32
        command = [self._program.path, "-X", f"heapsize={heap}", str(_START), str(config)]
        return self._group.spawn([*command, str(spec.speed)], {"MICROPYPATH": str(self._library)})
