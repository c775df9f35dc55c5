"""MicroPython processes that run the compiled firmware, each as one board."""

import json
import os
import time
from pathlib import Path
from typing import Any

from dotswarm._common.errors import LinkError
from dotswarm._common.roles import DEFAULT_ROLES, roles_for
from dotswarm._provision import programs
from dotswarm._provision.compiler import compile_firmware, compile_module
from dotswarm._provision.config import Config
from dotswarm._provision.process_group import Child, ProcessGroup

# The heap that a process gets beside its shards: for code, buffers and passing objects,
# and for the stand-ins, which on a board are not Python.
WORKING_HEAP = 116 * 1024
STAND_IN_HEAP = 49 * 1024
OPTIONAL_ROLE_HEAP = 12 * 1024
TLS_HEAP = 96 * 1024  # On a board, the system's heap holds it.
SSID, WIFI_PASSWORD = "dotswarm", "stand-in"

_QUICK_JOIN_MS = 50  # So that a simulated fleet starts at once. A real board takes seconds.
_BOARD_CODE = Path(__file__).with_name("board")


def compile_stand_ins(folder: Path) -> None:
    """Compile the modules that stand in for the ESP32's own, into `folder`."""
    for source in _BOARD_CODE.glob("*.py"):
        compile_module(source, source.name, folder, None)


def mac_of(number: int) -> str:
    """Return a simulated board's MAC address, in hexadecimal."""
    return f"02{number:010x}"


class World:
    """A board's folder, and the facts about its surroundings, such as the Wi-Fi networks in reach.

    The stand-ins read the facts from world.json, through `board/world.py`.
    """

    def __init__(self, folder: Path, number: int, **facts: Any) -> None:
        self.folder = folder
        self._facts: dict[str, Any] = {}
        air = folder.parent / "air"
        air.mkdir(parents=True, exist_ok=True)
        folder.mkdir()
        networks = {SSID: {"password": WIFI_PASSWORD}}
        self.change(**{"mac": mac_of(number), "air": str(air), "networks": networks, **facts})

    def change(self, **facts: Any) -> None:
        """Update some facts, and replace world.json atomically."""
        self._facts.update(facts)
        (self.folder / "world.new").write_text(json.dumps(self._facts, ensure_ascii=False), "utf-8")
        os.replace(self.folder / "world.new", self.folder / "world.json")

    def settle(self) -> None:
        """Wait long enough for the board to have read the latest world.json."""
        time.sleep(0.1)


class BoardProcess:
    """The MicroPython process of one board, which can be started again in the same folder."""

    def __init__(
        self, group: ProcessGroup, command: list[str], world: World, console: int | None
    ) -> None:
        self.world = world
        self._group = group
        self._command = command
        self._console = console
        self.start()

    def start(self) -> None:
        """Start a new process for the board."""
        library = {"MICROPYPATH": str(self._group.folder / "lib")}
        self.child: Child = self._group.spawn(
            self._command, library, self.world.folder, self._console
        )


class BoardProcesses:
    """Compiles the firmware once, and starts boards that run it, numbered in order of adding."""

    def __init__(self, group: ProcessGroup) -> None:
        self.boards: list[BoardProcess] = []
        self._group = group
        self._program = programs.micropython()
        compile_firmware(group.folder / "lib", self._program.arch)
        compile_stand_ins(group.folder / "lib")

    def add(
        self,
        config: Config,
        speed: float = 1,
        console: int | None = None,
        files: dict[str, bytes] | None = None,
        **facts: Any,
    ) -> BoardProcess:
        """Start a board. `console` is its USB line, and `facts` describe its World."""
        number = len(self.boards)
        facts.setdefault("attempt_ms", _QUICK_JOIN_MS)
        world = World(self._group.folder / f"board{number}", number, **facts)
        (world.folder / "dotswarm.json").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
        for name, data in (files or {}).items():
            (world.folder / name).write_bytes(data)
        # The collector's tables, and the room that the firmware keeps free, grow with the heap.
        ram = config["ram"]
        heap = WORKING_HEAP + STAND_IN_HEAP + ram + ram // 16
        heap += OPTIONAL_ROLE_HEAP * len({*config.get("roles", ())} - {*roles_for(DEFAULT_ROLES)})
        if config.get("mqtt", {}).get("authority"):
            heap += TLS_HEAP
        start = f"import start; start.main({speed})"
        command = [self._program.path, "-X", f"heapsize={heap}", "-c", start]
        self.boards.append(BoardProcess(self._group, command, world, console))
        return self.boards[-1]

    def crash(self) -> LinkError | None:
        """Return an error for the first board whose process ended by itself, or None."""
        for number, board in enumerate(self.boards):
            if cause := board.child.crash():
                return LinkError(f"The MicroPython process of board {number} ended: {cause}")
        return None
