"""The history of predictions, in an SQLite file of limited size. docs/service.md has the format.

Adding to it only touches memory. A thread of its own writes, so that a slow or full disk, or a long
query, never holds the windows up.
"""

import json
import logging
import math
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dotswarm._common.errors import InputError
from dotswarm._common.wording import printable
from dotswarm._fusion.predictions import Prediction

_log = logging.getLogger(__name__)

VERSION = 1
DEFAULT_BYTES, LEAST_BYTES = 50_000_000, 100_000
_APPLICATION = int.from_bytes(b"dots")
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE spans (
        id INTEGER PRIMARY KEY, started REAL, ended REAL, windows INTEGER, model TEXT, label TEXT,
        confidence REAL, score REAL, board TEXT, channel TEXT, missing TEXT, faulty TEXT
    );
    CREATE INDEX spans_by_time ON spans (ended);
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_SAVE_SECONDS = 5
_MOST_UNSAVED = 10_000  # Spans, while the disk takes none.
_MOST_AT_ONCE = 1000
_FULL = 0.8  # Of the limit. The rest is for the next rows, and for SQLite's journal.
_TRIMMED = 1 / 20  # The share of the spans that goes at a time.
_COLUMNS = 400  # Of a timeline.
_LATEST = 20


class Span(NamedTuple):
    """A row of the history: windows in a row with one label, and the same boards out of order."""

    id: int
    started: float
    ended: float
    windows: int
    model: str
    label: str
    confidence: float | None  # A classifier's mean.
    score: float | None  # An alarm's highest, with the board and the channel that gave it.
    board: str | None
    channel: str | None
    missing: str  # A JSON list of names, as is `faulty`.
    faulty: str

    def joined(self, later: "Span") -> "Span":
        """Return this span, extended by the single window that follows it."""
        worst, windows = later if (later.score or 0) > (self.score or 0) else self, self.windows + 1
        mean = self.confidence
        if mean is not None and later.confidence is not None:
            mean += (later.confidence - mean) / windows
        return worst._replace(
            id=self.id, started=self.started, ended=later.ended, windows=windows, confidence=mean
        )

    def as_json(self) -> dict[str, Any]:
        """Return the span as JSON data."""
        lists = {"missing": json.loads(self.missing), "faulty": json.loads(self.faulty)}
        return self._asdict() | lists


