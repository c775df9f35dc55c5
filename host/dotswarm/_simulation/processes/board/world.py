"""What surrounds a simulated board, from world.json in its folder. The host may change it live.

| Key | Meaning |
|---|---|
| mac | Its MAC address, in hex |
| air | The folder in which radios announce themselves |
| networks | The Wi-Fi networks in range, by name: password, security, dhcp, channel, hidden |
| attempt_ms | How long one attempt to join a network takes |
| last_failure | Why joining last failed, which the driver keeps over a soft reset |
| most_txpower | The most dBm at which others understand its radio |
| last_channel | The highest channel that its radio takes |
| time_servers | The loopback port of each NTP server that it can reach, by name |
| chip | Its chip, which decides its fastest clock and the pins that have a converter |
| rated_mhz | The clock for which an original ESP32's eFuses rate it: 240, or 160 |
| joined | A network that the interface is on at start, as after a soft reset |
| packet_bytes | ESP-NOW's limit: 1470, or 250 |
| system_heap | The memory that Python's heap shares with the system |
| out_of_range | The MAC addresses that it cannot hear |
| wrong | Its products are off by one |
| adc | The reading of each pin that has a converter |
| faults | Faults, by name. Each new value starts one, which lasts until the radio is switched off |
"""

import json
from time import ticks_diff, ticks_ms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REFRESH_MS = 50


class World:
    """The facts in world.json, read again when they are 50 ms old."""

    def __init__(self) -> None:
        self._cured: dict[str, Any] = {}
        self._read()

    def get(self, key: str, default: "Any" = None) -> "Any":
        """Return the value of `key` in world.json, or `default`."""
        if ticks_diff(ticks_ms(), self._read_at) >= _REFRESH_MS:
            self._read()
        return self._facts.get(key, default)

    def has_fault(self, name: str) -> bool:
        """Say whether a fault has been started, and not cured since."""
        value = self.get("faults", self._cured).get(name)
        return value is not None and value != self._cured.get(name)

    def cure(self) -> None:
        """End every current fault, as switching the radio off does."""
        self._cured = self._facts.get("faults", {})

    def _read(self) -> None:
        with open("world.json") as file:
            self._facts: dict[str, Any] = json.load(file)
        self._read_at = ticks_ms()


world = World()
