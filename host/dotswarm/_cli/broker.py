"""`dotswarm broker` runs an MQTT broker for a fleet."""

import ipaddress
import json
import socket
from contextlib import closing, suppress
from dataclasses import replace
from typing import Annotated

import typer

from dotswarm._common.errors import InputError, LinkError
from dotswarm._links.account import DEFAULT_FLEET, DEFAULT_PORT, Account, check_fleet_name
from dotswarm._provision.broker import USER, Broker
from dotswarm._provision.process_group import ProcessGroup
from dotswarm._settings import records

from .options import AsJson
from .output import note


def command(
    lan: Annotated[
        bool, typer.Option("--lan", help="Listen on this computer's address on the network.")
    ] = False,
    address: Annotated[str | None, typer.Option(help="Listen on this IPv4 address.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The TCP port.")] = DEFAULT_PORT,
    fleet_name: Annotated[str, typer.Option(help="The name in the printed URL.")] = DEFAULT_FLEET,
    as_json: AsJson = False,
) -> None:
    """Run Mosquitto until Ctrl-C, and print the fleet's URL. Boards need --lan to reach it."""
    host = _check_address(address) if address else _lan_address() if lan else "127.0.0.1"
    account = Account(host, port, check_fleet_name(fleet_name), USER)
    with closing(ProcessGroup()) as group:
        password = records.broker_password(account.login)
        broker = Broker(group, replace(account, password=password))
        records.remember_broker(account.url)
        url = broker.account.url
        print(json.dumps({"fleet": url}) if as_json else url, flush=True)
        if ipaddress.ip_address(host).is_loopback:
            note("Only this computer can reach the broker. For boards, run it with --lan.")
        else:
            note(f"In another terminal: dotswarm flash --ssid YOUR-WIFI. Allow TCP port {port} in")
            note(f"your firewall, and have your router keep {host} for this computer.")
        with suppress(KeyboardInterrupt):
            broker.child.process.wait()
            raise LinkError(f"Mosquitto ended ({broker.child.crash()}); start it again.")


def _check_address(text: str) -> str:
    with suppress(ValueError):
        if not (address := ipaddress.IPv4Address(text)).is_unspecified:
            return str(address)
    raise InputError(f"--address takes one IPv4 address of this computer, not {text!r}; try --lan.")


def _lan_address() -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            # Connecting a UDP socket only picks a route, and sends nothing.
            probe.connect(("192.0.2.1", 9))
        except OSError:
            raise LinkError(
                "This computer has no default network; join one, or give --address."
            ) from None
        return str(probe.getsockname()[0])