class History:
    """Keeps the newest predictions. Any thread may use it."""

    def __init__(self, path: Path, limit: int) -> None:
        """Open the file, which may take `limit` bytes, or raise InputError if it is no history."""
        self.problem: str | None = None  # Why the last attempt to save failed.
        self.bytes = 0
        self._path, self._limit = path, limit
        self._unsaved: list[Span] = []
        self._newest: Span | None = None
        self._last_id = 0
        self._memory_lock, self._file_lock = threading.Lock(), threading.Lock()
        self._closing = threading.Event()
        try:
            self._open()
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot read the history {path}: {error}. Move it away to start a new one."
            ) from None
        self._saver = threading.Thread(target=self._keep_saving, name="history", daemon=True)
        self._saver.start()

    def add(self, prediction: Prediction, model: str, seconds: float) -> None:
        """Add a prediction, which stands for the `seconds` until the next window starts."""
        one = prediction
        span = Span(
            id=self._last_id + 1,
            started=one.time,
            ended=one.time + seconds,
            windows=1,
            model=model,
            label=printable(one.label),
            confidence=None if math.isnan(one.confidence) else one.confidence,
            score=one.score,
            board=one.board and printable(one.board),
            channel=None if one.channel is None else printable(str(one.channel)),
            missing=json.dumps(one.missing),
            faulty=json.dumps(one.faulty),
        )
        if (newest := self._newest) and _continues(newest, span):
            span = newest.joined(span)
        with self._memory_lock:
            if self._unsaved and self._unsaved[-1].id == span.id:
                self._unsaved.pop()
            self._unsaved.append(span)
            del self._unsaved[:-_MOST_UNSAVED]
        self._newest, self._last_id = span, span.id

    def timeline(self, since: float, until: float) -> dict[str, Any]:
        """Return when each label held and when boards were out of order, and the latest spans.

        Spans that start within a 400th of the time are merged, so that a rare one still shows.
        """
        step = (until - since) / _COLUMNS
        with self._file_lock:
            with self._memory_lock:
                unsaved = list(self._unsaved)
            first = unsaved[0].id if unsaved else math.inf
            marks = self._read(
                """SELECT label, missing != '[]' OR faulty != '[]', min(started), max(ended)
                FROM spans INDEXED BY spans_by_time WHERE ended > ? AND started < ? AND id < ?
                GROUP BY 1, 2, CAST((started - ?) / ? AS INTEGER)""",
                (since, until, first, since, step),
            )
            query = "SELECT * FROM spans WHERE id < ? ORDER BY id DESC LIMIT ?"
            latest = [*unsaved[::-1], *map(Span._make, self._read(query, (first, _LATEST)))]
        marks += [
            (one.label, one.missing != "[]" or one.faulty != "[]", one.started, one.ended)
            for one in unsaved
            if one.ended > since and one.started < until
        ]
        labels: dict[str, list[tuple[float, float]]] = {}
        for label, _, started, ended in marks:
            labels.setdefault(label, []).append((started, ended))
        return {
            "since": since,
            "until": until,
            "labels": labels,
            "degraded": [(started, ended) for _, is_bad, started, ended in marks if is_bad],
            "latest": [span.as_json() for span in latest[:_LATEST]],
        }

    def save(self) -> None:
        """Write what is new, and drop the oldest spans to make room. A failure is only noted."""
        with self._file_lock:
            try:
                self._create_tables()
                while lot := self._next_lot():
                    self._make_room()
                    with self._database as database:
                        database.executemany(f"REPLACE INTO spans VALUES (?{',?' * 11})", lot)
                    with self._memory_lock:
                        # The newest span may have grown meanwhile, and the oldest been dropped.
                        saved, front = set(lot), self._unsaved[: len(lot)]
                        self._unsaved[: len(lot)] = [span for span in front if span not in saved]
                self.problem, self.bytes = None, self._size()
            except sqlite3.Error as error:
                self._database.rollback()
                remedy = "Free some space on that disk."
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    remedy = "End the query that another program has open on it."
                problem = (
                    f"Cannot write {self._path}: {error}. Predictions go on, and their history "
                    f"waits in memory. {remedy}"
                )
                if self.problem is None:
                    _log.warning("%s", problem)
                self.problem = problem

    def close(self) -> None:
        """Save, and close the file."""
        self._closing.set()
        self._saver.join()
        self.save()
        with self._file_lock:
            self._database.close()

    def _open(self) -> None:
        self._database = database = sqlite3.connect(self._path, 1, check_same_thread=False)
        try:
            database.execute("PRAGMA temp_store = MEMORY")  # A full disk has no room to sort in.
            self._has_tables = bool(self._value("SELECT count(*) FROM sqlite_schema"))
            if self._has_tables and self._value("PRAGMA application_id") != _APPLICATION:
                raise sqlite3.DatabaseError("it is another program's database")
            if (version := self._value("PRAGMA user_version")) > VERSION:
                raise InputError(
                    f"{self._path} is of version {version}, from a later dotswarm; "
                    "upgrade this one."
                )
            if self._has_tables:
                self._last_id = self._value("SELECT max(id) FROM spans")
            self.bytes = self._size()
        except BaseException:
            database.close()
            raise
        with suppress(sqlite3.OperationalError):  # `save` tries again, and says why it fails.
            self._create_tables()

    def _create_tables(self) -> None:
        if not self._has_tables:
            self._database.executescript(_SCHEMA)
            self._has_tables = True

    def _keep_saving(self) -> None:
        while not self._closing.wait(_SAVE_SECONDS):
            self.save()

    def _next_lot(self) -> list[Span]:
        """Return the oldest unsaved spans: as many as surely fit the room that is kept free."""
        lot, room = [], _TRIMMED * self._limit
        with self._memory_lock:
            for span in self._unsaved[:_MOST_AT_ONCE]:
                lot.append(span)
                if (room := room - len(ascii(tuple(span)))) < 0:
                    break
        return lot

    def _make_room(self) -> None:
        while self._size() > _FULL * self._limit:
            count = 1 + int(_TRIMMED * self._value("SELECT count(*) FROM spans"))
            oldest = "SELECT id FROM spans ORDER BY id LIMIT ?"
            with self._database as database:
                if not database.execute(
                    f"DELETE FROM spans WHERE id IN ({oldest})", (count,)
                ).rowcount:
                    return  # Someone has added tables of their own.

    def _size(self) -> int:
        return self._value("PRAGMA page_count") * self._value("PRAGMA page_size")

    def _value(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0] or 0)

    def _read(self, query: str, values: tuple[float, ...]) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall() if self._has_tables else []
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the history {self._path}: {error}.") from None


def _continues(span: Span, later: Span) -> bool:
    """Say whether a window is like those of a span, and follows it with no window between."""
    is_alike = all(
        getattr(span, name) == getattr(later, name)
        for name in ("model", "label", "missing", "faulty")
    )
    return is_alike and abs(later.started - span.ended) < 0.9 * (later.ended - later.started)
