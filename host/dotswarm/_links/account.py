"""A fleet on a broker, as its URL names it, and how to log in there."""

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
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,32}", name):
        raise InputError(
            f"A fleet's name is 1 to 32 letters, digits, dots, dashes or underscores; got {name!r}."
        )
    return name


class _TlsSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()  # paho would leave it open.
            raise


@dataclass(frozen=True)
class Account:
    host: str
    port: int
    fleet: str
    user: str = ""
    password: str = field(default="", repr=False)
    tls: bool = False
    ca: str = ""  # The file of the authority that signed the broker's certificate.

    @classmethod
    def parse(cls, text: str) -> "Account":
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
        # Our own broker's password is for it alone, and so comes before one for any broker.
        password = unquote(url.password or "") or records.known_password(account.login)
        return replace(account, password=password or os.environ.get(PASSWORD_VARIABLE, ""))

    @property
    def scheme(self) -> str:
        return "mqtts" if self.tls else "mqtt"

    @property
    def key_name(self) -> str:
        """One broker may have several addresses, so a key goes by the fleet's name alone."""
        return f"mqtt/{self.fleet}"

    def tls_context(self) -> ssl.SSLContext:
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
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def location(self) -> str:
        return f"{self.scheme}://{self.broker}/{self.fleet}"

    @property
    def login(self) -> str:
        return f"{self.user}@{self.broker}"

    @property
    def url(self) -> str:
        """The fleet's URL, password included."""
        secret = f":{quote(self.password, safe='')}" if self.password else ""
        login = f"{quote(self.user, safe='')}{secret}@" if self.user else ""
        options = f"?ca={quote(self.ca)}" if self.ca else ""
        return f"{self.scheme}://{login}{self.broker}/{self.fleet}{options}"
