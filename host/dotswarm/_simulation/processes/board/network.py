"""A stand-in for the ESP32 port's station interface, after ports/esp32/network_wlan.c.

Faults: `no_route` (it claims to be connected, and nothing passes) and `connect_raises`.
A board with `most_txpower` hears well, but nobody understands it when it transmits with more.
"""

from time import sleep_ms, ticks_diff, ticks_ms

from world import world

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STAT_IDLE = 1000
STAT_CONNECTING = 1001
STAT_GOT_IP = 1010
STAT_BEACON_TIMEOUT = 200
STAT_NO_AP_FOUND = 201
STAT_WRONG_PASSWORD = 202
STAT_HANDSHAKE_TIMEOUT = 204
STAT_NO_AP_FOUND_W_COMPATIBLE_SECURITY = 210
STAT_NO_AP_FOUND_IN_AUTHMODE_THRESHOLD = 211

_AUTH_EXPIRE = 2
_ASSOC_LEAVE = 8
_FOUR_WAY_HANDSHAKE_TIMEOUT = 15
_WPA2 = 3
_LAST_CHANNEL = 11  # Of ESP-IDF's default country. An access point can take a board beyond it.
_ATTEMPT_MS = 2500  # An estimate, as is the next.
_HANDSHAKE_ATTEMPTS = 2.5  # How much longer an attempt with a wrong password takes.
# While the driver tries, its status is "connecting" unless it last failed for one of these.
_SHOWN_REASONS = (
    STAT_NO_AP_FOUND,
    STAT_WRONG_PASSWORD,
    STAT_NO_AP_FOUND_W_COMPATIBLE_SECURITY,
    STAT_NO_AP_FOUND_IN_AUTHMODE_THRESHOLD,
)


class Station:
    """The state of the simulated Wi-Fi driver, which every WLAN object shares."""

    def __init__(self) -> None:
        self.ssid: str | None = world.get("joined")
        self.password = self.network().get("password", "")
        self.on = self.requested = self.associated = self.ssid is not None
        self.has_raised = False
        self.own_channel = 1
        self.power_save = 1
        self.reconnects = -1
        self.txpower = 20.0
        self.attempts = 0
        self.reason: int = world.get("last_failure", 0)  # Only getting an address clears it.
        self.attempted_at = ticks_ms()

    def network(self) -> "dict[str, Any]":
        """Return world.json's facts about the chosen Wi-Fi network: empty if it is out of range."""
        return world.get("networks", {}).get(self.ssid, {})

    def trying(self) -> bool:
        """Say whether the driver has been asked to join, and has not given up."""
        return self.on and self.requested and not 0 <= self.reconnects < self.attempts

    def connected(self) -> bool:
        """Make a new attempt to join if one is due; say whether the board has an address."""
        network = self.network()
        if self.associated and not network:
            self.associated, self.reason = False, STAT_BEACON_TIMEOUT
        if not self.associated and self.trying():
            obstacle, needed = self._obstacle(network), world.get("attempt_ms", _ATTEMPT_MS)
            if obstacle == _FOUR_WAY_HANDSHAKE_TIMEOUT:
                needed *= _HANDSHAKE_ATTEMPTS
            if ticks_diff(ticks_ms(), self.attempted_at) >= needed:
                self.attempted_at = ticks_ms()
                self.associated, self.reason = not obstacle, obstacle or self.reason
                self.attempts += not self.associated
        if self.associated and network.get("dhcp", True):
            self.reason = 0
            return True
        return False

    def is_understood(self) -> bool:
        """Say whether others can decode what this board transmits."""
        return self.txpower <= world.get("most_txpower", self.txpower)

    def has_route(self) -> bool:
        """Say whether packets can pass, which a fault may prevent even while Wi-Fi is connected."""
        return self.connected() and not world.has_fault("no_route")

    def channel(self) -> int:
        """Return the radio's channel. An access point forces its own."""
        return self.network().get("channel", 6) if self.associated else self.own_channel

    def _obstacle(self, network: "dict[str, Any]") -> int:
        if not network:
            return STAT_NO_AP_FOUND
        if not self.is_understood():
            return STAT_NO_AP_FOUND if network.get("hidden") else _AUTH_EXPIRE
        if self.password == network["password"]:
            return 0
        if not network["password"]:
            return STAT_NO_AP_FOUND_IN_AUTHMODE_THRESHOLD
        if not self.password:
            return STAT_NO_AP_FOUND_W_COMPATIBLE_SECURITY
        return _FOUR_WAY_HANDSHAKE_TIMEOUT


