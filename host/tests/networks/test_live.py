"""`infer` with a .tflite model. LiteRT, on the recorded features, gives the expected values."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import dotswarm
from dotswarm._fusion.live_network import LiveNetwork
from dotswarm._sensing import recordings
from rig.board_programs import SCALE, ZERO_POINT, Chain
from rig.tflite_files import run_litert

RATE, WINDOW, FRAMES, BANDS, WINDOWS = 200, 128, 4, 6, 6
ONE, TWO = "emulator://?boards=1&replay=one.npy", "emulator://?boards=2&replay=two.npy"


@pytest.fixture
def features(cli):
    """Record two boards of two channels. Return features by window, board, channel and frame."""
    signal = np.random.default_rng(0).normal(0, 2.5, (WINDOWS * WINDOW, 4))
    np.save("two.npy", signal)
    np.save("one.npy", signal[:, :2])
    options = "--rate", RATE, "--window", WINDOW, "--frames", FRAMES, "--bands", BANDS
    assert cli("record", "--label", "hum", "--fleet", TWO, *options)[0] == 0
    (recording,) = recordings.read(Path("recordings.jsonl"))
    rows = [[window["b0"], window["b1"]] for window in recording.windows]
    return np.array(rows, np.float32).reshape(WINDOWS, 2, 2, FRAMES, 3 + BANDS)


def saved(chain, name="model.tflite"):
    Path(name).write_bytes(model := chain.to_bytes())
    return model


def outputs(model, floats):
    """Return LiteRT's outputs, by window and board."""
    x = np.clip(np.round(floats / np.float32(SCALE)) + ZERO_POINT, -128, 127).astype(np.int8)
    return np.stack([run_litert(model, x[:, board]) for board in range(x.shape[1])], axis=1)


def from_logits(y):
    return softmax((y.astype(float) - ZERO_POINT) * SCALE, axis=-1)


def infer(cli, *options):
    status, output, notes = cli("infer", "model.tflite", "--labels", "hum, b,c", *options)
    assert status == 0, notes
    lines = [json.loads(line) for line in output.splitlines()]
    return np.array([list(line["probabilities"].values()) for line in lines]), lines, notes


@pytest.mark.parametrize(
    "arrange",
    [
        lambda own: np.moveaxis(own, 2, -1)[..., 3:, :],
        lambda own: np.moveaxis(own, 2, -1),
        lambda own: own.reshape(WINDOWS, 2, -1),
        lambda own: np.moveaxis(own, 2, -1)[..., 3:, :].reshape(WINDOWS, 2, FRAMES, -1),
    ],
    ids=["bands as an image", "all as an image", "as recorded", "bands by frame"],
)
def test_the_networks_shape_chooses_the_features(cli, features, arrange):
    floats = arrange(features)
    model = saved(Chain(*floats.shape[2:]).dense(3))
    odds, lines, notes = infer(cli, "--fleet", TWO)
    expected = from_logits(outputs(model, floats).max(axis=1))
    np.testing.assert_allclose(odds, expected, atol=1e-3)
    assert [line["label"] for line in lines] == [["hum", "b", "c"][n] for n in expected.argmax(1)]
    assert f"gets {sum(expected.argmax(1) == 0)} of 6 windows" in notes


def test_a_head_decides_on_the_pooled_embeddings_of_a_replayed_log(cli, features):
    floats = np.moveaxis(features, 2, -1)[..., 3:, :]
    model = saved(Chain(FRAMES, BANDS, 2).convolution(8, 3).dense(20))
    head = saved(Chain(20).dense(3).softmax(), "head.tflite")
    np.savetxt("log.csv", np.load("two.npy"), delimiter=",")
    odds, _, _ = infer(cli, "--head", "head.tflite", "--replay", "log.csv")
    expected = (run_litert(head, outputs(model, floats).max(axis=1)) + 128.0) / 256
    np.testing.assert_allclose(odds, expected, atol=1e-3)


def test_a_dead_board_is_named_and_one_that_restarts_is_used_again(features):
    floats = features.reshape(WINDOWS, 2, -1)
    model = saved(Chain(floats.shape[2]).dense(3))
    recorded = recordings.read(Path("recordings.jsonl"))
    live = LiveNetwork(dotswarm.load_network(model), None, recorded, ["hum", "b", "c"])
    np.save("two.npy", np.tile(np.load("two.npy"), (10, 1)))
    with dotswarm.connect(TWO) as fleet:
        predictions = live.infer(fleet, "auto", 2, 0)
        assert next(predictions).missing == []
        fleet.faults.kill(1)
        alone = next(predictions)
        fleet.faults.restart(1)
        *_, last = islice(predictions, 8)
        predictions.close()
    assert (alone.missing, alone.label) == (["b1"], "unknown")
    expected = from_logits(outputs(model, floats)[1, 0])
    np.testing.assert_allclose(list(alone.probabilities.values()), expected, atol=1e-3)
    assert last.missing == []


def test_a_board_samples_on_while_a_long_layer_runs(cli, features, caplog):
    floats = np.moveaxis(features, 2, -1)[:, :1]
    chain = Chain(*floats.shape[2:]).convolution(96, 1).convolution(160, 5).mean().dense(3)
    model = saved(chain)  # It takes 0.5 s of each window's 0.64, while a sample is due every 5 ms.
    odds, _, notes = infer(cli, "--fleet", ONE)
    np.testing.assert_allclose(odds, from_logits(outputs(model, floats)[:, 0]), atol=1e-3)
    assert "lost" not in notes + caplog.text


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((5, 6, 2), [], "takes (5, 6, 2). With --rate 200"),
        ((72,), ["--labels", "a,b"], "has 3 outputs, for the labels a and b"),
        ((72,), ["--recordings", "none.jsonl"], "none.jsonl has none"),
        ((72,), ["--rate", "5"], "Leave --stand-in and --rate out"),
        ((72,), ["--min-boards", "3"], "from 1 to the fleet's 2"),
        ((72,), ["--fleet", "emulator://?boards=1&replay=two.npy"], "has 4 channels"),
        ((72,), ["--fleet", f"{TWO}&roles=sensors"], "lacks the network role"),
        ((72,), ["--fleet", f"{TWO}&ram=1000"], "of RAM"),
    ],
)
def test_what_cannot_run_says_why(cli, features, shape, options, cause):
    saved(Chain(*shape).dense(3))
    status, output, notes = cli("infer", "model.tflite", "--labels=a,b,c", "--fleet", TWO, *options)
    assert (status != 0, output) == (True, "")
    assert cause in " ".join(notes.split())


def test_the_service_says_which_commands_take_a_network(cli):
    saved(Chain(72).dense(3))
    status, _, notes = cli("serve", "model.tflite", "--fleet", "emulator://", "--port", 0)
    assert status != 0
    assert "only `dotswarm infer` and `run` take" in notes
