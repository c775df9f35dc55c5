"""Turns `flash`'s options, the environment and prompts into a board's configuration.

Whatever the user does not give stays as it is on the board.
"""

import getpass
import ipaddress
import os
import re
import sys
from dataclasses import dataclass, field, replace

from dotswarm._common.errors import InputError
from dotswarm._common.roles import DEFAULT_ROLES, ROLES, roles_for
from dotswarm._common.wording import listed
from dotswarm._links.account import DEFAULT_FLEET, PASSWORD_VARIABLE, Account, check_fleet_name
from dotswarm._provision import config
from dotswarm._provision.config import Config
from dotswarm._provision.network import FULL_TXPOWER, LEAST_TXPOWER, WIFI_PASSWORD_VARIABLE
from dotswarm._provision.repl import Interpreter
from dotswarm._provision.sensors import check_pins
from dotswarm._settings import keys, records
from dotswarm._simulation.scenario import DEFAULT_RAM
from dotswarm_protocol import frames

_DEFAULT_CHANNEL = 1
_ID_DIGITS = 6


@dataclass
class Setup:
    """The options of `flash` that go into a board's configuration. None means not given."""

    link: str | None
    name: str | None
    name_is_prefix: bool
    fleet: str | None
    ssid: str | None
    fleet_name: str | None
    channel: int | None
    ram: int | None
    roles: list[str] | None
    sensors: Config | None
    key: str | None  # "new" or "none".
    flash: int | None
    txpower: float | None
    ntp: str | None
    updates: bool | None
    _typed: dict[str, str] = field(default_factory=dict, repr=False)  # Passwords, by prompt.

    def __post_init__(self) -> None:
        if self.link not in (None, *config.LINKS):
            raise InputError(
                f"There is no link {self.link!r}; the links are {listed(config.LINKS)}."
            )
        room = frames.MAX_NAME_BYTES - (1 + _ID_DIGITS) * self.name_is_prefix
        if self.name is not None and not (self.name.isprintable() and _fits(self.name, 1, room)):
            raise InputError(f"--name takes 1 to {room} bytes of printable text.")
        if self.ssid is not None and not _fits(self.ssid, 1, 32):
            raise InputError("--ssid takes the name of a Wi-Fi network, of 1 to 32 bytes.")
        if self.txpower is not None and not LEAST_TXPOWER <= self.txpower <= FULL_TXPOWER:
            raise InputError(f"--txpower takes {LEAST_TXPOWER} to {FULL_TXPOWER} dBm.")
        if self.ntp is not None and not re.fullmatch(r"[A-Za-z0-9._-]{1,253}", self.ntp):
            raise InputError("--ntp takes a time server's name or IPv4 address, without a port.")
        if self.key not in (None, "new", "none"):
            raise InputError(
                f"--key takes new or none. For a key of your own, set {keys.VARIABLE}."
            )
        if self.key is not None and os.environ.get(keys.VARIABLE):
            raise InputError(
                f"{keys.VARIABLE} is set, and would put its key back at the next flash; "
                "unset it, or leave out --key."
            )
        self._fresh_key = keys.new_key()
        if self.fleet_name is not None:
            check_fleet_name(self.fleet_name)
        if self.roles is not None and not set() < set(self.roles) <= ROLES.keys():
            raise InputError(f"--roles takes some of {listed(ROLES, 20)}, between commas.")

    def configure(self, old: Config, found: Interpreter) -> Config:
        """Return a board's new configuration: these options, applied to the one that it has."""
        old_link = config.link_of(old) if old else "serial"
        link = self.link or ("mqtt" if self.ssid or self.fleet else old_link)
        if (self.ssid or self.fleet) and link != "mqtt":
            raise InputError(f"--ssid and --fleet are for --link mqtt, not {link}.")
        if (self.channel or self.fleet_name) and link not in ("espnow", "gateway"):
            raise InputError("--channel and --fleet-name are for --link espnow or gateway.")
        if self.txpower and link == "serial":
            raise InputError("--txpower is for --link mqtt, espnow or gateway.")
        if link == "mqtt":
            settings = self._mqtt(old.get("mqtt", {}), found)
        elif link == "serial":
            settings = config.for_serial()
        else:
            radio = old.get("espnow", {})
            settings = (config.for_gateway if link == "gateway" else config.for_espnow)(
                self.fleet_name or radio.get("fleet", DEFAULT_FLEET),
                self.channel or radio.get("channel", _DEFAULT_CHANNEL),
            )
        ram = self.ram or old.get("ram", DEFAULT_RAM)
        new = config.updated(old, config.complete(self._name(old, found), ram, settings))
        new["key"] = self._key(old, config.key_name(new))
        self._set_update_key(new)
        if self.flash is not None:
            new["flash"] = self.flash
        if txpower := self.txpower or config.txpower_of(old):
            new = config.with_txpower(new, txpower)
        if self.ntp:
            new["mqtt"] = self._add_time_server(new, self.ntp, found)
        if self.roles or self.sensors:
            new = self._add_roles(new)
        check_pins(new, found.chip)
        return new

    def _add_time_server(self, new: Config, host: str, found: Interpreter) -> Config:
        """Return the configuration's `mqtt` section with this time server in it."""
        if new["link"] != "mqtt" or not new["mqtt"].get("authority"):
            raise InputError("--ntp is for a broker with TLS (mqtts://); nothing else needs it.")
        if found.platform == "esp32" and _is_out_of_reach(host):
            raise InputError(
                f"A board cannot reach a time server at {host}; give --ntp with its IPv4 address "
                "on the network."
            )
        return {**new["mqtt"], "ntp": host}

    def _key(self, old: Config, fleet: str) -> str:
        """Choose a board's secret key: by --key, or else the fleet's, the board's, or a new one."""
        if self.key is not None:
            return self._fresh_key if self.key == "new" else ""
        if (known := keys.known_key(fleet)) is not None:
            return known
        # A computer that is new to the fleet learns the key from its board.
        return str(old["key"]) if keys.is_key(old.get("key")) else self._fresh_key

    def _set_update_key(self, new: Config) -> None:
        """Give a board that is to allow updates a key of its own, unless it has one."""
        old_key, is_gateway = new.pop("update_key", None), config.link_of(new) == "gateway"
        if self.updates and is_gateway:
            raise InputError("A gateway stays on USB, where flash updates it; leave out --updates.")
        if self.updates or (self.updates is None and old_key and not is_gateway):
            new["update_key"] = old_key if keys.is_key(old_key) else keys.new_key()

    def _add_roles(self, new: Config) -> Config:
        if config.link_of(new) == "gateway":
            raise InputError(
                "A gateway only passes frames on; leave out --roles, --adc and --sensor."
            )
        roles = [*(self.roles or new.get("roles", DEFAULT_ROLES))]
        if self.sensors:
            new["sensors"] = self.sensors
            roles.append("sensors")
        if new["link"] != "espnow" and (on_air := {"relay", "combiner"}.intersection(roles)):
            raise InputError(f"The {max(on_air)} role is for --link espnow.")
        if "sensors" in roles and "sensors" not in new:
            raise InputError("The sensors role needs a sensor; give --adc or --sensor.")
        return {**new, "roles": roles_for(roles)}

    def _name(self, old: Config, found: Interpreter) -> str:
        if self.name and not self.name_is_prefix:
            return self.name
        if not self.name and "name" in old:
            return str(old["name"])
        prefix = self.name or re.sub("[^a-z0-9]", "", found.chip.lower())[:16]
        return f"{prefix}-{found.chip_id[-_ID_DIGITS:]}"

    def _mqtt(self, old: Config, found: Interpreter) -> Config:
        account = self._account(old)
        if found.platform == "esp32" and _is_out_of_reach(account.host):
            raise InputError(
                f"A board cannot reach a broker at {account.host}; give --fleet with this "
                "computer's IPv4 address on the network, as `dotswarm broker --lan` prints it."
            )
        wifi = old.get("wifi") or {}
        ssid = self.ssid or wifi.get("ssid")
        if not ssid:
            raise InputError("--link mqtt needs a Wi-Fi network; name it with --ssid.")
        password = os.environ.get(WIFI_PASSWORD_VARIABLE, None if self.ssid else wifi["password"])
        if password is None:
            password = self._ask(
                f"Wi-Fi password for {ssid} (empty if open)", WIFI_PASSWORD_VARIABLE
            )
        if not _fits(password, 0, 64):
            raise InputError("A Wi-Fi password has at most 64 bytes; check the one that you gave.")
        if not self.fleet and old.get("authority"):
            return {"link": "mqtt", "mqtt": {**old, "wifi": {"ssid": ssid, "password": password}}}
        ca = account.ca and os.path.abspath(account.ca)
        return config.for_mqtt(replace(account, ca=ca), ssid, password)

    def _account(self, old: Config) -> Account:
        if old and not self.fleet:
            return config.account_of(old)
        account = Account.parse(self.fleet or _usual_broker())
        if account.user and not account.password:
            same = old and config.account_of(old).login == account.login
            prompt = f"Broker password for {account.login}"
            password = old["password"] if same else self._ask(prompt, PASSWORD_VARIABLE)
            return replace(account, password=password)
        return account

    def _ask(self, prompt: str, variable: str) -> str:
        """Ask for a password, once for all boards; `variable` is the way to give it unattended."""
        if prompt not in self._typed:
            if not sys.stdin.isatty():
                raise InputError(f"There is no terminal to ask for a password; set {variable}.")
            try:
                self._typed[prompt] = getpass.getpass(f"{prompt}: ")
            except UnicodeError:
                raise InputError(f"That password is not UTF-8 text; set {variable}.") from None
        return self._typed[prompt]


def _usual_broker() -> str:
    """Return the broker URL for a board that has none: DOTSWARM_FLEET, or this computer's broker.

    Only --fleet moves a board that has a broker to another.
    """
    url = os.environ.get("DOTSWARM_FLEET", "")
    return url if url.startswith(("mqtt://", "mqtts://")) else records.read().broker


def _fits(text: str, least: int, most: int) -> bool:
    """Return whether text is valid UTF-8 of `least` to `most` bytes."""
    try:
        return least <= len(text.encode()) <= most
    except UnicodeError:
        return False


def _is_out_of_reach(host: str) -> bool:
    """Return whether an address is useless to a board: loopback, unspecified or IPv6."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified or address.version == 6
