"""Test accuracy of max-pooled fusion through an emulated fleet, beside float concatenation."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import dotswarm
from dotswarm._experiments.reproduce.patches import cut
from dotswarm._fusion.scales import Scale
from dotswarm._nn.layers import FINE_STEPS
from dotswarm._nn.network import Network
from dotswarm._nn.training import TrainingOptions, softmax, train
from dotswarm._numeric.arrays import Array

from . import datasets
from .targets import Targets

_MFEAT_VIEWS = ("fac", "fou", "kar", "mor", "pix", "zer")


def float_concatenation(
    views: list[Array], labels: Array, test: Array, embedding: int, seed: int
) -> float:
    """Return the baseline's accuracy: the same layers, with no rounding, pooling or dropout."""
    rng, model = np.random.default_rng(seed), dotswarm.FusionClassifier(embedding)
    inputs = [Scale.fitted(v[~test]).to_integers(v) / np.float32(FINE_STEPS) for v in views]
    sizes = [*model.hidden, embedding], [*model.head, 10]
    network = Network.drawn([view.shape[1] for view in views], *sizes, "concat", rng)
    options = TrainingOptions(model.steps, 0, model.noise, quantize=False)
    targets = np.eye(10, dtype=np.float32)[labels[~test]]
    train(network, [view[~test] for view in inputs], targets, softmax, options, rng)
    present = np.ones((len(views), test.sum()), bool)
    outputs = network.forward([view[test] for view in inputs], present, quantize=False)[0]
    return float(np.mean(outputs.argmax(axis=1) == labels[test]))


def errors(views: list[Array], labels: Array, embedding: int, seed: int) -> list[float]:
    """Return the percent wrong: for concatenation, the fleet, and each board dead in turn."""
    test = np.random.default_rng(seed).permutation(len(labels)) < len(labels) // 5
    model = dotswarm.FusionClassifier(embedding, seed=seed)
    model.fit([view[~test] for view in views], labels[~test])
    scores = [float_concatenation(views, labels, test, embedding, seed)]
    for dead in ("", *range(len(views))):
        url = f"emulator://?key=on&link=espnow&boards={len(views)}&dead={dead}&seed={seed}"
        with dotswarm.connect(url) as fleet, warnings.catch_warnings():
            warnings.simplefilter("error" if dead == "" else "ignore")
            scores.append(model.score([view[test] for view in views], labels[test], fleet))
    return [100 * (1 - score) for score in scores]


def error_of_fleet_training(views: list[Array], labels: Array, seed: int) -> float:
    """Return the percent wrong for a model that was trained on the fleet.

    The boards get a megabyte for their samples, as those with PSRAM have.
    """
    test = np.random.default_rng(seed).permutation(len(labels)) < len(labels) // 5
    url = f"emulator://?key=on&link=espnow&boards={len(views)}&ram=1000000&seed={seed}"
    with dotswarm.connect(url) as fleet, warnings.catch_warnings(action="error"):
        model = dotswarm.FusionClassifier(seed=seed)
        model.fit([view[~test] for view in views], labels[~test], fleet)
        return 100 * (1 - model.score([view[test] for view in views], labels[test], fleet))


def mfeat() -> tuple[list[Array], Array]:
    """Return the six views of the Multiple Features digits, and their labels."""
    return [datasets.mfeat(view) for view in _MFEAT_VIEWS], datasets.labels(
        "mfeat/mfeat-mor.csv", 1
    )


def mnist() -> tuple[list[Array], Array]:
    """Return MNIST digits cut into four patches, and their labels."""
    views = cut(datasets.mnist().reshape(-1, 28, 28).astype(float), 4)
    return views, datasets.labels("mnist_5k/mnist_5k.csv.gz", 0)


def report(
    load: Callable[[], Any], embedding: int, most: float, seeds: int, targets: Targets
) -> None:
    """Print one data set's errors, and check them against the baseline's and against `most`."""
    views, labels = load()
    runs = [errors(views, labels, embedding, seed) for seed in range(seeds)]
    concatenated, fleet, *dead = np.mean(runs, axis=0)
    verdict = targets.at_most(max(dead), 5) if load is mfeat else ""
    print(f"{load.__name__}: float concatenation {concatenated:.2f}")
    print(f"  through the fleet {fleet:.2f} {targets.at_most(fleet, min(most, concatenated + 1))}")
    print(f"  with the most useful board dead {max(dead):.2f} {verdict}")
    if load is mfeat:
        wrong = sum(error_of_fleet_training(views, labels, n) for n in range(seeds)) / seeds
        print(f"  trained on the fleet {wrong:.2f} {targets.at_most(wrong, fleet + 2)}")


def main(seeds: int) -> None:
    """Check the accuracy on mfeat and on MNIST."""
    targets = Targets()
    print(f"Percent of test samples wrong: a random fifth held out, mean of {seeds} seeds")
    for load, embedding, most in ((mfeat, 32, 2.5), (mnist, 64, 6)):
        with datasets.optional():
            report(load, embedding, most, seeds, targets)
    targets.exit()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
