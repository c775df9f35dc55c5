"""Named pieces of a board's work, run on rv32:// with a key, and profiled.

Each runs the real host against the board, and picks the turns of the board's main loop that belong
to the work. `benchmarks.chip` prints their counts, and `tools/profile_rv32.py` their profiles.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import dotswarm
from dotswarm._core.health import read_health
from dotswarm._core.logs import read_logs
from dotswarm._core.session import Session
from dotswarm._fleet.fleet import session_of
from dotswarm._links.meter import Meter
from dotswarm._sensing.sampler import Sampler, sensing_group
from dotswarm._sensing.sampling import Sampling
from dotswarm._simulation.emulator.noisy import NoisyUart
from dotswarm._simulation.rv32.links import Broker
from dotswarm._simulation.rv32.processor import COLLECTOR
from dotswarm._simulation.rv32.profile import Profile, Stack
from dotswarm._simulation.rv32.tally import Turn
from dotswarm_protocol import encoders, frames, line, messages, offers, packing
from rig.rv32 import rv32_of

_REPEATS = 10


@dataclass(frozen=True)
class Measured:
    """The turns in which a board did a piece of work, so many `times`."""

    turns: list[Turn]
    times: float
    counts: Callable[[Stack], bool]  # Whether the instructions under a stack belong to the figure.

    @property
    def profile(self) -> Profile:
        """The profile of the whole turns."""
        total = Profile()
        for turn in self.turns:
            assert turn.profile
            total.by_stack.update(turn.profile.by_stack)
            total.by_symbol.update(turn.profile.by_symbol)
        return total

    @property
    def by_stack(self) -> Counter[Stack]:
        """The instructions that belong to the figure."""
        return Counter({k: n for k, n in self.profile.by_stack.items() if self.counts(k)})

    @property
    def instructions(self) -> float:
        """The figure: instructions for doing the work once."""
        if not self.times or not (total := self.by_stack.total()):
            raise AssertionError("no turn of the board was recognised as this work")
        return total / self.times


def outside_collector(stack: Stack) -> bool:
    """Say whether a stack is not the garbage collector's."""
    return COLLECTOR not in stack


def _outside_kernel_and_collector(stack: Stack) -> bool:
    return outside_collector(stack) and not any(function.is_product_kernel for function in stack)


@contextmanager
def _fleet(**options: object) -> Iterator[tuple[dotswarm.Fleet, Callable[[], list[Turn]]]]:
    """Yield a fleet, of one board by default, and a function that starts to record board 0."""
    query = urlencode({"boards": 1, "key": "on"} | options)
    with dotswarm.connect(f"rv32://?{query}", timeout=60) as fleet:
        yield fleet, rv32_of(fleet).tallies[0].record


def sent(turn: Turn, kind: int, answers: int | None = None) -> bool:
    """Say whether a turn sent a frame of a kind, or a REPLY that `answers` a kind."""
    for frame in turn.sent:
        found, *_, body = frames.parse(memoryview(frame))
        if found == kind and (answers is None or messages.unpack(kind, body)[0][1] == answers):
            return True
    return False


def _received(turn: Turn, kind: int) -> bool:
    """Say whether all that a turn read on Wi-Fi is one whole frame of a kind."""
    found = [memoryview(frame) for frame in Broker(0).sent(turn.received)]
    return any(frames.is_intact(frame) and frames.parse(frame)[0] == kind for frame in found)


def _exchanges(turns: list[Turn], request: int, answer: int) -> list[list[Turn]]:
    """Split off, on Wi-Fi, the turns from each `request` to the last `answer` before more input."""
    starts = [n for n, turn in enumerate(turns) if turn.received]
    found = []
    for start, end in pairwise([*starts, len(turns)]):
        answers = [n for n in range(start, end) if sent(turns[n], answer)]
        if answers and _received(turns[start], request):
            found.append(turns[start : answers[-1] + 1])
    return found


def _products(boards: int, count: int) -> list[Turn]:
    """Multiply 120 × 128 entries on each board."""
    rng = np.random.default_rng(0)
    X = rng.integers(-128, 128, (120 * boards, 128))
    with _fleet(boards=boards) as (fleet, record):
        A, turns = fleet.load(X, "uncoded"), record()
        for w in rng.integers(-128, 128, (count, 128)):
            np.testing.assert_array_equal(A @ w, X @ w)
        fleet.survey()  # So that the last turn ends.
    return [turn for turn in turns if not sent(turn, messages.HELLO)]


