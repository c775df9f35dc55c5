"""Options and fixtures for every suite."""

import os
import signal
import sys
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path

import hypothesis
import pytest

import dotswarm
from dotswarm._cli import main
from dotswarm._provision import config, programs
from dotswarm._provision.broker import Broker
from dotswarm._provision.process_group import ProcessGroup
from dotswarm._simulation.processes.boards import SSID, WIFI_PASSWORD, BoardProcesses
from dotswarm._simulation.rv32.processor import shared_processor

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
def _own_settings(request, monkeypatch, tmp_path_factory):
    """Keep tests off the user's own fleet and records, unless --fleet asks for them."""
    if not request.config.getoption("--fleet"):
        for name in ("DOTSWARM_FLEET", "DOTSWARM_MQTT_PASSWORD", "DOTSWARM_WIFI_PASSWORD"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("DOTSWARM_CONFIG", str(tmp_path_factory.mktemp("config")))


@pytest.fixture(scope="session")
def micropython():
    """Real MicroPython, with Mosquitto beside it. In CI, their absence is a failure."""
    if os.name != "posix":
        pytest.skip("MicroPython processes need a POSIX system")
    try:
        programs.mosquitto()
        return programs.micropython()
    except dotswarm.LinkError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def rv32():
    """The build of MicroPython for rv32://. In CI, its absence is a failure."""
    try:
        return shared_processor()
    except dotswarm.LinkError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def mpiexec():
    """A function that runs a script on several MPI ranks. In CI, MPI's absence is a failure."""
    from rig import mpi

    if not (mpi.is_installed() or (os.environ.get("CI") and sys.platform == "linux")):
        pytest.skip("there is no mpiexec; install Debian's openmpi-bin")
    return mpi.run


@pytest.fixture
def group(micropython):
    with closing(ProcessGroup()) as group:
        yield group


@pytest.fixture
def broker(group):
    return Broker(group)


@pytest.fixture
def time_server():
    """An NTP server on loopback. A board reaches it if its world's `time_servers` has its port."""
    from rig.ntp import TimeServer

    with closing(TimeServer()) as server:
        yield server


@pytest.fixture
def processes(group):
    return BoardProcesses(group)


@pytest.fixture
def start_mqtt_board(processes, broker):
    """Start a MicroPython board on the broker. Keywords are facts of its world."""

    def start(name="b0", ram=65536, speed=1, settings=None, patience_s=30, roles=None, **facts):
        link = config.for_mqtt(broker.account, SSID, WIFI_PASSWORD)
        link["mqtt"]["wifi"]["patience_s"] = patience_s
        link["mqtt"].update(settings or {})
        return processes.add(
            config.complete(name, ram, link | ({"roles": roles} if roles else {})), speed, **facts
        )

    return start


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder; return its exit status, output and notes."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def usb_board(group, monkeypatch):
    """Plug in a board with MicroPython and no dotswarm. Keywords are facts of its world.

    The test and its child processes see these boards' ports on USB, and none of the computer's.
    """
    from rig import ports
    from rig.usb import UsbBoard

    ports.attach(group.folder, monkeypatch.setattr)
    monkeypatch.setattr("dotswarm._links.ports.comports", ports.list_ports.comports)
    monkeypatch.setenv(ports.FOLDER_VARIABLE, str(group.folder))
    rig = Path(ports.__file__).parent
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(rig / "site"), str(rig.parent), *sys.path])
    )
    numbers = count()

    def plug(chip="ESP32-C3", blank=False, **facts):
        return stack.enter_context(closing(UsbBoard(group, next(numbers), chip, blank, **facts)))

    with ExitStack() as stack:
        yield plug


@pytest.fixture
def ctrl_c():
    """A function that presses Ctrl-C, even where the shell has started pytest ignoring it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.raise_signal, signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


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
