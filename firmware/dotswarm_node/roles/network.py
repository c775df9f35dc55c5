"""The network role: runs an int8 network's program, which it streams from flash for each input.

The kernel checks no bound, so each operation is checked here as it is read. It is kept outside the
arena, where neither the kernel nor the host can change it afterwards.
"""

from array import array

from dotswarm_protocol import frames, messages, networks

from ..kernels.families import family
from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..interfaces import Handler, NetworkKernels
    from ..node import Node

# Work is counted in the instructions of machine code, of which a C3 runs about 80 in a µs.
_STEP_US, _WORK_A_US = 20_000, 80
_OPERATION_WORK, _BYTE_WORK = 20_000, 36  # To read and check an operation, and to read flash.
_LEAST_READ_BYTES = 256
_TABLE_BYTES = 0, 0, 16, 2064, 256, 1024  # The constants of each kind from MAXIMUM on.
_FEEDING = -1


class Network:
    """Serves FEED, FEED_FROM and EVALUATE. Any pooling role must be listed before it."""

    name = "network"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._kernels: NetworkKernels = family(node.kernels, "network")
        self._operation = array("I", range(networks.OPERATION_WORDS))
        self._pooling: Any = None
        for role in node.roles:
            if role.name == "pooling":
                self._pooling = role
        self._ticket = self._rank = self._frame_bytes = self._left = 0
        self._output_at = self._output_bytes = 0
        self.handlers: dict[int, Handler] = {
            networks.FEED: self._feed,
            networks.FEED_FROM: self._feed_from,
            networks.EVALUATE: self._evaluate,
        }
        self.reset()

    def reset(self) -> None:
        """Abandon the job."""
        self._job = -1
        self._status = _FEEDING  # Then WORKING, and then that of the job's REPLY.
        self._shard: Any = None
        self._work: Iterator[None] | None = None

    def step(self) -> int:
        """Work for about 20 ms, or until another role is due. At the job's end, write the REPLY."""
        if self._work is None:
            return 0
        node = self._node
        self._left = min(node.wake_in or _STEP_US, _STEP_US) * _WORK_A_US
        try:
            if not self._shard.ready:
                raise RefusalError(messages.NO_SHARD, 0)
            next(self._work)
            node.wake_in = 1
            return 0
        except StopIteration:
            self._status = messages.OK
        except RefusalError as refusal:
            self._status = refusal.args[0]
        except OSError:
            self._status = messages.DAMAGED
        self._work = None
        fields = self._ticket, networks.EVALUATE, self._status, 0
        return node.write(messages.REPLY, fields, b"" if self._status else self._answer())

    def _feed(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, job, shard, offset = fields
        return self._take(job, shard, offset, tail)

    def _feed_from(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, job, shard, offset, source, count = fields
        memory = self._node.memory
        stored = memory.ready_shard(source)
        if count > stored.size:
            raise RefusalError(messages.MALFORMED, 0)
        return self._take(job, shard, offset, memory.arena[stored.at : stored.at + count])

    def _take(self, job: int, shard: int, offset: int, data: memoryview) -> bool:
        """Write part of a job's input, unless that job has begun to run."""
        stored = self._node.memory.ready_shard(shard)
        if not hasattr(stored, "file") or offset + len(data) > stored.size:
            raise RefusalError(messages.MALFORMED, 0)
        if frames.is_newer(job, self._job):
            self.reset()
            self._job, self._shard = job, stored
        if job != self._job:
            raise RefusalError(messages.NO_VALUES, 0)
        if self._status == _FEEDING:
            at = stored.at + offset
            self._node.memory.arena[at : at + len(data)][:] = data
        return True

    def _evaluate(self, fields: "tuple[int, ...]", tail: memoryview) -> "bool | bytes | memoryview":
        ticket, job, rank, frame_bytes = fields
        if job != self._job or not self._shard.ready:
            raise RefusalError(messages.NO_VALUES, 0)
        if self._status == _FEEDING:
            if rank != networks.NO_RANK and self._pooling is None:
                raise RefusalError(messages.UNSUPPORTED, 0)
            self._ticket, self._rank, self._frame_bytes = ticket, rank, frame_bytes
            self._status, self._work = messages.WORKING, self._run()
            return False
        if self._status:
            raise RefusalError(self._status, 0)
        return self._answer()

    def _output(self) -> memoryview:
        at = self._shard.at + self._output_at
        return self._node.memory.arena[at : at + self._output_bytes]

    def _answer(self) -> "bytes | memoryview":
        """Return the tail of a finished job's REPLY."""
        if self._rank != networks.NO_RANK:
            return b""
        frame_bytes = max(frames.MIN_FRAME_BYTES, min(self._frame_bytes, len(self._node.outbox)))
        return self._output()[: messages.tail_room(messages.REPLY, frame_bytes)]

    def _run(self) -> "Iterator[None]":
        """Run the program, and yield whenever a step's work is used up."""
        shard, operation, arena = self._shard, self._operation, self._node.memory.arena
        file, run, slowdown = shard.file, self._kernels.run, self._kernels.slowdown
        file.seek(0)
        header = memoryview(operation)[: networks.HEADER_WORDS]
        _read(file, header, 4 * networks.HEADER_WORDS)
        version, operations, self._output_at, self._output_bytes = header
        if version != networks.VERSION:
            raise RefusalError(messages.UNSUPPORTED, 0)
        if self._output_at + self._output_bytes > shard.size:
            raise RefusalError(messages.MALFORMED, 0)
        for _ in range(operations):
            _read(file, operation, 4 * networks.OPERATION_WORDS)
            pixels, cost, at = check(operation, shard.size), operation[1] * slowdown, operation[2]
            end, first = at + operation[3], 0
            self._left -= _OPERATION_WORK
            while first < pixels:
                if self._left <= 0:
                    yield
                if at < end:
                    count = min(end - at, max(self._left // _BYTE_WORK, _LEAST_READ_BYTES))
                    _read(file, arena[shard.at + at : shard.at + at + count], count)
                    at, self._left = at + count, self._left - count * _BYTE_WORK
                    continue
                count = self._left // cost + 1
                if count > 1:  # The kernel is fastest on whole tiles.
                    count = count + networks.TILE - 1 & -networks.TILE
                count = min(count, pixels - first)
                run(arena, operation, shard.at, first, count)
                first, self._left = first + count, self._left - count * cost
        if self._rank != networks.NO_RANK:
            pooling, size = self._pooling, self._output_bytes
            pooling.open(self._job, self._rank, size, 1, self._frame_bytes)
            if pooling.data == self._job:
                pooling.keys[:size][:] = self._output()


def _read(file: "Any", buffer: "Any", size: int) -> None:
    if file.readinto(buffer) != size:
        raise RefusalError(messages.MALFORMED, 0)


def check(operation: "array[int]", size: int) -> int:
    """Return an operation's pixels, or refuse it if it could reach past a workspace of `size`."""
    # Slices would allocate. The words left out cannot lead the kernel astray.
    (
        kind, cost, load_at, load_bytes, source, second, target, constants, scratch,
        in_rows, in_columns, depth, out_rows, out_columns, out_channels,
        first_channel, channels, repeats, _, size_y, size_x, _, _, _, _, _, _, _, _, _, _,
    ) = operation  # fmt: skip
    pixels, taps = out_rows * out_columns, size_y * size_x
    inputs, outputs = in_rows * in_columns * depth, pixels * out_channels
    is_valid, working = kind <= networks.SOFTMAX, 0
    if kind <= networks.DEPTHWISE:
        padded, length = channels + 3 & ~3, taps * depth + 3 & ~3
        is_valid = channels > 0 and first_channel + channels <= out_channels
        working = networks.TILE * length
        if kind == networks.DEPTHWISE:
            length, working = taps, 4 * networks.TILE * taps + padded
            is_valid = is_valid and depth == out_channels
        table = padded * (networks.SCALE_BYTES + length)
    elif kind == networks.QUANTIZE:
        is_valid, table = depth == 4, 1024 + 2 * outputs
    elif is_valid:
        table = _TABLE_BYTES[kind - networks.MAXIMUM]
        is_valid = kind <= networks.MEAN or inputs == outputs
    if not (
        is_valid
        and cost
        and inputs
        and outputs
        and taps
        and repeats
        and not (source | constants | scratch) & 3
        and max(source, second) + inputs + networks.SPARE_BYTES <= size
        and max(load_at + load_bytes, target + outputs, constants + table) <= size
        and scratch + working <= size
        # DEPTHWISE keeps addresses in the scratch.
        and (not working or scratch + working <= target or target + outputs <= scratch)
    ):
        raise RefusalError(messages.MALFORMED, 0)
    return pixels
