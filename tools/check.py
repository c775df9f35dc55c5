"""Runs the checks, in an environment that it makes itself.

python tools/check.py              # every step
python tools/check.py quick        # lint, imports, types and the fast tests
python tools/check.py ruff mypy    # only these steps
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import environment

_BOARD_MYPY = [
    "mypy",
    "--config-file=firmware/mypy.ini",
    f"--custom-typeshed-dir={environment.STUBS}",
]

# Each step is a list of modules to run, with their arguments.
STEPS = {
    "ruff": [["ruff", "check"], ["ruff", "format", "--check"]],
    "imports": [["import_rules"]],
    "mypy": [
        ["mypy", "--platform=linux"],  # On any system, as tools/rig needs POSIX.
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
    "docs": [["mkdocs", "build"]],
    "pytest": [["pytest", "--numprocesses=4", "--dist=worksteal"]],  # Most tests wait on a process.
    "benchmarks": [  # The longest first, so that both cores end together.
        ["benchmarks.pooling"],
        ["benchmarks.pooling_values"],
        ["benchmarks.flips"],
        ["benchmarks.stragglers", "15"],
        ["benchmarks.upkeep"],
        ["benchmarks.chip"],
        ["benchmarks.service", "7200", "30000"],
        ["benchmarks.tails", "12"],
        ["benchmarks.fleet_size"],
        ["benchmarks.deadlines"],
        ["benchmarks.workloads"],
        ["benchmarks.agreement"],
        ["benchmarks.fuzz", "20000"],
        ["benchmarks.networks"],
        ["benchmarks.roll_call"],
        ["benchmarks.multitask"],
        ["benchmarks.alarms", "1"],
        ["benchmarks.sparse"],
        ["benchmarks.gradients", "1"],
        ["benchmarks.compression"],
        ["benchmarks.kernel"],
        ["benchmarks.chaos", "100"],
        ["benchmarks.limits"],
        ["benchmarks.startup"],
        ["benchmarks.sampling", "3"],
        ["benchmarks.events", "20", "0"],
        ["benchmarks.survey"],
        ["benchmarks.heap"],
        ["benchmarks.crash_log"],
        ["benchmarks.gateway"],
        ["benchmarks.storage", "48"],
        ["benchmarks.links"],
        ["benchmarks.accuracy"],
        ["benchmarks.checking"],
        ["benchmarks.field"],
        ["benchmarks.relays"],
    ],
}

# For everyday work. Its commands run two at a time, so the longest is first.
QUICK = [
    ["pytest", "-p", "quick_tests", "--numprocesses=2", "--dist=worksteal", "--quiet"],
    *STEPS["ruff"],
    *STEPS["imports"],
    STEPS["mypy"][0],
    STEPS["mypy-firmware"][0],
]


def main(names: list[str]) -> None:
    """Run the named steps, or all, and exit with an error if one fails."""
    known = {**STEPS, "quick": QUICK}
    if unknown := set(names) - set(known):
        sys.exit(f"There is no step {unknown.pop()!r}. The steps are: {', '.join(known)}.")
    environment.prepare(for_checks=True)
    failed = [name for name in names or STEPS if not _passes(name, known[name])]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")
    print("All checks passed.")


def _passes(name: str, step: list[list[str]]) -> bool:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    variables = {**os.environ, "PYTHONPATH": str(environment.ROOT / "tools")}
    variables.setdefault("OPENBLAS_NUM_THREADS", "1")  # The processes are the parallelism.
    variables["PYTHONUTF8"] = "1"  # Windows would read and print text in its own code page.
    # Or every command that a test starts compiles all its modules again.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    commands = [[str(environment.PYTHON), "-m", *command] for command in step]
    output = subprocess.PIPE if len(commands) > 1 else None  # Or their lines would be mixed.

    def run(command: list[str]) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            command, cwd=environment.ROOT, env=variables, stdout=output, stderr=subprocess.STDOUT
        )

    statuses = []
    with ThreadPoolExecutor(2) as pool:
        for done in pool.map(run, commands):
            sys.stdout.buffer.write(done.stdout or b"")
            sys.stdout.flush()
            statuses.append(done.returncode)
    print(f"== {name} took {time.monotonic() - start:.0f} s\n", flush=True)
    return not any(statuses)


if __name__ == "__main__":
    main(sys.argv[1:])
