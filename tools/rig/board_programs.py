"""Networks of chosen sizes with seeded weights, and their programs as calls of the kernel."""

import math
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import dotswarm
from dotswarm._networks.boards.operations import Operation
from dotswarm._networks.boards.program import Program
from dotswarm._networks.graph import Int8
from dotswarm._simulation.emulator import network_kernels
from dotswarm_protocol import networks

from .tflite_files import ModelWriter

SCALE, ZERO_POINT = 0.05, -20  # Of every tensor between two layers, so any two networks match.
WORKSPACE_AT = 8  # In the arena of a `KernelCall`.


class Chain:
    """A model that is built up layer by layer. Each method adds a layer, and returns the chain."""

    def __init__(self, *shape: int, seed: int = 0) -> None:
        self._writer, self._rng = ModelWriter(), np.random.default_rng(seed)
        self._shape = shape
        self._first = self.last = self._writer.tensor((1, *shape), SCALE, ZERO_POINT)

    def convolution(self, channels: int, size: int, stride: int = 1) -> "Chain":
        operands = self._weights((channels, size, size, self._shape[2]), 0)
        return self._slide("CONV_2D", operands, channels, stride)

    def depthwise(self, size: int, stride: int = 1) -> "Chain":
        operands = self._weights((1, size, size, self._shape[2]), 3)
        return self._slide("DEPTHWISE_CONV_2D", operands, self._shape[2], stride, depthMultiplier=1)

    def dense(self, units: int) -> "Chain":
        operands = self._weights((units, math.prod(self._shape)), 0)
        return self._then("FULLY_CONNECTED", operands, (units,))

    def add(self, earlier: int) -> "Chain":
        """Add the tensor that was `last` earlier."""
        return self._then("ADD", [self.last, earlier], self._shape)

    def mean(self) -> "Chain":
        return self._then("MEAN", [self.last, self._writer.integers([1, 2])], self._shape[2:])

    def softmax(self) -> "Chain":
        output = self._writer.tensor((1, *self._shape), 1 / 256, -128)
        self.last = self._writer.operator("SOFTMAX", [self.last], output, beta=1.0)
        return self

    def to_bytes(self) -> bytes:
        return self._writer.finish(self._first, self.last)

    def load(self) -> dotswarm.Network:
        return dotswarm.load_network(self.to_bytes())

    def _weights(self, shape: Sequence[int], axis: int) -> list[int]:
        weights, channels = self._rng.integers(-127, 128, shape, np.int8), shape[axis]
        scales = self._rng.uniform(0.5, 1.5, channels) / 80 / math.sqrt(weights.size / channels)
        bias = self._rng.normal(0, 10 / scales).astype(np.int32)
        constant = self._writer.constant
        return [self.last, constant(weights, scales, axis=axis), constant(bias, scales * SCALE)]

    def _slide(
        self, name: str, operands: list[int], channels: int, stride: int, **options: int
    ) -> "Chain":
        shape = *(math.ceil(side / stride) for side in self._shape[:2]), channels
        return self._then(name, operands, shape, strideH=stride, strideW=stride, **options)

    def _then(
        self, name: str, operands: list[int], shape: tuple[int, ...], **options: Any
    ) -> "Chain":
        output = self._writer.tensor((1, *shape), SCALE, ZERO_POINT)
        self.last, self._shape = self._writer.operator(name, operands, output, **options), shape
        return self


def random_inputs(network: dotswarm.Network, count: int, seed: int = 0) -> Int8:
    """Return a batch of uniform noise."""
    return np.random.default_rng(seed).integers(-128, 128, (count, *network.input_shape), np.int8)


def operations(program: Program) -> Iterator[tuple[Operation, bytes]]:
    """Yield each operation in a program's file, with the bytes that it loads."""
    at = 4 * networks.HEADER_WORDS
    while at < len(program.data):
        words = np.frombuffer(program.data, "<i4", networks.OPERATION_WORDS, at)
        operation, start = Operation(*words.tolist()), at + words.nbytes
        at = start + operation.load_bytes
        yield operation, program.data[start:at]


class KernelCall(NamedTuple):
    """A call of the kernel, and the arena that the emulator's version leaves."""

    operation: Operation
    arguments: tuple[bytearray, "array[int]", int, int, int]
    expected: bytes

    def without_scratch(self, arena: bytes) -> bytes:
        """Return an arena without the bytes in which versions of the kernel may differ."""
        start = WORKSPACE_AT + self.operation.scratch
        return arena[:start] + arena[start + self.operation.scratch_bytes :]


def kernel_calls(program: Program, x: Int8, most_pixels: int = 2**30) -> Iterator[KernelCall]:
    """Yield the calls that run a program on one input, each with the arena as it then is."""
    arena = bytearray(np.random.default_rng(0).bytes(WORKSPACE_AT + program.ram))
    space = memoryview(arena)[WORKSPACE_AT:]
    space[program.input_at : program.input_at + x.size] = x.tobytes()
    for operation, constants in operations(program):
        space[operation.load_at : operation.load_at + len(constants)] = constants
        words = array("i", operation)
        for first in range(0, operation.pixels, most_pixels):
            numbers = WORKSPACE_AT, first, min(most_pixels, operation.pixels - first)
            before = arena.copy()
            network_kernels.run(memoryview(arena), words, *numbers)
            yield KernelCall(operation, (before, words, *numbers), bytes(arena))
