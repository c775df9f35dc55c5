"""Tests each step from joining Wi-Fi to reaching the broker. Only `dotswarm flash` loads it."""

from time import sleep_ms, ticks_add, ticks_diff, ticks_ms

import network

from dotswarm_protocol import frames

from .mqtt import MqttLink, RefusedError
from .wifi import fresh_interface

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ENTERPRISE = (
    "SEC_WPA_ENT",
    "SEC_WPA2_ENT",
    "SEC_WPA3_ENT",
    "SEC_WPA2_WPA3_ENT",
    "SEC_WPA3_ENT_192",
)
_FOUR_WAY_HANDSHAKE_TIMEOUT = 15  # An 802.11 reason that the port passes on without a name.
_WRONG_PASSWORD = (
    _FOUR_WAY_HANDSHAKE_TIMEOUT,
    network.STAT_HANDSHAKE_TIMEOUT,
    network.STAT_WRONG_PASSWORD,
    # A password for an open network, or none for a closed one.
    network.STAT_NO_AP_FOUND_IN_AUTHMODE_THRESHOLD,
    network.STAT_NO_AP_FOUND_W_COMPATIBLE_SECURITY,
)


def check(config: "dict[str, Any]", seconds: float) -> "tuple[str, Any]":
    """Return the step that failed and a detail, or "ok" and the board's IP address."""
    settings = config["mqtt"]
    interface = fresh_interface()
    try:
        failure = _join(interface, settings["wifi"], seconds)
        failure = failure or _dial(dict(settings, wifi=None), config["name"], seconds)
        return failure or ("ok", interface.ifconfig()[0])
    finally:
        # The default, which a soft reset would not restore. A joining interface refuses it.
        fresh_interface().config(reconnects=-1)


def _join(
    interface: "network.WLAN", wifi: "dict[str, Any]", seconds: float
) -> "tuple[str, Any] | None":
    """Join the network. Return the step that failed and a detail, or None."""
    seen = {found[0]: found[4] for found in interface.scan()}
    enterprise = [getattr(network.WLAN, name, -1) for name in _ENTERPRISE]
    if seen.get(wifi["ssid"].encode()) in enterprise:
        return "enterprise", None
    # While it retries, the port reports most failures as "connecting".
    interface.config(reconnects=2)
    interface.connect(wifi["ssid"], wifi["password"])
    deadline = ticks_add(ticks_ms(), int(1000 * seconds))
    # A first attempt can fail where the next works, so only the last status counts.
    while not interface.isconnected() and ticks_diff(deadline, ticks_ms()) > 0:
        sleep_ms(50)
    if interface.isconnected():
        return None
    try:
        interface.status("rssi")  # Only an associated board has one.
        return "no address", None
    except OSError:
        status = interface.status()
    if status == network.STAT_NO_AP_FOUND:
        return "no network", [name for name in seen if name]
    return "wrong password" if status in _WRONG_PASSWORD else "cannot join", status


def _dial(settings: "dict[str, Any]", name: str, seconds: float) -> "tuple[str, Any] | None":
    """Connect to the broker. Return the step that failed and a detail, or None."""
    link = MqttLink(settings, frames.address_of(name))
    deadline = ticks_add(ticks_ms(), int(1000 * seconds))
    try:
        while not link.connections:
            link.receive()
            if isinstance(link.error, RefusedError):
                return "refused", link.error.args[1]
            if ticks_diff(deadline, ticks_ms()) <= 0:
                return "unreachable", str(link.error or "no answer")
            link.wait()
        return None
    finally:
        link.close()
