"""record, train and infer, on emulated boards that play files back."""

import json
from datetime import datetime
from itertools import islice
from pathlib import Path

import numpy as np
import paho.mqtt.client as paho
import pytest

import dotswarm
from dotswarm._sensing import holdout, recordings
from dotswarm._sensing.sampling import Sampling
from dotswarm._simulation.emulator.replay import Replay

SPREADS = {"calm": 1, "wild": 6}


def fleet(label="wild", options=""):
    return f"emulator://?boards=2&replay={label}.npy&{options}"


def record(cli, label, *options, url=""):
    return cli("record", "--label", label, "--window", 16, "--fleet", fleet(label, url), *options)


def infer(cli, *options, url=""):
    status, output, notes = cli("infer", "--fleet", fleet(options=url), *options)
    assert status == 0, notes
    return [json.loads(line) for line in output.splitlines()]


def lengths():
    return [len(one.windows) for one in recordings.read(Path("recordings.jsonl"))]


@pytest.fixture
def signals(cli):
    for label, spread in SPREADS.items():
        np.save(label, np.random.default_rng(spread).normal(0, spread, (16 * 20, 2)))


@pytest.fixture
def model(cli, signals):
    for label in SPREADS:
        record(cli, label)
    assert cli("train", "--steps", 60, "--hidden", 8, "--embedding", 8)[0] == 0
    return dotswarm.load_model("model.zip")


def test_recordings_append_and_keep_every_whole_window_after_ctrl_c(cli, signals, monkeypatch):
    assert record(cli, "calm", "--seconds", 0.48)[0] == 0
    readinto = Replay.readinto

    def interrupted(self, block):
        if self._next >= 16 * 5:
            raise KeyboardInterrupt
        return readinto(self, block)

    monkeypatch.setattr(Replay, "readinto", interrupted)
    status, _, notes = record(cli, "wild")
    assert (status, lengths()) == (0, [3, 5])
    assert "Added 5 windows" in notes


def test_a_line_cut_by_a_power_failure_costs_only_its_window(cli, signals):
    record(cli, "calm")
    path = Path("recordings.jsonl")
    path.write_bytes(path.read_bytes()[:-30])
    assert "cut short" in record(cli, "wild")[2]
    assert lengths() == [19, 20]


def test_a_comma_after_a_line_loses_no_window(cli, signals):
    record(cli, "calm")
    path = Path("recordings.jsonl")
    path.write_bytes(path.read_bytes().replace(b"\n", b",\n", 3))
    assert lengths() == [20]


def test_later_recordings_take_the_files_sampling_and_refuse_another(cli, signals):
    record(cli, "calm", "--rate", 250)
    assert cli("record", "--label", "wild", "--fleet", fleet())[0] == 0
    status, _, notes = record(cli, "wild", "--rate", 50)
    assert (status, lengths()) == (1, [20, 20])
    assert "--rate 250" in notes


def test_another_kind_of_file_is_never_appended_to(cli, signals):
    Path("notes.txt").write_text("mine\n")
    assert "not a file of recordings" in record(cli, "calm", "-o", "notes.txt")[2]
    assert Path("notes.txt").read_text() == "mine\n"


def test_lost_frames_seldom_cost_a_window_and_never_mix_them(cli, signals):
    record(cli, "calm")
    record(cli, "calm", url="loss=0.3")
    whole, lossy = (
        [np.hstack(list(window.values())).tolist() for window in one.windows]
        for one in recordings.read(Path("recordings.jsonl"))
    )
    assert 16 < len(lossy) <= 20
    assert lossy == [window for window in whole if window in lossy]


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        (None, "must return a number"),
        ([float("nan")], "not a finite"),
        ([1, 2], "changed its count"),
    ],
)
def test_a_sensor_that_goes_wrong_is_named(cli, signals, monkeypatch, reading, cause):
    class Sensor:
        def __init__(self, *_):
            self.count = 0

        def begin(self, index):
            self.count = index

        def read(self):
            self.count += 1
            return self.count if self.count <= 32 else reading

    monkeypatch.setattr("dotswarm._simulation.emulator.board.Replay", Sensor)
    status, _, notes = record(cli, "calm")
    assert (status, lengths()) == (1, [2])
    assert cause in notes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rate", 0], "--rate takes"),
        (["--rate", "nan"], "--rate takes"),
        (["--window", 99999], "--window takes"),
        (["--bands", 9], "0 to 8 for a window of 16"),
        (["--window", 16384], "needs 66.1 kB"),
        (["--window", 1000], "No window was whole"),
        (["--label", "unknown"], "which `infer` gives"),
        (["--fleet", "emulator://"], "has a sensor"),
        (["--fleet", "emulator://?replay=calm.npy&boards=3"], "2 channels on 3 boards"),
    ],
)
def test_what_cannot_be_recorded_says_why(cli, signals, options, cause):
    status, _, notes = record(cli, "calm", *options)
    assert (status, Path("recordings.jsonl").exists()) == (1, False)
    assert cause in notes


def test_a_column_of_times_is_no_channel(cli):
    Path("t.csv").write_text("t,x\n" + "".join(f"{n // 2},{n % 3}\n" for n in range(32)))
    notes = cli("record", "--label", "a", "--window", 16, "--fleet", "emulator://?replay=t.csv")[2]
    assert "column 1 ('t', a clock)" in notes
    assert "b0 (1 channel)" in notes


def test_whole_recordings_are_held_out_or_else_a_block_of_time_after_a_gap():
    def recording(label, length):
        windows = [{"b": np.zeros(3)}] * length
        return recordings.Recording(label, Sampling(1, 1, 0), {"b": 1}, windows)

    data = holdout.split([recording("a", 6), recording("b", 8), recording("a", 3)])
    parts = "".join(np.select([data.train, data.test], ["t", "H"], "-"))
    assert parts == "ttttttHHH" + "ttttt-HH"


