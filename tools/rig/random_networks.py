"""Seeded random int8 models, small enough for any board, that cover every operator and option.

Their scales are chosen so that the values neither saturate nor die away from layer to layer. A
quarter of the scales are powers of two, whose products fall on halves and so test the rounding.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .tflite_files import ModelWriter

_Choice = TypeVar("_Choice")
_SAME, _VALID = 0, 1
_MAX_VALUES = 1_500  # A tensor that is larger than this is not made wider or padded.


def random_model(seed: int, ends: str = "int8") -> bytes:
    """Return a .tflite file of a few operators. Any `len(STAGES)` seeds in a row have them all.

    `ends` is the type of its input and output: "int8", "uint8" or "float32".
    """
    model = _RandomModel(np.random.default_rng(seed))
    shape = (1, *model.rng.integers(1, 10, 2).tolist(), model.pick([1, 2, 3, 4, 5, 8, 16]))
    x = model.value(shape)
    first = x.index
    if ends != "int8":
        first = model.end(x, ends)
        model.writer.operator("QUANTIZE", [first], x.index)
    stages = list(STAGES.values())
    for _ in range(model.rng.integers(3)):
        x = model.pick(stages[:_SPATIAL])(model, x)
    x = stages[seed % len(stages)](model, x)
    for _ in range(model.rng.integers(3)):
        x = model.pick(stages[: _SPATIAL + 1])(model, x)
    last = x.index
    if ends != "int8":
        name = "DEQUANTIZE" if ends == "float32" else "QUANTIZE"
        last = model.writer.operator(name, [x.index], model.end(x, ends))
    return model.writer.finish(first, last)


@dataclass(frozen=True)
class _Value:
    """A tensor between two operators. Its shape starts with a batch of 1."""

    index: int
    shape: tuple[int, ...]
    scale: float
    zero_point: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class _RandomModel:
    """Draws operators and their options. Each stage takes a tensor, and returns the next."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.writer = rng, ModelWriter()

    def pick(self, choices: Sequence[_Choice]) -> _Choice:
        return choices[int(self.rng.integers(len(choices)))]

    def near(self, typical: float) -> float:
        """Return a scale within a factor of two of this one."""
        if self.rng.random() < 0.25:
            return 2.0 ** round(math.log2(typical))
        return float(np.float32(typical * 2 ** self.rng.uniform(-0.7, 0.7)))

    def value(
        self, shape: Sequence[int], scale: float | None = None, zero_point: int | None = None
    ) -> _Value:
        scale = scale or self.near(0.04)
        if zero_point is None:
            zero_point = self.pick([-128, 0, *self.rng.integers(-90, 90, 4).tolist()])
        return _Value(self.writer.tensor(shape, scale, zero_point), tuple(shape), scale, zero_point)

    def like(self, x: _Value, shape: Sequence[int]) -> _Value:
        return self.value(shape, x.scale, x.zero_point)

    def end(self, x: _Value, dtype: str) -> int:
        """Return a tensor of floats or of uint8, for the values of `x` outside the model."""
        if dtype == "float32":
            return self.writer.tensor(x.shape, dtype=dtype)
        scale = self.pick([x.scale, self.near(x.scale)])
        return self.writer.tensor(x.shape, scale, x.zero_point + 128, dtype)

    def apply(self, name: str, inputs: Sequence[int], y: _Value, **options: Any) -> _Value:
        self.writer.operator(name, inputs, y.index, **options)
        return y

    def activation(self) -> dict[str, int]:
        return {"fusedActivationFunction": self.pick([0, 0, 1, 1, 2, 3])}

    def image(self, x: _Value) -> _Value:
        """Return `x` with four axes, by the operator that a converter would use."""
        if len(x.shape) == 3:
            y = self.like(x, (1, 1, *x.shape[1:]))
            return self.apply("EXPAND_DIMS", [x.index, self.writer.integers(-3)], y)
        if len(x.shape) == 4:
            return x
        rows = self.pick([side for side in range(1, 6) if x.size % side == 0])
        y = self.like(x, (1, rows, 1, x.size // rows))
        return self.apply("RESHAPE", [x.index, self.writer.integers([-1, *y.shape[1:]])], y)

    def window(
        self, x: _Value, dilates: bool, keeps_shape: bool = False
    ) -> tuple[list[int], list[int], dict[str, int]]:
        """Return a window's size, the height and width of its output, and its options."""
        padding = _SAME if keeps_shape else self.pick([_SAME, _VALID])
        options = {"padding": padding, **self.activation()}
        is_pointwise = dilates and self.rng.random() < 0.25
        size, sides = [], []
        for letter, length in zip("HW", x.shape[1:3], strict=True):
            stride = 1 if keeps_shape else self.pick([1, 1, 1, 2, 2, 3])
            dilation = self.pick([1, 1, 1, 2, 3]) if dilates else 1
            taps = 1 if is_pointwise else self.pick([1, 2, 3, 3, 3, 4, 5])
            if padding == _VALID:
                taps = min(taps, (length - 1) // dilation + 1)
                length -= (taps - 1) * dilation
            size.append(taps)
            sides.append(math.ceil(length / stride))
            options[f"stride{letter}"] = stride
            if dilates:
                options[f"dilation{letter}Factor"] = dilation
        return size, sides, options

    def weights(
        self, x: _Value, y: _Value, shape: Sequence[int], axis: int, needs_bias: bool = False
    ) -> list[int]:
        """Return the operands of a layer whose output channels lie along `axis` of its weights."""
        largest = self.pick([127, 127, 127, 127, 9, 1])
        weights = self.rng.integers(-largest, largest + 1, shape).astype(np.int8)
        channels = shape[axis]
        gain = 1.3 / (largest * math.sqrt(weights.size / channels))
        if largest == 1:  # So few weights, and so small, need a multiplier above 1.
            weights *= self.rng.random(shape) < 3 * channels / weights.size
            gain = 1.0
        count = self.pick([1, channels, channels])
        scales = np.array([self.near(gain * y.scale / x.scale) for _ in range(count)])
        operands = [x.index, self.writer.constant(weights, scales, axis=axis)]
        if not needs_bias and self.rng.random() < 0.25:
            return [*operands, -1] if len(shape) == 2 else operands
        # The bias undoes the input's zero point, and half of the output's.
        sums = np.moveaxis(weights, axis, 0).reshape(channels, -1).sum(1)
        bias = sums * x.zero_point + self.rng.normal(-y.zero_point / 2, 20, channels) / gain
        return [*operands, self.writer.constant(bias.astype(np.int32), scales * x.scale)]

    def convolution(self, x: _Value, keeps_shape: bool = False) -> _Value:
        x = self.image(x)
        size, sides, options = self.window(x, True, keeps_shape)
        channels = x.shape[3] if keeps_shape else self.pick([1, 2, 3, 4, 5, 7, 8, 12])
        y = self.value((1, *sides, channels))
        operands = self.weights(x, y, (channels, *size, x.shape[3]), 0, needs_bias=True)
        return self.apply("CONV_2D", operands, y, **options)

    def depthwise(self, x: _Value, keeps_shape: bool = False) -> _Value:
        x = self.image(x)
        size, sides, options = self.window(x, True, keeps_shape)
        multiplier = 1 if keeps_shape or x.size > _MAX_VALUES else self.pick([1, 1, 2, 3])
        y = self.value((1, *sides, x.shape[3] * multiplier))
        operands = self.weights(x, y, (1, *size, y.shape[3]), 3)
        return self.apply("DEPTHWISE_CONV_2D", operands, y, depthMultiplier=multiplier, **options)

    def pool(self, x: _Value, name: str) -> _Value:
        x = self.image(x)
        (rows, columns), sides, options = self.window(x, False)
        y = self.like(x, (1, *sides, x.shape[3]))
        return self.apply(name, [x.index], y, filterHeight=rows, filterWidth=columns, **options)

    def residual(self, x: _Value) -> _Value:
        """Add two branches, each of up to two layers. With none, `x` is added to itself."""
        branches = [self.image(x)] * 2
        for side in self.pick([[], [0], [1], [0, 0], [1, 1], [0, 1], [1, 0, 1]]):
            layer = self.pick([self.convolution, self.depthwise])
            branches[side] = layer(branches[side], keeps_shape=True)
        a, b = branches
        centre = -(a.zero_point * a.scale + b.zero_point * b.scale)
        scale = self.near(a.scale + b.scale)
        y = self.value(a.shape, scale, int(np.clip(-centre / scale, -128, 127)))
        return self.apply("ADD", [a.index, b.index], y, **self.activation())

    def pad(self, x: _Value) -> _Value:
        widths = self.rng.integers(0, 1 if x.size > _MAX_VALUES else 3, (len(x.shape), 2))
        widths[0] = 0
        widths[-1] *= self.pick([0, 1])
        y = self.like(x, (widths.sum(1) + x.shape).tolist())
        return self.apply("PAD", [x.index, self.writer.integers(widths)], y)

    def dense(self, x: _Value) -> _Value:
        """Multiply the whole tensor, or each row along its last axis."""
        units, keeps_axes = self.pick([1, 2, 3, 4, 6, 10, 17]), self.pick([False, False, True])
        y = self.value((*x.shape[:-1], units) if keeps_axes else (1, units))
        operands = self.weights(x, y, (units, x.shape[-1] if keeps_axes else x.size), 0)
        options = self.activation()
        return self.apply("FULLY_CONNECTED", operands, y, keepNumDims=keeps_axes, **options)

    def reduce(self, x: _Value, name: str) -> _Value:
        x, keeps_axes = self.image(x), self.pick([False, True])
        axes = self.pick([[1, 2], [1, 2], [2, 1], [1], [2], [-1], [2, 3]])
        shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keeps_axes).shape
        y = self.like(x, shape)
        if name == "MEAN" and self.rng.random() < 0.7:
            scale = self.near(x.scale / 2)
            zero_point = int(np.clip(x.zero_point * x.scale / scale, -128, 127))
            y = self.value(shape, scale, zero_point)
        return self.apply(name, [x.index, self.writer.integers(axes)], y, keepDims=keeps_axes)

    def flatten(self, x: _Value) -> _Value:
        """Flatten as Keras does for an open batch, whose size is looked up at run time."""
        writer = self.writer
        shape = writer.tensor([len(x.shape)], dtype="int32")
        writer.operator("SHAPE", [x.index], shape, outType=writer.graph.tensors[shape].type)
        batch, target = writer.tensor([], dtype="int32"), writer.tensor([2], dtype="int32")
        bounds = [writer.integers([bound]) for bound in (0, 1, 1)]
        writer.operator("STRIDED_SLICE", [shape, *bounds], batch, shrinkAxisMask=1)
        writer.operator("PACK", [batch, writer.integers(x.size)], target, valuesCount=2)
        return self.apply("RESHAPE", [x.index, target], self.like(x, (1, x.size)))

    def shuffle_axes(self, x: _Value) -> _Value:
        """Add an axis of length 1, move it, and take it away, each by another operator."""
        x, integers = self.image(x), self.writer.integers
        bounds = [integers([bound] * 5) for bound in (0, 0, 1)]
        masks = {"beginMask": 0b1111, "endMask": 0b1111, "newAxisMask": 0b10000}
        y = self.apply("STRIDED_SLICE", [x.index, *bounds], self.like(x, (*x.shape, 1)), **masks)
        order = integers([0, 4, 1, 2, 3])
        y = self.apply("TRANSPOSE", [y.index, order], self.like(x, (1, *x.shape)))
        return self.apply("SQUEEZE", [y.index], self.like(x, x.shape), squeezeDims=[1])

    def softmax(self, x: _Value) -> _Value:
        if x.shape[-1] == 1:
            x = self.dense(x)
        beta = self.pick([1.0, 1.0, 0.4, 3.0, 20.0])
        return self.apply("SOFTMAX", [x.index], self.value(x.shape, 1 / 256, -128), beta=beta)

    def logistic(self, x: _Value) -> _Value:
        return self.apply("LOGISTIC", [x.index], self.value(x.shape, 1 / 256, -128))

    def requantize(self, x: _Value) -> _Value:
        y = self.value(x.shape, self.near(x.scale), x.zero_point // 2)
        return self.apply("QUANTIZE", [x.index], y)


STAGES: dict[str, Callable[[_RandomModel, _Value], _Value]] = {
    "convolution": _RandomModel.convolution,
    "depthwise": _RandomModel.depthwise,
    "residual": _RandomModel.residual,
    "pad": _RandomModel.pad,
    "dense": _RandomModel.dense,
    "average pool": partial(_RandomModel.pool, name="AVERAGE_POOL_2D"),
    "max pool": partial(_RandomModel.pool, name="MAX_POOL_2D"),
    "mean": partial(_RandomModel.reduce, name="MEAN"),
    "global max pool": partial(_RandomModel.reduce, name="REDUCE_MAX"),
    "flatten": _RandomModel.flatten,
    "shuffle axes": _RandomModel.shuffle_axes,
    "softmax": _RandomModel.softmax,
    "logistic": _RandomModel.logistic,
    "requantize": _RandomModel.requantize,
}
_SPATIAL = 4  # So many of the first stages keep an image an image, and can come before any other.
