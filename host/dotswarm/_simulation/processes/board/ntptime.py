"""A stand-in for the `ntptime` module that is frozen into an ESP32's MicroPython.

It asks a real server, but only on loopback: `time_servers` in world.json has a port for each name.
"""

import struct
from socket import usocket
from time import gmtime

from machine import RTC
from network import station
from world import world

host = "pool.ntp.org"

_UNKNOWN_HOST = -202
_FROM_1900_TO_1970 = 2208988800
_START_OF_2024 = 3913056000  # The real module takes an earlier time to be from after 2036's wrap.


def settime() -> None:
    """Ask `host` for the time, wait a second for its answer, and set the clock to it unchecked."""
    port = world.get("time_servers", {}).get(host)
    if port is None or not station.has_route():
        raise OSError(_UNKNOWN_HOST)
    client = usocket.socket(usocket.AF_INET, usocket.SOCK_DGRAM)
    try:
        client.settimeout(1)
        client.sendto(b"\x1b" + bytes(47), usocket.getaddrinfo("127.0.0.1", port)[0][-1])
        (seconds,) = struct.unpack_from(">I", client.recv(48), 40)
    finally:
        client.close()
    if seconds < _START_OF_2024:
        seconds += 1 << 32
    now = gmtime(seconds - _FROM_1900_TO_1970)
    RTC().datetime(now[:3] + (now[6] + 1,) + now[3:6] + (0,))
