"""Makes the layers of each operator, by LiteRT's specification of 8-bit quantization."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from dotswarm._numeric.arrays import Array, Floats

from .. import fixed_point
from ..graph import (
    Add,
    AveragePool,
    Convolution,
    Depthwise,
    FullyConnected,
    Int32,
    Layer,
    Lookup,
    MaxPool,
    Mean,
    Pad,
    Pool,
    Rescale,
    Softmax,
    Tensor,
    Window,
)
from .step import CONVERT, FIX_SHAPE, Shape, Step

MAX_WINDOW = 65_535  # The most for a window's side, its stride and its dilation.
MAX_SOFTMAX = 4_095  # The sum of a row's exponentials has 12 whole bits.

_MAX_SUM = 2**31 - 256  # What is left of 32 bits once a zero point may be added.
_SAME, _VALID = 0, 1
# The range of each fused activation, by its number: none, ReLU, ReLU from -1 to 1, and ReLU6.
_ACTIVATIONS = {0: (-math.inf, math.inf), 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_INT8_VALUES = np.arange(-128, 128)
_CALIBRATE = "Convert it again, with representative inputs like the real ones."


def _convolution(step: Step) -> list[Layer]:
    x, (weights, scales) = step.image(), step.weights(axes=4, channel_axis=0)
    if weights.shape[3] != x.shape[2]:
        raise step.refuse(
            f"has filters of {weights.shape[3]} channels for an input of {x.shape[2]}",
            "Use a plain or a depthwise convolution in place of a grouped one.",
        )
    window, sides = _window(step, weights.shape[1:3])
    y = step.output((1, *sides, len(weights)))
    rescale = fixed_point.as_rescale(x.scale * scales / y.scale)
    bias = _bias(step, weights.reshape(len(weights), -1), rescale)
    return [Convolution(step.number, (x,), y, weights, bias, rescale, _limits(step, y), window)]


def _depthwise(step: Step) -> list[Layer]:
    x, (weights, scales) = step.image(), step.weights(axes=4, channel_axis=3)
    channels = weights.shape[3]
    if len(weights) != 1 or channels % x.shape[2]:
        raise step.damaged(f"has weights of the shape {weights.shape} for the input {x.shape}")
    window, sides = _window(step, weights.shape[1:3])
    y = step.output((1, *sides, channels))
    rescale = fixed_point.as_rescale(x.scale * scales / y.scale)
    bias, limits = _bias(step, weights.reshape(-1, channels).T, rescale), _limits(step, y)
    multiplier = channels // x.shape[2]
    return [Depthwise(step.number, (x,), y, weights[0], bias, rescale, limits, window, multiplier)]


def _fully_connected(step: Step) -> list[Layer]:
    x, (weights, scales) = step.input(), step.weights(axes=2, channel_axis=0)
    (units, depth), keeps_axes = weights.shape, step.option("KeepNumDims")
    if step.option("WeightsFormat"):
        raise step.refuse("has shuffled weights", CONVERT)
    if x.size % depth or (keeps_axes and step.shape()[-1:] != (depth,)):
        raise step.damaged(f"has weights of the shape {weights.shape} for the input {x.shape}")
    y = step.output((*step.shape()[:-1], units) if keeps_axes else (x.size // depth, units))
    rescale, fraction = _long_rescale(x, scales, y)
    bias = _bias(step, weights, rescale)
    return [
        FullyConnected(step.number, (x,), y, weights, bias, rescale, _limits(step, y), fraction)
    ]


def _long_rescale(x: Tensor, scales: Floats, y: Tensor) -> tuple[Rescale, Array]:
    """Return a dense layer's multipliers, from the exact ratios of its scales."""
    distinct, which = np.unique(scales, return_inverse=True)
    ratio = Fraction(x.scale) / Fraction(y.scale)
    rescale, fraction = fixed_point.as_long_rescale([ratio * Fraction(one) for one in distinct])
    return Rescale(rescale.multiplier[which], rescale.shift[which]), fraction[which]


