"""A board's configuration, as `dotswarm_node.board` reads it. docs/boards.md lists the keys."""

import base64
from dataclasses import asdict, replace
from typing import Any, TypeAlias

from dotswarm._common.errors import InputError
from dotswarm._links.account import Account
from dotswarm_protocol import air

VERSION = 1
LINKS = ("serial", "mqtt", "espnow", "gateway")

Config: TypeAlias = dict[str, Any]

# What the host reads back from a board. The sections of links are optional.
_ACCOUNT = {"host": str, "port": int, "fleet": str, "user": str, "password": str}
_SHAPE = {"name": str, "ram": int, "link": str}
_SECTIONS = {
    "serial": {},
    "mqtt": {**_ACCOUNT, "wifi": {"ssid": str, "password": str}},
    "espnow": {"fleet": str, "channel": int},
}


def for_serial() -> Config:
    """Return the link settings for a board on USB."""
    return {"link": "serial", "serial": {}}


def for_mqtt(account: Account, ssid: str, password: str) -> Config:
    """Return the link settings for a board that reaches a broker over Wi-Fi."""
    wifi = {"ssid": ssid, "password": password}
    return {
        "link": "mqtt",
        "mqtt": {**asdict(account), "authority": _authority(account), "wifi": wifi},
    }


def _authority(account: Account) -> str:
    """Return the one certificate that the board will trust, as DER in base 64."""
    if not account.tls:
        return ""
    found = account.tls_context().get_ca_certs(binary_form=True) if account.ca else []
    if len(found) != 1:
        raise InputError(
            "A board trusts one authority, and knows none by itself; add ?ca=FILE to the URL, "
            "with just the root certificate of the broker's."
        )
    return base64.b64encode(found[0]).decode()


def key_name(config: Config) -> str:
    """Return the name under which the key of this board's fleet is stored."""
    if config["link"] == "mqtt":
        return account_of(config["mqtt"]).key_name
    return "serial" if link_of(config) == "serial" else "espnow"


def for_espnow(fleet: str, channel: int) -> Config:
    """Return the link settings for a board on ESP-NOW."""
    return {"link": "espnow", "espnow": {"fleet": fleet, "channel": channel}}


def for_gateway(fleet: str, channel: int) -> Config:
    """Return the link settings for the board that bridges USB and ESP-NOW."""
    usb = {"link": "serial", "serial": {"frame_bytes": air.FRAME_BYTES}}
    return {**for_espnow(fleet, channel), **usb, "roles": ["gateway"]}


def complete(name: str, ram: int, link: Config) -> Config:
    """Return a whole configuration, from a name, the RAM for shards and link settings."""
    return {"version": VERSION, "name": name, "ram": ram, **link}


def updated(old: Config, new: Config) -> Config:
    """Merge a new configuration over an old one, keeping the keys that the new one does not set."""
    if old and link_of(old) == "gateway":
        old = {key: value for key, value in old.items() if key not in ("roles", "serial")}
    return dict(_overlay(old, new))


def txpower_of(config: Config) -> float | None:
    """Return the transmit power in dBm that a configuration sets for any link, or None."""
    sections = config.get("mqtt", {}).get("wifi", {}), config.get("espnow", {})
    return next((section["txpower"] for section in sections if "txpower" in section), None)


def with_txpower(config: Config, dbm: float) -> Config:
    """Set the transmit power for Wi-Fi and ESP-NOW alike, since they share one transmitter."""
    power = {"mqtt": {"wifi": {"txpower": dbm}}, "espnow": {"txpower": dbm}}
    return dict(_overlay(config, {link: power[link] for link in power if link in config}))


def is_sound(config: Config) -> bool:
    """Say whether a configuration from a board has the keys and types that the host relies on."""
    sections = {key: shape for key, shape in _SECTIONS.items() if key in config}
    return (
        _has_shape(config, {**_SHAPE, **sections})
        and config["link"] in sections
        and isinstance(config.get("roles", []), list)
        and isinstance(config.get("sensors", {}), dict)
    )


def link_of(config: Config) -> str:
    """Return which of LINKS a configuration is for."""
    return "gateway" if "gateway" in config.get("roles", ()) else str(config["link"])


def account_of(mqtt: Config) -> Account:
    """Return the account in a configuration's `mqtt` section."""
    return Account(**{key: mqtt[key] for key in (*_ACCOUNT, "tls", "ca") if key in mqtt})


def fleet_url(config: Config) -> str:
    """Return the URL, without its password, at which a host finds this board."""
    if config["link"] == "mqtt":
        return replace(account_of(config["mqtt"]), password="").url
    return "serial://" if link_of(config) == "serial" else "espnow://"


def _overlay(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {**old, **{key: _overlay(old.get(key), value) for key, value in new.items()}}


def _has_shape(value: Any, shape: Any) -> bool:
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    return isinstance(value, dict) and all(_has_shape(value.get(k), shape[k]) for k in shape)
