"""Short events at random times in a stream: `python -m benchmarks.events [KNOCKS [WORDS]]`.

Knocks go through `import` and `train`, and spoken digits through the Python API. Both are then
played to emulated boards, which `infer`. The targets are for 200 knocks and 300 words.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy.io import wavfile

import dotswarm
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.features import features_of
from dotswarm._sensing.sampling import Sampling
from rig.commands import command

from . import datasets
from .targets import Targets

Word: TypeAlias = tuple[str, Array]

_BOARDS, _QUIET = 4, "background"
_KNOCK_RATE, _KNOCK_SAMPLES = 1000, 100
_SPEECH = Sampling(8000, 6144, 16, hop=1024, frames=12)
_NOISE_DB = np.array([-10, 0, 5, 10])  # Relative to a word, on the microphones in a random order.
_CENTRED, _OFF_CENTRE = 768, 1536  # In samples: a window shows a word, or counts as background.


def _knocks(count: int, seed: int) -> tuple[Array, Array]:
    """Return a machine's hum with knocks of random strength and pitch, and where each starts."""
    rng = np.random.default_rng(seed)
    starts = np.cumsum(rng.integers(2000, 3500, count))
    ticks = np.arange(starts[-1] + 2000)[:, None]
    signal = np.sin(0.3 * ticks + np.arange(_BOARDS)) + rng.normal(size=(len(ticks), _BOARDS))
    ticks = ticks[:_KNOCK_SAMPLES]
    for start in starts:
        ringing = np.exp(-ticks / 30) * np.sin(rng.uniform(0.5, 2.5) * ticks)
        heard = rng.uniform(10, 30) * rng.permutation([1, 0.5, 0.25, 0.1])
        signal[start : start + _KNOCK_SAMPLES] += heard * ringing
    return (signal / 100).astype(np.float32), starts


def _events(model: Any, signal: Array, options: str) -> list[tuple[int, str]]:
    """Play a signal to a board for each column; return each event's first sample and label."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "signal.npy"), signal)
        url = f"emulator://?boards={signal.shape[1]}&replay={path}&{options}"
        with dotswarm.connect(url) as fleet:
            found = [(one.sample, one.label) for one in model.infer(fleet)]
    return [(sample, label) for sample, label in found if label not in (_QUIET, "unknown")]


def knocks(count: int, targets: Targets) -> None:
    """Print how many knocks are reported exactly once, and the other alarms."""
    signal, starts = _knocks(100, seed=0)
    with tempfile.TemporaryDirectory() as name:
        sound, spans, data, path = (Path(name, n) for n in ("a.wav", "a.csv", "a.jsonl", "a.zip"))
        wavfile.write(sound, _KNOCK_RATE, signal)
        rows = (f"{n / _KNOCK_RATE},{(n + _KNOCK_SAMPLES) / _KNOCK_RATE},knock\n" for n in starts)
        spans.write_text("start,end,label\n" + "".join(rows), "utf-8")
        boards = (f"--board=b{n}={n + 1}" for n in range(_BOARDS))
        command("import", sound, "--spans", spans, *boards, "-o", data)
        command("train", data, "-o", path)
        model: Any = dotswarm.load_model(path)
    signal, starts = _knocks(count, seed=1)
    firsts = np.array([n for n, _ in _events(model, signal, "link=espnow&loss=0.02")])[:, None]
    holds = (firsts < starts + _KNOCK_SAMPLES) & (starts < firsts + model.sampling_.window)
    once, false = int((holds.sum(axis=0) == 1).sum()), int((~holds.any(axis=1)).sum())
    print(f"Knocks of 100 ms on {_BOARDS} boards at 2% loss, with {model.sampling_}:")
    print(f"  {once} of {count} caught once {targets.at_least(once, count)}")
    print(f"  {false} false alarms {targets.at_most(false, 1)}")


def _speech(words: list[Word], rng: np.random.Generator) -> tuple[Array, Array]:
    """Return four microphones' sound of some words at random times, and each word's middle."""
    middles = np.cumsum(rng.integers(9000, 13_000, len(words)))
    edges = np.r_[0, (middles[1:] + middles[:-1]) // 2, middles[-1] + 9000]
    signal = rng.standard_normal((edges[-1], _BOARDS), np.float32)
    for (_, sound), middle, start, end in zip(words, middles, edges, edges[1:], strict=False):
        signal[start:end] *= 10 ** (rng.permutation(_NOISE_DB) / 20)
        word = sound[: _SPEECH.window].astype(float)
        first = middle - len(word) // 2
        signal[first : first + len(word)] += word[:, None] / np.sqrt(np.mean(word**2))
    return signal / 30, middles


def _windows(words: list[Word], rng: np.random.Generator) -> tuple[list[Array], Array]:
    """Return each microphone's training windows, one a frame, and their labels."""
    signal, middles = _speech(words, rng)
    dense = replace(_SPEECH, hop=_SPEECH.frame)
    views = np.hsplit(features_of(signal, dense), _BOARDS)
    centres = np.arange(len(views[0])) * dense.hop + dense.window // 2
    nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, centres)
    away = abs(centres - middles[nearest])
    labels = np.where(away <= _CENTRED, np.array([digit for digit, _ in words])[nearest], _QUIET)
    is_kept = (away <= _CENTRED) | (away >= _OFF_CENTRE) & (rng.random(len(away)) < 0.25)
    return [view[is_kept] for view in views], labels[is_kept]


