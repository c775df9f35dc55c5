"""Unpacks a .tflite file into plain records. No other module touches its FlatBuffer."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from dotswarm._common.errors import Error
from dotswarm._common.wording import printable
from dotswarm._numeric.arrays import Array

IDENTIFIER = b"TFL3"
MAX_OPERATORS = 2_000
MAX_TENSORS = 10_000
MAX_AXES = 8

_MAX_OPERANDS = 8  # More than any operator that can run has. The others' are not needed.
_BUILTIN_CODE_SLOT = 10  # Where the vtable of an OperatorCode has the field `builtin_code`.
_SLIDING = ["Padding", "StrideH", "StrideW", "FusedActivationFunction"]
_FILTER = [*_SLIDING, "DilationHFactor", "DilationWFactor"]
# The fields that are read from each table of options.
_OPTIONS = {
    "AddOptions": ["FusedActivationFunction"],
    "Conv2DOptions": _FILTER,
    "DepthwiseConv2DOptions": _FILTER,
    "FullyConnectedOptions": ["FusedActivationFunction", "KeepNumDims", "WeightsFormat"],
    "Pool2DOptions": [*_SLIDING, "FilterHeight", "FilterWidth"],
    "ReducerOptions": ["KeepDims"],
    "SoftmaxOptions": ["Beta"],
}


class ModelError(Exception):
    """A model cannot be used. The message continues a sentence that starts with its name."""


def damaged(detail: str) -> ModelError:
    """Return the error for a file that contradicts itself."""
    return ModelError(f"is damaged: {detail}. Copy or convert it again.")


@dataclass(frozen=True)
class TensorRecord:
    """A tensor as the file describes it. Its arrays are views of the file.

    Attributes:
        dtype: The name of its type in lower case, such as "int8".
        signature: Its shape, with -1 for each side that the converter left open.
        axis: The axis along which its scales lie, if it has several.
        data: The bytes of a constant. Other tensors have none.
    """

    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    scales: Array
    zero_points: Array
    axis: int
    data: Array
    is_sparse: bool


@dataclass(frozen=True)
class OperatorRecord:
    """An operator as the file describes it. An input of -1 is an optional one that is absent."""

    number: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]

    def __str__(self) -> str:
        return f"layer {self.number} ({self.name})"


@dataclass(frozen=True)
class ModelRecord:
    """A file's main graph. Every index in it names one of its tensors."""

    tensors: list[TensorRecord]
    operators: list[OperatorRecord]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def unpack(data: bytes) -> ModelRecord:
    """Return the records in the bytes of a .tflite file, or raise ModelError."""
    try:
        import tflite
    except ImportError:
        raise Error(
            'Networks need the tflite package. Run `pip install ".[networks]"` in the checkout.'
        ) from None
    try:
        model = _Unpacker(tflite, data).model()
    except (struct.error, AttributeError, IndexError, TypeError, ValueError):
        # FlatBuffers checks no offset, so a wrong one fails wherever it is first used.
        raise damaged("it is cut short, or its parts do not fit together") from None
    used = [*model.inputs, *model.outputs]
    for operator in model.operators:
        used += [*operator.outputs, *(index for index in operator.inputs if index != -1)]
    if not all(0 <= index < len(model.tensors) for index in used):
        raise damaged("it uses a tensor that it does not have")
    return model


class _Unpacker:
    """Reads one file through the `tflite` package, checking each count before it is used."""

    def __init__(self, schema: Any, data: bytes) -> None:
        self._schema, self._data = schema, data
        self._root = schema.Model.GetRootAs(data)
        self._types = _names(schema.TensorType)
        self._operators = _names(schema.BuiltinOperator)
        self._options = _names(schema.BuiltinOptions)

    def model(self) -> ModelRecord:
        """Return the first graph, which is the one that an interpreter runs."""
        graph = _item(self._root, "Subgraphs", 0)
        tensors, operators = graph.TensorsLength(), graph.OperatorsLength()
        if 4 * max(tensors, operators) > len(self._data):
            raise ValueError("A list is longer than the file.")
        if tensors > MAX_TENSORS or operators > MAX_OPERATORS:
            raise ModelError(
                f"has {operators:,} layers and {tensors:,} tensors, and the most are "
                f"{MAX_OPERATORS:,} and {MAX_TENSORS:,}. Use a smaller network."
            )
        return ModelRecord(
            [self._tensor(graph.Tensors(index)) for index in range(tensors)],
            [self._operator(graph.Operators(number), number) for number in range(operators)],
            _operands(graph, "Inputs"),
            _operands(graph, "Outputs"),
        )

    def _tensor(self, tensor: Any) -> TensorRecord:
        shape, signature = _vector(tensor, "Shape"), _vector(tensor, "ShapeSignature")
        if len(shape) > MAX_AXES or len(signature) not in (0, len(shape)):
            raise ValueError("A shape has too many axes.")
        quantization = tensor.Quantization()
        buffer = _item(self._root, "Buffers", tensor.Buffer())
        # Some converters store the constants after the FlatBuffer. An offset of 1 means none.
        is_outside = buffer.Offset() > 1
        if is_outside and buffer.Offset() + buffer.Size() > len(self._data):
            raise ValueError("A constant lies past the file's end.")
        return TensorRecord(
            self._types.get(tensor.Type(), f"type {tensor.Type()}").lower(),
            tuple(shape.tolist()),
            tuple(signature.tolist() or shape.tolist()),
            _vector(quantization, "Scale"),
            _vector(quantization, "ZeroPoint"),
            quantization.QuantizedDimension() if quantization else 0,
            np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
            if is_outside
            else _vector(buffer, "Data"),
            tensor.Sparsity() is not None,
        )

    def _operator(self, operator: Any, number: int) -> OperatorRecord:
        code = _item(self._root, "OperatorCodes", operator.OpcodeIndex())
        builtin = _builtin_code(code)
        name = self._operators.get(builtin, f"operator {builtin}")
        if name == "CUSTOM":
            name += " " + printable(code.CustomCode()[:60].decode(errors="replace"))
        options = {}
        kind, table = self._options.get(operator.BuiltinOptionsType()), operator.BuiltinOptions()
        if kind in _OPTIONS and table is not None:
            fields = getattr(self._schema, kind)()
            fields.Init(table.Bytes, table.Pos)
            options = {field: getattr(fields, field)() for field in _OPTIONS[kind]}
        return OperatorRecord(
            number, name, _operands(operator, "Inputs"), _operands(operator, "Outputs"), options
        )


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


def _builtin_code(code: Any) -> int:
    """Return the larger of an operator's old and new codes, as LiteRT does.

    The package's accessor prefers the old one, which is 0, or ADD, if a writer left it out.
    """
    offset = code._tab.Offset(_BUILTIN_CODE_SLOT)
    (new,) = struct.unpack_from("<i", code._tab.Bytes, code._tab.Pos + offset) if offset else (0,)
    return int(max(new, code.DeprecatedBuiltinCode()))


def _item(table: Any, field: str, index: int) -> Any:
    if index >= getattr(table, f"{field}Length")():
        raise IndexError(field)
    return getattr(table, field)(index)


def _vector(table: Any, field: str) -> Array:
    """Return a view of a vector. It is empty if the vector or its table is absent."""
    vector = getattr(table, f"{field}AsNumpy")() if table else None
    return vector if isinstance(vector, np.ndarray) else np.empty(0, np.uint8)


def _operands(table: Any, field: str) -> tuple[int, ...]:
    return tuple(_vector(table, field)[:_MAX_OPERANDS].tolist())
