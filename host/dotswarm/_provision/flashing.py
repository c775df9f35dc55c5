"""Flashes one board: installs MicroPython if needed, copies the firmware, and sees it start."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dotswarm._common.errors import BoardError, LinkError
from dotswarm._common.wording import counted
from dotswarm._links.board_port import BoardPort

from . import backups, esptool, images, sensors
from .backups import Backup
from .chips import Chip
from .compiler import architecture, can_run_firmware
from .config import Config, link_of
from .deploy import deploy, read_config, read_file
from .network import check_channel, check_network, switch_radio
from .repl import Interpreter, Repl

_PLATFORMS = ("esp32", "linux", "darwin")  # The unix port stands in for a board in tests.
_FIRST_BOOT_SECONDS = 15
_BUTTON_SECONDS = 60  # For the user to press the reset button.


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

    def flash(self, name: str) -> Flashed:
        """Flash the board on the port of this name.

        The board is erased only if it lacks a suitable MicroPython or `erase` is set, and only if
        `may_erase` agrees. Its settings are kept on this computer until they are back on it.
        """
        port, old = BoardPort(name), None
        with closing(Repl(name)) as repl:
            if repl.enter(attempts=3):
                with _restarting_on_error(repl):
                    found = repl.describe()
                    if found.platform not in _PLATFORMS:
                        raise BoardError(
                            f"{name} has a {found.machine}, not an ESP32; choose another --port."
                        )
                    old = self._read_settings(repl, found)
                    # Before anything is erased, so that a mistake in the options costs nothing.
                    config = self.configure(old.config, found)
                    if can_run_firmware(found.version, found.mpy) and not self.erase:
                        return self._set_up(repl, found, old, config)
                    self._ask(f"--erase is set for {name}" if self.erase else _unfit(name, found))
                    old = _with_sensor(repl, old)
                    backups.save(found.chip_id, old)
                repl.start()  # So that the board goes on as before if its bootloader fails.
        old = self._install(port, old)
        with closing(self._await_first_boot(port)) as repl, _restarting_on_error(repl):
            found = repl.describe()
            if not can_run_firmware(found.version, found.mpy):
                raise BoardError(f"{_unfit(repl.port, found)}; run flash again without --image.")
            return self._set_up(repl, found, old, self.configure(old.config, found))

    def _read_settings(self, repl: Repl, found: Interpreter) -> Backup:
        """Return the board's settings, or if it has none, those that an earlier run saved."""
        try:
            config = read_config(repl, self.note)
        except BoardError:
            if not self.erase:
                raise
            config = {}
        if config:  # The earlier run may have ended before it had copied the sensor's file back.
            return replace(backups.load(found.chip_id), config=config)
        return self._saved_settings(repl.port, found.chip_id)

    def _saved_settings(self, port: str, mac: str) -> Backup:
        saved = backups.load(mac)
        if saved.config:
            self.note(f"{port}: this is {saved.config['name']}, whose settings were saved here.")
        return saved

    def _ask(self, reason: str) -> None:
        if not self.may_erase(reason):
            raise BoardError(
                f"{reason}; run flash with --yes to erase the board and install MicroPython."
            )

    def _install(self, port: BoardPort, old: Backup | None) -> Backup:
        """Install MicroPython, and return the settings. `old` is None for a silent board."""
        chip = esptool.identify(port)
        try:
            if old is None:
                # Only now is it known that there is an ESP32 to ask about, and which one.
                old = self._saved_settings(port.name, chip.mac)
                self.configure(old.config, _blank(chip))
                self._ask(f"No MicroPython answers on {port.name}")
            image = images.check(self.image, chip.family) if self.image else images.fetch(chip)
        except BaseException:
            esptool.release(port)
            raise
        self.note(f"{port.name}: erasing the {chip.family.name}, and installing {image.name}.")
        esptool.install(port, chip, image)
        return old

    def _await_first_boot(self, port: BoardPort) -> Repl:
        repl = _await_repl(port, _FIRST_BOOT_SECONDS)
        if repl is None:
            self.note(f"{port.name}: press the board's reset button, to start MicroPython.")
            repl = _await_repl(port, _BUTTON_SECONDS)
        if repl is None:
            raise BoardError(
                f"MicroPython is installed, but does not answer on {port.name}; plug the board in "
                "again without holding BOOT, and run flash again without --erase."
            )
        return repl

    def _set_up(self, repl: Repl, found: Interpreter, old: Backup, config: Config) -> Flashed:
        port, arch, link = repl.port, architecture(found.mpy), link_of(config)
        check_channel(repl, config)
        files = ({sensors.FILE: old.sensor.encode()} if old.sensor else {}) | self.files
        written = deploy(repl, arch, config, files, self.note)
        backups.forget(found.chip_id)
        done = f"{counted(len(written), 'file')} written and verified"
        self.note(f"{port}: {done if written else 'the files are up to date'}.")
        if "sensors" in config.get("roles", ()):
            # The radio takes some analog pins, so the sensor is tried as it will be used.
            if link != "serial" or (old.config and link_of(old.config) != "serial"):
                switch_radio(repl, link != "serial")
            reading = sensors.first_reading(repl, config.get("sensors", {}))
            self.note(f"{port}: its sensor reads {reading}.")
        if link == "mqtt" and self.test_network:
            try:
                working = check_network(repl, config, self.timeout, self.note)
            except LinkError:
                if old.config and old.config != config:
                    deploy(repl, arch, old.config, {}, self.note)
                    self.note(f"{port}: its old settings are back; --no-test keeps the new ones.")
                raise
            if working != config:
                config = working
                written = list(dict.fromkeys(written + deploy(repl, arch, config, {}, self.note)))
        repl.start()
        if link != "mqtt" or self.test_network:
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


def _blank(chip: Chip) -> Interpreter:
    """Describe a chip as the MicroPython that it is about to get would."""
    return Interpreter((), 0, "esp32", f"A module with {chip.family.name}", chip.mac)


def _with_sensor(repl: Repl, settings: Backup) -> Backup:
    """Add the board's sensor file to its settings, which are of no use without it."""
    if settings.config.get("sensors", {}).get("module") != sensors.MODULE:
        return settings
    source = read_file(repl, sensors.FILE, sensors.MAX_BYTES).decode(errors="replace")
    return replace(settings, sensor=source or settings.sensor)


def _await_repl(port: BoardPort, seconds: float) -> Repl | None:
    """Wait for a new MicroPython's prompt, under whatever name its port has by then.

    A first boot formats the flash, and must not be cut short. So this sends no Ctrl-C before the
    prompt, and keeps the port open, as opening it can reset the board.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(LinkError), ExitStack() as stack:
            if port.find():
                repl = stack.enter_context(closing(Repl(port.name)))
                while time.monotonic() < deadline:
                    if repl.has_prompt() and repl.enter(attempts=2):
                        stack.pop_all()
                        return repl
        time.sleep(0.2)
    return None
