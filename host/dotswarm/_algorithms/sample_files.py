"""Reads samples with their targets, from one file or two."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed
from dotswarm._files.reading import read_array, read_file
from dotswarm._files.tables import Hints, Table, find_column

from .inputs import as_samples


def read_samples(path: Path, targets: Path | None, hints: Hints) -> Table:
    """Read dense samples and their targets.

    The targets come from the file `targets`, or else from the column that `hints.target` names.
    """
    if targets is not None:
        table = read_file(path, replace(hints, target=None))
        values = as_samples(table.values)
        own, skipped = read_array(targets, Hints(decimal=hints.decimal, length=len(values)))
        if own.size != len(values) or own.size not in own.shape:
            raise InputError(
                f"{targets} has the shape {own.shape}, for {len(values):,} samples. "
                "Give one for each."
            )
        skipped = [*table.skipped, *(f"{one} of {targets}" for one in skipped)]
        return replace(
            table, values=values, skipped=skipped, targets=own.ravel(), target=str(targets)
        )
    table = read_file(path, replace(hints, target=hints.target or ""))
    values = as_samples(table.values)
    if table.targets is not None:
        if table.has_absent_zeros and hints.target:
            raise InputError(f"{path} has its own labels. Leave out --target.")
        return replace(table, values=values)
    column = find_column(hints.target or "", [], values.shape[1], str(path))
    rest = np.delete(values, column, axis=1)
    return Table(as_samples(rest), [], None, values[:, column], f"column {column + 1}")


def aligned(test: Table, train: Table, path: Path) -> Table:
    """Return the test table, read from `path`, with its columns in the training table's order."""
    if not (test.names and train.names) or test.names == train.names:
        return test
    indices = {name: index for index, name in enumerate(test.names)}
    absent = [name for name in train.names if name not in indices]
    if (absent and not test.has_absent_zeros) or len(indices) < len(test.names):
        raise InputError(
            f"{path} must have the columns {listed(map(repr, train.names))}, each once."
        )
    padded = np.pad(test.values, ((0, 0), (0, 1)))
    return replace(test, values=padded[:, [indices.get(name, -1) for name in train.names]])
