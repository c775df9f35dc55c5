"""TLS to the broker, whose certificate and name are checked against the one authority given."""

import binascii

import machine
import tls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FIRST_YEAR = 2026  # A board starts in 2000, when no certificate was valid yet.


def set_clock(settings: "dict[str, Any]") -> None:
    """Set the clock from the time server, or raise an OSError that names the server."""
    import ntptime

    ntptime.host = settings.get("ntp", ntptime.host)
    try:
        ntptime.settime()
    except (OSError, ValueError, OverflowError):  # The last two come from a garbled answer.
        raise OSError("no time from " + ntptime.host) from None


def year() -> int:
    """Return the year by the board's clock."""
    return machine.RTC().datetime()[0]


class Tls:
    """Secures a link's connections, and keeps the clock good enough to check certificates."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._settings = settings
        self._rejections = 0  # Of the broker's certificate.

    def check_clock(self, last_error: "Exception | None") -> None:
        """Set the clock before dialling, if it is unset or may have failed the last connection."""
        rejected = type(last_error) is ValueError
        count = self._rejections = self._rejections + rejected
        # A router that has just started can give a wrong time. But the certificate may be at
        # fault, so the server is asked ever more rarely: after 1, 2, 4, 8 … rejections.
        if year() < _FIRST_YEAR or (rejected and not count & count - 1):
            set_clock(self._settings)

    def wrap(self, socket: "Any") -> "Any":
        """Wrap a connected socket in TLS.

        The handshake then goes on inside each read and write, which do not block.
        """
        context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
        context.verify_mode = tls.CERT_REQUIRED
        context.load_verify_locations(binascii.a2b_base64(self._settings["authority"]))
        return context.wrap_socket(
            socket, server_hostname=self._settings["host"], do_handshake_on_connect=False
        )
