"""A board's entry point and main loop, which join the node to its link under MicroPython."""

import gc
import struct
import sys
import time

from dotswarm_protocol import logs

try:
    from esp32 import idf_heap_info
except ImportError:
    idf_heap_info = None  # type: ignore[assignment]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

CONFIG_FILE = "dotswarm.json"
_RESTART_SECONDS = 3
_PASSING_BYTES = 3072  # The heap that short-lived objects need.
_RECORD_BYTES = 1536  # A shard takes up to a third of this, and may cut a free piece in two.
_QUICK_MS = 25  # A collection takes about 7 ms without PSRAM, and up to 500 with it.
_REST_MS = 1000  # After so long without a frame, the host is taken not to be waiting.
_TURN_BITS = 12  # A busy turn leaves about 2^10 bytes of garbage. Collect at a quarter of the heap.
# An ESP32 wakes on a 10 ms tick, not when a frame comes. So after work, it polls for this long.
_SPIN_MS = 20 if sys.platform == "esp32" else 0
_INTERNAL_DATA = 0x804  # ESP-IDF's MALLOC_CAP_INTERNAL and MALLOC_CAP_8BIT: what Wi-Fi can use.
_FUSES = 0x3FF5A00C  # An original ESP32's EFUSE_BLK0_RDATA3_REG.
_RATED_160_MHZ = 0x3000  # Both of these bits: CHIP_CPU_FREQ_RATED and CHIP_CPU_FREQ_LOW.
_LOOK_BITS = 8  # A busy board looks at the system's heap once in 2^8 ms.
_NAPS_MASK = 1023  # A board that waits for a role's time notes its uptime once in so many naps.


class Machine:
    """The `Platform` of a real board: its identity, clock and garbage collector."""

    def __init__(self, backup: memoryview) -> None:
        import os  # Not at the top: see `main`.

        # "Generic ESP32 module with ESP32C3" on a board; the unix port names its compiler.
        words = sys.implementation._machine.split(" with ")
        self.chip = words[-1][:32] if len(words) > 1 else sys.platform
        self.runtime = "MicroPython {}.{}.{}".format(*sys.implementation.version)
        self.heap_bytes = 0  # The heap's size after booting, which it should keep.
        self.boot = int.from_bytes(os.urandom(2), "little") or 1
        self.micros: Callable[[], int] = time.ticks_us  # type: ignore[assignment]
        self.spare_bytes = 0  # How much of that was free.
        self.free_heap = 0
        self.link: Any = None
        self._is_quick = True
        self._least_system_free = -1
        self.backup = backup
        self._uptime = 0  # In seconds, which had passed when the ticks were at `_counted_to`.
        self._counted_to: Any = time.ticks_ms()

    def pause(self, micros: int) -> None:
        """Sleep, without serving the link."""
        time.sleep_us(micros)

    def collect(self) -> None:
        """Collect garbage, unless that takes long, as it does with megabytes of PSRAM."""
        if self._is_quick:
            gc.collect()

    def measure_heap(self) -> None:
        """Collect garbage, and note how long that took and what is free."""
        start = time.ticks_ms()
        gc.collect()
        self._is_quick = time.ticks_diff(time.ticks_ms(), start) < _QUICK_MS
        self.free_heap = gc.mem_free()

    def is_short(self, shards: int) -> bool:
        """Say whether the heap lacks room for one more shard's record, which makes so many.

        Only a small heap with many records has to be collected to tell. That also keeps them from
        landing among garbage, and cutting the little that is free into pieces.
        """
        if shards * _RECORD_BYTES + _PASSING_BYTES <= self.spare_bytes:
            return False
        gc.collect()
        return self.heap_bytes - gc.mem_alloc() < _PASSING_BYTES

    def look_at_system(self) -> None:
        """Note the system's free bytes, if they are the fewest so far.

        ESP-IDF keeps such a mark too, but sizing the heap at boot has taken it to nearly zero.
        """
        if idf_heap_info is not None:
            free = 0
            for region in idf_heap_info(_INTERNAL_DATA):
                free += region[1]
            if not 0 <= self._least_system_free < free:
                self._least_system_free = free
        self.tick()

    def tick(self) -> None:
        """Bring the uptime up to date, and leave the figures for the log of an abrupt reset.

        The ticks wrap after 12 days, so this must be called at least every 6.
        """
        seconds = time.ticks_diff(time.ticks_ms(), self._counted_to) // 1000
        if seconds:
            self._counted_to = time.ticks_add(self._counted_to, 1000 * seconds)
            self._uptime += seconds
            struct.pack_into(
                logs.FIGURES, self.backup, logs.FIGURES_AT, self._uptime, self._least_system_free
            )

    def health(self) -> "tuple[int, int, int, int]":
        """Return the fields of `messages.HEALTH_TAIL`."""
        self.look_at_system()
        signal = self.link.signal() if hasattr(self.link, "signal") else 0
        return signal, self._least_system_free, self._uptime, self.backup[logs.CAUSE_AT]


