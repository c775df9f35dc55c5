"""`dotswarm flash` installs and configures the firmware over USB."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import Error, InputError, LinkError
from dotswarm._common.roles import ROLES
from dotswarm._common.wording import counted, listed
from dotswarm._links import ports
from dotswarm._provision import config, sensors
from dotswarm._provision.flashing import Flashed, Flasher
from dotswarm._settings import records, update_keys
from dotswarm._simulation.scenario import MAX_FLASH, MAX_RAM, MIN_RAM
from dotswarm_protocol import sensing

from .options import AsJson, whole_numbers
from .output import note
from .setup import Setup


def command(
    port: Annotated[
        list[str] | None,
        typer.Option(metavar="DEVICE", help="The board's port, if several are plugged in."),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Flash every board on USB.")] = False,
    link: Annotated[
        str | None, typer.Option(help="serial (for a new board), mqtt, espnow or gateway.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The board's name; for several, the start of each.")
    ] = None,
    ssid: Annotated[
        str | None,
        typer.Option(help="The Wi-Fi network. Type its password, or set DOTSWARM_WIFI_PASSWORD."),
    ] = None,
    fleet: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The broker, for mqtt."),
    ] = None,
    fleet_name: Annotated[
        str | None, typer.Option(help="For ESP-NOW: tells fleets on one channel apart.")
    ] = None,
    channel: Annotated[int | None, typer.Option(min=1, max=13, help="For ESP-NOW (1).")] = None,
    txpower: Annotated[
        float | None,
        typer.Option(metavar="DBM", help="The radio's power, 2 to 20. Some C3 boards need 8.5."),
    ] = None,
    ntp: Annotated[
        str | None, typer.Option(metavar="HOST", help="The time server, for TLS (pool.ntp.org).")
    ] = None,
    ram: Annotated[
        int | None, typer.Option(min=MIN_RAM, max=MAX_RAM, help="The most bytes of matrix (65536).")
    ] = None,
    adc: Annotated[
        str | None, typer.Option(metavar="PINS", help="Sample these analog pins, as 2,3.")
    ] = None,
    sensor: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sample the read() of this Python file.")
    ] = None,
    roles: Annotated[
        str | None,
        typer.Option(help=f"Some of {listed(ROLES, 20)}, with commas."),
    ] = None,
    flash: Annotated[
        int | None,
        typer.Option(min=0, max=MAX_FLASH, help="The most bytes of shards in flash (1 MB)."),
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="new|none", help="Change the fleet's key, or do without.")
    ] = None,
    updates: Annotated[
        bool | None,
        typer.Option(
            "--updates/--no-updates", help="Allow `dotswarm update`, which a new board does not."
        ),
    ] = None,
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this MicroPython if one is needed.")
    ] = None,
    erase: Annotated[bool, typer.Option("--erase", help="Install MicroPython afresh.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Erase without asking.")] = False,
    test: Annotated[bool, typer.Option(help="Have the board test its Wi-Fi and broker.")] = True,
    timeout: Annotated[
        float, typer.Option(min=0.1, max=600, help="Seconds for each step of the network test.")
    ] = 15,
    as_json: AsJson = False,
) -> None:
    """Set boards up over USB. Settings that you do not give stay as they are on the board."""
    sensor_settings = _sensor_settings(adc, sensor)
    files = {sensors.FILE: sensors.read_source(sensor)} if sensor else {}
    role_names = None if roles is None else roles.replace(",", " ").split()
    names = _choose_ports(port or [], every)
    if link == "gateway" and len(names) > 1:
        raise InputError("A fleet has one gateway; name its port with --port.")
    setup = Setup(
        link,
        name,
        every or len(names) > 1,
        fleet,
        ssid,
        fleet_name,
        channel,
        ram,
        role_names,
        sensor_settings,
        key,
        flash,
        txpower,
        ntp,
        updates,
    )
    flasher = Flasher(
        setup.configure, lambda why: yes or _confirm(why), note, image, erase, test, timeout, files
    )
    records.read()  # Report a damaged file before any board is touched.
    update_keys.read()
    done, failed = [], []
    for one in names:
        try:
            done.append(_record(flasher.flash(one), as_json))
        except KeyboardInterrupt:
            note(f"{one}: stopped; run flash again to finish.")
            raise
        except Error as error:
            if len(names) == 1:
                raise
            note(f"dotswarm: {error}")
            failed.append(one)
    if as_json:
        print(json.dumps(done, indent=2))
    if failed:
        raise Error(f"{counted(len(failed), 'board')} failed, as said above: {listed(failed)}.")


def _sensor_settings(adc: str | None, sensor: Path | None) -> config.Config | None:
    if adc is None:
        return {"module": sensors.MODULE} if sensor else None
    if sensor:
        raise InputError("Give --adc or --sensor, not both. A sensor's file can read pins too.")
    pins = whole_numbers(adc, "--adc")
    if not 0 < len(pins) <= sensing.MAX_CHANNELS or min(pins) < 0:
        raise InputError(f"--adc takes 1 to {sensing.MAX_CHANNELS} GPIO numbers; got {adc!r}.")
    return {"adc": list(pins)}


def _choose_ports(named: list[str], every: bool) -> list[str]:
    if named and every:
        raise InputError("Give --port or --all, not both.")
    found = list(dict.fromkeys(named)) or ports.likely_ports()
    if not found:
        raise LinkError(
            "No board is on USB; plug one in with a data cable (a charging cable will not do), "
            "or name its port with --port."
        )
    if len(found) > 1 and not (named or every):
        raise InputError(f"There are boards on {listed(found)}; choose with --port, or use --all.")
    return found


def _confirm(reason: str) -> bool:
    """Ask before a board is erased. Without a terminal, the answer is no."""
    if not sys.stdin.isatty():
        return False
    return typer.confirm(f"{reason}. Erase everything on it, and install MicroPython?", err=True)


def _record(flashed: Flashed, as_json: bool) -> dict[str, object]:
    """Remember a flashed board and its keys, and return its entry for --json."""
    name, link = flashed.config["name"], config.link_of(flashed.config)
    fleet = config.fleet_url(flashed.config)
    if any(b.name == name and key != flashed.chip_id for key, b in records.read().boards.items()):
        note(f"Another board was flashed as {name!r} too. Two of one name cannot share a fleet.")
    usb = ports.identities().get(flashed.port, "")
    records.remember_board(
        flashed.chip_id, records.FlashedBoard(name, link, flashed.port, usb), fleet
    )
    key_name, key = config.key_name(flashed.config), flashed.config["key"]
    if records.read().keys.get(key_name, key) != key:
        note("The fleet's key has changed, so its other boards must be flashed again too.")
    records.remember_key(key_name, key)
    own = flashed.config.get("update_key")
    update_keys.remember(flashed.chip_id, update_keys.UpdateKey(name, fleet, own) if own else None)
    if not as_json:
        print(f"{name} on {flashed.port} is ready: dotswarm boards --fleet {fleet}")
    fields = {"name": name, "port": flashed.port, "link": link, "fleet": fleet}
    return {**fields, "written": flashed.written}
