"""Shards on real littlefs: what they cost, what outlasts a restart, and power cuts."""

import numpy as np
import pytest

import dotswarm
from benchmarks import power_cuts
from benchmarks.storage import MOST_BOOT_READS, load_many, reads_of_restart
from dotswarm._simulation.rv32 import board, firmware
from dotswarm._simulation.rv32.flash import READ_TIME
from rig.rv32 import flashes_of

pytestmark = pytest.mark.usefixtures("rv32")

MATRICES = np.random.default_rng(1).integers(-128, 128, (6, 32, 64))


def is_uploaded(fleet, X):
    before = fleet.traffic.shard_bytes_sent
    with fleet.load(X, "uncoded") as A:
        np.testing.assert_array_equal(A @ X[0], X @ X[0])
    return fleet.traffic.shard_bytes_sent > before


def test_neither_a_load_nor_a_boot_reads_much_more_when_the_flash_is_full():
    with dotswarm.connect("rv32://?boards=1") as fleet:
        loads = load_many(fleet, 60)
        assert all(load.seconds > load.reads * READ_TIME > 0 for load in loads)
        # One listing of 48 files takes about 3,000 reads.
        assert np.median([load.reads for load in loads[48:]]) < 300
        assert reads_of_restart(fleet) < MOST_BOOT_READS


@pytest.mark.parametrize("extra_files", [8, 16])
def test_a_boot_reads_little_however_long_the_root_folders_log_is(monkeypatch, extra_files):
    files = firmware.firmware() | {f"own{n}.txt": bytes(200) for n in range(extra_files)}
    monkeypatch.setattr(board, "firmware", lambda: files)
    monkeypatch.setattr(board, "_snapshots", {})
    with dotswarm.connect("rv32://?boards=1") as fleet:
        assert 0 < flashes_of(fleet)[0].reads < MOST_BOOT_READS


def test_loading_a_matrix_again_writes_nothing():
    with dotswarm.connect("rv32://?boards=1") as fleet:
        assert is_uploaded(fleet, MATRICES[0])
        writes = flashes_of(fleet)[0].writes
        assert not is_uploaded(fleet, MATRICES[0])
        assert flashes_of(fleet)[0].writes == writes > 0


@pytest.mark.parametrize("scheme", ["rv32", "emulator"])
def test_the_order_of_use_outlasts_a_restart(scheme):
    with dotswarm.connect(f"{scheme}://?boards=1&flash={4 * 4096}") as fleet:
        assert all(is_uploaded(fleet, X) for X in MATRICES[:4])
        assert not any(is_uploaded(fleet, X) for X in MATRICES[[2, 0]])
        fleet.rest(3)
        fleet.faults.restart(0)
        uploaded = [is_uploaded(fleet, X) for X in MATRICES[[4, 5, 2, 0, 1]]]
        assert uploaded == [True, True, False, False, True]


def test_a_shard_that_came_after_the_order_was_saved_is_the_newest_after_a_restart():
    with dotswarm.connect(f"emulator://?boards=1&flash={3 * 4096}") as fleet:
        assert all(is_uploaded(fleet, X) for X in MATRICES[:2])
        fleet.rest(3)
        assert is_uploaded(fleet, MATRICES[2])
        fleet.faults.restart(0)
        assert [is_uploaded(fleet, X) for X in MATRICES[[3, 2, 1, 0]]] == [True, False, False, True]


def test_a_module_can_be_imported_and_a_file_written_after_the_boot(monkeypatch):
    main = b"""if 1:
        from dotswarm_node import board
        serve = board.Board.serve
        def later(*arguments):
            with open("late.py", "w") as file:
                file.write("import dotswarm_node.links.relay_route")
            import late
            serve(*arguments)
        board.Board.serve = later
        board.main()
    """
    monkeypatch.setattr(board, "firmware", lambda: firmware.firmware() | {"main.py": main})
    monkeypatch.setattr(board, "_snapshots", {})
    with dotswarm.connect("rv32://?boards=1") as fleet:
        assert flashes_of(fleet)[0].read_file("late.py").startswith(b"import")
        assert is_uploaded(fleet, MATRICES[0])


@pytest.mark.slow
def test_a_board_with_the_releases_files_survives_power_cuts():
    """`python -m benchmarks.power_cuts` cuts at every write, which takes a minute."""
    writes = power_cuts.survive(-1)
    assert writes > 100
    for cut in np.linspace(0, writes - 1, 6, dtype=int):
        power_cuts.survive(int(cut))