station = Station()


class WLAN:
    """The station interface, with the real one's methods and errors."""

    IF_STA = 0
    PM_NONE = 0
    SEC_WPA2_ENT = 5

    def __init__(self, interface: int = IF_STA) -> None:
        if interface != self.IF_STA:
            raise ValueError("invalid WLAN interface identifier")

    def active(self, on: "bool | None" = None) -> bool:
        """Switch the radio on or off, if asked to; say whether it is on."""
        if on is not None:
            if station.on and not on:
                station.associated = station.requested = False
                if station.has_raised or not world.has_fault("connect_raises"):
                    world.cure()
            station.on = on
        return station.on

    def connect(self, ssid: str, key: str) -> None:
        """Start to join a network."""
        self._need_radio()
        if (station.trying() and not station.connected()) or world.has_fault("connect_raises"):
            station.has_raised = True
            raise OSError("Wifi Internal State Error")
        station.ssid, station.password, station.requested = ssid, key, True
        station.associated, station.attempts, station.attempted_at = False, 0, ticks_ms()

    def disconnect(self) -> None:
        """Leave the network, and stop trying to join."""
        self._need_radio()
        if station.associated:
            station.reason = _ASSOC_LEAVE
        station.requested = station.associated = False

    def isconnected(self) -> bool:
        """Say whether the board has joined and has an address."""
        return station.connected()

    def status(self, name: "str | None" = None) -> int:
        """Return the connection's state, or with "rssi" the signal's strength."""
        connected = station.connected()
        if name == "rssi":
            if not station.associated:
                raise OSError("Wifi Not Connected")
            return -50
        if connected:
            return STAT_GOT_IP
        if station.reason == _ASSOC_LEAVE:
            return STAT_IDLE
        if station.trying() and station.reason not in _SHOWN_REASONS:
            return STAT_CONNECTING
        return station.reason or STAT_IDLE

    def scan(self) -> "list[tuple[bytes, bytes, int, int, int, bool]]":
        """List the networks in range."""
        if not station.on:
            raise OSError("STA must be active")
        sleep_ms(min(world.get("attempt_ms", _ATTEMPT_MS), _ATTEMPT_MS))
        return [
            (
                b"" if facts.get("hidden") else name.encode(),
                bytes(6),
                facts.get("channel", 6),
                -50,
                facts.get("security", _WPA2),
                False,
            )
            for name, facts in world.get("networks", {}).items()
        ]

    def config(
        self,
        name: str = "",
        *,
        pm: "int | None" = None,
        channel: int = 0,
        reconnects: "int | None" = None,
        txpower: "float | None" = None,
    ) -> "bytes | None":
        """Set power saving, the channel, the limit on attempts or the power; or get the "mac"."""
        if name == "mac":
            return bytes.fromhex(world.get("mac"))
        if station.trying() and not station.associated:
            raise OSError("Wifi Internal State Error")
        if channel:
            self._need_radio()
            if not 1 <= channel <= world.get("last_channel", _LAST_CHANNEL) or station.associated:
                raise RuntimeError("Wifi Unknown Error 0x0102")
            station.own_channel = channel
        if txpower is not None:
            self._need_radio()
            if not 8 <= int(4 * txpower) <= 84:
                raise RuntimeError("Wifi Unknown Error 0x0102")
            station.txpower = txpower
        if pm is not None:
            station.power_save = pm
        if reconnects is not None:
            station.reconnects = reconnects
        return None

    def ifconfig(self) -> "tuple[str, ...]":
        """Return the address, netmask, gateway and DNS server, which here are all alike."""
        return ("127.0.0.1" if station.connected() else "0.0.0.0",) * 4

    def _need_radio(self) -> None:
        if not station.on:
            raise OSError("Wifi Not Started")
