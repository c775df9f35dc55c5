"""Shows a fleet's prediction, alarm and boards in Home Assistant, by MQTT discovery."""

from .entities import BoardStatus
from .publisher import HomeAssistant

__all__ = ["BoardStatus", "HomeAssistant"]
