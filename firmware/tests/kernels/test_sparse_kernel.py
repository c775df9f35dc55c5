"""Every version of the sparse kernel against SciPy, and with indexes that are out of range."""

import numpy as np
import pytest
import scipy.sparse

from dotswarm._simulation.emulator.kernels import NumpyKernels
from dotswarm_node.kernels import portable_sparse
from dotswarm_protocol import sparse
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython


def make_cases():
    rng = np.random.default_rng(0)
    for width, half, limit in ((1, 128, 32767), (2, 32768, 1000)):
        for density in (0, 0.1, 1):
            X = scipy.sparse.random_array((7, 31), density=density, rng=rng, format="csr")
            X.data = rng.choice([-half, half - 1, -1, 5], X.nnz)
            w = rng.choice([-limit, limit, 1], 31)
            # The last column, and the last entry, lie beyond what the kernel is told.
            columns_at, values_at, vector_at, end = sparse.offsets(7, X.nnz, 31, width)
            arena = bytearray(end)
            for at, values, kind in (
                (sparse.HEADER_BYTES, X.indptr, "<u4"),
                (columns_at, X.indices, "<u2"),
                (values_at, X.data + half, f"<u{width}"),
                (vector_at, w + 32768, "<u2"),
            ):
                np.frombuffer(arena, kind, len(values), at)[:] = values
            offsets = sparse.HEADER_BYTES + 4, columns_at, values_at, vector_at, 3
            X.data[-1:], w[-1] = 0, 0
            call = "multiply", arena, bytearray(27), *offsets, 6, max(0, X.nnz - 1), 30, width
            yield call, [arena.hex(), "000000" + (X @ w)[1:].astype("<i4").tobytes().hex()]


CALLS, EXPECTED = map(list, zip(*make_cases()))


@pytest.mark.parametrize("kernels", [portable_sparse, NumpyKernels().sparse])
def test_under_cpython(kernels):
    assert under_cpython(kernels, CALLS) == EXPECTED


@pytest.mark.parametrize("module", ["portable_sparse", "viper_sparse"])
def test_under_micropython(micropython, tmp_path, module):
    assert under_micropython(micropython, tmp_path, module, CALLS) == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip(arch):
    assert on_chip(arch, "viper_sparse", CALLS) == EXPECTED