def _add(step: Step) -> list[Layer]:
    a, b = step.input(0), step.input(1)
    if step.shape(0) != step.shape(1):
        raise step.refuse(
            f"adds the shapes {a.shape} and {b.shape}", "Add only tensors of one shape."
        )
    y, common = step.output(step.shape()), 2 * max(a.scale, b.scale)
    rescales = fixed_point.as_rescale(a.scale / common), fixed_point.as_rescale(b.scale / common)
    rescale = fixed_point.as_rescale(common / (2**Add.LEFT_SHIFT * y.scale))
    _check_sums(step, 255 << Add.LEFT_SHIFT, rescale)
    return [Add(step.number, (a, b), y, rescales, rescale, _limits(step, y))]


def _pool(kind: type[Pool], step: Step) -> list[Layer]:
    x = step.image()
    window, sides = _window(step, (step.option("FilterHeight"), step.option("FilterWidth")))
    y = _output_like(step, (1, *sides, x.shape[2]))
    return [kind(step.number, (x,), y, window, _limits(step, y))]


def _mean(step: Step) -> list[Layer]:
    (outer, count, inner), shape = _reduction(step)
    x, y = step.input(), step.output(shape)
    rescale = fixed_point.divide_rescale(fixed_point.as_rescale(x.scale / y.scale), count)
    _check_sums(step, 255 * count, rescale)
    return [Mean(step.number, (x,), y, outer, count, inner, rescale)]


def _maximum(step: Step) -> list[Layer]:
    """Return global max pooling, which converters write as a reduction, as a pool."""
    (outer, count, inner), shape = _reduction(step)
    x, y = step.input(), _output_like(step, shape)
    image, pooled = step.spare(x, (outer, count, inner)), step.spare(x, (outer, 1, inner))
    pool = MaxPool(step.number, (image,), pooled, Window((1, count), (1, 1), (0, 0)), (-128, 127))
    return [step.reshape(x, image), pool, step.reshape(pooled, y)]


def _pad(step: Step) -> list[Layer]:
    x, shape, widths = step.input(), step.shape(), step.constant(1)
    if widths.shape != (len(shape), 2) or widths.min() < 0:
        raise step.damaged(f"has borders that do not suit the shape {shape}")
    if len(x.shape) > 3 or widths[: len(shape) - len(x.shape)].any():
        raise step.refuse(
            f"pads the batch, or over three other axes, of the shape {shape}",
            "Pad only an image or a sequence.",
        )
    before, after = widths.T.tolist()
    y = _output_like(step, tuple(map(sum, zip(shape, before, after, strict=True))))
    return [Pad(step.number, (x,), y, _three(shape, 1), _three(before, 0), _three(after, 0))]


def _three(sides: Sequence[int], missing: int) -> tuple[int, int, int]:
    rows, columns, channels = [missing, missing, missing, *sides][-3:]
    return rows, columns, channels


