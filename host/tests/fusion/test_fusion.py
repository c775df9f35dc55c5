import json
import zipfile

import numpy as np
import pytest

import dotswarm
from dotswarm._nn.layers import EMBEDDING_STEPS, FINE_STEPS, IntegerEncoder
from dotswarm._nn.network import Network
from rig.emulator import (
    repeat_frames_late,
)

RNG = np.random.default_rng(0)
# Each view tells one bit of the label, in its own units, so that no view is enough alone.
BITS = RNG.integers(2, size=(2, 400))
VIEWS = [
    (BITS[0][:, None] + RNG.normal(0, 0.1, (400, 3))) * 1e-6,
    (BITS[1][:, None] + RNG.normal(0, 0.1, (400, 7))) * 1e4 + 1e9,
]
LABELS = np.array(["ruhig", "läuft"])[BITS[0] ^ BITS[1]]


@pytest.fixture(scope="module")
def model():
    named = {"b1": VIEWS[0][:300], "b0": VIEWS[1][:300]}
    return dotswarm.FusionClassifier(8, hidden=(16,), steps=300).fit(named, LABELS[:300])


@pytest.mark.parametrize("pooling", ["max", "mean", "concat"])
def test_gradients_match_finite_differences(pooling):
    rng = np.random.default_rng(0)
    network = Network.drawn([3, 2], [5, 4], [6, 2], pooling, rng)
    for layer in network.layers():
        layer.weights, layer.bias = layer.weights.astype(float), rng.normal(size=len(layer.bias))
    views = [rng.normal(size=(9, width)) for width in (3, 2)]
    present = np.array([[True] * 9, [True, False, True] * 3])
    outputs, backward = network.forward(views, present, quantize=False)
    gradients = backward(outputs)
    for layer in network.layers():
        direction = rng.normal(size=layer.weights.shape)
        layer.weights += 1e-7 * direction
        change = (
            np.square(network.forward(views, present, False)[0]).sum() - np.square(outputs).sum()
        )
        layer.weights -= 1e-7 * direction
        expected = (gradients[id(layer)][0] * direction).sum()
        assert change / 2e-7 == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_training_rounds_as_the_boards_do():
    rng = np.random.default_rng(0)
    network = Network.drawn([30], [20, 10], [1], "max", rng)
    network.head.clear()
    samples = rng.integers(-600, 600, (200, 30), np.int16)
    trained = network.forward([samples / FINE_STEPS], np.ones((1, 200), bool), quantize=True)[0]
    difference = trained * EMBEDDING_STEPS - IntegerEncoder(network.encoders[0]).encode(samples)
    assert np.abs(difference).max() <= 1  # Only halves round the other way.
    assert np.count_nonzero(difference) < 0.02 * difference.size


def test_views_in_any_units_are_fused(model):
    held_out = [view[300:] for view in VIEWS]
    assert model.score(held_out, LABELS[300:]) >= 0.97
    assert model.score([held_out[0], None], LABELS[300:]) < 0.7
    assert model.classes_.tolist() == ["läuft", "ruhig"]
    np.testing.assert_allclose(model.predict_proba(held_out).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_a_regressor_learns_a_sum(outputs):
    y = np.multiply.outer(BITS.sum(axis=0), np.full(outputs, 50.0)) + 1000
    model = dotswarm.FusionRegressor(8, steps=300).fit([view[:300] for view in VIEWS], y[:300])
    held_out = [view[300:] for view in VIEWS]
    assert model.predict(held_out).shape == y[300:].shape
    assert model.score(held_out, y[300:]) > 0.95


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
def test_every_mode_gives_the_hosts_answer_under_loss_and_late_frames(model, mode):
    rng = np.random.default_rng(0)
    X, w = rng.integers(-128, 128, (2, 20, 20))
    # So little memory that the samples go in several lots.
    with dotswarm.connect("emulator://?boards=3&link=espnow&loss=0.1&ram=3000") as fleet:
        repeat_frames_late(fleet, 1)
        A = fleet.load(X)
        for _ in range(2):  # Products use the same vectors on a board.
            np.testing.assert_array_equal(
                model.transform(VIEWS, fleet, mode), model.transform(VIEWS)
            )
            np.testing.assert_array_equal(A @ w, X @ w)


def test_views_are_bound_to_board_names(model):
    with (
        dotswarm.connect("emulator://?boards=1") as fleet,
        pytest.warns(dotswarm.MissingBoardsWarning, match="b1"),
    ):
        pooled = model.transform(VIEWS, fleet)
    np.testing.assert_array_equal(pooled, model.transform({"b0": VIEWS[1]}))


def test_an_encoder_too_large_is_refused_with_both_sizes(model):
    with (
        dotswarm.connect("emulator://?boards=2&ram=256") as fleet,
        pytest.raises(dotswarm.CapacityError, match=r"needs 318 B, .* has 256 B free"),
    ):
        model.predict(VIEWS, fleet)


def test_the_same_seed_gives_the_same_model():
    first = dotswarm.FusionClassifier(4, steps=20, seed=3)
    second = dotswarm.FusionClassifier().set_params(**first.get_params())
    answers = [one.fit(VIEWS, LABELS).predict_proba(VIEWS) for one in (first, second)]
    np.testing.assert_array_equal(*answers)


def test_a_saved_model_opens_whole(model, tmp_path):
    regressor = dotswarm.FusionRegressor(4, "concat", (), steps=5).fit(VIEWS, BITS[0])
    for saved in (model, regressor):
        saved.save(tmp_path / "m")
        loaded = dotswarm.load_model(tmp_path / "m")
        assert (type(loaded), loaded.get_params()) == (type(saved), saved.get_params())
        assert loaded.fitted_.names == saved.fitted_.names
        np.testing.assert_array_equal(loaded.predict(VIEWS), saved.predict(VIEWS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "later dotswarm"),
        ({"views": 3}, "damaged"),
        ({"layers": [1, 2]}, "damaged"),
        ({"names": [[0]] * len(VIEWS)}, "damaged"),
        ({"channels": []}, "damaged"),
        ({"kind": "os.system"}, "damaged"),
        ({"meaning": {"classes": [1]}}, "damaged"),
        ({"meaning": {"colours": [1, 2]}}, "damaged"),
    ],
)
def test_a_file_that_does_not_add_up_is_refused(model, tmp_path, change, message):
    model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as old, zipfile.ZipFile(tmp_path / "n", "w") as new:
        new.writestr("model.json", json.dumps({**json.loads(old.read("model.json")), **change}))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    with pytest.raises(dotswarm.InputError, match=message):
        dotswarm.load_model(tmp_path / "n")


