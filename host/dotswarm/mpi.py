"""MPI messages of floats, compressed within an error bound. It needs the `mpi` extra."""

import re
from itertools import accumulate
from typing import Any

import numpy as np

from ._common.errors import InputError
from ._compression import compress, decompress
from ._numeric.arrays import Array

__all__ = ["CompressedComm"]

# The other methods that pass buffers from one rank to another. They could meet compressed bytes.
_POINT_TO_POINT = re.compile(r"(?=[A-Z])(?i:.*(send|recv|probe))")


class CompressedComm:
    """An mpi4py communicator whose `Send`, `Recv`, `Bcast` and `Allgather` compress floats.

    Every float32 or float64 value arrives within the bound, and NaN and infinities as they were.
    Buffers of other types pass unchanged. Both ends must use a `CompressedComm`.

    Other attributes, such as `rank`, `Barrier` and `Allreduce`, are those of the wrapped
    communicator. Its other ways to send a buffer to one rank, such as `Isend`, are refused, since
    they would take compressed bytes for floats.

    Attributes:
        comm: The wrapped communicator.
        raw_bytes: The bytes of the floats that this rank has sent or broadcast so far.
        compressed_bytes: The bytes to which they were compressed.
    """

    def __init__(
        self, comm: Any, error: float, *, relative: bool = False, codec: str = "auto"
    ) -> None:
        """Wrap an mpi4py intracommunicator. The other arguments are as for `dotswarm.compress`."""
        if not getattr(comm, "is_intra", False):
            raise InputError(f"Give an mpi4py communicator such as MPI.COMM_WORLD; got {comm!r}.")
        compress([], error, codec=codec)  # A bad option must fail now: later, other ranks wait.
        from mpi4py import MPI  # Importing it starts MPI, which the caller has done by now.

        self.comm = comm
        self.raw_bytes = self.compressed_bytes = 0
        self._mpi: Any = MPI
        self._error, self._relative, self._codec = error, relative, codec

    def __getattr__(self, name: str) -> Any:
        if _POINT_TO_POINT.match(name):
            raise AttributeError(
                f"A CompressedComm has no {name}. Use Send and Recv, or for plain messages at both "
                f"ends, its comm.{name}."
            )
        return getattr(object.__getattribute__(self, "comm"), name)

    def Send(self, buf: Any, dest: int, tag: int = 0) -> None:  # noqa: N802
        """Send an array to one rank.

        Args:
            buf: A contiguous array, or a list of one with its count or MPI datatype, or both.
            dest: The rank that receives it.
            tag: The message's tag.
        """
        floats = self._floats(buf)
        self.comm.Send(buf if floats is None else self._compress(floats), dest, tag)

    def Recv(  # noqa: N802
        self, buf: Any, source: int | None = None, tag: int | None = None, status: Any = None
    ) -> None:
        """Receive a message into the start of an array.

        Args:
            buf: As for `Send`, with the same type of floats and room for them all.
            source: The sender's rank; by default, any.
            tag: The message's tag; by default, any.
            status: An `MPI.Status` to fill in. Its count is that of the floats.

        Raises:
            InputError: The message does not fit `buf`, or is not from a `CompressedComm`.
        """
        source = self._mpi.ANY_SOURCE if source is None else source
        tag = self._mpi.ANY_TAG if tag is None else tag
        floats = self._floats(buf, is_written=True)
        if floats is None or source == self._mpi.PROC_NULL:
            self.comm.Recv(buf, source, tag, status)
            return
        status = self._mpi.Status() if status is None else status
        message = self.comm.Mprobe(source, tag, status)  # No other thread can take it now.
        message.Recv(blob := bytearray(status.Get_count()), status)
        status.Set_elements(self._mpi.BYTE, floats.itemsize * _restore(blob, floats))

    def Bcast(self, buf: Any, root: int = 0) -> None:  # noqa: N802
        """Copy the root's array to every other rank. The root keeps its exact values.

        Args:
            buf: As for `Send`, with the same type and size on every rank.
            root: The rank that has the values.
        """
        is_root = self.comm.rank == root
        if (floats := self._floats(buf, is_written=not is_root)) is None:
            self.comm.Bcast(buf, root)
            return
        blob = self._compress(floats) if is_root else b""
        self.comm.Bcast(size := np.array([len(blob)]), root)
        if is_root:
            self.comm.Bcast(blob, root)
        else:
            self.comm.Bcast(received := bytearray(size[0]), root)
            _restore(received, floats, fills=True)

    def Allgather(self, sendbuf: Any, recvbuf: Any) -> None:  # noqa: N802
        """Give every rank all ranks' arrays, in the order of the ranks.

        A rank's own part is rounded like the others, so that all ranks hold the same values.

        Args:
            sendbuf: As for `Send`, or `MPI.IN_PLACE` if this rank's part is in `recvbuf`.
            recvbuf: An array of the same type, as many times as large as there are ranks.
        """
        ranks = self.comm.size
        if (floats := self._floats(recvbuf, is_written=True, parts=ranks)) is None:
            self.comm.Allgather(sendbuf, recvbuf)
            return
        parts = floats.reshape(ranks, -1)
        is_in_place = sendbuf is self._mpi.IN_PLACE or sendbuf is None
        own = parts[self.comm.rank] if is_in_place else self._floats(sendbuf)
        if own is None:
            raise InputError(f"sendbuf must hold {floats.dtype} values, as recvbuf does.")
        blob, sizes = self._compress(own), np.zeros(ranks, np.int64)
        self.comm.Allgather(np.array([len(blob)], np.int64), sizes)
        blobs = memoryview(bytearray(int(sizes.sum())))
        self.comm.Allgatherv(blob, [blobs, sizes.tolist()])
        for part, size, end in zip(parts, sizes, accumulate(sizes), strict=True):
            _restore(blobs[end - size : end], part, fills=True)

    def _compress(self, floats: Array) -> bytes:
        blob = compress(floats, self._error, relative=self._relative, codec=self._codec)
        self.raw_bytes += floats.nbytes
        self.compressed_bytes += len(blob)
        return blob

    def _floats(self, buf: Any, is_written: bool = False, parts: int = 1) -> Array | None:
        """Return a view of a buffer's floats in the order of memory, or None if it has other data.

        A count in `buf` is that of each of `parts` parts.
        """
        data, *details = buf if isinstance(buf, list | tuple) else [buf]
        try:
            array = np.asarray(memoryview(data))
        except (TypeError, ValueError):
            return None
        datatype = {"f": self._mpi.FLOAT, "d": self._mpi.DOUBLE}.get(array.dtype.char)
        if datatype is None or not array.dtype.isnative:
            return None
        if not array.flags.forc or (is_written and not array.flags.writeable):
            raise InputError("The array must be contiguous, and writable to receive. Copy it.")
        array = array if array.flags.c_contiguous else array.T
        for detail in details:
            if isinstance(detail, int | np.integer) and 0 <= detail * parts <= array.size:
                array = array.reshape(-1)[: detail * parts]
            elif detail not in (None, datatype, array.dtype.char):
                raise InputError(
                    f"A buffer of {array.size:,} {array.dtype} values takes a count up to that, "
                    f"and its own datatype; got {detail!r}. Slice the array instead."
                )
        if array.size % parts:
            raise InputError(
                f"recvbuf has {array.size:,} values, which {parts} ranks cannot share."
            )
        return array


def _restore(blob: bytearray | memoryview, floats: Array, fills: bool = False) -> int:
    """Decompress a message into the start of `floats`, or all of it; return the count of values."""
    try:
        values = decompress(bytes(blob))
    except InputError:
        raise InputError(
            "The message is not of compressed floats. Send it with a CompressedComm too."
        ) from None
    has_room = values.size == floats.size if fills else values.size <= floats.size
    if values.dtype != floats.dtype or not has_room:
        raise InputError(
            f"The message has {values.size:,} {values.dtype} values, and the buffer is for "
            f"{floats.size:,} of {floats.dtype}. Give both ends the same."
        )
    floats.reshape(-1)[: values.size] = values.reshape(-1)
    return values.size
