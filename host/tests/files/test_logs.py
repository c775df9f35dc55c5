"""Logs as loggers write them: what is read from each, and what the notes say."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from dotswarm._files.hints import Hints
from dotswarm._files.logs import read_log
from dotswarm._files.notes import Notes
from dotswarm._files.reading import read_file
from dotswarm._files.signals import read_signals
from dotswarm._files.spans import read_spans
from dotswarm._files.text import decode

XYZ = np.random.default_rng(0).integers(-999, 999, (24, 3)) / 100
NAN = np.nan
BOOT = (
    "ets Jun  8 2016 00:22:57\n\nrst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\n"
    "configsip: 0, SPIWP:0xee\nentry 0x400805f0\n"
)


def lines(form, rows=range(24)):
    """Format each sample, with its number `n`, its values, and those joined as `v`."""
    return "".join(
        form.format(n=n, x=x, y=y, z=z, v=f"{x:.2f},{y:.2f},{z:.2f}", ms=n * 10, wrap=n % 15 * 10)
        + "\n"
        for n, (x, y, z) in zip(rows, XYZ[list(rows)].tolist(), strict=True)
    )


@pytest.fixture
def save(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


def log_of(path):
    notes = Notes("log")
    return read_log(path, Hints(gaps=True, has_options=False), notes), notes


STAMPED = "2025-03-02T09:00:{n:02}Z,{v}"
WITHOUT_NUMERIC_CLOCKS = {
    "Arduino's monitor": (lines("14:07:{n:02}.000 -> {v}\r"), "stamp"),
    "names, then stamps": ("x,y,z\n" + lines("14:07:{n:02}.000 -> {v}"), "stamp"),
    "stamped names": ("14:06:59.000 -> x\ty\tz\n" + lines("14:07:{n:02} > {x}\t{y}\t{z}"), "stamp"),
    "saved again": (lines('"14:07:{n:02}.000 -> {x}","{y}","{z}"'), "stamp"),
    "units": ("x,y,z\n-,$,m²\n" + lines("{v}"), "line 2"),
    "seconds and a colon": (lines("17409060{n:02}: {v};"), "stamp"),
    "a stamp and a tab": (lines("09:00:{n:02}\t{v}"), "stamp"),
    "date": (lines("Sun Mar  2 09:00:{n:02} UTC 2025 {x} {y} {z}"), "stamp"),
    "a level": (lines("[INFO] {v}"), "[INFO]"),
    "printed bytes": (lines("b'{v}\\r\\n'"), ""),
    "letters as units": (lines("T={x}C F={y} *C V={z}V"), "without C, *C and V"),
    "Markdown": ("| x | y | z |\n|---|---|---|\n" + lines("| {x} | {y} | {z} |"), "line 2"),
    "a terminal": (lines("[2025-03-02 09:00:{n:02}.123] {x} {y} {z}"), "stamp"),
    "dmesg": (lines("[ {n:4}.500000] imu: {v}"), "'imu:'"),
    "ESP-IDF": (
        "I (1) heap_init: 1234\n" + lines("\x1b[0;32mI ({ms}) imu: {v}\x1b[0m"),
        "line 1",
    ),
    "Python's logging": (lines("2025-03-02 09:00:{n:02},123 - imu - INFO - {v}"), "stamp"),
    "its default": (lines("INFO:root:{v}"), "INFO:root:"),
    "syslog": (lines("Mar  2 09:00:{n:02} pi4 imu[312]: {v}"), "pi4"),
    "mosquitto_sub": (lines("lab/imu/raw {v}"), "lab/imu/raw"),
    "tuples": (lines("({x}, {y}, {z})"), ""),
    "Arduino's plotter": (lines("x:{x},y:{y},z:{z}"), ""),
    "named values": (lines("09:00:{n:02} -> X = {x} g | Y = {y} g | Z = {z} g"), "without g"),
    "a value a line": ("Ready\n" + lines("x: {x}\ny: {y}\nz: {z}"), "line 1"),
    "JSON lines": (lines('{{"at": "2025-03-02T09:00:{n:02}Z", "x": {x}, "y": {y}, "z": {z}}}'), ""),
    "no header": (lines(STAMPED), "column 1 (times)"),
    "settings above": ("Device,A7\nRate,100\n\ntime,x,y,z\n" + lines(STAMPED), "Rate,100"),
    "a restart": (
        BOOT + "x,y,z\n" + lines("{v}", range(9)) + "1.5,2\n" + BOOT + "x,y,z\n"
        + lines("{v}", range(9, 24)),
        "line 16 ('1.5,2', not a whole row)",
    ),
    "a torn line": ("t,x,y,z\n" + lines(STAMPED) + "2025-03-02T09:00:24Z,1.9", "line 26"),
    "a torn stamp": ("t,x,y,z\n" + lines(STAMPED) + "2025-03-0", "line 26"),
    "a torn value": (lines(STAMPED) + "2025-03-02T09:00:24Z,1.90,2.00,3", "cut short"),
    "zeros at the end": ("t,x,y,z\n" + lines(STAMPED) + "2025-03" + "\0" * 500, "zero bytes"),
    "zeros within": (
        lines("{v}", range(9)) + "1.00,2.00,3" + "\0" * 99 + lines("{v}", range(9, 24)),
        "line 10",
    ),
    "two lines in one": (
        lines(STAMPED, range(9)) + "09:00,1.92025-03-02T09:00:09Z,1,2,3\n"
        + lines(STAMPED, range(9, 24)),
        "line 10",
    ),
    "a total": ("day,x,y,z\n" + lines("d{n},{v}") + ",,,\nTotal,1,2,3\n", "a total"),
    "money": ("x,y,z\n" + lines("${x},{y} €,{z}%"), "without $, € and %"),
    "statistics": ("day,x,y,z\n" + lines("d{n},{v}") + "Sum,1,2,3\nMax,1,2,3\n", "lines 26 and 27"),
    "only statistics": ("d,x,y,z\n" + lines("d{n},{v}") + "Min,1,2,3\nStd Dev,1,2,3\n", "a total"),
    "a margin": (",,x,y,z\n" + lines(",,{v}"), "column 2 (empty)"),
    "comments in some rows": (
        "x,y,z,Comment\n" + lines("{v},door open", [0]) + lines("{v}", range(1, 24)),
        "'Comment'",
    ),
    "joined files": (
        "\ufeff" + lines("{v}", range(9)) + "\ufeff" + lines("{v}", range(9, 24)), ""
    ),
    "Teleplot": (lines(">x:{x}\n>y:{y}\n>z:{z}"), ""),
    "electrical units": (lines("{x} uA,{y} ohm,{z} kΩ"), "without uA, ohm and kΩ"),
    "nested lists": (str(XYZ.tolist()), ""),
    "a printed array": (str(XYZ), ""),
    "R's row names": ('"x","y","z"\n' + lines('"r{n}",{v}'), "column 1"),
}  # fmt: skip
WITH_NUMERIC_CLOCKS = {
    "two clocks": "time,seconds_elapsed,x,y,z\n" + lines("17670000{n:02}123485700,{n}.08,{v}"),
    "a clock that restarts": "millis,x,y,z\n" + lines("{wrap},{v}"),
    "one without a name": lines("{wrap},{v}"),
    "a last column": "x,y,z,Time (s)\n" + lines("{v},{n}"),
    "a counter": "sample,t_ms,x,y,z\n" + lines("{n},{ms},{v}"),
    "another counter": "loggingSample(N),x,y,z\n" + lines("{n},{v}"),
    "a calendar": "year,month,day,hour,x,y,z\n" + lines("2025,3,2,{n},{v}"),
    "newest first": "timestamp,x,y,z\n" + lines("17670000{n:02},{v}", range(23, -1, -1)),
}


@pytest.mark.parametrize("kind", WITHOUT_NUMERIC_CLOCKS)
def test_compress_and_replay_read_the_same_readings_and_note_the_rest(save, caplog, kind):
    text, note = WITHOUT_NUMERIC_CLOCKS[kind]
    assert read_file(save(text), Hints(gaps=True)).values.tolist() == XYZ.tolist()
    assert note in caplog.text
    assert read_signals([save(text)], None)[0].tolist() == XYZ.astype(np.float32).tolist()


@pytest.mark.parametrize("kind", WITH_NUMERIC_CLOCKS)
def test_no_clock_plays_as_a_sensor(save, caplog, kind):
    (signal,) = read_signals([save(WITH_NUMERIC_CLOCKS[kind])], None)
    assert signal.tolist() == XYZ.astype(np.float32).tolist()
    assert "a clock)" in caplog.text


def test_a_sensor_that_only_rises_or_is_called_t_is_no_clock(save):
    log, _ = log_of(save("temperature,t,rise_time\n" + lines("{n},{x},{y}")))
    assert log.names == ["temperature", "t", "rise_time"]


@pytest.mark.parametrize(
    ("text", "start", "steps"),
    [
        ("2025-03-02T10:00:00+01:00,1\n2025-03-02T09:00:01.5Z,2\n", (2025, 3, 2, 9), [1.5]),
        ("d,t,v\n01/02/2025,11:00 PM,1\n02/02/2025,1:00 AM,2\n", (2025, 2, 1, 23), [7200]),
        ("time,v\n1740906000000,1\n1740906000250,2\n", (2025, 3, 2, 9), [0.25]),
        ("23:59:59.000 -> 1\n00:00:01.000 -> 2\n", None, [2]),
        ("01/02/2025 09:00,1\n01/02/2025 09:01,2\n", None, [60]),  # January or February.
        ("I (500) imu: 1,2\nI (750) imu: 3,4\n", None, [0.25]),
        ("1740906000: 1,2\n1740906003: 3,4\n", (2025, 3, 2, 9), [3]),
        ("at,v\n2025-03-02 11:00:00+02,1\n2025-03-02 04:00:01.5-05,2\n", (2025, 3, 2, 9), [1.5]),
        ("2025-03-01 23:00:00 -1000 1\n2025-03-01 23:00:02 -1000 2\n", (2025, 3, 2, 9), [2]),
        ("millis,v\n500,1\n750,2\n10,3\n", None, [0.25, -0.74]),
    ],
)
def test_a_log_gives_its_times_in_seconds(save, text, start, steps):
    log, notes = log_of(save(text))
    np.testing.assert_allclose(np.diff(log.times), steps, atol=1e-6)
    assert log.is_dated == (start is not None)
    assert start is None or log.times[0] == datetime(*start, tzinfo=UTC).timestamp()
    assert ("goes back" in str(notes)) == (min(steps) < 0)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        *((name, 1e-3) for name in ("Time (mS)", "Time[mSec]", "time_msecs", "timeMilliSeconds")),
        *(("time_uS", 1e-6), ("Time (µs)", 1e-6), ("time (nsec)", 1e-9)),
        *(("TimeInSec", 1), ("time (mins)", 60), ("time_hrs", 3600)),
    ],
)
def test_a_clock_has_the_unit_that_its_name_gives(save, name, unit):
    log, _ = log_of(save(f"{name},x\n" + lines("{n},{x}")))
    assert log.names == ["x"]
    np.testing.assert_allclose(np.diff(log.times), unit)


@pytest.mark.parametrize("stamp", ["09:00:{:02}", "2025-03-02 09:00:{:02}.000"])
@pytest.mark.parametrize("others", ["", " 5 6", ",5,6"])
def test_a_negative_reading_after_a_stamp_is_no_time_zone(save, stamp, others):
    readings = [-1234, -1000, 7, -2047, -1130, -1500]
    text = "".join(f"{stamp.format(n)} {x}{others}\n" for n, x in enumerate(readings))
    log, _ = log_of(save(text))
    assert log.values[:, 0].tolist() == readings
    assert np.diff(log.times).tolist() == [1] * 5


@pytest.mark.parametrize("name", ["board", "Sensor ID", "channel"])
def test_sensors_that_import_would_keep_apart_get_a_note_elsewhere(save, name):
    _, notes = log_of(save(f"{name},x\nleft,1.5\nright,2.5\nleft,0.5\n"))
    assert "names 2 sensors" in str(notes)


def test_a_log_in_long_form_keeps_its_labels_and_its_gaps(save):
    states = ["unavailable", "21.0", "unknown", "48", "Fühler defekt"]
    rows = (
        f"sensor.{'th'[n % 2]},{state},2025-02-10T08:0{n}:14Z" for n, state in enumerate(states)
    )
    log, notes = log_of(save("\n".join(["entity_id,state,last_changed", *rows])))
    np.testing.assert_array_equal(log.values.ravel(), [NAN, 21, NAN, 48, NAN])
    assert log.texts["entity_id"].tolist() == ["sensor.t", "sensor.h"] * 2 + ["sensor.t"]
    assert "3 missing values ('unavailable', 'unknown' and 'Fühler defekt')" in str(notes)
    assert "names 2 sensors" in str(notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,2\n,\n3,4", [[1, 2], [NAN, NAN], [3, 4]]),
        ("a,b\n,\n1,2\n", [[NAN, NAN], [1, 2]]),
        ('temp\n20.5\n""\n20.7', [[20.5], [NAN], [20.7]]),
        ("a,b,c\n1,2,\n3,4,", [[1, 2, NAN], [3, 4, NAN]]),
        ("1,,2\n3,,4\n", [[1, NAN, 2], [3, NAN, 4]]),
        ("error\n0.5\nerror\n-inf\n", [[0.5], [NAN], [-np.inf]]),
        ("door,v\nTrue,($1.50)\nfalse,$2\n", [[1, -1.5], [0, 2]]),
    ],
)
def test_compress_keeps_the_shape_and_the_gaps(cli, text, expected):
    Path("t.csv").write_text(text)
    assert cli("compress", "t.csv", "--error", 0)[0] == 0
    np.testing.assert_array_equal(dotswarm.decompress(Path("t.csv.dsz").read_bytes()), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "line 3 has 2 values"),
        ("x,y\n1,2\ny,x\n3,4\n", "line 3.*other columns"),
        ("v\n12 mV\n3 V\n", "line 3.*one unit"),
        ("temp\n20,5\n20,7\n", "--decimal"),
        ('a,b\n1,2\n"x,3\n4,5\n6,7\n', "line 3 opens a quote"),
        ("v\n20.5\n2O.7\n", "line 3"),
    ],
)
def test_what_is_no_power_cut_is_refused(save, text, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        read_file(save(text), Hints(gaps=True))


def test_stamps_that_a_float_cannot_hold_are_refused_if_lossless_and_else_noted(cli):
    Path("p.csv").write_text("time,watts\n1767000000123463713,60.0\n1767000001123470961,62.5\n")
    status, _, notes = cli("compress", "p.csv", "--error", 0)
    assert (status, "column 1 ('time')" in notes, Path("p.csv.dsz").exists()) == (1, True, False)
    status, _, notes = cli("compress", "p.csv", "--error", 0.1)
    assert (status, "('time') are rounded" in notes) == (0, True)


def test_replay_holds_a_reading_over_a_gap_and_lines_files_up_by_name(save, caplog):
    files = [save("x,y,dead\nn/a,2,\n3,,\n5,6,\n", "a.csv"), save("Y,X\n8,7\n", "b.csv")]
    first, second = read_signals(files, None)
    assert (first.tolist(), second.tolist()) == ([[3, 2], [3, 2], [5, 6]], [[7, 8]])
    assert "channel 'dead' (no readings)" in caplog.text
    assert "stands in for 2 gaps" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["€,£\n1,2\n", "±,²\n", "Größe;t °C\n1,5;2\n", "é", "1"])
def test_short_texts_decode_whole(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "cp1251", "cp932", "gbk"])
def test_other_encodings_keep_their_numbers(save, encoding):
    text = "t;Температура\r\n1,5;-2\r\n" if encoding[0] != "u" else "t;°C x\r\n1,5;-2\r\n"
    assert read_file(save(text.encode(encoding)), Hints()).values.tolist() == [[1.5, -2]]


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("last", ["7", "7.5"])
def test_a_comma_at_the_end_of_one_line_changes_nothing(save, separator, last):
    text = f"1.234 5\n2.345 {last},\n3.456 9\n".replace(" ", separator)
    values = read_file(save(text), Hints()).values
    assert values.tolist() == [[1.234, 5], [2.345, float(last)], [3.456, 9]]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [("Ann Bob Max Total", 3), ("Ann Bob Max", 3), ("min max mean", 3), ("a b Mean Min Max", 2)],
)
def test_a_row_that_is_only_named_like_a_statistic_is_data(save, labels, kept):
    rows = "".join(f"{label},{n}\n" for n, label in enumerate(labels.split()))
    values = read_file(save("name,value\n" + rows), Hints()).values
    assert values.ravel().tolist() == list(range(kept))


def test_a_total_above_the_data_gets_a_note(save, caplog):
    read_file(save("day,a,b\nTotal,9,12\nmon,1,2\ntue,3,4\nwed,5,6\n"), Hints())
    assert "is the sum of the rows below" in caplog.text


def test_a_second_table_with_other_names_is_refused(save):
    with pytest.raises(dotswarm.InputError, match=r"line 5.*other columns"):
        read_file(save("volts,amps\n1,2\n3,4\n\nwind,rain (mm)\n5,6\n"), Hints())


def test_a_header_keeps_its_names_beside_a_margin_or_an_unused_column(save):
    for text in (",,x,y,z\n" + lines(",,{v}"), "x,y,z,Comment\n" + lines("{v}")):
        assert log_of(save(text))[0].names == ["x", "y", "z"]


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1.5,door",
        "start,end,label\n500 ms,1500 ms,door",
        "start_ms,end,label\n500,1500,door",
        "start (ms),end (s),label\n500,1.5,door",
    ],
)
def test_spans_are_read_in_the_unit_of_each_column(save, text):
    spans = read_spans(save(text + "\n"), Hints())
    assert (spans.starts.tolist(), spans.ends.tolist()) == ([0.5], [1.5])


@pytest.mark.parametrize(
    ("text", "cause"), [("onset,duration,event\n1,5,door\n", "lengths"), ("1 m,5 m,door\n", "'m'")]
)
def test_spans_with_lengths_or_an_unclear_unit_are_refused(save, text, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        read_spans(save(text), Hints())


def test_a_long_pause_is_told_without_an_exponent(save):
    _, notes = log_of(save("time (s),x\n0,1\n1,3\n2,1\n86402,2\n"))
    assert "pauses for 86,400 s" in str(notes)
