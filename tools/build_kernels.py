"""Builds the machine code that dotswarm ships: `python tools/build_kernels.py`.

It needs Debian's clang-22 and llvm-22. Each .bin file is a function that can run at any address.
SUMS records what each was built from, so that a stale one is noticed without a compiler.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT

SOURCES = ROOT / "firmware/machine_code"
SUMS = SOURCES / "SHA256SUMS"
_SHIPPED = ROOT / "firmware/dotswarm_node/kernels"
_RIG = ROOT / "tools/rig"
_SMALL = "-Os", "-fno-jump-tables", "-fwrapv"
_LOOSE = "-fno-jump-tables", "-fwrapv", "-fno-strict-aliasing"
# The arguments of `build` for each file.
PRODUCTS: dict[Path, tuple[Path, str, str, *tuple[str, ...]]] = {
    _SHIPPED / "multiply_rv32imc.bin": (SOURCES / "rv32imc.c", "rv32imc", ".text"),
    _SHIPPED / "multiply_xtensawin.bin": (SOURCES / "xtensawin.S", "xtensawin", ".text"),
    _SHIPPED / "read_rv32imc.bin": (SOURCES / "read.c", "rv32imc", ".text"),
    _SHIPPED / "read_xtensawin.bin": (SOURCES / "read.c", "xtensawin", ".text"),
    _SHIPPED / "features_rv32imc.bin": (SOURCES / "features.c", "rv32imc", ".text", *_SMALL),
    _SHIPPED / "features_xtensawin.bin": (SOURCES / "features.c", "xtensawin", ".text", *_SMALL),
    _RIG / "xtensa_driver.bin": (_RIG / "xtensa_driver.S", "xtensawin", ".text"),
}
PRODUCTS |= {
    _SHIPPED / f"{name}_{arch}.bin": (SOURCES / "frame.c", arch, f".text.{name}")
    for arch in ("rv32imc", "xtensawin")
    for name in ("widen", "add_up", "pack", "checksum", "discard")
}
PRODUCTS |= {
    _SHIPPED / f"network_{arch}.bin": (SOURCES / "network.c", arch, ".text", *_LOOSE)
    for arch in ("rv32imc", "xtensawin")
}

_TOOLS = "clang-22", "llc-22", "llvm-mc-22", "llvm-readelf-22", "llvm-objcopy-22"
_TARGETS = {
    "rv32imc": ["--target=riscv32", "-march=rv32imc", "-mabi=ilp32", "-mno-relax"],
    "xtensawin": ["--target=xtensa"],
}
_FLAGS = ["-O2", "-ffreestanding", "-fomit-frame-pointer", "-Wall", "-Werror", f"-I{SOURCES}"]
_TO_IR, _EXPAND = ["-S", "-emit-llvm"], ["-E", "-P"]


def has_tools() -> bool:
    return all(map(shutil.which, _TOOLS))


def build(source: Path, arch: str, section: str, *flags: str) -> bytes:
    clang, llc, assembler, reader, copier = _TOOLS
    with tempfile.TemporaryDirectory() as folder:
        compiled, code = f"{folder}/code.o", f"{folder}/code.bin"
        command = [clang, *_TARGETS[arch], *_FLAGS, *flags, str(source)]
        if arch == "rv32imc":
            subprocess.run([*command, "-c", "-o", compiled], check=True)
        else:  # Clang does not know the ESP32, but the stages after it do.
            is_c = source.suffix == ".c"
            text = subprocess.check_output([*command, *(_TO_IR if is_c else _EXPAND), "-o-"])
            stage = [llc, "-O3"] if is_c else [assembler, "-triple=xtensa"]
            stage += ["-mcpu=esp32", "-filetype=obj", "-o", compiled]
            subprocess.run(stage, input=text, check=True)
        if b"no relocations" not in subprocess.check_output([reader, "-r", compiled]):
            raise RuntimeError(f"{source.name} needs a linker, so it cannot run at any address")
        if re.search(
            rb": 0*[1-9a-f]\w* +\d+ FUNC", subprocess.check_output([reader, "-s", compiled])
        ):
            raise RuntimeError(
                f"{source.name} has constants before its function, which must be first"
            )
        subprocess.run([copier, "-O", "binary", "-j", section, compiled, code], check=True)
        return Path(code).read_bytes()


def sums() -> str:
    """Return the hashes of the sources and of the products, as sha256sum writes them."""
    files = [SOURCES / "call.h", *dict.fromkeys(file for file, *_ in PRODUCTS.values()), *PRODUCTS]
    return "".join(
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(ROOT).as_posix()}\n"
        for file in files
    )


if __name__ == "__main__":
    if not has_tools():
        sys.exit("Install the compiler first: apt install clang-22 llvm-22")
    for product, recipe in PRODUCTS.items():
        print(f"{product.relative_to(ROOT)}: {product.write_bytes(build(*recipe)):,} bytes")
    SUMS.write_text(sums())
