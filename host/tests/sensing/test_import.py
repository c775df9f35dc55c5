"""import and evaluate, and a log's way to running inference."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import dotswarm
from dotswarm._sensing import holdout, recordings

QUICK = "--steps", 150, "--hidden", 8, "--embedding", 8
START = pd.Timestamp("2026-03-02 09:00", tz="UTC")


def room(rows=160, seed=0):
    rng, busy = np.random.default_rng(seed), np.arange(rows) // 10 % 2
    readings = {
        "door_temp": 20 + busy + rng.normal(0, 0.1, rows),
        "door_light": 100 * busy + rng.integers(0, 20, rows),
        "desk_temp": 21 + busy + rng.normal(0, 0.1, rows),
    }
    times = (START + pd.to_timedelta(30 * np.arange(rows), "s")).strftime("%Y-%m-%d %H:%M:%S")
    return pd.DataFrame({"time": times, **readings, "state": np.where(busy, "busy", "none")}).round(
        2
    )


def imported(cli, *options):
    status, _, notes = cli("import", *options)
    assert status == 0, notes
    return recordings.read(Path("recordings.jsonl"))


def rows_of(found):
    """Return each window's time, label, and its channels' means by name."""
    return sorted(
        (
            time,
            one.label,
            {n: round(x, 2) for b in w for n, x in zip(one.columns[b], w[b][::3], strict=False)},
        )
        for one in found
        for time, w in zip(one.times, one.windows, strict=False)
    )


def expected(log):
    readings = log.drop(columns=["time", "state"]).to_dict("records")
    return [
        (START.timestamp() + 30 * n, *row)
        for n, row in zip(log.index, zip(log.state, readings, strict=False), strict=False)
    ]


def infer(cli, *options):
    status, output, notes = cli("infer", *options)
    assert status == 0, notes
    return pd.DataFrame(map(json.loads, output.splitlines()))


def test_a_wide_log_keeps_its_times_names_and_labels_and_counts_once(cli):
    (log := room()).to_csv("log.csv", index=False)
    for _ in range(2):
        found = imported(cli, "log.csv", "--label-column", "state")
    assert rows_of(found) == expected(log)
    assert found[0].channels == {"door": 2, "desk": 1}
    assert found[0].sampling.rate == 1 / 30


@pytest.mark.parametrize("keys", [["sensor"], ["device", "metric"]])
def test_a_long_log_gives_what_the_wide_one_does(cli, keys):
    log = room()
    long = log.melt(["time", "state"], var_name="sensor").sort_values("time", kind="stable")
    long[["device", "metric"]] = long.sensor.str.split("_", expand=True)
    long[["time", *keys, "value", "state"]].to_csv("log.csv", index=False)
    found = imported(cli, "log.csv", "--label-column", "state")
    assert rows_of(found) == expected(log)
    assert found[0].channels == {"door": 2, "desk": 1}


@pytest.mark.parametrize(
    "spans",
    [
        "label,start,end\nbusy,2026-03-02 09:05,2026-03-02 09:10\n",
        "09:05:00;09:10:00;busy\n",
        "300.0\t600.0\tbusy\n",
        "from,to,what\n1772442300,1772442600,busy\n",
    ],
)
def test_spans_label_their_rows_however_their_times_are_written(cli, spans):
    (log := room(30)).drop(columns="state").to_csv("log.csv", index=False)
    Path("spans.csv").write_text(spans)
    found = imported(cli, "log.csv", "--spans", "spans.csv", "--label", "none")
    assert rows_of(found) == expected(log)


def test_dates_with_slashes_and_labels_in_another_case_change_nothing(cli):
    log = room(30)
    saved = log.assign(time=log.time.str.replace("-", "/"))
    saved.loc[0, "state"] = "NONE"
    saved.to_csv("log.csv", index=False)
    assert rows_of(imported(cli, "log.csv", "--label-column", "state")) == expected(log)


def test_no_window_spans_a_pause_or_two_labels(cli):
    room(40).drop(range(3, 28)).to_csv("log.csv", index=False)
    found = imported(cli, "log.csv", "--label-column", "state", "--window", 3)
    starts = [((t - START.timestamp()) / 30, one.label) for one in found for t in one.times]
    assert starts == [(0, "none"), (31, "busy"), (34, "busy"), (37, "busy")]


def test_a_clock_of_whole_seconds_still_gives_the_rate_of_a_fast_log(cli):
    rows = "".join(f"12:00:{(n + 7) // 50:02},{n % 7}\n" for n in range(300))
    Path("log.csv").write_text("time,x\n" + rows)
    (one,) = imported(cli, "log.csv", "--label", "a")
    assert (one.sampling.rate, one.sampling.window, len(one.windows)) == (50, 50, 6)


def test_a_board_that_joins_the_log_late_trains_with_the_others(cli):
    log = room()
    log.loc[:79, "desk_temp"] = np.nan
    log.to_csv("log.csv", index=False)
    found = imported(cli, "log.csv", "--label-column", "state")
    assert {tuple(one.channels) for one in found} == {("door",), ("door", "desk")}
    assert json.loads(cli("train", *QUICK, "--json")[1])["accuracy"] == 1
    room(20, 1).drop(columns="door_light").to_csv("later.csv", index=False)
    lines = infer(cli, "--replay", "later.csv")
    assert lines.label.tolist() == room(20).state.tolist()
    assert lines.missing.tolist() == [["door"]] * 20


def test_folders_of_sound_are_labelled_by_their_names_and_brought_to_one_rate(cli):
    for label, hertz, rate in ("low", 700, 44100), ("high", 5300, 48000):
        Path("sounds", label).mkdir(parents=True)
        tone = 16384 * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)
        wavfile.write(f"sounds/{label}/a.WAV", rate, tone.astype(np.int16))
    found = imported(cli, "sounds", "--window", 2000)
    features = {one.label: one.windows[1]["b0"] for one in found}
    assert {label: row[3:].argmax() for label, row in features.items()} == {"low": 0, "high": 5}
    assert features["low"][1] == pytest.approx(0.5 / np.sqrt(2), rel=0.01)


def test_each_short_event_is_reported_once(cli):
    for name, seed in ("log", 0), ("later", 1):
        rng = np.random.default_rng(seed)
        signal, starts = rng.normal(0, 0.1, 6000), 300 * np.arange(20) + rng.integers(50, 150, 20)
        signal[starts[:, None] + np.arange(5)] += [3, -3, 3, -3, 3]
        np.savetxt(f"{name}.csv", signal)
        Path(f"{name}.txt").write_text("".join(f"{n / 50},{(n + 5) / 50},knock\n" for n in starts))
    imported(cli, "log.csv", "--rate", 50, "--spans", "log.txt")
    assert cli("train", *QUICK)[0] == 0
    lines = infer(cli, "--replay", "later.csv")
    times = pd.to_datetime(lines.time[lines.label == "knock"]).map(pd.Timestamp.timestamp)
    np.testing.assert_allclose(times, starts / 50 - 0.45, atol=0.55)


def test_a_model_fitted_on_named_columns_runs_in_infer_as_on_the_host(cli):
    views = {"left": ["door_light", "door_temp"], "right": ["desk_temp"]}
    log, later = room(), room(20, 1)
    model = dotswarm.FusionClassifier(8, hidden=(8,), steps=100, views=views).fit(log, log.state)
    model.save("model.zip")
    later.to_csv("later.csv", index=False)
    lines = infer(cli, "--replay", "later.csv")
    odds = pd.DataFrame(lines.probabilities.tolist())[model.classes_]
    np.testing.assert_allclose(odds, model.predict_proba(later), atol=2e-3)
    assert pd.to_datetime(lines.time).tolist() == pd.to_datetime(later.time, utc=True).tolist()


def test_evaluate_tests_on_the_latest_windows_beside_its_rivals(cli):
    log = room()
    log["desk_temp"] = np.random.default_rng(0).normal(size=len(log))
    log.to_csv("log.csv", index=False)
    data = holdout.split(imported(cli, "log.csv", "--label-column", "state"))
    held_out = np.sort(data.views["door"][data.test, 0])
    np.testing.assert_allclose(held_out, np.sort(log.door_temp[120:]), atol=1e-4)
    report = json.loads(cli("evaluate", *QUICK, "--json", "--plot", "plot.svg")[1])
    assert report["confusion"] == [[20, 0], [0, 20]]
    assert {name: one["accuracy"] for name, one in report["rivals"].items()} == {
        "Always 'none'": 0.5,
        "A random forest on all the features": 1,
        "The best single board, door": 1,
    }
    assert "<svg" in Path("plot.svg").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["log.csv"], "--label, --label-column or --spans"),
        (["log.csv", "--label-column", "stat"], "no one column 'stat'"),
        (["log.csv", "--label", "unknown"], "which `infer` gives"),
        (["log.csv", "--label", "a", "--board", "x=roof*"], "no channel like 'roof*'"),
        (["log.csv", "--label", "a", "--board", "x"], "NAME=COLUMN"),
        (["log.csv", "--label", "a", "--window", 999], "shorter --window"),
        (["log.csv", "--label", "a", "--rate", 0], "--rate takes"),
        (["log.csv", "--spans", "bad.csv"], "line 2"),
        (["log.csv", "--spans", "far.csv"], "No span of far.csv lies within"),
        (["bare.csv", "--label", "a"], "give --rate"),
        (["bad.wav"], "16-bit WAV"),
        (["."], "16-bit WAV"),
    ],
)
def test_what_cannot_be_imported_says_why_and_writes_nothing(cli, options, cause):
    room(20).to_csv("log.csv", index=False)
    Path("bad.csv").write_text("1,2,a\n5,4,b\n")
    Path("far.csv").write_text("46103.3,46103.4,a\n")
    Path("bare.csv").write_text("3\n1\n2\n")
    Path("bad.wav").write_bytes(b"RIFF\0\0\0\0WAVE")
    status, _, notes = cli("import", *options)
    assert (status, Path("recordings.jsonl").exists()) == (1, False)
    assert cause in notes


@pytest.mark.parametrize("dirty", [1, 3])
def test_a_long_log_whose_first_readings_are_words_keeps_its_header(cli, dirty):
    long = (log := room()).melt(["time", "state"], var_name="sensor").sort_values("time")
    long = long.astype({"value": object})
    long.iloc[:dirty, -1] = "warming up"
    long.to_csv("log.csv", index=False)
    found = imported(cli, "log.csv", "--label-column", "state")
    assert rows_of(found)[-159:] == expected(log)[1:]


def telemetry_of(log):
    """Return a wide log, whose columns are named BOARD_CHANNEL, in the form of telemetry."""
    long = log.melt("time")
    long[["board", "channel"]] = long.variable.str.split("_", expand=True)
    return long[["time", "board", "channel", "value"]]


@pytest.mark.parametrize(
    "boards", [{"left": 1, "right": 1}, {"left": 2}, {"left": 1}, {"b2": 12, "b10": 1}]
)
def test_telemetry_keeps_its_boards_and_the_order_of_their_channels(cli, boards):
    names = {board: [f"{board}_ch{n}" for n in range(count)] for board, count in boards.items()}
    log = room()[["time"]].assign(**{name: 1.5 for own in names.values() for name in own})
    telemetry_of(log).to_csv("log.csv", index=False)
    status, output, notes = cli("import", "log.csv", "--label", "idle", "--json")
    assert (status, json.loads(output)["boards"]) == (0, names)
    assert "goes back" not in notes
    assert "'time'" not in notes


def test_a_long_log_takes_its_boards_from_the_devices_and_tells_of_a_restart(cli):
    long = telemetry_of(room().drop(columns="state"))
    long.columns = ["time", "device", "metric", "value"]
    pd.concat([long, long])[["time", "metric", "device", "value"]].to_csv("log.csv", index=False)
    _, output, notes = cli("import", "log.csv", "--label", "idle", "--json")
    assert list(json.loads(output)["boards"]) == ["desk", "door"]
    assert "a sensor's clock goes back" in notes


def test_replayed_telemetry_goes_to_the_boards_that_it_names(cli):
    log = room()[["time"]].assign(west_ch0=room().door_temp, east_ch0=room().door_light + 500)
    log.to_csv("wide.csv", index=False)
    imported(cli, "wide.csv", "--label", "idle", "--board", "west=1", "--board", "east=2")
    # As `record` writes it, without the names of the channels.
    lines = [json.loads(line) for line in Path("recordings.jsonl").read_text().splitlines()]
    del lines[0]["columns"]
    Path("recordings.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert cli("train")[0] == 0
    telemetry_of(log[:20]).to_csv("log.csv", index=False)
    assert infer(cli, "--replay", "log.csv").label.tolist() == ["idle"] * 20


def test_an_hourly_log_is_replayed_row_by_row_to_a_model_fitted_on_a_table(cli):
    log = room().assign(time=pd.date_range(START, periods=160, freq="1h"))
    log[:30].to_csv("log.csv", index=False)
    dotswarm.AnomalyDetector(views={"door": ["door_temp"]}).fit(log).save("model.zip")
    lines = infer(cli, "--replay", "log.csv")
    assert pd.to_datetime(lines.time).tolist() == log.time[:30].tolist()
    assert not lines.faulty.any()


def test_a_replayed_sound_that_is_shorter_than_a_window_is_filled_up_and_a_log_refused(cli):
    noise = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    wavfile.write("long.wav", 200, noise)
    wavfile.write("short.wav", 200, noise[:150])
    np.save("short", noise[:150])
    imported(cli, "long.wav", "--label", "hum")
    assert cli("train")[0] == 0
    assert len(infer(cli, "--replay", "short.wav")) == 1
    status, _, notes = cli("infer", "--replay", "short.npy")
    assert status == 1
    assert "no 200 samples without a pause" in notes


def test_training_tells_of_a_board_that_a_label_was_never_recorded_with(cli):
    room().to_csv("old.csv", index=False)
    room(seed=1).assign(hall_temp=lambda log: log.desk_temp).to_csv("new.csv", index=False)
    imported(cli, "old.csv", "--label-column", "state")
    imported(cli, "new.csv", "--label", "busy")
    status, _, notes = cli("train", *QUICK)
    assert (status, notes.count("is in no recording")) == (0, 1)
    assert "Board hall is in no recording of 'none'" in notes


@pytest.mark.parametrize(
    ("in_log", "in_spans", "named"),
    [("+00:10", "", ["spans.csv"]), ("", "+00:10", ["log.csv"]), ("", "", []), ("Z", "+00:10", [])],
)
def test_a_time_zone_in_only_the_log_or_its_spans_is_noted(cli, in_log, in_spans, named):
    room().assign(time=lambda log: log.time + in_log).to_csv("log.csv", index=False)
    Path("spans.csv").write_text(f"2026-03-02 09:30{in_spans},2026-03-02 09:40{in_spans},busy\n")
    status, _, notes = cli("import", "log.csv", "--spans", "spans.csv")
    assert status == 0
    assert [line.split()[0] for line in notes.splitlines() if "time zone" in line] == named


@pytest.mark.parametrize("label", ["می\u200cچرخد", "👩\u200d🔧"])
def test_a_label_keeps_the_joiners_that_its_script_needs(cli, label):
    room(20).drop(columns="state").to_csv("log.csv", index=False)
    assert [one.label for one in imported(cli, "log.csv", "--label", label)] == [label]
