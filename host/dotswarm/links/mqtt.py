"""The mqtt:// fleet: boards on a standard broker, reached through paho-mqtt."""

import os
import re
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from dotswarm_protocol import frames, topics

from .. import records
from ..errors import InputError, LinkError
from ..master.profiles import WIFI, LinkProfile
from ..url import Options
from ..wording import duration
from .driver import Driver

DEFAULT_PORT = 1883
DEFAULT_FLEET = "default"
PASSWORD_VARIABLE = "DOTSWARM_MQTT_PASSWORD"
_KEEPALIVE_SECONDS = 10  # As the boards': a broker may cap it.


def check_fleet_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,32}", name):
        raise InputError(
            f"A fleet's name is 1 to 32 letters, digits, dots, dashes or underscores; got {name!r}."
        )
    return name


@dataclass(frozen=True)
class Account:
    """A fleet on a broker, and how to log in."""

    host: str
    port: int
    fleet: str
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str) -> "Account":
        try:
            url = urlsplit(text)
        except ValueError:
            url = None
        if url is None or url.scheme != "mqtt":
            raise InputError(
                "This needs a broker; give --fleet mqtt://HOST/NAME, or first start one with "
                "`dotswarm broker --lan`."
            )
        return cls.from_url(url)

    @classmethod
    def from_url(cls, url: SplitResult) -> "Account":
        try:
            port = DEFAULT_PORT if url.port is None else url.port
        except ValueError:
            port = 0
        if not url.hostname or not port or "@" in url.path + url.query + url.fragment:
            raise InputError(
                "The fleet's URL needs a broker's address and a port from 1 to 65535, as in "
                "mqtt://192.168.1.5:1883/lab. In a password, write / ? # as %2F %3F %23."
            )
        fleet = check_fleet_name(url.path.strip("/") or DEFAULT_FLEET)
        account = cls(url.hostname, port, fleet, unquote(url.username or ""))
        if not account.user:
            return account
        # Our own broker's password is for it alone, and so comes before one for any broker.
        password = unquote(url.password or "") or records.known_password(account.login)
        return replace(account, password=password or os.environ.get(PASSWORD_VARIABLE, ""))

    @property
    def broker(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def place(self) -> str:
        return f"mqtt://{self.broker}/{self.fleet}"

    @property
    def login(self) -> str:
        return f"{self.user}@{self.broker}"

    @property
    def url(self) -> str:
        """The fleet's URL, password included."""
        secret = f":{quote(self.password, safe='')}" if self.password else ""
        login = f"{quote(self.user, safe='')}{secret}@" if self.user else ""
        return f"mqtt://{login}{self.broker}/{self.fleet}"


class MqttLink:
    def __init__(
        self,
        account: Account,
        profile: LinkProfile = WIFI,
        addresses: Sequence[int] = (frames.HOST,),
    ) -> None:
        """It receives the frames that are sent to `addresses`."""
        self.profile = profile
        self.place = account.place
        self._account = account
        self._topics = [(topics.topic(account.fleet, address), 0) for address in addresses]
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
                    f"password: mqtt://USER:PASSWORD@{account.broker}/{account.fleet}, or set "
                    f"{PASSWORD_VARIABLE}."
                )
        except BaseException:
            self.close()
            raise

    def send(self, address: int, frame: bytes) -> None:
        self.publish(topics.topic(self._account.fleet, address), frame)

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)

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
        elif self._topics:
            client.subscribe(self._topics)
        else:
            self._answered.set()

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
