"""Has a model trained in another process, which takes neither the windows' time nor our memory."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from dotswarm._common.errors import Error, InputError
from dotswarm._fusion.models import load_sensing_model

from .models import Models
from .plan import Settings


class Training:
    """Runs `trainer` on a file of recordings, one run at a time, and stores what it makes."""

    def __init__(self, recordings: Path, models: Models, settings: Settings) -> None:
        # The training's part of /api/status: the `stage` of a run, or its `model` or `error`.
        self.status: dict[str, str | None] = {"stage": None, "model": None, "error": None}
        self._recordings, self._models = recordings, models
        self._parameters = json.dumps([settings.classifier, settings.detector])
        self._scratch = recordings.with_name(".dotswarm-training.zip")
        self._lock = threading.Lock()
        self._run: tuple[subprocess.Popen[bytes], threading.Thread] | None = None

    def start(self) -> None:
        """Start a run, or raise InputError."""
        with self._lock:
            if self.status["stage"]:
                raise InputError("A model is being trained. Wait until it is done.")
            if not self._recordings.exists():
                raise InputError("There is no recording. Record a label or two first.")
            # -P keeps the working folder's files from being imported. In a session of its own, the
            # process is spared the terminal's Ctrl-C, and `close` ends it without a traceback.
            command = [sys.executable, "-P", "-m", f"{__package__}.trainer"]
            process = subprocess.Popen(
                [*command, self._recordings, self._scratch, self._parameters],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            self._set(stage="Reading the recordings")
            self._run = process, threading.Thread(target=self._follow, args=[process], daemon=True)
            self._run[1].start()

    def close(self) -> None:
        """End any run."""
        if self._run:
            process, follower = self._run
            process.kill()
            follower.join()

    def _set(
        self, stage: str | None = None, model: str | None = None, error: str | None = None
    ) -> None:
        self.status = {"stage": stage, "model": model, "error": error}

    def _follow(self, process: "subprocess.Popen[bytes]") -> None:
        notes: dict[str, None] = {}  # Each once, in order.
        said: dict[str, Any] = {}
        with process:
            for line in process.stdout or ():
                if line.startswith(b"{") and line.endswith(b"\n"):  # A library may print too.
                    said = json.loads(line)
                    if "stage" in said:
                        self._set(stage=said["stage"])
                    elif "note" in said:
                        notes[said["note"]] = None
        try:
            if "evaluation" not in said:
                raise Error(
                    said.get("error")
                    or f"Training ended early, with status {process.returncode}. If memory ran "
                    "out, discard some recordings."
                )
            model = load_sensing_model(self._scratch)
            outcome = {
                "model": self._models.add(model, "Trained here", said["evaluation"], [*notes])
            }
        except Error as error:
            outcome = {"error": str(error)}
        self._scratch.unlink(missing_ok=True)
        self._set(**outcome)
