"""The anomaly detector on SKAB and its air when healthy; broken sensors, and unknown inputs.

The argument is how many of SKAB's 34 runs are scored on emulated boards; the host, which gives the
same bits, scores the others.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import chdir, closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import dotswarm
from dotswarm._files.hints import Hints
from dotswarm._files.signals import read_signals
from dotswarm._fleet.fleet import session_of
from dotswarm._fusion.decisions import ClassifierDecider, Reports
from dotswarm._fusion.fitted import Fitted
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.feature_stream import feature_stream
from dotswarm._sensing.features import features_of
from dotswarm._sensing.series import read_series
from rig.commands import command
from rig.rv32 import require_rv32, rv32_of

from . import datasets
from .chip_work import outside_collector
from .targets import Targets

_HEALTHY_ROWS = 400  # SKAB's rule: fit on these, and predict each later row.
_FEATURE_ERROR = 0.01  # The features that the alarm is compared with are compressed.
_DECEMBER_ROWS = 8084  # Of the room's log. The rest is from two weeks later.


def scores(alarms: Array, truth: Array) -> tuple[float, float]:
    """Return the F1 score, and the percent of healthy rows with an alarm."""
    return 2 * (alarms & truth).sum() / (alarms.sum() + truth.sum()), 100 * alarms[~truth].mean()


def skab(on_boards: int, targets: Targets) -> None:
    """Print the detector's figures on four boards of two sensors, beside a plain z-score's."""
    files = sorted(datasets.find("skab/valve1/0.csv").parents[1].glob("[ov]*/*.csv"))
    alarms, distances, truths = [], [], []
    for number, file in enumerate(files):
        table = np.loadtxt(file, delimiter=";", skiprows=1, usecols=range(1, 10))
        healthy, later = table[:_HEALTHY_ROWS, :8], table[_HEALTHY_ROWS:, :8]
        detector = dotswarm.AnomalyDetector().fit(np.hsplit(healthy, 4))
        url = "emulator://?boards=4&link=espnow" if number < on_boards else None
        alarms.append(detector.predict(np.hsplit(later, 4), url) < 0)
        distances.append(np.abs((later - healthy.mean(axis=0)) / healthy.std(axis=0)).max(axis=1))
        truths.append(table[_HEALTHY_ROWS:, 8] > 0)
    truth, distance = np.concatenate(truths), np.concatenate(distances)
    f1, false = scores(np.concatenate(alarms), truth)
    print(f"SKAB, {len(files)} runs, {min(on_boards, len(files))} of them on emulated boards")
    print(f"  The detector: F1 {f1:.3f} {targets.at_least(f1, 0.78)}", end=", ")
    print(f"{false:.1f}% false alarms {targets.at_most(false, 13)}")
    rivals = {
        "Always alarm": distance >= 0,
        "Any z-score over 3": distance > 3,
        "Any z-score over the bound that gives as many false alarms": distance
        > np.quantile(distance[~truth], 1 - false / 100),
    }
    for name, own in rivals.items():
        print("  {}: F1 {:.3f}, {:.1f}% false alarms".format(name, *scores(own, truth)))


def air(windows: int, targets: Targets) -> None:
    """Print the air bytes of 16 healthy boards with an alarm, and with their features sent."""
    rng = np.random.default_rng(0)
    for channels, window, links in (3, 100, ("espnow", "wifi")), (1, 1, ("espnow",)):
        for name in ("healthy", "later"):
            np.save(name, rng.normal(size=(window * 300, 16 * channels)).astype(np.float32))
        output, rate = f"{window}.jsonl", ("--rate", window, "--window", window)
        boards = [
            f"--board=b{n}=" + ",".join(str(channels * n + k + 1) for k in range(channels))
            for n in range(16)
        ]
        command("import", "healthy.npy", "--label", "healthy", "-o", output, *rate, *boards)
        command("train", output)
        detector = dotswarm.load_model("model.zip")
        assert isinstance(detector, dotswarm.AnomalyDetector)
        assert detector.sampling_
        print(f"16 healthy boards, {channels} × {detector.sampling_.features} features a second")
        for link in links:
            url = f"emulator://?boards=16&link={link}&replay=later.npy"
            with dotswarm.connect(url) as fleet, closing(detector.infer(fleet)) as predictions:
                alarm = _air_bytes(fleet, predictions, windows)
            with (
                dotswarm.connect(url) as fleet,
                feature_stream(fleet, detector.sampling_, _FEATURE_ERROR) as (_, features),
            ):
                sent = _air_bytes(fleet, features, windows)
            verdict = targets.at_most(alarm / sent, 0.1) if link == "espnow" else ""
            print(f"  {link}: {alarm:.0f} bytes against {sent:.0f}: {alarm / sent:.3f} {verdict}")


def _air_bytes(fleet: dotswarm.Fleet, stream: Iterator[object], windows: int) -> float:
    """Return the air bytes for each of so many windows, after the one that sets the boards up."""
    next(stream)
    before = session_of(fleet).backend.air_use()[1]
    count = len(list(islice(stream, windows)))
    return (session_of(fleet).backend.air_use()[1] - before) / count


def chip(targets: Targets) -> None:
    """Print the alarms role's heap on rv32://, and the instructions that judge a window."""
    # What a boot leaves behind varies by a few kB, so the role joins several sets of others.
    sets = "encoder", "trainer", "encoder,products", "encoder,storage", "encoder,sparse"
    taken = int(np.median([_heap_left(own) - _heap_left(f"{own},alarms") for own in sets]))
    np.save("three", np.random.default_rng(0).normal(size=(6000, 3)).astype(np.float32))
    command("import", "three.npy", "--label", "healthy", "-o", "three.jsonl", "--rate", 100)
    command("train", "three.jsonl")
    detector, windows = dotswarm.load_model("model.zip"), 3
    assert isinstance(detector, dotswarm.AnomalyDetector)
    with (
        dotswarm.connect("rv32://?boards=1&replay=three.npy", timeout=60) as fleet,
        closing(detector.infer(fleet)) as predictions,
    ):
        next(predictions)
        turns = rv32_of(fleet).tallies[0].record()
        list(islice(predictions, windows))
    stacks = (pair for turn in turns if turn.profile for pair in turn.profile.by_stack.items())
    each = (
        sum(
            n
            for stack, n in stacks
            if outside_collector(stack) and any(one.file.endswith("alarms.py") for one in stack)
        )
        / windows
    )
    print(f"On rv32://, the role takes {taken:,} bytes of heap {targets.at_most(taken, 4096)},")
    print(f"  and {each:,.0f} instructions for 3 × 11 features {targets.at_most(each, 150_000)}")


