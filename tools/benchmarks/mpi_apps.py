"""The compression paper's four applications, as each MPI rank runs them.

`benchmarks.mpi` starts it. With --check, it compares their answers with NumPy's.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI

from dotswarm._numeric.arrays import Array
from dotswarm.mpi import CompressedComm

WORLD = MPI.COMM_WORLD
BOUNDS = 1e-6, 1e-4, 1e-2
_PANEL, _CLUSTERS, _FEATURES, _ROUNDS, _REPEATS = 32, 8, 8, 10, 5


class Plain:
    """Plain mpi4py that counts its bytes. With float32 it is the simplest rival to compression."""

    def __init__(self, dtype: type) -> None:
        self.compressed_bytes = 0
        self._dtype = dtype

    def Send(self, buf: Array, dest: int) -> None:  # noqa: N802
        """Send an array as the wire's type."""
        WORLD.Send(self._outgoing(buf), dest)

    def Recv(self, buf: Array, source: int) -> None:  # noqa: N802
        """Receive an array."""
        self._receive(buf, lambda wire: WORLD.Recv(wire, source))

    def Bcast(self, buf: Array, root: int) -> None:  # noqa: N802
        """Broadcast an array."""
        if WORLD.rank == root:
            WORLD.Bcast(self._outgoing(buf), root)
        else:
            self._receive(buf, lambda wire: WORLD.Bcast(wire, root))

    def Allgather(self, sendbuf: Array, recvbuf: Array) -> None:  # noqa: N802
        """Gather an array from each rank."""
        self._receive(recvbuf, lambda wire: WORLD.Allgather(self._outgoing(sendbuf), wire))

    def _outgoing(self, buf: Array) -> Array:
        wire: Array = buf.astype(self._dtype, copy=False)
        self.compressed_bytes += wire.nbytes
        return wire

    def _receive(self, buf: Array, call: Callable[[Array], None]) -> None:
        call(wire := buf if buf.dtype == self._dtype else np.empty(buf.shape, self._dtype))
        if wire is not buf:
            buf[...] = wire


def ping_pong(comm: Any, X: Array) -> Array:
    """Send a matrix from rank 0 to rank 1, and back."""
    found = np.empty_like(X)
    if WORLD.rank == 0:
        comm.Send(X, 1)
        comm.Recv(found, 1)
    elif WORLD.rank == 1:
        comm.Recv(found, 0)
        comm.Send(found, 0)
    return found


def product(comm: Any, X: Array) -> Array:
    """Square rank 0's matrix: broadcast it, multiply a block of rows on each rank, and gather."""
    shared, found = X.copy() if WORLD.rank == 0 else np.empty_like(X), np.empty_like(X)
    comm.Bcast(shared, 0)
    comm.Allgather(np.vsplit(shared, WORLD.size)[WORLD.rank] @ shared, found)
    return found


def lu(comm: Any, X: Array) -> Array:
    """Return U of X plus a dominant diagonal. Ranks factor and broadcast panels of rows in turn."""
    work, panels = X + len(X) * np.eye(len(X)), range(0, len(X), _PANEL)
    for number, first in enumerate(panels):
        end, owner = first + _PANEL, number % WORLD.size
        panel = work[first:end, first:].copy()
        if WORLD.rank == owner:
            for k in range(_PANEL):
                panel[k + 1 :] -= np.outer(panel[k + 1 :, k] / panel[k, k], panel[k])
        comm.Bcast(panel, owner)
        work[first:end, first:] = panel = np.triu(panel)
        reduced = np.linalg.solve(panel[:, :_PANEL], panel[:, _PANEL:])
        for at in panels[WORLD.rank :: WORLD.size]:
            if at > first:
                work[at : at + _PANEL, end:] -= work[at : at + _PANEL, first:end] @ reduced
    return np.triu(work)


def kmeans(comm: Any, X: Array) -> Array:
    """Cluster rank 0's samples: send each rank its share, and gather their sums in each round."""
    samples = X.reshape(-1, _FEATURES)
    shares, centres = np.vsplit(samples, WORLD.size), samples[:_CLUSTERS].copy()
    own = np.empty_like(shares[0]) if WORLD.rank else shares[0]
    if WORLD.rank:
        comm.Recv(own, 0)
    else:
        for rank in range(1, WORLD.size):
            comm.Send(shares[rank], rank)
    comm.Bcast(centres, 0)
    for _ in range(_ROUNDS):
        sums = np.empty((WORLD.size, _CLUSTERS, _FEATURES + 1))
        comm.Allgather(_cluster_sums(own, centres), sums)
        centres = _means(sums.sum(axis=0))
    return centres


