"""Has a board test its own network, and says which step failed."""

from typing import Any

from dotswarm._common.errors import LinkError
from dotswarm._common.wording import listed
from dotswarm._links.account import PASSWORD_VARIABLE

from .config import Config
from .deploy import CONFIG_FILE
from .repl import Repl

WIFI_PASSWORD_VARIABLE = "DOTSWARM_WIFI_PASSWORD"
_SCAN_SECONDS = 20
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


def check_network(repl: Repl, config: Config, seconds: float) -> str:
    """Have a board join Wi-Fi and reach the broker. Return its IP address, or raise LinkError.

    `seconds` is the timeout for each of the two steps.
    """
    step, detail = repl.evaluate(
        "import json\nfrom dotswarm_node.links import netcheck\n"
        f"with open({CONFIG_FILE!r}) as f: config = json.load(f)\n"
        f"print(netcheck.check(config, {seconds}))",
        2 * seconds + _SCAN_SECONDS,
    )
    if step != "ok":
        raise LinkError(f"The board on {repl.port} {_explain(step, detail, config['mqtt'])}")
    return str(detail)


def _explain(step: str, detail: Any, mqtt: Config) -> str:
    ssid, broker = repr(mqtt["wifi"]["ssid"]), f"{mqtt['host']}:{mqtt['port']}"
    match step:
        case "no network":
            seen = listed(sorted(repr(name.decode(errors="replace")) for name in detail))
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
        case "unreachable":
            return (
                f"joined {ssid} but cannot reach the broker at {broker} ({detail}); check that it "
                f"runs, and that no firewall or guest isolation blocks it. {_OTHER_WAYS}"
            )
        case "refused":
            why = _REFUSALS.get(detail, f"it with code {detail}; see the broker's log")
            return f"reached the broker at {broker}, which refused {why}."
    return f"cannot join {ssid} (status {detail}); move it nearer the router. {_OTHER_WAYS}"
