"""The service without its web server, stepped a window at a time."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from dotswarm import InputError
from dotswarm._sensing import recordings
from dotswarm._service.boards import describe_faults
from dotswarm._service.machine import CONDITIONS


def boards(status, field):
    return {board["name"]: board[field] for board in status["boards"]}


def record(service, label, seconds=5):
    service.record(label, seconds)
    while service.advance()["recording"]["running"]:
        pass
    return service.status()["recording"]


def train(service, eventually):
    service.train()
    eventually(lambda: not service.advance()["training"]["stage"], 120)
    return service.status()["training"]


@pytest.fixture
def own_fleet(cli):
    """Record and train with the commands, and return the URL of two boards that are "wild"."""
    for label, spread in (("calm", 1), ("wild", 6)):
        np.save(label, np.random.default_rng(spread).normal(0, spread, (640, 2)))
        url = f"emulator://?boards=2&replay={label}.npy"
        cli("record", "--label", label, "--window", 32, "--fleet", url)
    cli("train", "--steps", 100, "--hidden", 8, "--embedding", 8)
    return url


def test_the_example_classifier_names_every_condition(start, folder):
    service = start(folder)
    for condition in CONDITIONS:
        service.machine.set_condition(condition)
        status = service.advance(2)
        assert status["prediction"]["label"] == condition
        assert sum(boards(status, "share").values()) == pytest.approx(1)


def test_the_example_alarm_names_the_board_nearest_the_fault(start, folder):
    service = start(folder)
    service.use("example-alarm")
    status = service.advance(20)
    assert status["prediction"]["label"] == "healthy"
    assert 0 < max(boards(status, "score").values()) < status["threshold"]
    service.machine.set_condition("worn bearing")
    status = service.advance(3)
    assert (status["prediction"]["label"], status["prediction"]["board"]) == ("anomaly", "bearing")
    assert boards(status, "share") == {"bearing": 1, "motor": 0, "pipe": 0, "pump": 0}


def test_live_features_are_those_of_the_signal(start, folder):
    service = start(folder)
    service.machine.set_condition("stopped")
    for (channel,) in boards(service.advance(), "features").values():
        assert channel["rms"] == pytest.approx(0.04, rel=0.15)  # The sensor's own noise.
        assert len(channel["bands"]) == 16


def test_predictions_go_on_without_any_board_and_take_all_back(start, folder):
    service, names = start(folder), ["bearing", "motor", "pipe", "pump"]
    service.advance()
    service.machine.set_power("pipe", False)
    status = service.advance(2)
    assert (status["prediction"]["label"], status["prediction"]["missing"]) == ("healthy", ["pipe"])
    assert [name for name, state in boards(status, "state").items() if state == "missing"] == [
        "pipe"
    ]
    for name in names:
        service.machine.set_power(name, False)
    status = service.advance(3)
    assert status["prediction"]["label"] == "unknown"
    assert "No board gives windows" in status["problems"][0]
    for name in names:
        service.machine.set_power(name, True)
    status = service.advance(4)
    assert boards(status, "state") == dict.fromkeys(names, "working")
    assert boards(status, "restarts") == dict.fromkeys(names, 1)
    assert (status["prediction"]["label"], status["problems"]) == ("healthy", [])


def test_it_predicts_what_infer_does_and_plays_a_file_again(cli, start, own_fleet):
    expected = [json.loads(line) for line in cli("infer", "--fleet", own_fleet)[1].splitlines()]
    service = start(Path(), partial(dotswarm.connect, own_fleet), Path("model.zip"))
    for line in [*expected, expected[0]]:
        assert service.advance()["prediction"] | {"time": 0} == line | {"time": 0}


def test_it_records_what_record_does_also_from_a_board_that_the_model_lacks(start, own_fleet):
    np.save("three", np.load("wild.npy")[:, [0, 1, 0]])
    connect = partial(dotswarm.connect, "emulator://?boards=3&replay=three.npy")
    service = start(Path(), connect, Path("model.zip"))
    assert boards(service.advance(), "in_model") == {"b0": True, "b1": True, "b2": False}
    assert record(service, " again ", 1)["windows"] == 4
    *_, wild, again = recordings.read(Path("recordings.jsonl"))
    assert again.label == "again"
    # Window 1 had begun when the recording was asked for.
    for window, expected in zip(again.windows, wild.windows[2:6], strict=True):
        np.testing.assert_array_equal(
            list(window.values()), [expected[b] for b in ("b0", "b1", "b0")]
        )


def test_a_board_that_joins_is_sampled_and_can_stand_in(start, own_fleet):
    with dotswarm.connect(own_fleet) as fleet:
        service = start(Path(), lambda: fleet, Path("model.zip"), stand_ins={"b1": "b2"})
        assert service.advance()["prediction"]["missing"] == ["b1"]
        fleet.faults.join()
        status = service.advance(4)
        assert (status["prediction"]["label"], status["prediction"]["missing"]) == ("wild", [])
        assert boards(status, "in_model") == {"b0": True, "b1": False, "b2": True}


def test_a_stuck_sensor_is_named(start, own_fleet):
    np.save("stuck", np.load("wild.npy") * [1, 0])
    connect = partial(dotswarm.connect, "emulator://?boards=2&replay=stuck.npy")
    status = start(Path(), connect, Path("model.zip")).advance(3)
    assert boards(status, "state") == {"b0": "working", "b1": "faulty"}
    assert boards(status, "cause")["b1"] == "has channel 0 stuck"


def test_channels_with_the_same_fault_are_named_together():
    causes = "stuck", "out of range", "stuck"
    faults = [dotswarm.SensorFault("b0", channel, cause) for channel, cause in enumerate(causes)]
    assert describe_faults(faults) == "has channels 0 and 2 stuck, and channel 1 out of range"


def test_the_pages_choice_stands_until_the_command_line_names_another_model(cli, start, own_fleet):
    def started():
        return start(Path(), partial(dotswarm.connect, own_fleet), Path("model.zip"))

    service = started()
    assert service.status()["model"] == "model-1"
    service.use(None)
    service.close()
    service = started()
    status = service.advance()
    assert (status["model"], status["sampling"]["window"]) == (None, 32)
    service.close()
    cli("train", "--steps", 10)
    assert started().status()["model"] == "model-2"


def test_a_damaged_model_leaves_the_others_to_choose(start, folder):
    (folder / "models/example-classifier.zip").write_bytes(b"PK")
    service = start(folder)
    assert "No model is running" in service.advance()["problems"][0]
    service.use("example-alarm")
    assert service.advance(2)["problems"] == []


@pytest.mark.slow
def test_training_says_what_train_would_and_one_label_makes_an_alarm(start, folder, eventually):
    service = start(folder)
    record(service, "fine", 1)
    assert "'fine' has 2 windows, and needs 4" in train(service, eventually)["error"]
    record(service, "fine", 20)
    service.use(train(service, eventually)["model"])
    assert service.advance(6)["prediction"]["label"] == "fine"
    service.machine.set_condition("cavitation")
    assert service.advance(6)["prediction"]["label"] == "anomaly"


def test_a_discarded_recording_moves_whole_to_another_file(start, folder):
    service = start(folder)
    for label in ("kept", "wrong"):
        record(service, label, 2)
    service.recordings.discard(service.status()["recordings"][1]["id"])
    assert [one["label"] for one in service.status()["recordings"]] == ["kept"]
    for name, label in (("recordings", "kept"), ("discarded", "wrong")):
        (recording,) = recordings.read(folder / f"{name}.jsonl")
        assert (recording.label, len(recording.windows)) == (label, 4)


def test_a_recording_ends_when_it_loses_a_board_and_predictions_go_on(start, folder):
    service = start(folder)
    service.record("fine", 60)
    service.advance(5)
    with pytest.raises(InputError, match="being recorded"):
        service.use("example-alarm")
    service.machine.set_power("pump", False)
    status = service.advance(12)
    assert "10 windows in a row lack pump" in status["recording"]["error"]
    assert (status["recordings"][0]["windows"], status["prediction"]["label"]) == (5, "healthy")


def test_a_folder_takes_one_service_and_one_kind_of_fleet(start, folder):
    service = start(folder)
    with pytest.raises(InputError, match="another `dotswarm serve` is using it"):
        start(folder)
    service.close()
    with pytest.raises(InputError, match="belongs to the simulated machine"):
        start(folder, dotswarm.connect)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2, from a later dotswarm"),
        ('"name": "example-alarm"', '"name": "../../alarm"', "is damaged"),
        ("{", "[", "is damaged"),
    ],
)
def test_an_index_that_cannot_be_used_is_refused(start, folder, old, new, cause):
    index = folder / "service.json"
    index.write_text(index.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        start(folder)


def test_a_fleet_without_sensors_is_a_problem_on_the_page(start, tmp_path):
    status = start(tmp_path, partial(dotswarm.connect, "emulator://?boards=2")).advance()
    assert "None of the 2 boards on the emulator has a sensor" in status["problems"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "needs a token there"),
        (["--token", "short"], "16 or more ASCII characters"),
        (["--history-limit", "0"], "--history-limit takes 0.1 to"),
        (["--fleet", "emulator://?bords=2"], "bords"),
        (["--mode", "loud"], "loud"),
        (["--hold", "5"], "Give --home-assistant"),
        (["--window", "64"], "samples as its recordings did"),
        (["--steps", "0"], "steps must be"),
        (["absent.zip"], "No fleet is set up"),
    ],
)
def test_bad_options_end_the_command_with_their_cause(cli, folder, options, cause):
    status, _, notes = cli("serve", "--port", 0, *options)
    assert status == 1
    assert cause in notes


def test_without_the_extra_the_error_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "dotswarm._service.server", raising=False)
    monkeypatch.delattr("dotswarm._service.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, notes = cli("serve")
    assert status == 1
    assert 'needs uvicorn. Run `pip install ".[serve]"`' in notes
