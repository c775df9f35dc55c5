"""The micropython:// fleet."""

import os
import time
from collections.abc import Callable
from urllib.parse import SplitResult

from .. import scenario
from ..backend import Faults
from ..errors import Error, LinkError
from ..links.driver import Driver, Link
from ..links.mqtt import MqttLink
from ..links.serial import SerialLink
from ..master.profiles import ESPNOW, UART, WIFI
from ..provision import config
from ..scenario import BoardSpec
from ..url import Options
from .boards import SSID, WIFI_PASSWORD, BoardProcess, BoardProcesses
from .broker import Broker
from .group import ProcessGroup

MAX_BOARDS = 256
_RADIO = "local", 1  # The fleet's name and channel.


class ProcessFleet(Driver, Faults):
    def __init__(
        self, group: ProcessGroup, specs: list[BoardSpec], link: str, timeout: float
    ) -> None:
        self.faults = self
        self._boards = BoardProcesses(group)
        self._group = group
        self._doomed = [number for number, spec in enumerate(specs) if spec.doomed]
        try:
            super().__init__(_WIRINGS[link](group, self._boards, specs), len(specs), timeout)
        except LinkError as error:
            raise self._boards.crash() or error from None
        self.place = "MicroPython processes"

    def loaded(self) -> None:
        while self._doomed:
            self.kill(self._doomed.pop())

    def kill(self, board: int) -> None:
        self._find(board).child.kill()

    def restart(self, board: int) -> None:
        """Return once the board has said hello again."""
        self.kill(board)
        member = self.master.roster.members[board]
        boot, deadline = member.boot, time.monotonic() + self.master.timeout
        self._find(board).start()
        while member.boot == boot and time.monotonic() < deadline:
            time.sleep(0.005)

    def pause(self, board: int) -> None:
        self._find(board).child.pause()

    def resume(self, board: int) -> None:
        self._find(board).child.resume()

    def diagnose(self) -> Error | None:
        return super().diagnose() or self._boards.crash()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._group.close()

    def _find(self, board: int) -> BoardProcess:
        if self._ended:
            raise Error("The fleet is closed. Connect again.")
        return self._boards.boards[scenario.check_board(board, self.expected_boards or 0)]


def _start(
    boards: BoardProcesses, spec: BoardSpec, link: config.Config, console: int | None = None
) -> None:
    settings = {**config.complete(spec.name, spec.ram, link), "roles": spec.roles}
    files = {}
    if spec.signal is not None:
        settings["sensors"] = {"module": "replay"}
        files["replay.bin"] = bytes([spec.signal.shape[1]]) + spec.signal.astype("<f4").tobytes()
    boards.add(settings, spec.speed, console, files)


def _on_mqtt(group: ProcessGroup, boards: BoardProcesses, specs: list[BoardSpec]) -> Link:
    account = Broker(group).account
    link = config.for_mqtt(account, SSID, WIFI_PASSWORD)
    for spec in specs:
        _start(boards, spec, link)
    return MqttLink(account, WIFI.on_loopback())


def _on_serial(group: ProcessGroup, boards: BoardProcesses, specs: list[BoardSpec]) -> Link:
    lines = [group.open_pty() for _ in specs]
    for spec, (console, _) in zip(specs, lines, strict=True):
        _start(boards, spec, config.for_serial(), console)
    return SerialLink([name for _, name in lines], UART.on_loopback(), "serial", need_all=True)


def _on_espnow(group: ProcessGroup, boards: BoardProcesses, specs: list[BoardSpec]) -> Link:
    for spec in specs:
        _start(boards, spec, config.for_espnow(*_RADIO))
    console, name = group.open_pty()
    boards.add(
        config.complete("gateway", scenario.DEFAULT_RAM, config.for_gateway(*_RADIO)),
        console=console,
    )
    return SerialLink([name], ESPNOW.on_loopback(), "gateway", need_all=True)


# Each starts the boards, and returns the host's link to them. The first is the default.
_WIRINGS: dict[str, Callable[[ProcessGroup, BoardProcesses, list[BoardSpec]], Link]] = {
    "mqtt": _on_mqtt,
    "serial": _on_serial,
    "espnow": _on_espnow,
}


def open_backend(url: SplitResult, timeout: float) -> ProcessFleet:
    options = Options(url, (*scenario.OPTIONS, "link"), scenario.REPEATABLE)
    specs = scenario.read_boards(url, options, default=4, most=MAX_BOARDS)
    link = options.choice("link", list(_WIRINGS))
    if os.name != "posix":
        raise LinkError("micropython:// needs Linux or macOS. On Windows, use WSL or emulator://.")
    group = ProcessGroup()
    try:
        return ProcessFleet(group, specs, link, timeout)
    except BaseException:
        group.close()
        raise
