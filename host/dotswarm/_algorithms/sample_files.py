"""Reads samples with their targets, from one file or two."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from dotswarm._common.errors import CapacityError, InputError
from dotswarm._common.wording import listed
from dotswarm._files.hints import Hints
from dotswarm._files.names import find_column, fold, order_by_name
from dotswarm._files.notes import Notes
from dotswarm._files.reading import read_dense, read_file
from dotswarm._files.tables import Table
from dotswarm._numeric.arrays import as_matrix, is_sparse
from dotswarm._numeric.sparse import as_rows

from .inputs import as_samples

_LONGEST_SPARSE = 2_000_000  # Samples or features. The command writes a row for each feature.


def read_samples(path: Path, targets: Path | None, hints: Hints) -> Table:
    """Read samples and their targets. A sparse file's samples stay sparse.

    The targets come from the file `targets`, or else from the column that `hints.target` names.
    """
    if targets is not None:
        table = read_file(path, replace(hints, target=None), with_labels=True)
        return _with_targets(replace(table, values=_checked(table.values, path)), targets, hints)
    table = read_file(path, replace(hints, target=hints.target or ""))
    if table.targets is not None:
        if table.first_index is not None and hints.target:
            raise InputError(f"{path} has its own labels. Leave out --target.")
        return replace(table, values=_checked(table.values, path))
    values = as_samples(table.values)
    column = find_column(hints.target or "", [], values.shape[1], str(path))
    rest = np.delete(values, column, axis=1)
    return Table(as_samples(rest), None, values[:, column], f"column {column + 1}")


def read_test_samples(path: Path, train: Table, hints: Hints) -> Table:
    """Read samples to score, with their columns matched by name to those of the training table."""
    test = read_samples(path, None, replace(hints, target_name=train.target_name))
    if test.first_index is not None and train.first_index is not None:
        return replace(test, values=_renumbered(test, train, path))
    if not (test.names and train.names):
        return test
    remedy = "Give it the training data's columns."
    order = order_by_name(test.names, train.names, str(path), remedy, spare=True)
    if spare := [repr(test.names[n]) for n in sorted(set(range(len(test.names))) - set(order))]:
        Notes(str(path), [f"{listed(spare)}, which the training data lack"]).tell()
    return replace(test, values=as_samples(test.values)[:, order])


def _checked(values: Any, path: Path) -> Any:
    """Return a file's checked samples, as CSR rows if they are sparse."""
    if not is_sparse(values):
        return as_samples(values)
    if max(values.shape) > _LONGEST_SPARSE:
        raise CapacityError(
            f"{path} has the shape {values.shape}, and `fit` takes {_LONGEST_SPARSE:,} samples or "
            "features; drop some, or fit the sparse matrix from Python."
        )
    return as_rows(as_matrix(values)).astype(np.float64)


def _with_targets(table: Table, path: Path, hints: Hints) -> Table:
    """Add a file's targets to a table. A column that both have, such as ids, pairs their rows."""
    count = table.values.shape[0]
    hints = Hints(decimal=hints.decimal, length=count, target="", keys=tuple(_keys(table)))
    own = read_dense(path, hints, with_labels=True)
    targets: Any = own.targets
    if targets is None or len(targets) != count:  # An array, or one row.
        targets = own.values if targets is None else np.append(own.values, targets)
        if targets.size != count or count not in targets.shape:
            raise InputError(
                f"{path} has {targets.size:,} values, for {count:,} samples. Give one for each."
            )
        return replace(table, targets=targets.ravel(), target=str(path))
    keys = _keys(table), _keys(own)
    shared = [name for name in keys[0] if name in keys[1]]
    if others := [n for n in range(own.values.shape[1]) if not _is_among(own, n, shared)]:
        raise InputError(
            f"{path} has {len(others) + 1} columns of numbers. Keep the targets, and any ids "
            "under the name that they have among the samples."
        )
    if shared:
        remedy = "Give it the samples' ids, or none."
        order = order_by_name(keys[1][shared[0]], keys[0][shared[0]], str(path), remedy)
        targets = [targets[n] for n in order] if isinstance(targets, list) else targets[order]
    if table.names and (ids := [n for n in range(len(table.names)) if _is_among(table, n, shared)]):
        Notes(
            str(path), remarks=[f"{table.names[ids[0]]!r} pairs the rows, and is no feature"]
        ).tell()
        names = [name for n, name in enumerate(table.names) if n not in ids]
        table = replace(table, values=np.delete(table.values, ids, axis=1), names=names)
    return replace(table, targets=targets, target=str(path), target_name=own.target_name)


def _keys(table: Table) -> dict[str, list[str]]:
    """Return the columns that could identify a table's rows, by name: labels, or the first."""
    keys = {fold(name): labels for name, labels in table.labels.items()}
    if table.names:
        keys[fold(table.names[0])] = [f"{number:.17g}" for number in table.values[:, 0].tolist()]
    return keys


def _is_among(table: Table, column: int, names: list[str]) -> bool:
    return table.names is not None and fold(table.names[column]) in names


def _renumbered(test: Table, train: Table, path: Path) -> Any:
    """Return a LIBSVM file's values in the training file's columns. Absent ones are zeros."""
    shift = (train.first_index or 0) - (test.first_index or 0)
    known = csr_array(test.values)
    widths = known.shape[1], train.values.shape[1]
    moves = eye_array(*widths, k=-shift) if -widths[0] < -shift < widths[1] else csr_array(widths)
    values = known @ moves
    if values.count_nonzero() < known.count_nonzero():
        Notes(str(path), ["the features that the training data lack"]).tell()
    return values
