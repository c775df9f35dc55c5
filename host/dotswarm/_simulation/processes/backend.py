"""The micropython:// fleet: the firmware on real MicroPython, one process for each board."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from urllib.parse import SplitResult

from dotswarm._common.errors import Error, LinkError
from dotswarm._common.url import Options
from dotswarm._core.backend import Faults
from dotswarm._core.master import Master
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
from dotswarm._simulation.staging import FaultStager

from .boards import SSID, WIFI_PASSWORD, BoardProcess, BoardProcesses, mac_of
from .noisy import NoisyCable

MAX_BOARDS = 256
_ROUND_TRIP = 0.005  # The stand-ins of the line and the radio take their time, but add no delay.
_RADIO = "local", 1  # The fleet's name and channel.


class _Starter:
    """Starts the processes and cables of one fleet, and ends them."""

    def __init__(self, group: ProcessGroup, key: str, noise: Callable[[], Noise] | None) -> None:
        self.cables: list[NoisyCable] = []
        self._noise = noise
        self.group = group
        self.boards = BoardProcesses(group)
        self.link: config.Config | None = None  # The link that more boards can join, if any.
        self.is_closed = False
        self._key = key

    def line(self) -> tuple[int, str]:
        """Open a simulated serial line; return the board's descriptor, and the host's port name."""
        if self._noise is None:
            return self.group.open_pty()
        self.cables.append(NoisyCable(self.group, self._noise()))
        return self.cables[-1].console, self.cables[-1].port

    def close(self) -> None:
        """End every process and cable."""
        self.is_closed = True
        while self.cables:
            self.cables.pop().close()
        self.group.close()

    def start(
        self, spec: BoardSpec, link: config.Config, console: int | None = None, **facts: object
    ) -> BoardProcess:
        """Start one board on a link. `facts` describe its surroundings, as for `World`."""
        settings = {"roles": spec.roles, **config.complete(spec.name, spec.ram, link)}
        settings |= {"key": self._key, "flash": spec.flash, **spec.delay_settings}
        settings |= spec.sensor_settings
        files = spec.sensor_files
        if spec.signal is not None:
            files["replay.bin"] = (
                bytes([spec.signal.shape[1]]) + spec.signal.astype("<f4").tobytes()
            )
        return self.boards.add(settings, spec.speed, console, files, wrong=spec.wrong, **facts)


class ProcessFleet(Driver):
    """The backend of micropython://: a real link to boards that are child processes."""

    def __init__(
        self, starter: _Starter, specs: list[BoardSpec], link: str, key: str, timeout: float
    ) -> None:
        self._starter = starter
        try:
            super().__init__(_WIRINGS[link](starter, specs), len(specs), timeout, key)
        except LinkError as error:
            raise starter.boards.crash() or error from None
        self.location = "MicroPython processes"
        self.faults = self._faults = faults = _ProcessFaults(starter, specs, self.master)
        self.post(partial(self.master.add_listener, FaultStager(self.master, faults.kill_the_dead)))

    def diagnose(self) -> Error | None:
        # Once all boards are up, one whose process ends is just a dead board, while others work.
        is_up = len(self.master.roster.boards) >= (self.expected_boards or 0)
        can_go_on = is_up and self._faults.is_any_running()
        return super().diagnose() or (None if can_go_on else self._starter.boards.crash())

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._starter.close()


class _ProcessFaults(Faults):
    """`Fleet.faults` on processes. `restart` and `join` return once the board has said HELLO."""

    def __init__(self, starter: _Starter, specs: list[BoardSpec], master: Master) -> None:
        self._starter, self._specs, self._master = starter, specs, master
        self._processes = starter.boards.boards[: len(specs)]  # Without any gateway.

    def kill_the_dead(self) -> None:
        """Kill the boards that the URL lists as dead."""
        for number, spec in enumerate(self._specs):
            if spec.dies:
                self.kill(number)

    def is_any_running(self) -> bool:
        """Say whether any board's process is still there."""
        return any(board.child.process.poll() is None for board in self._processes)

    def kill(self, board: int) -> None:
        self._process(board).child.kill()

    def restart(self, board: int) -> None:
        self.kill(board)
        state = self._master.roster.boards[board]
        boot = state.boot
        self._process(board).start()
        self._await(lambda: state.boot != boot)

    def pause(self, board: int) -> None:
        self._process(board).child.pause()

    def resume(self, board: int) -> None:
        self._process(board).child.resume()

    def join(self) -> None:
        if self._starter.link is None:
            raise Error("No board can join on serial lines. Use link=mqtt or link=espnow.")
        spec = self._specs[-1].successor(len(self._processes))
        self._processes.append(self._starter.start(spec, self._starter.link))
        self._await(lambda: len(self._master.roster.boards) == len(self._processes))

    def _await(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._master.timeout
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _process(self, board: int) -> BoardProcess:
        if self._starter.is_closed:
            raise Error("The fleet is closed. Connect again.")
        return self._processes[check_board(board, len(self._processes))]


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
    return SerialLink(
        [name for _, name in lines], replace(UART, round_trip=_ROUND_TRIP), "serial", need_all=True
    )


def _on_espnow(starter: _Starter, specs: list[BoardSpec]) -> Link:
    starter.link = config.for_espnow(*_RADIO)
    for spec in specs:
        starter.start(spec, starter.link, out_of_range=[mac_of(len(specs))] * spec.far)
    console, name = starter.group.open_pty()
    far = [mac_of(number) for number, spec in enumerate(specs) if spec.far]
    gateway = BoardSpec("gateway", scenario.DEFAULT_RAM, 1, False)
    starter.start(gateway, config.for_gateway(*_RADIO), console, out_of_range=far)
    return SerialLink([name], replace(ESPNOW, round_trip=_ROUND_TRIP), "gateway", need_all=True)


# Each starts the boards, and returns the host's link to them. The first is the default.
_WIRINGS: dict[str, Callable[[_Starter, list[BoardSpec]], Link]] = {
    "mqtt": _on_mqtt,
    "serial": _on_serial,
    "espnow": _on_espnow,
}


def open_backend(url: SplitResult, timeout: float) -> ProcessFleet:
    """Start the processes that a micropython:// URL describes, and connect to them."""
    options = Options(url, (*scenario.OPTIONS, "link", "sensor"), scenario.REPEATABLE)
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
