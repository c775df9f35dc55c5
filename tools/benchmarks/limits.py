"""What oversized inputs and large tables cost the commands: `python -m benchmarks.limits [MB]`.

Every command runs under a cap of 1 GB on its address space. An oversized input must be refused in
one sentence, in at most twice the processor time that the same command takes on a tiny input. A CSV
file of MB megabytes may take 20 times its size at the peak, Python and NumPy included.
"""

import gzip
import os
import random
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from .targets import Targets

CAP = 10**9
_MARKET = "%%MatrixMarket matrix coordinate real general\n{0} {0} 2\n1 2 1\n2 1 1\n"
_POOL = "import dotswarm, numpy; dotswarm.connect().pool(numpy.broadcast_to(1, (8, {})))"
# Each command's tiny input, and then its oversized ones.
COMMANDS = {
    "compress {} --error 0.1 -o out.dsz": ["tiny.npy", "huge.npy", "huge.csv", "bomb.csv.gz"],
    "decompress {}": ["tiny.dsz", "huge.dsz"],
    "matvec {} w.csv": ["tiny.mtx", "huge.mtx"],
    "pagerank {}": ["tiny.mtx", "huge.mtx"],
    "fit {}": ["tiny.svm", "wide.svm"],
    "demo --fleet emulator://?boards={}": ["2", "4096&ram=33554432"],
    f"-c '{_POOL}'": ["4", "10**9"],
}


@dataclass(frozen=True)
class Outcome:
    """How a process ended, and what it cost."""

    status: int
    notes: list[str]
    seconds: float
    peak_bytes: int


def run(command: str, folder: Path) -> Outcome:
    """Run a dotswarm command, or Python's own -c, under the cap."""
    start = [sys.executable] if command.startswith("-c") else [sys.executable, "-m", "dotswarm"]
    with tempfile.TemporaryFile("w+") as notes:
        child = subprocess.Popen(
            [*start, *shlex.split(command)],
            cwd=folder,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            stderr=notes,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        notes.seek(0)
        seconds = usage.ru_utime + usage.ru_stime
        return Outcome(child.returncode, notes.read().splitlines(), seconds, 1024 * usage.ru_maxrss)


def write_inputs(folder: Path) -> None:
    """Write the tiny inputs and the oversized ones, of which the largest are holes on the disk."""

    def npy(count: int) -> bytes:
        header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': ({count},)}}".ljust(117)
        return b"\x93NUMPY\1\0\x76\0" + header.encode() + b"\n"

    def dsz(length: bytes, payload: bytes) -> bytes:
        blob = b"\xd5\1\x41" + length + payload
        return blob + zlib.crc32(blob).to_bytes(4, "little")

    files = {
        "tiny.npy": (npy(4), 128 + 32),
        "huge.npy": (npy(10**8), 128 + 8 * 10**8),
        "huge.csv": (b"1,2\n" * 9, 10**8),
        "bomb.csv.gz": (gzip.compress(b"1,2\n" * 2**18, 6) * 70, None),
        "tiny.dsz": (dsz(b"\1", bytes(9)), None),
        "huge.dsz": (dsz(b"\x80\x80\x80\x40", b"\1" + bytes(2**22)), None),  # 2^27 values.
        "w.csv": (b"1\n2\n", None),
        "tiny.mtx": (_MARKET.format(2).encode(), None),
        "huge.mtx": (_MARKET.format(10**7).encode(), None),
        "tiny.svm": (b"1.5 1:1\n2 1:2\n3 2:1\n4 2:2\n", None),
        "wide.svm": (b"1.5 1:1\n2 1:2\n3 2:1\n4 10000000:2\n", None),
    }
    for name, (data, length) in files.items():
        (folder / name).write_bytes(data)
        os.truncate(folder / name, length or len(data))


def check_refusals(folder: Path, targets: Targets) -> None:
    """Time each refusal against its command's tiny input."""
    print("Processor time to refuse, over that of a tiny input")
    for command, (tiny, *oversized) in COMMANDS.items():
        usual = run(command.replace("{}", tiny), folder)
        if usual.status:
            sys.exit(f"{command} fails on {tiny}: {usual.notes[-1:]}")
        name = "fleet.pool" if command.startswith("-c") else command.split()[0]
        for given in oversized:
            outcome = run(command.replace("{}", given), folder)
            is_one_line = len(outcome.notes) == 1 or name == "fleet.pool"
            is_ours = re.match(r"dotswarm(: (?!This computer)|\S*Error)", outcome.notes[-1])
            if not (outcome.status == 1 and is_one_line and is_ours):
                sys.exit(f"{name} does not refuse {given} by a limit: {outcome.notes[-3:]}")
            ratio = outcome.seconds / usual.seconds
            print(f"{name}, {given}: {ratio:.2f} {targets.at_most(ratio, 2)}")


def check_tables(folder: Path, megabytes: float, targets: Targets) -> None:
    """Measure the peak memory of `compress`, on the shortest cells and on a usual log."""
    print(f"\nPeak memory of `compress`, over the size of a CSV file of {megabytes:g} MB")
    rng = random.Random(0)

    def digit(n: int) -> str:
        return f"{rng.randrange(10)}\n"

    def reading(n: int) -> str:
        return f"2025-03-02T09:00:{n % 60:02}Z,{rng.random():.2f},{n % 97},n/a\n"

    # Each has its cells and its error.
    tables = {
        "a log": (reading, 0.01),
        "a column of digits": (digit, 0.01),
        "the same, lossless": (digit, 0),
        "a column of tenths, lossless": (lambda n: f"{rng.randrange(100) / 10}\n", 0),
        "a single line": (lambda n: f"{rng.randrange(10, 99)},", 0.01),
    }
    for name, (cells, error) in tables.items():
        part = "".join(map(cells, range(5000))).encode()
        with (folder / "table.csv").open("wb") as file:
            file.writelines([part] * round(megabytes * 1e6 / len(part)))
        outcome = run(f"compress table.csv --error {error}", folder)
        if outcome.status:
            sys.exit(f"compress fails on {name}: {outcome.notes[-1:]}")
        ratio = outcome.peak_bytes / (folder / "table.csv").stat().st_size
        print(f"{name}: {ratio:.1f} {targets.at_most(ratio, 20)}, in {outcome.seconds:.1f} s")


def main(megabytes: float) -> None:
    """Print every ratio, and fail if one misses its target."""
    targets = Targets()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        check_refusals(Path(name), targets)
        check_tables(Path(name), megabytes, targets)
    targets.exit()


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 6)
