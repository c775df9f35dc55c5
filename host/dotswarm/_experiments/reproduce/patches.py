"""Table I of FedOCS: five ways to classify an image of which each board sees one patch."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from dotswarm._fleet.connection import connect
from dotswarm._fusion.models import FusionClassifier
from dotswarm._numeric.arrays import Array

from .drawing import bars, legend_below, panels
from .experiment import Outcome, Row, Setting, column, distinct, tracked

_POOLINGS = {"concatenated embeddings": "concat", "mean embedding": "mean", "FedOCS (max)": "max"}
_BOARDS, _EMBEDDING = (4, 9), 64
_FLEET = "emulator://?boards={}&link=ideal&ram=1000000"


@dataclass(frozen=True)
class Images:
    """Labelled training and test images, as samples × height × width, and then any colours."""

    train: Array
    train_labels: Array
    test: Array
    test_labels: Array


def cut(images: Array, boards: int) -> list[Array]:
    """Cut images into a square grid of patches; return a flattened view for each board."""
    side = math.isqrt(boards)
    return [
        patch.reshape(len(images), -1)
        for strip in np.array_split(images, side, axis=1)
        for patch in np.array_split(strip, side, axis=2)
    ]


def compare(setting: Setting, title: str, sets: dict[str, Images], steps: int) -> Outcome:
    """Measure each method's test accuracy on each data set, with four boards and with nine."""
    seeds = setting.rng().integers(2**31, size=1 if setting.quick else 3).tolist()
    rows: list[Row] = []
    for name, boards in product(sets, _BOARDS):
        runs = [
            _accuracies(sets[name], boards, steps, seed)
            for seed in tracked(f"{name}, {boards} patches", seeds)
        ]
        for method in runs[0]:
            found = [100 * one[method] for one in runs]
            rows.append(
                {"data": name, "boards": boards, "method": method}
                | {"percent": np.mean(found), "std": np.std(found), "seeds": len(seeds)}
            )

    figure, (table,) = panels(title, 1, len(sets))
    for axes, name in zip(table, sets, strict=True):
        own = [row for row in rows if row["data"] == name]
        series = {
            method: (column(own, "percent", method=method), column(own, "std", method=method))
            for method in distinct(own, "method")
        }
        bars(axes, [f"{boards} patches" for boards in _BOARDS], series, "{:.1f}")
        axes.set(title=name, ylabel="Test accuracy, % ± std", ylim=(0, 108))
    legend_below(figure, 3)
    line = "{data}, {boards} patches, {method}: {percent:.2f} ± {std:.2f}%."
    return Outcome(rows, figure, [line.format(**row) for row in rows])


def _accuracies(images: Images, boards: int, steps: int, seed: int) -> dict[str, float]:
    """Return each method's accuracy, trained on the host and tested with encoders on the boards."""
    train, test = cut(images.train, boards), cut(images.test, boards)

    def fitted(views: list[Array], pooling: str) -> FusionClassifier:
        model = FusionClassifier(_EMBEDDING, pooling, steps=steps, seed=seed)
        return model.fit(views, images.train_labels)

    def accuracy(chances: Array) -> float:
        guesses = np.unique(images.train_labels)[chances.argmax(axis=1)]
        return float(np.mean(guesses == images.test_labels))

    with connect(_FLEET.format(1)) as fleet:
        alone = [
            fitted([known], "max").predict_proba([new], fleet)
            for known, new in zip(train, test, strict=True)
        ]
    found = {
        "best board": max(map(accuracy, alone)),
        "mean prediction": accuracy(np.mean(alone, 0)),
    }
    with connect(_FLEET.format(boards)) as fleet:
        for method, pooling in _POOLINGS.items():
            found[method] = accuracy(fitted(train, pooling).predict_proba(test, fleet))
    return found
