"""A stand-in for the parts of MicroPython's `machine` module on the ESP32 that dotswarm uses."""

import os
import sys
import time

from world import world

# The pins of ADC blocks 1 and 2, by ports/esp32/machine_adc.c. ESP-IDF refuses a C3's block 2.
_ADC_PINS = {
    "ESP32": (range(32, 40), (0, 2, 4, 12, 13, 14, 15, 25, 26, 27)),
    "ESP32-S3": (range(1, 11), tuple(range(11, 21))),
    "ESP32-C3": (range(5), ()),
    "ESP32-C6": (range(7), ()),
}
_RATED, _RATED_LOW = 1 << 13, 1 << 12  # In an original ESP32's fourth word of eFuses.
PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET = 1, 2, 3, 4, 5
_BACKUP_BYTES = 2048
_backup = bytearray()  # The reset's cause, and then the memory that `mem_backup` gives.

if world.get("chip") == "ESP32":
    DAC = None  # Only its presence is simulated.
    mem32 = {0x3FF5A00C: _RATED | (_RATED_LOW if world.get("rated_mhz") == 160 else 0)}


def unique_id() -> bytes:
    """Return the MAC address, or on a C6 the first six bytes of the EUI-64 made from it."""
    mac = bytes.fromhex(world.get("mac"))
    return mac[:3] + b"\xff\xfe" + mac[3:4] if world.get("chip") == "ESP32-C6" else mac


def freq(hertz: int) -> None:
    """Record the processor's clock rate in a file. Like the port, this ignores a chip's rating."""
    if hertz > 160_000_000 and world.get("chip") in ("ESP32-C3", "ESP32-C6"):
        raise ValueError("frequency must be 20MHz, 40MHz, 80Mhz or 160MHz")
    with open("../hertz" + world.get("mac"), "w") as file:
        file.write(str(hertz))


def reset() -> None:
    """End the process at once. Whoever started it may start it again, as a reboot."""
    memory = mem_backup()  # First, since it may yet have to be read from this same file.
    with open("../backup" + world.get("mac"), "wb") as file:
        file.write(bytes([HARD_RESET]))
        file.write(memory)
    os.system("kill -s KILL $PPID")  # Unlike SystemExit, nothing can catch this.


def mem_backup() -> memoryview:
    """Return the memory that outlasts `reset`. A process that ended otherwise has lost power."""
    if not _backup:
        path = "../backup" + world.get("mac")
        try:
            with open(path, "rb") as file:
                _backup.extend(file.read(1 + _BACKUP_BYTES))
            os.remove(path)
        except OSError:
            _backup.extend(bytes([PWRON_RESET]) + os.urandom(_BACKUP_BYTES))
    return memoryview(_backup)[1:]


def reset_cause() -> int:
    """Say why the process started: HARD_RESET after `reset`, and otherwise PWRON_RESET."""
    mem_backup()
    return _backup[0]


def UART(number: int, baud: int) -> None:  # noqa: N802
    """Set the rate of the REPL's UART, and then fail for lack of its driver, as the port does.

    The line that ESP-IDF logs here also has the rate, for whatever plays the board's cable.
    """
    sys.stdout.write(f"E (0) uart: UART{number} has no driver, at {baud} baud\n")
    raise OSError(-0x103, "ESP_ERR_INVALID_STATE")


class ADC:
    """A simulated analogue pin, whose reading is under `adc` in world.json. A null there fails."""

    def __init__(self, pin: int) -> None:
        self._pin = str(pin)
        first, second = _ADC_PINS[world.get("chip", "ESP32-C3")]
        self._in_block_2 = pin in second
        if not (pin in first or self._in_block_2):
            raise ValueError("invalid pin")

    def read_u16(self) -> int:
        """Return the pin's reading."""
        reading, network = world.get("adc", {}).get(self._pin, 0), sys.modules.get("network")
        if reading is None or (self._in_block_2 and network and network.station.on):
            raise OSError(116)  # ETIMEDOUT, as when the radio has the converter.
        return reading


class WDT:
    """A simulated watchdog that never fires, but records its use in a file.

    The file holds its timeout, and the number of seconds in which it was fed.
    """

    def __init__(self, *, timeout: int) -> None:
        self._timeout, self._second, self._count = timeout, -1, 0
        self.feed()

    def feed(self) -> None:
        """Count this second as one in which the watchdog was fed."""
        if self._second != int(time.time()):
            self._second, self._count = int(time.time()), self._count + 1
            path = "../watchdog" + world.get("mac")
            with open(path + ".new", "w") as file:
                file.write(f"{self._timeout} {self._count}")
            os.rename(path + ".new", path)


class RTC:
    """The real-time clock, whose memory is a file, and so outlasts the process.

    Its date does not: each process starts in 2000, as a board does when it gets power.
    """

    _now: "tuple[int, ...]" = (2000, 1, 1, 5, 0, 0, 0, 0)

    def __init__(self) -> None:
        self._path = "../rtc" + world.get("mac")

    def datetime(self, now: "tuple[int, ...] | None" = None) -> "tuple[int, ...]":
        """Set the date and time, if given, and return them. This clock does not advance."""
        RTC._now = now or RTC._now
        return RTC._now

    def memory(self, data: "str | None" = None) -> "bytes | None":
        """Write the memory, or without `data` read it."""
        with open(self._path, "a+b" if data is None else "wb") as file:
            if data is None:
                file.seek(0)
                return file.read()
            file.write(data.encode())
            return None