def _reshape(step: Step) -> list[Layer]:
    """Return a reshape. Its new shape is often worked out at run time from the batch's size."""
    x, shape = step.input(), step.declared_shape
    if step.operator.name == "RESHAPE" and step.is_constant(1):
        shape = tuple(step.constant(1).ravel()[: len(shape) + 1].tolist())
    if shape.count(-1) > 1:
        raise step.refuse(f"leaves several sides of the shape {shape} open", FIX_SHAPE)
    rest = math.prod(side for side in shape if side != -1)
    filled = tuple(x.size // max(rest, 1) if side == -1 else side for side in shape)
    if math.prod(filled) != x.size:
        raise step.refuse(f"cannot give the shape {shape} to {step.shape()}", FIX_SHAPE)
    return [step.reshape(x, step.output(filled))]


def _transpose(step: Step) -> list[Layer]:
    """Return a transposition that moves only axes of length 1, and so no data."""
    shape, order = step.shape(), step.constant(1)
    if order.shape != (len(shape),) or sorted(order) != list(range(len(shape))):
        raise step.damaged(f"has an order of axes that does not suit the shape {shape}")
    moved = [axis for axis in order.tolist() if shape[axis] > 1]
    if moved != sorted(moved):
        raise step.refuse(
            f"reorders the values of the shape {shape}",
            "Build the model with its channels last, and without Permute.",
        )
    return [step.reshape(step.input(), step.output([shape[axis] for axis in order]))]


def _slice(step: Step) -> list[Layer]:
    """Return a slice that keeps every value in its place, such as `x[..., None]`."""
    shape = tuple(abs(side) for side in step.declared_shape)
    if math.prod(shape) != step.input().size or (step.constant(3) != 1).any():
        raise step.refuse(
            f"slices the shape {step.shape()} to {shape}",
            "Crop the inputs before they reach the model, or pool in place of the slice.",
        )
    return [step.reshape(step.input(), step.output(shape))]


def _softmax(step: Step) -> list[Layer]:
    x, y = step.input(), _probabilities(step)
    if not x.shape or x.shape[-1] > MAX_SOFTMAX:
        raise step.refuse(
            f"has the shape {x.shape}, and a row may have from 1 to {MAX_SOFTMAX:,} values",
            "Leave the softmax out: the largest output stays the largest.",
        )
    if not (gap := step.option("Beta") * x.scale) > 2**-26:
        raise step.refuse(f"has inputs only {gap:g} apart", _CALIBRATE)
    return [Softmax(step.number, (x,), y, fixed_point.exponentials(gap))]


def _logistic(step: Step) -> list[Layer]:
    x, y = step.input(), _probabilities(step)
    reals = fixed_point.dequantize(_INT8_VALUES, x)
    with np.errstate(over="ignore"):
        # NumPy's float32 exponential differs between processors in its last bit.
        powers = np.exp(-reals.astype(np.float64)).astype(np.float32)
    return [Lookup(step.number, (x,), y, fixed_point.quantize(1 / (1 + powers), y))]


def _requantize(step: Step) -> list[Layer]:
    x, y = step.input(), step.output(step.shape())
    if (x.scale, x.zero_point) == (y.scale, y.zero_point):
        return [step.reshape(x, y)]
    rescale = fixed_point.as_rescale(x.scale / y.scale)
    _check_sums(step, 255, rescale)
    table = fixed_point.rescale_twice(_INT8_VALUES - x.zero_point, rescale) + y.zero_point
    return [Lookup(step.number, (x,), y, np.clip(table, -128, 127).astype(np.int8))]


def _window(step: Step, size: Shape) -> tuple[Window, list[int]]:
    """Return an operator's window, and the height and width of its output."""
    stride = step.option("StrideH"), step.option("StrideW")
    options = step.operator.options
    dilation = options.get("DilationHFactor", 1), options.get("DilationWFactor", 1)
    described = f"has a window of {size}, with the stride {stride} and the dilation {dilation}"
    if min(*size, *stride, *dilation) < 1 or step.option("Padding") not in (_SAME, _VALID):
        raise step.damaged(described)
    if max(*size, *stride, *dilation) > MAX_WINDOW:
        raise step.refuse(described, f"Keep each of them to {MAX_WINDOW:,}.")
    sides, padding = [], []
    for axis, length in enumerate(step.image().shape[:2]):
        extent = (size[axis] - 1) * dilation[axis] + 1
        starts = length if step.option("Padding") == _SAME else length - extent + 1
        sides.append(-(-starts // stride[axis]))
        padding.append(max((sides[axis] - 1) * stride[axis] + extent - length, 0) // 2)
    return Window((size[0], size[1]), stride, (padding[0], padding[1]), dilation), sides


def _reduction(step: Step) -> tuple[tuple[int, int, int], Shape]:
    """Return the input's size before, along and after the reduced axes, and the output's shape."""
    shape, given = step.shape(), step.constant(1)
    if given.min() < -len(shape) or given.max() >= len(shape):
        raise step.damaged(f"reduces an axis that the shape {shape} does not have")
    axes = np.unique(given % len(shape)).tolist()
    long = [axis for axis in axes if shape[axis] > 1] or [len(shape)]
    outer, inner = math.prod(shape[: long[0]]), math.prod(shape[long[-1] + 1 :])
    count = math.prod(shape[axis] for axis in axes)
    if outer * count * inner != step.input().size:
        raise step.refuse(
            f"reduces the axes {axes} of the shape {shape}, which are not neighbours",
            "Reduce one of them at a time.",
        )
    if step.option("KeepDims"):
        reduced = [1 if axis in axes else side for axis, side in enumerate(shape)]
    else:
        reduced = [side for axis, side in enumerate(shape) if axis not in axes]
    return (outer, count, inner), tuple(reduced)


def _output_like(step: Step, shape: Shape) -> Tensor:
    """Return the output of an operator that does not rescale."""
    x, y = step.input(), step.output(shape)
    if x.zero_point != y.zero_point or not math.isclose(x.scale, y.scale, rel_tol=1e-4):
        raise step.refuse("has another scale or zero point than its input", CONVERT)
    return y


def _probabilities(step: Step) -> Tensor:
    """Return an output whose values lie from 0 to 1."""
    y = step.output(step.shape())
    if y.zero_point != -128 or not math.isclose(y.scale, 1 / 256, rel_tol=1e-3):
        raise step.refuse("needs the output scale 1/256 and the zero point -128", CONVERT)
    return y


def _limits(step: Step, output: Tensor) -> tuple[int, int]:
    """Return the range to which the operator's fused activation holds its output."""
    if (activation := step.option("FusedActivationFunction")) not in _ACTIVATIONS:
        raise step.refuse(f"has the fused activation {activation}", "Use ReLU, ReLU6 or none.")
    low, high = fixed_point.quantize(_ACTIVATIONS[activation], output).tolist()
    return low, high


def _bias(step: Step, rows: Array, rescale: Rescale) -> Int32:
    """Return the bias, having checked that no sum with a channel's row of weights can overflow."""
    bias = step.constant(2, ["int32"]).ravel() if step.has(2) else np.zeros(len(rows), np.int32)
    if len(bias) != len(rows):
        raise step.damaged(f"has {len(bias):,} biases for {len(rows):,} channels")
    low, high = -128 - step.input().zero_point, 127 - step.input().zero_point
    positive = rows.sum(1, np.int64, where=rows > 0)
    negative = rows.sum(1, np.int64) - positive
    most, least = bias + positive * high + negative * low, bias + positive * low + negative * high
    _check_sums(step, np.maximum(most, -least), rescale)
    return bias.astype(np.int32)


def _check_sums(step: Step, largest: Array | int, rescale: Rescale) -> None:
    """Refuse a layer whose sums, as large as this for each channel, may not fit 32 bits."""
    shifted = np.maximum(largest, 1) * 2.0 ** np.maximum(rescale.shift, 0)
    if shifted.max() > _MAX_SUM:
        raise step.refuse(
            f"could overflow 32 bits: a sum in its channel {shifted.argmax()} can reach "
            f"{shifted.max():.3g}",
            "Give the layer fewer inputs, or convert it again with inputs like the real ones.",
        )


# Each function takes an operator whose inputs are known, and defines its output.
OPERATORS: dict[str, Callable[[Step], list[Layer]]] = {
    "ADD": _add,
    "AVERAGE_POOL_2D": partial(_pool, AveragePool),
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "EXPAND_DIMS": _reshape,
    "FULLY_CONNECTED": _fully_connected,
    "LOGISTIC": _logistic,
    "MAX_POOL_2D": partial(_pool, MaxPool),
    "MEAN": _mean,
    "PAD": _pad,
    "QUANTIZE": _requantize,
    "REDUCE_MAX": _maximum,
    "RESHAPE": _reshape,
    "SOFTMAX": _softmax,
    "SQUEEZE": _reshape,
    "STRIDED_SLICE": _slice,
    "TRANSPOSE": _transpose,
}
