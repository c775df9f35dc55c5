"""AnomalyDetector, on the host and on emulated boards."""

import numpy as np
import pandas as pd
import pytest

import dotswarm

VIEWS = {"pump": ["flow", "heat"], "motor": ["amps"]}


def table(rows, seed):
    values = np.random.default_rng(seed).normal([30, 70, 1], [1, 2, 0.01], (rows, 3))
    return pd.DataFrame(values, columns=["flow", "heat", "amps"])


@pytest.fixture(scope="module")
def detector():
    return dotswarm.AnomalyDetector(views=VIEWS).fit(table(1000, 0))


def test_a_fault_of_four_deviations_raises_the_alarm_and_names_its_channel(detector):
    later = table(100, 1)
    later.loc[50:, "heat"] -= 8
    alarms = detector.predict(later)
    assert (alarms[:50] == 1).all()
    assert (alarms[54:] == -1).all()
    assert set(detector.winners(later)[54:]) == {("pump", "heat")}


def test_a_score_is_the_moving_means_distance_in_its_own_deviations(detector):
    later = table(100, 1).assign(flow=35.0)
    assert -detector.score_samples(later)[-1] == pytest.approx(5 * np.sqrt(5), rel=0.12)


@pytest.mark.parametrize("rate", [0.1, 0.01])
@pytest.mark.parametrize("tails", ["normal", "laplace", "exponential"])
def test_false_alarms_come_at_about_the_rate_that_was_asked_for(rate, tails):
    healthy, later = getattr(np.random.default_rng(0), tails)(size=(2, 8000, 4))
    alarms = dotswarm.AnomalyDetector(rate).fit(healthy).predict(later) < 0
    assert rate / 2 < alarms.mean() < 1.5 * rate


def test_a_change_in_a_column_that_never_changed_is_an_anomaly():
    detector = dotswarm.AnomalyDetector().fit(table(50, 0).assign(door=0))
    assert detector.predict(table(2, 1).assign(door=[0, 1])).tolist() == [1, -1]


def test_a_glitch_in_the_healthy_data_does_not_deafen_the_alarm():
    healthy = table(500, 0)
    healthy.loc[7, "heat"] = 65535
    with pytest.warns(dotswarm.OutlierWarning, match="heat"):
        detector = dotswarm.AnomalyDetector().fit(healthy)
    assert detector.predict(table(9, 1).assign(heat=80))[-1] == -1


@pytest.mark.parametrize("link", ["espnow&loss=0.1", "wifi"])
def test_the_boards_give_the_hosts_scores_across_uploads_and_without_a_dead_board(link):
    rng = np.random.default_rng(0)
    views = [rng.normal(size=(300, width)) for width in (3, 1, 7)]
    detector = dotswarm.AnomalyDetector().fit(views)
    later = [3 * view for view in views]
    with dotswarm.connect(f"emulator://?boards=3&ram=2048&link={link}") as fleet:
        np.testing.assert_array_equal(
            detector.score_samples(later, fleet), detector.score_samples(later)
        )
        assert detector.winners(later, fleet) == detector.winners(later)
        fleet.faults.kill(2)
        with pytest.warns(dotswarm.MissingBoardsWarning):
            alarms = detector.predict(later, fleet=fleet)
    np.testing.assert_array_equal(alarms, detector.predict([*later[:2], None]))


def test_a_board_without_the_role_says_how_to_flash_it():
    detector = dotswarm.AnomalyDetector(fleet="emulator://?boards=1&roles=encoder").fit(
        table(20, 0)
    )
    with pytest.raises(dotswarm.BoardError, match="lacks the alarms role"):
        detector.predict(table(2, 0))


def test_a_saved_detector_gives_the_same_scores(detector, tmp_path):
    detector.save(tmp_path / "m")
    loaded, later = dotswarm.load_model(tmp_path / "m"), table(20, 1)
    assert loaded.get_params() == detector.get_params()
    np.testing.assert_array_equal(
        loaded.decision_function(later), detector.decision_function(later)
    )


@pytest.mark.parametrize(
    ("params", "rows", "cause"),
    [
        ({"false_alarms": 5}, 20, "between 0 and 1"),
        ({"smoothing": 0}, 20, "1 to 64"),
        ({}, 9, "needs 10"),
    ],
)
def test_what_cannot_be_fitted_says_why(params, rows, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        dotswarm.AnomalyDetector(**params).fit(table(rows, 0))
