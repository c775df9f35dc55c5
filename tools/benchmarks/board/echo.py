"""Runs under MicroPython: sends each message back, through the firmware's own MQTT client."""

import json
import sys

from dotswarm_node.links.mqtt import MqttLink

link = MqttLink(json.loads(sys.argv[1]), int(sys.argv[2]))
while True:
    message = link.receive()
    if message is None:
        link.wait()
    else:
        link.outbox[: len(message)] = message
        link.send(len(message))
