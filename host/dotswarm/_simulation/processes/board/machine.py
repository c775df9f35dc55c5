"""A stand-in for the parts of MicroPython's `machine` module on the ESP32 that dotswarm uses."""

import os
import time

from world import world


def unique_id() -> bytes:
    """Return the MAC address, as an ESP32 does."""
    return bytes.fromhex(world.get("mac"))


def reset() -> None:
    """End the process at once. Whoever started it may start it again, as a reboot."""
    os.system("kill -s KILL $PPID")  # Unlike SystemExit, nothing can catch this.


class ADC:
    """A simulated analogue pin, whose reading is under `adc` in world.json. A null there fails."""

    def __init__(self, pin: int) -> None:
        self._pin = str(pin)
        if self._pin not in world.get("adc", {}):
            raise ValueError("invalid pin")

    def read_u16(self) -> int:
        """Return the pin's reading."""
        reading = world.get("adc")[self._pin]
        if reading is None:
            raise OSError(116)  # As from the converter that Wi-Fi uses.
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
    """The real-time clock, whose memory is a file, and so outlasts the process."""

    def __init__(self) -> None:
        self._path = "../rtc" + world.get("mac")

    def memory(self, data: "str | None" = None) -> "bytes | None":
        """Write the memory, or without `data` read it."""
        with open(self._path, "a+b" if data is None else "wb") as file:
            if data is None:
                file.seek(0)
                return file.read()
            file.write(data.encode())
            return None