def _result_counts(turns: list[Turn]) -> list[int]:
    """Return how many values each frame that some turns sent has. All must be RESULTs."""
    bodies = (frames.parse(memoryview(frame))[-1] for turn in turns for frame in turn.sent)
    results = (messages.unpack(messages.RESULT, body) for body in bodies)
    return [8 * len(tail) // bits for (*_, bits), tail in results]


def _product() -> Measured:
    # Where twelve boards share the air, the host asks each for its 120 rows in one frame.
    exchanges = _exchanges(_products(12, 3 * _REPEATS), messages.RUN, messages.RESULT)
    whole = [turns for turns in exchanges if _result_counts(turns) == [120]]
    return Measured([*chain(*whole)], len(whole), _outside_kernel_and_collector)


def many_products(count: int = 1000) -> Measured:
    """Measure products on a fleet of one board, with all else that the board does meanwhile."""
    return Measured(_products(1, count), count, lambda stack: True)


class _CodedLine(Meter):
    """A meter that chooses the Hamming code for a line without errors."""

    def note(self, line_bytes: int, flips: int) -> None:
        self.coded = True


def _use_hamming_code(fleet: dotswarm.Fleet) -> None:
    """Have the host send coded frames to board 0, on a serial line with the option `ber`."""
    channel = rv32_of(fleet)._channel
    assert isinstance(channel, NoisyUart)
    channel.meters[frames.address_of(fleet.boards[0].name)] = _CodedLine()
    fleet.survey()


def _line_bytes(function: str, coded: bool) -> Measured:
    """Measure the serial link's `send` or `receive`, for each byte of its frames."""
    rng = np.random.default_rng(0)
    X, W = rng.integers(-128, 128, (120, 24)), rng.integers(-128, 128, (24, 8))
    with _fleet(link="uart", flash=0, ber=1e-12) as (fleet, record):
        if coded:
            _use_hamming_code(fleet)
        turns = record()
        np.testing.assert_array_equal(fleet.load(X, "uncoded") @ W, X @ W)
        fleet.survey()
    unpacker = line.Unpacker(line.FRAME_BYTES)
    received = packing.unpacked(unpacker, b"".join(turn.received for turn in turns))
    assert unpacker.was_coded == coded
    handled = received if function == "receive" else chain(*(turn.sent for turn in turns))

    def counts(stack: Stack) -> bool:
        return outside_collector(stack) and f"links/serial.py {function}" in map(str, stack)

    return Measured(turns, sum(map(len, handled)), counts)


def _upload(link: str, rows: int) -> Measured:
    """Measure the frames of an upload to RAM but the first and the last, each with its reply."""
    with _fleet(link=link, flash=0) as (fleet, record):
        turns = record()
        fleet.load(np.random.default_rng(0).integers(-128, 128, (rows, 128)), "uncoded")
    replies = [n for n, turn in enumerate(turns) if sent(turn, messages.REPLY, messages.WRITE)]
    del replies[-1]  # The last frame is shorter.
    return Measured(turns[replies[0] + 1 : replies[-1] + 1], len(replies) - 1, outside_collector)


def _report(read: Callable[[Session], object], kind: int) -> Measured:
    """Measure a request for a board's health or its log, with its reply."""
    with _fleet() as (fleet, record):
        turns = record()
        for _ in range(5):
            fleet.rest(1)
            read(session_of(fleet))
        fleet.survey()  # This ends the last turn.
    answering = [turn for turn in turns if sent(turn, messages.REPLY, kind)]
    return Measured(answering, len(answering), outside_collector)


def _pooling(features: int) -> Measured:
    values = np.random.default_rng(0).integers(-128, 128, (_REPEATS, 1, features), np.int8)
    with _fleet() as (fleet, record):
        turns = record()
        for row in values:
            np.testing.assert_array_equal(fleet.pool(row, "gather").max, row[0])
        fleet.survey()
    exchanges = _exchanges(turns, offers.POOL, offers.OFFER)
    return Measured([*chain(*exchanges)], len(exchanges), outside_collector)


def _overhearing() -> Measured:
    """Measure how a board hears another's whole offer of 1,024 features."""
    values = np.random.default_rng(0).integers(-128, 128, (_REPEATS, 2, 1024), np.int8)
    # Board 0 holds lower keys, so that the other offers all its own, whichever speaks first.
    values[:, 0] = -128
    values[:, 1] = np.maximum(values[:, 1], -127)
    with _fleet(boards=2) as (fleet, record):
        turns = record()
        for rows in values:
            np.testing.assert_array_equal(fleet.pool(rows, "overhear").max, rows[1])
        fleet.survey()
    heard = [t for t in turns if len(t.received) > 1024 and _received(t, offers.OFFER)]
    own = [frame for turn in turns for frame in turn.sent]  # The broker sends these back too.
    heard = [turn for turn in heard if not any(frame in turn.received for frame in own)]
    return Measured(heard, len(heard), outside_collector)


def _encoder() -> Measured:
    views = [np.random.default_rng(0).normal(size=(_REPEATS, 33))]
    model = dotswarm.FusionClassifier(32, hidden=(64,), steps=20)
    model.fit(views, np.arange(_REPEATS) % 2)
    with _fleet() as (fleet, record):
        turns = record()
        np.testing.assert_array_equal(model.transform(views, fleet), model.transform(views))
    end = next(n for n, turn in enumerate(turns) if sent(turn, messages.REPLY, encoders.ENCODE))
    start = max(n for n in range(end) if sent(turns[n], messages.REPLY, messages.COMMIT))
    # The requests and the reply are left out, and with that the last sample.
    steps = [turn for turn in turns[start:end] if not turn.did_io]
    return Measured(steps, _REPEATS - 1, outside_collector)


@contextmanager
def signal_file(samples: int, channels: int) -> Iterator[Path]:
    """Yield a file for `replay=`, with a tone in noise."""
    noise = np.random.default_rng(0).normal(0, 0.2, (samples, channels))
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "signal.npy"), np.sin(np.arange(samples))[:, None] + noise)
        yield path