def _cluster_sums(samples: Array, centres: Array) -> Array:
    """Return each cluster's sum of samples, with their count as the last column."""
    labels = (np.square(centres).sum(axis=1) - 2 * samples @ centres.T).argmin(axis=1)
    return np.asarray(np.eye(_CLUSTERS)[labels].T @ np.c_[samples, np.ones(len(samples))])


def _means(sums: Array) -> Array:
    return np.asarray(sums[:, :-1] / sums[:, -1:].clip(min=1))


def _serial_kmeans(X: Array) -> Array:
    samples = X.reshape(-1, _FEATURES)
    centres = samples[:_CLUSTERS]
    for _ in range(_ROUNDS):
        centres = _means(_cluster_sums(samples, centres))
    return centres


def _serial_lu(X: Array) -> Array:
    from scipy.linalg import lu  # Only rank 0 pays for SciPy's import.

    return np.asarray(lu(X + len(X) * np.eye(len(X)))[2])


# Each application, and its answer on one processor.
APPS: dict[str, tuple[Callable[[Any, Array], Array], Callable[[Array], Array]]] = {
    "ping-pong": (ping_pong, np.copy),
    "matrix product": (product, lambda X: X @ X),
    "LU": (lu, _serial_lu),
    "k-means": (kmeans, _serial_kmeans),
}


def measure(name: str, make_comm: Callable[[], Any], X: Array, repeats: int) -> list[float]:
    """Return, on rank 0, all ranks' bytes, the least time, and the answer's relative error."""
    app, serial = APPS[name]
    times = []
    for _ in range(repeats):
        comm = make_comm()
        WORLD.Barrier()
        began = MPI.Wtime()
        found = app(comm, X)
        times.append(WORLD.allreduce(MPI.Wtime() - began, MPI.MAX))
    sent, error = WORLD.allreduce(comm.compressed_bytes), 0.0
    if WORLD.rank == 0:
        error = float(np.linalg.norm(found - (truth := serial(X))) / np.linalg.norm(truth))
    return [sent, min(times), error]


def compare(side: int) -> None:
    """Print each application's bytes and time, beside those of plain mpi4py and of float32."""
    X = np.random.default_rng(0).random((side, side))
    _say(f"{WORLD.size} ranks, {side}x{side} uniform doubles; the least of {_REPEATS} times")
    _say("application     messages        kB      ms    error  pays below, MB/s: plain  float32")
    for name in APPS:
        rivals = [measure(name, partial(Plain, one), X, _REPEATS) for one in (float, np.float32)]
        for label, (sent, seconds, error) in zip(("plain", "float32"), rivals, strict=True):
            _say(f"{name:<16}{label:<9}{sent / 1e3:9.0f}{seconds * 1e3:8.1f}{error:9.0e}")
        for bound in BOUNDS:
            make = partial(CompressedComm, WORLD, bound)
            sent, seconds, error = measure(name, make, X, _REPEATS)
            # A link pays for the bytes that are saved, if they take it longer than the extra time.
            limits = [(raw - sent) / max(seconds - plain, 1e-9) / 1e6 for raw, plain, _ in rivals]
            row = f"{name:<16}{bound:<9.0e}{sent / 1e3:9.0f}{seconds * 1e3:8.1f}{error:9.0e}"
            _say(f"{row}{limits[0]:25.0f}{limits[1]:9.0f}")


def check() -> None:
    """Run each application on a small matrix, and hold its error to a multiple of the bound."""
    X = np.random.default_rng(1).random((128, 128))
    for name in APPS:
        sent, _, error = measure(name, partial(CompressedComm, WORLD, 1e-7), X, 1)
        raw = measure(name, partial(Plain, float), X, 1)[0]
        if error > 1e-6 or sent > 0.6 * raw:
            raise AssertionError(f"{name}: an error of {error:.1g}, in {sent} of {raw} bytes")
        _say(f"{name} agrees with NumPy")


def _say(text: str) -> None:
    if WORLD.rank == 0:
        print(text, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--check":
        check()
    else:
        compare(int(sys.argv[1]))
