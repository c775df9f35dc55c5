"""Options and fixtures for every suite."""

import os
import time
from contextlib import closing

import hypothesis
import pytest

import dotswarm

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--fleet",
        action="append",
        metavar="URL",
        help="run hil_tests on this fleet (repeatable; default: every simulated kind)",
    )


@pytest.fixture(autouse=True)
def _no_fleet_from_the_environment(monkeypatch):
    monkeypatch.delenv("DOTSWARM_FLEET", raising=False)


@pytest.fixture(scope="session")
def micropython():
    """Real MicroPython, with Mosquitto beside it. In CI, their absence is a failure."""
    try:
        from dotswarm.processes import programs

        programs.mosquitto()
        return programs.micropython()
    except dotswarm.LinkError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def group(micropython):
    from dotswarm.processes.group import ProcessGroup

    with closing(ProcessGroup()) as group:
        yield group


@pytest.fixture
def broker(group):
    from dotswarm.processes.broker import Broker

    return Broker(group)


@pytest.fixture(scope="session")
def eventually():
    """Wait until a function returns something true. The limit only ends a hang."""

    def wait(condition, limit=30):
        deadline = time.monotonic() + limit
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture(scope="session")
def dataset():
    """Load public data by name, or skip."""
    from benchmarks import datasets

    def load(name, *arguments):
        try:
            return getattr(datasets, name)(*arguments)
        except datasets.AbsentError as error:
            pytest.skip(str(error))

    return load
