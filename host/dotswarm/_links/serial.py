"""The serial:// and espnow:// fleets: boards on USB, or on the radio behind a gateway on USB."""

import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import SplitResult

from dotswarm._common.errors import InputError, LinkError
from dotswarm._common.url import Options
from dotswarm._common.wording import duration, listed
from dotswarm._core.profiles import ESPNOW, UART, LinkProfile
from dotswarm._settings import records
from dotswarm._settings.keys import known_key
from dotswarm_protocol import frames, line

from . import ports
from .driver import Driver
from .port import Port

_BOOT_SECONDS = 4.0  # Opening a port may restart its board, and not every board prints as it boots.
_FLUSH_SECONDS = 1.0
# By scheme: its profile, and the --link with which a board on its ports was flashed.
_KINDS = {"serial": (UART, "serial"), "espnow": (ESPNOW, "gateway")}


class SerialLink:
    """A link over one or more serial ports, which learns from each frame where its sender is.

    With `need_all`, every port must open and answer. Otherwise one is enough.
    """

    silence_advice = ""

    def __init__(self, names: list[str], profile: LinkProfile, kind: str, need_all: bool) -> None:
        self._profile = profile
        self.location = listed(names, 4)
        self._names = names
        self._kind = kind
        self._need_all = need_all
        self._ports: list[Port] = []
        self._routes: dict[int, Port] = {}

    @property
    def profile(self) -> LinkProfile:
        """The link's profile, at the rate of the slowest line on which a board has answered."""
        rates = [port.line.board_baud for port in self._ports if port.line.has_answered]
        return self._profile.at_baud(min(rates, default=line.BAUD))

    def open(self, deliver: Callable[[bytes], None], timeout: float) -> None:
        """Open the ports and wait for their boards to answer, or raise LinkError."""

        def route(port: Port, frame: bytes) -> None:
            with suppress(frames.FrameError):  # The master counts bad frames.
                self._routes[frames.parse(memoryview(frame))[1]] = port
            deliver(frame)

        try:
            self._open_ports(route)
            booted_at = time.monotonic() + _BOOT_SECONDS
            self._wait_until(lambda port: not self._is_awaited(port, booted_at), timeout)
            silent = [port for port in self._ports if not port.line.has_answered]
            if silent and (self._need_all or silent == self._ports):
                raise self._silence(silent[0], timeout)
        except BaseException:
            self.close()
            raise

    def send(self, address: int, frame: bytes) -> None:
        """Send a frame on its board's port, or on every port if that is not known."""
        for port in [self._routes[address]] if address in self._routes else self._ports:
            port.send(frame)

    def frame_bytes(self, address: int) -> int:
        """Return the frame size that suits the error rate of a board's line."""
        port = self._routes.get(address)
        return port.line.meter.frame_bytes() if port else self._profile.frame_bytes

    def outage(self) -> LinkError | None:
        """Return an error if every port has failed, or else None."""
        troubles = [port.trouble for port in self._ports]
        return troubles[0] if all(troubles) else None

    def close(self) -> None:
        """Give queued frames a moment to leave, lower the lines' rates, and close the ports."""
        for port in self._ports:
            port.leave()
        self._wait_until(lambda port: port.line.has_left, _FLUSH_SECONDS)
        for port in self._ports:
            port.stop()
        for port in self._ports:
            port.join()

    def _open_ports(self, deliver: Callable[[Port, bytes], None]) -> None:
        failures = []
        for name in self._names:
            try:
                self._ports.append(Port(name, deliver))
            except LinkError as error:
                failures.append(error)
        if failures and (self._need_all or not self._ports):
            raise failures[0]

    def _is_awaited(self, port: Port, booted_at: float) -> bool:
        """Say whether opening should still wait for a port's board."""
        if port.line.has_answered:
            return not port.line.is_ready
        is_needed = self._need_all or not any(other.line.has_answered for other in self._ports)
        return is_needed or bool(port.line.last_text) or time.monotonic() < booted_at

    def _wait_until(self, condition: Callable[[Port], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not all(map(condition, self._ports)) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _silence(self, port: Port, waited: float) -> LinkError:
        text = port.line.last_text
        said = f" (it last printed {text!r})" if text else ""
        if port.trouble is not None:
            return LinkError(f"{port.trouble} Its board had not answered yet{said}.")
        return LinkError(
            f"The board on {port.name} did not answer within {duration(waited)}{said}; "
            f"run `dotswarm flash --port {port.name} --link {self._kind}`."
        )


def open_backend(url: SplitResult, timeout: float) -> Driver:
    """Return the backend for a serial:// or espnow:// URL.

    If the URL names no port, those of the boards that were flashed on this computer are used.
    """
    if url.netloc or url.path.strip("/"):
        raise InputError(f"Name a port as an option: {url.scheme}://?port=/dev/ttyUSB0 or COM3.")
    profile, kind = _KINDS[url.scheme]
    options = Options(url, ["port", "boards"], repeatable=["port"])
    expected = options.number("boards", 0, 1, 100_000)
    named = list(dict.fromkeys(options.texts("port")))
    names = named or records.flashed_ports(kind, ports.identities())
    if not names:
        raise LinkError(
            f"No board that was flashed here with --link {kind} is plugged in; "
            f"plug one in, or name its port: {url.scheme}://?port=PORT."
        )
    if kind == "gateway" and len(names) > 1:
        raise InputError(
            f"espnow:// takes one gateway, not {listed(names)}; choose with espnow://?port=PORT."
        )
    link = SerialLink(names, profile, kind, need_all=bool(named) and not expected)
    return Driver(link, expected or None, timeout, known_key(url.scheme) or "")
