"""A model that cannot run is refused with its layer, its sizes and a remedy."""

import gzip
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from rig.random_networks import random_model
from rig.tflite_files import ModelWriter

MODELS = Path(__file__).parent / "models"
SLIDE = {"strideH": 1, "strideW": 1}
IMAGE = [1, 4, 4, 2]


def refusal(model):
    with pytest.raises(dotswarm.InputError) as caught:
        dotswarm.load_network(model)
    return str(caught.value)


def one_operator(name, operands=lambda writer: [], shape=IMAGE, result=IMAGE, scale=1.0, **options):
    """A writer that holds a model of one operator, whose further operands a function makes."""
    writer = ModelWriter()
    x, y = writer.tensor(shape, 1.0), writer.tensor(result, scale)
    writer.finish(x, writer.operator(name, [x, *operands(writer)], y, **options))
    return writer


def weights(shape, value=1, **quantization):
    quantization = {"scale": 1.0, **quantization}
    return lambda writer: [writer.constant(np.full(shape, value, np.int8), **quantization)]


def integers(*lists):
    return lambda writer: [writer.integers(values) for values in lists]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            "image_hybrid",
            "has only its weights quantized: layer 0 (CONV_2D) works on float32. Convert",
        ),
        ("image_int16", "is not an int8 model: layer 1 (CONV_2D) works on int16. Convert"),
        ("dilated_open_batch", "layer 0 (SPACE_TO_BATCH_ND). It has none for BATCH_TO_SPACE_ND"),
        ("dilated_open_batch", "a batch size of 1"),
    ],
)
def test_keras_models_of_other_kinds_are_named(name, words):
    message = refusal(MODELS / f"{name}.tflite")
    assert message.startswith(str(MODELS / name))
    assert words in message


def test_a_float_model_is_named(dataset):
    model = dataset("find", "mlperf_tiny/pretrainedResnet.tflite")
    assert "is a float model: layer 0 (CONV_2D) works on float32" in refusal(model)


def test_a_float_layer_among_int8_ones_is_named():
    writer = ModelWriter()
    x, y = writer.tensor(IMAGE, 1.0), writer.tensor(IMAGE, 1.0)
    floats = writer.operator("DEQUANTIZE", [x], writer.tensor(IMAGE, dtype="float32"))
    floats = writer.operator("LOGISTIC", [floats], writer.tensor(IMAGE, dtype="float32"))
    model = writer.finish(x, writer.operator("QUANTIZE", [floats], y))
    assert "is only partly quantized: layer 1 (LOGISTIC) works on float32" in refusal(model)


CASES = {
    "no operator for layer 0 (TILE). Upsample with a Dense": lambda: one_operator("TILE"),
    "no operator for layer 0 (TANH). Use ReLU": lambda: one_operator("TANH"),
    "no operator for layer 0 (MUL). Scale the inputs": lambda: one_operator("MUL", weights([2])),
    "no operator for layer 0 (COS). Build": lambda: one_operator("COS"),
    "(ADD) has a constant": lambda: one_operator("ADD", weights([2])),
    "filters of 1 channels for an input of 2": lambda: one_operator(
        "CONV_2D", weights([2, 1, 1, 1]), **SLIDE
    ),
    "zero point is not 0": lambda: one_operator("CONV_2D", weights([2, 1, 1, 2], zero_point=3)),
    "3 scales for 2 channels": lambda: one_operator("CONV_2D", weights([2] * 4, scale=[1] * 3)),
    "the fused activation 4": lambda: one_operator(
        "CONV_2D", weights([2, 1, 1, 2]), fusedActivationFunction=4, **SLIDE
    ),
    "with the stride (0, 0)": lambda: one_operator("CONV_2D", weights([2, 1, 1, 2])),
    "has the shape (1, 4, 4, 3), and is declared as (1, 4, 4, 2)": lambda: one_operator(
        "CONV_2D", weights([3, 1, 1, 2]), **SLIDE
    ),
    "reorders the values": lambda: one_operator("TRANSPOSE", integers([0, 2, 1, 3])),
    "slices the shape": lambda: one_operator("STRIDED_SLICE", integers([0], [0], [1, -1, 1, 1])),
    "the axes [1, 3] of the shape": lambda: one_operator("MEAN", integers([1, 3])),
    "pads the batch": lambda: one_operator("PAD", integers([[1, 0], [0, 0], [0, 0], [0, 0]])),
    "cannot give the shape (1, 5)": lambda: one_operator("RESHAPE", integers([1, 5])),
    "another scale or zero point": lambda: one_operator(
        "MAX_POOL_2D", scale=2.0, filterHeight=1, filterWidth=1, **SLIDE
    ),
    "needs the output scale 1/256": lambda: one_operator("SOFTMAX", beta=1.0),
    "takes the shape (8, 4). Give the model's input": lambda: one_operator("RESHAPE", shape=[8, 4]),
    "its input has the shape (1, 50000, 50000, 3), or 7,500,000,000 values": lambda: one_operator(
        "RESHAPE", shape=[1, 50_000, 50_000, 3]
    ),
    "1,000,000,000,000 operations": lambda: one_operator(
        "MAX_POOL_2D",
        shape=[1, 1000, 1000, 1],
        result=[1, 1000, 1000, 1],
        filterHeight=1000,
        filterWidth=1000,
        **SLIDE,
    ),
    "(MEAN) could overflow 32 bits": lambda: one_operator(
        "MEAN", integers([1]), [1, 9_000_000, 1], [1, 1]
    ),
    "(QUANTIZE) could overflow 32 bits": lambda: one_operator("QUANTIZE", scale=1e-9),
}


