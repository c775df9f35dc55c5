"""The shipped machine code's build, and a board's choice of kernels under real MicroPython."""

import re

import pytest

import build_kernels
import dotswarm
from dotswarm._provision.compiler import (
    compile_firmware,
    compile_machine_code,
    machine_code,
    sources,
)
from dotswarm._provision.mpy import viper_functions
from rig.chips import ARCHITECTURES, compile_viper

RETURN_AT_ONCE, TRAP = bytes.fromhex("b801000000c3"), bytes.fromhex("0f0b")  # For x86-64.
STAND_INS = """
@micropython.viper
def checksum(frame: ptr8, table: ptr32, end: int, writes: int) -> int:
    crc = 0
    right = 1
    for i in range(end):
        crc = table[(crc ^ frame[i]) & 255] ^ crc >> 8
    for i in range(4):
        if writes:
            frame[end + i] = crc >> 8 * i
        right &= int(frame[end + i] == crc >> 8 * i & 255)
    return right

@micropython.viper
def discard(hashed, digest) -> int:
    return 0
"""


def test_the_shipped_bytes_were_built_from_these_sources():
    assert build_kernels.SUMS.read_text() == build_kernels.sums(), "run tools/build_kernels.py"


@pytest.mark.skipif(not build_kernels.has_tools(), reason="clang-22 and llvm-22 are not installed")
def test_a_new_build_gives_the_same_bytes():
    for product, arguments in build_kernels.PRODUCTS.items():
        assert build_kernels.build(*arguments) == product.read_bytes()


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.slow
def test_a_boards_firmware_carries_its_chips_code(arch, tmp_path):
    compile_firmware(tmp_path, arch)
    compiled = (tmp_path / "dotswarm_node/kernels/machine_code.mpy").read_bytes()
    assert viper_functions(compiled) == list(machine_code(arch).values())


@pytest.fixture
def boot(micropython, group, broker, start_mqtt_board, processes, tmp_path):
    """Start a board with some kernels replaced; return it, and what asks for its kernel."""
    if micropython.arch != "x64":
        pytest.skip("the stand-ins for machine code are for x86-64")

    def kernel():
        with dotswarm.connect(f"{broker.account.url}?boards=1") as fleet:
            assert (fleet.load([[1, -2, 300]] * 5) @ [[4, 1], [5, 0], [6, 0]] == [1794, 1]).all()
            return fleet.boards[0].kernel

    def start(**code):
        compile_machine_code(group.folder / "lib", "x64", working_code(tmp_path) | code)
        return start_mqtt_board(), kernel

    return start


def working_code(folder):
    """Viper's own kernels, from a module whose first constant is the runtime."""
    text = sources()["dotswarm_node/kernels/viper.py"].read_text()
    text = text[text.index("@micropython.viper") : text.index("_CRC_TABLE")]
    (folder / "alone.py").write_text(text + STAND_INS)
    names = re.findall(r"def (\w+)", text + STAND_INS)
    found = dict(zip(names, compile_viper(folder / "alone.py", "x64"), strict=True))
    return {name: found[name] for name in machine_code("rv32imc")}


def test_machine_code_that_passes_its_self_test_is_used(boot):
    assert boot()[1]() == "machine"


@pytest.mark.parametrize("name", ["multiply", "widen", "add_up", "pack", "checksum"])
def test_machine_code_that_is_wrong_gives_way_to_viper(boot, name):
    assert boot(**{name: RETURN_AT_ONCE})[1]() == "viper"


@pytest.mark.parametrize("name", ["multiply", "add_up", "discard"])
def test_after_a_crash_in_machine_code_every_restart_uses_viper(boot, name):
    board, kernel = boot(**{name: TRAP})
    assert board.child.process.wait(10) < 0
    for _ in range(2):
        board.start()
        assert kernel() == "viper"
        board.child.process.kill()
