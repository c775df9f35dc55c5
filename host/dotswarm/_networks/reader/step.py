"""One operator of a file, with checked access to its tensors and options."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dotswarm._numeric.arrays import Array, Floats

from ..graph import Layer, Reshape, Tensor
from .records import ModelError, ModelRecord, OperatorRecord, damaged

Shape = tuple[int, ...]

MAX_TENSOR_VALUES = 16_000_000
CONVERT = 'Convert it with full integer quantization, as "Networks" in the manual shows.'
FIX_SHAPE = "Give the model's input a fixed shape and a batch size of 1, and convert it again."


class Tensors:
    """The tensors that the layers so far have written, by their index in the file.

    Attributes:
        shapes: Their shapes as the file's operators see them, which is with the batch.
    """

    def __init__(self, model: ModelRecord) -> None:
        self.model = model
        self.known: dict[int, Tensor] = {}
        self.shapes: dict[int, Shape] = {}
        self.spare_indices: Iterator[int] = itertools.count(len(model.tensors))

    def define(self, index: int, shape: Shape, owner: str) -> Tensor:
        """Return the file's tensor `index`, which has turned out to have this shape.

        A uint8 tensor is described as the int8 one that is 128 lower. `owner` is for messages.
        """
        record = self.model.tensors[index]
        if index in self.known or len(record.data):
            raise damaged(f"{owner} overwrites another tensor")
        if min(shape, default=1) < 1 or not _fits(shape, record.signature):
            raise damaged(f"{owner} has the shape {shape}, and is declared as {record.signature}")
        if (count := math.prod(shape)) > MAX_TENSOR_VALUES:
            raise ModelError(
                f"is too large: {owner} has the shape {shape}, or {count:,} values, and the most "
                f"are {MAX_TENSOR_VALUES:,}. Use a smaller input, or fewer channels."
            )
        if len(record.scales) != 1 or len(record.zero_points) != 1:
            raise ModelError(f"does not give {owner} one scale and one zero point. {CONVERT}")
        scale = float(record.scales[0])
        zero_point = int(record.zero_points[0]) - (128 if record.dtype == "uint8" else 0)
        if not (0 < scale < math.inf and -128 <= zero_point <= 127):
            raise damaged(f"{owner} has the scale {scale:g} and the zero point {zero_point}")
        has_batch = len(shape) > 1 and shape[0] == 1
        self.known[index] = Tensor(index, shape[1:] if has_batch else shape, scale, zero_point)
        self.shapes[index] = shape
        return self.known[index]


def _fits(shape: Shape, signature: Shape) -> bool:
    return len(shape) == len(signature) and all(
        declared in (side, -1) for side, declared in zip(shape, signature, strict=True)
    )


class Step:
    """An operator that is being turned into layers. Its operands are named by their position."""

    def __init__(self, operator: OperatorRecord, tensors: Tensors) -> None:
        self.operator, self._tensors = operator, tensors
        self.number = operator.number
        self._records = tensors.model.tensors

    def refuse(self, problem: str, remedy: str) -> ModelError:
        """Return the error for a valid operator that cannot run. It is the subject of `problem`."""
        return ModelError(f"cannot run: {self.operator} {problem}. {remedy}")

    def damaged(self, problem: str) -> ModelError:
        """Return the error for an operator that makes no sense. It is the subject of `problem`."""
        return damaged(f"{self.operator} {problem}")

    def option(self, name: str) -> Any:
        """Return an option by its name in the schema, or 0 if the operator has no options."""
        return self.operator.options.get(name, 0)

    def has(self, position: int) -> bool:
        """Say whether an optional operand is there."""
        return position < len(self.operator.inputs) and self.operator.inputs[position] != -1

    def is_constant(self, position: int) -> bool:
        """Say whether an operand is there, and its values are in the file."""
        return self.has(position) and len(self._records[self._index(position)].data) > 0

    def input(self, position: int = 0) -> Tensor:
        """Return an operand that is the model's input, or an earlier layer's output."""
        if self.is_constant(position):
            raise self.refuse(
                "has a constant where it needs another layer's output",
                "Give the model's input a batch size of 1, so that the converter can fold the "
                "constant into a bias. Shift the inputs before they reach the model.",
            )
        if self._index(position) not in self._tensors.known:
            raise self.damaged("reads a tensor that no layer before it writes")
        return self._tensors.known[self._index(position)]

    def shape(self, position: int = 0) -> Shape:
        """Return the shape of `input(position)`, with its batch."""
        return self._tensors.shapes[self.input(position).index]

    def image(self) -> Tensor:
        """Return the first operand, which must be one image."""
        if len(self.shape()) != 4 or self.shape()[0] != 1:
            raise self.refuse(f"takes the shape {self.shape()}, which is not one image", FIX_SHAPE)
        return self.input()

    def constant(self, position: int, dtypes: Sequence[str] = ("int32", "int64")) -> Array:
        """Return the values of an operand that is stored in the file, in one of these types."""
        record = self._records[self._index(position)]
        if not len(record.data):
            raise self.refuse(f"has no stored values for its operand {position}", FIX_SHAPE)
        if record.is_sparse:
            raise self.refuse("has sparse weights", "Convert it without EXPERIMENTAL_SPARSITY.")
        if record.dtype not in dtypes:
            raise self.refuse(f"has {record.dtype} constants in place of {dtypes[0]}", CONVERT)
        dtype = np.dtype(record.dtype).newbyteorder("<")
        needed = math.prod(record.shape) * dtype.itemsize
        if min(record.shape, default=1) < 1 or needed != len(record.data):
            raise self.damaged(f"has {len(record.data):,} bytes for the shape {record.shape}")
        return record.data.view(dtype).reshape(record.shape)

    def weights(self, axes: int, channel_axis: int) -> tuple[Array, Floats]:
        """Return the second operand's int8 values, and a scale for each of its channels."""
        values, record = self.constant(1, ["int8"]), self._records[self._index(1)]
        if values.ndim != axes:
            raise self.damaged(f"has weights of the shape {values.shape}")
        channels, scales = values.shape[channel_axis], record.scales
        if len(scales) != 1 and (len(scales), record.axis) != (channels, channel_axis):
            raise self.refuse(f"has {len(scales):,} scales for {channels:,} channels", CONVERT)
        if not (np.isfinite(scales).all() and (scales >= 0).all()):
            raise self.damaged("has weights whose scale is negative, or not a number")
        if record.zero_points.any():
            raise self.refuse("has weights whose zero point is not 0", CONVERT)
        return values, np.broadcast_to(scales.astype(np.float64), channels)

    @property
    def declared_shape(self) -> Shape:
        """The output's shape as the file has it, with -1 for each side that is left open."""
        return self._records[self.operator.outputs[0]].signature

    def output(self, shape: Sequence[int]) -> Tensor:
        """Return the operator's output, given the shape, with its batch, that it must have."""
        owner = f"the output of {self.operator}"
        return self._tensors.define(self.operator.outputs[0], tuple(shape), owner)

    def spare(self, like: Tensor, shape: Shape) -> Tensor:
        """Return a tensor that the file does not have, for an operator of several layers."""
        return Tensor(next(self._tensors.spare_indices), shape, like.scale, like.zero_point)

    def reshape(self, source: Tensor, target: Tensor) -> Layer:
        """Return the layer that views one tensor as another."""
        return Reshape(self.number, (source,), target)

    def _index(self, position: int) -> int:
        if not self.has(position):
            raise self.damaged("has too few operands")
        return self.operator.inputs[position]
