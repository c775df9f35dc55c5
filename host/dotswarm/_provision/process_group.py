"""Child processes that cannot outlive their owner, with a scratch folder and ptys for them."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dotswarm._common.errors import LinkError

# The leader of the process group waits on a pipe from the owner. However the owner ends, the
# pipe closes. It ignores SIGHUP, which an orphaned group gets if one of its processes is stopped.
_WATCHDOG = 'trap "" HUP; read _; rm -rf "$1"; kill -s KILL 0'


class Child:
    """A child process, and the log of its output."""

    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self.process = process
        self._log = log
        self._killed = False

    def kill(self) -> None:
        """Kill the process, and wait for it to end."""
        self._killed = True
        self.process.kill()
        self.process.wait()

    def pause(self) -> None:
        """Suspend the process. On Windows this does nothing."""
        if sys.platform != "win32":
            self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        """Let a suspended process go on."""
        if sys.platform != "win32":
            self.process.send_signal(signal.SIGCONT)

    def output(self) -> str:
        """Return all that the process has written to its log."""
        return self._log.read_text(errors="replace")

    def crash(self) -> str | None:
        """Return the last line of output or the exit status, if the process ended by itself."""
        if self._killed or self.process.poll() is None:
            return None
        lines = self.output().strip().splitlines()
        return lines[-1] if lines else f"exit status {self.process.returncode}"


class ProcessGroup:
    """Child processes and a scratch folder, which are removed however their owner ends.

    The group is not the terminal's, so Ctrl-C reaches only the owner. Windows has no such groups:
    there, children end on `close` and with their console.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="dotswarm-"))
        self._children: list[Child] = []
        self._descriptors: list[int] = []
        self._owner = os.getpid()
        self._watchdog: subprocess.Popen[bytes] | None = None
        if sys.platform != "win32":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "dotswarm-guard", self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )

    def open_pty(self) -> tuple[int, str]:
        """Open a pty as a raw serial line; return the child's descriptor and the port's name."""
        if sys.platform == "win32":
            raise LinkError("Windows has no ptys. Use WSL.")
        import tty

        # The port stays open here too, or the child would see a hang-up between connections.
        console, port = os.openpty()
        self._descriptors += console, port
        tty.setraw(port)
        return console, os.ttyname(port)

    def spawn(
        self,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
        console: int | None = None,
        output: int | None = None,
    ) -> Child:
        """Start a child in `folder`, or else in the scratch folder.

        Its output and errors go to its log. The descriptor `console` takes its input and output
        instead, and `output` its output and errors.
        """
        log = self.folder / f"{len(self._children)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                command,
                stdin=console or subprocess.DEVNULL,
                stdout=output or console or file,
                stderr=output or file,
                cwd=folder or self.folder,
                env={**os.environ, **(environment or {})},
                process_group=self._watchdog.pid if self._watchdog else None,
            )
        self._children.append(Child(process, log))
        return self._children[-1]

    def close(self) -> None:
        """Kill every child, close the ptys, and delete the scratch folder."""
        # A forked copy of the owner must leave the owner's processes alone.
        if os.getpid() != self._owner:
            return
        watchdog, self._watchdog = self._watchdog, None
        if sys.platform != "win32" and watchdog is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(watchdog.pid, signal.SIGKILL)
            watchdog.communicate()
        for child in self._children:
            child.kill()
        while self._descriptors:
            os.close(self._descriptors.pop())
        shutil.rmtree(self.folder, ignore_errors=True)
