"""The history's file: what it keeps, its limit, and files that it must leave alone."""

import math
import sqlite3
from contextlib import closing

import pytest

from dotswarm import InputError, Prediction
from dotswarm._service.history import History

LIMIT = 100_000


def window(time, label, confidence=0.5, missing=(), **fields):
    return Prediction(time, label, confidence, {}, list(missing), **fields)


def rows(path, columns="*"):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(f"SELECT {columns} FROM spans ORDER BY id").fetchall()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.sqlite"


def test_windows_that_are_alike_and_in_a_row_share_a_span(path):
    with closing(History(path, LIMIT)) as history:
        for one in [
            window(0, "a", 0.5),
            window(1, "a", 1),
            window(2, "b"),
            window(3, "b", missing=["left"]),
            window(5, "b", missing=["left"]),  # Window 4 was lost.
        ]:
            history.add(one, "m", 1)
            history.save()
    assert rows(path, "started, ended, windows, label, confidence, missing") == [
        (0, 2, 2, "a", 0.75, "[]"),
        (2, 3, 1, "b", 0.5, "[]"),
        (3, 4, 1, "b", 0.5, '["left"]'),
        (5, 6, 1, "b", 0.5, '["left"]'),
    ]


def test_an_alarms_span_names_its_highest_score(path):
    with closing(History(path, LIMIT)) as history:
        for time, (score, board) in enumerate([(5, "left"), (9, "right"), (6, "left")]):
            history.add(
                window(time, "anomaly", math.nan, score=score, board=board, channel=0), "m", 1
            )
    assert rows(path) == [(1, 0, 3, 3, "m", "anomaly", None, 9, "right", "0", "[]", "[]")]


def test_a_timeline_of_a_month_shows_one_odd_window_saved_or_not(path):
    month = 30 * 86400
    with closing(History(path, 10**7)) as history:
        for time in range(0, month, 600):
            history.add(window(time, "day" if time % 1200 else "night"), "m", 600)
        history.add(window(month - 1, "odd", missing=["left"]), "m", 1)
        unsaved = history.timeline(0, month)
        history.save()
        saved = history.timeline(0, month)
    for timeline in (unsaved, saved):
        assert timeline["labels"]["odd"] == timeline["degraded"] == [(month - 1, month)]
        assert [span["label"] for span in timeline["latest"][:3]] == ["odd", "day", "night"]
    assert len(saved["labels"]["day"]) <= 400


def test_the_file_keeps_the_newest_spans_within_its_limit_also_when_that_is_lowered(path):
    for limit, first in ((2 * LIMIT, 0), (LIMIT, 3000)):
        with closing(History(path, limit)) as history:
            for time in range(first, first + 3000):
                history.add(window(time, f"label {time % 2}"), "m", 1)
                if time % 500 == 0:
                    history.save()
                    assert path.stat().st_size <= limit
        starts = [start for (start,) in rows(path, "started")]
        assert starts == list(range(first + 3000 - len(starts), first + 3000))
        assert len(starts) < 3000
        assert 0.7 * limit < path.stat().st_size <= limit


def test_spans_wait_while_another_program_locks_the_file(path):
    with closing(History(path, LIMIT)) as history, closing(sqlite3.connect(path)) as other:
        history.add(window(0, "a"), "m", 1)
        other.execute("BEGIN EXCLUSIVE")
        history.save()
        assert "locked" in history.problem
        assert "another program" in history.problem
        other.rollback()
        history.save()
        assert history.problem is None
        assert rows(path, "label") == [("a",)]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not a database"),
        ("PRAGMA application_id = 7", "another program's"),
        ("PRAGMA user_version = 2", "version 2, from a later dotswarm"),
    ],
)
def test_a_file_of_another_kind_is_refused_and_left_alone(path, script, cause):
    History(path, LIMIT).close()
    if script:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("time,label\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        History(path, LIMIT)
    assert path.read_bytes() == before
