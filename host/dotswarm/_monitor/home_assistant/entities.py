"""A fleet's entities in Home Assistant, as the retained messages that describe and fill them.

No entity has a template, so a name or a label is never part of anything that is evaluated.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal, get_args

from dotswarm._common.wording import printable
from dotswarm._core.health import Health

Messages = dict[str, bytes]  # Payloads by topic, in the order in which to publish them.
ModelEntity = Literal["prediction", "alarm"]

_NO_STATE = "None"  # The payload that makes an entity's state unknown.
_RESERVED_STATES = ("", _NO_STATE, "unknown", "unavailable")
_LONGEST_STATE = 255

_DIAGNOSTIC = {"entity_category": "diagnostic"}
_MEASUREMENT = _DIAGNOSTIC | {"state_class": "measurement"}
# Each kind of entity's platform, and its own part of a discovery message.
_KINDS: dict[str, tuple[str, dict[str, str]]] = {
    "prediction": ("sensor", {"name": "Prediction", "icon": "mdi:tag-outline"}),
    "alarm": ("binary_sensor", {"name": "Alarm", "device_class": "problem"}),
    "online": ("binary_sensor", {"name": "Connection", "device_class": "connectivity"}),
    "fault": ("binary_sensor", {"name": "Sensor fault", "device_class": "problem"}),
    "signal": (
        "sensor",
        {"name": "Signal", "device_class": "signal_strength", "unit_of_measurement": "dBm"}
        | _MEASUREMENT,
    ),
    "memory": (
        "sensor",
        {"name": "Lowest memory", "device_class": "data_size", "unit_of_measurement": "B"}
        | _MEASUREMENT,
    ),
    "uptime": (
        "sensor",
        {"name": "Uptime", "device_class": "duration", "unit_of_measurement": "s"} | _DIAGNOSTIC,
    ),
    "restart": ("sensor", {"name": "Last restart", "icon": "mdi:restart"} | _DIAGNOSTIC),
}


@dataclass(frozen=True)
class BoardStatus:
    """What Home Assistant is told of one board.

    Attributes:
        name: The board's name.
        online: Whether it answers.
        fault: What is wrong with its sensor, in words, or "" if nothing is.
        health: What it last said of itself.
        chip: The kind of chip, or "" if that is not known.
        firmware: The firmware's version, or "".
    """

    name: str
    online: bool
    fault: str = ""
    health: Health = field(default_factory=Health)
    chip: str = ""
    firmware: str = ""


class Entities:
    """Writes the topics and messages of one fleet's entities."""

    def __init__(self, fleet: str, prefix: str) -> None:
        self._prefix, self._node = prefix, f"dotswarm_{_as_id(fleet)}"
        # Two levels below the fleet, where nothing that listens for its frames hears them.
        self._states = f"dotswarm/{fleet}/states"
        self._device = {"identifiers": [self._node], "name": fleet, "model": "dotswarm fleet"}
        self._origin = {"name": "dotswarm", "sw_version": version("dotswarm")}
        self.availability_topic = f"{self._states}/availability"
        self.discovery_pattern = f"{prefix}/+/{self._node}/+/config"

    def model(
        self, entity: ModelEntity, state: str | bool | None, attributes: Mapping[str, object]
    ) -> Messages:
        """Return the messages of a classifier's or an alarm's entity."""
        if entity == "prediction":
            attributes = {**attributes, "label": state}  # Whole, where the state is cut or quoted.
        return self._entity(entity, state, attributes)

    def board(self, board: BoardStatus, online: bool | None, fault: str | None) -> Messages:
        """Return the messages of a board's entities. `online` and `fault` are the held ones."""
        health = board.health
        return (
            self._entity("online", online, None, board)
            | self._entity("fault", None if fault is None else bool(fault), {"cause": fault}, board)
            | self._entity("signal", health.signal, None, board)
            | self._entity("memory", health.least_system_free, None, board)
            | self._entity("uptime", health.uptime, None, board)
            | self._entity("restart", health.reset_cause, None, board)
        )

    def topics_of(self, discovery_topic: str) -> list[str]:
        """Return every topic that the entity with this discovery topic may have used."""
        state_topic = f"{self._states}/{discovery_topic.split('/')[-2]}"
        return [discovery_topic, f"{state_topic}/attributes", state_topic]

    def belongs_to_a_board(self, topic: str) -> bool:
        """Say whether a topic belongs to an entity of a board, and not to one of the model."""
        levels = topic.removesuffix("/config").removesuffix("/attributes").split("/")
        return levels[-1] not in get_args(ModelEntity)

    def _entity(
        self,
        kind: str,
        state: str | bool | int | None,
        attributes: Mapping[str, object] | None,
        board: BoardStatus | None = None,
    ) -> Messages:
        platform, description = _KINDS[kind]
        name = kind if board is None else f"{_as_id(board.name)}_{kind}"
        discovery_topic, attributes_topic, state_topic = self.topics_of(
            f"{self._prefix}/{platform}/{self._node}/{name}/config"
        )
        config: dict[str, object] = {
            **description,
            "unique_id": f"{self._node}_{name}",
            "state_topic": state_topic,
            "availability_topic": self.availability_topic,
            "device": self._device if board is None else self._device_of(board),
            "origin": self._origin,
        }
        # The attributes go first, so that an automation which the state triggers sees its own.
        messages = {state_topic: _as_state(state).encode()}
        if attributes is not None:
            config["json_attributes_topic"] = attributes_topic
            messages = {attributes_topic: _as_json(attributes)} | messages
        return messages | {discovery_topic: _as_json(config)}

    def _device_of(self, board: BoardStatus) -> dict[str, Any]:
        known = {"model": board.chip, "sw_version": board.firmware}
        return {
            "identifiers": [f"{self._node}_{_as_id(board.name)}"],
            "name": printable(f"{self._device['name']} {board.name}"),
            "via_device": self._node,
        } | {key: text for key, text in known.items() if text}


def _as_id(name: str) -> str:
    """Write a name in what a discovery topic may hold, so that no two names give the same.

    Each byte but a letter or a digit becomes a dash and its hexadecimal. That leaves the underscore
    free to join names.
    """
    data = name.encode(errors="surrogatepass")
    return re.sub(rb"[^A-Za-z0-9]", lambda byte: b"-%02x" % byte[0][0], data).decode()


def _as_state(value: str | bool | int | None) -> str:
    """Write a value as a payload that Home Assistant takes for that value, and for no other."""
    if value is None:
        return _NO_STATE
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    text = printable(str(value))
    if text in _RESERVED_STATES:
        return f'"{text}"'
    if len(text) > _LONGEST_STATE:
        ending = f"… {hashlib.sha256(text.encode()).hexdigest()[:8]}"
        return text[: _LONGEST_STATE - len(ending)] + ending
    return text


def _as_json(fields: Mapping[str, object]) -> bytes:
    """Write JSON with null for NaN and infinity, at which Home Assistant would drop it all."""
    plain = json.loads(json.dumps(dict(fields), default=str), parse_constant=lambda name: None)
    return json.dumps(plain).encode()