def _heap_left(roles: str) -> int:
    with dotswarm.connect(f"rv32://?boards=1&roles={roles}&ram=8192", timeout=60) as fleet:
        return int(fleet.boards[0].free_heap)


def decided(fitted: Fitted, views: dict[int, Array], step: int) -> list[dotswarm.Prediction]:
    """Return what `infer` makes of every `step`-th window, computed on the host."""
    decider = ClassifierDecider(fitted, 1, 0)
    watches = {view: watch for view in views if (watch := decider.watch(view))}
    verdicts = {view: watch.verdicts(views[view]) for view, watch in watches.items()}
    embeddings = fitted.encode({n: fitted.scales[n].to_integers(own) for n, own in views.items()})
    predictions = []
    for row in range(0, embeddings.shape[1], step):
        reports = Reports(row, {view: own[row] for view, own in verdicts.items()})
        present = np.isin(np.arange(len(embeddings)), decider.trusted(reports))
        predictions.append(decider.decide(reports, embeddings[:, row], present))
    return predictions


def room(step: int, targets: Targets) -> None:
    """Train on December, and print how January goes with each channel stuck in turn."""
    lines = datasets.find("room_occupancy/Occupancy_Estimation.csv").read_text().splitlines(True)
    Path("december.csv").write_text("".join(lines[: 1 + _DECEMBER_ROWS]))
    Path("january.csv").write_text("".join(lines[:1] + lines[1 + _DECEMBER_ROWS :]))
    command("import", "december.csv", "--label-column", "Room_Occupancy_Count", "-o", "room.jsonl")
    told = json.loads(command("train", "room.jsonl", "-o", "room.zip", "--json"))["accuracy"]
    fitted = dotswarm.load_model("room.zip").fitted_
    assert isinstance(fitted, Fitted)
    assert fitted.channels
    assert fitted.sampling
    sampling = fitted.sampling
    log = read_series(Path("january.csv"), Hints(gaps=True), None, "Room_Occupancy_Count", [])
    truth = np.asarray(log.labels)
    columns = [[log.names.index(name) for name in own or ()] for own in fitted.channels]
    views = {n: features_of(log.values[:, own], sampling) for n, own in enumerate(columns)}

    def right(predictions: list[dotswarm.Prediction], step: int) -> Array:
        return np.array(
            [one.label == own for one, own in zip(predictions, truth[::step], strict=True)]
        )

    healthy = decided(fitted, views, 1)
    is_right, sure = right(healthy, 1), np.array([one.confidence for one in healthy])
    named = 100 * np.mean([bool(one.faulty) for one in healthy])
    unknown = np.mean([one.label == "unknown" for one in healthy])
    print(f"The room: {told:.1%} right by `train`, and {is_right.mean():.1%} in January")
    print(f"  Always empty: {np.mean(truth == '0'):.1%}. Unknown: {unknown:.1%}")
    print(f"  Confidence: mean {sure.mean():.3f}; median {np.median(sure[~is_right]):.3f} if wrong")
    print(f"  Healthy windows that name a board: {named:.2f}% {targets.at_most(named, 1)}")
    least_named, worst = 100.0, 0.0
    for view, own in enumerate(columns):
        others = {n: features for n, features in views.items() if n != view}
        dead = right(decided(fitted, others, step), step).mean()
        for channel, value in [(n, value) for n in range(len(own)) for value in (-127, 65535)]:
            samples = log.values[:, own]
            samples[:, channel] = value
            stuck = decided(fitted, others | {view: features_of(samples, sampling)}, step)
            found = [[fault.channel for fault in one.faults] for one in stuck]
            least_named = min(
                least_named, 100 * found.count([log.names[own[channel]]]) / len(found)
            )
            worst = max(worst, 100 * abs(dead - right(stuck, step).mean()))
    print("  Each of 16 channels stuck at -127 and at 65535, in the worst case:")
    print(f"    named in {least_named:.1f}% of windows {targets.at_least(least_named, 99)}")
    print(
        f"    {worst:.1f} points from the accuracy with its board dead {targets.at_most(worst, 2)}"
    )


