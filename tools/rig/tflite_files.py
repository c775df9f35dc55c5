"""Writes .tflite files for tests, and runs them on LiteRT's reference kernels."""

import warnings
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import ArrayLike

from dotswarm._numeric.arrays import Array

# The table of options of each operator that takes any.
_OPTIONS = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "PACK": "PackOptions",
    "REDUCE_MAX": "ReducerOptions",
    "SHAPE": "ShapeOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SQUEEZE": "SqueezeOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
}


class ModelWriter:
    """A model that is built up tensor by tensor. It checks nothing, so tests can write bad ones."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    def tensor(
        self,
        shape: Sequence[int],
        scale: ArrayLike | None = None,
        zero_point: int = 0,
        dtype: str = "int8",
        axis: int = 0,
    ) -> int:
        """Add a tensor, and return its index. Several scales lie along `axis`."""
        tensor = schema.TensorT(
            shape=[int(side) for side in shape], type=getattr(schema.TensorType, dtype.upper())
        )
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=np.full(len(scales), zero_point), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(
        self, values: Array, scale: ArrayLike | None = None, zero_point: int = 0, axis: int = 0
    ) -> int:
        """Add a tensor that holds these values, and return its index."""
        index = self.tensor(values.shape, scale, zero_point, values.dtype.name, axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def integers(self, values: ArrayLike) -> int:
        """Add a constant of int32, such as a shape or a list of axes, and return its index."""
        return self.constant(np.array(values, np.int32))

    def operator(self, name: str, inputs: Sequence[int], output: int, **options: Any) -> int:
        """Add an operator, and return its output. The options have the schema's names."""
        code = getattr(schema.BuiltinOperator, name)
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes), inputs=list(inputs), outputs=[output]
        )
        self.model.operatorCodes.append(
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
        )
        if name in _OPTIONS:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, _OPTIONS[name])
            operator.builtinOptions = getattr(schema, f"{_OPTIONS[name]}T")(**options)
        self.graph.operators.append(operator)
        return output

    def finish(self, first: int, last: int) -> bytes:
        """Return the file of the model that takes the tensor `first`, and gives `last`."""
        self.graph.inputs, self.graph.outputs = [first], [last]
        return self.pack()

    def pack(self) -> bytes:
        """Return the file of the model as it stands."""
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def run_litert(model: bytes, batch: Array) -> Array:
    """Return LiteRT's outputs, batch first. The arrays have the types of the model's own ends."""
    return litert_tensors(model, batch, [None])[0]


def litert_tensors(model: bytes, batch: Array, indices: Sequence[int | None]) -> list[Array]:
    """Return the values that some tensors take for a batch. None stands for the output."""
    with warnings.catch_warnings(action="ignore"):  # It warns that keeping tensors costs memory.
        interpreter = Interpreter(
            model_content=model,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
    interpreter.allocate_tensors()
    (first,), (last,) = interpreter.get_input_details(), interpreter.get_output_details()
    values = []
    for one in batch:
        interpreter.set_tensor(first["index"], one[None])
        interpreter.invoke()
        values.append([interpreter.get_tensor(last["index"] if i is None else i) for i in indices])
    return [np.concatenate(tensors) for tensors in zip(*values, strict=True)]
