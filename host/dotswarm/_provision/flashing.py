"""Flashes one board: installs MicroPython if needed, copies the firmware, and sees it start."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from dotswarm._common.errors import BoardError, LinkError
from dotswarm._common.wording import counted
from dotswarm._links import ports

from . import esptool, images
from .compiler import architecture, can_run_firmware
from .config import Config, link_of
from .deploy import deploy, read_config
from .network import check_network
from .repl import Interpreter, Repl
from .sensors import first_reading

_PLATFORMS = ("esp32", "linux", "darwin")  # The unix port stands in for a board in tests.
_FIRST_BOOT_SECONDS = 30
_BLANK_BOARD = Interpreter((), 0, "esp32", "", "")


@dataclass(frozen=True)
class Flashed:
    """The outcome of flashing a board: its port, id and configuration, and the files written."""

    port: str  # This can change when MicroPython takes over a chip's own USB.
    chip_id: str
    config: Config
    written: list[str]


@dataclass(frozen=True)
class Flasher:
    """Flashes boards one at a time, all with the same options and callbacks."""

    configure: Callable[[Config, Interpreter], Config]  # Makes the new configuration from the old.
    may_erase: Callable[[str], bool]  # Asks the user, given a reason without its full stop.
    note: Callable[[str], None]
    image: Path | None
    erase: bool
    test_network: bool
    timeout: float
    files: dict[str, bytes]  # The user's own, by their path on the board.

    def flash(self, port: str) -> Flashed:
        """Flash the board on a port.

        The board is erased only if it lacks a suitable MicroPython or `erase` is set, and only if
        `may_erase` agrees.
        """
        with closing(Repl(port)) as repl:
            found = repl.describe() if repl.enter(attempts=3) else None
            with _restarting_on_error(repl) if found else nullcontext():
                if found and found.platform not in _PLATFORMS:
                    raise BoardError(
                        f"{port} has a {found.machine}, not an ESP32; choose another --port."
                    )
                old = self._read_config(repl) if found else {}
                # Before anything is erased, so that a mistake in the options costs nothing.
                config = self.configure(old, found or _BLANK_BOARD)
                if found and can_run_firmware(found.version, found.mpy) and not self.erase:
                    return self._set_up(repl, found, old, config)
            if found:
                repl.start()  # So that a board which is not erased goes on as before.
        with closing(self._install(port, found)) as repl, _restarting_on_error(repl):
            found = repl.describe()
            if not can_run_firmware(found.version, found.mpy):
                raise BoardError(f"{_unfit(port, found)}; run flash again without --image.")
            return self._set_up(repl, found, old, self.configure(old, found))

    def _read_config(self, repl: Repl) -> Config:
        try:
            return read_config(repl, self.note)
        except BoardError:
            if self.erase:
                return {}
            raise

    def _install(self, port: str, found: Interpreter | None) -> Repl:
        if found is None:
            reason = f"No MicroPython answers on {port}"
        else:
            reason = f"--erase is set for {port}" if self.erase else _unfit(port, found)
        # A silent port may have no ESP32 at all, which is better said before any question.
        chip = esptool.identify(port) if found is None else None
        if not self.may_erase(reason):
            raise BoardError(
                f"{reason}; run flash with --yes to erase the board and install MicroPython."
            )
        chip = chip or esptool.identify(port)
        image = images.check(self.image, chip.family) if self.image else images.fetch(chip)
        self.note(f"{port}: erasing the {chip.family.name}, and installing {image.name}.")
        others = set(ports.likely_ports()) - {port}
        esptool.install(port, chip, image)
        return _await_first_boot(port, others)

    def _set_up(self, repl: Repl, found: Interpreter, old: Config, config: Config) -> Flashed:
        port, arch = repl.port, architecture(found.mpy)
        written = deploy(repl, arch, config, self.files, self.note)
        done = f"{counted(len(written), 'file')} written and verified"
        self.note(f"{port}: {done if written else 'the files are up to date'}.")
        if "sensors" in config.get("roles", ()):
            self.note(f"{port}: its sensor reads {first_reading(repl, config.get('sensors', {}))}.")
        if link_of(config) == "mqtt" and self.test_network:
            self.note(f"{port}: testing the network.")
            try:
                address = check_network(repl, config, self.timeout)
            except LinkError:
                if old and old != config:
                    deploy(repl, arch, old, {}, self.note)
                    self.note(f"{port}: its old settings are back; --no-test keeps the new ones.")
                raise
            self.note(f"{port}: it has the address {address}, and reaches the broker.")
        repl.start()
        if link_of(config) != "mqtt" or self.test_network:
            repl.await_hello(2 * self.timeout)
        return Flashed(port, found.chip_id, config, written)


@contextmanager
def _restarting_on_error(repl: Repl) -> Iterator[None]:
    """Restart the board's program if the block fails or is interrupted."""
    try:
        yield
    except BaseException:
        with suppress(LinkError):
            repl.interrupt()
            repl.start()
        raise


def _unfit(port: str, found: Interpreter) -> str:
    version = ".".join(map(str, found.version))
    return f"The board on {port} has MicroPython {version}, and dotswarm needs 1.29"


def _await_first_boot(port: str, others: set[str]) -> Repl:
    deadline = time.monotonic() + _FIRST_BOOT_SECONDS
    while time.monotonic() < deadline:
        for name in dict.fromkeys([port, *sorted(set(ports.likely_ports()) - others)]):
            with suppress(LinkError):
                repl = Repl(name)
                if repl.enter(attempts=1):
                    return repl
                repl.close()
        time.sleep(0.2)
    raise BoardError(
        f"MicroPython is installed, but does not answer on {port}; press the board's reset "
        "button, and run flash again."
    )
