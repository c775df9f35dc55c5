"""A stand-in for `socket`: real sockets, which open only while the simulated Wi-Fi has a route."""

import errno

from network import station

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

usocket: "Any" = __import__("usocket")  # The built-in module, which this one hides.

AF_INET = usocket.AF_INET
SOCK_STREAM = usocket.SOCK_STREAM
getaddrinfo = usocket.getaddrinfo


def socket(family: int, kind: int) -> "Any":
    """Open a real socket, if the stand-in Wi-Fi has a route."""
    if not station.has_route():
        raise OSError(errno.EHOSTUNREACH)
    return usocket.socket(family, kind)
