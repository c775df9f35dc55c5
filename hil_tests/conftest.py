"""One suite for every kind of fleet: `pytest hil_tests --fleet URL`."""

import platform
import re
from collections import Counter
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pytest

import dotswarm

SIMULATED = ("emulator", "micropython", "rv32")
DEFAULT_FLEETS = [
    *(f"emulator://?link={link}" for link in ("wifi", "espnow", "uart")),
    *(f"micropython://?link={link}" for link in ("mqtt", "serial", "espnow")),
    *(f"rv32://?link={link}&roles=all&free=250000" for link in ("wifi", "espnow", "uart")),
]
LINKS = {"mqtt": "wifi", "mqtts": "wifi", "serial": "uart", "espnow": "espnow"}
FAULTS = "dead", "wrong"  # The suite stages its own.
BY_BOARD = "speeds", "far", "replay", "case", "sensor"  # They suit one number of boards.
BOARDS = pytest.StashKey[dict]()


class Url(str):
    """Pytest prints arguments when a test fails, and reports get pasted in public."""

    def __repr__(self):
        return re.sub(r"//.*@", "//***@", self)


def pytest_generate_tests(metafunc):
    if "url" in metafunc.fixturenames:
        urls = [Url(url) for url in metafunc.config.getoption("--fleet") or DEFAULT_FLEETS]
        metafunc.parametrize("url", urls, ids=[repr(url) for url in urls])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skip a test that needs a role which the boards of --fleet were not given."""
    try:
        return (yield)
    except dotswarm.BoardError as error:
        if item.config.getoption("--fleet") and re.search(r"lacks the [\w ]*role", str(error)):
            pytest.skip(str(error))
        raise


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--fleet"):
        return
    write = terminalreporter.write_line
    terminalreporter.section("dotswarm report: paste this into a bug report")
    write(f"dotswarm {dotswarm.__version__}, Python {platform.python_version()}")
    write(platform.platform())
    for url in map(Url, config.getoption("--fleet")):
        write(repr(url))
        for board in config.stash.get(BOARDS, {}).get(url, []):
            write(
                f"  {board.name}: {board.chip}, {board.runtime}, firmware {board.firmware}, "
                f"{board.kernel} {board.speed / 1e6:.1f} MMAC/s, {board.capacity} B, "
                f"heap {board.free_heap} B, frames {board.frame_bytes} B, errors "
                f"{board.bad_frames}/{board.refusals}/{board.reconnects}"
            )
    stats = {kind: terminalreporter.stats.get(kind, []) for kind in ("passed", "skipped")}
    stats["failed"] = terminalreporter.getreports("failed") + terminalreporter.getreports("error")
    write(", ".join(f"{len(reports)} {kind}" for kind, reports in stats.items()))
    causes = Counter(re.findall(r"(?m)^E +(.*)|\Z", r.longreprtext)[0] for r in stats["failed"])
    for cause, count in causes.most_common(5):
        write(f"  {count} x {cause}")


@pytest.fixture
def link(url):
    """The kind of link, by the emulator's name for it."""
    parts = urlsplit(url)
    name = dict(parse_qsl(parts.query)).get("link", "") if parts.scheme in SIMULATED else ""
    return LINKS.get(name or parts.scheme, name or "wifi")


@pytest.fixture
def is_simulated(url):
    return urlsplit(url).scheme in SIMULATED


@pytest.fixture
def url_with(url, is_simulated, request):
    """The URL of the fleet under test, with options replaced. That needs a simulated fleet."""
    parts = urlsplit(url)
    if parts.scheme in ("micropython", "rv32"):
        request.getfixturevalue(parts.scheme)

    def replaced(**options):
        if not is_simulated:
            if options:
                pytest.skip(f"{parts.scheme}:// cannot inject faults, or choose its boards")
            return url
        dropped = {*options, *FAULTS, *(BY_BOARD if "boards" in options else ())}
        kept = [pair for pair in parse_qsl(parts.query) if pair[0] not in dropped]
        if "boards" in options:  # Only one size of RAM suits any number of boards.
            kept = [(name, text) for name, text in kept if name != "ram" or "," not in text]
        return Url(f"{parts.scheme}://?{urlencode([*kept, *options.items()])}")

    return replaced


@pytest.fixture
def open_fleet(url, url_with, request):
    """Connect to the fleet under test, or skip if a board lacks a role that the test `needs`."""

    def connect(timeout=10, needs=(), **options):
        target = url_with(**options)
        try:
            fleet = stack.enter_context(dotswarm.connect(target, timeout=timeout))
        except dotswarm.Error as error:
            problem = str(error)
        else:
            request.config.stash.setdefault(BOARDS, {})[url] = fleet.boards
            if not all(set(needs) <= set(board.roles) for board in fleet.boards):
                pytest.skip(f"the boards need the roles {', '.join(needs)}")
            return fleet
        # Without a traceback, whose frames would show the URL's password.
        pytest.fail(f"E   {problem}", pytrace=False)

    with ExitStack() as stack:
        yield connect


@pytest.fixture
def fleet(open_fleet):
    return open_fleet()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
