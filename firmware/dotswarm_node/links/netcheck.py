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
_ATTEMPTS = 3  # A first attempt to join can fail where the next works.
_ATTEMPT_SECONDS = 7  # By then, an attempt has surely ended.


def check(config: "dict[str, Any]", seconds: float) -> "tuple[str, Any]":
    """Return the step that failed and a detail, or "ok" and the board's IP address."""
    settings = config["mqtt"]
    interface = fresh_interface(settings["wifi"])
    try:
        failure = _join(interface, settings["wifi"], seconds)
        if not failure and settings.get("authority"):
            failure = _set_clock(settings, seconds)
        failure = failure or _dial(dict(settings, wifi=None), config["name"], seconds)
        return failure or ("ok", interface.ifconfig()[0])
    finally:
        # The default, which a soft reset would not restore. A joining interface refuses it.
        fresh_interface(settings["wifi"]).config(reconnects=-1)


def _join(
    interface: "network.WLAN", wifi: "dict[str, Any]", seconds: float
) -> "tuple[str, Any] | None":
    """Join the network. Return the step that failed and a detail, or None."""
    seen = {found[0]: found[4] for found in interface.scan()}
    enterprise = [getattr(network.WLAN, name, -1) for name in _ENTERPRISE]
    if seen.get(wifi["ssid"].encode()) in enterprise:
        return "enterprise", None
    # While it retries by itself, the port reports most failures as "connecting".
    interface.config(reconnects=0)
    deadline = ticks_add(ticks_ms(), int(1000 * seconds))
    status = None
    for _ in range(_ATTEMPTS):
        outcome = _attempt(interface, wifi, deadline)
        if outcome == network.STAT_GOT_IP:
            return None
        if outcome is None:
            break
        status = outcome
    if status is None:  # The port may still show the failure of an earlier test.
        status = interface.status() if seconds >= _ATTEMPT_SECONDS else network.STAT_CONNECTING
    if status in _WRONG_PASSWORD:
        return "wrong password", status
    try:
        interface.status("rssi")  # Only an associated board has one.
        return "no address", None
    except OSError:
        pass
    unanswered = status in (network.STAT_NO_AP_FOUND, network.STAT_CONNECTING)
    if unanswered and wifi["ssid"].encode() not in seen:
        return "no network", list(seen)
    return "cannot join", status


def _attempt(interface: "network.WLAN", wifi: "dict[str, Any]", deadline: "Any") -> "int | None":
    """Try once to join. Return the status in which that ends, or None if none shows in time."""
    interface.connect(wifi["ssid"], wifi["password"])
    earlier = interface.status()  # The port shows its last failure until there is a new one.
    while ticks_diff(deadline, ticks_ms()) > 0:
        sleep_ms(50)
        status = interface.status()
        if status == network.STAT_GOT_IP or status not in (earlier, network.STAT_CONNECTING):
            return status
    return None


def _set_clock(settings: "dict[str, Any]", seconds: float) -> "tuple[str, Any] | None":
    """Ask the time server. Return the step that failed and a detail, or None.

    The clock may be set already, but it will not be after the next loss of power.
    """
    from . import tls

    deadline = ticks_add(ticks_ms(), int(1000 * seconds))
    while True:
        try:
            tls.set_clock(settings)
            return None
        except OSError as error:
            if ticks_diff(deadline, ticks_ms()) <= 0:
                return "no time", str(error)
        sleep_ms(1000)


def _dial(settings: "dict[str, Any]", name: str, seconds: float) -> "tuple[str, Any] | None":
    """Connect to the broker. Return the step that failed and a detail, or None."""
    link = MqttLink(settings, frames.address_of(name))
    deadline = ticks_add(ticks_ms(), int(1000 * seconds))
    try:
        while not link.connections:
            link.receive()
            if isinstance(link.error, RefusedError):
                return "refused", link.error.args[1]
            if isinstance(link.error, ValueError) and settings.get("authority"):
                from . import tls

                return "untrusted", (str(link.error), tls.year())
            if ticks_diff(deadline, ticks_ms()) <= 0:
                return "unreachable", str(link.error or "no answer")
            link.wait()
        return None
    finally:
        link.close()
