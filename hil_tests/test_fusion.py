import numpy as np
import pytest

import dotswarm


def fitted(rng, boards, pooling="max"):
    views = [rng.normal(size=(45, 5 + 18 * (n % 3))) * 10.0 ** (n % 4) for n in range(boards)]
    model = dotswarm.FusionClassifier(24, pooling, hidden=(19, 8), steps=30)
    return model.fit(views, np.arange(45) % 3), views


@pytest.mark.parametrize("pooling", ["max", "mean", "concat"])
def test_encoders_on_the_boards_give_the_hosts_very_bits(fleet, rng, pooling):
    model, views = fitted(rng, len(fleet.boards), pooling)
    views[0][0] *= 1e6  # Far outside what it was trained on.
    expected = model.transform(views)
    assert len(np.unique(expected)) > 20
    np.testing.assert_array_equal(model.transform(views, fleet), expected)
    assert not any(board.used for board in fleet.survey())


def test_a_prediction_goes_on_without_a_dead_board_and_says_so(open_fleet, rng):
    model, views = fitted(rng, 3)
    fleet = open_fleet(needs=["encoder"], boards=3, dead=1, timeout=3)
    with pytest.warns(dotswarm.MissingBoardsWarning) as caught:
        probabilities = model.predict_proba(views, fleet)
    assert caught[0].message.boards == [1]
    np.testing.assert_array_equal(probabilities, model.predict_proba([views[0], None, views[2]]))


@pytest.mark.slow
def test_boards_train_their_encoders_as_the_emulators_do(fleet, rng):
    if not all("trainer" in board.roles for board in fleet.boards):
        pytest.skip("the boards were not flashed with the trainer role")
    views = [rng.normal(size=(80, 3 + n % 2)) for n in range(len(fleet.boards))]
    labels = views[0][:, 0] > 0

    def train(on):
        return dotswarm.FusionClassifier(4, hidden=(9,), steps=12).fit(views, labels, on)

    with dotswarm.connect(f"emulator://?boards={len(views)}&link=ideal") as twin:
        expected = train(twin).transform(views)
    untrained = dotswarm.FusionClassifier(4, hidden=(9,), steps=1).fit(views, labels)
    moved = np.abs(expected - untrained.transform(views)).mean()
    # They are equal, unless a frame of a gradient is lost.
    assert np.abs(train(fleet).transform(views) - expected).mean() < moved / 4
    assert not any(board.used for board in fleet.survey())
