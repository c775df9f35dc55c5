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

_opened: "list[Any]" = []


def socket(family: int, kind: int) -> "Any":
    """Open a real socket, if the stand-in Wi-Fi has a route."""
    if not station.has_route():
        raise OSError(errno.EHOSTUNREACH)
    count_open()
    _opened.append(usocket.socket(family, kind))
    return _opened[-1]


def count_open() -> int:
    """Return how many sockets are open, for the stand-in of the system's heap."""
    _opened[:] = [each for each in _opened if each.fileno() >= 0]
    return len(_opened)
