"""The processor time that the command takes to start: `python -m benchmarks.startup [RUNS]`.

Each figure is the least of several runs, and the programs take turns, so that other work on the
computer touches them all alike. NumPy's import is the yardstick, with one BLAS thread, at which it
is cheapest.
"""

import math
import os
import resource
import subprocess
import sys
import tempfile

from .targets import Targets

NUMPY = 'python -c "import numpy"'
_ENTRY_POINT = "from dotswarm._cli import main; main()"  # What the installed script runs.
PROGRAMS = {
    NUMPY: ["-c", "import numpy"],
    "dotswarm --version": ["-c", _ENTRY_POINT, "--version"],
    "dotswarm --help": ["-c", _ENTRY_POINT, "--help"],
}


def processor_seconds(arguments: list[str], variables: dict[str, str]) -> float:
    """Run Python with these arguments, and return its user and system time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(runs: int) -> None:
    """Print each program's time, and fail if a command takes over twice as long as NumPy."""
    least, targets = dict.fromkeys(PROGRAMS, math.inf), Targets()
    # The first round fills this bytecode cache, also where the packages' folders are read-only.
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONPYCACHEPREFIX": cache}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        for _ in range(1 + runs):
            for name, arguments in PROGRAMS.items():
                least[name] = min(least[name], processor_seconds(arguments, variables))
    print(f"Processor time to start, the least of {runs} runs")
    for name, seconds in least.items():
        ratio = seconds / least[NUMPY]
        verdict = "" if name == NUMPY else f", {ratio:.2f} times that {targets.at_most(ratio, 2)}"
        print(f"{name}: {seconds * 1000:.0f} ms{verdict}")
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
