"""Alarms and broken sensors in `infer`, on emulated boards."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import dotswarm
from dotswarm._core.master import Master
from dotswarm._core.tasks import Listener
from dotswarm._core.upload import Upload
from dotswarm._sensing.features import features_of
from dotswarm._simulation.emulator.replay import Replay
from dotswarm_protocol import sensing
from rig.emulator import emulator_of

WINDOW = 16
BOARDS = "--board", "b0=1,2", "--board", "b1=3,4", "--board", "b2=5,6"


def noise(windows, seed, spread=1):
    return np.random.default_rng(seed).normal(0, spread, (WINDOW * windows, 6)).astype(np.float32)


def train(cli, *options, **signals):
    for label, signal in signals.items():
        np.save(label, signal)
        cli("import", f"{label}.npy", "--label", label, "--rate", WINDOW, "--bands", 2, *BOARDS)
    status, output, notes = cli("train", "--steps", 100, "--hidden", 8, "--embedding", 8, *options)
    assert status == 0, notes
    return dotswarm.load_model("model.zip"), output


def fleet(signal, options=""):
    np.save("live", signal)
    return f"emulator://?boards={signal.shape[1] // 2}&replay=live.npy&link=espnow&{options}"


def infer(cli, signal, *options, url=""):
    status, output, notes = cli("infer", "--fleet", fleet(signal, url), *options)
    assert status == 0, notes
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def alarm(cli):
    model, output = train(cli, "--smoothing", 1, healthy=noise(200, 0))
    assert "% false alarms, in 50 windows" in output
    return model


@pytest.fixture
def classifier(cli):
    return train(cli, calm=noise(60, 0), wild=noise(60, 1, 4))[0]


def knocked(windows, seed=2):
    signal = noise(40, seed)
    signal[WINDOW * np.array(windows) + 5, 3] += 30
    return signal


def test_an_alarm_names_its_board_and_channel_with_the_hosts_score(cli, alarm):
    lines = infer(cli, signal := knocked([7, 8, 30]))
    found = {n: (one["board"], one["channel"]) for n, one in enumerate(lines) if one["score"]}
    assert found == dict.fromkeys([7, 8, 30], ("b1", "4"))
    assert {one["label"] for one in lines} == {"healthy", "anomaly"}
    views = [features_of(own, alarm.sampling_) for own in np.hsplit(signal, 3)]
    assert lines[30]["score"] == pytest.approx(-alarm.score_samples(views)[30], abs=0.1)


def test_an_alarm_keeps_its_channels_at_another_rate(alarm):
    alarm.sampling_ = replace(alarm.sampling_, rate=2 * WINDOW)
    signal = noise(6, 2)
    signal[:, 3] = 0.5
    assert list(alarm.infer(fleet(signal)))[-1].faults == [dotswarm.SensorFault("b1", "4", "stuck")]


def test_an_alarm_refuses_a_minimum_confidence(cli, alarm):
    status, output, notes = cli("infer", "--fleet", fleet(knocked([7])), "--min-confidence", 0.9)
    assert status != 0
    assert not output
    assert "no minimum confidence" in notes


def test_a_knock_in_a_window_whose_request_was_lost_is_reported_with_the_next(alarm, monkeypatch):
    send = Master.send

    def lossy(self, board, kind, *tail, **fields):
        if not (kind is sensing.NEXT and fields["number"] == 7):
            send(self, board, kind, *tail, **fields)

    monkeypatch.setattr(Master, "send", lossy)
    labels = [one.label for one in alarm.infer(fleet(knocked([7])))]
    assert np.flatnonzero(np.array(labels) == "anomaly").tolist() == [8]


@pytest.mark.parametrize("link", ["espnow", "wifi"])
def test_no_knock_is_missed_at_two_percent_loss(alarm, link):
    signal = noise(300, 3)
    signal[WINDOW * np.arange(2, 298, 3) + 5, 3] += 30
    url = fleet(signal, "loss=0.02").replace("espnow", link)
    alarms = np.array([one.board == "b1" for one in alarm.infer(url)])
    assert (alarms[2:298:3] | alarms[3:299:3]).all()
    assert alarms.sum() <= 100


def test_healthy_boards_are_silent_and_a_dead_one_is_still_missed(alarm):
    with dotswarm.connect(fleet(noise(80, 2))) as boards:
        predictions = alarm.infer(boards)
        next(predictions)
        heard = boards.traffic.frames_received
        assert {one.label for one in islice(predictions, 30)} == {"healthy"}
        assert boards.traffic.frames_received - heard == 3
        boards.faults.kill(1)
        assert [one.missing for one in islice(predictions, 35)][30:] == [["b1"]] * 5
        boards.faults.restart(1)
        assert [one.missing for one in predictions][-1] == []


@pytest.mark.parametrize("is_alone", [False, True], ids=["at the start", "after a restart"])
def test_a_board_that_falls_silent_amid_its_uploads_keeps_nothing_of_them(alarm, is_alone):
    class Silencer(Listener):
        def ended(self, task):
            if isinstance(task, Upload):
                master.remove_listener(self)
                boards.faults.pause(1)

    with dotswarm.connect(fleet(noise(80, 2)), timeout=1) as boards:
        master, predictions = emulator_of(boards).master, alarm.infer(boards)
        if is_alone:
            next(predictions)
            boards.faults.restart(1)
        master.add_listener(Silencer())
        assert [one.missing for one in islice(predictions, 40)][-1] == ["b1"]
        boards.faults.resume(1)
        assert [one.missing for one in islice(predictions, 15)][-1] == []
        first, second, _ = boards.survey()
        assert second.used == first.used > 0


def test_a_stuck_channel_raises_no_alarm_and_hides_none_on_its_board(cli, alarm):
    signal = knocked([20])
    signal[WINDOW * 10 :, 2] = -127
    lines = infer(cli, signal)
    assert [one["faulty"] for one in lines] == [[]] * 10 + [["b1"]] * 30
    assert lines[10]["faults"] == [{"board": "b1", "channel": "3", "cause": "stuck"}]
    assert [n for n, one in enumerate(lines) if one["label"] == "anomaly"] == [20]


@pytest.mark.parametrize(
    ("scale", "offset", "cause"), [(0, 0.5, "stuck"), (1, 65535, "out of range")]
)
def test_a_broken_sensor_is_named_and_counts_as_a_dead_board(cli, classifier, scale, offset, cause):
    signal = noise(8, 2)
    dead = infer(cli, signal, url="dead=2")
    signal[WINDOW * 2 : WINDOW * 6, 5] = scale * signal[WINDOW * 2 : WINDOW * 6, 5] + offset
    lines = infer(cli, signal)
    fault = {"board": "b2", "channel": "6", "cause": cause}
    assert [one["faults"] for one in lines] == [[]] * 2 + [[fault]] * 4 + [[]] * 2
    assert {(one["label"], *one["missing"]) for one in lines} == {("calm",)}
    assert [one["probabilities"] for one in lines[2:6]] == [
        one["probabilities"] for one in dead[2:6]
    ]


def test_a_sensor_that_cannot_be_read_is_faulty(cli, classifier, monkeypatch):
    def readinto(self, block):
        if self._signal[0, 0] == 99:
            raise OSError(19)
        return read(self, block)

    read = Replay.readinto
    monkeypatch.setattr(Replay, "readinto", readinto)
    signal = noise(3, 2)
    signal[0, 2] = 99
    line = infer(cli, signal)[-1]
    assert line["label"] == "calm"
    assert line["faults"] == [{"board": "b1", "channel": None, "cause": "unreadable"}]


def test_a_signal_far_from_every_label_is_unknown_and_blames_no_sensor(cli, classifier):
    lines = infer(cli, noise(4, 2, 80))
    assert [(one["label"], one["faulty"], one["missing"]) for one in lines] == [
        ("unknown", [], [])
    ] * 4


def test_a_signal_between_the_labels_is_unknown(cli):
    train(cli, "--embedding", 32, "--hidden", 32, low=noise(60, 0, 0.01), high=noise(60, 1, 10))
    assert {(one["label"], *one["faulty"]) for one in infer(cli, noise(4, 2, 0.3))} == {
        ("unknown",)
    }
    assert {one["label"] for one in infer(cli, noise(20, 2, 10))} == {"high"}


def test_an_unused_board_is_reported_and_can_take_a_missing_ones_place(cli, classifier):
    signal = noise(3, 2)
    whole = infer(cli, signal)
    url = fleet(np.hstack([signal, signal[:, 2:4]]), "dead=1")
    assert "does not use board b3" in cli("infer", "--fleet", url)[2]
    lines = cli("infer", "--fleet", url, "--stand-in", "b1=b3")[1].splitlines()
    assert [json.loads(one)["probabilities"] for one in lines] == [
        one["probabilities"] for one in whole
    ]
    assert "two places" in cli("infer", "--fleet", url, "--stand-in", "b1=b2")[2]


def test_columns_to_group_by_are_refused_without_a_log(cli, classifier):
    status, _, notes = cli("infer", "--fleet", fleet(noise(3, 2)), "--by", "room")
    assert status == 1
    assert "Give that log with --replay" in notes


def test_calibration_makes_confidence_match_accuracy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3100, 20))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    model = dotswarm.FusionClassifier(8, steps=300, noise=0).fit(X[:100], y[:100])
    accuracy = model.score(X[1100:], y[1100:])
    assert model.predict_proba(X[1100:]).max(axis=1).mean() > accuracy + 0.2
    model.calibrate(X[100:1100], y[100:1100])
    assert model.predict_proba(X[1100:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert model.score(X[1100:], y[1100:]) == accuracy
