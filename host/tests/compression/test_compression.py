"""Both codecs against their bound, and the host against the board's own code."""

import json
import subprocess
import zlib
from array import array
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dotswarm
from dotswarm import compress, decompress
from dotswarm._compression import payload_of, values_of
from dotswarm._compression.grid import grid_for
from dotswarm._provision.compiler import compile_firmware
from dotswarm_node.kernels import portable_floats
from dotswarm_node.roles.compressor import OUT_BYTES, Compressor
from dotswarm_protocol import floats
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip

BOUNDS = st.sampled_from([0, 1e-320, 1e-44, 1e300]) | st.floats(-12, 3).map(lambda power: 10**power)


def signal(seed, count, dtype):
    """Stretches that are smooth, noisy, constant, tiny or huge, with some that are not numbers."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    scale = rng.choice([info.smallest_subnormal * 99, 1e-6, 1, 1, 1e4, info.max / 9e4])
    steps = rng.normal(size=count) * rng.choice([0, 1e-3, 1], count // 40 + 1).repeat(40)[:count]
    for _ in range(rng.integers(3)):
        steps = steps.cumsum()
    if rng.random() < 0.3:
        steps += np.resize(rng.normal(size=rng.integers(2, 20)) * 9, count)
    values = ((steps + rng.choice([0, 100])) * scale).astype(dtype)
    odd = [np.nan, np.inf, -np.inf, info.max, -info.max, -0.0]
    values[rng.integers(count, size=rng.integers(4))] = rng.choice(odd)
    return values


def check(values, restored, bound):
    assert (restored.shape, restored.dtype) == (values.shape, values.dtype)
    kept = ~np.isfinite(values) | (bound == 0)
    assert restored[kept].tobytes() == values[kept].tobytes()
    pairs = zip(values[~kept].tolist(), restored[~kept].tolist(), strict=True)
    assert all(abs(Fraction(a) - Fraction(b)) <= bound for a, b in pairs)


SIGNALS = st.builds(
    signal, st.integers(0, 2**30), st.integers(1, 256), st.sampled_from(["f4", "f8"])
)
ANY = arrays.arrays(
    st.sampled_from(["<f4", "<f8"]), arrays.array_shapes(min_dims=0, min_side=0, max_side=5)
)


@settings(max_examples=500)
@given(SIGNALS | ANY, BOUNDS, st.sampled_from(["auto", "rice", "bitzip"]))
def test_no_value_leaves_its_bound_and_the_boards_decoder_agrees(values, bound, codec):
    blob = compress(values, bound, codec=codec)
    check(values, decompress(blob), bound)
    assert codec != "auto" or len(blob) <= values.nbytes + 8 + 2 * values.ndim
    payload, shape = payload_of(values.ravel(), bound, codec), (values.size, values.itemsize)
    assert floats.decode(payload, *shape) == values_of(memoryview(payload), *shape).tobytes()


def test_channels_that_are_interleaved_cost_little_more_than_apart():
    table = np.random.default_rng(0).normal(size=(3000, 6)).cumsum(axis=0) + 1e3 * np.arange(6)
    blob = compress(table.ravel(), 1e-2)
    check(table.ravel(), decompress(blob), 1e-2)
    assert len(blob) < 1.05 * len(compress(table, 1e-2))


def test_a_long_table_is_coded_channel_by_channel_within_a_share_of_its_range():
    table = np.random.default_rng(0).normal(size=(70_001, 3)).cumsum(axis=0) + np.array(
        [0, 5e3, -9e3]
    )
    blob = compress(table, 1e-4, relative=True)
    assert 0.9 < np.abs(decompress(blob) - table).max() / (1e-4 * np.ptp(table)) <= 1
    assert 8 * len(blob) < 2.5 * table.size


def test_a_smooth_field_costs_under_a_bit_a_value():
    assert 8 * len(compress(np.sin(np.arange(10_000) / 900), 1e-2)) < 0.8 * 10_000


def test_version_1_blobs_open():
    for blob in VERSION_1:
        np.testing.assert_array_equal(
            decompress(bytes.fromhex(blob)), [[1, 2.5, np.inf, 4, 5.5, -3]] * 2
        )


VERSION_1 = [
    ("d5018202060108fcff02040000000000807f050000000000807f0452000444017b1b60c1cf57a2"),
    (
        "d5018202060100000000808080f8076d400440004000400040004000400040004000400040004000"
        "400040004000400040004000400040004000400554055004440410005000500050008ff100033523"
        "cb01"
    ),
    (
        "d501c2020602feff0200000000000008c0802ce0468002ffe0000000000000002ffe000000000000"
        "0e644021400080168eb065"
    ),
    (
        "d501820206000000803f0000803f00002040000020400000807f0000807f00008040000080400000"
        "b0400000b040000040c0000040c0287aaef3"
    ),
]


@pytest.mark.parametrize("codec", ["rice", "bitzip", "raw"])
def test_any_cut_or_flip_is_an_error(codec):
    blob = compress(signal(3, 50, "f4"), 0.01, codec=codec)
    number = int.from_bytes(blob)
    flipped = [(number ^ 1 << bit).to_bytes(len(blob)) for bit in range(8 * len(blob))]
    for bad in flipped + [blob[:end] for end in range(len(blob))]:
        with pytest.raises(dotswarm.InputError):
            decompress(bad)


@pytest.mark.parametrize("codec", [0, 1, 2])
def test_a_small_blob_cannot_claim_a_huge_shape(codec):
    body = bytes([0xD5, 1, 0x41, 0x80, 0x80, 0x80, 0x80, 0x07, codec, 8, 0, 0]) + bytes(20)
    with pytest.raises(dotswarm.InputError, match="damaged"):
        decompress(body + zlib.crc32(body).to_bytes(4, "little"))


@pytest.mark.parametrize(
    ("x", "error", "cause"),
    [
        ([1j], 0, "complex"),
        (["a"], 0, "real numbers"),
        ([2**60], 1, "float64"),
        ([1], -1, "from 0"),
    ],
)
def test_what_cannot_be_compressed_is_refused(x, error, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        compress(x, error)


ON_A_BOARD = """
import gc, json, sys
from array import array
from dotswarm_node.roles.compressor import Compressor
OUT_BYTES = 2048
from dotswarm_node.kernels import viper_floats
from dotswarm_protocol import bitzip, floats
compressor = Compressor(viper_floats, array("i", range(256)), memoryview(bytearray(OUT_BYTES)))
for line in sys.stdin:
    source, grid, bound, theirs = json.loads(line)
    source = memoryview(bytes.fromhex(source))
    gc.collect()
    before = gc.mem_alloc()
    payload = compressor.encode(source, *grid)
    spent = gc.mem_alloc() - before
    papers = bitzip.encode(floats.words(source, 4), 4, int(bound))
    count = len(source) // 4
    decoded = [floats.decode(bytes.fromhex(one), count, width).hex() for one, width in theirs]
    print(json.dumps([bytes(payload).hex(), spent, "02" + papers.hex(), decoded]))
