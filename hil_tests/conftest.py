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
BOARDS = pytest.StashKey[dict]()


class Url(str):
    """Pytest prints arguments when a test fails, and reports get pasted in public."""

    def __repr__(self):
        return re.sub(r"//.*@", "//***@", self)


def pytest_generate_tests(metafunc):
    if "url" in metafunc.fixturenames:
        urls = [Url(url) for url in metafunc.config.getoption("--fleet") or DEFAULT_FLEETS]
        metafunc.parametrize("url", urls, ids=[repr(url) for url in urls])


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
def open_fleet(url, request):
    """Connect to the fleet under test. A test that sets options needs a simulated one."""
    parts = urlsplit(url)
    if parts.scheme in ("micropython", "rv32"):
        request.getfixturevalue(parts.scheme)

    def connect(timeout=10, **options):
        target = url
        if options:
            if parts.scheme not in SIMULATED:
                pytest.skip(f"{parts.scheme}:// cannot inject faults, or choose its boards")
            target = f"{parts.scheme}://?{urlencode({**dict(parse_qsl(parts.query)), **options})}"
        try:
            fleet = stack.enter_context(dotswarm.connect(target, timeout=timeout))
        except dotswarm.Error as error:
            problem = str(error)
        else:
            request.config.stash.setdefault(BOARDS, {})[url] = fleet.boards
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
