import os
import shutil
import sys
from contextlib import ExitStack, closing
from itertools import islice

import pytest

from dotswarm._service.live import Pace
from dotswarm._service.machine import Machine
from dotswarm._service.plan import Settings
from dotswarm._service.service import Service

QUICK = {"steps": 100, "hidden": [8], "embedding": 8}


@pytest.fixture(scope="session")
def _examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    Service(folder, Machine(), Settings()).close()
    return folder


@pytest.fixture
def folder(_examples, tmp_path):
    """A folder of the simulated machine, whose example models are trained already."""
    return shutil.copytree(_examples, tmp_path / "simulated-machine")


class Stepped(Service):
    """A service that only moves on when the test asks, on the emulator's own clock."""

    def __init__(self, folder, fleet=None, model=None, home=None, **settings):
        settings = Settings(classifier=QUICK, **settings)
        super().__init__(folder, fleet or Machine(), settings, model, home=home, pace=Pace.FREE)
        self._steps, self._close = self.live.windows(), self.close
        self.close = lambda: (self._steps.close(), self._close())

    def advance(self, windows=1):
        """Run some windows, and return the status."""
        for _ in islice(self._steps, windows):
            pass
        return self.status()


@pytest.fixture
def start():
    """A function that starts a `Stepped` service, which ends with the test at the latest."""
    with ExitStack() as stack:
        yield lambda *given, **named: stack.enter_context(closing(Stepped(*given, **named)))


@pytest.fixture(scope="module")
def browser():
    """Debian's Chromium. In CI, its absence is a failure."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium")
    if not (program or (os.environ.get("CI") and sys.platform == "linux")):
        pytest.skip("there is no chromium; install Debian's")
    expect.set_options(timeout=120_000)  # It only ends a hang.
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=program or "chromium")
        yield opened
        opened.close()
