"""Adds crashes and restarts to a board's log. It is loaded only at boot, and after a crash.

The log lives in the RTC's memory, which outlasts any reset but a loss of power. So it takes no
heap, and the node answers from it without reading flash. A file holds a copy, which littlefs
replaces as a whole when it is closed.

Each function's name here stays on the heap for good, so there are few.
"""

import os
import struct
import sys
from binascii import crc32

from dotswarm_protocol import logs

from . import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# In a folder of its own: each write to the root folder would slow the look-up of every path.
_FOLDER, _FILE = "dotswarm_log", "dotswarm_log/log"
_NOTE = "dotswarm.note"  # Words for the log, from code that runs before the firmware.
_TEXT_BYTES, _MESSAGE_BYTES = 380, 120  # So the log holds five tracebacks at least.
_STEADY_SECONDS = 600  # A failure after so long a run is no part of a loop.
_SAVED_FAILURES = 8  # Of a loop. After them, only the 16th is saved, the 32nd, and so on.


def begin(machine: "Any", is_update: bool, quick_mount: str) -> "memoryview":
    """Log why the board has started, and any note. Unload this module, and return the RTC's memory.

    `is_update` says that this boot is a step of an update.
    """
    backup = machine.mem_backup()
    reset, is_kept = machine.reset_cause(), _size(backup) > 0
    folder = quick_mount and quick_mount + "/"
    if not is_kept:
        struct.pack_into(logs.FIGURES, backup, logs.FIGURES_AT, -1, -1)
        saved = _read(folder + _FILE, logs.BACKUP_BYTES - logs.LOG_AT)
        # Assigning to a slice writes to the view's own record, and that of `backup` is in ROM.
        backup[logs.LOG_AT :][: len(saved)] = saved
        # A reset by software is then the launcher's, after a power cut, or the first `flash`'s.
        backup[logs.NEXT_CAUSE_AT] = logs.POWER_ON if saved else logs.BY_HAND
    # The port reports a brown-out as a power-on, and a panic as it does `machine.reset()`.
    cause = logs.OTHER
    if reset == machine.PWRON_RESET:
        cause = logs.BROWN_OUT if is_kept else logs.POWER_ON
    elif reset == machine.HARD_RESET:
        cause = backup[logs.NEXT_CAUSE_AT]
        if is_update and cause == logs.PANIC:
            cause = logs.UPDATE
    elif reset == machine.WDT_RESET:
        cause = logs.WATCHDOG
    elif reset == machine.SOFT_RESET:
        cause = logs.BY_HAND
    is_due = cause and add(backup, cause, b"")
    backup[logs.CAUSE_AT] = cause or logs.CRASH
    backup[logs.NEXT_CAUSE_AT] = logs.UPDATE if is_update else logs.PANIC
    struct.pack_into(logs.FIGURES, backup, logs.FIGURES_AT, -1, -1)
    if note := _read(folder + _NOTE, _TEXT_BYTES):
        is_due = add(backup, logs.NOTE, note)
    if is_due:
        _write(backup, note)
    struct.pack_into(logs.FIGURES, backup, logs.FIGURES_AT, 0, -1)
    del sys.modules[__name__]
    delattr(sys.modules["dotswarm_node"], "crash_log")
    return backup


def report(backup: memoryview, error: BaseException) -> None:
    """Log a crash, with the start of its message, and as many of its innermost calls as fit."""
    import io

    stream = io.BytesIO()
    sys.print_exception(error, stream)
    lines = stream.getvalue().rstrip().split(b"\n")
    if lines[0].startswith(b"Traceback"):
        del lines[0]
    calls = []
    while lines[0].startswith(b"  File "):
        calls.append(lines.pop(0)[7:].replace(b'"', b""))
    text, version = b"\n".join(lines)[:_MESSAGE_BYTES], b"\nfirmware " + __version__.encode()
    while calls and len(text) + len(calls[-1]) + len(version) < _TEXT_BYTES:
        text += b"\n" + calls.pop()
    is_due = add(backup, logs.CRASH, text + version)
    backup[logs.NEXT_CAUSE_AT] = 0
    if is_due:
        _write(backup, b"")


def add(backup: memoryview, cause: int, text: bytes) -> bool:
    """Add an entry, or count a repeat of the newest, and drop the oldest that no longer fit.

    Return whether the file should now be written. That is rare in any loop of restarts.
    """
    log, size = backup[logs.LOG_AT :], _size(backup)
    failures = struct.unpack_from(logs.HEADER, log)[3] if size else 0
    uptime, least_free = struct.unpack_from(logs.FIGURES, backup, logs.FIGURES_AT)
    start = end = logs.HEADER_BYTES  # Of the old entries that stay.
    count, room = 1, len(log) - logs.HEADER_BYTES - logs.ENTRY_BYTES - len(text)
    while end < size:
        old_cause, old_count, _, _, length = struct.unpack_from(logs.ENTRY, log, end)
        after = end + logs.ENTRY_BYTES + length
        is_newest = end == logs.HEADER_BYTES
        if is_newest and old_cause == cause and bytes(log[after - length : after]) == text:
            start, count = after, old_count + 1
        elif after - start > room:
            break
        end = after

    if uptime >= _STEADY_SECONDS or cause in (logs.BY_HAND, logs.UPDATE):
        failures = 0
    if cause == logs.POWER_ON:
        # Nothing tells how long the board ran, and only the file can keep a count.
        is_due, count = count <= logs.MOST_POWER_ONS, min(count, logs.MOST_POWER_ONS)
    elif cause in (logs.BY_HAND, logs.UPDATE, logs.NOTE):
        is_due = cause == logs.NOTE
    else:
        failures += 1
        is_due = failures <= _SAVED_FAILURES or not failures & failures - 1

    entries = struct.pack(logs.ENTRY, cause, count, uptime, least_free, len(text))
    entries += text + bytes(log[start:end])
    size = logs.HEADER_BYTES + len(entries)
    log[logs.HEADER_BYTES : size] = entries
    struct.pack_into(logs.HEADER, log, 0, 0, logs.VERSION, size, failures)
    struct.pack_into("<I", log, 0, crc32(log[logs.CHECKED_AT : size]))
    return is_due


def _size(backup: memoryview) -> int:
    """Return the size of the log, or 0 if it is absent, damaged or of another version."""
    log = backup[logs.LOG_AT :]
    checksum, version, size, _ = struct.unpack_from(logs.HEADER, log)
    return size if version == logs.VERSION and checksum == crc32(log[logs.CHECKED_AT : size]) else 0


def _read(path: str, most_bytes: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(most_bytes)
    except OSError:
        return b""


def _write(backup: memoryview, note: bytes) -> None:
    """Copy the log to its file, and then delete the file of any note that it has taken in."""
    try:
        os.mkdir(_FOLDER)
    except OSError:
        pass  # It exists, or else the next step will fail.
    try:
        with open(_FILE, "wb") as file:
            file.write(backup[logs.LOG_AT : logs.LOG_AT + _size(backup)])
        if note:
            os.remove(_NOTE)
    except OSError:
        pass  # With a full flash, the log still lasts until the power goes.