def _accuracy(views: list[Array], labels: Array, words: list[Word]) -> float:
    """Train, and return the percent of words that give one event, with the right digit."""
    model = dotswarm.FusionClassifier(steps=6000)
    model.fit({f"b{n}": view for n, view in enumerate(views)}, labels)
    model.fitted_ = replace(model.fitted_, sampling=_SPEECH, events=tuple("0123456789"))
    signal, middles = _speech(words, np.random.default_rng(1))
    heard: list[list[str]] = [[] for _ in words]
    for first, label in _events(model, signal[:, : len(views)], "link=wifi"):
        heard[abs(middles - first - _SPEECH.window // 2).argmin()].append(label)
    return 100 * float(np.mean([own == [word[0]] for own, word in zip(heard, words, strict=True)]))


def digits(count: int, targets: Targets) -> None:
    """Print the accuracy of four noisy microphones, and of one with a model of its own."""
    rng, every = np.random.default_rng(0), list(datasets.spoken_digits())
    every = [every[n] for n in rng.permutation(len(every))]
    train, test = ([(d, s) for d, is_test, s in every if is_test == own] for own in (False, True))
    views, labels = _windows(train, rng)
    # The microphones are alike, so each encoder of either model learns from all four.
    views, labels = (
        [np.vstack(views[n:] + views[:n]) for n in range(_BOARDS)],
        np.tile(labels, _BOARDS),
    )
    four, one = (_accuracy(views[:boards], labels, test[:count]) for boards in (_BOARDS, 1))
    print(f"{len(test[:count])} spoken digits in a stream, with {_SPEECH}:")
    print(f"  four microphones {four:.1f}% {targets.at_least(four, 80)}")
    verdict = targets.short_of(four - one, 20, limit=15)
    print(f"  one {one:.1f}%, so {four - one:.1f} points more {verdict}")


def main() -> None:
    """Run both benchmarks, or without words only the first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("knocks", nargs="?", type=int, default=200)
    parser.add_argument("words", nargs="?", type=int, default=300)
    arguments, targets = parser.parse_args(), Targets()
    if arguments.knocks > 0:
        knocks(arguments.knocks, targets)
    if arguments.words > 0:
        with datasets.optional():
            digits(arguments.words, targets)
    targets.exit()


if __name__ == "__main__":
    main()
