"""Keeps a broker's retained messages equal to what Home Assistant should show of a fleet."""

import logging
import math
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from dotswarm._common.errors import InputError
from dotswarm._common.url import Options
from dotswarm._links.account import Account
from dotswarm._links.mqtt import MqttLink

from .entities import BoardStatus, Entities, Messages, ModelEntity
from .hold import Held

_log = logging.getLogger(__name__)

_DEFAULT_PREFIX = "homeassistant"
_LONGEST_HOLD = 86_400
_FIGURES_SECONDS = 60  # Signal and uptime never hold still, so they are published this seldom.


@dataclass
class _Board:
    """What is published of one board."""

    status: BoardStatus
    online: Held[bool]
    fault: Held[str]
    figures_at: float = -math.inf  # When `status.health` was taken.
    messages: Messages = field(default_factory=dict)


class HomeAssistant:
    """An MQTT client that shows a fleet in Home Assistant.

    Any thread may call the methods, and none but `close` waits for the broker. Nothing is queued
    while the broker is away: it gets the present states when it is back.

    Each `time` is in seconds, on any clock that the calls of that method share.
    """

    def __init__(self, url: str, hold: float = 0, timeout: float = 10) -> None:
        """Connect to the broker, or keep trying if it is down.

        Args:
            url: The broker, and the fleet's name in Home Assistant, as `mqtt://HOST/NAME`. Its
                option `prefix` is Home Assistant's discovery prefix.
            hold: The seconds that a change must last before it is published.
            timeout: How long to wait for the broker's first answer.

        Raises:
            InputError: The URL or the hold time is invalid.
            LinkError: The broker refuses the login, or its certificate is not to be trusted.
        """
        if not 0 <= hold <= _LONGEST_HOLD:
            raise InputError(f"--hold takes 0 to {_LONGEST_HOLD:,} seconds; got {hold!r}.")
        account, prefix = _parse(url)
        self._hold, self._entities = hold, Entities(account.fleet, prefix)
        self._lock = threading.Lock()
        self._model_entity: ModelEntity | None = None
        self._state = Held[str | bool](hold)  # Of that entity.
        # Each is None until the caller has said what there is. Until then an earlier run's entities
        # stay, since removing one would lose what its user has set in Home Assistant.
        self._model: Messages | None = None
        self._boards: dict[str, _Board] | None = None
        # What the broker retains, as far as is known. None stands for anything.
        self._retained: dict[str, bytes | None] = {}
        self._is_down = self._is_closed = False

        link = self._link = MqttLink(account, addresses=())
        link.set_will(self._entities.availability_topic, b"offline")
        link.on_connect = self._publish_all
        # The birth message's topic does not follow the prefix, unless the user changes both.
        for topic in {f"{_DEFAULT_PREFIX}/status", f"{prefix}/status"}:
            link.subscribe(topic, self._hear_status)
        link.subscribe(self._entities.discovery_pattern, self._hear_discovery)
        link.subscribe(self._entities.availability_topic, self._hear_availability)
        link.open(lambda message: None, timeout, may_be_down=True)
        with self._lock:
            self._is_connected()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def problem(self) -> str | None:
        """Why Home Assistant is not being told of changes, while the broker is away."""
        outage = self._link.outage()
        return f"Home Assistant is not being told of changes. {outage}" if outage else None

    def set_model(self, entity: ModelEntity | None) -> None:
        """Say which entity a new model has, if any. It starts as unknown; the other is removed."""
        with self._lock:
            self._model_entity, self._state = entity, Held(self._hold)
            self._model = self._entities.model(entity, None, {}) if entity else {}
            self._publish_changes()

    def report_model(
        self, state: str | bool | None, time: float, attributes: Mapping[str, object] | None = None
    ) -> None:
        """Take a window's label, or for an alarm whether it is raised, or None for no verdict.

        The attributes go out only with a change.
        """
        with self._lock:
            if self._model_entity and self._state.report(state, time):
                held = self._state.value
                known = attributes if attributes and held == state else {}
                self._model = self._entities.model(self._model_entity, held, known)
                self._publish_changes()

    def report_boards(self, boards: Iterable[BoardStatus], time: float) -> None:
        """Take the status of every board. The entities of any other board are removed."""
        with self._lock:
            before, self._boards = self._boards, {}
            has_changed = False
            for status in boards:
                board = (before or {}).get(status.name) or _Board(
                    status, Held(self._hold, status.online), Held(self._hold, status.fault)
                )
                self._boards[status.name] = board
                has_changed |= self._follow(board, status, time)
            has_changed |= before is None or before.keys() != self._boards.keys()
            if self._is_connected() and has_changed:  # So an outage is noticed without a change.
                self._publish_changes()

    def close(self) -> None:
        """Make the entities unavailable, and disconnect. They stay in Home Assistant."""
        with self._lock:
            self._is_closed = True
        self._link.publish_last(self._entities.availability_topic, b"offline")
        self._link.close()
        self._link.on_connect = lambda: None

    def _follow(self, board: _Board, status: BoardStatus, time: float) -> bool:
        """Update a board from its status, and say whether its messages may have changed."""
        has_changed = board.online.report(status.online, time)
        has_changed |= board.fault.report(status.fault, time)
        is_due = has_changed or not 0 <= time - board.figures_at < _FIGURES_SECONDS
        if is_due and status.online == board.online.value:
            board.figures_at = time
        else:
            status = replace(status, health=board.status.health)
        has_changed |= status.health != board.status.health or not board.messages
        if has_changed:
            board.status = status
            board.messages = self._entities.board(status, board.online.value, board.fault.value)
        return has_changed

    def _publish_changes(self) -> None:
        """Publish each message that the broker lacks, and clear those that it should not have."""
        if self._is_closed or not self._is_connected():
            return
        wanted = dict(self._model or {})
        for board in (self._boards or {}).values():
            wanted |= board.messages
        # Last, and not before the model is known, or an earlier run's alarm would show as current.
        if self._model is not None:
            wanted[self._entities.availability_topic] = b"online"
        # An entity goes before its state is cleared, or it would take that for a state.
        unwanted = self._retained.keys() - wanted.keys()
        for topic in sorted(unwanted, key=lambda topic: not topic.endswith("/config")):
            owner = self._boards if self._entities.belongs_to_a_board(topic) else self._model
            if owner is not None:
                self._link.publish(topic, b"", retain=True)
                del self._retained[topic]
        for topic, payload in wanted.items():
            if self._retained.get(topic) != payload:
                self._link.publish(topic, payload, retain=True)
                self._retained[topic] = payload

    def _is_connected(self) -> bool:
        """Say whether the broker is there, and warn once of each outage."""
        if (problem := self.problem) and not self._is_down:
            _log.warning("%s", problem)
        self._is_down = problem is not None
        return problem is None

    def _publish_all(self) -> None:
        with self._lock:
            self._retained = dict.fromkeys(self._retained)
            self._publish_changes()

    def _publish_again(self, topic: str) -> None:
        with self._lock:
            if topic in self._retained:
                self._retained[topic] = None
                self._publish_changes()

    def _hear_status(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """Publish everything when Home Assistant starts, in case the broker has not kept it."""
        if payload == b"online" and not is_retained:
            self._publish_all()

    def _hear_discovery(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """Learn of an earlier run's entities, and restore one of ours that has been cleared.

        Home Assistant clears an entity's topic when it removes it, which may be after we have
        added that entity again.
        """
        if not payload:
            self._publish_again(topic)
        elif is_retained:
            with self._lock:
                if topic not in self._retained:
                    self._retained |= dict.fromkeys(self._entities.topics_of(topic))
                    self._publish_changes()

    def _hear_availability(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """Overrule the will of an earlier run, whose loss the broker may notice late."""
        if payload != b"online" and not is_retained:
            self._publish_again(topic)


def _parse(text: str) -> tuple[Account, str]:
    """Return the account and the discovery prefix in a URL."""
    try:
        url = urlsplit(text)
    except ValueError:
        url = None
    if url is None or url.scheme not in ("mqtt", "mqtts"):
        raise InputError("--home-assistant takes its broker, as mqtt://USER:PASSWORD@HOST/NAME.")
    prefix = "".join(Options(url, ["boards", "ca", "prefix"]).texts("prefix")) or _DEFAULT_PREFIX
    if not re.fullmatch(r"[\w.-]{1,64}(/[\w.-]{1,64}){0,7}", prefix):
        raise InputError(
            f"A discovery prefix is a topic of letters, digits, dots and dashes; got {prefix!r}."
        )
    others = [(name, value) for name, value in parse_qsl(url.query) if name != "prefix"]
    return Account.from_url(url._replace(query=urlencode(others))), prefix
