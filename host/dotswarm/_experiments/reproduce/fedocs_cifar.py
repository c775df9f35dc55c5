"""Table I of FedOCS with dense encoders, on the user's binary CIFAR-10 and CIFAR-100.

The paper's encoders are MobileNetV2s, which need Keras: examples/training/cifar.py trains those.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Array

from .data import Data
from .experiment import AbsentError, Outcome, Setting
from .patches import Images, compare

TITLE = "FedOCS, Table I on CIFAR: a patch for each board (dense encoders on emulated boards)"
_PIXELS = 3 * 32 * 32
_PAGE = "https://www.cs.toronto.edu/~kriz/cifar.html"


@dataclass(frozen=True)
class _Layout:
    """The files and the record format of one CIFAR data set."""

    folder: str
    files: list[str]  # The last is for testing.
    label_bytes: int  # The last is the class.
    classes: int


_LAYOUTS = {
    "CIFAR-10": _Layout(
        "cifar-10-batches-bin",
        [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"],
        1,
        10,
    ),
    "CIFAR-100": _Layout("cifar-100-binary", ["train.bin", "test.bin"], 2, 100),
}


def prepare(data: Data) -> dict[str, Images]:
    """Read whichever CIFAR data sets the user has, or raise AbsentError if there is none."""
    sets = {}
    for name, layout in _LAYOUTS.items():
        if found := next(filter(None, (data.find(layout.folder, f) for f in layout.files)), None):
            *train, test = (_read(found.with_name(file), layout) for file in layout.files)
            images, labels = map(np.concatenate, zip(*train, strict=True))
            sets[name] = Images(images, labels, *test)
    if not sets:
        folders = " or ".join(layout.folder for layout in _LAYOUTS.values())
        raise AbsentError(
            f"CIFAR is not downloaded for you; unpack a binary version from {_PAGE}, and give "
            f"--data the folder that holds {folders}."
        )
    return sets


def run(setting: Setting) -> Outcome:
    """Compare five ways to classify a CIFAR image of which each board sees one patch."""
    sets = prepare(setting.data)
    if setting.quick:
        sets = {
            name: Images(s.train[:200], s.train_labels[:200], s.test[:50], s.test_labels[:50])
            for name, s in sets.items()
        }
    return compare(setting, TITLE, sets, steps=10 if setting.quick else 2000)


def _read(path: Path, layout: _Layout) -> tuple[Array, Array]:
    width, remedy = layout.label_bytes + _PIXELS, f"get the binary version again from {_PAGE}"
    try:
        size = os.path.getsize(path)
        if not 0 < size <= 50_000 * width or size % width:
            raise InputError(f"{path} is not up to 50,000 whole images of CIFAR; {remedy}.")
        records = np.fromfile(path, np.uint8).reshape(-1, width)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}; {remedy}.") from None
    labels = records[:, layout.label_bytes - 1]
    if labels.max() >= layout.classes:
        raise InputError(f"{path} has the label {labels.max()}, so it is damaged; {remedy}.")
    return records[:, layout.label_bytes :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels
