"""A network on the host gives the bits of LiteRT's reference kernels."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from dotswarm._networks import graph
from dotswarm._networks.arithmetic import run_layer
from dotswarm._networks.reader.operators import OPERATORS
from dotswarm._networks.reader.records import unpack
from rig.random_networks import STAGES, random_model
from rig.tflite_files import ModelWriter, litert_tensors, run_litert

MODELS = Path(__file__).parent / "models"
SEEDS = range(20 * len(STAGES))
MLPERF_TINY = [
    "ad01_int8",
    "kws_ref_model",
    "pretrainedResnet_quant",
    "str_ww_ref_model",
    "vww_96_int8",
]


def inputs_for(network, count):
    """Noise of every strength about every level, after the two constant extremes."""
    rng = np.random.default_rng(0)
    each = (count, *[1] * len(network.input_shape))
    noise = rng.normal(size=(count, *network.input_shape))
    batch = rng.uniform(-60, 60, each) + rng.uniform(2, 90, each) * noise
    batch[0], batch[1] = -128, 127
    return batch.clip(-128, 127).astype(np.int8)


def assert_every_layer_equals_litert(model, count):
    network = dotswarm.load_network(model)
    batch = inputs_for(network, count)
    values = {network.graph.input: batch}
    for layer in network.graph.layers:
        values[layer.output] = run_layer(layer, *(values[one] for one in layer.inputs))
    in_file = len(unpack(model).tensors)
    layers = [layer for layer in network.graph.layers if layer.output.index < in_file]
    y, *tensors = litert_tensors(model, batch, [None, *(one.output.index for one in layers)])
    for layer, expected in zip(layers, tensors, strict=True):
        assert np.array_equal(values[layer.output].ravel(), expected.ravel()), str(layer)
    np.testing.assert_array_equal(network.predict(batch), y, strict=True)


@pytest.mark.parametrize("stage", STAGES)
def test_random_models_equal_litert_at_every_layer(stage):
    for seed in SEEDS[list(STAGES).index(stage) :: len(STAGES)]:
        assert_every_layer_equals_litert(random_model(seed), 6)


def test_the_random_models_have_every_operator_and_option():
    models = [random_model(seed) for seed in SEEDS]
    operators = [one for model in models for one in unpack(model).operators]
    assert {one.name for one in operators} >= set(OPERATORS)

    def seen(name, option):
        return {one.options[option] for one in operators if one.name == name}

    sliding = ["CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"]
    for name in [*sliding, "ADD", "FULLY_CONNECTED"]:
        assert seen(name, "FusedActivationFunction") == {0, 1, 2, 3}, name
    for name in sliding:
        assert seen(name, "Padding") == {0, 1}
        assert seen(name, "StrideH") == seen(name, "StrideW") == {1, 2, 3}
    for name in sliding[:2]:
        assert seen(name, "DilationHFactor") == seen(name, "DilationWFactor") == {1, 2, 3}
    assert seen("MEAN", "KeepDims") == seen("FULLY_CONNECTED", "KeepNumDims") == {False, True}

    layers = [one for model in models for one in dotswarm.load_network(model).graph.layers]
    for kind in (graph.Convolution, graph.Depthwise, graph.FullyConnected):
        own = [one for one in layers if isinstance(one, kind) and len(one.bias) > 3]
        assert {len(set(one.rescale.multiplier)) == 1 for one in own} == {False, True}
        assert {(one.rescale.shift > 0).any() for one in own} == {False, True}
        assert kind is graph.Convolution or {one.bias.any() for one in own} == {False, True}
    assert {one.depth_multiplier for one in layers if isinstance(one, graph.Depthwise)} == {1, 2, 3}


@pytest.mark.parametrize("name", MLPERF_TINY)
def test_mlperf_tiny_equals_litert_at_every_layer_on_100_inputs(name, dataset):
    model = dataset("find", f"mlperf_tiny/{name}.tflite").read_bytes()
    assert_every_layer_equals_litert(model, 100)


@pytest.mark.parametrize("name", ["sequence", "dilated"])
def test_keras_models_equal_litert_at_every_layer(name):
    assert_every_layer_equals_litert((MODELS / f"{name}.tflite").read_bytes(), 20)


def with_ends(ends):
    return [(MODELS / f"image_{ends}.tflite").read_bytes()] + [
        random_model(seed, ends) for seed in range(2 * len(STAGES))
    ]


def test_uint8_ends_are_int8_ones_128_lower():
    for model in with_ends("uint8"):
        network = dotswarm.load_network(model)
        batch = inputs_for(network, 6)
        expected = run_litert(model, (batch.astype(int) + 128).astype(np.uint8))
        assert np.array_equal(network.predict(batch), expected.astype(int) - 128)


def test_quantize_and_dequantize_equal_a_models_float_ends():
    for model in with_ends("float32"):
        network = dotswarm.load_network(model)
        # Half of these lie between two steps, and some beyond the range.
        halves = np.random.default_rng(0).integers(-300, 300, (6, *network.input_shape))
        reals = ((halves / 2 - network.input_zero_point) * network.input_scale).astype(np.float32)
        y = network.dequantize(network.predict(network.quantize(reals)))
        np.testing.assert_array_equal(y, run_litert(model, reals), strict=True)


def dense(scales, output_scale, bias):
    """A model that rescales `x + bias` in each channel."""
    writer = ModelWriter()
    x, y = writer.tensor([1, 1], 1.0), writer.tensor([1, len(bias)], output_scale)
    weights = writer.constant(np.ones((len(bias), 1), np.int8), scales)
    writer.operator("FULLY_CONNECTED", [x, weights, writer.integers(bias)], y)
    return writer.finish(x, y)


EVERY_INT8 = np.arange(-128, 128, dtype=np.int8)[:, None]


@pytest.mark.parametrize("divisor", [2, 6, 10, 12])
def test_a_dense_layer_rounds_exact_halves_away_from_zero(divisor):
    model = dense([1.0, 1.0], divisor, [0, 1])
    assert np.array_equal(
        dotswarm.load_network(model).predict(EVERY_INT8), run_litert(model, EVERY_INT8)
    )


def test_a_dense_layer_steps_where_litert_does_even_when_31_bits_cannot_tell():
    rng = np.random.default_rng(0)
    scales = rng.uniform(1e-7, 2e-7, 500).astype(np.float32)
    at_a_step = (rng.integers(-100, 100, 500) + 0.5) * np.float64(np.float32(0.9)) / scales
    model = dense(scales, 0.9, at_a_step)
    y = dotswarm.load_network(model).predict(EVERY_INT8)
    assert np.array_equal(y, run_litert(model, EVERY_INT8))
    assert (y[0] != y[-1]).all()


@pytest.mark.parametrize(("name", "width"), [("SOFTMAX", 2), ("SOFTMAX", 256), ("LOGISTIC", 256)])
def test_probabilities_equal_litert_at_any_scale(name, width):
    rows = np.random.default_rng(0).permutation(np.arange(2048)).astype(np.int8)
    batch = rows.reshape(1, -1, width)
    for scale in np.geomspace(1e-6, 100, 40):
        writer = ModelWriter()
        x, y = writer.tensor(batch.shape, scale, 11), writer.tensor(batch.shape, 1 / 256, -128)
        model = writer.finish(x, writer.operator(name, [x], y, beta=1.0))
        assert np.array_equal(dotswarm.load_network(model).predict(batch), run_litert(model, batch))


@pytest.fixture(scope="module")
def network():
    return dotswarm.load_network(MODELS / "sequence.tflite")


def test_a_batch_may_be_empty_a_list_or_longer_than_one_part(network):
    batch = inputs_for(network, 2000)
    y = network.predict(batch)
    assert np.array_equal(y, run_litert((MODELS / "sequence.tflite").read_bytes(), batch))
    assert np.array_equal(network.predict(batch[:3].tolist()), y[:3])
    assert np.array_equal(network.predict(np.asfortranarray(batch[:3])), y[:3])
    assert network.predict(batch[:0]).shape == (0, 2)


def test_a_network_can_be_pickled(network):
    batch = inputs_for(network, 3)
    assert np.array_equal(
        pickle.loads(pickle.dumps(network)).predict(batch), network.predict(batch)
    )


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.zeros((16, 3), np.int8), r"\(n, 16, 3\), not \(16, 3\). For one input, give x\[None\]"),
        (np.zeros((1, 3, 16), np.int8), r"not \(1, 3, 16\)"),
        (np.zeros((1, 16, 3)), "float64.*quantize"),
        (np.zeros((1, 16, 3), np.uint8), "uint8.*subtract 128"),
        (np.full((1, 16, 3), 200), "200, beyond int8"),
        ("x.npy", "not a file's name"),
    ],
)
def test_a_batch_that_is_not_the_networks_int8_is_refused(network, batch, message):
    with pytest.raises(dotswarm.InputError, match=message):
        network.predict(batch)


def test_quantize_holds_huge_values_to_the_ends_and_refuses_nan(network):
    assert network.quantize([-1e80, 0, 1e80]).tolist() == [-128, network.input_zero_point, 127]
    with pytest.raises(dotswarm.InputError, match=r"NaN at index \[1\]"):
        network.quantize([0, np.nan])
