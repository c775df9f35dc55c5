"""The rv32:// fleet: the emulator's clock, channels and faults, with MicroPython on each board."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import SplitResult

from dotswarm._common.roles import DEFAULT_ROLES
from dotswarm._common.url import Options
from dotswarm._simulation import scenario
from dotswarm._simulation.emulator.backend import OPTIONS, Emulator, read_channel
from dotswarm._simulation.emulator.costs import CYCLES_PER_INSTRUCTION
from dotswarm_protocol import frames
from dotswarm_protocol.signing import KEY_BYTES

from . import links
from .board import Model, Rv32Board
from .cabled import GATEWAY_NAME, CabledBoard, CabledEspNow, CabledUart, Gateway
from .flash import Flash
from .processor import shared_processor
from .tally import Tally

MAX_BOARDS = 256
DEFAULT_FREE, MAX_FREE = 100_000, 32 * 2**20
# By the emulator's name for the channel. The first is the default.
_LINKS: dict[str, type[links.LinkEnd]] = {
    "wifi": links.Broker,
    "ideal": links.Broker,
    "espnow": links.Radio,
    "uart": links.SerialLine,
}


class Rv32Emulator(Emulator):
    """An emulator whose boards run MicroPython on an emulated RISC-V processor."""

    location = "the RV32 emulator"

    def __init__(self, model: Model, *arguments: Any) -> None:
        """Take the model of board, and then the emulator's own arguments."""
        self._model = model
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self.flashes: dict[int, Flash] = {}
        super().__init__(*arguments)
        self.gateway_tally = Tally()
        if isinstance(self._channel, CabledEspNow):
            self._boot_gateway(self._channel)

    def instructions(self) -> list[int]:
        return [self.tallies[number].instructions for number in range(len(self.boards))]

    def least_system_free(self) -> list[int]:
        """Return the fewest bytes that each board's system has had free since it booted."""
        return [board.least_system_free() for board in self.boards if isinstance(board, Rv32Board)]

    def _boot(self, number: int, boot: int) -> Rv32Board:
        if number not in self.flashes:
            self.flashes[number] = Flash(self._model.processor.littlefs, self._specs[number].flash)
        make: Callable[..., Rv32Board] = Rv32Board
        if isinstance(self._channel, CabledUart):
            cable = self._channel.cables[frames.address_of(self._specs[number].name)]
            make = partial(CabledBoard, cable)
        return make(
            self._specs[number],
            boot,
            self.clock,
            self._channel,
            self._to_host,
            self.flashes[number],
            self._key,
            self._model,
            self.tallies[number],
        )

    def _boot_gateway(self, channel: CabledEspNow) -> None:
        spec = scenario.BoardSpec(GATEWAY_NAME, scenario.DEFAULT_RAM, 1, False, flash=0)
        model = replace(self._model, link=links.GatewayRadio)
        surroundings = (
            self.clock,
            channel,
            self._to_host,
            Flash(model.processor.littlefs, 0),
            self._key,
        )
        channel.add_gateway(
            Gateway(channel.cable, spec, 1, *surroundings, model, self.gateway_tally)
        )


def open_backend(url: SplitResult, timeout: float) -> Rv32Emulator:
    """Boot the boards that an rv32:// URL describes."""
    options = Options(url, (*OPTIONS, "sensor", "free", "cpi", "gc_pause"), scenario.REPEATABLE)
    specs = scenario.read_boards(url, options, default=4, most=MAX_BOARDS, roles=DEFAULT_ROLES)
    link = _LINKS[options.choice("link", list(_LINKS))]
    own = {"uart": CabledUart, "espnow": CabledEspNow} if options.texts("baud") else {}
    channel, odds = read_channel(options, {"espnow": links.LossyEspNow, **own})
    free = options.number("free", DEFAULT_FREE, 1000, MAX_FREE)
    cpi = options.number("cpi", CYCLES_PER_INSTRUCTION, 0.1, 100)
    seed = options.number("seed", 0, 0, float("inf"))
    # The key comes from the seed, since a frame's bytes bear on what it costs.
    has_key = options.choice("key", ["on", "off"]) == "on"
    key = random.Random(seed).randbytes(KEY_BYTES).hex() if has_key else ""
    model = Model(shared_processor(), link, free, cpi, options.number("gc_pause", 0.0, 0, 10))
    return Rv32Emulator(model, specs, channel, odds, key, seed, timeout)
