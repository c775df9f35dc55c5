"""Keeps a board on its Wi-Fi network."""

from time import ticks_add, ticks_diff, ticks_ms

import network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def fresh_interface(settings: "dict[str, Any]") -> "network.WLAN":
    """Restart the station interface, which a soft reset does not do, and return it unconnected.

    It transmits at the `txpower` in `settings`, in dBm, or else at full power.
    """
    interface = network.WLAN(network.WLAN.IF_STA)
    if interface.active():
        try:
            interface.disconnect()
        except OSError:
            pass  # Switching it off works all the same.
        interface.active(False)
    interface.active(True)
    # Asleep between beacons, a board gets frames late, and on ESP-NOW never.
    interface.config(pm=network.WLAN.PM_NONE, txpower=settings.get("txpower", 20))
    return interface


class Station:
    """A Wi-Fi connection that starts afresh when no traffic has passed for a while.

    The driver rejoins by itself, but can get stuck, and its status can lie. So the only proof of a
    network is traffic.
    """

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._settings = settings
        self._patience_ms = int(1000 * settings.get("patience_s", 30))
        self.interface = network.WLAN(network.WLAN.IF_STA)
        self._join()

    def works(self) -> None:
        """Record that traffic has passed, which puts off the next restart."""
        self._restart_at = ticks_add(ticks_ms(), self._patience_ms)

    def is_up(self) -> bool:
        """Say whether the driver reports a connection. Rejoin first, if traffic is overdue."""
        if ticks_diff(ticks_ms(), self._restart_at) >= 0:
            self._join()
        return self.interface.isconnected()

    def _join(self) -> None:
        settings = self._settings
        try:
            fresh_interface(settings).connect(settings["ssid"], settings["password"])
        except (OSError, RuntimeError) as error:  # The port raises both.
            print("wifi:", error)
        self.works()
