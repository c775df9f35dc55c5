"""Networks on boards. LiteRT's reference kernels, or the host, give the expected values."""

import json
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from rig.board_programs import Chain, random_inputs
from rig.random_networks import STAGES, random_model
from rig.tflite_files import run_litert

ROLES = "network", "pooling"


def classifier():
    chain = Chain(12, 12, 3).convolution(8, 3, stride=2)
    skipped = chain.last
    return chain.depthwise(3).convolution(8, 1).add(skipped).mean().dense(5).softmax().to_bytes()


def test_a_shared_batch_has_the_bits_of_litert(open_fleet):
    fleet, model = open_fleet(needs=ROLES), classifier()
    network = dotswarm.load_network(model)
    x = random_inputs(network, 6)
    with fleet.deploy(network) as on_boards:
        np.testing.assert_array_equal(on_boards.predict(x), run_litert(model, x), strict=True)


def test_random_models_of_every_operator_have_the_bits_of_litert(open_fleet, is_simulated, link):
    if is_simulated and link != "wifi":
        pytest.skip("one link is enough")
    fleet = open_fleet(needs=ROLES, **{"boards": 1} if is_simulated else {})
    for seed in range(2000, 2000 + len(STAGES)):
        network = dotswarm.load_network(model := random_model(seed))
        x = random_inputs(network, 1, seed)
        with fleet.deploy(network) as on_boards:
            np.testing.assert_array_equal(on_boards.predict(x), run_litert(model, x), f"{seed}")


def test_a_network_outlasts_a_death_and_stays_in_flash_across_a_restart(open_fleet):
    fleet = open_fleet(boards=2, dead=0, needs=ROLES)
    network = dotswarm.load_network(classifier())
    x = random_inputs(network, 3)
    with fleet.deploy(network) as on_boards:
        result = on_boards.compute(x)
    np.testing.assert_array_equal(result.y, network.predict(x))
    assert result.boards.tolist() == [1, 1, 1]
    fleet.faults.restart(0)
    fleet.faults.kill(1)
    uploaded = fleet.traffic.shard_bytes_sent
    with fleet.deploy(network) as on_boards:
        np.testing.assert_array_equal(on_boards.predict(x), network.predict(x))
    assert fleet.traffic.shard_bytes_sent == uploaded


def test_the_fleet_pools_each_boards_own_encoder(open_fleet):
    fleet = open_fleet(needs=ROLES)
    if len(fleet.boards) < 2:
        pytest.skip("it needs two boards")
    encoders = [Chain(6, 5 + n, 2, seed=n).convolution(20, 3).mean().load() for n in range(2)]
    head, views = Chain(20).dense(3).load(), [random_inputs(one, 2) for one in encoders]
    with fleet.deploy(encoders, head=head) as on_boards:
        result = on_boards.compute(views)
    embeddings = np.array([one.predict(view) for one, view in zip(encoders, views, strict=True)])
    np.testing.assert_array_equal(result.pooled, embeddings.max(axis=0), strict=True)
    np.testing.assert_array_equal(result.winners, embeddings.argmax(axis=0))
    np.testing.assert_array_equal(result.y, head.predict(embeddings.max(axis=0)))
    assert result.missing == []


def test_infer_runs_a_network_on_live_features(cli, url_with, rng):
    np.save("signal.npy", rng.normal(0, 2.5, (3 * 256, 4)))
    fleet = "--fleet", url_with(boards=2, replay="signal.npy")
    sampling = "--rate", 4000, "--window", 256, "--frames", 4, "--bands", 6
    assert cli("record", "--label", "hum", *fleet, *sampling)[0] == 0
    with open("recordings.jsonl") as file:
        windows = [line["features"] for line in map(json.loads, file) if "features" in line]
    features = np.array([[window["b0"], window["b1"]] for window in windows]).reshape(6, 2, 4, 9)
    model = Chain(4, 6, 2).convolution(8, 3).dense(3).softmax().to_bytes()
    Path("model.tflite").write_bytes(model)

    status, output, notes = cli("infer", "model.tflite", "--labels", "hum,b,c", *fleet)
    assert status == 0, notes
    odds = [list(json.loads(line)["probabilities"].values()) for line in output.splitlines()]
    x = dotswarm.load_network(model).quantize(np.moveaxis(features, 1, -1)[:, :, 3:])
    expected = (run_litert(model, x).reshape(3, 2, 3).max(axis=1) + 128.0) / 256
    np.testing.assert_allclose(odds, expected, atol=1e-3)
