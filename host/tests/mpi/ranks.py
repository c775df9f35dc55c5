"""What each of four ranks runs. Every rank knows every rank's data, from a seed."""

import sys

import numpy as np
import pytest
from mpi4py import MPI

import dotswarm

WORLD, ERROR = MPI.COMM_WORLD, 1e-3
RANK, RANKS = WORLD.rank, WORLD.size


def data_of(rank, dtype=np.float64):
    values = np.random.default_rng(rank).normal(size=(40, 10)).cumsum(axis=0)
    values[rank, :6] = np.nan, np.inf, -np.inf, 1e30, -1e-40, 0
    return values.astype(dtype)


def assert_within_bound(found, wanted, error=ERROR):
    np.testing.assert_allclose(found.astype(float), wanted.astype(float), rtol=0, atol=error)


def every_call_keeps_the_bound(codec, dtype):
    comm, own = dotswarm.mpi.CompressedComm(WORLD, ERROR, codec=codec), data_of(RANK, dtype)
    found, partner = np.zeros_like(own), RANK ^ 1
    for sender in (0, 1):
        if sender == RANK % 2:
            comm.Send(own, partner)
        else:
            comm.Recv(found, partner)
    assert_within_bound(found, data_of(partner, dtype))

    comm.Bcast(found := own.copy(), root=2)
    assert_within_bound(found, data_of(2, dtype), 0 if RANK == 2 else ERROR)

    comm.Allgather(own, gathered := np.zeros((RANKS, *own.shape), dtype))
    assert_within_bound(gathered, np.array([data_of(rank, dtype) for rank in range(RANKS)]))
    assert len(set(WORLD.allgather(gathered.tobytes()))) == 1
    assert (comm.compressed_bytes < 0.7 * comm.raw_bytes) == (codec != "raw")


def buffers_work_as_in_mpi4py():
    def exchange(comm):
        status, own = MPI.Status(), np.nan_to_num(data_of(RANK)).clip(-99, 99)
        short, columns = np.zeros(500), np.zeros((40, 10), order="F")
        whole, empty = np.full(3, RANK), np.zeros(0)
        if RANK == 0:
            comm.Send([own, 25, MPI.DOUBLE], dest=1, tag=7)
            comm.Send(np.asfortranarray(own), 1)
            comm.Send(whole, 1)
            comm.Send(empty, 1)
        elif RANK == 1:
            comm.Recv([short, MPI.DOUBLE], status=status)
            assert (status.source, status.tag, status.Get_count(MPI.DOUBLE)) == (0, 7, 25)
            for buffer in (columns, whole, empty):
                comm.Recv(buffer, 0)
        comm.Recv(short, MPI.PROC_NULL)
        shared = np.zeros((RANKS, 10))
        shared[comm.Get_rank()] = own[-1]
        comm.Allgather(MPI.IN_PLACE, [shared, 10, MPI.DOUBLE])
        comm.Allgather(whole, wholes := np.zeros((RANKS, 3), int))
        return short, columns, shared, wholes

    ours = exchange(dotswarm.mpi.CompressedComm(WORLD, ERROR))
    for found, wanted in zip(ours, exchange(WORLD), strict=True):
        assert_within_bound(found, wanted)


def mistakes_are_named():
    comm = dotswarm.mpi.CompressedComm(WORLD, ERROR)
    cases = [
        (comm, np.zeros(3), "has 4 float64 values"),
        (comm, np.zeros(4, np.float32), "of float32"),
        (WORLD, np.zeros(4), "with a CompressedComm too"),
    ]
    for sender, buffer, cause in cases:
        if RANK == 0:
            sender.Send(np.ones(4), 1)
        elif RANK == 1:
            with pytest.raises(dotswarm.InputError, match=cause):
                comm.Recv(buffer, 0)
    with pytest.raises(AttributeError, match=r"comm\.Irecv"):
        comm.Irecv(np.zeros(4))
    with pytest.raises(dotswarm.InputError, match="contiguous"):
        comm.Send(np.zeros(8)[::2], 0)
    with pytest.raises(dotswarm.InputError, match="no codec"):
        dotswarm.mpi.CompressedComm(WORLD, ERROR, codec="zip")


for codec in ("auto", "rice", "bitzip", "raw"):
    for dtype in (np.float32, np.float64):
        every_call_keeps_the_bound(codec, dtype)
buffers_work_as_in_mpi4py()
mistakes_are_named()
sys.stdout.write(f"rank {RANK} passed\n")
