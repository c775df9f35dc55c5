"""The micropython:// fleet."""

from dataclasses import asdict
from urllib.parse import SplitResult

from .. import scenario
from ..errors import Error
from ..links.driver import Driver, Link
from ..links.mqtt import MqttLink
from ..master.profiles import LOOPBACK
from ..url import Options
from .boards import BoardProcesses
from .broker import Broker
from .group import ProcessGroup

MAX_BOARDS = 256


class ProcessFleet(Driver):
    def __init__(
        self, group: ProcessGroup, boards: BoardProcesses, link: Link, timeout: float
    ) -> None:
        super().__init__(link, len(boards.specs), timeout)
        self.place = "MicroPython processes"
        self.faults = self._boards = boards
        self._group = group
        self._doomed = [number for number, spec in enumerate(boards.specs) if spec.doomed]

    def loaded(self) -> None:
        while self._doomed:
            self._boards.kill(self._doomed.pop())

    def diagnose(self) -> Error | None:
        return super().diagnose() or self._boards.crash()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._group.close()


def open_backend(url: SplitResult, timeout: float) -> ProcessFleet:
    options = Options(url, (*scenario.OPTIONS, "link"))
    specs = scenario.read_boards(url, options, default=4, most=MAX_BOARDS)
    options.choice("link", ["mqtt"])
    group = ProcessGroup()
    try:
        account = Broker(group).account
        boards = BoardProcesses(group, specs, {"link": "mqtt", "mqtt": asdict(account)})
        return ProcessFleet(group, boards, MqttLink(account, LOOPBACK), timeout)
    except BaseException:
        group.close()
        raise
