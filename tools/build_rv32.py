"""Builds the MicroPython that rv32:// runs, into dotswarm's cache: `python tools/build_rv32.py`.

It needs Debian 12 or later, with the packages in PACKAGES. MicroPython's source is that of Debian
13, fetched from the mirror that apt uses here, and apt's own state is left as it is.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import environment

PACKAGES = "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf gcc libc6-dev make dpkg-dev"
_PROGRAMS = "apt-get", "dpkg-source", "make", "cc", "riscv64-unknown-elf-gcc"
_SUITE, _VERSION = "trixie", "1.25"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def main() -> None:
    """Build the image, unless the cache has it for the port's current sources."""
    try:
        from dotswarm._simulation.rv32.image import PORT, image_folder
    except ImportError:
        if Path(sys.prefix) == environment.VENV:
            raise
        environment.prepare(for_checks=bool(os.environ.get("CI")))
        environment.hand_over(__file__)
        return
    target = image_folder()
    if not target.exists():
        if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
            sys.exit(f"There is no {missing[0]} here. On Debian: apt-get install {PACKAGES}")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            source, port = _fetch_source(Path(scratch)), Path(scratch, "port")
            shutil.copytree(PORT, port)
            print("Building MicroPython for RV32IMC", file=sys.stderr)
            _run(["make", f"-j{os.cpu_count() or 1}", f"TOP={source}"], port, "build MicroPython")
            # The folder appears whole, or not at all.
            with tempfile.TemporaryDirectory(dir=target.parent) as beside:
                shutil.copytree(port / "image", Path(beside, "image")).rename(target)
    print(target)


def _fetch_source(folder: Path) -> Path:
    print(f"Fetching Debian's source of MicroPython {_VERSION}", file=sys.stderr)
    for name in ("lists/partial", "cache", "parts"):
        (folder / name).mkdir(parents=True)
    (folder / "sources.list").write_text(
        f"deb-src [signed-by={_KEYRING}] {_mirror()} {_SUITE} main\n", encoding="utf-8"
    )
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={folder}/sources.list",
        f"-oDir::Etc::SourceParts={folder}/parts",
        f"-oDir::State::Lists={folder}/lists",
        f"-oDir::Cache={folder}/cache",
    ]
    _run([*apt, "update", "--error-on=any"], folder, "read Debian's list of sources")
    _run([*apt, "source", "micropython"], folder, "fetch MicroPython's source")
    for source in folder.glob(f"micropython-{_VERSION}.*"):
        return source
    sys.exit(f"Debian's {_SUITE} no longer has MicroPython {_VERSION}, which the port is for.")


def _mirror() -> str:
    """Return the address of Debian's main archive in this machine's own sources."""
    command = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"]
    for address in _run(command, Path.cwd(), "list apt's sources").split():
        return address
    sys.exit("apt knows no mirror of Debian here. Run `apt-get update`, on Debian 12 or later.")


def _run(command: list[str], folder: Path, purpose: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr}Could not {purpose}. It needs these packages: {PACKAGES}")
    return done.stdout


if __name__ == "__main__":
    main()
