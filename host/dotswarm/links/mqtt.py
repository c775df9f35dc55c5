"""The mqtt:// fleet: boards on a standard broker, reached through paho-mqtt."""

import re
import secrets
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, quote, unquote

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from dotswarm_protocol import frames, topics

from ..errors import InputError, LinkError
from ..master.profiles import WIFI, LinkProfile
from ..url import Options
from ..wording import duration
from .driver import Driver

DEFAULT_PORT = 1883
DEFAULT_FLEET = "default"
_KEEPALIVE_SECONDS = 30


@dataclass(frozen=True)
class Account:
    """A fleet on a broker, and how to log in."""

    host: str
    port: int
    fleet: str
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def from_url(cls, url: SplitResult) -> "Account":
        try:
            port = DEFAULT_PORT if url.port is None else url.port
        except ValueError:
            port = 0
        if not url.hostname or not port or url.fragment:
            raise InputError(
                "The fleet's URL needs a broker's address and a port from 1 to 65535, as in "
                "mqtt://192.168.1.5:1883/lab. In a password, write / ? # as %2F %3F %23."
            )
        fleet = url.path.strip("/") or DEFAULT_FLEET
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,32}", fleet):
            raise InputError(
                f"A fleet's name is 1 to 32 letters, digits, dots, dashes or underscores; "
                f"got {fleet!r}."
            )
        user, password = unquote(url.username or ""), unquote(url.password or "")
        return cls(url.hostname, port, fleet, user, password)

    @property
    def broker(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """The fleet's URL, password included."""
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if self.user else ""
        return f"mqtt://{login}{self.broker}/{self.fleet}"


class MqttLink:
    def __init__(self, account: Account, profile: LinkProfile = WIFI) -> None:
        self.profile = profile
        self.place = f"mqtt://{account.broker}/{account.fleet}"
        self._account = account
        self._answered = threading.Event()
        self._refusal: str | None = None
        self._client = paho.Client(CallbackAPIVersion.VERSION2, f"dotswarm-{secrets.token_hex(6)}")

    def open(self, deliver: Callable[[bytes], None], timeout: float) -> None:
        account, client = self._account, self._client
        if account.user:
            client.username_pw_set(account.user, account.password or None)
        client.connect_timeout = timeout
        client.reconnect_delay_set(1, 2)
        client.on_socket_open = _send_at_once
        client.on_connect = self._connected
        client.on_subscribe = self._subscribed
        client.on_message = lambda client, data, message: deliver(bytes(message.payload))
        try:
            client.connect(account.host, account.port, _KEEPALIVE_SECONDS)
        except (OSError, UnicodeError) as error:
            raise LinkError(
                f"Cannot reach a broker at {account.broker}: "
                f"{getattr(error, 'strerror', None) or error}. Start one, or check the address."
            ) from None
        client.loop_start()
        try:
            if not self._answered.wait(timeout):
                raise LinkError(
                    f"{account.broker} did not answer as an MQTT broker within "
                    f"{duration(timeout)}. Check the port."
                )
            if self._refusal is not None:
                raise LinkError(
                    f"The broker at {account.broker} refused {self._refusal}. Check the user and "
                    f"password, as in mqtt://USER:PASSWORD@{account.broker}/{account.fleet}."
                )
        except BaseException:
            self.close()
            raise

    def send(self, address: int, frame: bytes) -> None:
        self._client.publish(topics.topic(self._account.fleet, address), frame)

    def outage(self) -> LinkError | None:
        if self._client.is_connected():
            return None
        return LinkError(
            f"The connection to the broker at {self._account.broker} is down. "
            "Start the broker again; the host and the boards reconnect by themselves."
        )

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()
        # paho closes its wake-up sockets only when it is freed, which these would delay.
        self._client.on_connect = self._client.on_subscribe = self._client.on_message = None

    def _connected(
        self, client: paho.Client, data: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if reason.is_failure:
            self._refusal = f"the connection ({reason})"
            self._answered.set()
        else:
            client.subscribe(topics.topic(self._account.fleet, frames.HOST))

    def _subscribed(
        self, client: paho.Client, data: Any, mid: int, reasons: list[ReasonCode], properties: Any
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = "the fleet's topics"
        self._answered.set()


def _send_at_once(client: paho.Client, data: Any, connection: Any) -> None:
    # Otherwise the second of two small frames waits 40 ms for a delayed acknowledgement.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def open_backend(url: SplitResult, timeout: float) -> Driver:
    account = Account.from_url(url)
    expected = Options(url, ["boards"]).number("boards", 0, 1, 100_000)
    return Driver(MqttLink(account), expected or None, timeout)