@pytest.mark.parametrize("words", CASES)
def test_an_operator_that_cannot_run_is_named(words):
    assert words in refusal(CASES[words]().pack())


def test_a_sum_is_refused_only_if_some_input_overflows_it():
    def model(depth):
        shape, filled = [1, depth], weights([1, depth], -127)
        return one_operator("FULLY_CONNECTED", filled, shape, [1, 1], 2.0**25).pack()

    most = 2**31 // (127 * 128) - 1
    worst = np.full((1, most), -128, np.int8)
    assert dotswarm.load_network(model(most)).predict(worst).tolist() == [[64]]
    assert "could overflow 32 bits: a sum in its channel 0 can reach 2.15e+09" in refusal(
        model(most + 2)
    )


def test_open_sides_and_second_inputs_are_refused():
    writer = one_operator("QUANTIZE")
    writer.graph.tensors[0].shapeSignature = [-1, -1, -1, 2]
    assert "takes the shape (None, None, None, 2). Give" in refusal(writer.pack())
    writer.graph.inputs = [0, 1]
    assert "has 2 inputs and 1 output" in refusal(writer.pack())


@pytest.mark.parametrize("absent", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operator_is_known_by_either_of_its_codes(absent):
    writer = one_operator("MUL", lambda writer: [0])
    setattr(writer.model.operatorCodes[0], absent, 0)
    assert "layer 0 (MUL)" in refusal(writer.pack())


def test_a_reshape_whose_sides_are_only_known_at_run_time_is_not_guessed():
    writer = one_operator(
        "RESHAPE", lambda writer: [writer.tensor([2], dtype="int32")], result=[1, 1]
    )
    writer.graph.tensors[1].shapeSignature = [-1, -1]
    assert "leaves several sides of the shape (-1, -1) open" in refusal(writer.pack())


def test_a_custom_operators_name_cannot_reach_the_terminal_as_it_is():
    writer = one_operator("CUSTOM")
    writer.model.operatorCodes[0].customCode = "edgetpu\x1b[2J"
    assert r"(CUSTOM edgetpu\x1b[2J)" in refusal(writer.pack())


def test_constants_after_the_flatbuffer_are_read():
    writer = one_operator("FULLY_CONNECTED", weights([1, 2]), [1, 2], [1, 1])
    buffer = writer.model.buffers[1]
    buffer.data, buffer.offset, buffer.size = None, 1024, 2
    model = writer.pack().ljust(1024) + bytes([3, 5])
    assert dotswarm.load_network(model).predict([[2, 1]]).tolist() == [[11]]
    assert "cut short" in refusal(model[:-1])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is not a .tflite file"),
        (b"PK\3\4" + bytes(40), ".keras"),
        (b"\x89HDF\r\n\x1a\n", ".h5"),
        (gzip.compress(b"model", mtime=0), "Unpack it"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (object(), "path or bytes, not"),
    ],
)
def test_what_is_no_model_is_named(content, words):
    assert words in refusal(content)


def test_a_missing_or_huge_file_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "model.tflite")
    with (tmp_path / "model.tflite").open("wb") as file:
        file.write(b"\0\0\0\0TFL3")
        file.truncate(65_000_000)
    assert "over the limit of 64.0 MB" in refusal(tmp_path / "model.tflite")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite", None)
    with pytest.raises(dotswarm.Error, match=r"pip install .*\[networks\]"):
        dotswarm.load_network(random_model(0))


def test_a_file_that_is_cut_short_is_refused_unless_nothing_that_counts_is_lost():
    model = (MODELS / "sequence.tflite").read_bytes()
    batch = np.random.default_rng(0).integers(-128, 128, (4, 16, 3))
    expected = dotswarm.load_network(model).predict(batch)
    for length in [*range(8, len(model), 97), *range(len(model) - 16, len(model))]:
        try:
            outcome = np.array_equal(dotswarm.load_network(model[:length]).predict(batch), expected)
        except dotswarm.InputError as error:
            outcome = "is damaged" in str(error)
        assert outcome, length


def mutations(seed, count):
    """Yield copies of a model in which one byte, or one word that may be a count, is wrong."""
    rng = np.random.default_rng(seed)
    model = random_model(seed, ("int8", "uint8", "float32")[seed % 3])
    # Counts, indices and offsets are small words. The others are mostly weights.
    small = np.flatnonzero(np.frombuffer(model, "<u4", len(model) // 4) < 2**16)
    for _ in range(count):
        data = bytearray(model)
        if rng.random() < 0.3:
            data[rng.integers(len(data))] = rng.integers(256)
        else:
            word = rng.choice([-2, -1, 0, 1, 2, 3, 5, 9, 1000, 2**20, 2**31 - 1, -(2**31)])
            np.frombuffer(data, "<i4", len(data) // 4)[rng.choice(small)] = word
        yield bytes(data)


def test_a_mutated_file_runs_or_is_refused_in_little_memory():
    outcomes = []
    tracemalloc.start()
    try:
        for model in (one for seed in range(14) for one in mutations(seed, 15)):
            try:
                network = dotswarm.load_network(model)
            except dotswarm.InputError:
                outcomes.append("refused")
                continue
            y = network.predict(np.ones((1, *network.input_shape), np.int8))
            assert y.shape == (1, *network.output_shape)
            outcomes.append("ran")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
    assert outcomes.count("refused") > len(outcomes) / 2
    assert "ran" in outcomes