def test_a_damaged_file_is_refused_or_unharmed(model, tmp_path):
    model.save(tmp_path / "m")
    data, refused = (tmp_path / "m").read_bytes(), 0
    for at in range(0, len(data), 97):
        (tmp_path / "m").write_bytes(data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :])
        try:
            loaded = dotswarm.load_model(tmp_path / "m")
        except dotswarm.InputError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.predict_proba(VIEWS), model.predict_proba(VIEWS))
    assert refused > 50


@pytest.mark.parametrize(
    ("params", "views", "labels", "message"),
    [
        ({"embedding": 0}, VIEWS, LABELS, "embedding must be from 1 to 512"),
        ({"hidden": 64}, VIEWS, LABELS, r"as \(64,\)"),
        ({"pooling": "sum"}, VIEWS, LABELS, "max, mean and concat"),
        ({"views": [[0], [3]]}, VIEWS[0], LABELS, "column 3, and the table's are 0 to 2"),
        ({"views": {"a": ["t"]}}, VIEWS[0], LABELS, "the table has no names"),
        ({"views": [0, 1]}, VIEWS[0], LABELS, "a list of columns"),
        ({}, [], LABELS, "no samples"),
        ({}, [VIEWS[0], VIEWS[1][:5]], LABELS, "5 and 400 samples"),
        ({}, [VIEWS[0] * np.nan], LABELS, "view 0 has NaN"),
        ({}, [VIEWS[0], None], LABELS, "every view"),
        ({}, VIEWS, LABELS[:9], "400 samples and 9 targets"),
        ({}, VIEWS, ["a", float("nan")] * 200, "none missing"),
        ({}, VIEWS, [[1], [1, 2]] * 200, "one for each sample"),
        ({}, dict(enumerate(VIEWS)), LABELS, "board names as its keys"),
        ({}, VIEWS, VIEWS[0][:, 0], "use a regressor"),
    ],
)
def test_a_bad_fit_is_named(params, views, labels, message):
    with pytest.raises(dotswarm.InputError, match=message):
        dotswarm.FusionClassifier(**params).fit(views, labels)


def test_a_bad_prediction_is_named(model):
    for labels in (LABELS[:1], BITS[0]):
        with pytest.raises(dotswarm.InputError, match="Give 400 labels, of the kind"):
            model.score(VIEWS, labels)
    with pytest.raises(dotswarm.Error, match="Call fit first"):
        dotswarm.FusionClassifier().predict(VIEWS)
    for views, message in (
        (VIEWS[::-1], "has 7 inputs, and had 3"),
        (VIEWS[0], "a list of arrays"),
        (VIEWS[:1], "has 2 views, and got 1"),
        ({"b7": VIEWS[0]}, "the model's are 'b1' and 'b0'"),
    ):
        with pytest.raises(dotswarm.InputError, match=message):
            model.predict(views)


def test_a_column_that_was_constant_in_training_counts_for_nothing():
    view = np.column_stack([np.arange(300.0), np.full(300, 24.94)])
    model = dotswarm.FusionClassifier(steps=5).fit([view], view[:, 0] > 99)
    np.testing.assert_array_equal(
        model.transform([view + np.array([0, 0.01])]), model.transform([view])
    )