def unseen() -> None:
    """Print how often a watch's motion is unknown, if training had it and if it had not."""
    motions = "Standing", "Walking", "Running", "Badminton"
    shares: dict[bool, list[float]] = {True: [], False: []}
    for left_out in motions:
        for motion in set(motions) - {left_out}:
            np.save(motion, read_signals([datasets.basic_motions("TRAIN")], motion)[0])
            options = "--rate", 10, "--window", 50, "--board", "a=1,2,3", "--board", "b=4,5,6"
            command("import", f"{motion}.npy", "--label", motion, "-o", left_out, *options)
        command("train", left_out, "--steps", 600)
        fitted = dotswarm.load_model("model.zip").fitted_
        assert isinstance(fitted, Fitted)
        assert fitted.sampling
        for motion in motions:
            signals = np.hsplit(read_signals([datasets.basic_motions("TEST")], motion)[0], 2)
            views = {n: features_of(own, fitted.sampling) for n, own in enumerate(signals)}
            labels = [one.label for one in decided(fitted, views, 1)]
            shares[motion == left_out].append(labels.count("unknown") / len(labels))
    print("BasicMotions, with each motion left out of training in turn")
    print(f"  Unknown: {np.mean(shares[True]):.0%} of its windows, and", end=" ")
    print(f"{np.mean(shares[False]):.1%} of the others'")


def main(on_boards: int) -> None:
    """Run the benchmarks. With only some runs on boards, the others are shortened too."""
    if on_boards >= 34:
        require_rv32()
    targets = Targets()
    with TemporaryDirectory() as folder, chdir(folder):
        with datasets.optional():
            skab(on_boards, targets)
        air(256 if on_boards >= 34 else 30, targets)
        with datasets.optional():
            room(1 if on_boards >= 34 else 50, targets)
        if on_boards >= 34:
            with datasets.optional():
                unseen()
            chip(targets)
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 34)
