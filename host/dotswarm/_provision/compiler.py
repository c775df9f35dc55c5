"""Compiles the firmware to .mpy files, which take far less of a board's heap than source."""

import ast
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import mpy_cross

from dotswarm._common.errors import Error

from .mpy import with_machine_code
from .shrink import shrink

PACKAGES = ("dotswarm_protocol", "dotswarm_node")
MICROPYTHON_VERSION = 1, 29
MPY_VERSION = 6, 3
MACHINE_CODE_MODULE = "dotswarm_node/kernels/machine_code.py"
READ_MODULE = "dotswarm_node/kernels/machine_read.py"
FEATURES_MODULE = "dotswarm_node/kernels/machine_features.py"
NETWORK_MODULE = "dotswarm_node/kernels/machine_network.py"
# The kernels that take the place of each module's stubs, in the source's order.
_BINARIES = {
    MACHINE_CODE_MODULE: ("multiply", "widen", "add_up", "pack", "checksum", "discard"),
    READ_MODULE: ("read",),
    FEATURES_MODULE: ("features",),
    NETWORK_MODULE: ("network",),
}
_HOST_ONLY_MODULE = "dotswarm_protocol/kinds.py"
_VIPER_MODULES = "dotswarm_node/kernels/viper"  # The prefix of their paths.
# The architectures, by their number in MicroPython's `sys.implementation._mpy`.
_ARCHITECTURES = {1: "x86", 2: "x64", 10: "xtensawin", 11: "rv32imc"}


def can_run_firmware(version: tuple[int, ...], mpy: int) -> bool:
    """Say whether an interpreter with this version and `_mpy` is one that dotswarm supports."""
    return version >= MICROPYTHON_VERSION and mpy & 255 == MPY_VERSION[0]


def architecture(mpy: int) -> str | None:
    """Name the machine code that an interpreter with this `_mpy` can load, if any."""
    if (mpy & 255, mpy >> 8 & 3) != MPY_VERSION:
        return None
    return _ARCHITECTURES.get(mpy >> 10 & 15)


def sources() -> dict[str, Path]:
    """Return the firmware's source files, by their path on a board.

    An `__init__.py` with only a docstring is left out. MicroPython imports a package without one,
    and each would cost about 170 bytes of heap.
    """
    found = {}
    for package in PACKAGES:
        spec = find_spec(package)
        assert spec is not None
        assert spec.origin is not None
        folder = Path(spec.origin).parent
        for path in sorted(folder.rglob("*.py")):
            if path.name != "__init__.py" or _has_code(path):
                found[path.relative_to(folder.parent).as_posix()] = path
    del found[_HOST_ONLY_MODULE]
    return found


def compile_firmware(folder: Path, arch: str | None) -> None:
    """Write the firmware under `folder`. Without an architecture, only bytecode is written."""
    for name, source in sources().items():
        if name in _BINARIES:
            if arch and (code := machine_code(arch, name)):
                compile_machine_code(folder, arch, code, name)
        elif arch is not None or not name.startswith(_VIPER_MODULES):
            compile_module(source, name, folder, arch)


def machine_code(arch: str, module: str = MACHINE_CODE_MODULE) -> dict[str, bytes]:
    """Return a module's precompiled kernels for an architecture by name; none if none ship."""
    folder = sources()[module].parent
    files = {name: folder / f"{name}_{arch}.bin" for name in _BINARIES[module]}
    return {name: path.read_bytes() for name, path in files.items() if path.exists()}


def compile_machine_code(
    folder: Path, arch: str, code: dict[str, bytes], module: str = MACHINE_CODE_MODULE
) -> None:
    """Compile a machine-code kernel's module, and put `code` in place of its stub functions."""
    target = compile_module(sources()[module], module, folder, arch)
    target.write_bytes(with_machine_code(target.read_bytes(), list(code.values())))


def compile_module(source: Path, name: str, folder: Path, arch: str | None) -> Path:
    """Compile one file, which a board will know as `name`; return the .mpy file."""
    target = (folder / name).with_suffix(".mpy")
    target.parent.mkdir(parents=True, exist_ok=True)
    arguments = [f"-march={arch}"] if arch else []
    shrunk = _shrunk_firmware().get(source)
    # A board holds a module's name anyway, so tracebacks that show it cost no second text.
    shown = name.removesuffix(".py").replace("/", ".") if shrunk else name
    arguments += ["-s", shown, "-o", str(target), "-"]
    text = (shrunk or source.read_text(encoding="utf-8")).encode()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with mpy_cross.run(*arguments, **pipes) as compiler:
        output = compiler.communicate(text)[0].decode(errors="replace")
    if compiler.returncode:
        raise Error(f"mpy-cross could not compile {name}: {' '.join(output.split())}")
    return target


@cache
def _shrunk_firmware() -> dict[Path, str]:
    """Return the text to compile for each of the firmware's files."""
    paths = sources()
    texts = shrink({name: path.read_text(encoding="utf-8") for name, path in paths.items()})
    return {paths[name]: text for name, text in texts.items()}


def _has_code(path: Path) -> bool:
    statements = ast.parse(path.read_text(encoding="utf-8")).body
    return not all(isinstance(statement, ast.Expr) for statement in statements)
