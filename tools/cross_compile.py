"""Compiles the firmware for both kinds of board, whose viper refuses code that unix accepts."""

import tempfile
from pathlib import Path

from dotswarm._provision.compiler import compile_firmware

if __name__ == "__main__":
    for arch in ("rv32imc", "xtensawin"):
        with tempfile.TemporaryDirectory() as folder:
            compile_firmware(Path(folder), arch)
            sizes = [path.stat().st_size for path in Path(folder).rglob("*.mpy")]
        print(f"{arch}: {len(sizes)} files, {sum(sizes):,} bytes")
