"""Follows a file's operators from its input to its output, and joins their layers into a graph."""

import math

from dotswarm._common.wording import counted, listed, size

from ..graph import Graph, Layer, Pool, Tensor, Weighted
from .operators import OPERATORS
from .records import ModelError, ModelRecord, OperatorRecord, damaged
from .step import CONVERT, FIX_SHAPE, Step, Tensors

MAX_BYTES = 64_000_000  # For a file, for its layers' weights, and for the tensors of one input.
MAX_OPERATIONS = 10_000_000_000  # Multiply-accumulates and pooled values, for one input.

_FOLD = (
    "Scale the inputs before they reach the model, and put each batch normalization "
    "straight after a convolution or a dense layer, before the activation."
)
_SMOOTH = "Use ReLU or ReLU6 as the activation, straight after a convolution or a dense layer."
_RECURRENT = "Use Conv1D layers in place of recurrent ones."
_UPSAMPLING = "Upsample with a Dense layer and a Reshape, or leave the decoder out."
# What to do about the operators that are met most often, and cannot run.
_REMEDIES = {
    **dict.fromkeys(["DIV", "MUL", "SUB"], _FOLD),
    **dict.fromkeys(["ELU", "GELU", "HARD_SWISH", "LEAKY_RELU", "PRELU", "TANH"], _SMOOTH),
    **dict.fromkeys(["RELU", "RELU6", "RELU_N1_TO_1"], _SMOOTH),
    **dict.fromkeys(["UNIDIRECTIONAL_SEQUENCE_LSTM", "WHILE"], _RECURRENT),
    **dict.fromkeys(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], _UPSAMPLING),
    **dict.fromkeys(["TILE", "TRANSPOSE_CONV"], _UPSAMPLING),
    "ARG_MAX": "Leave it out of the model, and take the argmax of the outputs.",
    "CONCATENATION": "Join the branches with Add.",
    "SPACE_TO_BATCH_ND": "Give the model's input a batch size of 1, or use no dilation.",
}
_ANY_REMEDY = 'Build the model from the operators that "Networks" in the manual lists.'


def assemble(model: ModelRecord) -> Graph:
    """Return the int8 part of a model, between any float ends, or raise ModelError."""
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise ModelError(
            f"has {counted(len(model.inputs), 'input')} and "
            f"{counted(len(model.outputs), 'output')}. Convert a model with one of each."
        )
    first, last, operators = _without_float_ends(model, _needed(model))
    _check_operators(operators)
    _check_types(model, operators, first, last)
    tensors = Tensors(model)
    source = _define_input(tensors, first)
    layers: list[Layer] = []
    weights = values = operations = 0
    for operator in operators:
        for layer in OPERATORS[operator.name](Step(operator, tensors)):
            layers.append(layer)
            weights += layer.weights.size if isinstance(layer, Weighted) else 0
            values += layer.output.size
            operations += _operations(layer)
        _check_totals(operator, weights, values, operations)
    if not layers:
        raise ModelError("has no layers between its input and its output. Convert it again.")
    return Graph(source, tensors.known[last], tuple(layers))


def _needed(model: ModelRecord) -> list[OperatorRecord]:
    """Return the operators that the output's values pass through.

    This leaves out those that only work out a shape, as Keras' Flatten does for an open batch.
    """
    wanted, needed = set(model.outputs), []
    for operator in reversed(model.operators):
        if wanted.intersection(operator.outputs):
            if not operator.inputs or operator.inputs[0] == -1:
                raise damaged(f"{operator} has no input")
            needed.append(operator)
            wanted.update(_flowing(operator))
    return needed[::-1]


def _flowing(operator: OperatorRecord) -> tuple[int, ...]:
    """Return the inputs through which the model's values can reach an operator."""
    if operator.name == "ADD" or operator.name not in OPERATORS:
        return operator.inputs
    return operator.inputs[:1]


def _without_float_ends(
    model: ModelRecord, operators: list[OperatorRecord]
) -> tuple[int, int, list[OperatorRecord]]:
    """Return the first and last tensors that are not floats, and the operators between them."""
    (first,), (last,) = model.inputs, model.outputs
    starts = [(one.name, one.inputs) for one in operators[:1]]
    if model.tensors[first].dtype == "float32" and starts == [("QUANTIZE", (first,))]:
        first, operators = operators[0].outputs[0], operators[1:]
    if operators and operators[-1].name == "DEQUANTIZE":
        last, operators = operators[-1].inputs[0], operators[:-1]
    return first, last, operators


def _check_operators(operators: list[OperatorRecord]) -> None:
    # A DEQUANTIZE is only ever the sign of another fault: a float layer comes after it.
    others = [one for one in operators if one.name not in (*OPERATORS, "DEQUANTIZE")]
    if others:
        culprit = others[0]
        rest = [name for name in dict.fromkeys(one.name for one in others) if name != culprit.name]
        also = f" It has none for {listed(rest)} either." if rest else ""
        remedy = _REMEDIES.get(culprit.name, _ANY_REMEDY)
        raise ModelError(f"cannot run: dotswarm has no operator for {culprit}.{also} {remedy}")
    for operator in operators:
        if len(operator.outputs) != 1:
            raise damaged(f"{operator} has {len(operator.outputs)} outputs")


def _check_types(model: ModelRecord, operators: list[OperatorRecord], *ends: int) -> None:
    """Refuse a model that computes in anything but int8. A QUANTIZE may have a uint8 end."""
    for operator in sorted(operators, key=lambda one: one.name == "DEQUANTIZE"):
        for index in {*_flowing(operator), *operator.outputs} - {-1}:
            dtype = model.tensors[index].dtype
            is_end = operator.name == "QUANTIZE" and index in ends
            if dtype != "int8" and not (dtype == "uint8" and is_end):
                raise ModelError(f"{_kind(model, dtype)}: {operator} works on {dtype}. {CONVERT}")
        if operator.name == "DEQUANTIZE":
            raise damaged(f"{operator} gives int8")


def _kind(model: ModelRecord, dtype: str) -> str:
    """Say what kind of model one is that has a layer of this type."""
    int8 = [tensor for tensor in model.tensors if tensor.dtype == "int8"]
    if not dtype.startswith("float"):
        return "is not an int8 model"
    if not int8:
        return "is a float model"
    if all(len(tensor.data) for tensor in int8):
        return "has only its weights quantized"
    return "is only partly quantized"


def _define_input(tensors: Tensors, index: int) -> Tensor:
    record = tensors.model.tensors[index]
    if -1 in record.signature[1:] or (len(record.shape) > 1 and record.shape[0] != 1):
        shape = tuple(None if side == -1 else side for side in record.signature)
        raise ModelError(f"takes the shape {shape}. {FIX_SHAPE}")
    return tensors.define(index, record.shape, "its input")


def _operations(layer: Layer) -> int:
    if isinstance(layer, Pool):
        return layer.output.size * math.prod(layer.window.size)
    return layer.macs


def _check_totals(operator: OperatorRecord, weights: int, values: int, operations: int) -> None:
    if max(weights, values) > MAX_BYTES or operations > MAX_OPERATIONS:
        raise ModelError(
            f"is too large: up to {operator}, it has {size(weights)} of weights, {size(values)} of "
            f"tensors and {operations:,} operations. The most are {size(MAX_BYTES)} of each, and "
            f"{MAX_OPERATIONS:,}. Use a smaller input, or a narrower network."
        )
