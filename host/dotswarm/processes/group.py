"""Child processes that cannot outlive their owner, and a scratch folder for them."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# The leader of the process group waits on a pipe from the owner. However the owner ends, the
# pipe closes. It ignores SIGHUP, which an orphaned group gets if one of its members is stopped.
_GUARD = 'trap "" HUP; read _; rm -rf "$1"; kill -s KILL 0'


class Child:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self.process = process
        self._log = log
        self._killed = False

    def kill(self) -> None:
        self._killed = True
        self.process.kill()
        self.process.wait()

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def crash(self) -> str | None:
        """Return its last words, if it has ended of its own accord."""
        if self._killed or self.process.poll() is None:
            return None
        lines = self.output().strip().splitlines()
        return lines[-1] if lines else f"exit status {self.process.returncode}"


class ProcessGroup:
    """The group is not the terminal's, so Ctrl-C reaches only the owner."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="dotswarm-"))
        self._children: list[Child] = []
        self._owner = os.getpid()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "dotswarm-guard", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(
        self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> Child:
        log = self.folder / f"{len(self._children)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.folder,
                env={**os.environ, **(environment or {})},
                process_group=self._guard.pid,
            )
        self._children.append(Child(process, log))
        return self._children[-1]

    def close(self) -> None:
        # A forked copy of the owner must leave the owner's processes alone.
        if os.getpid() != self._owner or self._guard.returncode is not None:
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        for child in self._children:
            child.kill()
        self._guard.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)
