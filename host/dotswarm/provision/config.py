"""A board's configuration, as `dotswarm_node.board` reads it. docs/boards.md lists the keys."""

from dataclasses import asdict, replace
from typing import Any, TypeAlias

from dotswarm_protocol import air

from ..links.mqtt import Account

VERSION = 1
LINKS = ("serial", "mqtt", "espnow", "gateway")

Config: TypeAlias = dict[str, Any]


def for_serial() -> Config:
    return {"link": "serial", "serial": {}}


def for_mqtt(account: Account, ssid: str, password: str) -> Config:
    wifi = {"ssid": ssid, "password": password}
    return {"link": "mqtt", "mqtt": {**asdict(account), "wifi": wifi}}


def for_espnow(fleet: str, channel: int) -> Config:
    return {"link": "espnow", "espnow": {"fleet": fleet, "channel": channel}}


def for_gateway(fleet: str, channel: int) -> Config:
    # It holds no shards, which leaves its memory for the radio's queue.
    line = {"link": "serial", "serial": {"frame_bytes": air.FRAME_BYTES}}
    return {**for_espnow(fleet, channel), **line, "roles": ["gateway"], "ram": 1024}


def complete(name: str, ram: int, link: Config) -> Config:
    return {"version": VERSION, "name": name, "ram": ram, **link}


def link_of(config: Config) -> str:
    """Return which of LINKS a configuration is for."""
    return "gateway" if "gateway" in config.get("roles", ()) else str(config["link"])


def account_of(mqtt: Config) -> Account:
    return Account(mqtt["host"], mqtt["port"], mqtt["fleet"], mqtt["user"], mqtt["password"])


def fleet_url(config: Config) -> str:
    """Return the URL, without its password, at which a host finds this board."""
    if config["link"] == "mqtt":
        return replace(account_of(config["mqtt"]), password="").url
    return "espnow://" if "espnow" in config else "serial://"
