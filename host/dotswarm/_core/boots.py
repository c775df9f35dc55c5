"""Decides which of a board's boots is the current one, though frames come late and out of order."""

from dataclasses import dataclass

from dotswarm_protocol import frames


@dataclass
class _Known:
    """A board's newest boot, and the last serial number that was issued before it was heard."""

    boot: int
    serial: int


class Boots:
    """The newest boot of each address.

    Boot numbers are random, so they have no order, and a HELLO may be a late one from a boot that
    has ended. A REPLY does show the order. If its ticket was issued after one boot was heard, the
    boot that answers is the later of the two.
    """

    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}

    def add(self, address: int, boot: int, serial: int) -> None:
        """Record an address's newest boot. `serial` is the last number that was issued."""
        self._known[address] = _Known(boot, serial)

    def is_newest(self, address: int, boot: int) -> bool:
        """Say whether `boot` is the newest of a known address."""
        return self._known[address].boot == boot

    def note_reply(self, address: int, boot: int, ticket: int, serial: int) -> None:
        """Make `boot` the newest, if it has answered a request that is recent enough."""
        known = self._known[address]
        if boot != known.boot and (serial - ticket) & frames.ID_MASK < serial - known.serial:
            self.add(address, boot, serial)
