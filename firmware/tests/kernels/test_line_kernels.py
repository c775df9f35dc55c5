"""Every version of the serial line's kernels, against the protocol's document and each other."""

import os
import random
import subprocess
from array import array
from pathlib import Path

import pytest

import build_kernels
from dotswarm._provision.compiler import READ_MODULE, compile_firmware, machine_code
from dotswarm_node.kernels import portable_line
from dotswarm_protocol import hamming, line
from rig import chips
from rig.kernels import on_chip, under_cpython, under_micropython

RNG = random.Random(0)
TABLES = bytearray(hamming.TABLES)
COLUMNS = [n for weight in (3, 5) for n in range(256) if n.bit_count() == weight][:64]


def documented(frame, coded):
    """The bytes that docs/protocol.md describes, worked out on one long integer."""
    if coded:
        padded, frame = frame + bytes([8 - len(frame) % 8]) * (8 - len(frame) % 8), b""
        for at in range(0, len(padded), 8):
            check = 0
            for bit, column in enumerate(COLUMNS):
                check ^= column * (padded[at + bit // 8] >> bit % 8 & 1)
            frame += padded[at : at + 8] + bytes([check])
    number, width, top = int.from_bytes(frame, "little"), 7 - coded, 0xC0 if coded else 0x80
    body = bytes((number >> bit | top) & 255 for bit in range(0, 8 * len(frame), width))
    return bytes([0x19 + coded]) + body.replace(b"\x83", b"\x7f") + b"\x19" * (1 + coded)


FRAMES = [RNG.randbytes(size) for size in (0, 1, 6, 7, 8, 15, 110, 512)] + [b"\3" * 9, b"\xff" * 24]
CASES = [(frame, coded) for frame in FRAMES for coded in (0, 1)]
PACKS = [
    ("pack", bytearray(frame), bytearray(line.packed_room(len(frame))), TABLES, len(frame), coded)
    for frame, coded in CASES
]


def unpacking(data, coded, room):
    state = array("i", [0, coded, 0, 0, 0, 0])
    return "unpack", bytearray(data), state, bytearray(room), bytearray(9), TABLES, len(data), room


def with_a_flip_in_each_word(frame):
    data = bytearray(documented(frame, 1))
    for word in range(72):
        data[1 + 12 * word + word // 6] ^= 1 << word % 6
    return data


def resumed(coded):
    """A call that starts in the middle of a byte and a word, on noise, and overruns its frame."""
    name, *first = unpacking(RNG.randbytes(31), coded, 40)
    portable_line.unpack(*first)
    return name, bytearray(RNG.randbytes(200)), *first[1:5], 199, 40


LONG = RNG.randbytes(8 * 72)
UNPACKS = [unpacking(documented(*case), case[1], len(case[0]) + 8) for case in CASES]
MENDING = unpacking(with_a_flip_in_each_word(LONG), 1, len(LONG))
CALLS = [*PACKS, *UNPACKS, MENDING, *(resumed(n % 2) for n in range(6))]
EXPECTED = under_cpython(portable_line, CALLS)


def test_frames_are_packed_and_unpacked_as_documented():
    packs, unpacks = under_cpython(portable_line, PACKS), under_cpython(portable_line, UNPACKS)
    for (frame, coded), packed, unpacked in zip(CASES, packs, unpacks, strict=True):
        assert packed[1].startswith(documented(frame, coded).hex())
        assert unpacked[2].startswith(frame.hex())


def test_a_flip_at_each_bit_of_a_word_is_mended_and_counted():
    ((_, state, frame, *_),) = under_cpython(portable_line, [MENDING])
    assert (frame, array("i", bytes.fromhex(state))[0]) == (LONG.hex(), 72)


@pytest.mark.parametrize("module", ["portable_line", "viper_line"])
def test_under_micropython(micropython, tmp_path, module):
    assert under_micropython(micropython, tmp_path, module, CALLS) == EXPECTED


@pytest.mark.parametrize("arch", chips.ARCHITECTURES)
def test_viper_on_each_chip(arch):
    assert on_chip(arch, "viper_line", CALLS) == EXPECTED


# What has come, and what a read with room for four bytes takes of it.
READS = [(b"", b""), (b"\x80\xff", b"\x80\xff"), (b"\x18\x20\0\x99\x81", b"\x18\x20\0\x99")]
READS += [(bytes([0x80, end, 0x81]), bytes([0x80, end])) for end in (0x19, 0x1A, 0x1C, 0x1F)]
READER = """
import select, sys
kernels = __import__("dotswarm_node.kernels." + sys.argv[1], None, None, ("",))
poller, chunk = select.poll(), bytearray(9)
poller.register(sys.stdin.buffer, select.POLLIN)
print(chunk[: kernels.read(sys.stdin.buffer, chunk, 4, poller, bytearray(1))].hex())
"""


@pytest.mark.parametrize("module", ["portable_line", "viper_line"])
def test_a_read_never_waits_for_a_silent_host(micropython, tmp_path, module):
    if module == "viper_line" and not micropython.arch:
        pytest.skip("MicroPython has no viper on this processor")
    compile_firmware(tmp_path, micropython.arch)
    for arrived, taken in READS:
        source, sink = os.pipe()
        with open(source, "rb") as stdin, open(sink, "wb", buffering=0) as host:
            host.write(arrived)
            command, variables = [micropython.path, "-c", READER, module], {"MICROPYPATH": tmp_path}
            output = subprocess.check_output(command, stdin=stdin, env=variables, timeout=20)
        assert bytes.fromhex(output.decode()) == taken


@pytest.mark.skipif(not build_kernels.has_tools(), reason="clang-22 and llvm-22 are not installed")
@pytest.mark.parametrize("arch", chips.ARCHITECTURES)
def test_machine_code_reads_only_what_has_come(arch):
    if arch == "xtensawin" and not chips.QEMU:
        pytest.skip("qemu-xtensa is not installed")
    source = Path(chips.__file__).with_name("stream.c")
    functions = [build_kernels.build(source, arch, ".text", *flags) for flags in ((), ["-DIOCTL"])]
    code = machine_code(arch, READ_MODULE)["read"]
    streams = [chips.Stream(*functions, bytes([0, len(data)]) + data) for data, _ in READS]
    outcome = chips.run(arch, [(code, stream, bytes(4), 4) for stream in streams])
    found = [(data[0], chunk) for data, chunk in outcome.buffers]
    assert found == [(len(taken), taken.ljust(4, b"\0")) for _, taken in READS]
