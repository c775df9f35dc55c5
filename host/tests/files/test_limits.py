"""What cannot fit in memory is refused before it is allocated, and SIGTERM leaves no litter."""

import os
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import coo_array

import dotswarm
from dotswarm import FusionRegressor, KMeans, MultiTaskClassifier, Ridge
from dotswarm._common import memory
from dotswarm._products.matrix import CodedMatrix

X = np.arange(40).reshape(20, 2)
TALL = np.arange(20_000).reshape(-1, 1) % 9


def huge(*shape):
    return np.broadcast_to(1.0, shape)


def empty(*shape):
    return coo_array(([1], ([0], [0])), shape)


OVERSIZED = {
    "pool": lambda fleet: fleet.pool(huge(4, 10**9)),
    "pool, within its limit": lambda fleet: fleet.pool(huge(4, 10**7)),
    "vectors": lambda fleet: fleet.load(X) @ huge(2, 10**9),
    "sparse vectors": lambda fleet: fleet.load(X) @ empty(2, 10**9),
    "a range": lambda fleet: fleet.load(X) @ range(10**10),
    "rows times vectors": lambda fleet: fleet.load(TALL) @ TALL.T,
    "columns": lambda fleet: fleet.load(empty(2, 10**8)),
    "matmul": lambda fleet: fleet.matmul(TALL, TALL.T),
    "lu": lambda fleet: dotswarm.lu(TALL, fleet),
    "pagerank": lambda fleet: dotswarm.pagerank(empty(10**9, 10**9), fleet),
    "samples": lambda fleet: Ridge().fit(huge(10**7, 9), huge(10**7), fleet),
    "clusters": lambda fleet: KMeans(20_000).fit(TALL, fleet=fleet),
    "rounds": lambda fleet: MultiTaskClassifier(rounds=10**9).fit([X], [X[:, 0]], None),
    "views": lambda fleet: FusionRegressor().fit([huge(10**9, 2)], huge(10**9)),
    "compress": lambda fleet: dotswarm.compress(huge(2 * 10**9), 0.1),
    "boards times ram": lambda fleet: dotswarm.connect("emulator://?boards=4096&ram=33554432"),
}


@pytest.mark.parametrize("call", OVERSIZED)
def test_what_cannot_fit_a_gigabyte_is_refused_before_it_is_allocated(monkeypatch, call):
    monkeypatch.setattr(memory, "_room", lambda: 10**9)
    with dotswarm.connect("emulator://?boards=4&link=ideal") as fleet:
        tracemalloc.start()
        try:
            with pytest.raises(dotswarm.InputError, match=r"of memory|are the most"):
                OVERSIZED[call](fleet)
            assert tracemalloc.get_traced_memory()[1] < 30e6
        finally:
            tracemalloc.stop()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_while_a_file_is_written_keeps_the_old_one_and_no_scratch(cli, monkeypatch):
    Path("t.csv").write_text("1\n2\n")
    Path("t.dsz").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(signal.SIGTERM))
    assert cli("compress", "t.csv", "--error", 0, "-o", "t.dsz")[0] == 143
    assert (sorted(os.listdir()), Path("t.dsz").read_text()) == (["t.csv", "t.dsz"], "old")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.slow
def test_sigterm_finishes_the_trace(cli, monkeypatch):
    Path("x.csv").write_text("2\n")
    monkeypatch.setattr(
        CodedMatrix, "compute", lambda *_, **__: signal.raise_signal(signal.SIGTERM)
    )
    assert cli("matvec", "x.csv", "x.csv", "--trace", "trace.json")[0] == 143
    assert Path("trace.json").read_text().endswith("]\n")
    assert not list(Path().glob(".*"))
