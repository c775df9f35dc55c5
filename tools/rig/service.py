"""A client of `dotswarm serve` on loopback, and that command as a child process."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import Any, NamedTuple


class Answer(NamedTuple):
    """What the service has answered to one request."""

    status: int
    headers: HTTPMessage
    body: bytes

    def json(self) -> Any:
        """Return the body as JSON data."""
        return json.loads(self.body)


class Client:
    """Sends requests to a service on this computer."""

    def __init__(self, port: int) -> None:
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def request(
        self, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """GET a path, or POST a body there: a dictionary as JSON, and anything else as it is."""
        sent = {} if body is None else {"Content-Type": "application/json"}
        data = json.dumps(body) if isinstance(body, dict) else body
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(
                "GET" if body is None else "POST", path, data, sent | {**(headers or {})}
            )
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def status(self) -> Any:
        """Return the service's status."""
        return self.request("/api/status").json()


class ServiceProcess(Client):
    """`dotswarm serve` with some options, started in a folder, on a free port or a given one."""

    def __init__(
        self,
        folder: Path,
        *options: object,
        port: int = 0,
        program: Sequence[object] = (sys.executable, "-m", "dotswarm"),
        env: Mapping[str, str] | None = None,
    ) -> None:
        command = [str(word) for word in (*program, "serve", "--json", "--port", port, *options)]
        self.process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE)
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline()
        assert line, f"the service ended with status {self.process.wait()}"
        super().__init__(int(json.loads(line)["url"].strip("/").rpartition(":")[2]))

    def close(self) -> int:
        """Stop the service as systemd would, and return its exit status."""
        self.process.terminate()
        return self.process.wait()
