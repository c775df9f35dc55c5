"""`Network` and `load_network`: a user's int8 model, and its outputs on the host."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted, size
from dotswarm._numeric.arrays import Array, as_finite, as_numbers

from . import fixed_point
from .arithmetic import run_graph
from .graph import Graph, Int8
from .reader.assembly import MAX_BYTES, assemble
from .reader.records import IDENTIFIER, ModelError, unpack

# How the files start that are most often mistaken for a model.
_LOOKALIKES = {
    b"PK\3\4": "It is a zip archive, such as a .keras or PyTorch file. Convert the model first.",
    b"\x89HDF": "It is a Keras .h5 file. Convert the model first.",
    b"\x1f\x8b": "It is gzipped. Unpack it.",
    b"version https://git-lfs": "It is a pointer of Git LFS. Run `git lfs pull`.",
}


@public
class Network:
    """A neural network of 8-bit integers, as `load_network` returns it.

    Its inputs and outputs are int8, whatever types the file has at its ends. A value `q` stands for
    the real number `(q - zero_point) * scale`.

    Attributes:
        input_shape (tuple[int, ...]): The shape of one input, without the batch.
        input_scale (float): The step between the real numbers that an input can hold.
        input_zero_point (int): The input that stands for 0.
        output_shape (tuple[int, ...]): The shape of one output, without the batch.
        output_scale (float): The step between the real numbers that an output can hold.
        output_zero_point (int): The output that stands for 0.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.input_shape, self.output_shape = graph.input.shape, graph.output.shape
        self.input_scale, self.input_zero_point = graph.input.scale, graph.input.zero_point
        self.output_scale, self.output_zero_point = graph.output.scale, graph.output.zero_point

    def __repr__(self) -> str:
        layers = counted(len(self.graph.layers), "layer")
        return f"<Network of {layers}, from {self.input_shape} to {self.output_shape}>"

    def predict(self, batch: ArrayLike) -> Int8:
        """Run the network on this computer. The bits are those of LiteRT's reference kernels.

        Args:
            batch: Integers from -128 to 127, of the shape `(n, *input_shape)`. `quantize` makes
                them from real numbers.

        Returns:
            An int8 array of the shape `(n, *output_shape)`.

        Raises:
            InputError: The batch has another shape, or other values.
        """
        return run_graph(self.graph, check_batch(batch, self.graph))

    def quantize(self, values: ArrayLike) -> Int8:
        """Turn real numbers, in the units that the network was trained on, into its inputs.

        Args:
            values: An array of any shape. Values beyond the input's range are held to its ends.

        Returns:
            An int8 array of the same shape.

        Raises:
            InputError: A value is not a finite number.
        """
        return fixed_point.quantize(as_finite(values, "input"), self.graph.input)

    def dequantize(self, outputs: ArrayLike) -> NDArray[np.float32]:
        """Turn the network's outputs into the real numbers that they stand for.

        Args:
            outputs: Integers from -128 to 127, in an array of any shape.

        Returns:
            A float32 array of the same shape.

        Raises:
            InputError: The values are not such integers.
        """
        values = _as_int8(as_numbers(outputs, "output"), "output", "Give what predict returned.")
        return fixed_point.dequantize(values, self.graph.output)


def check_batch(batch: ArrayLike, graph: Graph, what: str = "batch") -> Int8:
    """Return a batch as contiguous int8, or raise an InputError that calls it `what`."""
    values, shape = as_numbers(batch, what), graph.input.shape
    if values.shape[1:] != shape or values.ndim == 0:
        wanted = ", ".join(map(str, ("n", *shape)))
        remedy = "Reshape or resize it."
        if values.shape == shape:
            remedy = "For one input, give x[None]."
        elif len(shape) > 1 and sorted(values.shape[1:]) == sorted(shape):
            remedy = "Put its axes in that order with transpose; a reshape would scramble them."
        raise InputError(f"The {what} must have the shape ({wanted}), not {values.shape}. {remedy}")
    needed = values.size + len(values) * graph.output.size
    check_memory(needed, f"A batch of {len(values):,}", "give it in parts")
    return _as_int8(values, what, "Turn real numbers into int8 with the network's quantize.")


def _as_int8(values: Array, what: str, remedy: str) -> Int8:
    if values.dtype == np.uint8:  # Refused whatever its values, or only dark images would pass.
        raise InputError(
            f"The {what} is uint8, and must be int8. For a model with uint8 ends, subtract 128 "
            f"as int16. Otherwise: {remedy[0].lower()}{remedy[1:]}"
        )
    if values.dtype.kind not in "iu":
        raise InputError(f"The {what} is {values.dtype}, and must be int8. {remedy}")
    if values.size and not -128 <= values.min() <= values.max() <= 127:
        raise InputError(
            f"The {what} runs from {values.min()} to {values.max()}, beyond int8. {remedy}"
        )
    return np.asarray(values, np.int8, order="C")


@public
def load_network(model: str | os.PathLike[str] | bytes) -> Network:
    """Read a fully quantized int8 .tflite model. This needs the extra `networks`.

    Args:
        model: The file's path, or its bytes, as a converter returns them.

    Returns:
        The network, which runs on this computer or, by `Fleet.deploy`, on boards.

    Raises:
        InputError: The file is damaged, is too large, is not of int8, or has an operator that
            dotswarm lacks. The message names the layer and the remedy.
    """
    if isinstance(model, bytes | bytearray | memoryview):
        name, data = "The model", bytes(model)
    elif isinstance(model, str | os.PathLike):
        name, data = os.fspath(model), _read(Path(model))
    else:
        raise InputError(
            f"The model must be a .tflite file's path or bytes, not a {type(model).__name__}. "
            "Convert it first."
        )
    if data[4:8] != IDENTIFIER:
        known = [advice for start, advice in _LOOKALIKES.items() if data.startswith(start)]
        advice = known[0] if known else "Give the file that LiteRT's converter wrote."
        raise InputError(f"{name} is not a .tflite file. {advice}")
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {size(MAX_BYTES)}. Use a smaller network.")
    try:
        return Network(assemble(unpack(data)))
    except ModelError as error:
        raise InputError(f"{name} {error}") from None


def _read(path: Path) -> bytes:
    """Return a file's bytes, or one more than a model may have."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
