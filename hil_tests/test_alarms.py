"""Watches on the boards, against the same arithmetic on the host."""

import json

import numpy as np
import pytest

import dotswarm

WINDOW = 32


def test_a_detector_on_the_boards_gives_the_hosts_very_scores(fleet, rng):
    if not all("alarms" in board.roles for board in fleet.boards):
        pytest.skip("the boards were not flashed with the alarms role")
    views = [rng.normal(size=(60, 1 + 4 * (n % 3))) for n in range(len(fleet.boards))]
    detector = dotswarm.AnomalyDetector().fit(views)
    later = [view * rng.choice([1, 5, 1e6], (60, 1), p=[0.9, 0.09, 0.01]) for view in views]
    expected = detector.score_samples(later)
    np.testing.assert_array_equal(detector.score_samples(later, fleet), expected)
    assert not any(board.used for board in fleet.survey())


def test_boards_raise_the_alarm_for_a_knock_and_name_a_stuck_channel(cli, url_with, rng):
    np.save("healthy", rng.normal(size=(100 * WINDOW, 4)))
    options = "--rate", 200, "--window", WINDOW, "--board", "b0=1,2", "--board", "b1=3,4"
    cli("import", "healthy.npy", "--label", "well", *options)
    cli("train", "--smoothing", 2)
    signal = rng.normal(size=(10 * WINDOW, 4))
    signal[3 * WINDOW + 9, 2] += 40
    signal[7 * WINDOW :, 1] = -127
    np.save("later", signal)
    output = cli("infer", "--fleet", url_with(boards=2, replay="later.npy"))[1]
    lines = [json.loads(line) for line in output.splitlines()]
    alarms = {n: (one["board"], one["channel"]) for n, one in enumerate(lines) if one["score"]}
    assert alarms == {3: ("b1", "3"), 4: ("b1", "3")}
    assert [one["faulty"] for one in lines] == [[]] * 7 + [["b0"]] * 3
