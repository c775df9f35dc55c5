"""The rv32:// fleet: its counts, its time, its memory and its faults."""

import numpy as np
import pytest

import dotswarm
from dotswarm._core.profiles import WIFI
from dotswarm._fleet.fleet import session_of
from dotswarm._simulation.rv32 import board, image
from dotswarm._simulation.rv32.firmware import Function
from dotswarm._simulation.rv32.flash import Flash
from dotswarm._simulation.rv32.processor import CODE_AT, Chip, CrashError
from dotswarm_protocol import packing
from rig.emulator import emulator_of

pytestmark = pytest.mark.usefixtures("rv32")

KERNEL = Function("dotswarm_node/kernels/machine_code.py", "_multiply", native=True)
X = np.random.default_rng(0).integers(-128, 128, (24, 32))
w = np.random.default_rng(1).integers(-128, 128, 32)


def run(options):
    """Return a product's time, and the instructions of each board."""
    with dotswarm.connect(f"rv32://?boards=2&{options}") as fleet:
        result = fleet.load(X, "uncoded").compute(w)
        np.testing.assert_array_equal(result.y, X @ w)
        return result.elapsed, fleet.instructions


def test_mnist_is_exact_on_machine_code_with_one_board_dead_and_a_c3s_memory(dataset):
    images = dataset("mnist")[::25]
    vectors = np.random.default_rng(0).integers(-32768, 32768, (784, 10))
    with dotswarm.connect("rv32://?boards=8&dead=3") as fleet:
        product = fleet.load(images) @ vectors
        assert {one.kernel for one in fleet.boards} == {"machine"}
    np.testing.assert_array_equal(product, images.astype(np.int64) @ vectors)


def test_a_seed_gives_one_run_with_or_without_snapshots_and_other_fleets():
    first = run("seed=1&loss=0.1")
    assert run("seed=2&loss=0.1") != first
    assert run("seed=1&loss=0.1") == first
    board._snapshots.clear()
    assert run("seed=1&loss=0.1") == first


@pytest.mark.parametrize("cpi", [1, 3])
def test_time_is_instructions_times_cpi_at_160_mhz(cpi):
    rng = np.random.default_rng(0)
    with dotswarm.connect(f"rv32://?boards=1&link=ideal&cpi={cpi}") as fleet:
        A = fleet.load(rng.integers(-128, 128, (100, 200)), "uncoded")
        (before,) = fleet.instructions
        elapsed = A.compute(rng.integers(-128, 128, (200, 8))).elapsed
        assert elapsed == pytest.approx((fleet.instructions[0] - before) * cpi / 160e6, rel=0.05)


def test_instructions_are_counted_exactly_and_a_loop_without_end_meets_the_watchdog(
    rv32, monkeypatch
):
    # li t1, 1000; 1: c.addi t1, -1; bnez t1, 1b; ecall. And c.j to itself.
    counted, endless = bytes.fromhex("1303803e 7d13 e31f03fe 73000000"), bytes.fromhex("01a0")
    chip = Chip(rv32, Chip.blank_ram(rv32, 1000, 1), Flash(rv32.littlefs, 0))
    monkeypatch.setitem(rv32.image.addresses, "boot", rv32.load_native(counted))
    assert chip.run(0, 1e-8, 1, None) == 1 + 2 * 1000 + 1
    monkeypatch.setitem(rv32.image.addresses, "boot", rv32.load_native(endless))
    with pytest.raises(CrashError, match="watchdog"):
        chip.run(0, 1e-8, 0.001, None)
    monkeypatch.setitem(rv32.image.addresses, "boot", CODE_AT - 4096)
    with pytest.raises(CrashError):
        chip.run(0, 1e-8, 1, None)


@pytest.mark.parametrize("link", ["wifi", "uart", "espnow"])
def test_a_board_that_idles_for_a_minute_counts_next_to_nothing_and_stays_connected(link):
    with dotswarm.connect(f"rv32://?boards=2&link={link}") as fleet:
        A = fleet.load(X, "uncoded")
        fleet.rest(1)
        before = fleet.instructions
        fleet.rest(60)
        # Polling all the while would take 4,800 million. Pings and claims are counted.
        assert fleet.instructions[0] - before[0] < 20e6
        np.testing.assert_array_equal(A @ w, X @ w)
        assert fleet.survey()[0].reconnects == 0


def test_a_profile_accounts_for_every_instruction_by_function_and_by_symbol():
    with dotswarm.connect("rv32://?boards=1") as fleet:
        A, turns = fleet.load(X, "uncoded"), emulator_of(fleet).tallies[0].record()
        A @ w
        fleet.survey()
    for turn in turns[1:]:
        assert turn.profile.by_stack.total() == turn.profile.by_symbol.total() == turn.instructions
    callers = {s[-2].name for turn in turns for s in turn.profile.by_stack if s[-1:] == (KERNEL,)}
    assert callers == {"multiply"}
    in_kernel = sum(turn.profile.by_symbol[str(KERNEL)] for turn in turns)
    assert 2 * X.size < in_kernel < 8 * X.size
    assert any(turn.profile.by_symbol["sha256_update"] for turn in turns)
    assert not any(turn.profile.by_symbol["sha256_transform"] for turn in turns)


