"""Table I of FedOCS, on MNIST: classifying an image of which each board sees one patch."""

import numpy as np

from dotswarm._numeric.arrays import Array

from .data import Data
from .experiment import Outcome, Setting
from .patches import Images, compare

TITLE = "FedOCS, Table I: a patch for each board (encoders on emulated boards)"


def prepare(data: Data) -> tuple[Array, Array]:
    """Read the MNIST digits and their labels."""
    return data.digits()


def run(setting: Setting) -> Outcome:
    """Compare five ways to classify an MNIST image of which each board sees one patch."""
    images, labels = prepare(setting.data)
    order = setting.rng(1).permutation(len(labels))  # The file is sorted by class.
    if setting.quick:
        order = order[:250]
    test, train = np.split(order, [len(order) // 5])
    digits = Images(images[train], labels[train], images[test], labels[test])
    return compare(setting, TITLE, {"MNIST": digits}, steps=30 if setting.quick else 2000)
