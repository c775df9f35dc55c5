import numpy as np
import pytest

import dotswarm
from dotswarm import FusionClassifier, FusionRegressor
from dotswarm._nn.layers import IntegerEncoder
from rig.emulator import repeat_frames_late

RNG = np.random.default_rng(0)
VIEWS = [RNG.normal(size=(600, width)) for width in (3, 6, 2)]
# No view says anything alone.
LABELS = (VIEWS[0][:, 0] > 0) ^ (VIEWS[1][:, 4] > 0)


def small(kind=FusionClassifier, steps=8):
    return kind(6, hidden=(10,), head=(32,), steps=steps, dropout=0, noise=0.05)


def train(url, model, mode="auto", y=LABELS, late=0):
    with dotswarm.connect(f"emulator://?boards=3&{url}") as fleet:
        if late:
            repeat_frames_late(fleet, late)
        return model.fit(VIEWS, y, fleet, mode), fleet.traffic


@pytest.mark.slow
def test_the_boards_learn_what_fixed_encoders_cannot(monkeypatch):
    learnt = train("link=espnow&loss=0.05", small(steps=120))[0].score(VIEWS, LABELS)
    monkeypatch.setattr("dotswarm._fusion.fleet_training._RATE", 0)
    assert learnt > small(steps=120).fit(VIEWS, LABELS).score(VIEWS, LABELS) - 0.05
    assert train("link=ideal", small(steps=120))[0].score(VIEWS, LABELS) < learnt - 0.15


@pytest.mark.slow
def test_a_regressor_learns_on_the_fleet():
    y = 40 * VIEWS[0][:, 0] - 25 * VIEWS[2][:, 1]
    assert train("link=ideal", small(FusionRegressor, 100), y=y)[0].score(VIEWS, y) > 0.9


def test_every_mode_trains_the_same_model_and_so_do_repeated_frames():
    expected = train("link=slotted", small(), "gather")[0].transform(VIEWS)
    for mode in ("overhear", "bitwise"):
        model = train("link=slotted", small(), mode, late=0.01)[0]
        np.testing.assert_array_equal(model.transform(VIEWS), expected)


def test_samples_are_placed_once():
    short, long = (train("link=ideal", small(steps=steps))[1] for steps in (1, 9))
    assert short.shard_bytes_sent == long.shard_bytes_sent < 1.1 * 2 * 600 * 11


def test_the_model_on_the_host_is_the_one_that_the_boards_hold():
    layers = small().fit(VIEWS, LABELS).fitted_.network.encoders[1]
    held, samples = IntegerEncoder(layers, headroom=4), RNG.integers(-999, 999, (50, 6))
    read_back = IntegerEncoder(held.layers_from(held.as_bytes()))
    np.testing.assert_array_equal(read_back.encode(samples), held.encode(samples))


def test_a_board_that_dies_is_named_and_its_view_then_counts_for_nothing():
    with pytest.warns(dotswarm.MissingBoardsWarning, match=r"\[2\]"):
        model = train("dead=2", small())[0]
    np.testing.assert_array_equal(model.transform(VIEWS), model.transform([*VIEWS[:2], None]))


def test_samples_that_do_not_fit_are_refused_with_both_sizes():
    with pytest.raises(dotswarm.CapacityError, match=r"needs 7\.6 kB.* has 5\.0 kB free"):
        train("ram=5000", small())


def test_only_max_pooling_trains_on_a_fleet():
    with pytest.raises(dotswarm.InputError, match="max pooling"):
        train("", FusionClassifier(pooling="mean"))
