"""The mqtt:// fleet: boards on a standard broker, reached through paho-mqtt."""

import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from dotswarm._common.errors import LinkError
from dotswarm._common.url import Options
from dotswarm._common.wording import duration
from dotswarm._core.profiles import WIFI, LinkProfile
from dotswarm._settings.keys import known_key
from dotswarm_protocol import frames, topics

from .account import PASSWORD_VARIABLE, Account
from .driver import Driver

_KEEPALIVE_SECONDS = 10  # The same as the boards use, since a broker may cap it.
_LAST_WORD_SECONDS = 2


class MqttLink:
    """The host's connection to a broker, which carries a fleet's frames on MQTT topics."""

    def __init__(
        self,
        account: Account,
        profile: LinkProfile = WIFI,
        addresses: Sequence[int] | None = (frames.HOST,),
    ) -> None:
        """Prepare to receive the frames sent to `addresses`, or with None every frame."""
        self.profile = profile
        self.location = account.location
        # MQTT 3.1.1 lets a broker drop a forbidden message without a word.
        self.silence_advice = _permissions_advice(account)
        self.on_connect: Callable[[], None] = lambda: None  # Also called on each reconnection.
        self._account = account
        self._topics = [(topics.topic(account.fleet, address), 0) for address in addresses or ()]
        if addresses is None:
            self._topics = [
                (topics.topic(account.fleet, frames.HOST).removesuffix("host") + "+", 0)
            ]
        self._answered = threading.Event()
        self._refusal: str | None = None  # What the broker refused, and what to check.
        # A broker need take no id but one of up to 23 letters and digits (MQTT 3.1.1, 3.1.3.1).
        self._client = paho.Client(CallbackAPIVersion.VERSION2, f"dotswarm{secrets.token_hex(6)}")

    def open(
        self, deliver: Callable[[bytes], None], timeout: float, may_be_down: bool = False
    ) -> None:
        """Connect and subscribe, or raise LinkError.

        Each frame that arrives is passed to `deliver`, on paho's thread. With `may_be_down`, a
        broker that cannot be reached is no error, and is tried again as a lost one is.
        """
        account, client = self._account, self._client
        if account.user:
            client.username_pw_set(account.user, account.password or None)
        if account.tls:
            client.tls_set_context(account.tls_context())
        client.connect_timeout = timeout
        client.reconnect_delay_set(1, 2)
        client.on_socket_open = _send_at_once
        client.on_connect = self._connected
        client.on_subscribe = self._subscribed
        client.on_message = lambda client, data, message: deliver(bytes(message.payload))
        try:
            client.connect(account.host, account.port, _KEEPALIVE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            raise LinkError(
                f"The broker at {account.broker} is not to be trusted: "
                f"{error.verify_message.rstrip('.')}. "
                "Name its authority with ?ca=FILE, and the broker as its certificate does."
            ) from None
        except (OSError, UnicodeError) as error:
            if may_be_down and not isinstance(error, ssl.SSLError | UnicodeError):
                client.loop_start()
                return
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
                raise LinkError(f"The broker at {account.broker} refused {self._refusal}")
        except BaseException:
            self.close()
            raise

    def send(self, address: int, frame: bytes) -> None:
        """Publish a frame on the topic of an address."""
        self.publish(topics.topic(self._account.fleet, address), frame)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Publish a payload on any topic."""
        self._client.publish(topic, payload, retain=retain)

    def publish_last(self, topic: str, payload: bytes) -> None:
        """Publish a retained message before `close`, and wait a little for the broker to take it.

        A socket that is closed with messages unread is reset, and the broker then drops those that
        it has not read itself.
        """
        with suppress(RuntimeError):  # The connection is down.
            self._client.publish(topic, payload, 1, True).wait_for_publish(_LAST_WORD_SECONDS)

    def subscribe(self, pattern: str, handler: Callable[[str, bytes, bool], None]) -> None:
        """Pass the topic, payload and retain flag of each matching message to a handler.

        Call this before `open`. The handler runs on paho's thread.
        """
        self._topics.append((pattern, 0))
        self._client.message_callback_add(
            pattern, lambda client, data, one: handler(one.topic, bytes(one.payload), one.retain)
        )

    def set_will(self, topic: str, payload: bytes) -> None:
        """Set the retained message that the broker publishes if this client is lost.

        Call this before `open`.
        """
        self._client.will_set(topic, payload, retain=True)

    def frame_bytes(self, address: int) -> int:
        """Return the largest frame to send, which is the same for every board."""
        return self.profile.frame_bytes

    def outage(self) -> LinkError | None:
        """Return an error if the connection to the broker is down, or else None."""
        if self._client.is_connected():
            return None
        if self._refusal is not None:
            return LinkError(f"The broker at {self._account.broker} refused {self._refusal}")
        return LinkError(
            f"The connection to the broker at {self._account.broker} is down. "
            "Start the broker again; the host and the boards reconnect by themselves."
        )

    def close(self) -> None:
        """Disconnect, and stop paho's thread."""
        self._client.disconnect()
        self._client.loop_stop()
        # paho closes its wake-up sockets only when it is freed, which these callbacks would delay.
        self._client.on_connect = self._client.on_subscribe = self._client.on_message = None
        for pattern, _ in self._topics:
            self._client.message_callback_remove(pattern)

    def _connected(
        self, client: paho.Client, data: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if reason.is_failure:
            self._refusal = (
                f"the connection ({reason}). Check the user and password: mqtt://USER:PASSWORD@"
                f"{self._account.broker}/{self._account.fleet}, or set {PASSWORD_VARIABLE}."
            )
            self._answered.set()
            return
        self._refusal = None
        if self._topics:
            client.subscribe(self._topics)
        self.on_connect()
        if not self._topics:
            self._answered.set()

    def _subscribed(
        self, client: paho.Client, data: Any, mid: int, reasons: list[ReasonCode], properties: Any
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = f"the fleet's topics. {self.silence_advice}"
        self._answered.set()


def _permissions_advice(account: Account) -> str:
    pattern = topics.topic(account.fleet, frames.HOST).removesuffix("host") + "#"
    return (
        "Check that the broker's topic permissions (its access list) let this computer and the "
        f"boards read and write {pattern}."
    )


def _send_at_once(client: paho.Client, data: Any, connection: Any) -> None:
    # Otherwise the second of two small frames waits 40 ms for a delayed acknowledgement.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def open_backend(url: SplitResult, timeout: float) -> Driver:
    """Return the backend for an mqtt:// or mqtts:// URL."""
    account = Account.from_url(url)
    expected = Options(url, ["boards", "ca"]).number("boards", 0, 1, 100_000)
    return Driver(MqttLink(account), expected or None, timeout, known_key(account.key_name) or "")
