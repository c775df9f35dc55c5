"""TLS to the broker, whose certificate and name are checked against the one authority given."""

import binascii
import time

import tls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FIRST_YEAR = 2026


def wrap(socket: "Any", settings: "dict[str, Any]") -> "Any":
    """Wrap a connected socket in TLS, after setting the clock by NTP if it is unset.

    The handshake then goes on inside each read and write, which do not block.
    """
    if time.gmtime()[0] < _FIRST_YEAR:
        import ntptime  # A board starts in 2000, when no certificate was valid yet.

        ntptime.host = settings.get("ntp", ntptime.host)
        ntptime.settime()
    context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
    context.verify_mode = tls.CERT_REQUIRED
    context.load_verify_locations(binascii.a2b_base64(settings["authority"]))
    return context.wrap_socket(
        socket, server_hostname=settings["host"], do_handshake_on_connect=False
    )
