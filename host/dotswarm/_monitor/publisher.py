"""Publishes predictions to an MQTT topic, and the publisher's own status to a subtopic."""

import json
import logging
from urllib.parse import unquote

from dotswarm._common.errors import InputError
from dotswarm._links.account import Account
from dotswarm._links.mqtt import MqttLink
from dotswarm_protocol import topics

_log = logging.getLogger(__name__)


class Publisher:
    """An MQTT client that publishes predictions, and keeps a retained status below their topic."""

    def __init__(self, target: str, fleet: str, timeout: float) -> None:
        """Connect, to publish on `target`: mqtt://HOST/TOPIC, or a topic on `fleet`'s broker."""
        if "://" in target:
            scheme, _, rest = target.partition("://")
            rest, _, options = rest.partition("?")
            broker, _, topic = rest.partition("/")
            url, self._topic = f"{scheme}://{broker}?{options}", unquote(topic)
        else:
            url, self._topic = fleet, target
        if not url.startswith(("mqtt://", "mqtts://")):
            raise InputError("--publish needs a broker; give it as mqtt://HOST/TOPIC.")
        account = Account.parse(url)
        if not (
            self._topic.isprintable()
            and 0 < len(self._topic.encode()) <= 1024
            and not set("+#") & set(self._topic)
            and self._topic != topics.topic(account.fleet, 0)
        ):
            raise InputError(
                "--publish takes a topic of your own, without + or #, as lab/activity."
            )
        self._link = MqttLink(account, addresses=())
        self._status = b'{"state": "starting"}'
        self._link.set_will(f"{self._topic}/status", b'{"state": "lost"}')
        self._link.on_connect = self._announce
        self._link.open(lambda message: None, timeout)
        self._down = False

    def publish(self, text: str) -> None:
        """Publish a message. While the broker is away it is dropped, as a late one is of no use."""
        outage = self._link.outage()
        if outage and not self._down:
            _log.warning("%s Until then, nothing is published.", outage)
        self._down = outage is not None
        self._link.publish(self._topic, text.encode())

    def report(self, missing: list[str], faulty: list[str]) -> None:
        """Update the retained status with the names of the boards that are missing or faulty."""
        state = "degraded" if missing or faulty else "online"
        self._set_status(
            {"state": state, "missing": missing} | ({"faulty": faulty} if faulty else {})
        )

    def _set_status(self, status: dict[str, object]) -> None:
        old, self._status = self._status, json.dumps(status).encode()
        if self._status != old:
            self._announce()

    def _announce(self) -> None:
        self._link.publish(f"{self._topic}/status", self._status, retain=True)

    def close(self) -> None:
        """Set the status to stopped, and disconnect."""
        self._set_status({"state": "stopped"})
        self._link.on_connect = lambda: None
        self._link.close()
