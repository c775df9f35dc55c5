"""Real MicroPython on one Mosquitto: a large fleet, and a small job against a bare echo."""

import json
import time
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from queue import SimpleQueue

import numpy as np

import dotswarm
from dotswarm._links.mqtt import MqttLink
from dotswarm._provision import config, programs
from dotswarm._provision.broker import Broker
from dotswarm._provision.process_group import ProcessGroup
from dotswarm._simulation.processes.boards import BoardProcesses
from dotswarm_protocol import frames

from .targets import Targets

_ECHO = Path(__file__).with_name("board") / "echo.py"
_BOARDS, _MANY, _ROWS, _COLUMNS, _ROUNDS = 8, 64, 64, 16, 500
_REST = 0.002  # So that each round finds the processes idle.


def round_trips() -> tuple[float, float]:
    """Return the median seconds of a product and of an echo, taken in turns."""
    rng, replies, times = np.random.default_rng(0), SimpleQueue[bytes](), []
    X, w = rng.integers(-128, 128, (_ROWS, _COLUMNS)), rng.integers(-128, 128, _COLUMNS)
    with closing(ProcessGroup()) as group:
        account, boards = Broker(group).account, BoardProcesses(group)
        (group.folder / "lib/socket.mpy").unlink()  # Neither kind goes through stand-in Wi-Fi.
        echoes = replace(account, fleet="echo")
        for number in range(_BOARDS):
            link = {"link": "mqtt", "mqtt": asdict(account)}
            boards.add(config.complete(f"b{number}", 65536, link))
            command: list[str | Path] = [
                programs.micropython().path,
                _ECHO,
                json.dumps(asdict(echoes)),
                f"{number + 1}",
            ]
            group.spawn(command, {"MICROPYPATH": str(group.folder / "lib")})
        with (
            closing(MqttLink(echoes)) as bare,
            dotswarm.connect(f"{account.url}?boards={_BOARDS}") as fleet,
        ):
            bare.open(replies.put, 5)

            def echo() -> None:
                bare.send(frames.EVERYONE, w.astype("<i2").tobytes())
                for _ in range(_BOARDS):
                    replies.get(timeout=1)

            A = fleet.load(X)
            for _ in range(_ROUNDS):
                for action in (lambda: A @ w, echo):
                    time.sleep(_REST)
                    start = time.perf_counter()
                    action()
                    times.append(time.perf_counter() - start)
            if not np.array_equal(A @ w, X @ w):
                raise AssertionError("the answer differs from NumPy's")
    product, bare_echo = np.median(np.reshape(times, (-1, 2)), axis=0)
    return product, bare_echo


def wrong_on_many() -> int:
    """Return how many of 20 products are wrong on a large fleet with one dead board."""
    rng = np.random.default_rng(0)
    X, vectors = rng.integers(-128, 128, (8192, 128)), rng.integers(-128, 128, (20, 128))
    with dotswarm.connect(f"micropython://?boards={_MANY}&dead=5", timeout=30) as fleet:
        A = fleet.load(X, repair=False)
        if len(A.board_bytes) != _MANY:
            raise AssertionError("not every board took part")
        return sum(not np.array_equal(A @ w, X @ w) for w in vectors)


def main() -> None:
    """Check a small product's time against an echo's, and the answers of a large fleet."""
    targets = Targets()
    product, echo = round_trips()
    print(f"{_ROWS}x{_COLUMNS} on {_BOARDS} MicroPython processes, median of {_ROUNDS}: ", end="")
    print(f"{1000 * product:.2f} ms, and a bare echo {1000 * echo:.2f} ms: ", end="")
    print(f"{product / echo:.2f} times {targets.at_most(product / echo, 3)}", flush=True)
    wrong = wrong_on_many()
    print(
        f"Wrong products of 20 on {_MANY} processes, one dead: {wrong} {targets.at_most(wrong, 0)}"
    )
    targets.exit()


if __name__ == "__main__":
    main()
