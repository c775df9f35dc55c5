"""The boards and channels of an rv32:// fleet with `baud=`, whose lines are `Cable`s.

On ESP-NOW, the gateway is then one more chip that runs the firmware.
"""

from collections import defaultdict
from typing import Any

from dotswarm._provision import config
from dotswarm._simulation.emulator.channels import Deliver, Uart
from dotswarm_protocol import frames
from dotswarm_protocol.packing import packed

from .board import Rv32Board
from .cable import Cable
from .links import LossyEspNow, SerialLine
from .processor import Call

GATEWAY_NAME = "gateway"
_GATEWAY = frames.address_of(GATEWAY_NAME)


class CabledBoard(Rv32Board):
    """A board whose console is on a cable."""

    def __init__(self, cable: Cable, *arguments: Any) -> None:
        """Take the cable, and then the arguments of any board."""
        self._cable = cable
        super().__init__(*arguments)

    def announce(self) -> None:
        self._cable.write(b"".join(map(packed, self._sent_at_boot)))

    def _power_on(self) -> None:
        self._typed = SerialLine(self.address)  # Only its queue is used.
        super()._power_on()
        self._cable.plug(self._type, self._pass_on)

    def _type(self, data: bytes) -> None:
        if self.alive:
            self._typed.unread.append(data)
            self._wake()

    def _pass_on(self, frame: bytes) -> None:
        self._send([frame])

    def _answer(self) -> int | None:
        call, (a, b, _) = self._chip.mailbox.call, self._chip.mailbox.arguments
        if self._booting:
            return super()._answer()
        match call:
            case Call.INPUT:
                data = self._typed.read(b)
                self._chip.memory(a, len(data))[:] = data
                self._tally.turn.did_io |= bool(data)
                return len(data)
            case Call.WAIT if self._typed.unread:
                return 0
            case Call.PRINT:
                data = bytes(self._chip.memory(a, b))
                self._note_printed(data)
                self._tally.turn.did_io = True
                self._spend(self._cable.write(data))
                return 0
            case Call.BAUD:
                self._cable.board_baud = a
                return 0
        return super()._answer()


class Gateway(CabledBoard):
    """The board between the cable and the radio."""

    def _settings(self) -> config.Config:
        return super()._settings() | {"roles": ["gateway"]}

    def _pass_on(self, frame: bytes) -> None:
        self._to_host(frame)


class CabledUart(Uart):
    """A cable to each board. The cables take the time, and this adds only faults and counts."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.cables: dict[int, Cable] = defaultdict(lambda: Cable(self._clock, self.speed))

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        super().to_boards({address: self.cables[address].send for address in boards}, frame)

    def _cross(self, pair: tuple[int, int], frame: bytes, deliver: Deliver) -> float:
        self._count(frame)
        self._arrive(pair, self._clock.now, frame, deliver)
        return self._clock.now

    def _delay(self) -> float:
        return 0


class CabledEspNow(LossyEspNow):
    """The radio, with a `Gateway` on a cable in place of the emulator's model of one."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.cable = Cable(self._clock, self.speed)
        self._to_gateway: Deliver = lambda frame: None

    def add_gateway(self, gateway: Gateway) -> None:
        """Give the gateway the frames for the host, and no longer those for boards."""
        self._to_gateway = self.listeners.pop(gateway.address)

    def to_boards(self, boards: dict[int, Deliver], frame: bytes) -> None:
        self.cable.send(frame)

    def to_host(self, source: int, frame: bytes, deliver: Deliver) -> float:
        if source != _GATEWAY:
            return super().to_host(source, frame, deliver)
        destination = frames.read_header(memoryview(frame))[2]
        boards = {
            address: board
            for address, board in self.listeners.items()
            if destination in (address, frames.EVERYONE)
        }
        self._transmit(boards, frame)
        return self._air.free_at

    def _enqueue(self, frame: bytes, deliver: Deliver) -> None:
        self._to_gateway(frame)