def test_the_room_for_a_matrix_comes_out_of_the_systems_free_memory():
    def room(options):
        with dotswarm.connect(f"rv32://?boards=1&ram=500000&{options}") as fleet:
            return fleet.boards[0].capacity

    assert 16_000 < room("free=100000") < 100_000 < room("free=300000") < 300_000


def test_a_board_that_cannot_boot_is_an_error_with_its_last_words():
    with pytest.raises(dotswarm.BoardError, match=r"b0 cannot boot.*MemoryError.*Raise free="):
        dotswarm.connect("rv32://?free=1000")


def test_a_board_that_crashes_boots_again_and_gets_its_rows_back():
    with dotswarm.connect("rv32://?boards=2") as fleet:
        A = fleet.load(X, "uncoded")
        A @ w
        before = fleet.instructions
        emulator_of(fleet).boards[1]._chip.mailbox.stack_pointer = 0
        with pytest.warns(RuntimeWarning, match="b1 crashed"):
            np.testing.assert_array_equal(A @ w, X @ w)
        assert fleet.instructions[1] > before[1]


def test_a_slow_board_takes_longer_over_its_kernel():
    with dotswarm.connect("rv32://?boards=1&link=ideal&speeds=0.01") as fleet:
        A, turns = fleet.load(np.tile(X, 8), "uncoded"), emulator_of(fleet).tallies[0].record()
        (before,) = fleet.instructions
        elapsed = A.compute(np.tile(w, 8)).elapsed
        counted = fleet.instructions[0] - before
        fleet.survey()
    in_kernel = sum(turn.profile.by_symbol[str(KERNEL)] for turn in turns)
    assert 99 * in_kernel > counted / 2
    assert elapsed == pytest.approx((counted + 99 * in_kernel) * 2 / 160e6, rel=0.05)


def test_a_board_mends_flipped_bits_with_its_own_code():
    with dotswarm.connect("rv32://?boards=1&link=uart&ber=3e-4") as fleet:
        np.testing.assert_array_equal(fleet.load(np.tile(X, (4, 1))) @ w, np.tile(X @ w, 4))
        assert fleet.survey()[0].corrected > 0


def test_half_a_frame_on_a_serial_line_does_not_block_the_board():
    with dotswarm.connect("rv32://?boards=1&link=uart") as fleet:
        turns = emulator_of(fleet).tallies[0].record()
        half = packing.packed(bytes(500))[:300]  # More than the ring holds.
        emulator_of(fleet).boards[0]._deliver_bytes(half)
        fleet.rest(3)  # An idle board wakes once a second.
        # A turn is recorded as it ends, which one that waited in a read would not have.
        assert b"".join(turn.received for turn in turns) == half
        assert turns[-1].profile.by_symbol["kernels/machine_read.py read (native)"]
        np.testing.assert_array_equal(fleet.load(X) @ w, X @ w)


@pytest.mark.parametrize("scheme", ["rv32", "emulator"])
def test_roles_names_what_the_boards_load(scheme):
    with dotswarm.connect(f"{scheme}://?boards=1&roles=sparse") as fleet:
        assert fleet.boards[0].roles == ("store", "products", "sparse")
    with pytest.raises(dotswarm.InputError, match=r"roles takes all, or some of .*'spars'"):
        dotswarm.connect(f"{scheme}://?roles=spars")


def test_other_fleets_count_no_instructions():
    with dotswarm.connect() as fleet, pytest.raises(dotswarm.Error, match=r"Use rv32://"):
        _ = fleet.instructions


def test_a_missing_image_names_the_command_that_builds_it(monkeypatch, tmp_path):
    monkeypatch.setenv("DOTSWARM_CACHE", str(tmp_path))
    with pytest.raises(dotswarm.LinkError, match=r"tools/build_rv32\.py"):
        image.Image()


def test_a_boards_own_speed_is_that_of_its_kernel():
    with dotswarm.connect("rv32://?boards=1") as fleet:
        # 160 MHz, two cycles an instruction, and 3.5 instructions a multiply-accumulate.
        assert fleet.boards[0].speed == pytest.approx(160e6 / 2 / 3.5, rel=0.1)


def test_a_wait_for_flash_is_not_taken_for_a_slow_link():
    with dotswarm.connect("rv32://?boards=4&link=wifi") as fleet:
        fleet.load(np.random.default_rng(0).integers(-128, 128, (200, 96)))
        assert session_of(fleet).master.link == WIFI
