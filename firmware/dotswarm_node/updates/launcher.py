"""Starts a board while an update is under way, and finishes or undoes that update.

`flash` puts a copy of this file outside the firmware, and no update replaces that. So it imports
nothing of dotswarm's until it has chosen a firmware, and what it expects of one must never change:
the files below, and `board.main((is_trial, _postpone_reset))`.

main.py runs it only if the file `_STATE` exists. That holds a word:

| Word | Written by | This boot |
|---|---|---|
| receive | The firmware | Runs the old firmware, which puts new files in `_NEW` |
| try | The firmware | Runs with those files in place of the old |
| keep | The firmware on trial | Moves them over the old, and restarts |
| receiving, trying | This module | Deletes them, and restarts |

The first two words are replaced before any firmware runs, so whatever restarts the board undoes the
update. Once it is up, the firmware postpones the watchdog's reset only for a step that the host has
signed, so a hang and a lost host are restarts too. littlefs makes each rename, and each closing of
a file, atomic.
"""

import os
import sys

import machine

_STATE = "dotswarm_update/state"
_NEW = "dotswarm_update/new"
_CAUSE = "dotswarm_update/cause"  # Why the last update was rolled back.
_NOTE = "dotswarm.note"  # The next boot moves this into the crash log.
_PATIENCE_MS = 120_000
_MOST_BYTES = 200  # Of a cause. It is never decoded, since it may be cut inside a character.
_IS_FOLDER = 0x4000


def run() -> None:
    """Do what the state asks, and restart. Return if it cannot, and the old firmware is whole."""
    _postpone_reset()
    state = b"keep"
    try:
        state = _read(_STATE)
        if state == b"receive":
            _write(_STATE, b"receiving")
            _remove(_CAUSE)
            _remove(_NEW)
            os.mkdir(_NEW)
            _serve(is_trial=False)
        elif state == b"try":
            _write(_CAUSE, b"it hung, lost power or did not hear the host")  # Unless more is known.
            _write(_STATE, b"trying")
            sys.path.insert(0, os.getcwd().rstrip("/") + "/" + _NEW)
            _serve(is_trial=True)
        elif state == b"keep":
            _keep()
        else:
            _undo(state == b"trying")
    except Exception as error:  # Any that got out would leave the board at its REPL.
        sys.print_exception(error)
        if state != b"keep":
            return
    finally:
        machine.WDT(timeout=86_400_000)  # Ctrl-C leads to the REPL, which `flash` needs for long.
    machine.reset()  # Even with nothing left to do, since this module's names would stay in RAM.


def _postpone_reset() -> None:
    machine.WDT(timeout=_PATIENCE_MS).feed()


def _serve(is_trial: bool) -> None:
    """Run the first firmware on the path. If it ever ends, restart."""
    try:
        from dotswarm_node.board import main

        main((is_trial, _postpone_reset))
    except (Exception, SystemExit) as error:
        try:
            sys.print_exception(error)
            _write(_CAUSE, f"it stopped with {type(error).__name__}: {error}".encode())
        finally:
            machine.reset()


def _keep() -> None:
    """Move the new files over the old. After a power cut, this goes on where it was."""
    _remove(_CAUSE)
    for name in os.listdir(_NEW):
        target = name
        if not name.endswith(".py"):  # A package, and not the sensor's driver.
            target = "lib/" + name
            _remove(target)
        os.rename(_NEW + "/" + name, target)
    os.remove(_STATE)


def _undo(was_tried: bool) -> None:
    _remove(_NEW)
    if was_tried:
        _write(_NOTE, b"an update was rolled back: " + _read(_CAUSE))
    os.remove(_STATE)


def _remove(path: str) -> None:
    """Delete a file, or a folder and all in it, if it exists."""
    try:
        is_folder = os.stat(path)[0] & _IS_FOLDER
    except OSError:
        return
    if is_folder:
        for name in os.listdir(path):
            _remove(path + "/" + name)
        os.rmdir(path)
    else:
        os.remove(path)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_MOST_BYTES)


def _write(path: str, text: bytes) -> None:
    with open(path, "wb") as file:
        file.write(text)
