"""Parses an mqtt:// URL into a broker's address, a fleet's name and a login."""

import os
import re
import ssl
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, unquote, urlsplit

from dotswarm._common.errors import InputError
from dotswarm._common.url import Options
from dotswarm._settings import records

DEFAULT_PORT, DEFAULT_TLS_PORT = 1883, 8883
DEFAULT_FLEET = "default"
PASSWORD_VARIABLE = "DOTSWARM_MQTT_PASSWORD"


def check_fleet_name(name: str) -> str:
    """Return a fleet's name, or raise InputError if it is not safe in an MQTT topic."""
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,32}", name):
        raise InputError(
            f"A fleet's name is 1 to 32 letters, digits, dots, dashes or underscores; got {name!r}."
        )
    return name


class _TlsSocket(ssl.SSLSocket):
    """A TLS socket that closes itself when its handshake fails."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()  # paho would leave it open.
            raise


@dataclass(frozen=True)
class Account:
    """A broker's address, a fleet's name there, and the credentials and TLS settings to use."""

    host: str
    port: int
    fleet: str
    user: str = ""
    password: str = field(default="", repr=False)
    tls: bool = False
    ca: str = ""  # The file of the authority that signed the broker's certificate.

    @classmethod
    def parse(cls, text: str) -> "Account":
        """Return the account in a URL's text, which must be mqtt:// or mqtts://."""
        try:
            url = urlsplit(text)
        except ValueError:
            url = None
        if url is None or url.scheme not in ("mqtt", "mqtts"):
            raise InputError(
                "This needs a broker; give --fleet mqtt://HOST/NAME, or first start one with "
                "`dotswarm broker --lan`."
            )
        return cls.from_url(url)

    @classmethod
    def from_url(cls, url: SplitResult) -> "Account":
        """Return the account in a split URL.

        A missing user or password is taken from this computer's records of its own broker. Failing
        that, the password comes from the environment.
        """
        tls = url.scheme == "mqtts"
        ca = Options(url, ["boards", "ca"] if tls else ["boards"]).texts("ca")
        try:
            port = (DEFAULT_TLS_PORT if tls else DEFAULT_PORT) if url.port is None else url.port
        except ValueError:
            port = 0
        if not url.hostname or not port or "@" in url.path + url.query + url.fragment:
            raise InputError(
                "The fleet's URL needs a broker's address and a port from 1 to 65535, as in "
                "mqtt://192.168.1.5:1883/lab. In a password, write / ? # as %2F %3F %23."
            )
        fleet = check_fleet_name(url.path.strip("/") or DEFAULT_FLEET)
        account = cls(url.hostname, port, fleet, unquote(url.username or ""), "", tls, "".join(ca))
        account = replace(account, user=account.user or records.known_user(account.broker))
        if not account.user:
            return account
        # The recorded password is specific to this broker, so it beats the environment's.
        password = unquote(url.password or "") or records.known_password(account.login)
        return replace(account, password=password or os.environ.get(PASSWORD_VARIABLE, ""))

    @property
    def scheme(self) -> str:
        """The URL's scheme, "mqtt" or "mqtts"."""
        return "mqtts" if self.tls else "mqtt"

    @property
    def key_name(self) -> str:
        """The name under which the fleet's key is stored.

        It omits the broker, whose address may vary.
        """
        return f"mqtt/{self.fleet}"

    def tls_context(self) -> ssl.SSLContext:
        """Return a TLS context that trusts `ca`, or the system's authorities if that is empty."""
        try:
            context = ssl.create_default_context(cafile=self.ca or None)
        except OSError as error:
            cause = (
                "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise InputError(
                f"Cannot use ca={self.ca}: {cause}. Name the authority's file."
            ) from None
        context.sslsocket_class = _TlsSocket
        return context

    @property
    def broker(self) -> str:
        """The broker's address, as HOST:PORT."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def location(self) -> str:
        """The fleet's URL without credentials or options, for messages."""
        return f"{self.scheme}://{self.broker}/{self.fleet}"

    @property
    def login(self) -> str:
        """The user and the broker, as USER@HOST:PORT."""
        return f"{self.user}@{self.broker}"

    @property
    def url(self) -> str:
        """The fleet's URL, password included."""
        secret = f":{quote(self.password, safe='')}" if self.password else ""
        login = f"{quote(self.user, safe='')}{secret}@" if self.user else ""
        options = f"?ca={quote(self.ca)}" if self.ca else ""
        return f"{self.scheme}://{login}{self.broker}/{self.fleet}{options}"