"""


def test_what_a_board_or_the_host_encodes_the_other_decodes(micropython, tmp_path):
    compile_firmware(tmp_path, micropython.arch)
    rng, portable = (
        np.random.default_rng(0),
        Compressor(portable_floats, array("i", range(256)), memoryview(bytearray(OUT_BYTES))),
    )
    cases = [
        (signal(n, int(rng.integers(1, 257)), "f4"), 10 ** rng.uniform(-8, 2)) for n in range(150)
    ]
    ours = [
        [
            (payload_of(x.astype(f"f{w}"), bound, codec), w)
            for codec in ("rice", "bitzip")
            for w in (4, 8)
        ]
        for x, bound in cases
    ]
    lines = (
        json.dumps(
            [
                x.tobytes().hex(),
                grid_for(bound, 4),
                str(int(Fraction(bound) * 2**149)),
                [(p.hex(), w) for p, w in own],
            ]
        )
        for (x, bound), own in zip(cases, ours, strict=True)
    )
    command, variables = [micropython.path, "-c", ON_A_BOARD], {"MICROPYPATH": str(tmp_path)}
    output = subprocess.check_output(command, input="\n".join(lines), text=True, env=variables)
    for (x, bound), own, line in zip(cases, ours, output.splitlines(), strict=True):
        payload, spent, papers, decoded = json.loads(line)
        assert payload == portable.encode(memoryview(x.tobytes()), *grid_for(bound, 4)).hex()
        check(x, values_of(memoryview(bytes.fromhex(payload)), len(x), 4), bound)
        assert spent < 1500
        assert papers == own[2][0].hex()
        assert decoded == [values_of(memoryview(p), len(x), w).tobytes().hex() for p, w in own]


def test_the_commands_keep_gaps_and_say_what_they_drop(cli):
    Path("t.csv").write_text("when;a;b\nx;1,5;\ny;-inf;3\nz;2,25;4\n")
    assert "column 1 ('when', text)" in cli("compress", "t.csv", "--error", 0)[2]
    assert cli("decompress", "t.csv.dsz")[1] == "1.5,nan\n-inf,3.0\n2.25,4.0\n"
    assert json.loads(cli("decompress", "t.csv.dsz", "--json")[1])[0] == [1.5, "nan"]
    assert "not dotswarm's compressed" in cli("decompress", "t.csv")[2]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip_packs_the_same_bytes(arch):
    """`quantize` divides through MicroPython's runtime, which this rig lacks."""
    calls, expected = [], []
    for seed in range(60):
        source = signal(seed, 1 + 17 * seed % 256, "f4").tobytes()
        count, grid = len(source) // 4, grid_for(10.0 ** (seed % 9 - 7), 4)
        wholes, out = array("i", range(count)), bytearray(2000)
        portable_floats.quantize(memoryview(source), wholes, out, count, *grid, 0, 32)
        calls.append(("pack", wholes.tobytes(), bytes(out), bytes(4 * 96), count, 256))
        portable_floats.pack(wholes, out, count, 256)
        expected.append(out.hex())
    assert [found[1] for found in on_chip(arch, "viper_floats", calls)] == expected


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_whole_numbers_shrink_without_losing_a_bit(dtype):
    counts = np.random.default_rng(0).integers(0, 4096, 70_000).astype(dtype)
    counts[[3, 100, 200, 300, 400]] = -0.0, np.nan, 0.1, -np.inf, 1e30
    blob = dotswarm.compress(counts, 0)
    assert dotswarm.decompress(blob).tobytes() == counts.tobytes()
    assert 8 * len(blob) < 14 * len(counts)  # They have 12 bits each.
