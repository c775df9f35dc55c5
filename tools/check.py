"""Runs every check: `python tools/check.py`, or only some: `python tools/check.py ruff mypy`."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import environment

_BOARD_MYPY = [
    "mypy",
    "--config-file=firmware/mypy.ini",
    f"--custom-typeshed-dir={environment.STUBS}",
]

# Each step is a list of modules to run, with their arguments.
STEPS = {
    "ruff": [["ruff", "check"], ["ruff", "format", "--check"]],
    "mypy": [
        ["mypy"],
        ["mypy", "--platform=win32", "--cache-dir=.mypy_cache/win32", "--package=dotswarm"],
    ],
    "mypy-firmware": [
        [
            *_BOARD_MYPY,
            "protocol/dotswarm_protocol",
            "firmware/dotswarm_node",
            "tools/benchmarks/board",
        ],
        # Apart, as the stand-ins hide the stubs of the modules that they stand for.
        [
            *_BOARD_MYPY,
            "--no-namespace-packages",
            "--cache-dir=.mypy_cache/stand-ins",
            "host/dotswarm/_simulation/processes/board",
        ],
    ],
    "mpy-cross": [["cross_compile"]],
    "pytest": [["pytest", "--numprocesses=4", "--dist=worksteal"]],  # Most tests wait on a process.
    "benchmarks": [  # The longest first, so that both cores end together.
        ["benchmarks.pooling"],
        ["benchmarks.flips"],
        ["benchmarks.stragglers", "50"],
        ["benchmarks.upkeep"],
        ["benchmarks.tails", "20"],
        ["benchmarks.deadlines"],
        ["benchmarks.workloads"],
        ["benchmarks.fuzz", "20000"],
        ["benchmarks.roll_call"],
        ["benchmarks.multitask"],
        ["benchmarks.sparse"],
        ["benchmarks.compression"],
        ["benchmarks.kernel"],
        ["benchmarks.chaos", "300"],
        ["benchmarks.startup"],
        ["benchmarks.heap"],
        ["benchmarks.links"],
        ["benchmarks.accuracy"],
    ],
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(STEPS):
        sys.exit(f"There is no step {unknown.pop()!r}. The steps are: {', '.join(STEPS)}.")
    environment.prepare(for_checks=True)
    failed = [name for name in names or STEPS if not _passes(name)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")
    print("All checks passed.")


def _passes(name: str) -> bool:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    variables = {**os.environ, "PYTHONPATH": str(environment.ROOT / "tools")}
    variables.setdefault("OPENBLAS_NUM_THREADS", "1")  # The processes are the parallelism.
    # Or every command that a test starts compiles all its modules again.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    commands = [[environment.PYTHON, "-m", *command] for command in STEPS[name]]
    run = partial(subprocess.run, cwd=environment.ROOT, env=variables, check=False)
    if len(commands) == 1:
        statuses = [run(commands[0]).returncode]
    else:
        statuses, quietly = (
            [],
            partial(run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True),
        )
        with ThreadPoolExecutor(2) as pool:
            for done in pool.map(quietly, commands):
                print(done.stdout, end="", flush=True)
                statuses.append(done.returncode)
    print(f"== {name} took {time.monotonic() - start:.0f} s\n", flush=True)
    return not any(statuses)


if __name__ == "__main__":
    main(sys.argv[1:])
