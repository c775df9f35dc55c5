"""One suite for every kind of fleet: `pytest hil_tests --fleet URL`."""

from contextlib import ExitStack
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pytest

import dotswarm

SIMULATED = ("emulator", "micropython")
DEFAULT_FLEETS = [
    *(f"emulator://?link={link}" for link in ("wifi", "espnow", "uart")),
    *(f"micropython://?link={link}" for link in ("mqtt", "serial", "espnow")),
]


def pytest_generate_tests(metafunc):
    if "url" in metafunc.fixturenames:
        urls = metafunc.config.getoption("--fleet") or DEFAULT_FLEETS
        names = [url.replace(urlsplit(url).password or "\0", "***") for url in urls]
        metafunc.parametrize("url", urls, ids=names)


@pytest.fixture
def open_fleet(url, request):
    """Connect to the fleet under test. A test that sets options needs a simulated one."""
    parts = urlsplit(url)
    if parts.scheme == "micropython":
        request.getfixturevalue("micropython")

    def connect(timeout=10, **options):
        target = url
        if options:
            if parts.scheme not in SIMULATED:
                pytest.skip(f"{parts.scheme}:// cannot set {', '.join(options)} or inject faults")
            target = f"{parts.scheme}://?{urlencode({**dict(parse_qsl(parts.query)), **options})}"
        return stack.enter_context(dotswarm.connect(target, timeout=timeout))

    with ExitStack() as stack:
        yield connect


@pytest.fixture
def fleet(open_fleet):
    return open_fleet()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
