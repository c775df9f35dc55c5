"""Runs Mosquitto on one address, behind a password, and set up for small frames."""

import base64
import hashlib
import os
import secrets
import socket
import sys
import time
from contextlib import suppress

from dotswarm._common.errors import LinkError
from dotswarm._links.account import Account

from . import programs
from .process_group import ProcessGroup

USER = "dotswarm"
_LOOPBACK = "127.0.0.1"
_START_SECONDS = 10
_HASH_ROUNDS = 101  # Mosquitto's own default.


class Broker:
    """A running Mosquitto process in a ProcessGroup."""

    def __init__(self, group: ProcessGroup, account: Account | None = None) -> None:
        """Start the broker.

        Without an account it is private: on loopback, with a random password.
        """
        self.settings = ""  # More lines of Mosquitto's configuration, for the next start.
        self._group = group
        if account is not None:
            _try_port(account.host, account.port)
            self.account = account
            self.start()
            return
        # Another program may take the free port before Mosquitto does.
        for attempts_left in (2, 1, 0):
            port = _try_port(_LOOPBACK, 0)
            self.account = Account(_LOOPBACK, port, "local", USER, secrets.token_hex(16))
            try:
                self.start()
                return
            except LinkError:
                if not attempts_left:
                    raise

    def start(self) -> None:
        """Start Mosquitto, and wait until it listens. This also restarts one that was killed."""
        account = self.account
        passwords = self._group.folder / f"{account.port}.passwords"
        passwords.touch(0o600)
        passwords.write_text(f"{account.user}:{_hash(account.password)}\n")
        config = passwords.with_suffix(".conf")
        config.write_text(
            f"listener {account.port} {account.host}\n"
            f"password_file {passwords}\n"
            "set_tcp_nodelay true\n"
            "max_queued_messages 100000\n"
            # Started by root, it would become a user who cannot read this folder.
            + ("user root\n" if sys.platform != "win32" and os.geteuid() == 0 else "")
            + self.settings
        )
        self.child = self._group.spawn([programs.mosquitto(), "-c", config])
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and not self.child.crash():
            with suppress(OSError), socket.create_connection((account.host, account.port), 1):
                return
            time.sleep(0.005)
        cause = self.child.crash() or "it never listened"
        self.child.kill()
        raise LinkError(f"Mosquitto did not start: {cause}. Check its installation.")


def _try_port(host: str, port: int) -> int:
    """Check that a port is free, or with 0 find one."""
    try:
        with socket.create_server((host, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise LinkError(
            f"Cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}); if a broker runs "
            "there, use it, and otherwise choose another --port or --address."
        ) from None


def _hash(password: str) -> str:
    """Hash a password as mosquitto_passwd does: PBKDF2 with SHA-512."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return (
        f"$7${_HASH_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
    )
