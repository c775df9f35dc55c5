"""A board on rv32:// keeps what its HELLO promises, and leaves the system its memory."""

import numpy as np
import pytest

import dotswarm
from benchmarks.chip_memory import measure
from dotswarm._fleet.fleet import session_of
from dotswarm._simulation.rv32 import board, firmware

pytestmark = [pytest.mark.usefixtures("rv32"), pytest.mark.slow]


def system_keeps(fleet):
    return min(session_of(fleet).backend.least_system_free())


@pytest.mark.parametrize(
    ("free", "sensors", "shards"), [(70_000, False, 2), (100_000, True, 8), (130_000, False, 44)]
)
def test_every_role_works_with_a_full_arena_and_without_the_systems_memory(free, sensors, shards):
    assert measure(free, sensors, shards, rounds=1).system >= 40_000


def test_room_rises_by_what_the_system_has_more():
    frees, rooms = range(75_000, 160_001, 17_000), []
    for free in frees:
        with dotswarm.connect(f"rv32://?boards=1&ram=1000000&free={free}") as fleet:
            rooms.append(fleet.boards[0].capacity)
    np.testing.assert_allclose(np.diff(rooms), frees.step, atol=2500)


@pytest.mark.parametrize("link", ["wifi", "espnow", "uart"])
def test_the_native_code_of_every_role_is_loaded_before_the_heap_is_sized(link):
    with dotswarm.connect(f"rv32://?boards=1&free=160000&roles=all&link={link}") as fleet:
        assert 40_000 <= system_keeps(fleet) < 42_000


@pytest.mark.parametrize("link", ["wifi", "espnow"])
def test_a_first_heap_as_small_as_an_original_esp32s_does_not_double(monkeypatch, link):
    files = firmware.firmware()
    main = b"taken = bytearray(8000)\n" + files["main.py"]
    monkeypatch.setattr(board, "firmware", lambda: files | {"main.py": main})
    monkeypatch.setattr(board, "_snapshots", {})
    with dotswarm.connect(f"rv32://?boards=1&free=90000&link={link}") as fleet:
        assert fleet.boards[0].capacity > 15_000
        assert system_keeps(fleet) >= 40_000


def test_a_board_with_psram_gets_all_its_ram_though_no_stack_fits_there(monkeypatch):
    files = firmware.firmware()
    main = b"taken = bytearray(8000)\n" + files["main.py"]  # As on an original ESP32.
    monkeypatch.setattr(board, "firmware", lambda: files | {"main.py": main})
    monkeypatch.setattr(board, "_snapshots", {})
    with dotswarm.connect("rv32://?boards=1&free=2000000&ram=56000&roles=all") as fleet:
        assert fleet.boards[0].capacity == 56000


def test_a_board_that_is_short_boots_with_a_small_arena():
    X = np.arange(-128, 128).reshape(16, 16)
    with dotswarm.connect("rv32://?boards=1&free=45000") as fleet:
        assert fleet.boards[0].capacity >= 4096
        np.testing.assert_array_equal(fleet.load(X) @ X[0], X @ X[0])
        assert system_keeps(fleet) > 10_000


def test_streams_are_refused_before_their_records_take_the_systems_memory():
    rng, loaded = np.random.default_rng(0), []
    with dotswarm.connect("rv32://?boards=1&free=70000") as fleet:
        matrices = rng.integers(-128, 128, (49, 700, 4))
        with pytest.raises(dotswarm.Error, match=r"memory|Add boards"):
            loaded.extend((X, fleet.load(X, "uncoded")) for X in matrices)
        assert len(loaded) > 4
        for X, A in loaded:
            np.testing.assert_array_equal(A @ X[0], X @ X[0])
        assert system_keeps(fleet) >= 40_000
