import numpy as np
import pytest

import dotswarm
from rig.board_programs import Chain, random_inputs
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