def test_train_prints_the_confusion_of_what_it_held_out(cli, model):
    status, output, _ = cli("train", "--steps", 60, "--on-fleet", "--fleet", fleet(), "--hidden", 4)
    assert status == 0
    assert [line.split()[:3] for line in output.splitlines()[1:3]] == [
        ["calm", "5", "0"],
        ["wild", "0", "5"],
    ]


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
def test_each_prediction_has_its_time_and_probabilities(cli, model, mode):
    lines = infer(cli, "--mode", mode, "--count", 4, url="link=slotted")
    assert [line["label"] for line in lines] == ["wild"] * 4
    assert sum(lines[0]["probabilities"].values()) == pytest.approx(1, abs=1e-3)
    times = [datetime.fromisoformat(line["time"]).timestamp() for line in lines]
    np.testing.assert_allclose(np.diff(times), 0.16, atol=0.02)


def test_a_prediction_is_unknown_with_too_few_boards_or_too_little_confidence(cli, model):
    def outcomes(*options, url=""):
        return {(one["label"], *one["missing"]) for one in infer(cli, *options, url=url)}

    assert {("wild", "b1")} <= outcomes(url="dead=1") <= {("wild", "b1"), ("calm", "b1")}
    assert outcomes("--min-boards", 2, url="dead=1") == {("unknown", "b1")}
    assert outcomes("--count", 2, url="dead=0,1") == {("unknown", "b0", "b1")}
    sure = np.median([line["confidence"] for line in infer(cli)])
    for line in (lines := infer(cli, "--min-confidence", sure)):
        assert (line["label"] == "unknown") == (line["confidence"] < sure)
    assert len({line["label"] == "unknown" for line in lines}) == 2


def test_encoders_go_up_once_and_again_only_for_a_board_that_comes_back(model):
    with dotswarm.connect(fleet()) as boards:
        predictions = model.infer(boards)

        def missing(count):
            return [one.missing for one in islice(predictions, count)]

        assert missing(1) == [[]]
        placed = boards.traffic.shard_bytes_sent
        boards.faults.kill(0)
        assert (missing(3), boards.traffic.shard_bytes_sent) == ([["b0"]] * 3, placed)
        boards.faults.restart(0)
        assert missing(3)[-1] == []
        predictions.close()
        assert not any(board.used for board in boards.survey())


def test_inference_outlives_boards_that_come_back_wrong_or_die_again(model, monkeypatch, caplog):
    with dotswarm.connect(fleet()) as boards:
        predictions = model.infer(boards)
        next(predictions)
        with monkeypatch.context() as patch:
            patch.setattr(
                "dotswarm._simulation.emulator.board.Replay",
                lambda _, work: Replay(np.ones((999, 2)), work),
            )
            boards.faults.restart(1)
        assert [one.missing for one in islice(predictions, 3)] == [["b1"]] * 3
        assert "has 2 channels" in caplog.text
        assert "taken over" not in caplog.text
        for fault in (boards.faults.restart, boards.faults.kill):
            fault(0), fault(1), next(predictions)
        assert [one.label for one in islice(predictions, 2)] == ["unknown"] * 2
        predictions.close()


def test_a_board_that_was_lost_in_training_is_always_missing(cli, model):
    options = "--steps", 5, "--hidden", 4, "--on-fleet", "--fleet", fleet(options="dead=1")
    assert "without these boards: ['b1']" in cli("train", *options)[2]
    assert infer(cli, "--count", 1)[0]["missing"] == ["b1"]


def test_recordings_are_neither_overwritten_nor_counted_twice(cli, model):
    data = Path("recordings.jsonl").read_bytes()
    Path("copy.jsonl").write_bytes(data[:-30] + data)
    assert "holds recordings" in cli("train", "-o", "copy.jsonl")[2]
    assert "holds recordings" in cli("infer", "-o", "copy.jsonl")[2]
    assert "on 40 windows" in cli("train", "recordings.jsonl", "copy.jsonl", "--steps", 1)[2]


def test_a_board_with_another_sensor_is_refused(cli, model):
    np.save("wild", np.zeros((99, 4)))
    assert "has 2 channels, and had 1" in cli("infer", "--fleet", fleet())[2]


def test_predictions_reach_an_mqtt_topic(cli, model, broker, eventually):
    account, heard, ready = broker.account, [], []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.username_pw_set(account.user, account.password)
    client.on_message = lambda client, data, message: heard.append(json.loads(message.payload))
    client.on_subscribe = lambda *arguments: ready.append(True)
    client.connect(account.host, account.port)
    client.subscribe("dotswarm/lab/activity")
    eventually(lambda: client.loop(0.01) or ready)
    target = f"{account.url.rpartition('/')[0]}/dotswarm/lab/activity"
    assert infer(cli, "--publish", target, "--count", 3) == []
    eventually(lambda: client.loop(0.01) or len(heard) == 3)
    client.disconnect()
    assert [line["label"] for line in heard] == ["wild"] * 3


def test_the_pooling_demo_shows_the_signals_of_each_maximums_bits(cli):
    shown = json.loads(cli("demo", "--pool", "--json")[1])
    for values, signals in zip(np.transpose(shown["values"]), shown["signals"], strict=True):
        runner_up, best = np.sort(values)[-2:].tolist()
        unsent = max(0, (best ^ runner_up).bit_length() - 1)  # The bits after the deciding one.
        assert np.packbits(signals).tolist() == [best >> unsent << unsent]
    assert cli("demo", "--pool")[1].count(" wins\n") >= 1
