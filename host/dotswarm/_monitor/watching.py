"""A live view of a fleet on a broker, made beside whatever program is using it."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from dotswarm._common.board import Board
from dotswarm._core.master import Master
from dotswarm._core.roster import natural_order
from dotswarm._links.account import Account
from dotswarm._links.driver import Driver
from dotswarm._links.mqtt import MqttLink

from .traffic import Activity, TrafficMonitor

_REFRESH_SECONDS = 1.0
_PROBE_SECONDS = 3.0


@dataclass(frozen=True)
class Status:
    """What a fleet has been seen to do so far, and its rates over the last second."""

    location: str
    trouble: str | None
    jobs: int
    pooling_rounds: int
    jobs_a_second: float
    bytes_a_second: float
    last_job_seconds: float | None
    boards: list[tuple[Board, Activity]]


def watch(account: Account, key: str, timeout: float) -> Generator[Status, None, None]:
    """Listen to all of a fleet's topics, and yield its status once a second.

    It never claims a board. While another program works, it probes only to learn new boards' names.
    """
    with closing(Driver(MqttLink(account, addresses=None), None, timeout, key)) as driver:
        master, monitor, probe_at = driver.master, TrafficMonitor(driver.now), 0.0
        driver.call(partial(master.add_listener, monitor))
        while True:
            start, jobs, traffic = driver.now(), monitor.jobs, monitor.bytes
            strangers = monitor.speakers() - master.roster.by_address.keys()
            if start >= probe_at and (monitor.is_quiet or strangers) and not driver.diagnose():
                driver.post(partial(master.ask_for_hello, None))
                probe_at = start + _PROBE_SECONDS
            time.sleep(_REFRESH_SECONDS)
            boards = sorted(master.roster.boards, key=lambda board: natural_order(board.name))
            seconds, outage = driver.now() - start, driver.diagnose()
            yield Status(
                driver.location,
                str(outage) if outage else _why_no_boards(master),
                monitor.jobs,
                monitor.rounds,
                (monitor.jobs - jobs) / seconds,
                (monitor.bytes - traffic) / seconds,
                monitor.last_job_seconds(),
                [
                    (replace(board.info, number=number), monitor.activity(board.address))
                    for number, board in enumerate(boards)
                ],
            )


def _why_no_boards(master: Master) -> str | None:
    if master.roster.boards:
        return None
    if master.foreign_key or master.foreign_version is not None:
        return "The boards have another key or protocol; `dotswarm boards` says more."
    return "No board has answered yet."
