"""The micropython:// fleet."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from urllib.parse import SplitResult

from dotswarm._common.errors import Error, LinkError
from dotswarm._common.url import Options
from dotswarm._core.backend import Faults
from dotswarm._core.profiles import ESPNOW, UART, WIFI
from dotswarm._core.roster import check_board
from dotswarm._links.driver import Driver, Link
from dotswarm._links.mqtt import MqttLink
from dotswarm._links.serial import SerialLink
from dotswarm._provision import config
from dotswarm._provision.broker import Broker
from dotswarm._provision.process_group import ProcessGroup
from dotswarm._settings.keys import new_key
from dotswarm._simulation import scenario
from dotswarm._simulation.noise import Noise
from dotswarm._simulation.scenario import BoardSpec

from .boards import SSID, WIFI_PASSWORD, BoardProcess, BoardProcesses, mac_of
from .noisy import NoisyCable

MAX_BOARDS = 256
_RADIO = "local", 1  # The fleet's name and channel.


class _Starter:
    """Starts the boards of one fleet."""

    def __init__(self, group: ProcessGroup, key: str, noise: Callable[[], Noise] | None) -> None:
        self.cables: list[NoisyCable] = []
        self._noise = noise
        self.group = group
        self.boards = BoardProcesses(group)
        self.link: config.Config | None = None  # On which more boards can join.
        self._key = key

    def line(self) -> tuple[int, str]:
        """Return a board's end of a serial line, and the port at the other."""
        if self._noise is None:
            return self.group.open_pty()
        self.cables.append(NoisyCable(self.group, self._noise()))
        return self.cables[-1].console, self.cables[-1].port

    def close(self) -> None:
        while self.cables:
            self.cables.pop().close()
        self.group.close()

    def start(
        self, spec: BoardSpec, link: config.Config, console: int | None = None, **facts: object
    ) -> BoardProcess:
        settings = {"roles": spec.roles, **config.complete(spec.name, spec.ram, link)}
        settings |= {"key": self._key, "flash": spec.flash}
        files = {}
        if spec.signal is not None:
            settings["sensors"] = {"module": "replay"}
            files["replay.bin"] = (
                bytes([spec.signal.shape[1]]) + spec.signal.astype("<f4").tobytes()
            )
        return self.boards.add(settings, spec.speed, console, files, wrong=spec.wrong, **facts)


class ProcessFleet(Driver, Faults):
    def __init__(
        self, starter: _Starter, specs: list[BoardSpec], link: str, key: str, timeout: float
    ) -> None:
        self.faults = self
        self._starter = starter
        self._boards, self._last_spec = self._starter.boards, specs[-1]
        self._dying = [number for number, spec in enumerate(specs) if spec.dies]
        try:
            super().__init__(_WIRINGS[link](self._starter, specs), len(specs), timeout, key)
        except LinkError as error:
            raise self._boards.crash() or error from None
        self._numbered = self._boards.boards[: len(specs)]  # Without the gateway.
        self.location = "MicroPython processes"

    def loaded(self) -> None:
        while self._dying:
            self.kill(self._dying.pop())

    def kill(self, board: int) -> None:
        self._find(board).child.kill()

    def restart(self, board: int) -> None:
        """Return once the board has said hello again."""
        self.kill(board)
        state = self.master.roster.boards[board]
        boot = state.boot
        self._find(board).start()
        self._await(lambda: state.boot != boot)

    def join(self) -> None:
        """Return once the board has said hello."""
        if self._starter.link is None:
            raise Error("No board can join on serial lines. Use link=mqtt or link=espnow.")
        spec = self._last_spec.successor(len(self._numbered))
        self._numbered.append(self._starter.start(spec, self._starter.link))
        self._await(lambda: len(self.master.roster.boards) == len(self._numbered))

    def _await(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.master.timeout
        while not condition() and time.monotonic() < deadline:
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
            self._starter.close()

    def _find(self, board: int) -> BoardProcess:
        if self._ended:
            raise Error("The fleet is closed. Connect again.")
        return self._numbered[check_board(board, len(self._numbered))]


def _on_mqtt(starter: _Starter, specs: list[BoardSpec]) -> Link:
    account = Broker(starter.group).account
    starter.link = config.for_mqtt(account, SSID, WIFI_PASSWORD)
    for spec in specs:
        starter.start(spec, starter.link)
    return MqttLink(account, WIFI.on_loopback())


def _on_serial(starter: _Starter, specs: list[BoardSpec]) -> Link:
    lines = [starter.line() for _ in specs]
    for spec, (console, _) in zip(specs, lines, strict=True):
        starter.start(spec, config.for_serial(), console)
    return SerialLink([name for _, name in lines], UART.on_loopback(), "serial", need_all=True)


def _on_espnow(starter: _Starter, specs: list[BoardSpec]) -> Link:
    starter.link = config.for_espnow(*_RADIO)
    for spec in specs:
        starter.start(spec, starter.link, out_of_range=[mac_of(len(specs))] * spec.far)
    console, name = starter.group.open_pty()
    far = [mac_of(number) for number, spec in enumerate(specs) if spec.far]
    gateway = BoardSpec("gateway", scenario.DEFAULT_RAM, 1, False)
    starter.start(gateway, config.for_gateway(*_RADIO), console, out_of_range=far)
    return SerialLink([name], ESPNOW.on_loopback(), "gateway", need_all=True)


# Each starts the boards, and returns the host's link to them. The first is the default.
_WIRINGS: dict[str, Callable[[_Starter, list[BoardSpec]], Link]] = {
    "mqtt": _on_mqtt,
    "serial": _on_serial,
    "espnow": _on_espnow,
}


def open_backend(url: SplitResult, timeout: float) -> ProcessFleet:
    options = Options(url, (*scenario.OPTIONS, "link"), scenario.REPEATABLE)
    specs = scenario.read_boards(url, options, default=4, most=MAX_BOARDS)
    link = options.choice("link", list(_WIRINGS))
    key = new_key() if options.choice("key", ["on", "off"]) == "on" else ""
    if os.name != "posix":
        raise LinkError("micropython:// needs Linux or macOS. On Windows, use WSL or emulator://.")
    noise = scenario.read_noise(options, "serial")
    with ExitStack() as undo:
        group = undo.enter_context(closing(ProcessGroup()))
        starter = undo.enter_context(closing(_Starter(group, key, noise)))
        fleet = ProcessFleet(starter, specs, link, key, timeout)
        undo.pop_all()
        return fleet