class Board:
    """A node and its link, built from a configuration (docs/boards.md lists the keys)."""

    def __init__(self, config: "dict[str, Any]", backup: memoryview) -> None:
        from .startup import boot  # Imported here, so that nothing keeps it once it has run.

        platform = self._machine = Machine(backup)
        self.link, self.node, self._pins, platform.heap_bytes = boot(config, platform)
        del boot
        platform.link = self.link
        platform.measure_heap()
        platform.spare_bytes = platform.heap_bytes - gc.mem_alloc()
        self._spin_ms: int = config.get("spin_ms", _SPIN_MS)
        self._is_drained: Callable[[], bool] | None = getattr(self.link, "is_drained", None)
        self._announced = 0  # The link's count of connections at our last unasked HELLO.

    def turn(self) -> bool:
        """Run the main loop once: handle a frame or do a step. Say whether a frame came or went."""
        link, node = self.link, self.node
        is_deaf = node.steps_first and (link.ready() or link.flush())  # type: ignore[attr-defined]
        frame = None if is_deaf else link.receive()
        if frame is not None:
            size = node.receive(frame)
            # A waiting frame may stop the job, so it comes first. If none waits, work at once.
            if not size and self._is_drained is not None and self._is_drained():
                size = node.step()
        elif not link.ready():
            return False
        elif self._announced != link.connections:
            self._announced = link.connections
            node.reconnects = link.connections - 1
            print("dotswarm: hello from", node.name)  # `flash` waits for this line.
            size = node.hello()
        else:
            size = node.step()
        if size:
            link.send(size)
        return size > 0 or frame is not None

    def serve(self, watchdog: "Any" = None) -> None:
        """Run the main loop for ever, feeding the watchdog and sleeping when idle."""
        worked_at: Any = time.ticks_ms()
        period, turns, naps = -1, 0, 0
        while True:
            if watchdog:
                watchdog.feed()
            if self.turn():
                worked_at = time.ticks_ms()
                turns += 1
                if worked_at >> _LOOK_BITS != period:
                    period = worked_at >> _LOOK_BITS
                    self._machine.look_at_system()
            elif self.node.wake_in:
                naps = naps + 1 & _NAPS_MASK
                if naps:
                    time.sleep_us(min(self.node.wake_in, 1000))
                else:
                    self._machine.tick()
            elif not 0 <= time.ticks_diff(time.ticks_ms(), worked_at) < self._spin_ms:
                if time.ticks_diff(time.ticks_ms(), worked_at) >= _REST_MS:
                    if self.node.rest:
                        self.node.rest()
                    # Better now than when the heap is full, in the middle of an answer.
                    if turns > self._machine.spare_bytes >> _TURN_BITS:
                        turns = 0
                        self._machine.measure_heap()
                self._machine.tick()
                self.link.wait()


def main(launch: "tuple[bool, Callable[[], None]] | None" = None) -> None:
    """Serve until Ctrl-C, which leads to the REPL. An error or a hang restarts the board.

    During an update, `launch` comes from the `launcher`, which then sees to errors and hangs.
    """
    # Even the import of a built-in module searches the files, so most come after this.
    from .quick_mount import begin

    quick_mount = begin()
    del begin
    import machine

    from . import crash_log

    backup = crash_log.begin(machine, bool(launch), quick_mount)
    del crash_log
    gc.collect()  # Or what is loaded next would lie among its garbage, and cut up the heap.
    try:
        config = read_config(CONFIG_FILE)
        config["quick_mount"] = quick_mount
        # A trial gets no longer to boot than it will once it is kept.
        watchdog = machine.WDT(timeout=int(1000 * config.get("watchdog_s", 30)))
        watchdog.feed()
        if launch:
            config["launch"] = launch
        _speed_up(machine)
        board = Board(config, backup)
        if launch:
            launch[1]()  # From here on, only the host's steps put the watchdog off.
        board.serve(None if launch else watchdog)
    except KeyboardInterrupt:
        backup[logs.NEXT_CAUSE_AT] = logs.BY_HAND
        raise
    except Exception as error:
        backup[logs.NEXT_CAUSE_AT] = logs.CRASH  # For the next boot, if even the report fails.
        sys.modules.clear()  # The heap may be full of what a sensor's driver has kept.
        try:
            from . import crash_log

            crash_log.report(backup, error)
        except Exception:
            pass
        if launch:
            raise
        sys.print_exception(error)
        time.sleep(_RESTART_SECONDS)
        machine.reset()
    finally:
        machine.WDT(timeout=86_400_000)  # A watchdog cannot be stopped, so give the REPL a day.


def _speed_up(machine: "Any") -> None:
    """Run at 240 MHz, if the chip is made for that. Most builds start at 160."""
    import esp32

    # Only an original ESP32 has this function, and this address. The port ignores its rating.
    if hasattr(esp32, "raw_temperature") and not ~machine.mem32[_FUSES] & _RATED_160_MHZ:
        return
    try:
        machine.freq(240_000_000)
    except ValueError:
        return  # A C3 or a C6.


def read_config(path: str) -> "dict[str, Any]":
    """Read a board's configuration from a JSON file."""
    import json

    with open(path) as file:
        return json.load(file)
