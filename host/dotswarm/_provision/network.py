"""Has a board test its own radio and network, and says which step failed."""

from collections.abc import Callable
from typing import Any

from dotswarm._common.errors import InputError, LinkError
from dotswarm._common.wording import listed, printable
from dotswarm._links.account import PASSWORD_VARIABLE

from .config import Config, link_of, txpower_of, with_txpower
from .deploy import CONFIG_FILE
from .repl import Repl

WIFI_PASSWORD_VARIABLE = "DOTSWARM_WIFI_PASSWORD"
LEAST_TXPOWER, FULL_TXPOWER = 2, 20  # In dBm, as esp_wifi_set_max_tx_power takes it.
_LOW_TXPOWER = 8.5  # At which C3 boards with a poor antenna or regulator are reported to work.
_LAST_WORLD_CHANNEL = 11  # Of ESP-IDF's default country, which MicroPython never changes.
_BLOCKING_SECONDS = 40  # For the scan, and for looking up names.
_STATION = "import network\nstation = network.WLAN(network.WLAN.IF_STA)\n"
_OTHER_WAYS = (
    "Boards cannot join 5 GHz, enterprise or captive-portal networks: use a phone's 2.4 GHz "
    "hotspot, USB (--link serial) or ESP-NOW (--link espnow)."
)
_REFUSALS = {
    2: "its client id or keep-alive; allow a keep-alive of 10 s in the broker",
    4: f"its login; check the user in --fleet, and {PASSWORD_VARIABLE}",
    5: f"its login; check the user in --fleet, and {PASSWORD_VARIABLE}",
    0x80: "its topics; let this user read and write dotswarm/#",
}


def check_channel(repl: Repl, config: Config) -> None:
    """Raise InputError if a board refuses its ESP-NOW channel, as it then would at each boot."""
    if link_of(config) not in ("espnow", "gateway"):
        return
    channel = config["espnow"]["channel"]
    if channel > _LAST_WORLD_CHANNEL and not repl.evaluate(
        f"{_STATION}station.active(False)\nstation.active(True)\n"
        f"try:\n station.config(channel={channel})\n print(True)\n"
        "except (OSError, RuntimeError): print(False)"
    ):
        raise InputError(
            f"The board on {repl.port} refuses channel {channel}, which some countries forbid; "
            f"give every board of the fleet a --channel of 1 to {_LAST_WORLD_CHANNEL}."
        )


def switch_radio(repl: Repl, on: bool) -> None:
    """Switch a board's radio on or off. It stays so over a soft reset."""
    repl.run(f"{_STATION}station.active({on})")


def check_network(
    repl: Repl, config: Config, seconds: float, note: Callable[[str], None]
) -> Config:
    """Have a board join Wi-Fi and reach the broker, or raise LinkError.

    A board that cannot join, and has no transmit power set, tries again at a low one. Return the
    configuration that worked. `seconds` is the timeout for each step.
    """
    note(f"{repl.port}: testing the network.")
    step, detail = _test(repl, seconds, {})
    if txpower_of(config) is None and _may_be_unheard(step, detail):
        note(f"{repl.port}: it did not join; trying at {_LOW_TXPOWER} dBm, as some boards need.")
        config = with_txpower(config, _LOW_TXPOWER)
        second = _test(repl, seconds, {"txpower": _LOW_TXPOWER})
        if second[0] != "cannot join":  # Which would say the least about the cause.
            step, detail = second
    if step != "ok":
        raise LinkError(f"The board on {repl.port} {_explain(step, detail, config['mqtt'])}")
    power = "" if txpower_of(config) is None else f" at --txpower {txpower_of(config):g}"
    note(f"{repl.port}: it has the address {detail}, and reaches the broker{power}.")
    return config


def _test(repl: Repl, seconds: float, wifi: Config) -> tuple[str, Any]:
    """Run the test with the board's stored settings, and `wifi` in place of some of them."""
    step, detail = repl.evaluate(
        "import json\nfrom dotswarm_node.links import netcheck\n"
        f"with open({CONFIG_FILE!r}) as f: config = json.load(f)\n"
        f"config['mqtt']['wifi'].update({wifi!r})\n"
        f"print(netcheck.check(config, {seconds}))",
        3 * seconds + _BLOCKING_SECONDS,
    )
    return step, detail


def _may_be_unheard(step: str, detail: Any) -> bool:
    """Say whether a failure could come from the access point's not understanding the board."""
    if step == "no network":
        return b"" in detail  # A hidden network shows its name only to a board that asks for it.
    return step in ("cannot join", "wrong password", "no address")


def _explain(step: str, detail: Any, mqtt: Config) -> str:
    ssid, broker = repr(mqtt["wifi"]["ssid"]), f"{mqtt['host']}:{mqtt['port']}"
    match step:
        case "no network":
            seen = listed(sorted(repr(name.decode(errors="replace")) for name in detail if name))
            return f"finds no network called {ssid}; it sees {seen or 'none'}. {_OTHER_WAYS}"
        case "enterprise":
            return f"finds that {ssid} is an enterprise network. {_OTHER_WAYS}"
        case "wrong password":
            return (
                f"has the wrong password for {ssid}; run flash again with --ssid to type it "
                f"anew, or mend {WIFI_PASSWORD_VARIABLE}."
            )
        case "no address":
            return f"joined {ssid} but got no address; check the router's DHCP and MAC filter."
        case "no time":
            return (
                f"joined {ssid}, but needs the date for TLS, and got {detail}; name a time server "
                "that it can reach with --ntp, such as your router."
            )
        case "untrusted":
            cause, year = detail
            return (
                f"reached the broker at {broker}, but does not trust it "
                f"({printable(' '.join(cause.split()))}); check the host and ca= in --fleet. Its "
                f"time server says that the year is {year}; if not, name another with --ntp."
            )
        case "unreachable":
            return (
                f"joined {ssid} but cannot reach the broker at {broker} ({detail}); check that it "
                f"runs, and that no firewall or guest isolation blocks it. {_OTHER_WAYS}"
            )
        case "refused":
            why = _REFUSALS.get(detail, f"it with code {detail}; see the broker's log")
            return f"reached the broker at {broker}, which refused {why}."
    return (
        f"cannot join {ssid} (status {detail}); move it nearer the router, or try a longer "
        f"--timeout or another --txpower. {_OTHER_WAYS}"
    )
