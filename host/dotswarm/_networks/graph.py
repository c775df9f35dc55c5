"""A network as tensors and layers, with every scale already worked out as integers.

Every tensor is int8, describes one input of a batch, and is stored in C order. A layer's own sizes
say how it views its tensors, so a reshape moves no data. An image is (height, width, channels).
`arithmetic.py` defines what each layer computes, and the boards' kernels give the same bits.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

Int8 = NDArray[np.int8]
Int32 = NDArray[np.int32]


@dataclass(frozen=True)
class Tensor:
    """The int8 values of one input at one point of a network. Each is `(q - zero_point) * scale`.

    Attributes:
        index: Its number in the file, or a higher one. No other tensor of its graph has it.
        shape: Its shape, without the batch.
    """

    index: int
    shape: tuple[int, ...]
    scale: float
    zero_point: int

    @property
    def size(self) -> int:
        """The number of values, which is also that of bytes."""
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Rescale:
    """A multiplication by `multiplier * 2 ** (shift - 31)`, rounded to an integer.

    Attributes:
        multiplier: For each channel, 0 or a number from 2³⁰ to 2³¹ − 1. A mean's starts at 2²⁹.
        shift: For each channel, from -31 to 30.
    """

    multiplier: Int32
    shift: Int32


@dataclass(frozen=True)
class Window:
    """How a filter or a pool slides over an image. Each pair is (rows, columns).

    Output (y, x) reads input (y * stride[0] - padding[0] + i * dilation[0], and likewise for x),
    for every i below size[0]. Positions outside the image are left out.
    """

    size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int] = (1, 1)


@dataclass(frozen=True, eq=False)
class Layer:
    """One step of a network.

    Attributes:
        number: The operator's position in the file, from 0. One operator can give several layers.
        inputs: The tensors that it reads: two for `Add`, and otherwise one.
        output: The tensor that it writes.
    """

    kind: ClassVar[str]

    number: int
    inputs: tuple[Tensor, ...]
    output: Tensor

    @property
    def input(self) -> Tensor:
        """The first tensor that it reads."""
        return self.inputs[0]

    @property
    def macs(self) -> int:
        """The multiply-accumulates for one input."""
        return 0

    def __str__(self) -> str:
        return f"layer {self.number} ({self.kind})"


@dataclass(frozen=True, eq=False)
class Weighted(Layer):
    """A layer that sums `(x - input.zero_point) * weight`, and a bias, for each output channel.

    The sum is rescaled, the output's zero point is added, and the result is held to `limits`.
    The weights' zero point is 0. `bias` and `rescale` have an entry for each output channel.
    """

    weights: Int8
    bias: Int32
    rescale: Rescale
    limits: tuple[int, int]

    @property
    def macs(self) -> int:
        """The multiply-accumulates for one input, counting those on padding."""
        return self.output.size // len(self.bias) * self.weights.size


@dataclass(frozen=True, eq=False)
class Convolution(Weighted):
    """A convolution of an image. `weights` is (output channels, rows, columns, input channels)."""

    kind = "convolution"

    window: Window


@dataclass(frozen=True, eq=False)
class Depthwise(Weighted):
    """A convolution of each channel alone. `weights` is (rows, columns, output channels).

    Output channel `c` reads input channel `c // depth_multiplier`.
    """

    kind = "depthwise convolution"

    window: Window
    depth_multiplier: int


@dataclass(frozen=True, eq=False)
class FullyConnected(Weighted):
    """A dense layer. `weights` is (outputs, depth), and the input is one or more rows of depth.

    Its rescaling rounds once, where other layers round twice, and has a longer multiplier:
    `fraction` holds each channel's next 32 bits.
    """

    kind = "fully connected"

    fraction: NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Add(Layer):
    """The sum of two tensors of one shape.

    Each `x - zero_point` is shifted left by `LEFT_SHIFT`, and rescaled by its entry of
    `input_rescales`. Their sum is rescaled, given the output's zero point, and held to `limits`.
    """

    kind = "add"
    LEFT_SHIFT: ClassVar[int] = 20

    input_rescales: tuple[Rescale, Rescale]
    rescale: Rescale
    limits: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Pool(Layer):
    """A layer that reduces each window of each channel of an image, and keeps the scale."""

    window: Window
    limits: tuple[int, int]


@dataclass(frozen=True, eq=False)
class AveragePool(Pool):
    """The mean of the raw values that lie in the image, with halves rounded away from zero."""

    kind = "average pooling"


@dataclass(frozen=True, eq=False)
class MaxPool(Pool):
    """The largest of the values that lie in the image."""

    kind = "max pooling"


@dataclass(frozen=True, eq=False)
class Mean(Layer):
    """The mean over the middle axis of the input, viewed as (outer, count, inner).

    The sum of `x - input.zero_point` is rescaled, which also divides it by `count`. It is then
    given the output's zero point, and held to the range of int8.
    """

    kind = "mean"

    outer: int
    count: int
    inner: int
    rescale: Rescale


@dataclass(frozen=True, eq=False)
class Pad(Layer):
    """The input, viewed as an image of `shape`, in a border of the output's zero point.

    `before` and `after` give the border's width along each of the three axes.
    """

    kind = "pad"

    shape: tuple[int, int, int]
    before: tuple[int, int, int]
    after: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Reshape(Layer):
    """The same bytes under another shape."""

    kind = "reshape"


@dataclass(frozen=True, eq=False)
class Softmax(Layer):
    """A softmax along the last axis, in steps of 1/256 from -128.

    `exponentials[d]` is the exponential of a value that lies `d` steps below the largest in its
    row, with 31 bits after the point.
    """

    kind = "softmax"

    exponentials: Int32


@dataclass(frozen=True, eq=False)
class Lookup(Layer):
    """A function of each value alone, such as the logistic: `x` becomes `table[x + 128]`."""

    kind = "lookup"

    table: Int8


@dataclass(frozen=True, eq=False)
class Graph:
    """A network's layers, in an order in which they can run, from one tensor to another."""

    input: Tensor
    output: Tensor
    layers: tuple[Layer, ...]