def _window(channels: int, window: int, bands: int) -> list[Turn]:
    """Return the turns in which a board samples windows at 1 kHz, and computes their features."""
    with (
        signal_file(_REPEATS * window, channels) as path,
        _fleet(replay=path) as (fleet, record),
        sensing_group(session_of(fleet)) as group,
    ):
        sampler, turns = Sampler(group, [0], Sampling(1000, window, bands)), record()
        if not all(list(sampler.windows(sampler.features))):
            raise AssertionError("the board gave no features")
    return turns


def _features(channels: int, window: int, bands: int) -> Measured:
    turns = _window(channels, window, bands)
    return Measured(turns, _REPEATS, lambda stack: any("features" in f.file for f in stack))


def _sample() -> Measured:
    def counts(stack: Stack) -> bool:
        in_sensor = any(f.name == "read" and "roles/" not in f.file for f in stack)
        is_sampling = any(f.name == "_read_samples" for f in stack)
        return is_sampling and not in_sensor and outside_collector(stack)

    with tempfile.TemporaryDirectory() as folder:
        # Without the output, a turn that only takes a sample would count as idle.
        path = Path(folder, "sensor.py")
        path.write_text("def read():\n    print()\n    return 0.5, 1.5, 2.5\n", "utf-8")
        with _fleet(sensor=path) as (fleet, record), sensing_group(session_of(fleet)) as group:
            sampler, turns = Sampler(group, [0], Sampling(100, 100, 0)), record()
            if not next(sampler.windows(sampler.features)):
                raise AssertionError("the board gave no features")
    return Measured(turns, 100, counts)


def _scaling() -> Measured:
    views = {"b0": np.random.default_rng(0).normal(size=(_REPEATS, 33))}
    model = dotswarm.FusionClassifier(4, hidden=(4,), steps=1).fit(views, np.arange(_REPEATS) % 2)
    model.fitted_ = replace(model.fitted_, sampling=Sampling(1000, 16, 8))
    with signal_file(16, 3) as path, _fleet(replay=path) as (fleet, record):
        turns = record()
        windows = len(list(model.infer(fleet)))

    def counts(stack: Stack) -> bool:
        # What follows the scaling, the encoder's layers and pooling, has rows of its own.
        later = any(f.file.endswith(("layers.py", "pooling.py")) for f in stack)
        return any(f.name == "_encode" for f in stack) and not later and outside_collector(stack)

    return Measured(turns, windows, counts)


@dataclass(frozen=True)
class Work:
    """A piece of work, and how to measure it."""

    title: str
    measure: Callable[[], Measured]


WORKS = {
    "product": Work("A product's request and result, without the kernel", _product),
    "upload": Work(
        "An upload frame of 1,385 bytes on Wi-Fi, and its reply", partial(_upload, "wifi", 216)
    ),
    "serial": Work(
        "An upload frame of 508 bytes on a serial line, and its reply", partial(_upload, "uart", 24)
    ),
    "serial-out": Work("A byte sent on a serial line", partial(_line_bytes, "send", False)),
    "coded-in": Work("A byte of a coded frame, received", partial(_line_bytes, "receive", True)),
    "coded-out": Work("A byte of a coded frame, sent", partial(_line_bytes, "send", True)),
    "espnow": Work("An upload frame on ESP-NOW, and its reply", partial(_upload, "espnow", 216)),
    "pool-32": Work("A pooling round of 32 features", partial(_pooling, 32)),
    "pool-1024": Work("A pooling round of 1,024 features", partial(_pooling, 1024)),
    "overhear": Work("Overhearing an offer of 1,024 features", _overhearing),
    "encoder": Work("An encoder of 33-64-32 units", _encoder),
    "features-300": Work("Features of 3 × 100 samples in 8 bands", partial(_features, 3, 100, 8)),
    "features-1024": Work("Features of 1,024 samples in 32 bands", partial(_features, 1, 1024, 32)),
    "sample": Work("Taking a sample of 3 channels, without the sensor's own read()", _sample),
    "scaling": Work("Scaling 33 features into an encoder's inputs", _scaling),
    "health": Work("A request for health", partial(_report, read_health, messages.HEALTH)),
    "log": Work("A request for a piece of the log", partial(_report, read_logs, messages.LOG)),
    "collector": Work("A product, with its kernel and its share of collections", many_products),
}
