"""Runs each command of whichever dotswarm is installed with `--json`, and lists the keys."""

import json
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

# A shell starts background jobs with Ctrl-C ignored, and that would be inherited.
_MAIN = (
    "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "runpy.run_module('dotswarm')"
)
# In this order, as some read what others wrote.
FILE_COMMANDS = [
    "demo",
    "demo --pool",
    "boards",
    "matvec X.csv w.csv",
    "pagerank edges.csv",
    "fit X.csv",
    "fit X.csv classes.csv",
    "bench --repeat 2",
    "compress X.csv --error 0.1",
    "decompress X.csv.dsz",
    "record --label slow --window 16 --seconds 1.28 --fleet emulator://?boards=2&replay=slow.csv",
    "record --label fast --window 16 --seconds 1.28 --fleet emulator://?boards=2&replay=fast.csv",
    "train --embedding 4 --hidden 8 --steps 200",
    "infer --count 1 --fleet emulator://?boards=2&replay=fast.csv",
]


def write_inputs(folder):
    """Write the files that FILE_COMMANDS read."""
    X = np.arange(36).reshape(12, 3) ** 2 % 17
    np.savetxt(folder / "X.csv", X, "%d", ",", header="a,b,c", comments="")
    np.savetxt(folder / "w.csv", [1, -2, 5], "%d")
    np.savetxt(folder / "classes.csv", np.arange(12) % 2, "%d")
    (folder / "edges.csv").write_text("a,b\nb,c\nc,a\na,c\n")
    for name, pace in (("slow", 0.3), ("fast", 2.1)):
        np.savetxt(folder / f"{name}.csv", np.sin(np.outer(range(160), [pace, 1.2 * pace])), "%.3f")


def run(command, folder):
    """Run a command with --json in a folder, and return what it wrote."""
    done = subprocess.run(_program(command), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def keys_of_file_commands(folder):
    write_inputs(folder)
    return {command: _keys(run(command, folder)) for command in FILE_COMMANDS}


def keys_of_reproduce(folder):
    # This experiment's data are synthetic, so nothing is downloaded.
    return {"reproduce": _keys(run("reproduce edge-bits --quick", folder))}


def keys_of_flash(folder, port):
    return {"flash": _keys(run(f"flash --port {shlex.quote(port)}", folder))}


def keys_of_services(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with _service(f"broker --port {port}", folder) as lines:
        broker = next(lines)
        with _service(f"emulate --boards 1 --fleet {broker['fleet']}", folder) as lines:
            emulate = next(lines)
            with _service(f"watch --count 60 --fleet {broker['fleet']}", folder) as lines:
                watch = next(view for view in lines if view["boards"])
    return {"broker": _keys(broker), "emulate": _keys(emulate), "watch": _keys(watch)}


@contextmanager
def _service(command, folder):
    """Start a command that runs until Ctrl-C, and yield its lines of JSON."""
    with subprocess.Popen(_program(command), cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            yield map(json.loads, process.stdout)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)


def _program(command):
    return [sys.executable, "-c", _MAIN, *shlex.split(command), "--json"]


def _keys(value, path=""):
    """List the path to each leaf of a JSON value, as `.boards[].name`."""
    if isinstance(value, dict):
        return [key for name, item in value.items() for key in _keys(item, f"{path}.{name}")]
    if isinstance(value, list):
        paths = (key for item in value for key in _keys(item, f"{path}[]"))
        return list(dict.fromkeys([f"{path}[]", *paths]))
    return [path]
